// Results that SPIR-V leaves open and Direct3D defines.
StructuredBuffer<int> n : register(t0);
StructuredBuffer<float> x : register(t1);
RWStructuredBuffer<uint> results : register(u0);
static const uint allBits = 32;

[numthreads(1, 1, 1)]
void main()
{
    int zero = n[0], minus7 = n[1], two = n[2], count = n[3];
    float nan = x[0], large = x[1], nearOne = x[2], tiny = x[3], root = x[4];
    results[0] = 7u / uint(zero);
    results[1] = 7u % uint(zero);
    results[2] = minus7 % two;
    results[3] = two << count;
    results[4] = minus7 >> count;
    results[5] = 1u << allBits;
    results[6] = mad(minus7, two, count);
    results[7] = firstbithigh(minus7);
    results[8] = int(nan);
    results[9] = uint(-large);
    results[10] = int(large * large);
    results[11] = f32tof16(large);
    results[12] = f32tof16(float2(0, nearOne)).y;
    results[13] = nan != nan;
    results[14] = asuint(frac(tiny));
    results[15] = asuint(saturate(nan));
    precise float unfused = root * root - x[5];
    results[16] = asuint(unfused);
}
