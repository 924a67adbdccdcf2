// The entry points of the cases that write.py describes. Each thread answers one probe with some rows of results.
struct Probe {
    float4 at;
    float4 across, down;  // gradients
    int4 texel;           // and its level
    float level, reference;
    int2 offset;
};

StructuredBuffer<Probe> probes : register(t1);
RWStructuredBuffer<float4> results : register(u1);
SamplerState state : register(s0);
SamplerComparisonState comparing : register(s0);

#define ENTRY(name) [numthreads(8, 1, 1)] void name(uint i : SV_DispatchThreadID)

// The rows are a sample, one with an offset, one by gradients, a load, and the sizes of a level.
#define LOOK_UP(name, Type, AT, AXES, OFFSET, TEXEL, SIZES) \
    Type<float4> name##Texture : register(t0); \
    ENTRY(name) { \
        Probe p = probes[i]; \
        uint4 size = 0; \
        name##Texture.GetDimensions(p.texel.w, SIZES, size.w); \
        results[5 * i] = name##Texture.SampleLevel(state, p.at.AT, p.level); \
        results[5 * i + 1] = name##Texture.SampleLevel(state, p.at.AT, p.level, OFFSET); \
        results[5 * i + 2] = name##Texture.SampleGrad(state, p.at.AT, p.across.AXES, p.down.AXES); \
        results[5 * i + 3] = name##Texture.Load(p.texel.TEXEL); \
        results[5 * i + 4] = size; \
    }
#define X size.x
#define XY size.x, size.y
#define XYZ size.x, size.y, size.z

LOOK_UP(line1D, Texture1D, x, x, -7, xw, X)
LOOK_UP(lines, Texture1DArray, xy, x, -7, xyw, XY)
LOOK_UP(plane, Texture2D, xy, xy, int2(-7, 2), xyw, XY)
LOOK_UP(planes, Texture2DArray, xyz, xy, int2(-7, 2), xyzw, XYZ)
LOOK_UP(volume, Texture3D, xyz, xyz, int3(-7, 2, 1), xyzw, XYZ)

// The rows are a sample, a gather of green, a sample by gradients, and the sizes of a level.
#define LOOK_AROUND(name, Type, AT, SIZES) \
    Type<float4> name##Texture : register(t0); \
    ENTRY(name) { \
        Probe p = probes[i]; \
        uint4 size = 0; \
        name##Texture.GetDimensions(p.texel.w, SIZES, size.w); \
        results[4 * i] = name##Texture.SampleLevel(state, p.at.AT, p.level); \
        results[4 * i + 1] = name##Texture.GatherGreen(state, p.at.AT); \
        results[4 * i + 2] = name##Texture.SampleGrad(state, p.at.AT, p.across.xyz, p.down.xyz); \
        results[4 * i + 3] = size; \
    }

LOOK_AROUND(cube, TextureCube, xyz, XY)
LOOK_AROUND(cubes, TextureCubeArray, xyzw, XYZ)

ENTRY(gather) {
    Probe p = probes[i];
    results[3 * i] = planesTexture.Gather(state, p.at.xyz);
    results[3 * i + 1] = planesTexture.GatherAlpha(state, p.at.xyz, p.offset);
    results[3 * i + 2] = planesTexture.GatherBlue(state, p.at.xyz, int2(1, 0), int2(0, -2), int2(3, 3), int2(-1, 1));
}

Texture2D<float> depths : register(t0);

ENTRY(compare) {
    Probe p = probes[i];
    results[2 * i] = depths.SampleCmpLevelZero(comparing, p.at.xy, p.reference);
    results[2 * i + 1] = depths.GatherCmp(comparing, p.at.xy, p.reference);
}

// Each thread reads a texel into results, and writes its probe's "at", whose bits may be integers, to another.
#define CONVERT(name, Type, as) \
    Texture2D<Type> name##From : register(t0); \
    RWTexture2D<Type> name##To : register(u0); \
    ENTRY(name) { \
        results[i] = asfloat(name##From[uint2(i % 8, i / 8)]); \
        name##To[uint2(i % 8, i / 8)] = as(probes[i].at); \
    }

CONVERT(floats, float4, asfloat)
CONVERT(uints, uint4, asuint)
CONVERT(ints, int4, asint)
