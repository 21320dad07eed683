#include "common/deadline.h"

#include <time.h>

#include "base/cpu.h"

/* There is one, as there is one set of signal handlers. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool running, lifted;
    const cp_staging *staging;
    bool (*interrupted)(void);
    void (*end_process)(void *context);
    void *context;
} deadline = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* A signal handler cannot signal a condition, so this looks ten times a second. */
static void wait_a_moment(void)
{
    const long second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += second / 10;
    until.tv_sec += until.tv_nsec / second;
    until.tv_nsec %= second;
    pthread_cond_timedwait(&deadline.changed, &deadline.lock, &until);
}

static void *watch(void *unused)
{
    pthread_mutex_lock(&deadline.lock);
    while (!deadline.lifted && !deadline.interrupted())
        wait_a_moment();
    double signalled = cp_seconds();
    while (!deadline.lifted && cp_seconds() - signalled < 0.9)
        wait_a_moment();
    if (!deadline.lifted) {
        if (deadline.staging)
            cp_staging_discard(deadline.staging);
        deadline.end_process(deadline.context);
    }
    pthread_mutex_unlock(&deadline.lock);
    return unused;
}

void deadline_start(bool (*interrupted)(void), void (*end_process)(void *context), void *context)
{
    deadline.interrupted = interrupted;
    deadline.end_process = end_process;
    deadline.context = context;
    deadline.running = cp_thread_start(&deadline.thread, watch, NULL);
}

void deadline_note_staging(const cp_staging *staging)
{
    pthread_mutex_lock(&deadline.lock);
    deadline.staging = staging;
    deadline.lifted |= !staging;
    pthread_cond_signal(&deadline.changed);
    pthread_mutex_unlock(&deadline.lock);
}

void deadline_cancel(void)
{
    deadline_note_staging(NULL);
    if (deadline.running)
        pthread_join(deadline.thread, NULL);
}
