RWStructuredBuffer<uint4> results : register(u0);

[WaveSize(LANES)]
[numthreads(64, 1, 1)]
void main(uint i : SV_GroupIndex)
{
    uint4 seen = uint4(WaveGetLaneCount(), WaveActiveSum(i), WaveReadLaneAt(i, 1), 0);
    if (i % 2) seen.w = WaveActiveBallot(true).x + WavePrefixSum(1);
    results[i] = seen;
}
