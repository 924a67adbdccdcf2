cbuffer View : register(b0) { uint size; uint limit; };
RWStructuredBuffer<float> result : register(u0);

[numthreads(16, 16, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    float2 c = float2(id.xy) * (2.5 / size) - float2(2, 1.25), z = 0;
    uint n = 0;
    for (; n < limit; n++) {
        if (z.x * z.x + z.y * z.y > 4) break;
        z = float2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    }
    result[id.y * size + id.x] = n;
}
