/* An engine's plan, and its one block of memory. */
#include "model/runtime/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/ops/operations.h"

enum { MPI_ALLOWANCE = 40 << 20, NCCL_ALLOWANCE = 512 << 20 };

cd_shape cd_padded_shape(int batch, int height, int width)
{
    return (cd_shape){.batch = batch,
                      .height = cp_divide_up(height, CD_SIZE_DIVISOR) * CD_SIZE_DIVISOR,
                      .width = cp_divide_up(width, CD_SIZE_DIVISOR) * CD_SIZE_DIVISOR};
}

static size_t carve(cd_engine *engine, void *block)
{
    const cd_graph *graph = engine->capacity.graph;
    cd_weights *weights = &engine->weights;
    size_t trained = engine->capacity.training.batch ? cd_trained_floats(graph) : 0;
    cp_carver carver = {.base = block};
    cp_carve(&carver, engine->workspace_bytes, 1);
    size_t start = carver.used;
    CP_CARVE(&carver, weights->weights, cd_weight_floats(graph));
    engine->weight_bytes = carver.used - start;
    CP_CARVE(&carver, weights->gradients, trained);
    CP_CARVE(&carver, weights->first_moments, trained);
    if (!engine->sgd)
        CP_CARVE(&carver, weights->second_moments, trained);
    if (engine->ema)
        CP_CARVE(&carver, weights->ema, cd_weight_floats(graph));
    carver.used = cp_size_align(carver.used, 256); /* for cuDNN */
    engine->optimizer_bytes = carver.used - start - engine->weight_bytes;
    CP_CARVE(&carver, engine->arena, engine->arena_bytes);
    memcpy(weights->ends, graph->group_ends, sizeof weights->ends);
    return carver.used;
}

static cp_status match_kernel(cd_engine *engine, size_t node, cp_error *error)
{
    const cd_operation *operation = engine->capacity.graph->nodes[node].operation;
    const cd_kernel *kernel = cd_find_kernel(engine->backend->kernels, operation);
    cd_call calls[2];
    int count = cd_largest_calls(&engine->capacity, node, calls);
    for (int i = 0; i < count; i++) {
        const char *refusal = !kernel           ? "it has no kernel for that"
                              : kernel->refusal ? kernel->refusal(&calls[i])
                                                : NULL;
        if (refusal)
            return cp_fail(error, CP_ERROR_ARGUMENT,
                           "the %s cannot run this model's %s: %s; try another --device",
                           cd_on_gpu(engine) ? "GPU" : "CPU", operation->name, refusal);
    }
    engine->kernels[node] = kernel;
    return CP_OK;
}

static cp_status match_kernels(cd_engine *engine, cp_error *error)
{
    size_t count = engine->capacity.graph->node_count;
    engine->add = cd_find_kernel(engine->backend->kernels, &cd_add_op);
    engine->kernels = (const cd_kernel **)cp_alloc(count, sizeof(void *));
    if (!engine->kernels)
        return cp_fail_memory(error, "the model's schedule");
    for (size_t node = 0; node < count; node++)
        CP_TRY(match_kernel(engine, node, error));
    return CP_OK;
}

static cp_status plan_prediction(cd_engine *engine, cp_error *error)
{
    const cd_graph *graph = engine->capacity.graph;
    bool *fusable = cp_alloc(graph->node_count, sizeof *fusable);
    if (!fusable)
        return cp_fail_memory(error, "the model's schedule");
    for (size_t node = 0; engine->kernels && node + 1 < graph->node_count; node++) {
        const cd_kernel *kernel = engine->kernels[node];
        fusable[node] =
            kernel && kernel->fuses_with && kernel->fuses_with(&graph->nodes[node], &graph->nodes[node + 1]);
    }
    cp_status status = cd_predicting_program(&engine->predicting, &engine->capacity, fusable, error);
    free(fusable);
    return status;
}

static size_t mask_list_bytes(const cd_engine *engine)
{
    const cd_capacity *capacity = &engine->capacity;
    bool copied = cd_on_gpu(engine) && capacity->predicting.batch && cd_yields_masks(capacity->graph);
    return copied ? cd_value_bytes(capacity, capacity->graph->mask_runs, capacity->predicting) : 0;
}

cp_status cd_engine_plan(cd_engine *engine, cp_error *error)
{
    const cd_capacity *capacity = &engine->capacity;
    if (engine->backend->kernels)
        CP_TRY(match_kernels(engine, error));
    if (capacity->training.batch)
        CP_TRY(cd_training_program(&engine->training, capacity, engine->recompute, error));
    if (cd_is_distributed(capacity) && engine->backend->start_all_reduce)
        CP_TRY(cd_plan_buckets(&engine->buckets, capacity->graph, &engine->training, error));
    if (capacity->predicting.batch)
        CP_TRY(plan_prediction(engine, error));
    engine->arena_bytes = CP_MAX(engine->training.arena_bytes, engine->predicting.arena_bytes);
    engine->workspace_bytes = cp_size_align(engine->backend->workspace_bytes(engine->backend, capacity), 256);
    engine->runtime_bytes =
        engine->backend->runtime_bytes(capacity) + (cd_is_distributed(capacity) ? MPI_ALLOWANCE : 0);
    carve(engine, NULL);
    return CP_OK;
}

static size_t block_bytes(const cd_engine *engine)
{
    return cp_size_add(engine->arena_bytes,
                       engine->weight_bytes + engine->optimizer_bytes + engine->workspace_bytes);
}

size_t cd_engine_host_bytes(const cd_engine *engine)
{
    return cp_size_add(engine->runtime_bytes,
                       cd_on_gpu(engine) ? mask_list_bytes(engine) : block_bytes(engine));
}

size_t cd_engine_device_allowance(const cd_engine *engine)
{
    bool may_use_nccl =
        cd_on_gpu(engine) && cd_is_distributed(&engine->capacity) && !engine->capacity.shares_gpu;
    return engine->context_bytes + engine->backend->device_runtime_bytes +
           (may_use_nccl ? NCCL_ALLOWANCE : 0);
}

size_t cd_engine_device_bytes(const cd_engine *engine)
{
    return cd_on_gpu(engine) ? cp_size_add(block_bytes(engine), cd_engine_device_allowance(engine)) : 0;
}

cp_status cd_engine_open(cd_engine *engine, cp_error *error)
{
    engine->mask_list = cp_alloc(mask_list_bytes(engine), 1);
    if (!engine->mask_list)
        return cp_fail_memory(error, "masks");
    void *block;
    CP_TRY(engine->backend->open(engine->backend, &engine->capacity, carve(engine, NULL), &engine->device,
                                 &block, error));
    carve(engine, block);
    /* Few RoIs leave part of the arena untouched. Touch it now, so that memory does not grow later. */
    if (engine->capacity.graph->most_positives && engine->capacity.training.batch)
        engine->backend->clear(engine->device, (float *)engine->arena,
                               engine->training.arena_bytes / sizeof(float));
    if (!engine->profile)
        return CP_OK;
    engine->profiler = cd_profiler_new(engine->capacity.graph, engine->backend, engine->device);
    return engine->profiler ? CP_OK : cp_fail_memory(error, "the profile");
}

void cd_engine_free(cd_engine *engine)
{
    if (engine->device)
        engine->backend->close(engine->device);
    cd_profiler_free(engine->profiler);
    free((void *)engine->kernels);
    free(engine->buckets.items);
    free(engine->mask_list);
    cd_program_free(&engine->training);
    cd_program_free(&engine->predicting);
}
