#ifndef CP_BASE_THREADS_H
#define CP_BASE_THREADS_H

#include <pthread.h>

#include "base/error.h"

enum { CP_MAX_THREADS = 1024 };

/* Below 2 MiB, so that no system backs a stack with a huge page that the plan has not counted. */
enum { CP_STACK_BYTES = 1536 * 1024 };

/* 0 means all cores. */
int cp_thread_count(int requested);

/* The new thread blocks signals, so that they go to the program's own threads. */
bool cp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

struct cp_staging;

/* Progress callbacks. `report` is called on the thread that started the work, and stops it by returning
 * false. */
typedef struct {
    bool (*report)(void *user, const char *what, size_t done, size_t total);
    void *user;
    bool (*stopped)(void); /* optional; any thread may ask it, between reports */

    /* Optional. Gets a staging when it opens, and NULL before it is published or after it is removed. */
    void (*staging)(const struct cp_staging *staging);
} cp_progress;

/* `progress` may be NULL. */
cp_status cp_progress_report(const cp_progress *progress, const char *what, size_t done, size_t total,
                             cp_error *error);

/* CP_STOPPED if the work is to stop. It is cheap, and any thread may call it. `progress` may be NULL. */
cp_status cp_progress_poll(const cp_progress *progress, cp_error *error);

typedef struct {
    cp_status (*run)(void *context, size_t task, int thread, cp_error *error);
    void *context;
    size_t count;
    int threads; /* `thread` stays below this */
    const cp_progress *progress;
    const char *what;
} cp_tasks;

/* Starts tasks in order, on the caller's thread and others, until all are done or one fails. */
cp_status cp_tasks_run(const cp_tasks *tasks, cp_error *error);

#endif
