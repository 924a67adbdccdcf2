// Typed, append and consume buffers, push and specialisation constants, and registers that share a number.
struct Push { float gain; };
[[vk::push_constant]] ConstantBuffer<Push> push;
[[vk::constant_id(3)]] const int offset = 5;
cbuffer Limits : register(b0) { uint count; };
Buffer<float4> pixels : register(t0);
RWBuffer<float2> pairs : register(u0);
RWBuffer<uint> bins : register(u1, space1);
RWBuffer<float4> packed : register(u1);
AppendStructuredBuffer<int> odd : register(u4);
ConsumeStructuredBuffer<int> stock : register(u8);

[numthreads(4, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    uint length;
    pairs.GetDimensions(length);
    if (id.x >= count) return;
    float4 p = pixels[id.x];
    pairs[id.x] = float2(p.y * push.gain, length);
    packed[id.x] = p.wzyx * 2;
    InterlockedAdd(bins[id.x & 1], 1);
    int item = stock.Consume();
    if (item & 1) odd.Append(item + offset);
}
