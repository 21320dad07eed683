#include "model/runtime/gpu_module.h"

#include <dlfcn.h>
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
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "the CUDA back end does not load (%s); install the Python package with its extra [cuda], or "
            "put cuDNN's folder in LD_LIBRARY_PATH",
            why);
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

/* It is never shut down, since starting it again would take far longer than a query. */
static void start_nvml(cd_gpu *gpu)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!library)
        return;
    int (*start)(void) = dlsym(library, "nvmlInit_v2");
    int (*find)(const char *, void **) = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    if (start && find && start() == 0 && find(gpu->bus, &gpu->nvml_device) == 0)
        gpu->nvml_memory_info = dlsym(library, "nvmlDeviceGetMemoryInfo");
}

void cd_read_free_memory(cd_gpu *gpu)
{
    struct {
        unsigned long long total, free, used;
    } figures;
    gpu->knows_free = gpu->nvml_memory_info && gpu->nvml_memory_info(gpu->nvml_device, &figures) == 0;
    if (gpu->knows_free)
        gpu->free_bytes = CP_MIN(figures.free, gpu->total_bytes); /* CUDA may see one slice of the GPU */
}

cp_status cd_describe_gpu(const cd_gpu_module *module, int gpu_index, cd_gpu *gpu, cp_error *error)
{
    *gpu = (cd_gpu){0};
    CP_TRY(module->describe(gpu_index, gpu, error));
    start_nvml(gpu);
    cd_read_free_memory(gpu);
    return CP_OK;
}
