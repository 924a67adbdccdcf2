#version 450
// Makes the next mip level: a linear filter halfway between four texels gives their mean.
layout(local_size_x = 4, local_size_y = 4) in;
layout(binding = 0) uniform sampler2D larger;
layout(binding = 1, rgba8) writeonly uniform image2D smaller;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    imageStore(smaller, at, textureLod(larger, (vec2(at) + 0.5) / vec2(imageSize(smaller)), 0));
}
