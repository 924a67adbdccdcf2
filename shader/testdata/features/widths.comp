#version 450
// Arithmetic that wraps and rounds at 8, 16 and 64 bits.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 6) in;
struct Item { int64_t big; int16_t s; uint16_t u; float16_t h; uint8_t byte; int8_t tiny; };
layout(binding = 0) buffer Items { Item items[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    Item x = items[i];
    items[i].big = x.big * int64_t(x.s) + int64_t(x.u) + int64_t(x.tiny);
    items[i].s = max(x.s * int16_t(300) / int16_t(7), x.s >> int16_t(2));
    items[i].u = (x.u + uint16_t(60000)) / uint16_t(3);
    items[i].h = x.h + float16_t(2048.0) - float16_t(2048.0);
    items[i].byte = (x.byte << uint8_t(3)) >> uint8_t(1);
    items[i].tiny = -x.tiny;
}
