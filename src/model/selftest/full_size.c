/* At 640x640: each distinct convolution of the default model, and each distinct layer that a two-stage
 * detector trains on RoIs. cuDNN's choice of algorithm follows the shape and the workspace, so the device is
 * opened for the whole model, and then runs one node of it. */
#include "model/ops/conv.h"
#include "model/ops/operations.h"
#include "model/selftest/harness.h"

enum { SIDE = 640, CLASSES = 80, SMALL_BATCH = 2, LARGE_BATCH = 32 };

static cp_status build(cd_graph *graph, const cd_model *model, cp_error *error)
{
    return cd_build_model(graph, model, &(cd_model_options){.classes = CLASSES}, error);
}

static bool have_same_settings(const cd_conv_settings *a, const cd_conv_settings *b)
{
    return a->channels == b->channels && a->kernel == b->kernel && a->stride == b->stride &&
           a->groups == b->groups && a->depthwise == b->depthwise && a->biased == b->biased &&
           a->normalized == b->normalized && a->relu == b->relu;
}

static bool are_alike(const cd_graph *graph, const cd_node *a, const cd_node *b)
{
    return a->operation == b->operation && a->input_count == b->input_count &&
           cd_same_shape(graph->values[a->inputs[0]], graph->values[b->inputs[0]]) &&
           (a->operation != &cd_conv_op || have_same_settings(a->settings, b->settings));
}

static bool is_distinct(const cd_graph *graph, const cd_node *node)
{
    for (const cd_node *earlier = graph->nodes; earlier < node; earlier++)
        if (are_alike(graph, node, earlier))
            return false;
    return true;
}

/* Makes the host's arrays large enough, and returns the room for the call's pairs with their gradients. */
static size_t make_room(cd_harness *harness, const cd_call *call)
{
    size_t counts[1 + CD_MAX_INPUTS + CD_MAX_PARAMETERS] = {cd_tensor_elements(call->out)};
    for (int i = 0; i < call->node->input_count; i++)
        counts[1 + i] = cd_tensor_elements(call->in[i]);
    for (int i = 0; i < call->node->parameter_count; i++)
        counts[1 + CD_MAX_INPUTS + i] = harness->graph.parameters[call->node->parameters[i]].count;
    size_t room = CP_MIB; /* for guards, and for a list of RoIs */
    for (size_t i = 0; i < CP_COUNT(counts); i++) {
        harness->host_floats = CP_MAX(harness->host_floats, counts[i]);
        room += 2 * counts[i] * sizeof(float);
    }
    return room;
}

static void run_node(cd_harness *harness, size_t number, int batch)
{
    cd_shape shape = {.batch = batch, .height = SIDE, .width = SIDE};
    cd_shape none = {0};
    const cd_operation *operation = harness->graph.nodes[number].operation;
    cd_test_case test_case = {.predicts = batch == 1, .coarse = operation->cases->coarse};
    cd_capacity capacity =
        test_case.predicts ? cd_synthetic_capacity(none, shape) : cd_synthetic_capacity(shape, none);
    capacity.graph = &harness->graph;
    cd_call call = cd_shaped_call(&capacity, number, shape, !test_case.predicts);
    if (cd_harness_open(harness, capacity, make_room(harness, &call)))
        cd_test_layer(harness, number, &test_case, shape);
}

typedef struct {
    const cd_selftest *test;
    cd_precision precision;
    const cd_model *model;
    cd_graph graph; /* for listing the nodes; each harness builds its own */
} subject;

static void test_node(const subject *s, const char *group, size_t number, int batch)
{
    cd_harness harness;
    if (!cd_harness_begin(&harness, s->test, group, s->precision))
        return;
    if (build(&harness.graph, s->model, &harness.failure) == CP_OK)
        run_node(&harness, number, batch);
    cd_harness_end(&harness);
}

static void test_batch(const subject *s, int batch)
{
    for (size_t number = 0; number < s->graph.node_count; number++) {
        const cd_node *node = &s->graph.nodes[number];
        if (node->operation != &cd_conv_op || !is_distinct(&s->graph, node))
            continue;
        const cd_conv_settings *conv = node->settings;
        cd_value in = s->graph.values[node->inputs[0]];
        char group[128];
        snprintf(group, sizeof group, "full size, batch %d: %dx%dx%d to %d, %dx%d, stride %d%s%s", batch,
                 SIDE / in.stride, SIDE / in.stride, in.channels, conv->channels, conv->kernel, conv->kernel,
                 conv->stride, conv->depthwise ? ", depthwise" : "", conv->biased ? ", biased" : "");
        test_node(s, group, number, batch);
    }
}

/* One image is a prediction. The large batch is slow to check, so only --amp's precision has it. */
static void test_convolutions(const subject *s)
{
    test_batch(s, 1);
    test_batch(s, SMALL_BATCH);
    if (s->precision == cd_half_precision(s->test->choice))
        test_batch(s, LARGE_BATCH);
}

static void test_roi_layers(const subject *s)
{
    for (size_t number = 0; number < s->graph.node_count; number++) {
        const cd_node *node = &s->graph.nodes[number];
        if (node->phase != CD_TRAINING || node->operation->kind != CD_LAYER || !is_distinct(&s->graph, node))
            continue;
        cd_value out = s->graph.values[node->output];
        char group[128];
        snprintf(group, sizeof group, "full size, RoIs: %s to %dx%dx%d, node %zu", node->operation->name,
                 out.side, out.side, out.channels, number);
        test_node(s, group, number, SMALL_BATCH);
    }
}

static void test_model(const cd_selftest *test, cd_precision precision, const cd_model *model,
                       void (*run)(const subject *s))
{
    subject s = {.test = test, .precision = precision, .model = model};
    cp_error error;
    if (build(&s.graph, model, &error) == CP_OK) {
        run(&s);
    } else {
        cd_check check = {.group = "full size",
                          .name = "building",
                          .precision = cd_tested_precision(test, precision),
                          .failure = error.message};
        test->report(test->user, &check);
    }
    cd_graph_free(&s.graph);
}

void cd_test_full_size(const cd_selftest *test, cd_precision precision)
{
    test_model(test, precision, cd_default_model(), test_convolutions);
    const cd_family *const *family = cd_families;
    while (*family && !(*family)->has_proposals)
        family++;
    if (*family)
        test_model(test, precision, (*family)->models, test_roi_layers);
}
