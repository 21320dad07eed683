/* The CUDA back end is a module that is loaded when a GPU is wanted, so a CPU run neither needs nor maps
 * CUDA. Only `make_context` makes a context, which would take memory on a GPU that the run may not use. */
#ifndef CD_MODEL_RUNTIME_GPU_MODULE_H
#define CD_MODEL_RUNTIME_GPU_MODULE_H

#include "model/runtime/backend.h"

typedef struct {
    char name[256], bus[32];
    int major, minor; /* its compute capability */
    unsigned char uuid[16];
    int resident_threads; /* the most that it holds at once */
    bool has_code;        /* in the module, for this GPU; otherwise the driver compiles its PTX */
    size_t total_bytes, free_bytes;
    bool knows_free;

    /* From NVML, the driver's management library, which needs no context. NULL if that does not work. */
    void *nvml_device;
    int (*nvml_memory_info)(void *device, void *figures);
} cd_gpu;

/* A module serves only the build that it came with, as far as this can tell. */
#define CD_MODULE_LAYOUT \
    (sizeof(cd_backend) << 48 | sizeof(cd_graph) << 32 | sizeof(cd_call) << 16 | sizeof(cd_node))

/* What the module exports, as `cd_cuda_module`. Errors give a reason alone. */
typedef struct {
    const char *version;
    uint64_t layout;
    cp_status (*count)(int *count, cp_error *error);
    cp_status (*describe)(int gpu_index, cd_gpu *gpu, cp_error *error); /* but for its free memory */
    bool (*make_context)(int gpu_index);
    const cd_backend *backend;
} cd_gpu_module;

/* Succeeds if there is a GPU. Errors give a reason alone. */
cp_status cd_find_gpus(const cd_gpu_module **module, int *count, cp_error *error);
cp_status cd_describe_gpu(const cd_gpu_module *module, int gpu_index, cd_gpu *gpu, cp_error *error);
void cd_read_free_memory(cd_gpu *gpu);

static inline bool cd_gpu_is_supported(const cd_gpu *gpu)
{
    return 10 * gpu->major + gpu->minor >= 75;
}

/* The same GPUs have TF32. */
static inline bool cd_gpu_has_bfloat16(const cd_gpu *gpu)
{
    return gpu->major >= 8;
}

#endif
