#include "image/codec.h"

#include <errno.h>
#include <string.h>

#include "base/files.h"

void cp_codec_fail(cp_codec_job *job, const char *reason)
{
    snprintf(job->failure, sizeof job->failure, "%s", reason);
    longjmp(job->escape, 1);
}

void *cp_codec_alloc(cp_codec_job *job, size_t bytes)
{
    bytes = cp_size_align(bytes, 64);
    if (bytes > job->arena_size - job->arena_used)
        cp_codec_fail(job, "it needs more memory than its header showed");
    job->arena_used += bytes;
    return job->arena + job->arena_used - bytes;
}

void cp_codec_fail_cut_short(cp_codec_job *job)
{
    cp_codec_fail(job, "the file ends part-way");
}

size_t cp_codec_read(cp_codec_job *job)
{
    ssize_t got = cp_read_bytes(job->descriptor, job->input, CP_MIN(job->bytes_left, CP_INPUT_BYTES), -1);
    if (got < 0)
        cp_codec_fail(job, strerror(errno));
    job->bytes_left -= (uint64_t)got;
    return (size_t)got;
}

void cp_codec_check_size(cp_codec_job *job, uint32_t width, uint32_t height)
{
    if (width != (uint32_t)job->width || height != (uint32_t)job->height)
        cp_codec_fail(job, "its size has changed since it was first read");
}
