/* Carries out an engine's programs. */
#include "model/runtime/engine_pass.h"

static float *data_of(const cd_pass *p, int buffer)
{
    return buffer == CD_NONE ? NULL : (float *)(p->engine->arena + p->program->buffers[buffer].offset);
}

/* The CPU knows a list's count, so it skips the rows past that. A GPU would have to wait for it. */
static void fit_to_rois(const cd_pass *p, int value, cd_tensor *tensor)
{
    const cd_value *own = &p->engine->capacity.graph->values[value];
    if (own->domain != CD_ROI_MAP || cd_on_gpu(p->engine))
        return;
    int count = *cd_list_count((cd_tensor){.data = data_of(p, own->rois)});
    tensor->batch = CP_MAX(count, 1);
}

cd_tensor cd_pass_tensor(const cd_pass *p, int buffer)
{
    int value = p->program->buffers[buffer].value;
    cd_tensor tensor = cd_value_tensor(&p->engine->capacity, value, p->shape);
    tensor.data = data_of(p, buffer);
    fit_to_rois(p, value, &tensor);
    return tensor;
}

static void place_value(const cd_pass *p, int value, int buffer, int gradient_buffer, cd_tensor *tensor,
                        cd_tensor *gradient)
{
    if (buffer != CD_NONE || gradient_buffer != CD_NONE)
        fit_to_rois(p, value, tensor);
    *gradient = *tensor;
    tensor->data = data_of(p, buffer);
    gradient->data = data_of(p, gradient_buffer);
}

static cd_call call_of(const cd_pass *p, const cd_instruction *instruction)
{
    const cd_engine *engine = p->engine;
    cd_call call = cd_shaped_call(&engine->capacity, instruction->node, p->shape, p->loss_options != NULL);
    const cd_node *node = call.node;
    call.batch_statistics = p->batch_statistics && !node->frozen;
    call.recomputing = p->repeats || instruction->action == CD_DO_RECOMPUTE;
    call.loss_options = p->loss_options;
    call.detect_options = p->detect_options;
    call.mask_requests = p->mask_requests;
    call.mask_count = p->mask_count;
    call.saved = data_of(p, instruction->saved);
    place_value(p, node->output, instruction->out, instruction->out_gradient, &call.out, &call.out_gradient);
    for (int i = 0; i < node->input_count; i++)
        place_value(p, node->inputs[i], instruction->in[i], instruction->in_gradient[i], &call.in[i],
                    &call.in_gradient[i]);
    for (int i = 0; i < node->parameter_count; i++) {
        const cd_parameter *parameter = &engine->capacity.graph->parameters[node->parameters[i]];
        call.parameters[i] = p->weights + parameter->offset;
        if (call.training && cd_is_trained(parameter))
            call.parameter_gradients[i] = engine->weights.gradients + parameter->offset;
    }
    return call;
}

static void accumulate(const cd_pass *p, const cd_instruction *instruction)
{
    const cd_engine *engine = p->engine;
    cd_call sum = {.node_number = instruction->node,
                   .in = {cd_pass_tensor(p, instruction->in[0]), cd_pass_tensor(p, instruction->in[1])},
                   .out = cd_pass_tensor(p, instruction->out)};
    cd_profiler_start(engine->profiler);
    engine->add->forward(engine->device, &sum);
    cd_profiler_stop_call(engine->profiler, engine->add, &sum, CD_DO_ACCUMULATE, false);
}

/* CD_NONE unless the buffer is that of a gradient that the kernel writes, of a value that it reads once. */
static int input_with_gradient(const cd_node *node, const cd_instruction *backward, int buffer)
{
    int found = CD_NONE;
    for (int i = 0; i < node->input_count; i++)
        if (backward->in_gradient[i] == buffer && !(node->passed_inputs >> i & 1))
            found = i;
    for (int i = 0; found != CD_NONE && i < node->input_count; i++)
        if (i != found && node->inputs[i] == node->inputs[found])
            return CD_NONE;
    return found;
}

/* Lets a backward pass do the accumulations that follow it. Returns how many. */
static size_t fuse_accumulations(const cd_pass *p, const cd_instruction *backward, cd_call *call)
{
    const cd_instruction *end = p->program->instructions + p->program->instruction_count;
    size_t count = 0;
    for (const cd_instruction *next = backward + 1; next < end && next->action == CD_DO_ACCUMULATE; next++) {
        int input = input_with_gradient(call->node, backward, next->in[1]);
        if (input == CD_NONE)
            break;
        call->in_gradient[input].data = data_of(p, next->out);
        call->accumulated_inputs |= 1U << input;
        count++;
    }
    return count;
}

/* Returns how many of the next instructions it has carried out as well. */
static size_t call_kernel(const cd_pass *p, const cd_instruction *instruction)
{
    const cd_engine *engine = p->engine;
    const cd_kernel *kernel = engine->kernels[instruction->node];
    cd_call call = call_of(p, instruction);
    bool fused = instruction->fused && !p->batch_statistics;
    size_t also_done = fused;
    cd_profiler_start(engine->profiler);
    if (fused) {
        cd_call next = call_of(p, instruction + 1);
        kernel->forward_fused(engine->device, &call, &next);
    } else if (instruction->action == CD_DO_BACKWARD) {
        also_done = kernel->accumulates ? fuse_accumulations(p, instruction, &call) : 0;
        kernel->backward(engine->device, &call);
    } else {
        kernel->forward(engine->device, &call);
    }
    cd_profiler_stop_call(engine->profiler, kernel, &call, instruction->action, fused);
    return also_done;
}

void cd_pass_execute(const cd_pass *p, size_t first, size_t end)
{
    const cd_instruction *instructions = p->program->instructions;
    for (size_t i = first; i < end; i++) {
        if (instructions[i].action == CD_DO_ACCUMULATE)
            accumulate(p, &instructions[i]);
        else
            i += call_kernel(p, &instructions[i]);
        if (p->engine->after_instruction)
            p->engine->after_instruction(p->engine->user, p->program, i);
    }
}

void cd_engine_update(const cd_engine *engine, const cd_update *update)
{
    cd_profiler_start(engine->profiler);
    engine->backend->update(engine->device, &engine->weights, update);
    cd_profiler_stop_task(engine->profiler, CD_OPTIMIZER_TASK);
}

/* The whole of a training program, with the gradients summed over the ranks. */
static void execute_and_all_reduce(const cd_pass *p)
{
    const cd_engine *engine = p->engine;
    const cd_graph *graph = engine->capacity.graph;
    float *gradients = engine->weights.gradients;
    size_t done = 0;
    size_t unbucketed = cd_trained_floats(graph);
    for (size_t i = 0; i < engine->buckets.count; i++) {
        const cd_bucket *bucket = &engine->buckets.items[i];
        cd_pass_execute(p, done, bucket->instruction);
        cd_profiler_start(engine->profiler);
        engine->backend->start_all_reduce(engine->device, gradients + bucket->first, bucket->count);
        cd_profiler_stop_task(engine->profiler, CD_ALL_REDUCE_TASK);
        done = bucket->instruction;
        unbucketed = bucket->first;
    }
    cd_pass_execute(p, done, p->program->instruction_count);
    cd_profiler_start(engine->profiler);
    engine->backend->all_reduce(engine->device, gradients, unbucketed);
    size_t decayed = graph->group_ends[CD_DECAYED];
    if (engine->buckets.count)
        engine->backend->all_reduce(engine->device, gradients + decayed, cd_trained_floats(graph) - decayed);
    cd_profiler_stop_task(engine->profiler, CD_ALL_REDUCE_TASK);
}

static void pass_on_notes(const cd_engine *engine)
{
    char text[320];
    while (engine->events && engine->backend->take_note &&
           engine->backend->take_note(engine->device, text, sizeof text))
        cd_note(engine->events, "%s", text);
}

/* Passes of one kind make the same calls, so a GPU may replay them. */
static int kind_of(const cd_pass *p)
{
    return (p->update != NULL) + 2 * p->batch_statistics;
}

cp_status cd_pass_run(cd_pass *p, size_t end, const cp_batch *batch, const cd_normalization *normalization,
                      cp_error *error)
{
    const cd_engine *engine = p->engine;
    const cd_backend *backend = engine->backend;
    bool training = p->loss_options != NULL;
    cd_shape largest = training ? engine->capacity.training : engine->capacity.predicting;
    p->shape = cd_padded_shape(batch->size, batch->height, batch->width);
    if (p->shape.batch > largest.batch || p->shape.height > largest.height || p->shape.width > largest.width)
        return cp_fail(error, CP_ERROR_ARGUMENT, "a batch of %d at %dx%d is larger than was planned",
                       batch->size, batch->width, batch->height);
    backend->bind(engine->device, p->shape, training);
    cd_profiler_begin_batch(engine->profiler, training);
    cd_profiler_start(engine->profiler);
    backend->load(engine->device, batch, normalization, cd_pass_tensor(p, 0));
    if (training && !p->adds_gradients)
        backend->clear(engine->device, engine->weights.gradients, cd_trained_floats(engine->capacity.graph));
    if (backend->begin_step)
        backend->begin_step(engine->device, kind_of(p), p->weights);
    cd_profiler_stop_task(engine->profiler, CD_LOAD_TASK);
    if (training && p->loss_options->all_reduce)
        execute_and_all_reduce(p);
    else
        cd_pass_execute(p, 0, end);
    if (p->update)
        cd_engine_update(engine, p->update);
    if (backend->end_step)
        backend->end_step(engine->device);
    pass_on_notes(engine);
    return CP_OK;
}

/* ---- Training ---- */

static cd_pass training_pass(const cd_engine *engine, const cd_loss_options *options)
{
    return (cd_pass){.engine = engine,
                     .program = &engine->training,
                     .weights = engine->weights.weights,
                     .batch_statistics = !options->frozen_norms,
                     .loss_options = options};
}

cp_status cd_engine_start_step(cd_engine *engine, const cp_batch *batch,
                               const cd_normalization *normalization, const cd_loss_options *options,
                               const cd_update *update, cp_error *error)
{
    cd_pass p = training_pass(engine, options);
    p.update = update;
    return cd_pass_run(&p, p.program->instruction_count, batch, normalization, error);
}

cp_status cd_engine_add_step(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                             const cd_loss_options *options, cp_error *error)
{
    cd_pass p = training_pass(engine, options);
    p.adds_gradients = true;
    return cd_pass_run(&p, p.program->instruction_count, batch, normalization, error);
}
