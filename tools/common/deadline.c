#include "common/deadline.h"

#include <stdatomic.h>
#include <time.h>

#include "base/cpu.h"

/* Seconds for the command to stop by itself, and then for its staged set to be removed. */
#define TIME_TO_STOP 0.9
#define TIME_TO_DISCARD 0.6

/* There is one, as there is one set of signal handlers. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool running, lifted;
    const cp_staging *staging;
    atomic_bool discarded;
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

static void *discard(void *unused)
{
    cp_staging_discard(deadline.staging);
    deadline.discarded = true;
    return unused;
}

/* A set of very many files takes long to remove. The next run clears whatever is left. */
static void discard_for_a_while(void)
{
    const struct timespec pause = {.tv_nsec = 10000000};
    pthread_t thread;
    if (!cp_thread_start(&thread, discard, NULL))
        return;
    pthread_detach(thread);
    for (double start = cp_seconds(); !deadline.discarded && cp_seconds() - start < TIME_TO_DISCARD;)
        nanosleep(&pause, NULL);
}

static void *watch(void *unused)
{
    pthread_mutex_lock(&deadline.lock);
    while (!deadline.lifted && !deadline.interrupted())
        wait_a_moment();
    double signalled = cp_seconds();
    while (!deadline.lifted && cp_seconds() - signalled < TIME_TO_STOP)
        wait_a_moment();
    if (!deadline.lifted) {
        if (deadline.staging)
            discard_for_a_while();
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
