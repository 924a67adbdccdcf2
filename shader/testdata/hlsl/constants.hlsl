// What a compiler works out or expands itself, before there is a module.
RWStructuredBuffer<uint> results : register(u0);
StructuredBuffer<uint2> given : register(t0);
ByteAddressBuffer raw : register(t1);

static const uint allBits = 32;
enum Bit { low = 1 };
enum Mask { High = 8 << int(low) };

[numthreads(1, 1, 1)]
void main()
{
    uint one = given[0].x, past = 33, eight = 8, calls = 0;
    uint table[1 << int(low)] = { 5, 6 };
    results[0] = 1u << past;
    results[1] = 0xffffffffu >> (allBits - 0);
    results[2] = int(-8) >> past;
    if (one != 0) eight >>= past;
    results[3] = eight;
    results[4] = uint(uint64_t(1) << past >> allBits);
    results[5] = uint(raw.Load<uint64_t>(0) >> past);
    results[6] = ++calls << table[one];
    results[7] = calls;
    results[8] = uint(High);
    results[9] = ~(one > 0);
    results[10] = (~(given[0] > 0)).y;
    results[11] = uint(round(lit(0.5, 3, one * 2).z));
    results[12] = uint(lit(-0.5, 3, one * 2).z);
    uint4 sums = msad4(0xA100B2C3 * one, uint2(0xD7B0C372, 0x4F57C2A3), uint4(1, 2, 3, 4));
    for (uint i = 0; i < 4; i++) results[13 + i] = sums[i];
}
