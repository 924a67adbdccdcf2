// Barriers in branches and loops that depend on data, with values and an array that live across them.
cbuffer Limits : register(b0) { uint limit; };
RWStructuredBuffer<uint> results : register(u0);

groupshared uint cells[30];

[numthreads(5, 3, 2)]
void main(uint3 group : SV_GroupID, uint t : SV_GroupIndex)
{
    uint history[40], turns = 0, mine = t + group.x;
    if (t >= limit) return;
    do {
        cells[t] = mine;
        GroupMemoryBarrierWithGroupSync();
        history[turns] = cells[(t + 7) % limit];
        if ((turns + group.x) % 2 == 0) {
            GroupMemoryBarrierWithGroupSync();
            cells[t] = 3 * mine;
            GroupMemoryBarrierWithGroupSync();
            mine += cells[limit - 1 - t];
        }
        GroupMemoryBarrierWithGroupSync();
    } while (++turns < group.x + 2);
    results[group.x * 30 + t] = mine * 1000 + history[t % turns];
}
