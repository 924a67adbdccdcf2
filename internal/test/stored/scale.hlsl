cbuffer Settings : register(b0) { float factor; };
Buffer<float> x : register(t0);
RWStructuredBuffer<float> y : register(u0);

[numthreads(4, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) { y[id.x] = factor * x[id.x]; }
