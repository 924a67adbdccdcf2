#version 450
// to = 3*from + add, over a grid of any shape.
layout(local_size_x = 4) in;
layout(push_constant) uniform Push { uint add; };
layout(binding = 0) readonly buffer from { uint x[]; };
layout(binding = 1) writeonly buffer to { uint y[]; };

void main() {
    uvec3 group = gl_WorkGroupID, groups = gl_NumWorkGroups;
    uint i = ((group.z * groups.y + group.y) * groups.x + group.x) * 4u + gl_LocalInvocationIndex;
    y[i] = 3u * x[i] + add;
}
