// Each group reads what another may be writing, with no barrier.
globallycoherent RWStructuredBuffer<uint> flags : register(u0);
RWStructuredBuffer<uint> seen : register(u1);

[numthreads(1, 1, 1)]
void main(uint3 group : SV_GroupID)
{
    flags[group.x] = 1;
    seen[group.x] = flags[1 - group.x];
}
