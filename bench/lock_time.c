/* Preloaded into a program, it adds up the time for which threads hold mutexes, and writes the seconds to the
 * file that LOCK_TIME names. Time is each thread's own, so being preempted does not count. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))

static int (*real_lock)(pthread_mutex_t *), (*real_unlock)(pthread_mutex_t *);
static int (*real_wait)(pthread_cond_t *, pthread_mutex_t *);
static atomic_llong held;
static _Thread_local long long since;

static long long nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((constructor)) static void start(void)
{
    *(void **)&real_lock = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    *(void **)&real_unlock = dlsym(RTLD_NEXT, "pthread_mutex_unlock");
    *(void **)&real_wait = dlsym(RTLD_NEXT, "pthread_cond_wait");
}

__attribute__((destructor)) static void finish(void)
{
    const char *path = getenv("LOCK_TIME");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%f\n", (double)held / 1e9);
        fclose(file);
    }
}

EXPORTED int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    int result = real_lock(mutex);
    since = nanoseconds();
    return result;
}

EXPORTED int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    held += nanoseconds() - since;
    return real_unlock(mutex);
}

EXPORTED int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    held += nanoseconds() - since;
    int result = real_wait(cond, mutex);
    since = nanoseconds();
    return result;
}
