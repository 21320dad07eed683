/* How long a run is, and when it validates. A timed run fits its steps to the clock again after each one, so
 * a machine that changes its speed still ends on time, with the learning rate down. */
#include "base/cpu.h"
#include "model/config/recipe.h"
#include "model/train/trainer.h"

enum { DEFAULT_STEPS = 2500, FEWEST_EPOCHS = 12 };
enum { MOST_TIMED_VALIDATIONS = 10, TRAINING_PER_VALIDATION = 20, PACE_WINDOW = 100 };

/* 0 if the run is no longer than the second stage. */
static int64_t steps_before_late_epochs(const cd_trainer *trainer)
{
    int64_t per_epoch = trainer->steps_per_epoch, epochs = (trainer->state.steps + per_epoch - 1) / per_epoch;
    int64_t late_epochs = trainer->config.stage2_epochs ? trainer->config.stage2_epochs
                                                        : (epochs + 14) / 15; /* RTMDet's 20 of 300 */
    return CP_MAX(epochs - late_epochs, 0) * per_epoch;
}

/* A run that is too short for the second stage's epochs gives that RTMDet's share of its steps. */
static int64_t find_stage1_steps(const cd_trainer *trainer)
{
    int64_t steps = trainer->state.steps, early = steps_before_late_epochs(trainer);
    return early ? early : CP_MAX(steps - (steps + 14) / 15, 1);
}

/* A resumed run switches where it was going to, unless its length has changed. */
static void split_stages(cd_trainer *trainer, const cd_run_state *before)
{
    cd_run_state *state = &trainer->state;
    bool still_timed = before->minutes > 0 && state->minutes > 0;
    if (trainer->resuming && (still_timed || state->steps == before->steps)) {
        if (state->stage1_steps == CD_NONE)
            state->stage1_steps = steps_before_late_epochs(trainer);
        return;
    }
    state->stage1_steps = find_stage1_steps(trainer);
    if (trainer->loaders[1] && state->minutes == 0 && !steps_before_late_epochs(trainer))
        cd_note(&trainer->events,
                "the run is too short for the epochs of stage2, so that takes only its last %lld steps",
                (long long)(state->steps - state->stage1_steps));
}

/* Options come before a resumed run's own, and those before the config. */
static void choose_length(cd_trainer *trainer)
{
    const cd_train_options *options = &trainer->options;
    const cd_config *config = &trainer->config;
    cd_run_state *state = &trainer->state;
    int64_t per_epoch = trainer->steps_per_epoch,
            asked = options->steps ? options->steps : options->epochs * per_epoch,
            configured = config->steps ? config->steps : config->epochs * per_epoch;
    if (asked || options->minutes > 0) {
        if (trainer->resuming && options->minutes > state->minutes)
            state->steps = CP_MAX(state->steps, state->step + 1);
        state->minutes = options->minutes;
        state->most_steps = asked;
    } else if (!trainer->resuming) {
        state->minutes = config->minutes;
        state->most_steps = configured;
    }
    if (state->most_steps && !(trainer->resuming && state->minutes > 0))
        state->steps = state->most_steps;
    int64_t usual = cd_steps_of_equal_work(DEFAULT_STEPS, trainer->usual_batch_size, state->batch_size);
    if (!state->steps)
        state->steps = CP_MAX((usual + per_epoch - 1) / per_epoch, FEWEST_EPOCHS) * per_epoch;
}

void cd_plan_schedule(cd_trainer *trainer)
{
    const cd_train_options *options = &trainer->options;
    cd_config *config = &trainer->config;
    cd_run_state *state = &trainer->state;
    int64_t per_epoch = trainer->steps_per_epoch = (int64_t)cp_loader_batches_per_epoch(trainer->loaders[0]);
    const cd_run_state before = *state;
    choose_length(trainer);
    split_stages(trainer, &before);
    if (trainer->resuming && state->minutes == 0 && state->steps != before.steps)
        cd_note(&trainer->events, "the run now has %lld steps instead of %lld", (long long)state->steps,
                (long long)before.steps);
    int64_t epochs = (state->steps + per_epoch - 1) / per_epoch;
    if (!config->val_interval && state->minutes == 0)
        config->val_interval =
            (int)CP_MIN(CP_MAX((epochs + 9) / 10, (100 + per_epoch - 1) / per_epoch), INT32_MAX);

    double growth = config->rate_batch ? (double)state->batch_size * state->ranks / config->rate_batch : 1;
    if (options->learning_rate != 0)
        state->rate = CP_MAX(options->learning_rate, 0);
    else if (!trainer->resuming)
        state->rate = config->rate * (config->sgd ? growth : sqrt(growth));
    if (trainer->resuming && state->rate != before.rate)
        cd_note(&trainer->events, "the run now has a learning rate of %g instead of %g", state->rate,
                before.rate);
}

/* ---- Timed runs ---- */

double cd_seconds_spent(const cd_trainer *trainer)
{
    return trainer->state.earlier_seconds + cp_seconds() - trainer->pace.start;
}

/* Until one has been timed, a guess: predicting a pixel takes under half the time of training on it. */
static double milestone_seconds(const cd_trainer *trainer)
{
    if (trainer->pace.milestone_seconds > 0)
        return trainer->pace.milestone_seconds;
    cd_shape batch = trainer->largest;
    double in_a_step = (double)batch.batch * batch.height * batch.width * trainer->world.size;
    const cd_sample_tiles *sample = &trainer->sample;
    double calibrating =
        3.0 * sample->count * sample->shape.height * sample->shape.width * trainer->world.size;
    return trainer->pace.step_seconds * (2 + 0.5 * (trainer->validator.all_pixels + calibrating) / in_a_step);
}

static double seconds_between_milestones(const cd_trainer *trainer)
{
    double milestone = milestone_seconds(trainer);
    if (trainer->config.val_interval)
        return milestone +
               trainer->pace.step_seconds * (double)(trainer->config.val_interval * trainer->steps_per_epoch);
    return fmax(60 * trainer->state.minutes / MOST_TIMED_VALIDATIONS, TRAINING_PER_VALIDATION * milestone);
}

/* The switch is fixed two steps ahead, since a GPU fetches its next batch early. */
static void move_switch(cd_trainer *trainer)
{
    cd_run_state *state = &trainer->state;
    int64_t soonest = state->step + 2;
    if (!trainer->loaders[1] || state->stage1_steps < soonest)
        return;
    state->stage1_steps = CP_MAX(find_stage1_steps(trainer), soonest);
    if (state->stage1_steps == soonest)
        cp_loader_seek(trainer->loaders[1], 0, (uint64_t)soonest);
}

void cd_keep_pace(cd_trainer *trainer, double step_seconds)
{
    cd_run_state *state = &trainer->state;
    cd_pace *pace = &trainer->pace;
    if (state->minutes == 0)
        return;
    /* The first step also builds the convolutions, so the second takes its place. */
    pace->step_seconds += (step_seconds - pace->step_seconds) / CP_CLAMP(pace->steps, 1, PACE_WINDOW);
    pace->steps += pace->steps < PACE_WINDOW;
    double left = 60 * state->minutes - cd_seconds_spent(trainer),
           between = seconds_between_milestones(trainer),
           milestones = fmax(floor((left + cp_seconds() - pace->last_milestone) / between + 0.5), 1),
           spare = 0.1 * milestone_seconds(trainer) + pace->step_seconds,
           steps = (left - spare - milestones * milestone_seconds(trainer)) / pace->step_seconds;
    int least = pace->steps == 1 && left > 0;
    state->steps = state->step - cd_all_reduce_max(&trainer->world, -(int)CP_CLAMP(steps, least, INT32_MAX));
    if (state->most_steps)
        state->steps = CP_MAX(CP_MIN(state->steps, state->most_steps), state->step);
    if (pace->steps > 1)
        move_switch(trainer);
}

bool cd_at_milestone(const cd_trainer *trainer)
{
    const cd_run_state *state = &trainer->state;
    if (state->step == state->steps)
        return true;
    if (trainer->config.val_interval)
        return state->step % (trainer->config.val_interval * trainer->steps_per_epoch) == 0;
    double between = seconds_between_milestones(trainer),
           left = 60 * state->minutes - cd_seconds_spent(trainer);
    return cd_all_reduce_max(&trainer->world,
                             cp_seconds() - trainer->pace.last_milestone >= between && left > between / 2);
}
