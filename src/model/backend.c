#include "model/backend.h"

#include <string.h>

cp_status cd_choose_backend(const char *device, const cd_backend **backend, cp_error *error)
{
    *backend = &cd_cpu_backend;
    if (!device || strcmp(device, "auto") == 0 || strcmp(device, "cpu") == 0)
        return CP_OK;
    if (strncmp(device, "cuda", 4) == 0)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "device %s is not available: this cocodet has no CUDA back end; use --device cpu",
                       device);
    return cp_fail(error, CP_ERROR_ARGUMENT, "unknown device \"%s\"; use auto, cpu or cuda:N", device);
}
