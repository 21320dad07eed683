#include "model/program.h"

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
    int *gradient_of; /* for each value: the buffer that its gradient is gathering in */
    int *saved_by;    /* for each node */
} scheduler;

static int *output_at(cd_outputs *outputs, int number)
{
    int *lists[] = {outputs->scores, outputs->boxes, outputs->kernels, &outputs->mask_features};
    return &lists[number / CD_LEVELS][number % CD_LEVELS];
}

static int new_buffer(const scheduler *s, int value, bool saved)
{
    cd_tensor tensor = cd_value_tensor(s->graph->values[value], s->shape);
    tensor.precision = s->precision;
    if (saved)
        tensor = (cd_tensor){NULL, tensor.batch, tensor.channels, 1, 2, CD_FLOAT32};
    size_t bytes = cp_size_align(cd_tensor_bytes(tensor), 256);
    s->program->buffers[s->program->buffer_count] = (cd_buffer){value, bytes, .first = SIZE_MAX};
    return (int)s->program->buffer_count++;
}

/* Marks the buffer as needed by the last instruction. */
static int use(const scheduler *s, int buffer)
{
    if (buffer != CD_NONE) {
        cd_buffer *used = &s->program->buffers[buffer];
        used->last = s->program->instruction_count - 1;
        used->first = CP_MIN(used->first, used->last);
    }
    return buffer;
}

static cd_instruction *emit(const scheduler *s, cd_action action, size_t node)
{
    cd_instruction *next = &s->program->instructions[s->program->instruction_count++];
    *next = (cd_instruction){action, node, .out = CD_NONE, .out_gradient = CD_NONE, .saved = CD_NONE};
    for (int i = 0; i < CD_MAX_INPUTS; i++)
        next->in[i] = next->in_gradient[i] = CD_NONE;
    return next;
}

static void emit_forward(const scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    cd_instruction *forward = emit(s, CD_DO_FORWARD, number);
    for (int i = 0; i < node->input_count; i++)
        forward->in[i] = use(s, node->inputs[i]);
    forward->out = use(s, node->output);
    forward->saved = s->saved_by[number] =
        use(s, keeps[node->op].saved ? new_buffer(s, node->output, true) : CD_NONE);
}

/* A value with several readers gets the sum of their gradients. */
static void gather_gradient(const scheduler *s, int value, int buffer)
{
    if (s->gradient_of[value] == CD_NONE) {
        s->gradient_of[value] = buffer;
        return;
    }
    cd_instruction *add = emit(s, CD_DO_ADD, 0);
    add->out_gradient = use(s, s->gradient_of[value]);
    add->in_gradient[0] = use(s, buffer);
}

static void emit_backward(const scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    cd_instruction *backward = emit(s, CD_DO_BACKWARD, number);
    backward->in[0] = use(s, keeps[node->op].input ? node->inputs[0] : CD_NONE);
    backward->saved = use(s, s->saved_by[number]);
    backward->out_gradient = use(s, s->gradient_of[node->output]);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != 0) /* the image needs no gradient */
            backward->in_gradient[i] = node->op == CD_OP_NORM && i
                                           ? backward->out_gradient
                                           : use(s, new_buffer(s, node->inputs[i], false));
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] != 0)
            gather_gradient(s, node->inputs[i], backward->in_gradient[i]);
}

static void schedule(const scheduler *s, bool training)
{
    const cd_graph *graph = s->graph;
    for (size_t value = 0; value < graph->value_count; value++) {
        new_buffer(s, (int)value, false);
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
                          cd_precision precision, bool training, cp_error *error)
{
    size_t most = graph->value_count + graph->node_count * (2 + CD_MAX_INPUTS) + OUTPUT_COUNT; /* of either */
    *program = (cd_program){.instructions = cp_alloc(most, sizeof(cd_instruction)),
                            .buffers = cp_alloc(most, sizeof(cd_buffer))};
    scheduler s = {program,
                   graph,
                   largest,
                   precision,
                   cp_alloc(graph->value_count, sizeof(int)),
                   cp_alloc(graph->node_count, sizeof(int))};
    cp_keyed *order = cp_alloc(2 * most, sizeof *order);
    bool allocated = program->instructions && program->buffers && s.gradient_of && s.saved_by && order;
    if (allocated) {
        schedule(&s, training);
        place(program, order, order + most);
    }
    free(s.gradient_of);
    free(s.saved_by);
    free(order);
    return allocated ? CP_OK : cp_fail_memory(error, "the model's schedule");
}

void cd_program_free(cd_program *program)
{
    free(program->instructions);
    free(program->buffers);
}
