/* Ends a command that is slow to stop. Our own loops heed a signal at once, but a codec does not: libjpeg
 * reads a whole progressive image in one call. */
#ifndef TOOLS_DEADLINE_H
#define TOOLS_DEADLINE_H

#include "base/staging.h"

/* A second after `interrupted` turns true, another thread discards any staged set, for up to 0.6 s, and
 * calls `end_process`. */
void deadline_start(bool (*interrupted)(void), void (*end_process)(void *context), void *context);
void deadline_cancel(void);

/* For cp_progress. NULL lifts the deadline, since publishing must not be cut short. */
void deadline_note_staging(const cp_staging *staging);

#endif
