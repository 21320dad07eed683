/* Runs a graph on a device, in one block of memory that is planned beforehand. */
#ifndef CD_MODEL_RUNTIME_ENGINE_H
#define CD_MODEL_RUNTIME_ENGINE_H

#include "model/graph/program.h"
#include "model/ops/mask_runs.h"
#include "model/runtime/events.h"
#include "model/runtime/gradient_buckets.h"
#include "model/runtime/profiler.h"

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const cd_backend *backend;
    cd_capacity capacity;
    bool ema; /* keep an exponential moving average of the weights */
    bool sgd; /* which needs no second moments */
    bool profile;
    cd_recompute recompute;
    size_t context_bytes; /* what a GPU's context takes of its memory */
    cd_events *events;    /* for the back end's notes; may be NULL */

    /* May be NULL. The self-test looks at tensors between instructions; a fused pair reports its second. */
    void (*after_instruction)(void *user, const cd_program *program, size_t instruction);
    void *user;

    const cd_kernel **kernels; /* for each node */
    const cd_kernel *add;      /* which accumulates gradients */
    cd_program training, predicting;
    cd_buckets buckets; /* none unless the ranks can sum beside the backward pass */
    size_t weight_bytes, optimizer_bytes, arena_bytes, workspace_bytes, runtime_bytes;

    cd_device *device;
    cd_profiler *profiler; /* NULL unless `profile` is set */
    cd_weights weights;
    char *arena;
    cd_shape detected_shape; /* of the image whose detections were last made */
    bool has_masked;         /* since then */
    float *mask_list;        /* the host's copy of a GPU's */
} cd_engine;

/* As in MMDetection, a batch is padded until its sides are multiples of this. */
enum { CD_SIZE_DIVISOR = 32 };
cd_shape cd_padded_shape(int batch, int height, int width);

/* Planning takes no device, and refuses a node that the back end cannot run. Free the engine whatever
 * happens. */
cp_status cd_engine_plan(cd_engine *engine, cp_error *error);
cp_status cd_engine_open(cd_engine *engine, cp_error *error);
void cd_engine_free(cd_engine *engine);

/* All that the plan comes to. */
size_t cd_engine_host_bytes(const cd_engine *engine);
size_t cd_engine_device_bytes(const cd_engine *engine);
size_t cd_engine_device_allowance(const cd_engine *engine); /* the part of that which libraries take */

static inline bool cd_on_gpu(const cd_engine *engine)
{
    return engine->backend->device_runtime_bytes != 0;
}

/* The weights that prediction uses. */
static inline float *cd_engine_best_weights(const cd_engine *engine)
{
    return engine->ema ? engine->weights.ema : engine->weights.weights;
}

/* ---- engine_run.c ---- */

/* The back end's `wait` ends the step, and gives its losses. The gradients are left in `weights`. With no
 * update, the weights stay as they are, but for the statistics. */
cp_status cd_engine_start_step(cd_engine *engine, const cp_batch *batch,
                               const cd_normalization *normalization, const cd_loss_options *options,
                               const cd_update *update, cp_error *error);

/* The same with no update, and its gradients are added to those that are there. */
cp_status cd_engine_add_step(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                             const cd_loss_options *options, cp_error *error);

/* For gradients that several micro-batches or ranks have made. */
void cd_engine_update(const cd_engine *engine, const cd_update *update);

/* ---- engine_predict.c ---- */

/* For a batch of one. `found` has room for the options' max_detections, and gets the best first. */
cp_status cd_engine_detect(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                           const cd_detect_options *options, cd_scored_box *found, int *count,
                           cp_error *error);

/* Takes each mask in turn, with the number of its request. It may not use the engine, and a failure ends the
 * call. */
typedef struct {
    cp_status (*take)(void *context, int number, const cp_rle *mask, cp_error *error);
    void *context;
    cp_rle *rle; /* in which each is built */
} cd_mask_sink;

/* The masks of any of those detections. Nothing else may have used the engine in between. */
cp_status cd_engine_masks(cd_engine *engine, const cd_mask_request *requests, int count, cd_mask_sink sink,
                          cp_error *error);

/* An input of the graph's last node, as cd_engine_detect has left it. */
cd_tensor cd_engine_last_input(const cd_engine *engine, int value);

/* A pass as for prediction, in which the norms use the batch's statistics and move their running ones. */
cp_status cd_engine_move_statistics(cd_engine *engine, const cp_batch *batch,
                                    const cd_normalization *normalization, cp_error *error);

#endif
