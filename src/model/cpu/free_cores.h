/* Watches how many of this process's cores other processes leave free.
 *
 * A step has thousands of barriers. A thread that shares its core with other work holds up all the rest at
 * each of them, whether they spin or sleep, so it is quicker to do without that thread. */
#ifndef CD_MODEL_CPU_FREE_CORES_H
#define CD_MODEL_CPU_FREE_CORES_H

#include <sched.h>
#include <stdio.h>

typedef struct {
    cpu_set_t cores;
    double since;          /* by cp_seconds */
    double others_seconds; /* that other processes had used of the cores by then */
    int free;
} cd_core_watch;

/* Of the calling thread's cores. All count as free at first. */
cd_core_watch cd_watch_cores(void);

/* At least 1. It is cheap, since it measures again only a few times a second. */
int cd_free_cores(cd_core_watch *watch);

/* The time that those cores have worked, from a file like /proc/stat. */
double cd_busy_seconds(FILE *stat, const cpu_set_t *cores);

/* `load` is the mean number of cores that others kept busy. */
int cd_cores_left_by(double load, int cores);

#endif
