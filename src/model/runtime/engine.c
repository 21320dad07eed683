#include "model/runtime/engine.h"

#include <string.h>

#include "base/memory.h"

enum { MPI_ALLOWANCE = 40 << 20, NCCL_ALLOWANCE = 512 << 20 };

cd_shape cd_padded_shape(int batch, int height, int width)
{
    return (cd_shape){batch, cp_divide_up(height, CD_LARGEST_STRIDE) * CD_LARGEST_STRIDE,
                      cp_divide_up(width, CD_LARGEST_STRIDE) * CD_LARGEST_STRIDE};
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
    CP_CARVE(&carver, weights->second_moments, trained);
    if (engine->ema)
        CP_CARVE(&carver, weights->ema, cd_weight_floats(graph));
    carver.used = cp_size_align(carver.used, 256); /* for cuDNN */
    engine->optimizer_bytes = carver.used - start - engine->weight_bytes;
    CP_CARVE(&carver, engine->arena, engine->arena_bytes);
    memcpy(weights->ends, graph->group_ends, sizeof weights->ends);
    return carver.used;
}

cp_status cd_engine_plan(cd_engine *engine, cp_error *error)
{
    const cd_capacity *capacity = &engine->capacity;
    if (capacity->training.batch)
        CP_TRY(cd_program_make(&engine->training, capacity->graph, capacity->training, capacity->precision,
                               true, engine->recompute, error));
    if (capacity->predicting.batch)
        CP_TRY(cd_program_make(&engine->predicting, capacity->graph, capacity->predicting,
                               capacity->precision, false, CD_RECOMPUTE_NONE, error));
    engine->arena_bytes = CP_MAX(engine->training.arena_bytes, engine->predicting.arena_bytes);
    engine->workspace_bytes = cp_size_align(engine->backend->workspace_bytes(capacity), 256);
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
    return cp_size_add(engine->runtime_bytes, cd_on_gpu(engine) ? 0 : block_bytes(engine));
}

size_t cd_engine_device_allowance(const cd_engine *engine)
{
    bool may_use_nccl =
        cd_on_gpu(engine) && cd_is_distributed(&engine->capacity) && !engine->capacity.shares_gpu;
    return engine->backend->device_runtime_bytes + (may_use_nccl ? NCCL_ALLOWANCE : 0);
}

size_t cd_engine_device_bytes(const cd_engine *engine)
{
    return cd_on_gpu(engine) ? cp_size_add(block_bytes(engine), cd_engine_device_allowance(engine)) : 0;
}

cp_status cd_engine_open(cd_engine *engine, cp_error *error)
{
    void *block;
    CP_TRY(engine->backend->open(&engine->capacity, carve(engine, NULL), &engine->device, &block, error));
    carve(engine, block);
    return CP_OK;
}

void cd_engine_free(cd_engine *engine)
{
    if (engine->device)
        engine->backend->close(engine->device);
    cd_program_free(&engine->training);
    cd_program_free(&engine->predicting);
}

/* A program at one shape. */
typedef struct {
    const cd_engine *engine;
    const cd_program *program;
    cd_shape shape;
    float *weights;
    const cd_loss_options *options; /* NULL when predicting */
    const cd_update *update;        /* may be NULL */
    bool adds;
    bool moves_statistics; /* when predicting: norms work as in training */
} run;

static cd_tensor tensor_of(const run *r, int buffer)
{
    if (buffer == CD_NONE)
        return (cd_tensor){0};
    const cd_buffer *planned = &r->program->buffers[buffer];
    cd_tensor tensor = cd_value_tensor(r->engine->capacity.graph->values[planned->value], r->shape);
    tensor.precision = r->engine->capacity.precision;
    tensor.data = (float *)(r->engine->arena + planned->offset);
    return tensor;
}

static cd_head head_of(const run *r, const cd_outputs *buffers)
{
    cd_head head = {.mask_features = tensor_of(r, buffers->mask_features)};
    for (int level = 0; level < CD_LEVELS; level++) {
        head.scores[level] = tensor_of(r, buffers->scores[level]);
        head.boxes[level] = tensor_of(r, buffers->boxes[level]);
        head.kernels[level] = tensor_of(r, buffers->kernels[level]);
    }
    return head;
}

static float *parameter_in(const run *r, float *floats, int parameter)
{
    return parameter == CD_NONE || !floats ? NULL
                                           : floats + r->engine->capacity.graph->parameters[parameter].offset;
}

static cd_call call_of(const run *r, const cd_instruction *instruction)
{
    const cd_node *node = &r->engine->capacity.graph->nodes[instruction->node];
    float *gradients = r->options ? r->engine->weights.gradients : NULL;
    cd_call call = {.node = node,
                    .node_number = instruction->node,
                    .training = r->options || (r->moves_statistics && node->op == CD_OP_NORM),
                    .frozen = r->options && r->options->frozen_norms,
                    .recomputing = instruction->action == CD_DO_RECOMPUTE,
                    .out = tensor_of(r, instruction->out),
                    .out_gradient = tensor_of(r, instruction->out_gradient),
                    .weight = parameter_in(r, r->weights, node->weight),
                    .bias = parameter_in(r, r->weights, node->bias),
                    .mean = parameter_in(r, r->weights, node->mean),
                    .variance = parameter_in(r, r->weights, node->variance),
                    .weight_gradient = parameter_in(r, gradients, node->weight),
                    .bias_gradient = parameter_in(r, gradients, node->bias),
                    .saved = tensor_of(r, instruction->saved).data};
    for (int i = 0; i < CD_MAX_INPUTS; i++) {
        call.in[i] = tensor_of(r, instruction->in[i]);
        call.in_gradient[i] = tensor_of(r, instruction->in_gradient[i]);
    }
    return call;
}

static void execute(const run *r, const cd_instruction *instruction)
{
    const cd_backend *backend = r->engine->backend;
    cd_device *device = r->engine->device;
    cd_call call = call_of(r, instruction);
    if (instruction->action == CD_DO_FORWARD || instruction->action == CD_DO_RECOMPUTE) {
        backend->forward[call.node->op](device, &call);
    } else if (instruction->action == CD_DO_BACKWARD) {
        backend->backward[call.node->op](device, &call);
    } else if (instruction->action == CD_DO_ADD) {
        backend->add(device, call.out_gradient, call.in_gradient[0]);
    } else {
        cd_head head = head_of(r, &r->engine->capacity.graph->outputs),
                gradients = head_of(r, &r->program->gradients);
        backend->losses(device, &head, &gradients, r->options);
    }
}

/* Runs of one kind make the same calls, so a GPU may replay them. */
static int kind_of(const run *r)
{
    bool frozen = r->options && r->options->frozen_norms;
    return (r->update != NULL) + 2 * frozen + 4 * r->moves_statistics;
}

static cp_status run_program(run *r, cd_shape largest, const cp_batch *batch,
                             const cd_normalization *normalization, cp_error *error)
{
    const cd_engine *engine = r->engine;
    r->shape = cd_padded_shape(batch->size, batch->height, batch->width);
    if (r->shape.batch > largest.batch || r->shape.height > largest.height || r->shape.width > largest.width)
        return cp_fail(error, CP_ERROR_ARGUMENT, "a batch of %d at %dx%d is larger than was planned",
                       batch->size, batch->width, batch->height);
    const cd_backend *backend = engine->backend;
    backend->bind(engine->device, r->shape, r->options != NULL);
    backend->load(engine->device, batch, normalization, tensor_of(r, 0));
    if (r->options && !r->adds)
        backend->clear(engine->device, engine->weights.gradients, cd_trained_floats(engine->capacity.graph));
    if (backend->begin_step)
        backend->begin_step(engine->device, kind_of(r));
    for (size_t i = 0; i < r->program->instruction_count; i++)
        execute(r, &r->program->instructions[i]);
    if (r->update)
        backend->update(engine->device, &engine->weights, r->update);
    if (backend->end_step)
        backend->end_step(engine->device);
    return CP_OK;
}

cp_status cd_engine_start_step(cd_engine *engine, const cp_batch *batch,
                               const cd_normalization *normalization, const cd_loss_options *options,
                               const cd_update *update, cp_error *error)
{
    run r = {engine, &engine->training, .weights = engine->weights.weights, options, update, false};
    return run_program(&r, engine->capacity.training, batch, normalization, error);
}

cp_status cd_engine_add_step(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                             const cd_loss_options *options, cp_error *error)
{
    run r = {engine, &engine->training, .weights = engine->weights.weights, options, .adds = true};
    return run_program(&r, engine->capacity.training, batch, normalization, error);
}

cp_status cd_engine_predict(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                            cd_head *head, cp_error *error)
{
    run r = {engine, &engine->predicting, .weights = cd_engine_best_weights(engine)};
    CP_TRY(run_program(&r, engine->capacity.predicting, batch, normalization, error));
    *head = head_of(&r, &engine->capacity.graph->outputs);
    return engine->backend->wait(engine->device, NULL, error);
}

cp_status cd_engine_move_statistics(cd_engine *engine, const cp_batch *batch,
                                    const cd_normalization *normalization, cp_error *error)
{
    run r = {engine, &engine->predicting, .weights = cd_engine_best_weights(engine),
             .moves_statistics = true};
    CP_TRY(run_program(&r, engine->capacity.predicting, batch, normalization, error));
    return engine->backend->wait(engine->device, NULL, error);
}
