#include "base/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"

unsigned cp_cpu_features(void)
{
#if CP_HAVE_AVX2
    if (!getenv("COCOPREP_NO_SIMD") && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))
        return CP_CPU_AVX2;
#endif
    return 0;
}

/* 0 if there is no quota. */
static long quota_cores(void)
{
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return 0;
    char line[64], *rest;
    long cores = 0;
    if (fgets(line, sizeof line, file)) {
        long quota = strtol(line, &rest, 10), period = strtol(rest, NULL, 10);
        if (quota > 0 && period > 0)
            cores = (quota + period - 1) / period;
    }
    fclose(file);
    return cores;
}

int cp_cpu_count(void)
{
    long cores = sysconf(_SC_NPROCESSORS_ONLN), quota = quota_cores();
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
#endif
    return (int)CP_MAX(quota ? CP_MIN(cores, quota) : cores, 1);
}

double cp_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
