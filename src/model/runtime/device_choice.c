#include "model/runtime/device_choice.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/runtime/gpu_layout.h"

#define ABSENT_GPU_CONTEXT_BYTES (512 * CP_MIB)

const char *const cd_precision_names[CD_PRECISIONS] = {"float32", "bfloat16", "float16"};

/* "cuda" alone is the first GPU. CD_NONE for any other text. */
static int gpu_named(const char *device)
{
    if (strcmp(device, "cuda") == 0)
        return 0;
    if (strncmp(device, "cuda:", 5) != 0)
        return CD_NONE;
    size_t digits = strspn(device + 5, "0123456789");
    return digits && digits <= 4 && !device[5 + digits] ? (int)strtol(device + 5, NULL, 10) : CD_NONE;
}

/* A context has a stack for each thread that the GPU can hold, so it grows with the GPU. */
static size_t estimate_context_bytes(const cd_gpu *gpu)
{
    return 64 * CP_MIB + (size_t)gpu->resident_threads * 2 * CP_KIB;
}

static void take_gpu(cd_device_choice *choice, const cd_gpu_module *module, const cd_gpu *gpu)
{
    choice->gpu = *gpu;
    choice->module = module;
    choice->backend = module->backend;
    choice->context_bytes = estimate_context_bytes(gpu);
}

/* Errors give the reason alone. */
static cp_status find_gpu(cd_device_choice *choice, cp_error *error)
{
    const cd_gpu_module *module;
    int count;
    CP_TRY(cd_find_gpus(&module, &count, error));
    if (choice->gpu_index >= count)
        return cp_fail(error, CP_ERROR_ARGUMENT, "CUDA sees %d GPU%s; `cocodet devices` lists them", count,
                       count == 1 ? "" : "s");
    cd_gpu gpu;
    CP_TRY(cd_describe_gpu(module, choice->gpu_index, &gpu, error));
    if (!cd_gpu_is_supported(&gpu))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s has compute capability %d.%d, and the least is 7.5",
                       gpu.name, gpu.major, gpu.minor);
    take_gpu(choice, module, &gpu);
    return CP_OK;
}

/* Errors give the reason alone. */
static cp_status find_freest_gpu(cd_device_choice *choice, int *count, cp_error *error)
{
    const cd_gpu_module *module;
    CP_TRY(cd_find_gpus(&module, count, error));
    for (int gpu_index = 0; gpu_index < *count; gpu_index++) {
        cd_gpu gpu;
        if (cd_describe_gpu(module, gpu_index, &gpu, error) != CP_OK || !cd_gpu_is_supported(&gpu) ||
            (choice->gpu_index != CD_NONE && gpu.free_bytes <= choice->gpu.free_bytes))
            continue;
        choice->gpu_index = gpu_index;
        take_gpu(choice, module, &gpu);
    }
    return choice->gpu_index != CD_NONE
               ? CP_OK
               : cp_fail(error, CP_ERROR_ARGUMENT, "no GPU has a compute capability of 7.5 or more");
}

static int local_ranks(const cd_device_choice *choice)
{
    return choice->request.world ? choice->request.world->local_size : 1;
}

/* The ranks of a machine take its GPUs in turn. */
static cp_status find_own_gpu(cd_device_choice *choice, cp_error *error)
{
    const cd_gpu_module *module;
    int count;
    CP_TRY(cd_find_gpus(&module, &count, error));
    choice->gpu_index = choice->request.world->local_rank % count;
    return find_gpu(choice, error);
}

static void choose_automatically(cd_device_choice *choice, cd_events *events)
{
    cp_error reason;
    int count = 0;
    bool several = local_ranks(choice) > 1;
    if ((several ? find_own_gpu(choice, &reason) : find_freest_gpu(choice, &count, &reason)) != CP_OK) {
        choice->gpu_index = CD_NONE;
        cd_note(events, "device auto: using the cpu, since %s", reason.message);
    } else if (several)
        cd_note(events, "device auto: the ranks of a machine take its GPUs in turn");
    else
        cd_note(events, "device auto: using cuda:%d, since it is %s", choice->gpu_index,
                count == 1               ? "the only GPU"
                : choice->gpu.knows_free ? "the usable GPU with the most free memory"
                                         : "the first usable GPU");
}

static cp_status choose_named_gpu(cd_device_choice *choice, cd_events *events, cp_error *error)
{
    const char *device = choice->request.device;
    choice->gpu_index = gpu_named(device);
    if (choice->gpu_index == CD_NONE)
        return cp_fail(error, CP_ERROR_ARGUMENT, "unknown device \"%s\"; use auto, cpu or cuda:N", device);
    cp_error reason;
    bool in_turn = local_ranks(choice) > 1 && strcmp(device, "cuda") == 0;
    if ((in_turn ? find_own_gpu(choice, &reason) : find_gpu(choice, &reason)) == CP_OK)
        return CP_OK;
    if (!choice->request.plan_only)
        return cp_fail(error, CP_ERROR_ARGUMENT, "device %s is not available: %s; or use --device cpu",
                       device, reason.message);
    cd_note(events, "planning for %s, though it is not available here: %s", device, reason.message);
    choice->backend = &cd_absent_gpu_backend;
    choice->context_bytes = ABSENT_GPU_CONTEXT_BYTES;
    choice->sharers = local_ranks(choice);
    return CP_OK;
}

/* Counts the ranks on this GPU by its UUID, since a launcher may show each rank its own as cuda:0. Every
 * rank must call it. */
static void count_sharers(cd_device_choice *choice)
{
    const cd_ranks *world = choice->request.world;
    if (!world || !world->mpi)
        return;
    int sharers = 0;
    for (int rank = 0; rank < world->size; rank++) {
        unsigned char uuid[sizeof choice->gpu.uuid];
        memcpy(uuid, choice->gpu.uuid, sizeof uuid);
        world->mpi->broadcast(rank, uuid, sizeof uuid);
        sharers += memcmp(uuid, choice->gpu.uuid, sizeof uuid) == 0;
    }
    if (choice->module)
        choice->sharers = sharers;
}

bool cd_supports_precision(const cd_device_choice *choice, cd_precision precision)
{
    if (choice->gpu_index == CD_NONE)
        return cd_cpu_backend_for(cp_cpu_features(), precision) != NULL;
    return precision != CD_BFLOAT16 || choice->backend == &cd_absent_gpu_backend ||
           cd_gpu_has_bfloat16(&choice->gpu);
}

cd_precision cd_half_precision(const cd_device_choice *choice)
{
    return choice->gpu_index == CD_NONE || cd_supports_precision(choice, CD_BFLOAT16) ? CD_BFLOAT16
                                                                                      : CD_FLOAT16;
}

static cp_status choose_precision(cd_device_choice *choice, cd_events *events, cp_error *error)
{
    const cd_device_request *request = &choice->request;
    cd_precision precision = request->amp ? cd_half_precision(choice) : CD_FLOAT32;
    if (request->precision) {
        precision = 0;
        while (precision < CD_PRECISIONS && strcmp(request->precision, cd_precision_names[precision]) != 0)
            precision++;
        if (precision == CD_PRECISIONS)
            return cp_fail(error, CP_ERROR_ARGUMENT,
                           "unknown precision \"%s\"; use float32, bfloat16 or float16", request->precision);
    }
    if (choice->gpu_index == CD_NONE && !cd_supports_precision(choice, precision)) {
        cd_note(events, "%s changes nothing, since this CPU has no %s; it works in float32",
                request->precision ? "--precision" : "--amp", cd_precision_names[precision]);
        return CP_OK;
    }
    if (!cd_supports_precision(choice, precision))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s (%s) has no bfloat16; use --amp, which takes float16 there", choice->name,
                       choice->gpu.name);
    choice->precision = precision;
    return CP_OK;
}

/* TF32 is on by default, as in PyTorch, unless float32 was asked for by name. */
static bool uses_tf32(const cd_device_choice *choice)
{
    return choice->module && cd_gpu_has_bfloat16(&choice->gpu) && choice->precision == CD_FLOAT32 &&
           !choice->request.precision;
}

static void explain_slowness(const cd_device_choice *choice, cd_events *events)
{
    const cd_gpu *gpu = &choice->gpu;
    if (!gpu->has_code)
        cd_note(
            events,
            "this build has no code for compute capability %d.%d, so the driver compiles it from PTX, which "
            "makes the first run slow; `make CUDA_ARCHITECTURES=%d%d` avoids that",
            gpu->major, gpu->minor, gpu->major, gpu->minor);
    if (!cd_gpu_has_bfloat16(gpu) && choice->precision == CD_FLOAT32 && !choice->request.precision)
        cd_note(events, "%s (%s) has no TF32, so its convolutions are slow in float32; --amp is faster",
                choice->name, gpu->name);
}

cp_status cd_choose_device(const cd_device_request *request, cd_events *events, cd_device_choice *choice,
                           cp_error *error)
{
    *choice = cd_on_the_cpu(request);
    if (cd_is_automatic(request))
        choose_automatically(choice, events);
    else if (strcmp(request->device, "cpu") != 0)
        CP_TRY(choose_named_gpu(choice, events, error));
    if (choice->gpu_index != CD_NONE)
        snprintf(choice->name, sizeof choice->name, "cuda:%hu", (unsigned short)choice->gpu_index);
    choice->events = events;
    count_sharers(choice);
    CP_TRY(choose_precision(choice, events, error));
    if (choice->module)
        explain_slowness(choice, events);
    return CP_OK;
}

void cd_set_engine_device(const cd_device_choice *choice, cd_engine *engine)
{
    bool on_cpu = choice->gpu_index == CD_NONE;
    engine->backend = on_cpu ? cd_cpu_backend_for(cp_cpu_features(), choice->precision) : choice->backend;
    engine->capacity.precision = choice->precision;
    engine->capacity.gpu_index = choice->gpu_index;
    engine->profile = choice->request.profile;
    engine->capacity.no_graph =
        choice->request.no_graph || engine->profile || cd_is_distributed(&engine->capacity);
    engine->capacity.shares_gpu = choice->sharers > 1;
    engine->capacity.tf32 = uses_tf32(choice);
    engine->capacity.nondeterministic = choice->request.nondeterministic;
    engine->context_bytes = choice->context_bytes;
    engine->events = choice->events;
}

/* Free memory is the whole GPU's, so the contexts of ranks that share one cannot be told apart. Nothing falls
 * if the process has its context already. */
void cd_measure_context(cd_device_choice *choice)
{
    if (!choice->module || choice->sharers > 1)
        return;
    cd_gpu before = choice->gpu;
    cd_gpu after = choice->gpu;
    cd_read_free_memory(&before);
    if (!choice->module->make_context(choice->gpu_index))
        return;
    cd_read_free_memory(&after);
    if (before.knows_free && after.knows_free && after.free_bytes < before.free_bytes)
        choice->context_bytes = before.free_bytes - after.free_bytes;
}

size_t cd_device_room(const cd_device_choice *choice)
{
    const cd_device_request *request = &choice->request;
    size_t free_bytes = choice->gpu.knows_free ? choice->gpu.free_bytes / (size_t)choice->sharers : SIZE_MAX;
    if (!request->memory)
        return free_bytes;
    return request->plan_only ? request->memory : CP_MIN(request->memory, free_bytes);
}

cp_status cd_check_device_fit(const cd_device_choice *choice, size_t planned, const char *remedy,
                              cp_error *error)
{
    size_t room = cd_device_room(choice);
    if (planned <= room)
        return CP_OK;
    return cp_fail(error, CP_ERROR_MEMORY, "the plan needs %s on %s, and %s is %s; %s",
                   cp_format_need(planned).text, choice->name,
                   room == choice->request.memory ? "--device-memory" : "its free memory",
                   cp_format_size(room).text, remedy);
}

size_t cd_device_bytes_taken(const cd_device_choice *choice)
{
    cd_gpu now = choice->gpu;
    if (!now.knows_free)
        return 0;
    cd_read_free_memory(&now);
    return now.knows_free ? choice->gpu.free_bytes - CP_MIN(now.free_bytes, choice->gpu.free_bytes) : 0;
}

cd_phrase cd_describe_device(const cd_device_choice *choice)
{
    cd_phrase phrase = {"the cpu"};
    if (choice->gpu_index == CD_NONE && choice->precision != CD_FLOAT32)
        snprintf(phrase.text, sizeof phrase.text, "the cpu (%s)", cd_precision_names[choice->precision]);
    if (choice->gpu_index != CD_NONE)
        snprintf(phrase.text, sizeof phrase.text, "%s (%s, %s)", choice->name, choice->gpu.name,
                 uses_tf32(choice) ? "float32 with TF32" : cd_precision_names[choice->precision]);
    return phrase;
}

cd_phrase cd_describe_memory(size_t host_bytes, size_t device_bytes)
{
    cd_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, device_bytes ? "%s, and %s on the GPU" : "%s",
             cp_format_size(host_bytes).text, cp_format_size(device_bytes).text);
    return phrase;
}
