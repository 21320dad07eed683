/* The loaders of a run's stages, and the batch that is sent ahead to a GPU. */
#ifndef CD_MODEL_TRAIN_LOADERS_H
#define CD_MODEL_TRAIN_LOADERS_H

#include "model/runtime/engine.h"
#include "model/train/data.h"
#include "transforms/sample.h"

/* Start from zeros, and close them whatever happens. */
typedef struct {
    cp_loader *of_stage[CD_STAGES]; /* the first is closed once the second has taken over */
    int stages;
    const cp_batch *prefetched;      /* the next step's batch, or NULL */
    cp_buffer state_before_prefetch; /* of its loader */
} cd_loaders;

typedef struct {
    const cd_train_options *options;
    const cp_data_config *sampling; /* the config's, which the options override */
    const cd_ranks *world;
    int batch_size, mask_stride;
    bool rotated; /* the model learns rotated boxes */
    uint64_t seed;
    cp_channel_order order;
    bool for_gpu;
} cd_loader_request;

/* They have no cache until they are restarted with one. */
cp_status cd_loaders_open(cd_loaders *loaders, const cd_training_data *data, const cd_loader_request *request,
                          cd_events *events, cp_error *error);

/* Back to the first batch, forgetting all that were taken. A `cache_limit` of 0 means no cache. */
cp_status cd_loaders_restart(cd_loaders *loaders, int batch_size, size_t cache_limit, cp_error *error);
void cd_loaders_close(cd_loaders *loaders);

/* The most that any stage's loader needs or gives. */
typedef struct {
    cp_size sample;
    size_t instances, mask_bytes; /* of a sample */
    size_t epoch_samples;         /* of this rank */
    size_t cache_bytes;           /* the first stage's cache is freed before the second's fills */
} cd_loader_bounds;

cd_loader_bounds cd_bounds_of_loaders(const cd_loaders *loaders);

/* Pins the stage's batch buffers for uploads, in place of any others. */
void cd_pin_loader(const cd_loaders *loaders, int stage, const cd_engine *engine);

/* Reports what the first stage's loader made, and closes it. Does nothing if it is closed already. */
void cd_switch_to_stage2(cd_loaders *loaders, int64_t step, const cd_engine *engine, cd_events *events);

/* Give the batch back to the stage's loader with cp_loader_release. */
cp_status cd_next_batch(cd_loaders *loaders, int stage, const cp_batch **batch, cp_error *error);

/* Takes the next step's batch early. NULL after a failure, which is reported when that batch is asked for. */
const cp_batch *cd_prefetch_batch(cd_loaders *loaders, int stage);

/* For cp_loader_restore: the state before the next step's batch, even if that was prefetched. */
const char *cd_loader_state(const cd_loaders *loaders, int stage);

void cd_note_loader_counts(const cd_loaders *loaders, int stage, cd_events *events);

#endif
