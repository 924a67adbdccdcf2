#version 450
// Reads x on both sides of a write to y, which may be the same memory.
layout(local_size_x = 4) in;
layout(binding = 0) readonly buffer from { uint x[]; };
layout(binding = 1) writeonly buffer to { uint y[]; };
layout(binding = 2) writeonly buffer seen { uint z[]; };

void main() {
    uint i = gl_LocalInvocationIndex, before = x[i];
    y[i] = 7u;
    z[i] = 10u * before + x[i];
}
