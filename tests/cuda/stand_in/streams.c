/* Streams and events. Work runs only when something waits for it. */
#include "stand_in.h"

/* A place in a stream. It is also the payload of a wait, which is work without a function. */
struct CUevent_st {
    cudaStream_t stream;
    uint64_t ticket;
    bool timed, reached;
    size_t launches_before; /* the stand-in's clock: a launch takes a millisecond */
};

static uint64_t last_ticket;
static size_t launches_run;

work *new_work(void (*run)(void *payload), size_t payload_size)
{
    work *item = allocate_zeroed(sizeof *item + payload_size);
    item->run = run;
    item->size = sizeof *item + payload_size;
    return item;
}

void append_work(work **first, work **last, work *item)
{
    item->next = NULL;
    *(*first ? &(*last)->next : first) = item;
    *last = item;
}

cudaError_t check_stream(cudaStream_t stream)
{
    if (!stream)
        return misuse(cudaErrorInvalidResourceHandle, "the null stream is refused");
    TRY(check_resource(STREAM, stream));
    return stream->capture.invalidated ? fail(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

static bool another_stream_is_busy(cudaStream_t stream)
{
    for (const resource *entry = resources[STREAM]; entry; entry = entry->next) {
        cudaStream_t other = (cudaStream_t)entry->start;
        for (const work *item = other->first; item && other != stream; item = item->next)
            if (item->run)
                return true;
    }
    return false;
}

void submit(cudaStream_t stream, work *item)
{
    if (stream->capture.active) {
        append_work(&stream->capture.first, &stream->capture.last, item);
        return;
    }
    counters.pinned_upload_bytes += item->pinned_upload_bytes;
    if (item->pinned_upload_bytes && another_stream_is_busy(stream))
        counters.overlapped_upload_bytes += item->pinned_upload_bytes;
    item->ticket = ++last_ticket;
    append_work(&stream->first, &stream->last, item);
}

static cudaEvent_t last_open_wait(cudaStream_t stream, uint64_t ticket)
{
    cudaEvent_t wait = NULL;
    for (work *item = stream->first; item && item->ticket <= ticket; item = item->next) {
        cudaEvent_t awaited = (cudaEvent_t)item->payload;
        if (!item->run && awaited->stream)
            wait = awaited;
    }
    return wait;
}

/* All that the stream awaits runs ahead of the stream's own work, as far as the waits of the other streams
 * allow. So an upload that does not wait for the last reader of its buffer overwrites it too soon. */
static void run_until(cudaStream_t stream, uint64_t ticket)
{
    for (cudaEvent_t wait; (wait = last_open_wait(stream, ticket));) {
        struct CUevent_st awaited = *wait;
        wait->stream = NULL;
        if (find_resource(STREAM, awaited.stream))
            run_until(awaited.stream, awaited.ticket);
    }
    while (stream->first && stream->first->ticket <= ticket) {
        work *item = stream->first;
        stream->first = item->next;
        if (item->run)
            item->run(item->payload);
        launches_run += item->is_launch;
        free(item);
    }
}

void finish_stream(cudaStream_t stream)
{
    if (!stream->first)
        return;
    set_device_memory_accessible(true);
    run_until(stream, last_ticket);
    set_device_memory_accessible(false);
}

void finish_current_gpu(void)
{
    for (const resource *entry = resources[STREAM]; entry; entry = entry->next)
        if (entry->gpu == current_gpu)
            finish_stream((cudaStream_t)entry->start);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    if (flags > cudaStreamNonBlocking)
        return misuse(cudaErrorInvalidValue, "unknown flags");
    *stream = create_object(STREAM, sizeof **stream);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    BEGIN_CALL(NEEDS_CONTEXT);
    TRY(check_resource(STREAM, stream));
    finish_stream(stream);
    free_work_list(stream->capture.first);
    return destroy_object(STREAM, stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT | NOT_IN_CAPTURE);
    TRY(check_stream(stream));
    if (stream->capture.active) {
        stream->capture.invalidated = true;
        return misuse(cudaErrorStreamCaptureUnsupported, "another thread is capturing the stream");
    }
    counters.synchronizations++;
    finish_stream(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    if (flags > (cudaEventBlockingSync | cudaEventDisableTiming))
        return misuse(cudaErrorInvalidValue, "unknown flags");
    *event = create_object(EVENT, sizeof **event);
    (*event)->timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    BEGIN_CALL(NEEDS_CONTEXT);
    TRY(check_resource(EVENT, event));
    if (event->timed && !event->reached && find_resource(STREAM, event->stream))
        finish_stream(event->stream);
    return destroy_object(EVENT, event);
}

/* CUDA lets a capture branch through its own events, which is not modelled, and refuses all other events. */
static cudaError_t check_event_use(cudaEvent_t event, cudaStream_t stream)
{
    TRY(check_stream(stream));
    TRY(check_resource(EVENT, event));
    if (!stream->capture.active)
        return cudaSuccess;
    stream->capture.invalidated = true;
    return misuse(cudaErrorStreamCaptureIsolation, "an event during a capture");
}

static void reach_event(void *payload)
{
    cudaEvent_t event = *(cudaEvent_t *)payload;
    event->reached = true;
    event->launches_before = launches_run;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    TRY(check_event_use(event, stream));
    if (event->timed) {
        work *item = new_work(reach_event, sizeof(cudaEvent_t));
        memcpy(item->payload, (const void *)&event, sizeof(cudaEvent_t));
        submit(stream, item);
    }
    *event = (struct CUevent_st){.stream = stream, .ticket = last_ticket, .timed = event->timed};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT | NOT_IN_CAPTURE);
    TRY(check_resource(EVENT, event));
    if (find_resource(STREAM, event->stream))
        finish_stream(event->stream);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    TRY(check_resource(EVENT, start));
    TRY(check_resource(EVENT, end));
    if (!start->timed || !end->timed || !start->stream || !end->stream)
        return misuse(cudaErrorInvalidResourceHandle, "an event has no timing, or was never recorded");
    if (!start->reached || !end->reached)
        return misuse(cudaErrorNotReady, "an event has not been reached");
    *milliseconds = (float)end->launches_before - (float)start->launches_before;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    TRY(check_event_use(event, stream));
    if (flags)
        return misuse(cudaErrorInvalidValue, "unknown flags");
    work *item = new_work(NULL, sizeof *event);
    memcpy(item->payload, event, sizeof *event);
    submit(stream, item);
    return cudaSuccess;
}
