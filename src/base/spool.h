/* Bytes that are put aside and read back, in bounded memory: what does not fit goes to a temporary file. */
#ifndef CP_BASE_SPOOL_H
#define CP_BASE_SPOOL_H

#include <stdio.h>

#include "base/error.h"

/* TMPDIR, or else /tmp. */
const char *cp_temporary_folder(void);

/* Set `room`, zero the rest, and free it when done. */
typedef struct {
    size_t room; /* in memory */
    char *memory;
    FILE *file;
    uint64_t length;
} cp_spool;

/* Appends, so the offset of the bytes is the `length` from before the call. */
cp_status cp_spool_add(cp_spool *spool, const void *bytes, size_t count, cp_error *error);
cp_status cp_spool_read(const cp_spool *spool, uint64_t offset, void *bytes, size_t count, cp_error *error);
void cp_spool_free(cp_spool *spool);

#endif
