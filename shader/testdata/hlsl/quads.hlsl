// In a group of even width and height, a quad is a square.
RWStructuredBuffer<uint3> results : register(u0);

[numthreads(6, 4, 2)]
void main(uint i : SV_GroupIndex) { results[i] = uint3(QuadReadAcrossX(i), QuadReadAcrossY(i), QuadReadLaneAt(i, 0)); }
