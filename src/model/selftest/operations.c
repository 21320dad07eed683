/* The test cases of every operation, on random inputs. */
#include <stdlib.h>

#include "model/ops/rois/rois.h"
#include "model/selftest/cases.h"
#include "model/selftest/harness.h"

enum { ROOM = 12 << 20 };

/* Short sums of the products of such numbers are exact even in bfloat16. */
#define COARSE_INPUT_STEP 0.5F
#define COARSE_PARAMETER_STEP 0.25F

/* Its maps have odd sides at stride 4, and sides that are rounded up at larger strides. */
static const cd_shape layer_shape = {.batch = 3, .height = 60, .width = 92};

typedef struct {
    const cd_test_case *test_case;
    size_t node_number;
    const cd_node *node;
    cd_shape shape;
    bool trains;
    const cp_batch *batch; /* NULL for an operation that reads none */
    cd_pair in[CD_MAX_INPUTS], in_gradient[CD_MAX_INPUTS], out, out_gradient;
    cd_pair parameters[CD_MAX_PARAMETERS], parameter_gradients[CD_MAX_PARAMETERS], saved;
} trial;

/* A model's first layer gives the image no gradient, but every input of a one-node case gets one. */
static bool reads_the_image(const cd_harness *harness, const trial *t)
{
    return harness->graph.node_count > 1 && t->node->inputs[0] == 0 && t->node->operation->optional_gradient;
}

static bool has_backward_pass(const trial *t)
{
    return t->trains && t->node->operation->kind != CD_SELECTION;
}

static void make_input(cd_harness *harness, trial *t, int i)
{
    int value = t->node->inputs[i];
    t->in[i] = cd_pair_value(harness, value, t->shape);
    if (harness->graph.values[value].domain == CD_LIST) {
        cd_fill_rois(harness, t->in[i], t->test_case, t->shape, t->batch);
        return;
    }
    cd_distribution values = cd_input_distribution(t->test_case, i);
    cd_pair_fill(harness, t->in[i], values.mean, values.spread);
    if (t->test_case->coarse)
        cd_pair_round(harness, t->in[i], COARSE_INPUT_STEP);
    if (t->node->passed_inputs >> i & 1)
        t->in_gradient[i] = t->out_gradient;
    else if (has_backward_pass(t) && !reads_the_image(harness, t))
        t->in_gradient[i] = cd_pair_value(harness, value, t->shape);
}

static void make_tensors(cd_harness *harness, trial *t)
{
    const cd_node *node = t->node;
    if (node->output != CD_NONE)
        t->out = cd_pair_value(harness, node->output, t->shape);
    if (node->output != CD_NONE && has_backward_pass(t)) {
        t->out_gradient = cd_pair_value(harness, node->output, t->shape);
        cd_pair_fill(harness, t->out_gradient, 0.1, 1);
    }
    for (int i = 0; i < node->input_count; i++)
        make_input(harness, t, i);
    if (node->operation->saved_bytes) {
        cd_call call =
            cd_shaped_call(&harness->engines[CD_TESTED].capacity, t->node_number, t->shape, t->trains);
        t->saved = cd_pair_floats(harness, node->operation->saved_bytes(&call) / sizeof(float));
    }
}

/* Their gradients start as something, since the backward pass must add to them. */
static void make_parameters(cd_harness *harness, trial *t)
{
    for (int i = 0; i < t->node->parameter_count; i++) {
        const cd_parameter *parameter = &harness->graph.parameters[t->node->parameters[i]];
        cd_distribution values = cd_parameter_distribution(t->test_case, parameter);
        t->parameters[i] = cd_random_floats(harness, parameter->count, values.mean, values.spread);
        if (t->test_case->coarse)
            cd_pair_round(harness, t->parameters[i], COARSE_PARAMETER_STEP);
        if (t->trains && cd_is_trained(parameter))
            t->parameter_gradients[i] = cd_random_floats(harness, parameter->count, 0, 5);
    }
}

static cd_call call_on(const cd_harness *harness, int side, const trial *t)
{
    cd_call call = cd_shaped_call(&harness->engines[side].capacity, t->node_number, t->shape, t->trains);
    call.batch_statistics = t->trains && !t->node->frozen;
    call.detect_options = t->test_case->detect_options;
    call.out.data = t->out.on[side].data;
    call.out_gradient.data = t->out_gradient.on[side].data;
    call.saved = t->saved.on[side].data;
    for (int i = 0; i < t->node->input_count; i++) {
        call.in[i].data = t->in[i].on[side].data;
        call.in_gradient[i].data = t->in_gradient[i].on[side].data;
    }
    for (int i = 0; i < t->node->parameter_count; i++) {
        call.parameters[i] = t->parameters[i].on[side].data;
        call.parameter_gradients[i] = t->parameter_gradients[i].on[side].data;
    }
    return call;
}

static void compare_input_gradients(cd_harness *harness, const trial *t)
{
    for (int i = 0; i < t->node->input_count; i++) {
        if (!t->in_gradient[i].on[CD_TESTED].data)
            continue;
        char name[32];
        snprintf(name, sizeof name, "gradient of input %d", i);
        cd_harness_compare(harness, name, t->in_gradient[i]);
    }
}

/* A second pass that adds to the inputs' gradients must double them. Whole models check this for layers of
 * one input, but may never add to another's. */
static void test_accumulation(cd_harness *harness, const trial *t, cd_call call)
{
    const cd_engine *tested = &harness->engines[CD_TESTED];
    const cd_kernel *kernel = cd_find_kernel(tested->backend->kernels, t->node->operation);
    if (!kernel->accumulates || !t->trains || t->node->input_count < 2)
        return;
    for (int i = 0; i < t->node->input_count; i++)
        if (call.in_gradient[i].data && !(t->node->passed_inputs >> i & 1))
            call.accumulated_inputs |= 1U << i;
    kernel->forward(tested->device, &call);
    kernel->backward(tested->device, &call);
    if (!cd_harness_wait(harness, NULL))
        return;
    for (int i = 0; i < t->node->input_count; i++) {
        if (!(call.accumulated_inputs >> i & 1))
            continue;
        char name[48];
        snprintf(name, sizeof name, "accumulated gradient of input %d", i);
        cd_pair_double_reference(harness, t->in_gradient[i]);
        cd_harness_compare(harness, name, t->in_gradient[i]);
    }
}

static void test_layer(cd_harness *harness, const trial *t, cd_call calls[CD_SIDES])
{
    cd_harness_run(harness, calls, t->shape, false);
    if (!cd_harness_wait(harness, NULL))
        return;
    cd_harness_compare(harness, "output", t->out);
    if (t->node->keeps_output) /* or a rounding near zero would switch a ReLU on one side alone */
        cd_pair_copy_tested(harness, t->out);
    if (t->trains)
        cd_harness_run(harness, calls, t->shape, true);
    if (!cd_harness_wait(harness, NULL))
        return;
    compare_input_gradients(harness, t);
    for (int i = 0; i < t->node->parameter_count; i++) {
        const char *parameter = harness->graph.parameters[t->node->parameters[i]].name;
        char name[48];
        snprintf(name, sizeof name, "gradient of %s", parameter);
        if (t->parameter_gradients[i].on[CD_TESTED].data)
            cd_harness_compare(harness, name, t->parameter_gradients[i]);
        else
            cd_harness_compare(harness, parameter, t->parameters[i]);
    }
    test_accumulation(harness, t, calls[CD_TESTED]);
}

/* Returns the normalised images. */
static cd_pair load_batch(cd_harness *harness, const trial *t)
{
    cd_pair image = cd_pair_image(harness, t->shape);
    for (int side = 0; side < CD_SIDES; side++) {
        const cd_engine *engine = &harness->engines[side];
        engine->backend->bind(engine->device, t->shape, t->trains);
        engine->backend->load(engine->device, t->batch, &cd_synthetic_normalization, image.on[side]);
    }
    return image;
}

static void test_loss(cd_harness *harness, const trial *t, cd_call calls[CD_SIDES])
{
    cd_pair image = load_batch(harness, t);
    cd_harness_run(harness, calls, t->shape, true);
    cd_losses losses[CD_SIDES];
    if (!cd_harness_wait(harness, losses))
        return;
    cd_harness_compare(harness, "normalised image", image);
    cd_harness_compare_losses(harness, losses, 1e-4); /* in every precision: both read the same numbers */
    cd_harness_report(harness, "unmatched", abs(losses[CD_TESTED].unmatched - losses[CD_REFERENCE].unmatched),
                      0);
    compare_input_gradients(harness, t);
}

/* In prediction, it is asked for the RoIs of some detections. */
static void test_selection(cd_harness *harness, const trial *t, cd_call calls[CD_SIDES])
{
    cd_mask_request requests[CD_TEST_ROIS - 1];
    if (t->trains)
        load_batch(harness, t);
    else
        cd_draw_mask_requests(harness, t->shape, requests, CP_COUNT(requests));
    for (int side = 0; side < CD_SIDES && !t->trains; side++) {
        calls[side].mask_requests = requests;
        calls[side].mask_count = CP_COUNT(requests);
    }
    cd_harness_run(harness, calls, t->shape, false);
    for (int side = 0; side < CD_SIDES; side++)
        calls[side].mask_requests = NULL;
    if (!cd_harness_wait(harness, NULL))
        return;
    bool has_rois = *cd_list_count(t->out.on[CD_REFERENCE]) > 0;
    cd_harness_report(harness, "RoIs", has_rois ? cd_rois_worst(harness, t->out) : NAN, CD_ROI_TOLERANCE);
}

void cd_test_layer(cd_harness *harness, size_t node, const cd_test_case *test_case, cd_shape shape)
{
    trial t = {.test_case = test_case,
               .node_number = node,
               .node = &harness->graph.nodes[node],
               .shape = shape,
               .trains = !test_case->predicts};
    make_tensors(harness, &t);
    make_parameters(harness, &t);
    test_layer(harness, &t, (cd_call[]){call_on(harness, CD_REFERENCE, &t), call_on(harness, CD_TESTED, &t)});
}

static void run_trial(cd_harness *harness, trial *t)
{
    make_tensors(harness, t);
    make_parameters(harness, t);
    cd_loss_options options = t->test_case->loss_options ? *t->test_case->loss_options : (cd_loss_options){0};
    options.class_of_label = cd_test_classes;
    options.random = (cp_random){7};
    cd_call calls[CD_SIDES];
    for (int side = 0; side < CD_SIDES; side++) {
        calls[side] = call_on(harness, side, t);
        calls[side].loss_options = &options;
    }
    switch (t->node->operation->kind) {
    case CD_LAYER:
        test_layer(harness, t, calls);
        break;
    case CD_LOSS:
        test_loss(harness, t, calls);
        break;
    case CD_SELECTION:
        test_selection(harness, t, calls);
        break;
    case CD_DETECTION:
        cd_test_detections(harness, calls, t->shape);
        break;
    case CD_MASK:
        if (t->node->operation->takes_rois)
            cd_test_pasted_masks(harness, calls, t->shape);
        else
            cd_test_masks(harness, calls, t->shape, t->test_case->priors);
        break;
    }
}

static void run_case(cd_harness *harness, const cd_operation *operation, const cd_test_case *test_case)
{
    if (cd_build_case(&harness->graph, operation, test_case, &harness->failure) != CP_OK)
        return;
    trial t = {.test_case = test_case,
               .node = harness->graph.nodes,
               .shape = operation->kind == CD_LAYER ? layer_shape : test_case->shape,
               .trains = cd_node_runs(harness->graph.nodes, true) && !test_case->predicts};
    cd_shape none = {0};
    if (!cd_harness_open(harness, cd_synthetic_capacity(t.trains ? t.shape : none, t.trains ? none : t.shape),
                         ROOM))
        return;
    cd_synthetic_batch batch = {0};
    if (t.trains && operation->kind != CD_LAYER)
        t.batch = &batch.view;
    if (!t.batch || cd_make_synthetic_batch(harness, t.shape, test_case->instances, &batch))
        run_trial(harness, &t);
    free(batch.block);
}

void cd_test_operation(const cd_selftest *test, cd_precision precision, const cd_operation *operation)
{
    for (const cd_test_case *test_case = operation->cases; test_case->name; test_case++) {
        cd_harness harness;
        if (!cd_harness_begin(&harness, test, test_case->name, precision))
            continue;
        run_case(&harness, operation, test_case);
        cd_harness_end(&harness);
    }
}
