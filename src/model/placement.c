#include "model/placement.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/gpu/layout.h"

const char *const cd_precision_names[CD_PRECISIONS] = {"float32", "bfloat16", "float16"};

/* "cuda" alone is the first card. CD_NONE for any other text. */
static int card_named(const char *device)
{
    if (strcmp(device, "cuda") == 0)
        return 0;
    if (strncmp(device, "cuda:", 5) != 0)
        return CD_NONE;
    size_t digits = strspn(device + 5, "0123456789");
    return digits && digits <= 4 && !device[5 + digits] ? (int)strtol(device + 5, NULL, 10) : CD_NONE;
}

/* Errors give the reason alone. */
static cp_status find_card(cd_placement *placement, cp_error *error)
{
    const cd_gpu_module *module;
    int count;
    CP_TRY(cd_find_gpus(&module, &count, error));
    if (placement->card >= count)
        return cp_fail(error, CP_ERROR_ARGUMENT, "CUDA sees %d card%s; `cocodet devices` lists them", count,
                       count == 1 ? "" : "s");
    cd_gpu gpu;
    CP_TRY(cd_describe_gpu(module, placement->card, &gpu, error));
    if (!cd_gpu_is_supported(&gpu))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s has compute capability %d.%d, and the least is 7.5",
                       gpu.name, gpu.major, gpu.minor);
    placement->gpu = gpu;
    placement->backend = module->backend;
    return CP_OK;
}

/* Errors give the reason alone. */
static cp_status find_freest_card(cd_placement *placement, int *count, cp_error *error)
{
    const cd_gpu_module *module;
    CP_TRY(cd_find_gpus(&module, count, error));
    for (int card = 0; card < *count; card++) {
        cd_gpu gpu;
        if (cd_describe_gpu(module, card, &gpu, error) != CP_OK || !cd_gpu_is_supported(&gpu) ||
            (placement->card != CD_NONE && gpu.free_bytes <= placement->gpu.free_bytes))
            continue;
        placement->card = card;
        placement->gpu = gpu;
        placement->backend = module->backend;
    }
    return placement->card != CD_NONE
               ? CP_OK
               : cp_fail(error, CP_ERROR_ARGUMENT, "no card has a compute capability of 7.5 or more");
}

static int local_ranks(const cd_placement *placement)
{
    return placement->request.team ? placement->request.team->local_size : 1;
}

/* The ranks of a machine take its cards in turn. */
static cp_status find_own_card(cd_placement *placement, cp_error *error)
{
    const cd_gpu_module *module;
    int count;
    CP_TRY(cd_find_gpus(&module, &count, error));
    placement->card = placement->request.team->local_rank % count;
    placement->sharers = cp_divide_up(local_ranks(placement) - placement->card, count);
    return find_card(placement, error);
}

static void choose_automatically(cd_placement *placement, cd_events *events)
{
    cp_error reason;
    int count = 0;
    bool several = local_ranks(placement) > 1;
    if ((several ? find_own_card(placement, &reason) : find_freest_card(placement, &count, &reason)) !=
        CP_OK) {
        placement->card = CD_NONE;
        cd_note(events, "device auto: using the cpu, since %s", reason.message);
    } else if (several)
        cd_note(events, "device auto: the ranks of a machine take its cards in turn");
    else
        cd_note(events, "device auto: using cuda:%d, since it is %s", placement->card,
                count == 1                  ? "the only card"
                : placement->gpu.knows_free ? "the usable card with the most free memory"
                                            : "the first usable card");
}

static cp_status choose_named_card(cd_placement *placement, cd_events *events, cp_error *error)
{
    const char *device = placement->request.device;
    if ((placement->card = card_named(device)) == CD_NONE)
        return cp_fail(error, CP_ERROR_ARGUMENT, "unknown device \"%s\"; use auto, cpu or cuda:N", device);
    cp_error reason;
    placement->sharers = local_ranks(placement);
    bool in_turn = local_ranks(placement) > 1 && strcmp(device, "cuda") == 0;
    if ((in_turn ? find_own_card(placement, &reason) : find_card(placement, &reason)) == CP_OK)
        return CP_OK;
    if (!placement->request.plan_only)
        return cp_fail(error, CP_ERROR_ARGUMENT, "device %s is not available: %s; or use --device cpu",
                       device, reason.message);
    cd_note(events, "planning for %s, though it is not available here: %s", device, reason.message);
    placement->backend = &cd_absent_gpu_backend;
    return CP_OK;
}

cd_precision cd_half_precision(const cd_placement *placement)
{
    return placement->backend == &cd_absent_gpu_backend || cd_gpu_has_bfloat16(&placement->gpu) ? CD_BFLOAT16
                                                                                                : CD_FLOAT16;
}

static cp_status choose_precision(cd_placement *placement, cd_events *events, cp_error *error)
{
    const cd_device_request *request = &placement->request;
    cd_precision precision = request->amp ? cd_half_precision(placement) : CD_FLOAT32;
    if (request->precision)
        for (precision = 0; strcmp(request->precision, cd_precision_names[precision]) != 0;)
            if (++precision == CD_PRECISIONS)
                return cp_fail(error, CP_ERROR_ARGUMENT,
                               "unknown precision \"%s\"; use float32, bfloat16 or float16",
                               request->precision);
    if (placement->card == CD_NONE) {
        if (precision != CD_FLOAT32)
            cd_note(events, "%s changes nothing on the CPU, which works in float32",
                    request->precision ? "--precision" : "--amp");
        return CP_OK;
    }
    if (precision == CD_BFLOAT16 && cd_half_precision(placement) != CD_BFLOAT16)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s (%s) has no bfloat16; use --amp, which takes float16 there", placement->name,
                       placement->gpu.name);
    placement->precision = precision;
    return CP_OK;
}

cp_status cd_choose_device(const cd_device_request *request, cd_events *events, cd_placement *placement,
                           cp_error *error)
{
    *placement = cd_on_the_cpu(request);
    if (cd_is_automatic(request))
        choose_automatically(placement, events);
    else if (strcmp(request->device, "cpu") != 0)
        CP_TRY(choose_named_card(placement, events, error));
    if (placement->card != CD_NONE)
        snprintf(placement->name, sizeof placement->name, "cuda:%hu", (unsigned short)placement->card);
    return choose_precision(placement, events, error);
}

void cd_place_engine(const cd_placement *placement, cd_engine *engine)
{
    engine->backend = placement->backend;
    engine->capacity.precision = placement->precision;
    engine->capacity.card = placement->card;
    engine->capacity.no_graph = placement->request.no_graph || cd_has_team(&engine->capacity);
    engine->capacity.shares_card = placement->sharers > 1;
}

size_t cd_device_room(const cd_placement *placement)
{
    const cd_device_request *request = &placement->request;
    size_t free_bytes =
        placement->gpu.knows_free ? placement->gpu.free_bytes / (size_t)placement->sharers : SIZE_MAX;
    if (!request->memory)
        return free_bytes;
    return request->plan_only ? request->memory : CP_MIN(request->memory, free_bytes);
}

cp_status cd_check_device_fit(const cd_placement *placement, size_t planned, const char *remedy,
                              cp_error *error)
{
    size_t room = cd_device_room(placement);
    if (planned <= room)
        return CP_OK;
    return cp_fail(error, CP_ERROR_MEMORY, "the plan needs %s on %s, and %s is %s; %s",
                   cp_format_size(planned).text, placement->name,
                   room == placement->request.memory ? "--device-memory" : "its free memory",
                   cp_format_size(room).text, remedy);
}

size_t cd_device_bytes_taken(const cd_placement *placement)
{
    cd_gpu now = placement->gpu;
    if (!now.knows_free)
        return 0;
    cd_read_free_memory(&now);
    return now.knows_free ? placement->gpu.free_bytes - CP_MIN(now.free_bytes, placement->gpu.free_bytes) : 0;
}

cd_phrase cd_describe_placement(const cd_placement *placement)
{
    cd_phrase phrase = {"the cpu"};
    if (placement->card != CD_NONE)
        snprintf(phrase.text, sizeof phrase.text, "%s (%s, %s)", placement->name, placement->gpu.name,
                 cd_precision_names[placement->precision]);
    return phrase;
}

cd_phrase cd_describe_memory(size_t host_bytes, size_t device_bytes)
{
    cd_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, device_bytes ? "%s, and %s on the card" : "%s",
             cp_format_size(host_bytes).text, cp_format_size(device_bytes).text);
    return phrase;
}
