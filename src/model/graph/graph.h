/* A detector as a list of operations, free of any batch shape or device. */
#ifndef CD_MODEL_GRAPH_GRAPH_H
#define CD_MODEL_GRAPH_GRAPH_H

#include "base/name_table.h"

enum { CD_NONE = -1 };
enum { CD_MAX_INPUTS = 16, CD_MAX_PARAMETERS = 5 }; /* of a node */
enum { CD_MAX_LEVELS = 8, CD_MAX_LOSSES = 12 };     /* of a graph */

typedef struct cd_operation cd_operation;

typedef enum {
    CD_FEATURE_MAP, /* in the run's precision */
    CD_LIST,        /* a fixed capacity of items, with their count on the device */
    CD_ROI_MAP      /* a small square feature map for each item of a list of RoIs */
} cd_domain;

/* What a node makes. */
typedef struct {
    cd_domain domain;

    /* A feature map's sides are the image's divided by the stride, and rounded up. */
    int channels, stride;

    /* A list has room for `capacity` items, and for more with each candidate that the plan allows and with
     * each image. */
    size_t item_bytes;
    int capacity, capacity_per_candidate, capacity_per_image;

    /* A RoI map has `channels` and the last of those capacities too. */
    int side;
    int rois; /* the list whose items it follows: its maker's first input, or the list of that */

    /* The graph sets these. */
    int maker; /* a node, or CD_NONE for an input of the graph */
    bool needs_gradient;
} cd_value;

/* Parameters lie in one array, group after group. The first two groups are trained. */
typedef enum { CD_DECAYED, CD_UNDECAYED, CD_STATISTIC, CD_FROZEN, CD_GROUPS } cd_group;

/* A classifier is the part of a head whose shape depends on the classes. */
typedef enum { CD_BACKBONE, CD_NECK, CD_HEAD, CD_CLASSIFIER, CD_ROLES } cd_role;

typedef struct {
    const char *name; /* within its layer, such as "weight" */
    cd_group group;
    cd_role role;
    int rank, shape[4];
    float start, uniform, normal; /* drawn as start + N(0, normal), or else start + U(-uniform, uniform) */
    size_t offset, count;         /* in floats; the graph sets them */
} cd_parameter;

/* When a node runs. A graph lists its nodes in this order. */
typedef enum {
    CD_NETWORK,   /* always */
    CD_TRAINING,  /* assigners and losses */
    CD_DETECTING, /* in prediction, once for an image */
    CD_MASKING    /* after that, once for each detection whose mask is wanted */
} cd_phase;

typedef struct {
    const cd_operation *operation;
    void *settings; /* of the type that the operation names */
    cd_phase phase;
    int inputs[CD_MAX_INPUTS], input_count;
    int output; /* CD_NONE for a loss */
    int parameters[CD_MAX_PARAMETERS], parameter_count;
    bool frozen;    /* its parameters are */
    int first_loss; /* among the graph's losses */

    /* As in cd_signature. */
    unsigned kept_inputs, passed_inputs;
    bool keeps_output;
} cd_node;

/* A name in a checkpoint. Several may lead to one parameter. */
typedef struct {
    int parameter;        /* CD_NONE for a norm's num_batches_tracked */
    int batches_per_step; /* for that count */
} cd_entry;

/* A level of the feature pyramid that scores objects. */
typedef struct {
    int stride;
    int priors;     /* in a cell */
    int classifier; /* the node that gives its scores: filters, then a bias; levels may share those */
} cd_level;

/* Start from CD_EMPTY_GRAPH. The first failure sticks. Value 0 is the image. */
typedef struct {
    cd_value *values;
    cd_node *nodes;
    cd_parameter *parameters;
    cd_entry *entries; /* numbered as in `names` */
    size_t value_count, node_count, parameter_count;
    size_t value_capacity, node_capacity, parameter_capacity, entry_capacity;
    cp_name_table names;
    size_t group_ends[CD_GROUPS]; /* in floats */

    /* What it takes from a training batch. */
    unsigned batch_fields; /* bits of cd_field */
    int target_stride;     /* of the masks that its losses compare with */

    /* What it yields. */
    const char *loss_names[CD_MAX_LOSSES];
    int loss_count;
    int detections;  /* a list of cd_scored_box */
    bool rotated;    /* those have angles */
    int mask_runs;   /* a list of cd_run, or CD_NONE if detections have no masks */
    int mask_stride; /* of the logits that masks are upsampled from */
    cd_level levels[CD_MAX_LEVELS];
    int level_count;

    /* A two-stage detector has no such levels, and these limits instead. Otherwise they are 0. */
    int most_positives;  /* of an image in a stage of training */
    int most_proposals;  /* of an image in prediction */
    int most_candidates; /* a proposal with a class is one */
    int masks_at_once;
    int semantic_classes; /* 0 without a semantic head */

    cp_error failure;
} cd_graph;

#define CD_EMPTY_GRAPH ((cd_graph){.detections = CD_NONE, .mask_runs = CD_NONE})

/* These return the new item's number, which is of no use once the graph has failed. */
int cd_graph_add_value(cd_graph *graph, cd_value value);
int cd_graph_add_parameter(cd_graph *graph, cd_parameter parameter);

/* The graph takes over the node's settings. */
void cd_graph_add_node(cd_graph *graph, const cd_node *node);
void cd_graph_add_entry(cd_graph *graph, const char *name, cd_entry entry);

/* Gives the parameters their offsets, and reports the first failure. */
cp_status cd_graph_finish(cd_graph *graph, cp_error *error);
void cd_graph_free(cd_graph *graph);

/* Its first values, which depend on the seed and its number alone. */
void cd_graph_draw_parameter(const cd_graph *graph, size_t number, uint64_t seed, float *values);

static inline bool cd_graph_failed(const cd_graph *graph)
{
    return graph->failure.status != CP_OK;
}

static inline bool cd_is_trained(const cd_parameter *parameter)
{
    return parameter->group == CD_DECAYED || parameter->group == CD_UNDECAYED;
}

static inline size_t cd_trained_floats(const cd_graph *graph)
{
    return graph->group_ends[CD_UNDECAYED];
}

static inline size_t cd_weight_floats(const cd_graph *graph)
{
    return graph->group_ends[CD_GROUPS - 1];
}

static inline bool cd_yields_masks(const cd_graph *graph)
{
    return graph->mask_runs != CD_NONE;
}

/* Detection takes its candidates from each level apart, or from the one list of proposals. */
static inline int cd_candidate_sources(const cd_graph *graph)
{
    return graph->level_count ? graph->level_count : 1;
}

static inline bool cd_node_runs(const cd_node *node, bool training)
{
    return node->phase == CD_NETWORK || (node->phase == CD_TRAINING) == training;
}

#endif
