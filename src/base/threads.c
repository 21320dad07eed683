#include "base/threads.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"

int cp_thread_count(int requested)
{
    int count = requested > 0 ? requested : cp_cpu_count();
    return CP_MIN(count, CP_MAX_THREADS);
}

bool cp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, CP_STACK_BYTES);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

cp_status cp_progress_report(const cp_progress *progress, const char *what, size_t done, size_t total,
                             cp_error *error)
{
    if (progress && progress->report && !progress->report(progress->user, what, done, total))
        return cp_fail(error, CP_STOPPED, "interrupted");
    return CP_OK;
}

cp_status cp_progress_poll(const cp_progress *progress, cp_error *error)
{
    if (progress && progress->stopped && progress->stopped())
        return cp_fail(error, CP_STOPPED, "interrupted");
    return CP_OK;
}

typedef struct {
    const cp_tasks *tasks;
    atomic_size_t next, done;
    atomic_bool failed;
    cp_error first_error;
} task_queue;

typedef struct {
    task_queue *queue;
    pthread_t handle;
    int index;
} task_thread;

static void *run_tasks(void *argument)
{
    const task_thread *self = argument;
    task_queue *queue = self->queue;
    const cp_tasks *tasks = queue->tasks;
    cp_error error = {0};
    for (size_t task; !queue->failed && (task = queue->next++) < tasks->count;) {
        cp_status status = tasks->run(tasks->context, task, self->index, &error);
        size_t done = ++queue->done;
        if (status == CP_OK && self->index == 0)
            status = cp_progress_report(tasks->progress, tasks->what, done, tasks->count, &error);
        if (status != CP_OK && !atomic_exchange(&queue->failed, true)) {
            queue->first_error = error;
            queue->first_error.status = status;
        }
    }
    return NULL;
}

cp_status cp_tasks_run(const cp_tasks *tasks, cp_error *error)
{
    task_queue queue = {.tasks = tasks};
    size_t wanted = CP_MAX(CP_MIN((size_t)tasks->threads, tasks->count), 1), started = 1;
    task_thread *threads = cp_alloc(wanted, sizeof *threads);
    if (!threads)
        return cp_fail_memory(error, "threads");
    for (size_t i = 0; i < wanted; i++)
        threads[i] = (task_thread){.queue = &queue, .index = (int)i};
    /* If the system refuses a thread, the others do its share. */
    while (started < wanted && cp_thread_start(&threads[started].handle, run_tasks, &threads[started]))
        started++;
    run_tasks(&threads[0]);
    for (size_t i = 1; i < started; i++)
        pthread_join(threads[i].handle, NULL);
    free(threads);
    if (!queue.failed)
        return cp_progress_report(tasks->progress, tasks->what, tasks->count, tasks->count, error);
    if (error)
        *error = queue.first_error;
    return queue.first_error.status;
}
