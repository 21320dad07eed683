/* A stand-in for the CUDA runtime, cuDNN and NVML, with which tests run the back end's sources on the host.
 * Where CUDA leaves something open, it takes the choice most likely to show a mistake. Misuse is printed, and
 * returns CUDA's error or, where a GPU would go wrong silently, aborts.
 *
 *   STAND_IN_GPUS       `major.minor:totalMiB:freeMiB,...` (default 8.6:8192:8000), empty, or `old-driver`
 *   STAND_IN_OWN_GPUS   if set, each process has other GPUs under the same numbers, as with --gpus-per-task
 *   STAND_IN_CONTEXT    the MiB that a context takes (default 64)
 *   STAND_IN_CUDNN      `no-offers`: it lists no algorithms; `slow`: its first list takes 0.6 s
 *   STAND_IN_ORDER      of blocks, warps and lanes: `forward`, `reverse` or a seed (default 1)
 *   STAND_IN_FAIL       N: the Nth call that can fail does so
 *   STAND_IN_REPORT     a file that gets the counters as JSON at exit
 *
 * One lock covers every call, and queued work runs under it, on the thread that waits. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in_hooks.h"

/* Repeated, this is NaN in every floating-point format. */
enum { NAN_BYTE = 0xff };

/* ---- calls.c */

typedef struct {
    size_t calls, device_allocations, device_bytes, graph_launches, graphs_instantiated, kernel_launches,
        synchronizations, pinned_upload_bytes, pageable_upload_bytes, overlapped_upload_bytes;
    size_t nvml_starts, algorithm_queries;
    size_t launches_in_largest_graph; /* kernels, and cuDNN's passes as one each */
} call_counters;
extern call_counters counters;

enum call_traits { CAN_FAIL = 1, NEEDS_DRIVER = 2, NEEDS_CONTEXT = 4, NOT_IN_CAPTURE = 8, ALLOCATES = 16 };

int take_lock(void);
void release_lock(const int *unused);
cudaError_t begin_call(const char *name, int traits);

#define TRY(call)                   \
    do {                            \
        cudaError_t tried = (call); \
        if (tried)                  \
            return tried;           \
    } while (0)
#define LOCK_UNTIL_RETURN __attribute__((cleanup(release_lock), unused)) const int locked = take_lock()
#define BEGIN_CALL(traits) \
    LOCK_UNTIL_RETURN;     \
    TRY(begin_call(__func__, traits))

/* Both keep the error for cudaGetLastError and return it. */
cudaError_t fail(cudaError_t error);
__attribute__((format(printf, 2, 3))) cudaError_t misuse(cudaError_t error, const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void die(const char *format, ...);
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t size);

/* ---- gpus.c */

typedef struct {
    int major, minor;
    size_t total_bytes, free_bytes;
    bool touched;
} gpu;

enum { MAX_GPUS = 16 };
extern gpu gpus[MAX_GPUS];
extern _Thread_local int current_gpu;

cudaError_t check_driver(void);
cudaError_t touch_current_gpu(void);

/* ---- resources.c: all that the caller must give back */

typedef enum {
    DEVICE_MEMORY,
    PINNED_MEMORY,
    REGISTRATION,
    STREAM,
    EVENT,
    GRAPH,
    EXECUTABLE_GRAPH,
    CUDNN_HANDLE,
    TENSOR_DESCRIPTOR,
    FILTER_DESCRIPTOR,
    CONVOLUTION_DESCRIPTOR,
    RESOURCE_KINDS
} resource_kind;

typedef struct resource {
    struct resource *next;
    char *start;
    size_t size;
    int gpu;
} resource;
extern resource *resources[RESOURCE_KINDS];

/* Returns `start`. */
void *track(resource_kind kind, void *start, size_t size);
void untrack(resource_kind kind, const void *start);
/* The resource that holds the address, or NULL. */
resource *find_resource(resource_kind kind, const void *address);
/* Accepts the start of a live resource which, if it belongs to a GPU, belongs to the current one. */
cudaError_t check_resource(resource_kind kind, const void *start);
void *create_object(resource_kind kind, size_t size);
cudaError_t destroy_object(resource_kind kind, void *object);
bool report_leaks(void);

/* ---- memory.c */

void set_device_memory_accessible(bool accessible);
cudaError_t check_device_range(const void *start, size_t size);
const resource *find_pinned(const void *address);

/* ---- streams.c */

/* One queued operation. It holds no pointers into itself, so graphs copy it as bytes. */
typedef struct work {
    struct work *next;
    void (*run)(void *payload);
    uint64_t ticket; /* rises in the order of queueing, over all streams */
    size_t size, pinned_upload_bytes;
    bool is_launch;
    max_align_t payload[];
} work;

struct CUstream_st {
    work *first, *last;
    struct {
        bool active, invalidated, binds_all_threads;
        pthread_t thread;
        work *first, *last;
    } capture;
};

work *new_work(void (*run)(void *payload), size_t payload_size);
void append_work(work **first, work **last, work *item);
/* Accepts a stream that can take work. */
cudaError_t check_stream(cudaStream_t stream);
/* Takes the item over, and queues or captures it. */
void submit(cudaStream_t stream, work *item);
void finish_stream(cudaStream_t stream);
void finish_current_gpu(void);

/* ---- graphs.c */

void free_work_list(work *first);
/* Fails, and invalidates the capture, if one is under way that binds this thread. */
cudaError_t forbid_in_capture(void);

/* ---- blocks.c */

void run_grid(const stand_in_kernel_call *call, dim3 grid, dim3 block);

/* ---- symbols.c */

const char *kernel_name(const void *kernel);
/* Finds the __shared__ variables of the kernel's program or library, and fills them with NaN. */
void prepare_shared_memory(const void *kernel);
/* Looks for the variables that the kernel has written. Only those are filled again by wipe_shared_memory. */
void note_shared_memory_in_use(void);
void wipe_shared_memory(void);

#endif
