#include "base/watch.h"

#include <stdatomic.h>
#include <time.h>

typedef struct {
    cp_watched_work work;
    void *context;
    atomic_size_t done, total;
    atomic_bool stop;
    cp_status status;
    cp_error error;
} watch;

static bool relay(void *user, const char *what, size_t done, size_t total)
{
    (void)what;
    watch *w = user;
    if (done) {
        w->total = total;
        w->done = done;
    }
    return !w->stop;
}

static void *run_work(void *argument)
{
    watch *w = argument;
    w->status = w->work(w->context, &(cp_progress){.report = relay, .user = w}, &w->error);
    return NULL;
}

static bool ends_soon(pthread_t thread)
{
    enum { SECOND = 1000000000, WAIT = SECOND / 20 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT) / SECOND;
    until.tv_nsec = (until.tv_nsec + WAIT) % SECOND;
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

cp_status cp_run_watched(cp_watched_work work, void *context, const cp_progress *progress, const char *what,
                         cp_error *error)
{
    watch w = {.work = work, .context = context, .total = 1};
    pthread_t thread;
    if (!progress || !cp_thread_start(&thread, run_work, &w))
        return work(context, NULL, error);
    while (!ends_soon(thread))
        if (cp_progress_report(progress, what, w.done, w.total, NULL) != CP_OK)
            w.stop = true;
    if (w.status == CP_OK)
        return cp_progress_report(progress, what, 1, 1, error);
    if (error)
        *error = w.error;
    return w.status;
}
