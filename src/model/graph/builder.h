/* Adds layers to a graph, with shape inference and named parameters. */
#ifndef CD_MODEL_GRAPH_BUILDER_H
#define CD_MODEL_GRAPH_BUILDER_H

#include "model/graph/operation.h"

/* The fields after the graph apply to the layers that are added while they are set. */
typedef struct {
    cd_graph *graph;
    cd_phase phase;
    cd_role role;
    bool frozen;
    float filter_std; /* filters start as normal numbers of this deviation; 0 for PyTorch's uniform ones */
} cd_builder;

/* A module's path in a checkpoint, such as "neck.out_convs.0". */
typedef struct {
    char text[100];
} cd_name;

cd_name cd_name_of(const char *format, ...) CP_PRINTF(1);
cd_name cd_child(cd_name parent, const char *child);

typedef struct {
    const cd_operation *operation;
    const void *settings; /* copied */
    cd_name path;
    const int *inputs;
    int input_count;
    const int *parameters;         /* to share those of another layer; NULL makes new ones below the path */
    const cd_name *names;          /* of the new ones, if they belong to several modules; may be NULL */
    const char *const *loss_names; /* in place of the operation's, and as many; may be NULL */
} cd_layer;

/* Returns the layer's output. A refusal sticks in the graph, and names the layer. */
int cd_add_layer(const cd_builder *builder, const cd_layer *layer);

/* Makes the layer's parameters alone, for several layers to share. */
void cd_add_parameters(const cd_builder *builder, const cd_layer *layer, int numbers[CD_MAX_PARAMETERS]);

/* These two give something harmless once the graph has failed, so that a builder need not check. */
cd_value cd_value_of(const cd_builder *builder, int value);
cd_node cd_maker_of(const cd_builder *builder, int value);

#endif
