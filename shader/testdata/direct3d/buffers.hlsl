// Structured and byte-address buffers, shared memory, atomics, and every index of a thread. It reads past its input.
struct Particle {
    float3 position;
    uint colour;
    int age;
};
cbuffer Settings : register(b0) { uint offset; };
StructuredBuffer<Particle> particles : register(t0);
ByteAddressBuffer words : register(t3);
RWStructuredBuffer<Particle> moved : register(u1);
RWByteAddressBuffer copied : register(u2);
RWStructuredBuffer<uint> totals : register(u4);

groupshared uint bins[4];
groupshared float3 positions[24];

[numthreads(4, 3, 2)]
void main(uint3 id : SV_DispatchThreadID, uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID) {
    uint index = (thread.z * 3 + thread.y) * 4 + thread.x;
    uint item = group.x * 24 + index;
    Particle p = particles[item];
    positions[index] = p.position;
    if (index < 4) bins[index] = 0;
    GroupMemoryBarrierWithGroupSync();

    uint4 four = words.Load4(16 * item);
    InterlockedAdd(bins[four.x % 4], four.y % 100);
    InterlockedMax(totals[8], four.z);
    InterlockedXor(totals[9], four.w);
    GroupMemoryBarrierWithGroupSync();

    p.position = positions[23 - index].zxy;
    p.colour = id.x + 100 * id.y + 10000 * id.z + offset;
    p.age = -p.age;
    moved[item] = p;
    copied.Store3(12 * item, four.wzy);
    if (index < 4) totals[4 * group.x + index] = bins[index];
}
