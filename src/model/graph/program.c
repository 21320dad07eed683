#include "model/graph/program.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"

enum { OUTPUT_COUNT = 3 * CD_LEVELS + 1 };

/* What an operation's backward pass needs from its forward pass. */
static const struct {
    bool input, saved;
} keeps[CD_OPS] = {
    [CD_OP_CONV] = {true, false},
    [CD_OP_NORM] = {true, true},
    [CD_OP_MAX_POOL] = {true, false},
    [CD_OP_ATTENTION] = {true, true},
};

typedef struct {
    cd_program *program;
    const cd_graph *graph;
    cd_shape shape;
    cd_precision precision;
    bool *kept;       /* for each value: whether it stays from the forward pass to the backward */
    int *buffer_of;   /* for each value: where it lies, or CD_NONE if it must be made again */
    int *gradient_of; /* for each value: the buffer that its gradient is gathering in */
    int *saved_by;    /* for each node */
    size_t instruction_capacity, buffer_capacity;
    bool failed; /* then the last instruction or buffer is written over */
} scheduler;

static int *output_at(cd_outputs *outputs, int number)
{
    int *lists[] = {outputs->scores, outputs->boxes, outputs->kernels, &outputs->mask_features};
    return &lists[number / CD_LEVELS][number % CD_LEVELS];
}

static int new_buffer(scheduler *s, int value, bool saved)
{
    cd_tensor tensor = cd_value_tensor(s->graph->values[value], s->shape);
    tensor.precision = s->precision;
    if (saved)
        tensor = (cd_tensor){NULL, tensor.batch, tensor.channels, 1, 2, CD_FLOAT32};
    size_t bytes = cp_size_align(cd_tensor_bytes(tensor), 256);
    cd_program *program = s->program;
    s->failed |= !CP_GROW(program->buffers, s->buffer_capacity, program->buffer_count + 1);
    program->buffer_count += !s->failed;
    program->buffers[program->buffer_count - 1] = (cd_buffer){value, bytes, .first = SIZE_MAX};
    return (int)program->buffer_count - 1;
}

/* Marks the buffer as needed by the last instruction. */
static int use(scheduler *s, int buffer)
{
    if (buffer != CD_NONE) {
        cd_buffer *used = &s->program->buffers[buffer];
        used->last = s->program->instruction_count - 1;
        used->first = CP_MIN(used->first, used->last);
    }
    return buffer;
}

static cd_instruction *emit(scheduler *s, cd_action action, size_t node)
{
    cd_program *program = s->program;
    s->failed |= !CP_GROW(program->instructions, s->instruction_capacity, program->instruction_count + 1);
    program->instruction_count += !s->failed;
    cd_instruction *next = &program->instructions[program->instruction_count - 1];
    *next = (cd_instruction){action, node, .out = CD_NONE, .out_gradient = CD_NONE, .saved = CD_NONE};
    for (int i = 0; i < CD_MAX_INPUTS; i++)
        next->in[i] = next->in_gradient[i] = CD_NONE;
    return next;
}

static void emit_forward(scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    cd_instruction *forward = emit(s, CD_DO_FORWARD, number);
    for (int i = 0; i < node->input_count; i++)
        forward->in[i] = use(s, node->inputs[i]);
    forward->out = use(s, node->output);
    forward->saved = s->saved_by[number] =
        use(s, keeps[node->op].saved ? new_buffer(s, node->output, true) : CD_NONE);
}

static size_t maker_of(const cd_graph *graph, int value)
{
    size_t number = 0;
    while (graph->nodes[number].output != value)
        number++;
    return number;
}

/* Makes a value again if it is gone, and first what that needs. It recurses at most once for each node. */
static int bring_back(scheduler *s, int value) // NOLINT(misc-no-recursion)
{
    if (s->buffer_of[value] != CD_NONE)
        return s->buffer_of[value];
    size_t number = maker_of(s->graph, value);
    const cd_node *node = &s->graph->nodes[number];
    for (int i = 0; i < node->input_count; i++)
        bring_back(s, node->inputs[i]);
    cd_instruction *recomputing = emit(s, CD_DO_RECOMPUTE, number);
    for (int i = 0; i < node->input_count; i++)
        recomputing->in[i] = use(s, s->buffer_of[node->inputs[i]]);
    recomputing->saved = use(s, s->saved_by[number]);
    return s->buffer_of[value] = recomputing->out = use(s, new_buffer(s, value, false));
}

static void forget(scheduler *s, bool quick_only)
{
    for (const cd_node *node = s->graph->nodes; node < s->graph->nodes + s->graph->node_count; node++)
        if (!s->kept[node->output] && (cd_is_quick(node->op) || !quick_only))
            s->buffer_of[node->output] = CD_NONE;
}

/* A value with several readers gets the sum of their gradients. */
static void gather_gradient(scheduler *s, int value, int buffer)
{
    if (s->gradient_of[value] == CD_NONE) {
        s->gradient_of[value] = buffer;
        return;
    }
    cd_instruction *add = emit(s, CD_DO_ADD, 0);
    add->out_gradient = use(s, s->gradient_of[value]);
    add->in_gradient[0] = use(s, buffer);
}

static void emit_backward(scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    int input = keeps[node->op].input ? bring_back(s, node->inputs[0]) : CD_NONE;
    forget(s, true);
    cd_instruction *backward = emit(s, CD_DO_BACKWARD, number);
    backward->in[0] = use(s, input);
    backward->saved = use(s, s->saved_by[number]);
    backward->out_gradient = use(s, s->gradient_of[node->output]);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != 0) /* the image needs no gradient */
            backward->in_gradient[i] = node->op == CD_OP_NORM && i
                                           ? backward->out_gradient
                                           : use(s, new_buffer(s, node->inputs[i], false));
    const cd_instruction emitted = *backward; /* the next instruction may move the list */
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != 0)
            gather_gradient(s, node->inputs[i], emitted.in_gradient[i]);
}

static void schedule(scheduler *s, bool training)
{
    const cd_graph *graph = s->graph;
    for (size_t value = 0; value < graph->value_count; value++) {
        s->buffer_of[value] = new_buffer(s, (int)value, false);
        s->gradient_of[value] = CD_NONE;
    }
    for (size_t node = 0; node < graph->node_count; node++)
        emit_forward(s, node);
    if (training)
        emit(s, CD_DO_LOSSES, 0);
    cd_outputs outputs = graph->outputs;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        int value = use(s, *output_at(&outputs, i));
        if (training)
            *output_at(&s->program->gradients, i) = s->gradient_of[value] =
                use(s, new_buffer(s, value, false));
    }
    forget(s, false);
    for (size_t node = graph->node_count; training && node-- > 0;)
        emit_backward(s, node);
}

/* Largest first, each in the lowest gap that is free for as long as it lives. */
static void place(cd_program *program, cp_keyed *order, cp_keyed *neighbours)
{
    for (uint32_t i = 0; i < program->buffer_count; i++)
        order[i] = (cp_keyed){-(double)program->buffers[i].bytes, i};
    cp_sort_keyed(order, program->buffer_count);
    for (size_t i = 0; i < program->buffer_count; i++) {
        cd_buffer *buffer = &program->buffers[order[i].index];
        size_t count = 0;
        for (size_t k = 0; k < i; k++) {
            const cd_buffer *other = &program->buffers[order[k].index];
            if (other->first <= buffer->last && buffer->first <= other->last)
                neighbours[count++] = (cp_keyed){(double)other->offset, order[k].index};
        }
        cp_sort_keyed(neighbours, count);
        for (size_t k = 0; k < count; k++) {
            const cd_buffer *other = &program->buffers[neighbours[k].index];
            if (cp_size_add(buffer->offset, buffer->bytes) <= other->offset)
                break;
            buffer->offset = CP_MAX(buffer->offset, cp_size_add(other->offset, other->bytes));
        }
        program->arena_bytes = CP_MAX(program->arena_bytes, cp_size_add(buffer->offset, buffer->bytes));
    }
}

cp_status cd_program_make(cd_program *program, const cd_graph *graph, cd_shape largest,
                          cd_precision precision, bool training, cd_recompute recompute, cp_error *error)
{
    size_t values = graph->value_count;
    *program = (cd_program){.instructions = cp_alloc(values, sizeof(cd_instruction)),
                            .buffers = cp_alloc(values, sizeof(cd_buffer))};
    scheduler s = {program,
                   graph,
                   largest,
                   precision,
                   cp_alloc(values, sizeof(bool)),
                   cp_alloc(values, sizeof(int)),
                   cp_alloc(values, sizeof(int)),
                   cp_alloc(graph->node_count, sizeof(int)),
                   values,
                   values,
                   false};
    s.failed =
        !(program->instructions && program->buffers && s.kept && s.buffer_of && s.gradient_of && s.saved_by);
    if (!s.failed) {
        cd_choose_kept(graph, recompute, s.kept);
        schedule(&s, training);
    }
    cp_keyed *order = s.failed ? NULL : cp_alloc(2 * program->buffer_count, sizeof *order);
    cp_status status = order ? CP_OK : cp_fail_memory(error, "the model's schedule");
    if (order)
        place(program, order, order + program->buffer_count);
    free(s.kept);
    free(s.buffer_of);
    free(s.gradient_of);
    free(s.saved_by);
    free(order);
    return status;
}

void cd_program_free(cd_program *program)
{
    free(program->instructions);
    free(program->buffers);
}
