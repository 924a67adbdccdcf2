// Where data lies: half and its kin take 32 bits, push constants are packed tightly, and a struct ends on its alignment.
struct Settings { uint words[3]; float3 place; };
struct Item { float weight; float2 place; };
struct Inner { double wide; float narrow; };
struct Outer { Inner inner; float after; };

[[vk::push_constant]] Settings settings;
cbuffer Tone : register(b0) { half gain; min16float2 bias; min16int level; };
StructuredBuffer<Item> items : register(t0);
StructuredBuffer<Outer> nested : register(t1);
RWBuffer<half> results : register(u0);
RWBuffer<unorm float4> colours : register(u1);

[numthreads(1, 1, 1)]
void main()
{
    results[0] = gain;
    results[1] = bias.y;
    results[2] = level;
    results[3] = 0.1h * gain;
    results[4] = settings.words[2];
    results[5] = settings.place.z;
    results[6] = items[2].place.y;
    results[7] = nested[1].after;
    colours[0] = float4(0, 1, 0.2, 2);
}
