#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "cocodet.h"
#include "common/cli.h"

static const char *verdict_on(const cd_device_info *gpu)
{
    if (!gpu->usable)
        return "too old to use";
    return gpu->has_bfloat16 ? "--amp is bfloat16" : "--amp is float16";
}

static void put_gpu(cli_call *call, const cd_device_info *gpu)
{
    char capability[24];
    snprintf(capability, sizeof capability, "%d.%d", gpu->major, gpu->minor);
    cp_put_string(&call->json, "compute_capability", capability);
    cp_put_bool(&call->json, "usable", gpu->usable);
    cp_put_int(&call->json, "total_bytes", (int64_t)gpu->total_bytes);
    cp_put_double(&call->json, "free_bytes", gpu->knows_free ? (double)gpu->free_bytes : NAN);
    cli_print(call, ", %s free of %s, compute capability %s, %s\n",
              gpu->knows_free ? cp_format_size(gpu->free_bytes).text : "an unknown part",
              cp_format_size(gpu->total_bytes).text, capability, verdict_on(gpu));
}

static void put_device(cli_call *call, const cd_device_info *info)
{
    cp_put_open(&call->json, NULL, '{');
    cp_put_string(&call->json, "device", info->device);
    cp_put_string(&call->json, "name", info->name);
    cli_print(call, "%-8s%s", info->device, info->name);
    if (info->is_gpu) {
        put_gpu(call, info);
    } else {
        cp_put_int(&call->json, "free_bytes", (int64_t)info->free_bytes);
        cli_print(call, ", %s free\n", cp_format_size(info->free_bytes).text);
    }
    cp_put_close(&call->json, '}');
}

static bool show(void *call, const cd_event *event)
{
    if (event->kind == CD_EVENT_DEVICE)
        put_device(call, event->device);
    if (event->kind == CD_EVENT_NOTE)
        cli_note(call, "%s", event->message);
    return true;
}

static cp_status run(cli_call *call, cp_error *error)
{
    (void)error;
    cp_put_open(&call->json, "devices", '[');
    cd_list_devices(show, call);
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
