/* All that decides how much memory a run takes, and what that comes to on a given rung. */
#ifndef CD_MODEL_TRAIN_WORKLOAD_H
#define CD_MODEL_TRAIN_WORKLOAD_H

#include "model/train/ladder.h"

typedef struct {
    const cd_graph *graph;
    const cd_ranks *world;
    cd_device_choice device; /* as chosen, before any rung changes it */
    int threads;
    bool ema, sgd;

    cd_shape training;            /* this rank's largest batch */
    size_t labels;                /* of the dataset */
    size_t instances, mask_bytes; /* the most of one sample */
    size_t epoch_samples;         /* of this rank; no batch is larger */
    cd_shape predicting;          /* the largest tile of validation, the self-check and the report */
    int candidates;               /* the most of those three, for each level before NMS */

    /* What the host holds besides the engine. */
    size_t process_bytes;    /* the program and its datasets */
    size_t predictor_bytes;  /* all that cuts tiles and predicts on them */
    size_t worker_bytes;     /* the loaders' threads */
    size_t batch_bytes;      /* the loaders' batch buffers */
    size_t image_bytes;      /* of those, for each image of a batch, with room for rounding */
    size_t cache_bytes;      /* it takes only spare room, so it never decides what fits */
    size_t validation_bytes; /* for scoring */

    size_t host_room;
    bool has_budget; /* host_room is the user's budget, rather than the free memory */
} cd_workload;

/* The device and precision that a rung runs with. */
cd_device_choice cd_device_of_rung(const cd_workload *workload, const cd_rung *rung);

/* Plans the engine and adds up all the bytes. It takes no device. Free the engine whatever happens. */
cp_status cd_plan_rung(const cd_workload *workload, const cd_rung *rung, cd_engine *engine,
                       cd_memory_plan *plan, cp_error *error);

typedef struct {
    size_t host_bytes, device_bytes;
    bool fits;
} cd_need;

cp_status cd_measure_rung(const cd_workload *workload, const cd_rung *rung, cd_need *need, cp_error *error);

/* The largest that fits without micro-batches, recomputing all. 0 if none does. */
cp_status cd_largest_batch(const cd_workload *workload, int *batch_size, cp_error *error);

#endif
