// Functions of floats and of integers, and a constant buffer with a matrix and an array.
cbuffer Settings : register(b1) {
    float4x4 transform;
    float3 direction;
    float scale;
    float4 coefficients[3];
};
StructuredBuffer<float4> reals : register(t0);
StructuredBuffer<int4> integers : register(t1);
RWStructuredBuffer<float4> realResults : register(u0);
RWStructuredBuffer<int4> integerResults : register(u1);

[numthreads(16, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    float4 x = reals[id.x] * 4 - 2;
    int4 n = integers[id.x];
    uint4 u = asuint(n);
    uint at = 8 * id.x;

    realResults[at] = mul(transform, x) + coefficients[u.x % 3] * scale;
    realResults[at + 1] = float4(dot(x.xyz, direction), length(x.xy), dot(x, x), rsqrt(abs(x.w) + 1));
    realResults[at + 2] = float4(sin(x.x), cos(x.y), exp(x.z), log(abs(x.w) + 0.5));
    realResults[at + 3] = float4(floor(x.x), ceil(x.y), round(x.z), frac(x.w));
    realResults[at + 4] = saturate(lerp(x, -x.wzyx, scale)) + smoothstep(-1, 1, x);
    realResults[at + 5] = float4(min(x.x, x.y), max(x.z, -x.w), x.x / (abs(x.y) + 1), trunc(x.z));
    realResults[at + 6] = float4(cross(x.xyz, direction), pow(abs(x.x) + 0.1, x.y));
    realResults[at + 7] = float4(n.x >> 20, u.y >> 20, f16tof32(u.z & 0xb7ff), x.x > 0 && x.y < 1 ? 3.0 : sign(x.z));

    integerResults[at] = n * n.wzyx + (n >> 3) - abs(n.yxwz);
    integerResults[at + 1] = int4(u.x / (u.y >> 20), u.x % (u.z >> 31), n.x / (n.y >> 24 | 2), n.z % 7);
    integerResults[at + 2] = int4(countbits(u.x), firstbitlow(u.y << 5), firstbithigh(u.z >> 7), firstbithigh(n.w >> 9));
    integerResults[at + 3] = int4(min(n.x, n.y), max(n.z, n.w), min(u.x, u.y), max(u.z, u.w));
    integerResults[at + 4] = int4(x.x * 100, (uint)(abs(x.y) * 1000), f32tof16(x.z), u.x << (u.y & 31));
    integerResults[at + 5] = int4(n.x < n.y, u.x < u.y, x.x >= x.y, any(x > 1.5));
    integerResults[at + 6] = (n ^ ~n.yzwx) | (n & 0xff00);
}
