#include "model/cpu/mask_list.h"

#include <omp.h>

/* A mask's place in the list is known only when its runs have been counted. So many wait in the thread's
 * memory until then, and any more are found a second time. */
enum { HELD_RUNS = 4096 };

/* In whole cache lines. */
static size_t thread_bytes(cd_tensor map)
{
    return cp_size_align(cp_size_add(HELD_RUNS * sizeof(cd_run), cd_logit_grid_bytes(map)), 64);
}

size_t cd_mask_scratch_bytes(const cd_call *call, cd_tensor map)
{
    return cp_size_mul((size_t)call->capacity->threads, thread_bytes(map));
}

cd_mask_work cd_mask_work_of_thread(const cd_device *device, cd_tensor map)
{
    void *memory = (char *)device->scratch + (size_t)omp_get_thread_num() * thread_bytes(map);
    cd_run *held = memory;
    return (cd_mask_work){.held = held, .grid = cd_logit_grid_in(held + HELD_RUNS, map)};
}

void cd_list_mask_runs(const cd_call *call, int number, const cd_mask_frame *frame, const cd_mask_work *work)
{
    const cd_logit_grid *grid = &work->grid;
    int held = 0;
    int x = frame->within.x1;
    for (; x < frame->within.x2 && held + cd_most_runs_in_column(grid->height) <= HELD_RUNS; x++)
        held += cd_column_runs(grid, frame, x, work->held + held);
    int count = held;
    for (int rest = x; rest < frame->within.x2 && count <= CD_MOST_RUNS; rest++)
        count += cd_column_runs(grid, frame, rest, NULL);

    cd_mask_place place = {.count = CP_MIN(count, CD_MOST_RUNS + 1)};
    place.first = __atomic_fetch_add(cd_list_count(call->out), place.count, __ATOMIC_RELAXED);
    cd_mask_places(call->out)[number] = place;
    if (!cd_is_listed(place))
        return;
    cd_run *runs = cd_mask_runs(call->out, call->mask_count) + place.first;
    memcpy(runs, work->held, (size_t)held * sizeof *runs);
    for (int written = held; written < count; x++)
        written += cd_column_runs(grid, frame, x, runs + written);
}
