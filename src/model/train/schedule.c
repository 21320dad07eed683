#include "model/train/schedule.h"

#include "model/config/recipe.h"

enum { FEWEST_EPOCHS = 12 };
enum { USUAL_VALIDATIONS = 10, FEWEST_STEPS_BETWEEN_VALIDATIONS = 100 };
enum { STAGE2_DIVISOR = 15 }; /* stage 2 takes a fifteenth of the run, as MMDetection's 20 epochs of 300 */
enum { STEPS_BEFORE_FREEZING = 100, FROZEN_WARM_UP_STEPS = 100 };

static int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static int64_t epochs_of(const cd_schedule *schedule)
{
    return divide_up(schedule->steps, schedule->steps_per_epoch);
}

/* ---- Planning ---- */

static int64_t steps_of(cd_run_length length, int64_t steps_per_epoch)
{
    return length.steps ? length.steps : length.epochs * steps_per_epoch;
}

static void choose_length(cd_schedule *schedule, const cd_schedule_request *request)
{
    int64_t per_epoch = schedule->steps_per_epoch;
    bool asked = cd_length_is_given(request->length);
    /* A timed run that has finished and gets more time needs one more step, from which to measure its pace.
     */
    if (request->resumed && request->length.minutes > schedule->minutes)
        schedule->steps = CP_MAX(schedule->steps, request->steps_taken + 1);
    if (asked || !request->resumed) {
        cd_run_length length = asked ? request->length : request->config->schedule.length;
        schedule->minutes = length.minutes;
        schedule->most_steps = steps_of(length, per_epoch);
    }
    bool follows_saved_pace = request->resumed && schedule->minutes > 0;
    if (schedule->most_steps && !follows_saved_pace)
        schedule->steps = schedule->most_steps;
    if (!schedule->steps) {
        int64_t usual =
            cd_steps_of_equal_work(CD_AMPLE_STEPS, request->usual_batch_size, request->batch_size);
        schedule->steps = CP_MAX(divide_up(usual, per_epoch), FEWEST_EPOCHS) * per_epoch;
    }
}

/* 0 if the run is no longer than the epochs of stage 2. */
static int64_t steps_before_stage2_epochs(const cd_schedule *schedule)
{
    int64_t epochs = epochs_of(schedule);
    int64_t given = schedule->config->stage2_epochs;
    int64_t stage2_epochs = given ? given : divide_up(epochs, STAGE2_DIVISOR);
    return CP_MAX(epochs - stage2_epochs, 0) * schedule->steps_per_epoch;
}

/* A run that is too short to switch between epochs switches between steps. */
int64_t cd_stage1_steps_for(const cd_schedule *schedule)
{
    int64_t whole_epochs = steps_before_stage2_epochs(schedule);
    if (whole_epochs)
        return whole_epochs;
    return CP_MAX(schedule->steps - divide_up(schedule->steps, STAGE2_DIVISOR), 1);
}

/* A resumed run switches where it was going to, unless its length has changed. */
static void split_stages(cd_schedule *schedule, const cd_schedule *resumed, cd_events *events)
{
    bool still_timed = resumed && resumed->minutes > 0 && schedule->minutes > 0;
    if (still_timed || (resumed && schedule->steps == resumed->steps)) {
        if (schedule->stage1_steps == CD_NONE)
            schedule->stage1_steps = steps_before_stage2_epochs(schedule);
        return;
    }
    schedule->stage1_steps = cd_stage1_steps_for(schedule);
    if (schedule->config->stage2_pipeline && schedule->minutes == 0 && !steps_before_stage2_epochs(schedule))
        cd_note(events,
                "the run is too short for the epochs of stage2, so that takes only its last %lld steps",
                (long long)(schedule->steps - schedule->stage1_steps));
}

static int64_t choose_milestone_steps(const cd_schedule *schedule)
{
    int64_t epochs = schedule->config->schedule.val_interval;
    if (!epochs && schedule->minutes == 0)
        epochs = CP_MAX(divide_up(epochs_of(schedule), USUAL_VALIDATIONS),
                        divide_up(FEWEST_STEPS_BETWEEN_VALIDATIONS, schedule->steps_per_epoch));
    return epochs * schedule->steps_per_epoch;
}

/* The config's rate follows the images in a step: linearly for SGD, and by the square root for AdamW. */
static double choose_rate(const cd_schedule_request *request)
{
    if (request->learning_rate != 0)
        return CP_MAX(request->learning_rate, 0);
    if (request->resumed)
        return request->resumed->rate;
    const cd_optimizer_config *optimizer = &request->config->optimizer;
    double rate = optimizer->rate * (optimizer->rate_is_default ? request->rate_factor : 1);
    if (!optimizer->base_batch_size)
        return rate;
    double growth = (double)request->batch_size * request->ranks / optimizer->base_batch_size;
    return rate * (optimizer->sgd ? growth : sqrt(growth));
}

cd_schedule cd_plan_schedule(const cd_schedule_request *request, cd_events *events)
{
    const cd_schedule *resumed = request->resumed;
    cd_schedule schedule = resumed ? *resumed : (cd_schedule){0};
    schedule.config = request->config;
    schedule.steps_per_epoch = request->steps_per_epoch;
    choose_length(&schedule, request);
    split_stages(&schedule, resumed, events);
    schedule.milestone_steps = choose_milestone_steps(&schedule);
    schedule.rate = choose_rate(request);
    if (resumed && schedule.minutes == 0 && schedule.steps != resumed->steps)
        cd_note(events, "the run now has %lld steps instead of %lld", (long long)schedule.steps,
                (long long)resumed->steps);
    if (resumed && schedule.rate != resumed->rate)
        cd_note(events, "the run now has a learning rate of %g instead of %g", schedule.rate, resumed->rate);
    return schedule;
}

/* ---- One step ---- */

/* Unless they are frozen from the start, the running statistics first need some batches to be of any use. */
static double steps_before_freezing(const cd_schedule *schedule)
{
    double from = schedule->config->schedule.freeze_from;
    return from > 0 ? fmax(ceil(from * (double)schedule->steps), STEPS_BEFORE_FREEZING) : 0;
}

/* Linear. One that is given in steps is MMEngine's LinearLR. */
static double warm_up_factor(const cd_schedule_config *config, double steps, int64_t step)
{
    if (!config->warm_up_steps)
        return config->warm_up > 0 ? fmin((double)step / (config->warm_up * steps), 1) : 1;
    if (step >= config->warm_up_steps)
        return 1;
    double done = (double)(step - 1) / (double)(config->warm_up_steps - 1);
    return config->warm_up_ratio + (1 - config->warm_up_ratio) * done;
}

/* Constant, and from `cosine_from` a cosine decay to `final_ratio`. */
static double cosine_factor(const cd_schedule_config *config, double steps, int64_t step)
{
    double past_start = (double)(step - 1) / steps - config->cosine_from;
    double phase = past_start > 0 ? past_start / (1 - config->cosine_from) : 0;
    return config->final_ratio + (1 - config->final_ratio) * (1 + cos(CP_PI * phase)) / 2;
}

static double drop_factor(const cd_schedule_config *config, double steps, int64_t step)
{
    double factor = 1;
    for (int i = 0; i < config->drop_count; i++)
        if ((double)step > round(config->drops[i] * steps))
            factor *= config->drop_factor;
    return factor;
}

/* Frozen norms no longer cancel shifts of their inputs, so the gradients grow severalfold at once. Until
 * AdamW's second moments have followed, its steps are too long by as much, and can wreck the model. */
static double frozen_warm_up_factor(const cd_schedule *schedule, int64_t step)
{
    if (schedule->config->schedule.freeze_from == 0 || !cd_norms_frozen_after(schedule, step - 1))
        return 1;
    return fmin(((double)step - steps_before_freezing(schedule)) / FROZEN_WARM_UP_STEPS, 1);
}

double cd_learning_rate(const cd_schedule *schedule, int64_t step)
{
    const cd_schedule_config *config = &schedule->config->schedule;
    double steps = (double)schedule->steps;
    double decayed = (config->drop_count ? drop_factor : cosine_factor)(config, steps, step);
    double warming = warm_up_factor(config, steps, step) * frozen_warm_up_factor(schedule, step);
    return schedule->rate * (warming * decayed);
}

/* MMDetection's ExpMomentumEMA: 1 at the first step, decaying exponentially to the final momentum. */
double cd_ema_momentum(const cd_schedule *schedule, int64_t step)
{
    double given = schedule->config->schedule.ema_momentum;
    double final = given > 0 ? given : cd_default_ema_momentum(schedule->steps);
    double time_constant = CP_MIN((double)schedule->steps / 12, 2000);
    return final + (1 - final) * exp((double)(1 - step) / time_constant);
}

int cd_stage_after(const cd_schedule *schedule, int64_t steps_taken)
{
    return schedule->config->stage2_pipeline && steps_taken >= schedule->stage1_steps;
}

bool cd_norms_frozen_after(const cd_schedule *schedule, int64_t steps_taken)
{
    return (double)steps_taken >= steps_before_freezing(schedule);
}
