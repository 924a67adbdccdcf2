/* weft: GPU compute and machine learning.
 *
 * Build the library with:  go build -buildmode=c-shared -o libweft.so ./capi
 *
 * Every function may be called from any thread. Text is UTF-8. The library
 * keeps no pointer that it is given once the call has returned. It cannot be
 * unloaded, nor used in the child of a fork. */
#ifndef WEFT_H
#define WEFT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum weft_status {
    WEFT_OK = 0,
    WEFT_FAILED = 1,        /* none of those below */
    WEFT_INVALID = 2,       /* an argument, an input, a model or a shader breaks a rule */
    WEFT_BAD_HANDLE = 3,    /* a handle is closed, of another kind, or was never made */
    WEFT_NOT_FOUND = 4,     /* a file, an adapter or a shader compiler is missing */
    WEFT_UNSUPPORTED = 5,   /* something valid that weft or the device lacks */
    WEFT_OUT_OF_MEMORY = 6, /* the device stays usable */
    WEFT_DEVICE_LOST = 7,
    WEFT_BUSY = 8,          /* another thread is using the object, so it stays open */
    WEFT_INTERNAL = 9       /* a bug in weft; the error's text has the stack to report */
} weft_status;

/* Why this thread's last failed call failed. Valid until its next call. */
const char *weft_last_error(void);

/* The library's version. The text lasts for ever. */
const char *weft_version(void);

/* Handles are never reused, so a stale one is always WEFT_BAD_HANDLE. 0 is no
 * handle, and is what a call that fails leaves in place of a new one. */
typedef uint64_t weft_handle;
typedef weft_handle weft_device, weft_buffer, weft_model, weft_result, weft_kernel;

/* Frees any object. What was made on a device keeps working after the device's
 * handle is closed. Closing 0 does nothing. */
weft_status weft_close(weft_handle handle);

/* ---- Devices ---- */

typedef struct weft_adapter {
    char id[32]; /* what weft_device_open takes, such as "cuda:0" */
    char name[256];
    uint64_t memory_bytes; /* 0 if it has no memory of its own */
} weft_adapter;

/* Describes up to capacity adapters, the fastest first, and counts them all. */
weft_status weft_adapters(weft_adapter *adapters, size_t capacity, size_t *count);

/* Opens "cpu", "cuda", "vulkan", "d3d12", "reference" or an adapter's id. NULL means the
 * one that WEFT_DEVICE names, or else the fastest. threads is how many compute
 * on the processor; 0 means all. */
weft_status weft_device_open(const char *name, int32_t threads, weft_device *device);

weft_status weft_device_adapter(weft_device device, weft_adapter *adapter);

/* ---- ONNX models ---- */

typedef enum weft_type {
    WEFT_FLOAT32 = 1, WEFT_FLOAT16, WEFT_BFLOAT16, WEFT_FLOAT64,
    WEFT_INT8, WEFT_INT16, WEFT_INT32, WEFT_INT64,
    WEFT_UINT8, WEFT_UINT16, WEFT_UINT32, WEFT_UINT64,
    WEFT_INT4, WEFT_UINT4, /* two to a byte, the earlier in the low bits */
    WEFT_BOOL,             /* one byte, 0 or 1 */
    WEFT_FLOAT8E4M3FN, WEFT_FLOAT8E4M3FNUZ, WEFT_FLOAT8E5M2, WEFT_FLOAT8E5M2FNUZ, WEFT_FLOAT8E8M0,
    WEFT_FLOAT4E2M1,       /* two to a byte */
    WEFT_INT2, WEFT_UINT2  /* four to a byte */
} weft_type;

/* Packed, row-major elements in host memory. */
typedef struct weft_tensor {
    const char *name;
    weft_type type;
    int32_t rank;
    const int64_t *sizes;
    const void *data;
    size_t bytes;
} weft_tensor;

/* An input or output as the model's file declares it. */
typedef struct weft_port {
    const char *name;
    weft_type type;
    int32_t rank;         /* -1 if the file does not say */
    const int64_t *sizes; /* -1 where a size may vary */
    int32_t optional;     /* not 0 if a run may leave this input out */
} weft_port;

/* Loads the model at path, which may also be hf://OWNER/REPO/PATH or a link on the
 * Hugging Face hub. Once this returns, its files may change or go. */
weft_status weft_model_load(weft_device device, const char *path, weft_model *model);

/* As weft_model_load, but the model's random operators give the same sequence of
 * runs whenever the seed is the same. */
weft_status weft_model_load_seeded(weft_device device, const char *path, uint64_t seed, weft_model *model);

/* As weft_model_load, but float32 layers are computed in precision: "float16", "bfloat16",
 * "tf32" or "float32", which NULL also means. Inputs and outputs keep their types. seed is
 * NULL, or points to that of weft_model_load_seeded. */
weft_status weft_model_load_with_precision(weft_device device, const char *path, const char *precision,
                                           const uint64_t *seed, weft_model *model);

/* These give arrays that are valid until the model is closed. */
weft_status weft_model_inputs(weft_model model, const weft_port **ports, size_t *count);
weft_status weft_model_outputs(weft_model model, const weft_port **ports, size_t *count);

/* Runs the model on inputs, which are matched by name, and waits for it. The
 * first run compiles. Several threads may run one model at once. */
weft_status weft_model_run(weft_model model, const weft_tensor *inputs, size_t count, weft_result *result);

/* Gives a run's outputs, in the model's order. They are valid until the result is closed. */
weft_status weft_result_outputs(weft_result result, const weft_tensor **outputs, size_t *count);

/* ---- Buffers and compute shaders ---- */

/* Allocates device memory, whose contents are undefined. */
weft_status weft_buffer_create(weft_device device, size_t bytes, weft_buffer *buffer);
weft_status weft_buffer_write(weft_buffer buffer, size_t offset, const void *data, size_t bytes);
weft_status weft_buffer_read(weft_buffer buffer, size_t offset, void *data, size_t bytes);

/* Makes a kernel of a SPIR-V module. entry may be NULL if it has only one. */
weft_status weft_kernel_create(weft_device device, const void *spirv, size_t bytes, const char *entry, weft_kernel *kernel);

/* Makes a kernel of a file: SPIR-V, or else HLSL (.hlsl) or GLSL (.comp), which
 * need a compiler on PATH. */
weft_status weft_kernel_load(weft_device device, const char *path, const char *entry, weft_kernel *kernel);

/* The same, with further arguments for the compiler, such as "-Zpr". With "-enable-16bit-types",
 * HLSL has float16_t and its kin, and half takes 16 bits in place of 32. */
weft_status weft_kernel_load_with_flags(weft_device device, const char *path, const char *entry,
                                        const char *const *flags, size_t count, weft_kernel *kernel);

/* The length of an array of resources that declares none. */
typedef struct weft_length {
    const char *name;
    uint32_t length;
} weft_length;

/* The same as weft_kernel_create and weft_kernel_load_with_flags, for a shader that has such arrays. */
weft_status weft_kernel_create_with_lengths(weft_device device, const void *spirv, size_t bytes, const char *entry,
                                            const weft_length *lengths, size_t count, weft_kernel *kernel);
weft_status weft_kernel_load_with_lengths(weft_device device, const char *path, const char *entry,
                                          const char *const *flags, size_t flag_count,
                                          const weft_length *lengths, size_t count, weft_kernel *kernel);

/* One resource of a kernel: a buffer, or if that is 0, host memory. */
typedef struct weft_binding {
    const char *key; /* its name, its register such as "u0", its binding number, or "push" */
    weft_buffer buffer;
    void *data;
    size_t bytes;
    int32_t writable; /* not 0 if what the kernel writes may be copied back into data */
} weft_binding;

/* Runs x by y by z groups, and waits for them. A constant buffer, or push
 * constants, must reach to the end of the last member that the shader declares. */
weft_status weft_kernel_dispatch(weft_kernel kernel, uint32_t x, uint32_t y, uint32_t z, const weft_binding *bindings, size_t count);

/* The same, with the type of each binding's host memory, or 0 for plain bytes; types may be NULL.
 * 64-bit numbers are converted where the shader only reads narrower ones, and otherwise refused. */
weft_status weft_kernel_dispatch_typed(weft_kernel kernel, uint32_t x, uint32_t y, uint32_t z,
                                       const weft_binding *bindings, const weft_type *types, size_t count);

/* What a binding is beyond its bytes. All zeros suit a buffer. */
typedef struct weft_view {
    const char *sampler; /* settings such as "linear,wrap"; the binding then has only its key */
    /* The rest describe a texture. Its bytes are each mip level in turn, as
     * [depth or layers][height][width] with no padding. A count of 0 means 1. */
    const char *format; /* such as "rgba8" or "R11G11B10_FLOAT" */
    uint32_t width, height, depth, layers, levels;
    uint32_t first_level, level_count; /* those that the shader sees; a count of 0 means the rest */
    /* If type is not 0, host memory is an array of [height, width, channels], after an axis for
     * depth or layers if it has any. It gives the counts, and is converted to any format that is named. */
    weft_type type;
    int32_t rank;
    const int64_t *sizes;
} weft_view;

/* The same, with a view for each binding, for textures and samplers; views may be NULL. */
weft_status weft_kernel_dispatch_views(weft_kernel kernel, uint32_t x, uint32_t y, uint32_t z,
                                       const weft_binding *bindings, const weft_type *types,
                                       const weft_view *views, size_t count);

#ifdef __cplusplus
}
#endif

#endif
