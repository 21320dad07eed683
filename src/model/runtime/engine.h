/* Runs a graph on a device, in one block of memory that is planned beforehand. */
#ifndef CD_MODEL_RUNTIME_ENGINE_H
#define CD_MODEL_RUNTIME_ENGINE_H

#include "model/graph/program.h"
#include "model/runtime/backend.h"

typedef struct {
    const cd_backend *backend;
    cd_capacity capacity;
    bool ema; /* keep a EMA of the weights */
    cd_recompute recompute;

    cd_program training, predicting;
    size_t weight_bytes, optimizer_bytes, arena_bytes, workspace_bytes, runtime_bytes;

    cd_device *device;
    cd_weights weights;
    char *arena;
} cd_engine;

/* The shape that the network runs at: sides go up to a multiple of its largest stride. */
cd_shape cd_padded_shape(int batch, int height, int width);

/* Set the first four fields and zero the rest. Planning takes no device. Free the engine whatever happens.
 */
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

/* The back end's `wait` ends the step, and gives its losses. The gradients are left in `weights`. With no
 * update, the weights stay as they are, but for the statistics. */
cp_status cd_engine_start_step(cd_engine *engine, const cp_batch *batch,
                               const cd_normalization *normalization, const cd_loss_options *options,
                               const cd_update *update, cp_error *error);

/* The same with no update, and its gradients are added to those that are there. */
cp_status cd_engine_add_step(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                             const cd_loss_options *options, cp_error *error);

/* With the EMA weights if there are any. The head lasts until the engine's next use. */
cp_status cd_engine_predict(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                            cd_head *head, cp_error *error);

/* A pass as for prediction, in which the norms use the batch's statistics and move their running ones. */
cp_status cd_engine_move_statistics(cd_engine *engine, const cp_batch *batch,
                                    const cd_normalization *normalization, cp_error *error);

/* The weights that prediction uses. */
static inline float *cd_engine_best_weights(const cd_engine *engine)
{
    return engine->ema ? engine->weights.ema : engine->weights.weights;
}

#endif
