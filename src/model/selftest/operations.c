/* Each operation, forward and backward, and the optimiser. */
#include "model/selftest/harness.h"

static const cd_shape shape = {3, 64, 96};

typedef struct {
    const char *name;
    cd_node node;
    cd_value in, out;
    bool biased, predicts;
} operation;

#define CONV(side, step) CD_OP_CONV, .input_count = 1, .kernel = (side), .stride = (step)

static const operation operations[] = {
    {"convolution 3x3", {CONV(3, 1)}, {12, 8}, {20, 8}, .biased = false},
    {"convolution 3x3 of the image", {CONV(3, 2)}, {3, 1}, {12, 2}, .biased = false},
    {"convolution 3x3, stride 2", {CONV(3, 2)}, {64, 16}, {96, 32}, .biased = false},
    {"convolution 1x1 with bias", {CONV(1, 1)}, {16, 4}, {169, 4}, .biased = true},
    {"convolution, depthwise", {CONV(5, 1), .depthwise = true}, {24, 4}, {24, 4}, .biased = false},
    {"norm", {CD_OP_NORM, .input_count = 1, .repeats = 1}, {12, 1}, {12, 1}, .biased = true},
    {"norm, wide", {CD_OP_NORM, .input_count = 1, .repeats = 1}, {280, 16}, {280, 16}, .biased = true},
    {"norm with residual", {CD_OP_NORM, .input_count = 2, .repeats = 2}, {24, 8}, {24, 8}, .biased = true},
    {"norm in prediction", {CD_OP_NORM, .input_count = 1}, {12, 8}, {12, 8}, true, true},
    {"concat", {CD_OP_CONCAT, .input_count = 3}, {16, 8}, {48, 8}, .biased = false},
    {"max pool", {CD_OP_MAX_POOL, .input_count = 1, .kernel = 9}, {16, 8}, {16, 8}, .biased = false},
    {"nearest", {CD_OP_NEAREST, .input_count = 1}, {16, 16}, {16, 8}, .biased = false},
    {"bilinear x2", {CD_OP_BILINEAR, .input_count = 1}, {16, 16}, {16, 8}, .biased = false},
    {"bilinear x4", {CD_OP_BILINEAR, .input_count = 1}, {8, 32}, {8, 8}, .biased = false},
    {"attention", {CD_OP_ATTENTION, .input_count = 1}, {48, 4}, {48, 4}, .biased = true},
};

typedef struct {
    cd_pair in[CD_MAX_INPUTS], in_gradient[CD_MAX_INPUTS], out, out_gradient;
    cd_pair weight, bias, mean, variance, weight_gradient, bias_gradient, saved;
} pairs;

static cd_pair filled_floats(cd_harness *harness, size_t count, double middle, double spread)
{
    cd_pair pair = cd_pair_floats(harness, count);
    cd_pair_fill(harness, pair, middle, spread);
    return pair;
}

/* The gradients of parameters start as something, since backward must add to them. */
static pairs make_pairs(cd_harness *harness, const operation *op)
{
    pairs t = {.out = cd_pair_tensor(harness, op->out, shape),
               .out_gradient = cd_pair_tensor(harness, op->out, shape)};
    bool norm = op->node.op == CD_OP_NORM;
    cd_pair_fill(harness, t.out_gradient, 0.1, 1);
    for (int i = 0; i < op->node.input_count; i++) {
        cd_pair_fill(harness, t.in[i] = cd_pair_tensor(harness, op->in, shape), norm ? 5 : 0.5, 1);
        t.in_gradient[i] = norm && i ? t.out_gradient : cd_pair_tensor(harness, op->in, shape);
    }
    size_t channels = (size_t)op->out.channels,
           weights = norm ? channels : harness->graph.parameters[0].count;
    if (op->node.op == CD_OP_CONV || op->biased) {
        t.weight = filled_floats(harness, weights, 0, 0.5);
        t.weight_gradient = filled_floats(harness, weights, 0, 5);
    }
    if (op->biased) {
        t.bias = filled_floats(harness, channels, 0, 1);
        t.bias_gradient = filled_floats(harness, channels, 0, 5);
    }
    t.mean = filled_floats(harness, channels, 4, 1);
    t.variance = filled_floats(harness, channels, 2, 0.2);
    t.saved = cd_pair_floats(harness, 2 * (size_t)(shape.batch * cd_blocks(op->out.channels)) * CD_BLOCK);
    return t;
}

static void run_on(cd_harness *harness, int side, const operation *op, const pairs *t)
{
    const cd_engine *engine = &harness->engines[side];
    cd_call call = {harness->graph.nodes,
                    .training = !op->predicts,
                    .out = t->out.on[side],
                    .out_gradient = t->out_gradient.on[side],
                    .weight = t->weight.on[side].data,
                    t->bias.on[side].data,
                    t->mean.on[side].data,
                    t->variance.on[side].data,
                    t->weight_gradient.on[side].data,
                    t->bias_gradient.on[side].data,
                    t->saved.on[side].data};
    for (int i = 0; i < op->node.input_count; i++) {
        call.in[i] = t->in[i].on[side];
        call.in_gradient[i] = t->in_gradient[i].on[side];
    }
    engine->backend->bind(engine->device, shape, true);
    engine->backend->forward[op->node.op](engine->device, &call);
    if (call.training)
        engine->backend->backward[op->node.op](engine->device, &call);
    engine->backend->add(engine->device, call.out_gradient, call.out);
}

static void compare(cd_harness *harness, const operation *op, const pairs *t)
{
    cd_harness_compare(harness, "output", t->out);
    cd_harness_compare(harness, "addition", t->out_gradient);
    if (op->node.op == CD_OP_NORM) {
        cd_harness_compare(harness, "running mean", t->mean);
        cd_harness_compare(harness, "running variance", t->variance);
    }
    if (op->predicts)
        return;
    for (int i = 0; i < op->node.input_count; i++)
        cd_harness_compare(harness, "input gradient", t->in_gradient[i]);
    if (t->weight.on[0].data)
        cd_harness_compare(harness, "weight gradient", t->weight_gradient);
    if (op->biased)
        cd_harness_compare(harness, "bias gradient", t->bias_gradient);
}

void cd_test_operations(const cd_selftest *test, cd_precision precision)
{
    for (const operation *op = operations; op < operations + CP_COUNT(operations); op++) {
        cd_harness harness;
        if (!cd_harness_begin(&harness, test, op->name, precision))
            continue;
        cd_node node = op->node;
        int side = CP_MAX(node.kernel, 1);
        node.weight = cd_graph_add_parameter(
            &harness.graph,
            (cd_parameter){CD_DECAYED, 4,
                           .shape = {op->out.channels, node.depthwise ? 1 : op->in.channels, side, side}});
        node.bias = op->biased ? 0 : CD_NONE;
        cd_graph_add_value(&harness.graph, op->in.channels, op->in.stride);
        cd_graph_add_node(&harness.graph, node, op->out.channels, op->out.stride);
        if (cd_harness_open(&harness, (cd_capacity){.training = shape}, 8 * CP_MIB)) {
            pairs t = make_pairs(&harness, op);
            for (int i = 0; i < CD_SIDES; i++)
                run_on(&harness, i, op, &t);
            if (cd_harness_wait(&harness, NULL))
                compare(&harness, op, &t);
        }
        cd_harness_end(&harness);
    }
}

static void compare_updates(cd_harness *harness, bool sgd)
{
    enum { COUNT = 50000, LAST_STEP = 4 };
    cd_pair weights = filled_floats(harness, COUNT, 0, 1), ema = filled_floats(harness, COUNT, 0, 1),
            first = filled_floats(harness, COUNT, 0, 0), second = filled_floats(harness, COUNT, 0, 0),
            gradients = cd_pair_floats(harness, COUNT);
    cd_losses losses[CD_SIDES];
    for (int step = 1; step <= LAST_STEP; step++) {
        cd_pair_fill(harness, gradients, step == 2 ? INFINITY : 0, 1); /* which must change nothing */
        for (int side = 0; side < CD_SIDES; side++) {
            cd_weights arrays = {weights.on[side].data, gradients.on[side].data,
                                 first.on[side].data,   second.on[side].data,
                                 ema.on[side].data,     {COUNT / 2, COUNT - 1024, COUNT}};
            cd_update update = {sgd, 0.1F, 0.05F, 0.9F, 0.999F, step == 1 ? 0 : 35, 0.3F, .step = step};
            harness->engines[side].backend->update(harness->engines[side].device, &arrays, &update);
        }
        if (!cd_harness_wait(harness, losses))
            return;
    }
    cd_harness_report(harness, "gradient norm",
                      fabs(losses[CD_TESTED].gradient_norm / losses[CD_REFERENCE].gradient_norm - 1),
                      cd_harness_tolerance(harness));
    cd_harness_compare(harness, "weights", weights);
    cd_harness_compare(harness, "averages", ema);
    cd_harness_compare(harness, "first moments", first);
    cd_harness_compare(harness, "second moments", second);
}

void cd_test_updates(const cd_selftest *test)
{
    for (int sgd = 0; sgd < 2; sgd++) {
        cd_harness harness;
        if (!cd_harness_begin(&harness, test, sgd ? "update by SGD" : "update by AdamW", CD_FLOAT32))
            continue;
        if (cd_harness_open(&harness, (cd_capacity){.training = shape}, 2 * CP_MIB))
            compare_updates(&harness, sgd);
        cd_harness_end(&harness);
    }
}
