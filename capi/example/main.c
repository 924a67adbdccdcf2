/* Reads a drawn digit with an ONNX model, and squares some numbers with a shader.
 *
 *   example examples/digit/digit.onnx capi/example/squares.comp */
#include <stdio.h>
#include <stdlib.h>

#include "weft.h"

static void check(weft_status status) {
    if (status != WEFT_OK) {
        fprintf(stderr, "weft: %s\n", weft_last_error());
        exit(1);
    }
}

static void read_digit(weft_device device, const char *path) {
    float pixels[28][28] = {{0}};
    for (int along = 0; along < 16; along++) {
        for (int across = 0; across < 3; across++) {
            pixels[6 + across][6 + along] = 1;              /* the bar of a seven */
            pixels[8 + along][19 - along / 2 + across] = 1; /* and its stem */
        }
    }

    weft_model model;
    check(weft_model_load(device, path, &model));
    const int64_t sizes[] = {1, 1, 28, 28};
    const weft_tensor image = {"image", WEFT_FLOAT32, 4, sizes, pixels, sizeof pixels};
    weft_result result;
    check(weft_model_run(model, &image, 1, &result));

    const weft_tensor *outputs;
    size_t count;
    check(weft_result_outputs(result, &outputs, &count));
    const float *probabilities = outputs[0].data;
    int best = 0;
    for (int digit = 1; digit < outputs[0].sizes[1]; digit++) {
        best = probabilities[digit] > probabilities[best] ? digit : best;
    }
    printf("the digit is %d\n", best);
    check(weft_close(result));
    check(weft_close(model));
}

static void square(weft_device device, const char *path) {
    float numbers[4] = {1, 2, 3, 4};
    weft_buffer buffer;
    check(weft_buffer_create(device, sizeof numbers, &buffer));
    check(weft_buffer_write(buffer, 0, numbers, sizeof numbers));

    weft_kernel kernel;
    check(weft_kernel_load(device, path, NULL, &kernel));
    const weft_binding binding = {.key = "0", .buffer = buffer};
    check(weft_kernel_dispatch(kernel, 1, 1, 1, &binding, 1));

    check(weft_buffer_read(buffer, 0, numbers, sizeof numbers));
    printf("the squares are %g %g %g %g\n", numbers[0], numbers[1], numbers[2], numbers[3]);
    check(weft_close(kernel));
    check(weft_close(buffer));
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: example MODEL SHADER\n");
        return 2;
    }
    weft_device device;
    check(weft_device_open(NULL, 0, &device));
    read_digit(device, argv[1]);
    square(device, argv[2]);
    check(weft_close(device));
    return 0;
}
