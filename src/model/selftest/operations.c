/* Each operation, forward and backward, and the optimiser. */
#include "model/selftest/rig.h"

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
    cd_twin in[CD_MAX_INPUTS], in_gradient[CD_MAX_INPUTS], out, out_gradient;
    cd_twin weight, bias, mean, variance, weight_gradient, bias_gradient, saved;
} twins;

static cd_twin filled_floats(cd_rig *rig, size_t count, double middle, double spread)
{
    cd_twin twin = cd_twin_floats(rig, count);
    cd_twin_fill(rig, twin, middle, spread);
    return twin;
}

/* The gradients of parameters start as something, since backward must add to them. */
static twins make_twins(cd_rig *rig, const operation *op)
{
    twins t = {.out = cd_twin_tensor(rig, op->out, shape),
               .out_gradient = cd_twin_tensor(rig, op->out, shape)};
    bool norm = op->node.op == CD_OP_NORM;
    cd_twin_fill(rig, t.out_gradient, 0.1, 1);
    for (int i = 0; i < op->node.input_count; i++) {
        cd_twin_fill(rig, t.in[i] = cd_twin_tensor(rig, op->in, shape), norm ? 5 : 0.5, 1);
        t.in_gradient[i] = norm && i ? t.out_gradient : cd_twin_tensor(rig, op->in, shape);
    }
    size_t channels = (size_t)op->out.channels, weights = norm ? channels : rig->graph.parameters[0].count;
    if (op->node.op == CD_OP_CONV || op->biased) {
        t.weight = filled_floats(rig, weights, 0, 0.5);
        t.weight_gradient = filled_floats(rig, weights, 0, 5);
    }
    if (op->biased) {
        t.bias = filled_floats(rig, channels, 0, 1);
        t.bias_gradient = filled_floats(rig, channels, 0, 5);
    }
    t.mean = filled_floats(rig, channels, 4, 1);
    t.variance = filled_floats(rig, channels, 2, 0.2);
    t.saved = cd_twin_floats(rig, 2 * (size_t)(shape.batch * cd_blocks(op->out.channels)) * CD_BLOCK);
    return t;
}

static void run_on(cd_rig *rig, int side, const operation *op, const twins *t)
{
    const cd_engine *engine = &rig->engines[side];
    cd_call call = {rig->graph.nodes,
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

static void compare(cd_rig *rig, const operation *op, const twins *t)
{
    cd_rig_compare(rig, "output", t->out);
    cd_rig_compare(rig, "addition", t->out_gradient);
    if (op->node.op == CD_OP_NORM) {
        cd_rig_compare(rig, "running mean", t->mean);
        cd_rig_compare(rig, "running variance", t->variance);
    }
    if (op->predicts)
        return;
    for (int i = 0; i < op->node.input_count; i++)
        cd_rig_compare(rig, "input gradient", t->in_gradient[i]);
    if (t->weight.on[0].data)
        cd_rig_compare(rig, "weight gradient", t->weight_gradient);
    if (op->biased)
        cd_rig_compare(rig, "bias gradient", t->bias_gradient);
}

void cd_test_operations(const cd_selftest *test, cd_precision precision)
{
    for (const operation *op = operations; op < operations + CP_COUNT(operations); op++) {
        cd_rig rig;
        if (!cd_rig_begin(&rig, test, op->name, precision))
            continue;
        cd_node node = op->node;
        int side = CP_MAX(node.kernel, 1);
        node.weight = cd_graph_add_parameter(
            &rig.graph,
            (cd_parameter){CD_DECAYED, 4,
                           .shape = {op->out.channels, node.depthwise ? 1 : op->in.channels, side, side}});
        node.bias = op->biased ? 0 : CD_NONE;
        cd_graph_add_value(&rig.graph, op->in.channels, op->in.stride);
        cd_graph_add_node(&rig.graph, node, op->out.channels, op->out.stride);
        if (cd_rig_open(&rig, (cd_capacity){.training = shape}, 8 * CP_MIB)) {
            twins t = make_twins(&rig, op);
            for (int i = 0; i < CD_SIDES; i++)
                run_on(&rig, i, op, &t);
            if (cd_rig_wait(&rig, NULL))
                compare(&rig, op, &t);
        }
        cd_rig_end(&rig);
    }
}

static void compare_updates(cd_rig *rig, bool sgd)
{
    enum { COUNT = 50000, LAST_STEP = 4 };
    cd_twin weights = filled_floats(rig, COUNT, 0, 1), averages = filled_floats(rig, COUNT, 0, 1),
            first = filled_floats(rig, COUNT, 0, 0), second = filled_floats(rig, COUNT, 0, 0),
            gradients = cd_twin_floats(rig, COUNT);
    cd_losses losses[CD_SIDES];
    for (int step = 1; step <= LAST_STEP; step++) {
        cd_twin_fill(rig, gradients, step == 2 ? INFINITY : 0, 1); /* which must change nothing */
        for (int side = 0; side < CD_SIDES; side++) {
            cd_weights arrays = {weights.on[side].data,  gradients.on[side].data,
                                 first.on[side].data,    second.on[side].data,
                                 averages.on[side].data, {COUNT / 2, COUNT - 1024, COUNT}};
            cd_update update = {sgd, 0.1F, 0.05F, 0.9F, 0.999F, step == 1 ? 0 : 35, 0.3F, .step = step};
            rig->engines[side].backend->update(rig->engines[side].device, &arrays, &update);
        }
        if (!cd_rig_wait(rig, losses))
            return;
    }
    cd_rig_report(rig, "gradient norm",
                  fabs(losses[CD_TESTED].gradient_norm / losses[CD_REFERENCE].gradient_norm - 1),
                  cd_rig_tolerance(rig));
    cd_rig_compare(rig, "weights", weights);
    cd_rig_compare(rig, "averages", averages);
    cd_rig_compare(rig, "first moments", first);
    cd_rig_compare(rig, "second moments", second);
}

void cd_test_updates(const cd_selftest *test)
{
    for (int sgd = 0; sgd < 2; sgd++) {
        cd_rig rig;
        if (!cd_rig_begin(&rig, test, sgd ? "update by SGD" : "update by AdamW", CD_FLOAT32))
            continue;
        if (cd_rig_open(&rig, (cd_capacity){.training = shape}, 2 * CP_MIB))
            compare_updates(&rig, sgd);
        cd_rig_end(&rig);
    }
}
