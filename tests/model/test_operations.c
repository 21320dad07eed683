/* Each operation's gradients against finite differences, and the AVX2 kernels against the portable ones. */
#include "../unit/support.h"

#include <math.h>

#include "base/cpu.h"
#include "model/cpu/kernels.h"
#include "model/graph/program.h"

enum { MOST_ARRAYS = 8 };

static const cd_shape shape = {2, 48, 80};

typedef struct {
    const char *name;
    cd_node node;
    cd_value in, out;
    bool biased;
} operation;

static const operation operations[] = {
    {"3x3", {CD_OP_CONV, .input_count = 1, .kernel = 3, .stride = 1}, {12, 8}, {20, 8}, false},
    {"3x3, stride 2", {CD_OP_CONV, .input_count = 1, .kernel = 3, .stride = 2}, {3, 4}, {12, 8}, false},
    {"1x1 with bias", {CD_OP_CONV, .input_count = 1, .kernel = 1, .stride = 1}, {16, 8}, {5, 8}, true},
    {"wide 3x3, stride 2",
     {CD_OP_CONV, .input_count = 1, .kernel = 3, .stride = 2},
     {60, 8},
     {76, 16},
     false},
    {"depthwise",
     {CD_OP_CONV, .input_count = 1, .kernel = 5, .stride = 1, .depthwise = true},
     {16, 8},
     {16, 8},
     false},
    {"norm", {CD_OP_NORM, .input_count = 1, .repeats = 1}, {12, 1}, {12, 1}, true},
    {"norm with residual", {CD_OP_NORM, .input_count = 2, .repeats = 2}, {8, 8}, {8, 8}, true},
    {"concat", {CD_OP_CONCAT, .input_count = 3}, {16, 8}, {48, 8}, false},
    {"max pool", {CD_OP_MAX_POOL, .input_count = 1, .kernel = 5}, {8, 8}, {8, 8}, false},
    {"nearest", {CD_OP_NEAREST, .input_count = 1}, {8, 16}, {8, 8}, false},
    {"bilinear", {CD_OP_BILINEAR, .input_count = 1}, {8, 16}, {8, 4}, false},
    {"attention", {CD_OP_ATTENTION, .input_count = 1}, {16, 16}, {16, 16}, true},
};

/* Something that the output depends on, and the gradient that the back end gives for it. */
typedef struct {
    float *values, *gradient;
    size_t count;
} variable;

typedef struct {
    cd_graph graph;
    cd_device *device;
    cd_call call;
    variable variables[MOST_ARRAYS];
    size_t variable_count;
    cp_carver memory;
    cp_random random;
} bench;

static float *floats(bench *b, size_t count, double spread)
{
    float *made = cp_carve(&b->memory, count + CD_BLOCK, sizeof(float));
    for (size_t i = 0; i < count; i++)
        made[i] = (float)(spread * cp_random_between(&b->random, -1, 1));
    return made;
}

/* Max pooling needs values that lie further apart than the step of the differences. */
static cd_tensor tensor(bench *b, cd_value value, bool filled)
{
    cd_tensor made = cd_value_tensor(value, shape);
    made.data = floats(b, cd_tensor_elements(made), 0);
    uint32_t pixels = (uint32_t)cd_tensor_pixels(made);
    for (int plane = 0; filled && plane < made.batch * made.channels; plane++) {
        cp_random order = {cp_random_bits(&b->random)};
        for (uint32_t i = 0; i < pixels; i++)
            *cd_element(made, plane / made.channels, (int)i, plane % made.channels) =
                4 * (float)cp_random_permute(order, i, pixels) / (float)pixels - 1.5F;
    }
    return made;
}

static void add_parameter(bench *b, float **values, float **gradient, size_t count)
{
    *values = floats(b, count, 1);
    *gradient = floats(b, count, 0);
    b->variables[b->variable_count++] = (variable){*values, *gradient, count};
}

static void set_up(bench *b, const operation *op, const cd_cpu_kernels *kernels)
{
    *b = (bench){.memory = {.base = must_alloc(8, CP_MIB)}, .random = {1}};
    cd_node node = op->node;
    int kernel = CP_MAX(node.kernel, 1);
    node.weight = cd_graph_add_parameter(
        &b->graph,
        (cd_parameter){CD_DECAYED, 4,
                       .shape = {op->out.channels, node.depthwise ? 1 : op->in.channels, kernel, kernel}});
    node.bias = op->biased ? 0 : CD_NONE;
    cd_graph_add_value(&b->graph, op->in.channels, op->in.stride);
    cd_graph_add_node(&b->graph, node, op->out.channels, op->out.stride);
    cd_capacity capacity = {&b->graph, shape, .threads = test_threads()};
    void *block;
    assert_ok(cd_cpu_backend.open(&capacity, cd_cpu_backend.workspace_bytes(&capacity), &b->device, &block,
                                  &error));
    b->device->kernels = kernels;
    cd_cpu_backend.bind(b->device, shape, true);

    cd_call *call = &b->call;
    *call = (cd_call){b->graph.nodes, .training = true, .out = tensor(b, op->out, false),
                      .out_gradient = tensor(b, op->out, true)};
    for (int i = 0; i < node.input_count; i++) {
        call->in[i] = tensor(b, op->in, true);
        call->in_gradient[i] = node.op == CD_OP_NORM && i ? call->out_gradient : tensor(b, op->in, false);
        b->variables[b->variable_count++] =
            (variable){call->in[i].data, call->in_gradient[i].data, cd_tensor_elements(call->in[i])};
    }
    size_t channels = (size_t)op->out.channels;
    if (node.op == CD_OP_CONV || op->biased)
        add_parameter(b, &call->weight, &call->weight_gradient,
                      node.op == CD_OP_NORM ? channels : b->graph.parameters[0].count);
    if (op->biased)
        add_parameter(b, &call->bias, &call->bias_gradient, channels);
    call->mean = floats(b, channels, 0);
    call->variance = floats(b, channels, 0);
    call->saved = floats(b, 4 * (channels + CD_BLOCK), 0);
    cd_cpu_backend.forward[node.op](b->device, call);
    cd_cpu_backend.backward[node.op](b->device, call);
    assert_ok(cd_cpu_backend.wait(b->device, NULL, &error));
}

static void tear_down(bench *b)
{
    cd_cpu_backend.close(b->device);
    cd_graph_free(&b->graph);
    free(b->memory.base);
}

static double objective(bench *b)
{
    cd_cpu_backend.bind(b->device, shape, true);
    cd_cpu_backend.forward[b->call.node->op](b->device, &b->call);
    assert_ok(cd_cpu_backend.wait(b->device, NULL, &error));
    double sum = 0;
    for (size_t i = 0; i < cd_tensor_elements(b->call.out); i++)
        sum += (double)b->call.out.data[i] * b->call.out_gradient.data[i];
    return sum;
}

static void gradients_match_finite_differences(void **state)
{
    (void)state;
    const float step = 0.02F;
    for (const operation *op = operations; op < operations + CP_COUNT(operations); op++) {
        bench b;
        set_up(&b, op, cd_cpu_kernels_for(cp_cpu_features()));
        for (variable *v = b.variables; v < b.variables + b.variable_count; v++) {
            double wrong = 0, size = 0;
            for (int trial = 0; trial < 40; trial++) {
                size_t i = (size_t)cp_random_int(&b.random, 0, (int)v->count - 1);
                float kept = v->values[i];
                v->values[i] = kept + step;
                double above = objective(&b);
                v->values[i] = kept - step;
                double slope = (above - objective(&b)) / (2 * step);
                v->values[i] = kept;
                wrong += fabs(slope - v->gradient[i]);
                size += fabs(slope);
            }
            if (!(size > 0 && wrong < 5e-3 * size))
                fail_msg("%s, variable %d: off by %g of %g", op->name, (int)(v - b.variables), wrong, size);
        }
        tear_down(&b);
    }
}

static void avx2_kernels_match_the_portable_ones(void **state)
{
    (void)state;
    const cd_cpu_kernels *best = cd_cpu_kernels_for(cp_cpu_features());
    skip_unless(best != &cd_kernels_portable, "no SIMD kernels for this processor");
    for (const operation *op = operations; op < operations + CP_COUNT(operations); op++) {
        bench a, b;
        set_up(&a, op, &cd_kernels_portable);
        set_up(&b, op, best);
        assert_floats_near(a.call.out.data, b.call.out.data, cd_tensor_elements(a.call.out), 1e-5);
        for (size_t v = 0; v < a.variable_count; v++)
            assert_floats_near(a.variables[v].gradient, b.variables[v].gradient, a.variables[v].count, 1e-5);
        a.device->kernels->add(a.device, a.call.out, a.call.out_gradient);
        b.device->kernels->add(b.device, b.call.out, b.call.out_gradient);
        assert_floats_near(a.call.out.data, b.call.out.data, cd_tensor_elements(a.call.out), 1e-5);
        tear_down(&a);
        tear_down(&b);
    }
}

/* The maps are too small for the back end to choose it. They have sides that its patches do not divide, and
 * odd numbers of blocks; the last has more groups of patches than there are threads. */
static void winograd_matches_onednn(void **state)
{
    (void)state;
    const cd_value sizes[][2] = {
        {{12, 8}, {20, 8}}, {{40, 16}, {32, 16}}, {{24, 4}, {8, 4}}, {{16, 3}, {12, 3}}};
    for (size_t i = 0; i < 2 * CP_COUNT(sizes); i++) {
        bench b;
        cd_value in = sizes[i / 2][0], out = sizes[i / 2][1];
        const cd_cpu_kernels *kernels = cd_cpu_kernels_for(i % 2 ? cp_cpu_features() : 0);
        set_up(&b, &(operation){"3x3", operations[0].node, in, out, false}, kernels);
        cd_winograd_room room = cd_winograd_room_for(40, 40);
        float *scratch = floats(&b, room.filters + (size_t)test_threads() * room.per_thread, 1);

        cd_winograd_pass forward = {b.call.in[0], tensor(&b, out, true), b.call.weight, false};
        kernels->winograd(b.device, &forward, scratch);
        assert_floats_near(b.call.out.data, forward.out.data, cd_tensor_elements(forward.out), 1e-5);

        cd_winograd_pass backward = {b.call.out_gradient, tensor(&b, in, true), b.call.weight, true};
        kernels->winograd(b.device, &backward, scratch);
        assert_floats_near(b.call.in_gradient[0].data, backward.out.data, cd_tensor_elements(backward.out),
                           1e-5);

        /* Gradients add up, as over micro-batches. */
        cd_call call = b.call;
        call.weight_gradient = floats(&b, b.graph.parameters[0].count, 0);
        cd_cpu_backend.backward[CD_OP_CONV](b.device, &b.call);
        for (int pass = 0; pass < 2; pass++)
            kernels->winograd_gradient(b.device, &call, scratch);
        assert_floats_near(b.call.weight_gradient, call.weight_gradient, b.graph.parameters[0].count, 1e-5);
        tear_down(&b);
    }
}

static void updates_match_and_skip_a_gradient_that_is_not_finite(void **state)
{
    (void)state;
    enum { COUNT = 4096 };
    for (int sgd = 0; sgd < 2; sgd++) {
        bench benches[2];
        cd_weights weights[2];
        for (int twin = 0; twin < 2; twin++) {
            bench *b = &benches[twin];
            set_up(b, operations, cd_cpu_kernels_for(twin ? cp_cpu_features() : 0));
            weights[twin] = (cd_weights){.ends = {COUNT / 2, COUNT - 64, COUNT}};
            float **arrays[] = {&weights[twin].weights, &weights[twin].gradients, &weights[twin].ema,
                                &weights[twin].first_moments, &weights[twin].second_moments};
            for (size_t i = 0; i < CP_COUNT(arrays); i++)
                *arrays[i] = floats(b, COUNT, i < 3);
            for (int step = 1; step <= 3 + twin; step++) {
                weights[twin].gradients[7] = step == 4 ? NAN : 1;
                cd_cpu_backend.update(b->device, &weights[twin],
                                      &(cd_update){sgd, 0.1F, 0.05F, 0.9F, 0.999F, 5, 0.3F, step, 0});
            }
        }
        assert_floats_near(weights[0].weights, weights[1].weights, COUNT, 1e-6);
        assert_floats_near(weights[0].ema, weights[1].ema, COUNT, 1e-6);
        tear_down(&benches[0]);
        tear_down(&benches[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(avx2_kernels_match_the_portable_ones),
        cmocka_unit_test(winograd_matches_onednn),
        cmocka_unit_test(updates_match_and_skip_a_gradient_that_is_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
