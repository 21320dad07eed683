/* Chooses the fastest rung that fits the memory of every rank. */
#ifndef CD_MODEL_TRAIN_MEMORY_PLAN_H
#define CD_MODEL_TRAIN_MEMORY_PLAN_H

#include "model/train/workload.h"

/* It points into itself, so must not move. */
typedef struct {
    cd_workload workload; /* the caller sets this, and zeroes the rest */

    cd_ladder ladder;
    int taken; /* 0 if no rung fits */
    bool fits;
    cd_device_choice device; /* of that rung */
    cd_memory_plan plan;
} cd_planner;

static inline const cd_rung *cd_taken_rung(const cd_planner *planner)
{
    return &planner->ladder.rungs[planner->taken];
}

/* Every rank must call it. A resumed run keeps its rung, named by `saved`, if that still fits; otherwise pass
 * NULL. `engine` starts as zeros and is left planned. Free it whatever happens. */
cp_status cd_choose_rung(cd_planner *planner, const char *saved, cd_engine *engine, cd_events *events,
                         cp_error *error);

/* What the plan leaves for an image cache: up to the budget or half the free memory, and at most 256 MiB. */
size_t cd_room_for_cache(const cd_planner *planner);
void cd_add_cache_to_plan(cd_planner *planner, size_t bytes);

/* Refuses if no rung fits, with the least that any would need. */
cp_status cd_require_fit(const cd_planner *planner, cp_error *error);

/* Every rank must call it. If the memory has gone since it was planned, it takes a lower rung. */
cp_status cd_open_engine(cd_planner *planner, cd_engine *engine, cd_events *events, cp_error *error);

#endif
