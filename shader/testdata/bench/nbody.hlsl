cbuffer Shape : register(b0) { uint size; };
StructuredBuffer<float4> a : register(t0);  // position and mass
RWStructuredBuffer<float4> result : register(u0);

[numthreads(256, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    float3 here = a[id.x].xyz, pull = 0;
    for (uint i = 0; i < size; i++) {
        float4 other = a[i];
        float3 d = other.xyz - here;
        float inverse = rsqrt(dot(d, d) + 0.01);
        pull += d * (other.w * inverse * inverse * inverse);
    }
    result[id.x] = float4(pull, 0);
}
