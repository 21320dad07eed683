/* A network as a list of operations, free of any batch shape or device. */
#ifndef CD_MODEL_GRAPH_GRAPH_H
#define CD_MODEL_GRAPH_GRAPH_H

#include "base/name_table.h"

enum { CD_LEVELS = 3, CD_LARGEST_STRIDE = 32, CD_MAX_INPUTS = 4, CD_NONE = -1 };
enum { CD_WIDEST_NORM = 2048 }; /* in channels */

typedef enum {
    CD_OP_CONV,
    CD_OP_NORM, /* batch norm and SiLU, plus a second input if there is one */
    CD_OP_CONCAT,
    CD_OP_MAX_POOL,
    CD_OP_NEAREST,  /* enlarges */
    CD_OP_BILINEAR, /* enlarges */
    CD_OP_ATTENTION,
    CD_OPS
} cd_op;

/* A feature map. */
typedef struct {
    int channels;
    int stride; /* image pixels to one of its own */
} cd_value;

/* Parameters lie in one array, group after group. */
typedef enum { CD_DECAYED, CD_UNDECAYED, CD_STATISTIC, CD_GROUPS } cd_group;

typedef struct {
    cd_group group;
    int rank, shape[4];
    size_t offset, count;
    float start, uniform, normal; /* drawn as start + U(-uniform, uniform) + N(0, normal) */
} cd_parameter;

typedef struct {
    cd_op op;
    int inputs[CD_MAX_INPUTS], input_count, output; /* values */
    int kernel, stride;
    bool depthwise;
    int weight, bias, mean, variance; /* parameters, or CD_NONE */
    int repeats;                      /* how often a step moves a norm's running statistics */
} cd_node;

/* A name in a checkpoint. Several may lead to one parameter. */
typedef struct {
    int parameter; /* CD_NONE for a norm's count of batches */
    int repeats;
} cd_entry;

typedef struct {
    int scores[CD_LEVELS], boxes[CD_LEVELS], kernels[CD_LEVELS], mask_features;
} cd_outputs;

/* Start from zeros. A failed allocation sticks. Value 0 is the image. */
typedef struct {
    cd_value *values;
    cd_node *nodes;
    cd_parameter *parameters;
    cd_entry *entries; /* numbered as in `names` */
    size_t value_count, node_count, parameter_count;
    size_t value_capacity, node_capacity, parameter_capacity, entry_capacity;
    cp_name_table names;
    cd_outputs outputs;
    size_t group_ends[CD_GROUPS]; /* in floats */
    bool fine_masks;              /* its mask features are at half the finest stride */
    bool deep;                    /* batch statistics magnify its rounding errors many times */
    bool failed;
} cd_graph;

int cd_graph_add_value(cd_graph *graph, int channels, int stride);
int cd_graph_add_parameter(cd_graph *graph, cd_parameter parameter);
void cd_graph_add_entry(cd_graph *graph, const char *name, cd_entry entry);

/* Makes the node's output, and returns it. */
int cd_graph_add_node(cd_graph *graph, cd_node node, int channels, int stride);

/* Gives the parameters their offsets. */
cp_status cd_graph_finish(cd_graph *graph, cp_error *error);
void cd_graph_free(cd_graph *graph);

void cd_graph_draw_parameter(const cd_graph *graph, size_t number, uint64_t seed, float *values);

static inline size_t cd_trained_floats(const cd_graph *graph)
{
    return graph->group_ends[CD_UNDECAYED];
}

static inline size_t cd_weight_floats(const cd_graph *graph)
{
    return graph->group_ends[CD_STATISTIC];
}

#endif
