/* A few steps of each optimiser. */
#include "model/selftest/harness.h"

static void compare_updates(cd_harness *harness, bool sgd)
{
    enum { COUNT = 50000, LAST_STEP = 4 };
    cd_pair weights = cd_random_floats(harness, COUNT, 0, 1);
    cd_pair ema = cd_random_floats(harness, COUNT, 0, 1);
    cd_pair first = cd_random_floats(harness, COUNT, 0, 0);
    cd_pair second = cd_random_floats(harness, COUNT, 0, 0);
    cd_pair gradients = cd_pair_floats(harness, COUNT);
    cd_losses losses[CD_SIDES];
    for (int step = 1; step <= LAST_STEP; step++) {
        cd_pair_fill(harness, gradients, step == 2 ? INFINITY : 0, 1); /* which must change nothing */
        cd_update update = {.sgd = sgd,
                            .rate = 0.1F,
                            .decay = 0.05F,
                            .beta1 = 0.9F,
                            .beta2 = 0.999F,
                            .max_norm = step == 1 ? 0 : 35,
                            .ema_momentum = 0.3F,
                            .step = step};
        for (int side = 0; side < CD_SIDES; side++) {
            cd_weights arrays = {.weights = weights.on[side].data,
                                 .gradients = gradients.on[side].data,
                                 .first_moments = first.on[side].data,
                                 .second_moments = second.on[side].data,
                                 .ema = ema.on[side].data,
                                 .ends = {COUNT / 2, COUNT - 1024, COUNT - 512, COUNT}};
            harness->engines[side].backend->update(harness->engines[side].device, &arrays, &update);
        }
        if (!cd_harness_wait(harness, losses))
            return;
    }
    double ratio = losses[CD_TESTED].gradient_norm / losses[CD_REFERENCE].gradient_norm;
    cd_harness_report(harness, "gradient norm", fabs(ratio - 1), cd_harness_tolerance(harness));
    cd_harness_compare(harness, "weights", weights);
    cd_harness_compare(harness, "EMA", ema);
    cd_harness_compare(harness, "first moments", first);
    cd_harness_compare(harness, "second moments", second);
}

void cd_test_updates(const cd_selftest *test)
{
    for (int sgd = 0; sgd < 2; sgd++) {
        cd_harness harness;
        if (!cd_harness_begin(&harness, test, sgd ? "update by SGD" : "update by AdamW", CD_FLOAT32))
            continue;
        if (cd_harness_open(&harness, (cd_capacity){0}, 2 * CP_MIB))
            compare_updates(&harness, sgd);
        cd_harness_end(&harness);
    }
}
