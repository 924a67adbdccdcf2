#version 450
// GLSL.std.450 and matrices.
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer Given { vec4 u; vec4 v; mat3 m; int column; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) writeonly buffer Words { uint words[]; };

int count = 0;
void put(float x) { results[count++] = x; }
void put(vec3 x) { put(x.x); put(x.y); put(x.z); }

void main() {
    float x = u.x, y = u.y, z = u.z, whole;
    int exponent;
    put(vec3(sin(y), cos(y), tan(y)));
    put(vec3(asin(x), acos(x), atan(y)));
    put(vec3(sinh(y), cosh(y), tanh(y)));
    put(vec3(asinh(y), acosh(z), atanh(x)));
    put(vec3(atan(y, -x), pow(z, y), exp(y)));
    put(vec3(log(z), exp2(y), log2(z)));
    put(vec3(sqrt(z), inversesqrt(z), fma(x, y, z)));
    put(vec3(floor(y), ceil(y), trunc(y)));
    put(vec3(roundEven(y), fract(y), sign(y)));
    put(vec3(radians(z), degrees(x), mod(y, z)));
    put(vec3(clamp(y, -1.0, 1.0), mix(y, z, x), step(x, z)));
    put(vec3(smoothstep(0.0, 2.0, x), ldexp(y, column), abs(y)));
    put(modf(y, whole)); put(whole);
    put(frexp(z, exponent)); put(float(exponent));
    put(vec3(length(u.xyz), distance(u.xy, v.xy), determinant(m)));
    put(cross(u.xyz, v.xyz));
    put(normalize(v.xyz));
    put(reflect(u.xyz, vec3(0, 1, 0)));
    put(refract(vec3(0.6, -0.8, 0), vec3(0, 1, 0), x * 2.0));
    put(faceforward(v.xyz, u.xyz, u.xyz));
    put(m[column]);
    put(m * v.xyz);
    put(v.xyz * m);
    put((inverse(m) * transpose(m))[1]);
    put(outerProduct(v.xyz, u.xy)[1]);
    put(unpackUnorm4x8(0x80ff0033u + uint(column)).xzw);
    put(vec3(unpackSnorm2x16(0x80004000u + uint(column)), unpackHalf2x16(0xc1000000u + uint(column)).y));
    words[0] = packUnorm4x8(u);
    words[1] = packSnorm4x8(u);
    words[2] = packHalf2x16(u.xy);
    words[3] = packUnorm2x16(u.xz);
    words[4] = uint(clamp(-column, -1, 5)) + uint(sign(-column)) * 16u;
}
