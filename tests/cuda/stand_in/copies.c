/* Copies and fills. Pinned memory is read or written when the copy runs, and pageable memory at the call. */
#include "stand_in.h"

typedef struct {
    void *to;
    const void *from; /* NULL if the bytes are staged */
    size_t size;
    char staged[];
} copy;

typedef struct {
    void *to;
    size_t size;
    int value;
} fill;

static void run_copy(void *payload)
{
    const copy *job = payload;
    memcpy(job->to, job->from ? job->from : job->staged, job->size);
}

static void run_fill(void *payload)
{
    const fill *job = payload;
    memset(job->to, job->value, job->size);
}

static cudaError_t check_copy_end(const void *start, size_t size)
{
    const resource *pinned = find_pinned(start);
    if (!start || find_resource(DEVICE_MEMORY, start))
        return check_device_range(start, size);
    if (pinned && size > (size_t)(pinned->start + pinned->size - (const char *)start))
        return misuse(cudaErrorInvalidValue, "%zu bytes at %p are only partly pinned", size, start);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    TRY(check_stream(stream));
    if (!size)
        return cudaSuccess;
    bool to_device = find_resource(DEVICE_MEMORY, to), from_device = find_resource(DEVICE_MEMORY, from);
    if (kind != cudaMemcpyDefault && (int)kind != 2 * from_device + to_device)
        return misuse(cudaErrorInvalidValue, "wrong direction for a copy from %s to %s",
                      from_device ? "device" : "host", to_device ? "device" : "host");
    TRY(check_copy_end(to, size));
    TRY(check_copy_end(from, size));
    bool to_pageable = !to_device && !find_pinned(to), from_pageable = !from_device && !find_pinned(from);
    if ((to_pageable || from_pageable) && stream->capture.active) {
        stream->capture.invalidated = true;
        return misuse(cudaErrorStreamCaptureUnsupported, "pageable memory during a capture");
    }

    work *item = new_work(run_copy, sizeof(copy) + (from_pageable ? size : 0));
    copy *job = (copy *)item->payload;
    *job = (copy){to, from_pageable ? NULL : from, size};
    if (from_pageable)
        memcpy(job->staged, from, size);
    if (to_device && from_pageable)
        counters.pageable_upload_bytes += size;
    else if (to_device && !from_device)
        item->pinned_upload_bytes = size;
    submit(stream, item);
    if (to_pageable) {
        counters.synchronizations++;
        finish_stream(stream);
    }
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t size, cudaStream_t stream)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    TRY(check_stream(stream));
    if (!size)
        return cudaSuccess;
    TRY(check_device_range(memory, size));
    work *item = new_work(run_fill, sizeof(fill));
    memcpy(item->payload, &(fill){memory, size, value}, sizeof(fill));
    submit(stream, item);
    return cudaSuccess;
}
