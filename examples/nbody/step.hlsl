// One leapfrog step of gravity between all pairs of bodies. Each group loads a tile of them at a time.
#define TILE 128

cbuffer Settings : register(b0) { uint count; float dt; float softening; };
StructuredBuffer<float4> before : register(t0);  // position and mass
RWStructuredBuffer<float4> after : register(u0);
RWStructuredBuffer<float3> velocities : register(u1);

groupshared float4 tile[TILE];

[numthreads(TILE, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, uint t : SV_GroupIndex)
{
    float4 body = before[min(id.x, count - 1)];
    float3 pull = 0;
    for (uint first = 0; first < count; first += TILE) {
        tile[t] = 0;
        if (first + t < count) tile[t] = before[first + t];
        GroupMemoryBarrierWithGroupSync();
        for (uint i = 0; i < TILE; i++) {
            float3 d = tile[i].xyz - body.xyz;
            float inverse = rsqrt(dot(d, d) + softening);
            pull += d * (tile[i].w * inverse * inverse * inverse);
        }
        GroupMemoryBarrierWithGroupSync();
    }
    if (id.x < count) {
        float3 velocity = velocities[id.x] + pull * dt;
        velocities[id.x] = velocity;
        after[id.x] = float4(body.xyz + velocity * dt, body.w);
    }
}
