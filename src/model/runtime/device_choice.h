/* Where a model runs, and in which precision. */
#ifndef CD_MODEL_RUNTIME_DEVICE_CHOICE_H
#define CD_MODEL_RUNTIME_DEVICE_CHOICE_H

#include <string.h>

#include "base/cpu.h"
#include "model/runtime/engine.h"
#include "model/runtime/events.h"
#include "model/runtime/gpu_module.h"

extern const char *const cd_precision_names[CD_PRECISIONS];

/* The fields up to `memory` are as in cd_train_options. */
typedef struct {
    const char *device, *precision;
    bool amp, no_graph, nondeterministic, profile;
    size_t memory;
    bool plan_only;        /* then the GPU need not be there */
    const cd_ranks *world; /* may be NULL */
} cd_device_request;

typedef struct {
    cd_device_request request;
    const cd_backend *backend; /* NULL for the CPU, whose back end follows the precision */
    char name[16];             /* "cpu" or "cuda:N" */
    int gpu_index;             /* CD_NONE for the CPU */
    cd_gpu gpu;                /* zeros unless the GPU is there */
    cd_precision precision;
    int sharers;                 /* the ranks on the GPU */
    size_t context_bytes;        /* an estimate, until it is measured */
    const cd_gpu_module *module; /* NULL unless the GPU is there */
    cd_events *events;           /* for the engine's notes; may be NULL */
} cd_device_choice;

static inline cd_device_choice cd_on_the_cpu(const cd_device_request *request)
{
    return (cd_device_choice){.request = *request, .name = "cpu", .gpu_index = CD_NONE, .sharers = 1};
}

static inline bool cd_is_automatic(const cd_device_request *request)
{
    return !request->device || strcmp(request->device, "auto") == 0;
}

bool cd_supports_precision(const cd_device_choice *choice, cd_precision precision);

/* What --amp asks for. */
cd_precision cd_half_precision(const cd_device_choice *choice);

/* The budget, or this rank's share of what is free; SIZE_MAX if neither is known. */
size_t cd_device_room(const cd_device_choice *choice);

cp_status cd_choose_device(const cd_device_request *request, cd_events *events, cd_device_choice *choice,
                           cp_error *error);

/* Sets the back end, and completes the capacity. */
void cd_set_engine_device(const cd_device_choice *choice, cd_engine *engine);

/* Makes the GPU's context, and takes what that costs in place of the estimate, where it can be told. */
void cd_measure_context(cd_device_choice *choice);

/* Refuses a plan that is over the budget or the GPU's free memory. */
cp_status cd_check_device_fit(const cd_device_choice *choice, size_t planned, const char *remedy,
                              cp_error *error);

/* How far the GPU's free memory has fallen since it was chosen; 0 if that is unknown. */
size_t cd_device_bytes_taken(const cd_device_choice *choice);

typedef struct {
    char text[320];
} cd_phrase;

/* "the cpu", or "cuda:0 (NVIDIA T4, float16)", or "cuda:0 (NVIDIA L4, float32 with TF32)" */
cd_phrase cd_describe_device(const cd_device_choice *choice);

/* "1.5 GiB", or "1.5 GiB, and 800 MiB on the GPU" */
cd_phrase cd_describe_memory(size_t host_bytes, size_t device_bytes);

#endif
