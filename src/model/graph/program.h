/* A graph put in order for training or for prediction, with a place in one arena for every tensor. */
#ifndef CD_MODEL_GRAPH_PROGRAM_H
#define CD_MODEL_GRAPH_PROGRAM_H

#include "model/graph/call.h"
#include "model/graph/recompute.h"

typedef enum {
    CD_DO_FORWARD,
    CD_DO_RECOMPUTE,
    CD_DO_BACKWARD,
    CD_DO_ACCUMULATE /* in[0] += in[1], for the gradient of a value with several readers; out is in[0] */
} cd_action;

/* These name buffers, or are CD_NONE. */
typedef struct {
    cd_action action;
    size_t node;
    int in[CD_MAX_INPUTS], out;
    int in_gradient[CD_MAX_INPUTS], out_gradient;
    int saved;
    bool fused; /* with the next instruction, which has the same `out` and works in place */
} cd_instruction;

typedef struct {
    int value; /* whose shape it has; CD_NONE for what a node saves */
    size_t bytes, offset;
    size_t first, last; /* the instructions between which it must survive */
} cd_buffer;

static inline bool cd_buffer_is_used(const cd_buffer *buffer)
{
    return buffer->first <= buffer->last;
}

typedef struct {
    cd_instruction *instructions;
    cd_buffer *buffers; /* the first are those of the graph's values, in order */
    size_t instruction_count, buffer_count;
    size_t detecting, masking; /* in prediction: the first instructions of those phases */
    size_t arena_bytes;
} cd_program;

/* The offsets serve every shape up to the capacity's. Free the program whether or not this succeeds. */
cp_status cd_training_program(cd_program *program, const cd_capacity *capacity, cd_recompute recompute,
                              cp_error *error);

/* `fusable` says of each node whether the back end can fuse it with the next. */
cp_status cd_predicting_program(cd_program *program, const cd_capacity *capacity, const bool *fusable,
                                cp_error *error);
void cd_program_free(cd_program *program);

#endif
