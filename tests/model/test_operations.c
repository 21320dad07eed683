/* The test cases that each layer declares: gradients against finite differences, and the AVX2 kernels against
 * the portable ones. */
#include <math.h>

#include "base/cpu.h"
#include "layer_trial.h"
#include "model/cpu/ops/conv/kernels.h"

static void for_each_training_case(void (*check)(const cd_operation *, const cd_test_case *))
{
    for (const cd_operation *const *operation = cd_operations; *operation; operation++) {
        assert_non_null((*operation)->cases->name);
        for (const cd_test_case *test_case = (*operation)->cases; test_case->name; test_case++)
            if ((*operation)->kind == CD_LAYER && !test_case->predicts)
                check(*operation, test_case);
    }
}

static double objective_at(layer_trial *t, float *value, float moved)
{
    float kept = *value;
    *value = moved;
    run_trial(t, false);
    *value = kept;
    double sum = 0;
    for (size_t i = 0; i < cd_tensor_elements(t->call.out); i++)
        sum += (double)t->call.out.data[i] * t->call.out_gradient.data[i];
    return sum;
}

static void check_gradients(const cd_operation *operation, const cd_test_case *test_case)
{
    const float step = test_case->kinked ? 0.001F : 0.02F;
    layer_trial t;
    cd_test_case centred = *test_case; /* rounding at a large mean would drown the differences */
    for (int i = 0; i < CD_MAX_INPUTS; i++)
        centred.inputs[i].mean = 0;
    open_trial(&t, operation, &centred, cp_cpu_features());
    run_trial(&t, true);
    double middle = objective_at(&t, t.variables->values, t.variables->values[0]);
    for (const variable *v = t.variables; v < t.variables + t.variable_count; v++) {
        double wrong = 0, size = 0;
        int samples = 0;
        for (int attempt = 0; attempt < 40; attempt++) {
            size_t i = (size_t)cp_random_int(&t.random, 0, (int)v->count - 1);
            double above = objective_at(&t, &v->values[i], v->values[i] + step);
            double below = objective_at(&t, &v->values[i], v->values[i] - step);
            double slope = (above - below) / (2 * step);
            if (test_case->kinked && fabs(above + below - 2 * middle) / step > 0.05)
                continue; /* the slopes on the two sides differ, so a kink lies within the step */
            samples++;
            wrong += fabs(slope - v->gradient[i]);
            size += fabs(slope);
        }
        if (!(samples >= 25 && size > 0 && wrong < 5e-3 * size))
            fail_msg("%s, variable %d: off by %g of %g", test_case->name, (int)(v - t.variables), wrong,
                     size);
    }
    close_trial(&t);
}

static void gradients_match_finite_differences(void **state)
{
    (void)state;
    for_each_training_case(check_gradients);
}

static void compare_twins(const cd_operation *operation, const cd_test_case *test_case)
{
    layer_trial a, b;
    open_trial(&a, operation, test_case, 0);
    open_trial(&b, operation, test_case, cp_cpu_features());
    run_trial(&a, true);
    run_trial(&b, true);
    assert_floats_near(a.call.out.data, b.call.out.data, cd_tensor_elements(a.call.out), 1e-5);
    for (size_t v = 0; v < a.variable_count; v++)
        assert_floats_near(a.variables[v].gradient, b.variables[v].gradient, a.variables[v].count, 1e-5);
    close_trial(&a);
    close_trial(&b);
}

static void avx2_kernels_match_the_portable_ones(void **state)
{
    (void)state;
    skip_unless(cd_cpu_backend(cp_cpu_features()) != cd_cpu_backend(0), "no SIMD kernels for this processor");
    for_each_training_case(compare_twins);
}

static void compare_winograd(layer_trial *t, cd_winograd_fn *winograd,
                             cd_winograd_gradient_fn *winograd_gradient)
{
    const cd_distribution noise = {.spread = 1};
    cd_call *call = &t->call;
    cd_winograd_room room = cd_winograd_room_for(40, 40);
    float *scratch = random_floats(t, room.filters + (size_t)test_threads() * room.per_thread, noise);
    run_trial(t, true);

    cd_winograd_pass pass = {.in = call->in[0], .out = call->out, .weight = call->parameters[CD_CONV_WEIGHT]};
    pass.out.data = random_map(t, pass.out, noise);
    winograd(t->device, &pass, scratch);
    assert_floats_near(call->out.data, pass.out.data, cd_tensor_elements(pass.out), 1e-5);

    pass = (cd_winograd_pass){
        .in = call->out_gradient, .out = call->in[0], .weight = pass.weight, .backward = true};
    pass.out.data = random_map(t, pass.out, noise);
    winograd(t->device, &pass, scratch);
    assert_floats_near(call->in_gradient[0].data, pass.out.data, cd_tensor_elements(pass.out), 1e-5);

    /* Gradients add up, as over micro-batches. */
    size_t count = t->graph.parameters[0].count;
    cd_call own = *call;
    own.parameter_gradients[CD_CONV_WEIGHT] = random_floats(t, count, (cd_distribution){0});
    run_trial(t, true);
    winograd_gradient(t->device, &own, scratch);
    winograd_gradient(t->device, &own, scratch);
    assert_floats_near(call->parameter_gradients[CD_CONV_WEIGHT], own.parameter_gradients[CD_CONV_WEIGHT],
                       count, 1e-5);
}

/* The maps are too small for the back end to choose it. They have sides that its patches do not divide, and
 * odd numbers of blocks; the last has more groups of patches than there are threads. */
static void winograd_matches_onednn(void **state)
{
    (void)state;
    static const struct {
        int inputs, outputs, stride;
    } sizes[] = {{12, 20, 8}, {40, 32, 16}, {24, 8, 4}, {16, 12, 3}};
    for (size_t i = 0; i < CP_COUNT(sizes); i++) {
        cd_conv_settings conv = {.channels = sizes[i].outputs, .kernel = 3, .stride = 1};
        cd_test_case test_case = {.settings = &conv,
                                  .inputs = {{.channels = sizes[i].inputs, .stride = sizes[i].stride}}};
        layer_trial t;
        open_trial(&t, &cd_conv_op, &test_case, 0);
        compare_winograd(&t, cd_winograd_portable, cd_winograd_gradient_portable);
        close_trial(&t);
#if CP_HAVE_AVX2
        if (cp_cpu_features() & CP_CPU_AVX2) {
            open_trial(&t, &cd_conv_op, &test_case, CP_CPU_AVX2);
            compare_winograd(&t, cd_winograd_avx2, cd_winograd_gradient_avx2);
            close_trial(&t);
        }
#endif
    }
}

enum { WEIGHTS = 4096 };

/* A fourth step has a gradient that is not finite. */
static cd_weights take_updates(layer_trial *t, bool sgd, int steps)
{
    const cd_distribution noise = {.spread = 0.6}, zeros = {0};
    cd_weights weights = {.ends = {WEIGHTS / 2, WEIGHTS - 64, WEIGHTS - 32, WEIGHTS}};
    weights.weights = random_floats(t, WEIGHTS, noise);
    weights.gradients = random_floats(t, WEIGHTS, noise);
    weights.ema = random_floats(t, WEIGHTS, noise);
    weights.first_moments = random_floats(t, WEIGHTS, zeros);
    weights.second_moments = random_floats(t, WEIGHTS, zeros);
    cd_update update = {.sgd = sgd,
                        .rate = 0.1F,
                        .decay = 0.05F,
                        .beta1 = 0.9F,
                        .beta2 = 0.999F,
                        .max_norm = 5,
                        .ema_momentum = 0.3F};
    for (update.step = 1; update.step <= steps; update.step++) {
        weights.gradients[7] = update.step == 4 ? NAN : 1;
        t->backend->update(t->device, &weights, &update);
    }
    return weights;
}

static void updates_match_and_skip_a_gradient_that_is_not_finite(void **state)
{
    (void)state;
    for (int sgd = 0; sgd < 2; sgd++) {
        layer_trial a, b;
        open_trial(&a, &cd_relu_op, cd_relu_op.cases, 0);
        open_trial(&b, &cd_relu_op, cd_relu_op.cases, cp_cpu_features());
        cd_weights portable = take_updates(&a, sgd, 3);
        cd_weights best = take_updates(&b, sgd, 4);
        assert_floats_near(portable.weights, best.weights, WEIGHTS, 1e-6);
        assert_floats_near(portable.ema, best.ema, WEIGHTS, 1e-6);
        close_trial(&a);
        close_trial(&b);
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
