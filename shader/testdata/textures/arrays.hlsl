// Arrays of resources, with indices that differ from thread to thread.
struct Term { uint value; };

ConstantBuffer<Term> terms[2] : register(b0);
Texture2D<float> pictures[2] : register(t0);
StructuredBuffer<uint> tables[] : register(t2);
SamplerState samplers[2] : register(s0);
RWStructuredBuffer<uint> results[2][2] : register(u0);
RWTexture2D<uint> counts[2] : register(u4);

[numthreads(4, 1, 1)]
void main(uint i : SV_DispatchThreadID) {
    uint odd = NonUniformResourceIndex(i % 2), high = NonUniformResourceIndex(i / 2);
    uint length, stride;
    tables[NonUniformResourceIndex(i % 3)].GetDimensions(length, stride);
    results[high][odd][0] = tables[NonUniformResourceIndex(i % 3)][length - 1] + terms[odd].value;
    results[high][odd][1] = uint(pictures[high].SampleLevel(samplers[odd], float2(1.25, 0.5), 0));
    InterlockedAdd(counts[odd][uint2(0, 0)], i + 1);
}
