/* Lets work whose threads stay long in one task hear promptly that it is to stop. */
#ifndef CP_BASE_WATCH_H
#define CP_BASE_WATCH_H

#include "base/threads.h"

/* Any thread may report to `progress`, as often as it likes. A report with `done` of 0 only asks. */
typedef cp_status (*cp_watched_work)(void *context, const cp_progress *progress, cp_error *error);

/* Runs the work on a thread of its own, while this one keeps reporting to `progress`, which may be NULL. */
cp_status cp_run_watched(cp_watched_work work, void *context, const cp_progress *progress, const char *what,
                         cp_error *error);

#endif
