// One pass of a Gaussian blur of nine texels, in five samples: a linear filter weighs each pair of neighbours.
cbuffer Settings : register(b0) { float2 texelSize, direction; };
Texture2D<float4> source : register(t0);
SamplerState state : register(s0);
RWTexture2D<float4> result : register(u0);

[numthreads(16, 16, 1)]
void main(uint2 id : SV_DispatchThreadID) {
    float2 at = (id + 0.5) * texelSize;
    float2 near = 1.3846153846 * direction * texelSize, far = 3.2307692308 * direction * texelSize;
    result[id] = 0.2270270270 * source.SampleLevel(state, at, 0)
        + 0.3162162162 * (source.SampleLevel(state, at - near, 0) + source.SampleLevel(state, at + near, 0))
        + 0.0702702703 * (source.SampleLevel(state, at - far, 0) + source.SampleLevel(state, at + far, 0));
}
