// Accesses outside every kind of resource. `far` holds indices that are out of range, some so large that their offsets wrap.
cbuffer Table : register(b0) { uint4 table[8]; };
StructuredBuffer<uint> far : register(t0);
StructuredBuffer<uint4> wide : register(t1);
RWStructuredBuffer<uint> seen : register(u0);
RWStructuredBuffer<uint4> target : register(u1);
RWByteAddressBuffer bytes : register(u2);

groupshared uint cache[8];

[numthreads(8, 1, 1)]
void main(uint t : SV_GroupIndex)
{
    uint i = far[t], few[3] = {1, 2, 3}, many[50], old;
    for (uint k = 0; k < 50; k++) many[k] = 4;
    cache[t] = 5;
    GroupMemoryBarrierWithGroupSync();
    few[i] = 9;
    many[i] = 9;
    cache[i] = 9;
    target[i] = uint4(9, 9, 9, 9);
    bytes.Store(i | 16, 9);
    InterlockedAdd(target[i].y, 9, old);
    GroupMemoryBarrierWithGroupSync();
    seen[t] = wide[i].z + table[i].x + table[5].w + bytes.Load(i | 16) + few[i] + many[i] + cache[i] + old;
    seen[t + 8] = few[t % 3] + many[t] + cache[t] + table[1].y;
    seen[t + 16] = wide[t - 1].x;  // a run of neighbours that starts before the buffer and ends after it
    seen[t + 24] = 6;
}
