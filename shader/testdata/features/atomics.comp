#version 450
// Contended atomics of every kind, with results that no order changes.
#extension GL_EXT_shader_atomic_float : require
layout(local_size_x = 48) in;
layout(binding = 0) buffer Cells { uint ones, zeros, parity, product, swapped, displaced; int least; float sum; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    atomicOr(ones, 1u << (i % 20u));
    atomicAnd(zeros, ~(1u << (i % 20u)));
    atomicXor(parity, i * i);
    atomicMin(least, 50 - int(i));
    atomicAdd(sum, float(i) * 0.5);
    atomicAdd(displaced, atomicExchange(swapped, 2u));
    uint guess = 1u, found;
    while ((found = atomicCompSwap(product, guess, guess * 3u)) != guess) guess = found;
}
