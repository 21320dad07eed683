/* The schedule, the pace of timed runs and loss scaling, with no model and a made-up clock. */
#include "../unit/support.h"

#include "model/train/loss_scale.h"
#include "model/train/pace.h"

enum { PER_EPOCH = 10 };

static cd_config config;
static cd_events silent;

static int free_config(void **state)
{
    (void)state;
    cJSON_Delete(config.tree);
    config.tree = NULL;
    return 0;
}

static cd_schedule_request request_for(const char *config_text)
{
    free_config(NULL);
    assert_ok(cd_config_parse(config_text, "the config", &config, &error));
    return (cd_schedule_request){
        .config = &config, .steps_per_epoch = PER_EPOCH, .batch_size = 4, .ranks = 1, .rate_factor = 1};
}

static cd_schedule plan(const char *config_text, cd_run_length length)
{
    cd_schedule_request request = request_for(config_text);
    request.length = length;
    return cd_plan_schedule(&request, &silent);
}

static cd_schedule resume(const cd_schedule *saved, int64_t steps_taken, cd_run_length length)
{
    cd_schedule_request request = {
        .config = saved->config,
        .length = length,
        .steps_per_epoch = PER_EPOCH,
        .batch_size = 4,
        .ranks = 1,
        .resumed = saved,
        .steps_taken = steps_taken,
    };
    return cd_plan_schedule(&request, &silent);
}

#define assert_near(actual, expected) assert_true(fabs((actual) - (expected)) <= 1e-12)

static void the_options_set_the_length_before_the_config(void **state)
{
    (void)state;
    const char *text = "{\"schedule\": {\"epochs\": 7}}";
    assert_int_equal(plan(text, (cd_run_length){0}).steps, 70);
    assert_int_equal(plan(text, (cd_run_length){.epochs = 3}).steps, 30);
    assert_int_equal(plan(text, (cd_run_length){.steps = 25, .epochs = 3}).steps, 25);
    assert_int_equal(plan(text, (cd_run_length){.minutes = 1}).most_steps, 0);
}

static void the_presets_drop_the_rate_at_the_same_shares_of_any_length(void **state)
{
    (void)state;
    cd_schedule schedule = plan("{\"schedule\": {\"preset\": \"2x\", \"warmup\": 0}}", (cd_run_length){0});
    assert_int_equal(schedule.steps, 24 * PER_EPOCH);
    assert_near(cd_learning_rate(&schedule, 1), schedule.rate);
    assert_near(cd_learning_rate(&schedule, 16 * PER_EPOCH), schedule.rate);
    assert_near(cd_learning_rate(&schedule, 16 * PER_EPOCH + 1), schedule.rate / 10);
    assert_near(cd_learning_rate(&schedule, 22 * PER_EPOCH + 1), schedule.rate / 100);
    schedule = plan("{\"schedule\": {\"preset\": \"1x\", \"gamma\": 0.5}}", (cd_run_length){.steps = 1200});
    assert_near(cd_learning_rate(&schedule, 1), schedule.rate / 1000);
    assert_near(cd_learning_rate(&schedule, 800), schedule.rate);
    assert_near(cd_learning_rate(&schedule, 801), schedule.rate / 2);
}

static void the_default_length_is_whole_epochs_of_the_usual_work(void **state)
{
    (void)state;
    cd_schedule_request request = request_for("{}");
    request.steps_per_epoch = 7;
    assert_int_equal(cd_plan_schedule(&request, &silent).steps, 2506);
    request.usual_batch_size = 4;
    request.batch_size = 40;
    assert_int_equal(cd_plan_schedule(&request, &silent).steps, 252);
    request.steps_per_epoch = 1000;
    assert_int_equal(cd_plan_schedule(&request, &silent).steps, 12000);
}

static void the_rate_follows_the_images_in_a_step(void **state)
{
    (void)state;
    const struct {
        const char *config;
        double option, expected;
    } cases[] = {
        {.config = "{}", .expected = 0.004},
        {.config = "{\"optimizer\": {\"type\": \"SGD\"}}", .expected = 0.04},
        {.config = "{\"optimizer\": {\"lr\": 0.5}}", .expected = 0.5},
        {.config = "{}", .option = 0.25, .expected = 0.25},
        {.config = "{}", .option = -1, .expected = 0},
    };
    for (size_t i = 0; i < CP_COUNT(cases); i++) {
        cd_schedule_request request = request_for(cases[i].config);
        request.batch_size = 8;
        request.ranks = 2;
        request.learning_rate = cases[i].option;
        assert_near(cd_plan_schedule(&request, &silent).rate, cases[i].expected);
    }
}

static void the_rate_warms_up_holds_and_decays(void **state)
{
    (void)state;
    cd_schedule schedule = plan("{\"optimizer\": {\"lr\": 2}}", (cd_run_length){.steps = 1000});
    assert_near(cd_learning_rate(&schedule, 1), 0.02);
    assert_near(cd_learning_rate(&schedule, 50), 1);
    assert_near(cd_learning_rate(&schedule, 100), 2);
    assert_near(cd_learning_rate(&schedule, 501), 2);
    assert_near(cd_learning_rate(&schedule, 751), 1.05); /* half way from 2 down to 0.1 */
    for (int step = 502; step <= 1000; step++)
        assert_true(cd_learning_rate(&schedule, step) < cd_learning_rate(&schedule, step - 1));
    assert_true(fabs(cd_learning_rate(&schedule, 1000) - 0.1) < 1e-4);
}

static void the_ema_starts_as_a_copy_and_ends_at_its_momentum(void **state)
{
    (void)state;
    cd_schedule schedule = plan("{}", (cd_run_length){.steps = 1200});
    assert_near(cd_ema_momentum(&schedule, 1), 1);
    assert_near(cd_ema_momentum(&schedule, 101), 0.025 + 0.975 / exp(1));
    assert_true(fabs(cd_ema_momentum(&schedule, 1200) - 0.025) < 1e-5);
    schedule = plan("{\"schedule\": {\"ema_momentum\": 0.5}}", (cd_run_length){.steps = 100000});
    assert_near(cd_ema_momentum(&schedule, 2001), 0.5 + 0.5 / exp(1));
}

static void norms_freeze_late_or_from_the_start(void **state)
{
    (void)state;
    const char *late = "{\"schedule\": {\"freeze_norms_from\": 0.5}}";
    cd_schedule schedule = plan(late, (cd_run_length){.steps = 1000});
    assert_false(cd_norms_frozen_after(&schedule, 499));
    assert_true(cd_norms_frozen_after(&schedule, 500));
    schedule = plan(late, (cd_run_length){.steps = 120});
    assert_false(cd_norms_frozen_after(&schedule, 99));
    assert_true(cd_norms_frozen_after(&schedule, 100));
    schedule = plan("{\"schedule\": {\"freeze_norms_from\": 0}}", (cd_run_length){.steps = 120});
    assert_true(cd_norms_frozen_after(&schedule, 0));
}

static void the_rate_warms_up_again_once_norms_freeze(void **state)
{
    (void)state;
    cd_run_length length = {.steps = 1000};
    cd_schedule schedule =
        plan("{\"schedule\": {\"freeze_norms_from\": 0.25}, \"optimizer\": {\"lr\": 1}}", length);
    assert_near(cd_learning_rate(&schedule, 250), 1);
    assert_near(cd_learning_rate(&schedule, 251), 0.01);
    assert_near(cd_learning_rate(&schedule, 300), 0.5);
    assert_near(cd_learning_rate(&schedule, 350), 1);
    schedule =
        plan("{\"schedule\": {\"freeze_norms_from\": 0, \"warmup\": 0}, \"optimizer\": {\"lr\": 1}}", length);
    assert_near(cd_learning_rate(&schedule, 1), 1);
}

static void stage_2_takes_its_epochs_or_a_fifteenth(void **state)
{
    (void)state;
    const char *three_epochs = "{\"stage2\": {\"pipeline\": [], \"epochs\": 3}}";
    assert_int_equal(plan("{\"stage2\": []}", (cd_run_length){.epochs = 300}).stage1_steps, 2800);
    assert_int_equal(plan(three_epochs, (cd_run_length){.epochs = 3}).stage1_steps, 28);
    cd_schedule schedule = plan(three_epochs, (cd_run_length){.epochs = 10});
    assert_int_equal(cd_stage_after(&schedule, 69), 0);
    assert_int_equal(cd_stage_after(&schedule, 70), 1);
    schedule = plan("{}", (cd_run_length){.epochs = 10});
    assert_int_equal(cd_stage_after(&schedule, 99), 0);
}

static void a_resumed_run_keeps_what_is_not_asked_anew(void **state)
{
    (void)state;
    cd_schedule saved =
        plan("{\"stage2\": [], \"schedule\": {\"epochs\": 5}}", (cd_run_length){.epochs = 30});
    saved.rate = 0.125;
    saved.stage1_steps = 123;
    cd_schedule same = resume(&saved, 50, (cd_run_length){0});
    assert_int_equal(same.steps, 300);
    assert_int_equal(same.stage1_steps, 123);
    assert_near(same.rate, 0.125);
    cd_schedule longer = resume(&saved, 50, (cd_run_length){.epochs = 60});
    assert_int_equal(longer.steps, 600);
    assert_int_equal(longer.stage1_steps, 560);
    saved.minutes = 1;
    assert_int_equal(resume(&saved, 300, (cd_run_length){0}).steps, 300);
    assert_int_equal(resume(&saved, 300, (cd_run_length){.minutes = 2}).steps, 301);
}

static void validations_are_about_ten_and_100_steps_apart(void **state)
{
    (void)state;
    assert_int_equal(plan("{}", (cd_run_length){.epochs = 300}).milestone_steps, 300);
    assert_int_equal(plan("{\"schedule\": {\"val_interval\": 2}}", (cd_run_length){0}).milestone_steps, 20);
    cd_schedule schedule = plan("{}", (cd_run_length){.steps = 250});
    for (int step = 1; step <= 250; step++)
        assert_int_equal(cd_at_milestone(&(cd_pace){0}, &schedule, step, 0, &CD_ALONE),
                         step == 100 || step == 200 || step == 250);
}

typedef struct {
    double seconds, milestone_seconds, last_rate, last_share;
    int64_t steps, switch_fixed_at;
    int milestones, whole_validations;
} outcome;

/* The first step is slow, and after 300 seconds the steps take `late_seconds` instead of 0.1. */
static outcome run_timed(cd_schedule *schedule, double late_seconds, double validation_seconds)
{
    cd_pace pace = {.work = {.fixed = 10, .validation = 20 * validation_seconds},
                    .least_share = 0.002,
                    .draws_curve = true};
    outcome run = {0};
    while (run.steps < schedule->steps) {
        double usual = run.seconds < 300 ? 0.1 : late_seconds;
        double seconds = run.steps ? usual : 5;
        run.steps++;
        run.seconds += seconds;
        run.last_rate = cd_learning_rate(schedule, run.steps);
        if (cd_keep_pace(&pace, schedule, run.steps, seconds, run.seconds, &CD_ALONE)) {
            assert_int_equal(run.switch_fixed_at, 0);
            run.switch_fixed_at = run.steps;
        }
        if (cd_at_milestone(&pace, schedule, run.steps, run.seconds, &CD_ALONE)) {
            cd_milestone_cost cost = {.fixed = 1, .validation = validation_seconds};
            run.last_share = cd_validation_share(&pace, schedule, run.steps);
            run.milestone_seconds += cost.fixed + run.last_share * cost.validation;
            run.seconds += cost.fixed + run.last_share * cost.validation;
            cd_time_milestone(&pace, run.seconds, cost);
            run.whole_validations += run.last_share == 1;
            run.milestones++;
        }
    }
    return run;
}

static void a_timed_run_ends_on_time_at_any_speed(void **state)
{
    (void)state;
    const double late_seconds[] = {0.1, 0.02, 0.5};
    for (size_t i = 0; i < CP_COUNT(late_seconds); i++) {
        cd_schedule schedule = plan("{\"stage2\": []}", (cd_run_length){.minutes = 10});
        outcome run = run_timed(&schedule, late_seconds[i], 1);
        assert_true(run.seconds > 597 && run.seconds <= 600);
        assert_true(run.last_rate < 0.051 * schedule.rate);
        assert_in_range(run.milestones, 9, 10);
        assert_int_equal(run.whole_validations, run.milestones);
        assert_int_equal(schedule.stage1_steps, run.switch_fixed_at + 2);
        assert_in_range(100 * schedule.stage1_steps / run.steps, 92, 94);
    }
}

static void slow_validations_score_a_part_until_the_last(void **state)
{
    (void)state;
    for (int seconds = 15; seconds <= 120; seconds *= 2) {
        cd_schedule schedule = plan("{}", (cd_run_length){.minutes = 10});
        outcome run = run_timed(&schedule, 0.1, seconds);
        assert_in_range(run.milestones, 5, 10);
        assert_int_equal(run.whole_validations, 1);
        assert_true(run.last_share == 1);
        assert_true(run.milestone_seconds <= fmax(62, 32 + seconds));
        assert_true(run.seconds > 599 - 0.11 * seconds && run.seconds <= 600);
    }
}

static void a_timed_run_keeps_to_its_most_steps(void **state)
{
    (void)state;
    cd_schedule schedule = plan("{}", (cd_run_length){.steps = 40, .minutes = 10});
    assert_int_equal(run_timed(&schedule, 0.1, 1).steps, 40);
}

static void the_loss_scale_halves_on_overflow_and_doubles_when_calm(void **state)
{
    (void)state;
    cd_loss_scale scaling = {0};
    assert_true(cd_next_loss_scale(&scaling, 0) == 65536);
    assert_true(cd_lower_loss_scale(&scaling, 10));
    assert_true(cd_next_loss_scale(&scaling, 2009) == 32768);
    assert_true(cd_next_loss_scale(&scaling, 2010) == 65536);
    int halvings = 0;
    while (halvings < 100 && cd_lower_loss_scale(&scaling, 2010))
        halvings++;
    assert_int_equal(halvings, 27);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_options_set_the_length_before_the_config),
        cmocka_unit_test(the_presets_drop_the_rate_at_the_same_shares_of_any_length),
        cmocka_unit_test(the_default_length_is_whole_epochs_of_the_usual_work),
        cmocka_unit_test(the_rate_follows_the_images_in_a_step),
        cmocka_unit_test(the_rate_warms_up_holds_and_decays),
        cmocka_unit_test(the_ema_starts_as_a_copy_and_ends_at_its_momentum),
        cmocka_unit_test(norms_freeze_late_or_from_the_start),
        cmocka_unit_test(the_rate_warms_up_again_once_norms_freeze),
        cmocka_unit_test(stage_2_takes_its_epochs_or_a_fifteenth),
        cmocka_unit_test(a_resumed_run_keeps_what_is_not_asked_anew),
        cmocka_unit_test(validations_are_about_ten_and_100_steps_apart),
        cmocka_unit_test(a_timed_run_ends_on_time_at_any_speed),
        cmocka_unit_test(slow_validations_score_a_part_until_the_last),
        cmocka_unit_test(a_timed_run_keeps_to_its_most_steps),
        cmocka_unit_test(the_loss_scale_halves_on_overflow_and_doubles_when_calm),
    };
    return cmocka_run_group_tests(tests, NULL, free_config);
}
