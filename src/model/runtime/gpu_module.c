#include "model/runtime/gpu_module.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "model/runtime/module_path.h"

#define MODULE_FILE "libcocodet-cuda.so"

/* Libraries stay loaded: CUDA's cannot safely be unloaded. */
static cp_status load_module(const cd_gpu_module **module, cp_error *error)
{
    if (!dlopen("libcuda.so.1", RTLD_LAZY))
        return cp_fail(error, CP_ERROR_ARGUMENT, "no NVIDIA driver is installed");
    cp_path path;
    bool near = cd_find_module(MODULE_FILE, &path);
    void *library = dlopen(near ? path.text : MODULE_FILE, RTLD_NOW);
    const char *why = library ? "" : dlerror();
    if (!library && !near && strncmp(why, MODULE_FILE ":", strlen(MODULE_FILE ":")) == 0)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "this cocodet was built without CUDA; install the CUDA Toolkit and cuDNN, and run make");
    if (!library)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "the CUDA back end does not load (%s); put cuDNN's folder in LD_LIBRARY_PATH", why);
    *module = dlsym(library, "cd_cuda_module");
    if (!*module || strcmp((*module)->version, CP_VERSION) != 0 || (*module)->layout != CD_MODULE_LAYOUT)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s is of another build of cocodet; install both again",
                       near ? path.text : MODULE_FILE);
    return CP_OK;
}

cp_status cd_find_gpus(const cd_gpu_module **module, int *count, cp_error *error)
{
    CP_TRY(load_module(module, error));
    return (*module)->count(count, error);
}

/* The driver's management library tells this without a context. */
void cd_read_free_memory(cd_gpu *gpu)
{
    typedef struct {
        unsigned long long total, free, used;
    } memory;
    gpu->knows_free = false;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library)
        return;
    int (*start)(void) = dlsym(library, "nvmlInit_v2"), (*stop)(void) = dlsym(library, "nvmlShutdown");
    int (*find)(const char *, void **) = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    int (*measure)(void *, memory *) = dlsym(library, "nvmlDeviceGetMemoryInfo");
    if (!start || !stop || !find || !measure || start() != 0)
        return;
    void *gpu_index;
    memory figures;
    if (find(gpu->bus, &gpu_index) == 0 && measure(gpu_index, &figures) == 0) {
        gpu->knows_free = true;
        gpu->free_bytes = CP_MIN(figures.free, gpu->total_bytes); /* CUDA may see one slice of the GPU */
    }
    stop();
}

cp_status cd_describe_gpu(const cd_gpu_module *module, int gpu_index, cd_gpu *gpu, cp_error *error)
{
    *gpu = (cd_gpu){0};
    CP_TRY(module->describe(gpu_index, gpu, error));
    cd_read_free_memory(gpu);
    return CP_OK;
}
