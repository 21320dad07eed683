/* The scheduler: orders the forward and backward passes, and notes how long each buffer lives. */
#include "model/graph/program.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/graph/arena.h"
#include "model/graph/operation.h"

enum { ALIGNMENT = 256 }; /* what cuDNN may want */

typedef struct {
    cd_program *program;
    const cd_capacity *capacity;
    const cd_graph *graph;
    bool training;
    cd_shape shape;
    const bool *fusable; /* for each node; NULL in training */
    bool *kept;          /* for each value: whether it stays from the forward pass to the backward */
    int *buffer_of;      /* for each value: where it lies, or CD_NONE if it must be recomputed */
    int *gradient_of;    /* for each value: the buffer that its gradient accumulates in, or CD_NONE */
    int *saved_by;       /* for each node */
    size_t instruction_capacity, buffer_capacity;
    bool failed; /* out of memory; the last instruction or buffer is then written over */
} scheduler;

static bool has_bit(unsigned bits, int number)
{
    return bits >> number & 1;
}

static int new_buffer(scheduler *s, int value, size_t bytes)
{
    cd_program *program = s->program;
    s->failed |= !CP_GROW(program->buffers, s->buffer_capacity, program->buffer_count + 1);
    if (!s->failed)
        program->buffer_count++;
    size_t number = program->buffer_count - 1;
    program->buffers[number] =
        (cd_buffer){.value = value, .bytes = cp_size_align(bytes, ALIGNMENT), .first = SIZE_MAX};
    return (int)number;
}

static int new_tensor(scheduler *s, int value)
{
    return new_buffer(s, value, cd_value_bytes(s->capacity, value, s->shape));
}

static void keep_alive(cd_program *program, int buffer, size_t instruction)
{
    if (buffer == CD_NONE)
        return;
    cd_buffer *used = &program->buffers[buffer];
    used->first = CP_MIN(used->first, instruction);
    used->last = CP_MAX(used->last, instruction);
}

/* A RoI map is of no use without the count in its list. */
static void keep_with_list(scheduler *s, int buffer, size_t instruction)
{
    keep_alive(s->program, buffer, instruction);
    int value = buffer == CD_NONE ? CD_NONE : s->program->buffers[buffer].value;
    if (value != CD_NONE && s->graph->values[value].domain == CD_ROI_MAP)
        keep_alive(s->program, s->graph->values[value].rois, instruction);
}

static cd_instruction blank_instruction(cd_action action, size_t node)
{
    cd_instruction blank = {
        .action = action, .node = node, .out = CD_NONE, .out_gradient = CD_NONE, .saved = CD_NONE};
    for (int i = 0; i < CD_MAX_INPUTS; i++) {
        blank.in[i] = CD_NONE;
        blank.in_gradient[i] = CD_NONE;
    }
    return blank;
}

static void emit(scheduler *s, const cd_instruction *instruction)
{
    cd_program *program = s->program;
    s->failed |= !CP_GROW(program->instructions, s->instruction_capacity, program->instruction_count + 1);
    if (s->failed)
        return;
    size_t at = program->instruction_count++;
    program->instructions[at] = *instruction;
    for (int i = 0; i < CD_MAX_INPUTS; i++) {
        keep_with_list(s, instruction->in[i], at);
        keep_with_list(s, instruction->in_gradient[i], at);
    }
    keep_with_list(s, instruction->out, at);
    keep_with_list(s, instruction->out_gradient, at);
    keep_with_list(s, instruction->saved, at);
}

/* ---- Forward ---- */

static int reader_count(const cd_graph *graph, int value)
{
    int count = 0;
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; i < node->input_count; i++)
            count += node->inputs[i] == value;
    return count;
}

static bool fuses_with_next(const scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    return s->fusable && s->fusable[number] && node[1].phase == node->phase &&
           node[1].inputs[0] == node->output && reader_count(s->graph, node->output) == 1;
}

static void emit_forward(scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    cd_instruction forward = blank_instruction(CD_DO_FORWARD, number);
    for (int i = 0; i < node->input_count; i++)
        forward.in[i] = s->buffer_of[node->inputs[i]];
    forward.fused = fuses_with_next(s, number);
    if (forward.fused)
        s->buffer_of[node->output] = node[1].output;
    forward.out = node->output == CD_NONE ? CD_NONE : s->buffer_of[node->output];
    if (node->operation->saved_bytes) {
        cd_call call = cd_shaped_call(s->capacity, number, s->shape, s->training);
        forward.saved = new_buffer(s, CD_NONE, node->operation->saved_bytes(&call));
    }
    s->saved_by[number] = forward.saved;
    emit(s, &forward);
}

/* Returns the value's buffer. If that is gone, it recomputes the value, and first what that needs. It
 * recurses at most once for each node. */
static int require(scheduler *s, int value) // NOLINT(misc-no-recursion)
{
    if (s->buffer_of[value] != CD_NONE)
        return s->buffer_of[value];
    size_t number = (size_t)s->graph->values[value].maker;
    const cd_node *node = &s->graph->nodes[number];
    cd_instruction again = blank_instruction(CD_DO_RECOMPUTE, number);
    for (int i = 0; i < node->input_count; i++)
        again.in[i] = require(s, node->inputs[i]);
    again.saved = s->saved_by[number];
    again.out = new_tensor(s, value);
    emit(s, &again);
    s->buffer_of[value] = again.out;
    return again.out;
}

/* Forgets the values that are not kept. Without `costly_too`, a costly one stays once it is recomputed. */
static void drop_values(scheduler *s, bool costly_too)
{
    const cd_graph *graph = s->graph;
    for (size_t value = 0; value < graph->value_count; value++)
        if (!s->kept[value] && (costly_too || !cd_is_costly(&graph->nodes[graph->values[value].maker])))
            s->buffer_of[value] = CD_NONE;
}

/* ---- Backward ---- */

static void accumulate_gradient(scheduler *s, size_t node, int value, int buffer)
{
    if (s->gradient_of[value] == CD_NONE) {
        s->gradient_of[value] = buffer;
        return;
    }
    cd_instruction sum = blank_instruction(CD_DO_ACCUMULATE, node);
    sum.in[0] = s->gradient_of[value];
    sum.in[1] = buffer;
    sum.out = sum.in[0];
    emit(s, &sum);
}

static int gradient_buffer(scheduler *s, const cd_node *node, int input, int out_gradient)
{
    int value = node->inputs[input];
    if (has_bit(node->passed_inputs, input))
        return out_gradient;
    bool optional = node->operation->optional_gradient || s->graph->values[value].domain == CD_LIST;
    if (optional && !s->graph->values[value].needs_gradient)
        return CD_NONE;
    return new_tensor(s, value);
}

static void emit_backward(scheduler *s, size_t number)
{
    const cd_node *node = &s->graph->nodes[number];
    cd_instruction backward = blank_instruction(CD_DO_BACKWARD, number);
    backward.saved = s->saved_by[number];
    if (node->output != CD_NONE)
        backward.out_gradient = s->gradient_of[node->output];
    for (int i = 0; i < node->input_count; i++)
        if (has_bit(node->kept_inputs, i))
            backward.in[i] = require(s, node->inputs[i]);
    if (node->keeps_output)
        backward.out = require(s, node->output);
    for (int i = 0; i < node->input_count; i++)
        backward.in_gradient[i] = gradient_buffer(s, node, i, backward.out_gradient);
    emit(s, &backward);
    for (int i = 0; i < node->input_count; i++)
        if (s->graph->values[node->inputs[i]].needs_gradient)
            accumulate_gradient(s, number, node->inputs[i], backward.in_gradient[i]);
}

/* Takes a loss's gradient back through the RoI maps before it, so that one head's maps are gone before the
 * next head's are made. */
static void finish_roi_head(scheduler *s, size_t loss)
{
    for (size_t number = loss; number-- > 0;) {
        int output = s->graph->nodes[number].output;
        if (output == CD_NONE || s->graph->values[output].domain != CD_ROI_MAP ||
            s->gradient_of[output] == CD_NONE)
            continue;
        emit_backward(s, number);
        s->gradient_of[output] = CD_NONE;
    }
}

/* ---- Whole programs ---- */

/* A loss runs with the forward pass, while its inputs are still there. */
static void schedule_training(scheduler *s)
{
    const cd_graph *graph = s->graph;
    for (size_t number = 0; number < graph->node_count; number++) {
        const cd_node *node = &graph->nodes[number];
        if (!cd_node_runs(node, true))
            continue;
        if (node->operation->kind == CD_LOSS) {
            emit_backward(s, number);
            finish_roi_head(s, number);
        } else {
            emit_forward(s, number);
        }
    }
    drop_values(s, true);
    for (size_t number = graph->node_count; number-- > 0;) {
        int output = graph->nodes[number].output;
        if (output == CD_NONE || s->gradient_of[output] == CD_NONE)
            continue;
        emit_backward(s, number);
        drop_values(s, false);
    }
}

/* Masking runs many times over, so what it takes from before, or saves, lives from its start to the end. */
static void schedule_prediction(scheduler *s)
{
    const cd_graph *graph = s->graph;
    cd_program *program = s->program;
    for (size_t number = 0; number < graph->node_count; number++) {
        const cd_node *node = &graph->nodes[number];
        if (cd_node_runs(node, false))
            emit_forward(s, number);
        if (node->phase < CD_DETECTING)
            program->detecting = program->instruction_count;
        if (node->phase < CD_MASKING)
            program->masking = program->instruction_count;
    }
    if (program->masking == program->instruction_count)
        return;
    for (size_t number = 0; number < program->buffer_count; number++) {
        const cd_buffer *buffer = &program->buffers[number];
        bool outlasts_a_round = buffer->first < program->masking || buffer->value == CD_NONE;
        if (buffer->last >= program->masking && outlasts_a_round) {
            keep_alive(program, (int)number, program->masking);
            keep_alive(program, (int)number, program->instruction_count - 1);
        }
    }
}

static void schedule(scheduler *s, cd_recompute recompute)
{
    const cd_graph *graph = s->graph;
    cd_choose_kept(graph, recompute, s->kept);
    for (size_t value = 0; value < graph->value_count; value++) {
        s->buffer_of[value] = new_tensor(s, (int)value);
        s->gradient_of[value] = CD_NONE;
    }
    for (size_t node = 0; node < graph->node_count; node++)
        s->saved_by[node] = CD_NONE;
    keep_alive(s->program, 0, 0); /* the image is loaded before the first instruction */
    if (s->training)
        schedule_training(s);
    else
        schedule_prediction(s);
}

static cp_status make_program(cd_program *program, const cd_capacity *capacity, bool training,
                              cd_recompute recompute, const bool *fusable, cp_error *error)
{
    const cd_graph *graph = capacity->graph;
    size_t values = graph->value_count;
    *program = (cd_program){.buffers = cp_alloc(values, sizeof(cd_buffer))};
    scheduler s = {.program = program,
                   .capacity = capacity,
                   .graph = graph,
                   .training = training,
                   .shape = training ? capacity->training : capacity->predicting,
                   .fusable = fusable,
                   .kept = cp_alloc(values, sizeof(bool)),
                   .buffer_of = cp_alloc(values, sizeof(int)),
                   .gradient_of = cp_alloc(values, sizeof(int)),
                   .saved_by = cp_alloc(graph->node_count, sizeof(int)),
                   .buffer_capacity = values};
    s.failed = !program->buffers || !s.kept || !s.buffer_of || !s.gradient_of || !s.saved_by;
    if (!s.failed)
        schedule(&s, recompute);
    free(s.kept);
    free(s.buffer_of);
    free(s.gradient_of);
    free(s.saved_by);
    if (s.failed)
        return cp_fail_memory(error, "the model's schedule");
    if (!capacity->guarded)
        return cd_place_buffers(program, error);
    cd_place_buffers_apart(program);
    return CP_OK;
}

cp_status cd_training_program(cd_program *program, const cd_capacity *capacity, cd_recompute recompute,
                              cp_error *error)
{
    return make_program(program, capacity, true, recompute, NULL, error);
}

cp_status cd_predicting_program(cd_program *program, const cd_capacity *capacity, const bool *fusable,
                                cp_error *error)
{
    return make_program(program, capacity, false, CD_RECOMPUTE_NONE, fusable, error);
}

void cd_program_free(cd_program *program)
{
    free(program->instructions);
    free(program->buffers);
}
