// Never ends while step is 0. Compile it with: glslangValidator -V endless.comp -o endless.spv
#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer State { uint step; uint sum; };

void main() {
    uint total = 0;
    while (total < 100) {
        total += step;
    }
    if (gl_LocalInvocationIndex == 0) {
        sum = total;
    }
}
