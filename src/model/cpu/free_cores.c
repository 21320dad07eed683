#include "model/cpu/free_cores.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/numbers.h"

/* A process that competes with one of our threads gets half a core, so that must count as a whole one. */
#define TOLERATED_LOAD 0.3

/* The interval for one core. The kernel counts in 10 ms ticks, so the error grows with sqrt(cores). */
#define MEASURING_SECONDS 0.15

double cd_busy_seconds(FILE *stat, const cpu_set_t *cores)
{
    enum { USER, NICE, SYSTEM, FIELDS };
    double ticks = 0;
    char line[256];
    while (fgets(line, sizeof line, stat) && strncmp(line, "cpu", 3) == 0) {
        char *at = line + 3;
        if (!isdigit((unsigned char)*at) || !CPU_ISSET(strtoul(at, &at, 10), cores))
            continue;
        for (int field = USER; field < FIELDS; field++)
            ticks += (double)strtoull(at, &at, 10);
    }
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

/* Without /proc/stat the result only falls over time, so all cores count as free. */
static double others_seconds(const cpu_set_t *cores)
{
    double busy = 0;
    FILE *stat = fopen("/proc/stat", "re");
    if (stat) {
        busy = cd_busy_seconds(stat, cores);
        fclose(stat);
    }
    struct timespec own;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own);
    return busy - ((double)own.tv_sec + (double)own.tv_nsec * 1e-9);
}

cd_core_watch cd_watch_cores(void)
{
    cd_core_watch watch = {.since = cp_seconds(), .free = CPU_SETSIZE};
    if (sched_getaffinity(0, sizeof watch.cores, &watch.cores) == 0)
        watch.free = CPU_COUNT(&watch.cores);
    watch.others_seconds = others_seconds(&watch.cores);
    return watch;
}

int cd_cores_left_by(double load, int cores)
{
    return (int)CP_CLAMP(cores - ceil(load - TOLERATED_LOAD), 1, cores);
}

int cd_free_cores(cd_core_watch *watch)
{
    double now = cp_seconds();
    int cores = CPU_COUNT(&watch->cores);
    if (cores <= 1 || now - watch->since < MEASURING_SECONDS * sqrt(cores))
        return watch->free;
    double others = others_seconds(&watch->cores);
    watch->free = cd_cores_left_by((others - watch->others_seconds) / (now - watch->since), cores);
    watch->since = now;
    watch->others_seconds = others;
    return watch->free;
}
