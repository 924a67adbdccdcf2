cbuffer Shape : register(b0) { uint size; };
StructuredBuffer<float> a : register(t0);
StructuredBuffer<float> b : register(t1);
RWStructuredBuffer<float> result : register(u0);

groupshared float tileA[16][16];
groupshared float tileB[16][16];

[numthreads(16, 16, 1)]
void main(uint3 id : SV_DispatchThreadID, uint3 t : SV_GroupThreadID)
{
    float sum = 0;
    for (uint k0 = 0; k0 < size; k0 += 16) {
        tileA[t.y][t.x] = a[id.y * size + k0 + t.x];
        tileB[t.y][t.x] = b[(k0 + t.y) * size + id.x];
        GroupMemoryBarrierWithGroupSync();
        for (uint k = 0; k < 16; k++) sum += tileA[t.y][k] * tileB[k][t.x];
        GroupMemoryBarrierWithGroupSync();
    }
    result[id.y * size + id.x] = sum;
}
