#include "model/runtime/threads.h"

#include <omp.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "base/numbers.h"
#include "base/threads.h"

cd_affinity cd_widen_affinity(void)
{
    cd_affinity before = {0};
    if (!omp_get_num_places() || sched_getaffinity(0, sizeof before.cores, &before.cores) != 0)
        return before;
    cpu_set_t all = before.cores;
    for (int place = 0; place < omp_get_num_places(); place++) {
        int cores[CPU_SETSIZE];
        int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, cores);
        for (int i = 0; i < count; i++)
            CPU_SET((size_t)cores[i], &all);
    }
    before.widened = sched_setaffinity(0, sizeof all, &all) == 0;
    return before;
}

void cd_restore_affinity(const cd_affinity *before)
{
    if (before->widened)
        sched_setaffinity(0, sizeof before->cores, &before->cores);
}

static int share_of_cores(const cd_ranks *world)
{
    int cores = cp_cpu_count();
    int quota = cp_cpu_quota();
    if (world->local_size > 1)
        cores = CP_MIN(cores, world->own_cores);
    if (quota)
        cores = CP_MIN(cores, quota / world->local_size);
    return CP_MAX(cores, 1);
}

int cd_thread_count(int requested, const cd_ranks *world)
{
    if (omp_get_active_level() >= omp_get_max_active_levels())
        return 1;
    if (requested <= 0)
        requested = getenv("OMP_NUM_THREADS") ? omp_get_max_threads() : share_of_cores(world);
    return CP_MIN(cp_thread_count(requested), omp_get_thread_limit());
}
