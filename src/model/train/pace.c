#include "model/train/pace.h"

enum { MOST_VALIDATIONS = 10, TRAINING_PER_VALIDATION = 20, STEPS_IN_THE_MEAN = 100 };

/* Until one is timed: two steps for saving, and predicting a pixel takes under half the time of training on
 * it. */
static double milestone_seconds(const cd_pace *pace)
{
    if (pace->milestone_seconds > 0)
        return pace->milestone_seconds;
    return pace->step_seconds * (2 + 0.5 * pace->milestone_work);
}

static double seconds_between_milestones(const cd_pace *pace, const cd_schedule *schedule)
{
    double milestone = milestone_seconds(pace);
    if (schedule->milestone_steps)
        return milestone + pace->step_seconds * (double)schedule->milestone_steps;
    return fmax(60 * schedule->minutes / MOST_VALIDATIONS, TRAINING_PER_VALIDATION * milestone);
}

/* The first step also builds the convolutions, so the second replaces it. */
static void time_step(cd_pace *pace, double seconds)
{
    pace->step_seconds += (seconds - pace->step_seconds) / CP_MAX(pace->timed_steps, 1);
    pace->timed_steps = CP_MIN(pace->timed_steps + 1, STEPS_IN_THE_MEAN);
}

static int steps_that_fit(const cd_pace *pace, const cd_schedule *schedule, double now)
{
    double end = 60 * schedule->minutes;
    double milestones =
        fmax(round((end - pace->last_milestone) / seconds_between_milestones(pace, schedule)), 1);
    double margin = 0.1 * milestone_seconds(pace) + pace->step_seconds;
    double steps = (end - now - margin - milestones * milestone_seconds(pace)) / pace->step_seconds;
    /* The slow first step is no reason to stop while there is time left. */
    int least = pace->timed_steps == 1 && now < end;
    return (int)CP_CLAMP(steps, least, INT32_MAX);
}

/* The switch is fixed two steps ahead, since a GPU fetches its next batch early. */
static bool move_switch(cd_schedule *schedule, int64_t steps_taken)
{
    int64_t soonest = steps_taken + 2;
    if (!schedule->config->stage2_pipeline || schedule->stage1_steps < soonest)
        return false;
    schedule->stage1_steps = CP_MAX(cd_stage1_steps_for(schedule), soonest);
    return schedule->stage1_steps == soonest;
}

bool cd_keep_pace(cd_pace *pace, cd_schedule *schedule, int64_t steps_taken, double step_seconds, double now,
                  const cd_ranks *world)
{
    if (schedule->minutes == 0)
        return false;
    time_step(pace, step_seconds);
    int fewest_of_any_rank = -cd_all_reduce_max(world, -steps_that_fit(pace, schedule, now));
    schedule->steps = steps_taken + fewest_of_any_rank;
    if (schedule->most_steps)
        schedule->steps = CP_MAX(CP_MIN(schedule->steps, schedule->most_steps), steps_taken);
    return pace->timed_steps > 1 && move_switch(schedule, steps_taken);
}

void cd_time_milestone(cd_pace *pace, double start, double end)
{
    pace->last_milestone = end;
    pace->milestone_seconds = end - start;
}

bool cd_at_milestone(const cd_pace *pace, const cd_schedule *schedule, int64_t steps_taken, double now,
                     const cd_ranks *world)
{
    if (steps_taken == schedule->steps)
        return true;
    if (schedule->milestone_steps)
        return steps_taken % schedule->milestone_steps == 0;
    double between = seconds_between_milestones(pace, schedule);
    bool due = now - pace->last_milestone >= between;
    bool near_end = 60 * schedule->minutes - now <= between / 2;
    return cd_all_reduce_max(world, due && !near_end);
}
