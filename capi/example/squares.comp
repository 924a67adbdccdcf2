#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Numbers { float numbers[]; };

void main() { numbers[gl_GlobalInvocationID.x] *= numbers[gl_GlobalInvocationID.x]; }
