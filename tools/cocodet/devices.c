#include <stdio.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "common/cli.h"
#include "model/runtime/gpu_module.h"

static void begin_device(cli_call *call, const char *device, const char *name)
{
    cp_put_open(&call->json, NULL, '{');
    cp_put_string(&call->json, "device", device);
    cp_put_string(&call->json, "name", name);
    cli_print(call, "%-8s%s", device, name);
}

static void put_gpu(cli_call *call, int gpu_index, const cd_gpu *gpu)
{
    char device[24], capability[24];
    snprintf(device, sizeof device, "cuda:%d", gpu_index);
    snprintf(capability, sizeof capability, "%d.%d", gpu->major, gpu->minor);
    begin_device(call, device, gpu->name);
    cp_put_string(&call->json, "compute_capability", capability);
    cp_put_bool(&call->json, "usable", cd_gpu_is_supported(gpu));
    cp_put_int(&call->json, "total_bytes", (int64_t)gpu->total_bytes);
    cp_put_double(&call->json, "free_bytes", gpu->knows_free ? (double)gpu->free_bytes : NAN);
    cp_put_close(&call->json, '}');
    cli_print(call, ", %s free of %s, compute capability %s, %s\n",
              gpu->knows_free ? cp_format_size(gpu->free_bytes).text : "an unknown part",
              cp_format_size(gpu->total_bytes).text, capability,
              !cd_gpu_is_supported(gpu)  ? "too old to use"
              : cd_gpu_has_bfloat16(gpu) ? "--amp is bfloat16"
                                         : "--amp is float16");
}

static cp_status run(cli_call *call, cp_error *error)
{
    (void)error;
    char cores[32];
    snprintf(cores, sizeof cores, "%d cores", cp_cpu_count());
    cp_put_open(&call->json, "devices", '[');
    begin_device(call, "cpu", cores);
    cp_put_int(&call->json, "free_bytes", (int64_t)cp_available_bytes());
    cp_put_close(&call->json, '}');
    cli_print(call, ", %s free\n", cp_format_size(cp_available_bytes()).text);

    const cd_gpu_module *module;
    cp_error reason;
    int count = 0;
    if (cd_find_gpus(&module, &count, &reason) != CP_OK)
        cli_note(call, "no GPU can be used: %s", reason.message);
    for (int gpu_index = 0; gpu_index < count; gpu_index++) {
        cd_gpu gpu;
        if (cd_describe_gpu(module, gpu_index, &gpu, &reason) == CP_OK)
            put_gpu(call, gpu_index, &gpu);
        else
            cli_note(call, "cuda:%d cannot be used: %s", gpu_index, reason.message);
    }
    cp_put_close(&call->json, ']');
    return CP_OK;
}

const cli_command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the devices and their free memory",
    .details = "It takes no memory on any GPU.",
    .example = "--json",
    .run = run,
};
