/* Where a model runs, and in which precision. */
#ifndef CD_MODEL_PLACEMENT_H
#define CD_MODEL_PLACEMENT_H

#include <string.h>

#include "model/engine.h"
#include "model/events.h"
#include "model/gpu/module.h"

extern const char *const cd_precision_names[CD_PRECISIONS];

/* The first five are as in cd_train_options. */
typedef struct {
    const char *device, *precision;
    bool amp, no_graph;
    size_t memory;
    bool plan_only;      /* then the card need not be there */
    const cd_team *team; /* may be NULL */
} cd_device_request;

typedef struct {
    cd_device_request request;
    const cd_backend *backend;
    char name[16]; /* "cpu" or "cuda:N" */
    int card;      /* CD_NONE for the CPU */
    cd_gpu gpu;    /* zeros unless the card is there */
    cd_precision precision;
    int sharers; /* the ranks on the card */
} cd_placement;

static inline cd_placement cd_on_the_cpu(const cd_device_request *request)
{
    return (cd_placement){*request, &cd_cpu_backend, "cpu", .card = CD_NONE, .sharers = 1};
}

static inline bool cd_is_automatic(const cd_device_request *request)
{
    return !request->device || strcmp(request->device, "auto") == 0;
}

/* What --amp takes on a card. */
cd_precision cd_half_precision(const cd_placement *placement);

/* The budget, or this rank's share of what is free; SIZE_MAX if neither is known. */
size_t cd_device_room(const cd_placement *placement);

cp_status cd_choose_device(const cd_device_request *request, cd_events *events, cd_placement *placement,
                           cp_error *error);

/* Sets the back end, and completes the capacity. */
void cd_place_engine(const cd_placement *placement, cd_engine *engine);

/* Refuses a plan that is over the budget or the card's free memory. */
cp_status cd_check_device_fit(const cd_placement *placement, size_t planned, const char *remedy,
                              cp_error *error);

/* How far the card's free memory has fallen since it was chosen; 0 if that is unknown. */
size_t cd_device_bytes_taken(const cd_placement *placement);

typedef struct {
    char text[320];
} cd_phrase;

/* "the cpu", or "cuda:0 (NVIDIA T4, float16)" */
cd_phrase cd_describe_placement(const cd_placement *placement);

/* "1.5 GiB", or "1.5 GiB, and 800 MiB on the card" */
cd_phrase cd_describe_memory(size_t host_bytes, size_t device_bytes);

#endif
