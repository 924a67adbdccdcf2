// Textures, samplers and typed buffers.
Texture2D<float4> picture : register(t0);
Texture2DArray<float> depths : register(t1);
TextureCube<float4> sky : register(t2);
Texture3D<float4> volume : register(t3);
Buffer<float2> places : register(t4);
SamplerState smooth : register(s0);
SamplerComparisonState nearer : register(s1);
RWTexture2D<float4> result : register(u0);
RWTexture2D<uint> counts : register(u1);
RWBuffer<uint> sizes : register(u2);

[numthreads(8, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    float2 at = places[id.x] * 2 - 0.5;
    result[uint2(id.x, 0)] = picture.Load(int3(id.x % 5, 1, 1), int2(-1, 2));
    result[uint2(id.x, 1)] = picture.SampleLevel(smooth, at, 0.25 * id.x, int2(2, -3));
    result[uint2(id.x, 2)] = picture.SampleGrad(smooth, at, float2(0.03 * id.x, 0), float2(0, 0.1)).wzyx;
    result[uint2(id.x, 3)] = picture.GatherGreen(smooth, at);
    result[uint2(id.x, 4)] = picture.GatherBlue(smooth, at, int2(at.yx * 8));
    result[uint2(id.x, 5)] = depths.SampleCmpLevelZero(nearer, float3(at, id.x % 3), 0.5);
    result[uint2(id.x, 6)] = sky.SampleLevel(smooth, float3(at, 0.1 * id.x - 0.8), 0);
    result[uint2(id.x, 7)] = volume.SampleLevel(smooth, float3(at, 0.07 * id.x), 0);
    InterlockedAdd(counts[uint2(id.x % 2, id.x % 3)], id.x);

    uint width, height, levels;
    picture.GetDimensions(id.x % 3, width, height, levels);
    sizes[id.x] = width + 100 * height + 10000 * levels;
}
