/* Several outputs in one folder, made out of sight and then moved into place. */
#ifndef CP_BASE_STAGING_H
#define CP_BASE_STAGING_H

#include "base/files.h"
#include "base/threads.h"

typedef struct cp_staging {
    const char *folder;
    const char *const *names;    /* ended by NULL; the last is the one that marks the set as finished */
    const char *const *inputs;   /* paths that must survive, ended by NULL; may be NULL */
    bool force;                  /* replace those names; nothing else in the folder is ever touched */
    const cp_progress *progress; /* may be NULL */

    /* Optional, for inputs that are too many to list: fails if replacing `path` would harm one. */
    cp_status (*protect)(const void *user, const char *path, cp_error *error);
    const void *protect_user;

    cp_path work; /* write the outputs here */
    int lock;
    bool made_folder;
} cp_staging;

/* Also clears what an interrupted run left. */
cp_status cp_staging_open(cp_staging *staging, cp_error *error);

/* Syncs and publishes the outputs if `status` is CP_OK; otherwise discards them. */
cp_status cp_staging_finish(cp_staging *staging, cp_status status, cp_error *error);

/* Removes what is staged, for a process that must end before it can finish. */
void cp_staging_discard(const cp_staging *staging);

#endif
