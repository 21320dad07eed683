/* A graph put in order for training or for prediction, with a place in one arena for every tensor. */
#ifndef CD_MODEL_GRAPH_PROGRAM_H
#define CD_MODEL_GRAPH_PROGRAM_H

#include "model/graph/recompute.h"
#include "model/graph/tensor.h"

typedef enum { CD_DO_FORWARD, CD_DO_RECOMPUTE, CD_DO_LOSSES, CD_DO_BACKWARD, CD_DO_ADD } cd_action;

/* These name buffers, or are CD_NONE. An addition is out_gradient += in_gradient[0]. */
typedef struct {
    cd_action action;
    size_t node;
    int in[CD_MAX_INPUTS], out, in_gradient[CD_MAX_INPUTS], out_gradient, saved;
} cd_instruction;

typedef struct {
    int value; /* whose shape it has */
    size_t bytes, offset;
    size_t first, last; /* the instructions between which it must survive */
} cd_buffer;

typedef struct {
    cd_instruction *instructions;
    cd_buffer *buffers; /* the first are those of the graph's values, in order */
    size_t instruction_count, buffer_count;
    cd_outputs gradients; /* the buffers that the losses fill */
    size_t arena_bytes;
} cd_program;

/* The offsets serve every shape up to `largest`. Free the program whether or not this succeeds. */
cp_status cd_program_make(cd_program *program, const cd_graph *graph, cd_shape largest,
                          cd_precision precision, bool training, cd_recompute recompute, cp_error *error);
void cd_program_free(cd_program *program);

static inline cd_tensor cd_value_tensor(cd_value value, cd_shape shape)
{
    return (cd_tensor){
        NULL,      shape.batch, value.channels, shape.height / value.stride, shape.width / value.stride,
        CD_FLOAT32};
}

#endif
