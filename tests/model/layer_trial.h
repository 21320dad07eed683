/* One test case of a layer on the CPU, with random inputs and parameters. */
#ifndef CD_TESTS_MODEL_LAYER_TRIAL_H
#define CD_TESTS_MODEL_LAYER_TRIAL_H

#include "../unit/support.h"
#include "cpu_twins.h"
#include "model/cpu/device.h"
#include "model/ops/operations.h"
#include "model/ops/rois/rois.h"
#include "model/selftest/cases.h"

/* Its maps have odd sides at strides 4 and 16. */
static const cd_shape trial_shape = {.batch = 2, .height = 44, .width = 76};

/* Something that the output depends on, and the gradient that the back end gives for it. */
typedef struct {
    float *values, *gradient;
    size_t count;
} variable;

typedef struct {
    cd_graph graph;
    cd_capacity capacity;
    const cd_backend *backend;
    const cd_kernel *kernel;
    cd_device *device;
    cd_call call;
    variable variables[CD_MAX_INPUTS + CD_MAX_PARAMETERS];
    size_t variable_count;
    cp_carver memory;
    cp_random random;
} layer_trial;

static float *random_floats(layer_trial *t, size_t count, cd_distribution from)
{
    float *made = cp_carve(&t->memory, count + CD_BLOCK, sizeof(float));
    for (size_t i = 0; i < count; i++)
        made[i] = (float)(from.mean + from.spread * cp_random_normal(&t->random));
    return made;
}

/* Each plane has evenly spaced values in a random order, so that maxima lie far from ties. */
static float *random_map(layer_trial *t, cd_tensor map, cd_distribution from)
{
    map.data = random_floats(t, cd_tensor_elements(map), (cd_distribution){0});
    uint32_t pixels = (uint32_t)cd_tensor_pixels(map);
    for (int plane = 0; plane < map.batch * map.channels; plane++) {
        cp_random order = {cp_random_bits(&t->random)};
        for (uint32_t i = 0; i < pixels; i++) {
            double share =
                pixels > 1 ? (cp_random_permute(order, i, pixels) + 0.3) / pixels : cp_random_unit(&order);
            *element_at(map, plane / map.channels, (int)i, plane % map.channels) =
                (float)(from.mean + from.spread * (4 * share - 1.5));
        }
    }
    return map.data;
}

static void make_operands(layer_trial *t, const cd_test_case *test_case)
{
    const cd_distribution zeros = {0};
    cd_call *call = &t->call;
    const cd_node *node = call->node;
    call->out.data = random_map(t, call->out, zeros);
    call->out_gradient.data = random_map(t, call->out, (cd_distribution){.spread = 1});
    for (int i = 0; i < node->input_count; i++) {
        if (t->graph.values[node->inputs[i]].domain == CD_LIST) {
            call->in[i].data =
                cp_carve(&t->memory, cd_value_bytes(&t->capacity, node->inputs[i], trial_shape), 1);
            cd_draw_test_rois(call->in[i], trial_shape, test_case->rotated, &t->random);
            continue;
        }
        bool passed = node->passed_inputs >> i & 1;
        call->in[i].data = random_map(t, call->in[i], cd_input_distribution(test_case, i));
        call->in_gradient[i].data = passed ? call->out_gradient.data : random_map(t, call->in[i], zeros);
        t->variables[t->variable_count++] = (variable){.values = call->in[i].data,
                                                       .gradient = call->in_gradient[i].data,
                                                       .count = cd_tensor_elements(call->in[i])};
    }
    for (int i = 0; i < node->parameter_count; i++) {
        const cd_parameter *parameter = &t->graph.parameters[node->parameters[i]];
        call->parameters[i] =
            random_floats(t, parameter->count, cd_parameter_distribution(test_case, parameter));
        if (!cd_is_trained(parameter))
            continue;
        call->parameter_gradients[i] = random_floats(t, parameter->count, zeros);
        t->variables[t->variable_count++] = (variable){.values = call->parameters[i],
                                                       .gradient = call->parameter_gradients[i],
                                                       .count = parameter->count};
    }
    if (node->operation->saved_bytes)
        call->saved = random_floats(t, node->operation->saved_bytes(call) / sizeof(float), zeros);
}

/* `features` holds CP_CPU_ flags. */
static void open_trial(layer_trial *t, const cd_operation *operation, const cd_test_case *test_case,
                       unsigned features)
{
    *t = (layer_trial){
        .backend = cd_cpu_backend(features), .memory = {.base = must_alloc(8, CP_MIB)}, .random = {1}};
    assert_ok(cd_build_case(&t->graph, operation, test_case, &error));
    t->capacity = (cd_capacity){.graph = &t->graph, .training = trial_shape, .threads = test_threads()};
    t->kernel = cd_find_kernel(t->backend->kernels, operation);
    size_t bytes = t->backend->workspace_bytes(t->backend, &t->capacity) + 1;
    void *block;
    assert_ok(t->backend->open(t->backend, &t->capacity, bytes, &t->device, &block, &error));
    t->call = cd_shaped_call(&t->capacity, 0, trial_shape, !test_case->predicts);
    t->call.batch_statistics = !test_case->predicts && !test_case->frozen;
    make_operands(t, test_case);
}

static void run_trial(layer_trial *t, bool backward_too)
{
    t->backend->bind(t->device, trial_shape, t->call.training);
    t->kernel->forward(t->device, &t->call);
    if (backward_too)
        t->kernel->backward(t->device, &t->call);
    assert_ok(t->backend->wait(t->device, NULL, &error));
}

static void close_trial(layer_trial *t)
{
    t->backend->close(t->device);
    cd_graph_free(&t->graph);
    free(t->memory.base);
}

#endif
