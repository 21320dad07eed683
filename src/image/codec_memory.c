/* Pixels that the caller holds, read as if they were a file. */
#include <string.h>

#include "image/codec.h"

static void start(cp_codec_job *job)
{
    (void)job;
}

static void copy_as_big_endian(uint8_t *to, const uint8_t *from, size_t bytes, size_t sample_bytes)
{
    if (sample_bytes == 1) {
        memcpy(to, from, bytes);
        return;
    }
    for (size_t i = 0; i < bytes; i++)
        to[i] = from[i ^ (sample_bytes - 1)];
}

/* Always a copy, since the row kernels read past a row's end. */
static const uint8_t *row(cp_codec_job *job, int y, uint8_t *buffer)
{
    const cp_image_info *info = job->info;
    size_t pixel_bytes = (size_t)info->channels * info->channel_bytes;
    const uint8_t *first = info->memory->data + (size_t)y * info->memory->row_bytes;
    copy_as_big_endian(buffer, first + (size_t)job->window.x1 * pixel_bytes,
                       (size_t)cp_rect_width(job->window) * pixel_bytes, info->channel_bytes);
    return buffer;
}

const cp_codec cp_memory_codec = {.name = "memory", .start = start, .row = row};
