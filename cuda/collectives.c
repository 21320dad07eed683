/* All-reduce: by NCCL where each rank has a GPU of its own, and otherwise by MPI through the host. */
#include <dlfcn.h>
#include <stdlib.h>

#include "device.h"

/* NCCL 2's interface, which is loaded if it is there, so that nothing needs it to build. */
typedef struct {
    char bytes[128];
} nccl_id;
enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7, NCCL_FLOAT64 = 8 };

static void check(cd_device *device, int result, const char *call)
{
    if (!result)
        return;
    const char *(*explain)(int) = dlsym(device->nccl.library, "ncclGetErrorString");
    cd_cuda_fail(device, CP_ERROR_IO, "%s failed (%s); COCODET_NO_NCCL=1 sends the tensors through MPI", call,
                 explain(result));
}

/* Every rank takes part, whatever has failed on it so far. */
void cd_cuda_open_nccl(cd_device *device)
{
    const cd_ranks *world = device->capacity.world;
    if (!cd_is_distributed(&device->capacity))
        return;
    bool wanted =
        device->failure.status == CP_OK && !device->capacity.shares_gpu && !getenv("COCODET_NO_NCCL");
    void *library = wanted ? dlopen("libnccl.so.2", RTLD_NOW) : NULL;
    device->nccl.library = library;
    if (cd_all_reduce_max(world, !library) || !library)
        return;
    int (*make_id)(nccl_id *) = dlsym(library, "ncclGetUniqueId");
    int (*start)(void **, int, nccl_id, int) = dlsym(library, "ncclCommInitRank");
    device->nccl.all_reduce = dlsym(library, "ncclAllReduce");
    nccl_id id = {{0}};
    if (world->rank == 0)
        check(device, make_id(&id), "ncclGetUniqueId");
    if (cd_all_reduce_max(world, device->failure.status != CP_OK))
        return;
    world->mpi->broadcast(0, &id, sizeof id);
    check(device, start(&device->nccl.communicator, world->size, id, world->rank), "ncclCommInitRank");
    (void)CD_CUDA(device, cudaStreamCreateWithFlags, &device->nccl.bucket_stream, cudaStreamNonBlocking);
    (void)CD_CUDA(device, cudaEventCreateWithFlags, &device->nccl.bucket_ready, cudaEventDisableTiming);
    (void)CD_CUDA(device, cudaEventCreateWithFlags, &device->nccl.bucket_summed, cudaEventDisableTiming);
}

/* Destroying may wait for the other ranks, so one that has failed or is out of step aborts instead. */
void cd_cuda_close_nccl(cd_device *device)
{
    if (device->nccl.communicator) {
        bool orderly =
            !device->capacity.world->out_of_step && CD_CUDA(device, cudaStreamSynchronize, device->stream);
        const char *name = orderly ? "ncclCommDestroy" : "ncclCommAbort";
        int (*end)(void *) = dlsym(device->nccl.library, name);
        check(device, end(device->nccl.communicator), name);
    }
    if (device->nccl.bucket_ready)
        cd_cuda_ok(device, cudaEventDestroy(device->nccl.bucket_ready), "cudaEventDestroy");
    if (device->nccl.bucket_summed)
        cd_cuda_ok(device, cudaEventDestroy(device->nccl.bucket_summed), "cudaEventDestroy");
    if (device->nccl.bucket_stream)
        cd_cuda_ok(device, cudaStreamDestroy(device->nccl.bucket_stream), "cudaStreamDestroy");
}

static void nccl_all_reduce(cd_device *device, void *values, size_t count, int type, cudaStream_t stream)
{
    if (!cd_issuing(device))
        return;
    int result =
        device->nccl.all_reduce(values, values, count, type, NCCL_SUM, device->nccl.communicator, stream);
    check(device, result, "ncclAllReduce");
}

void cd_cuda_start_bucket(cd_device *device, float *gradients, size_t count)
{
    cd_cuda_unpack_gradients(device);
    if (!device->nccl.communicator) {
        cd_cuda_all_reduce(device, gradients, count, false);
        return;
    }
    cudaStream_t stream = device->nccl.bucket_stream;
    (void)CD_CUDA(device, cudaEventRecord, device->nccl.bucket_ready, device->stream);
    (void)CD_CUDA(device, cudaStreamWaitEvent, stream, device->nccl.bucket_ready, 0);
    nccl_all_reduce(device, gradients, count, NCCL_FLOAT32, stream);
    (void)CD_CUDA(device, cudaEventRecord, device->nccl.bucket_summed, stream);
    device->nccl.summing_bucket = true;
}

/* It waits for earlier buckets, since two collectives at once can deadlock, even on two communicators. */
void cd_cuda_all_reduce(cd_device *device, void *values, size_t count, bool doubles)
{
    if (device->nccl.communicator) {
        if (device->nccl.summing_bucket)
            (void)CD_CUDA(device, cudaStreamWaitEvent, device->stream, device->nccl.bucket_summed, 0);
        device->nccl.summing_bucket = false;
        nccl_all_reduce(device, values, count, doubles ? NCCL_FLOAT64 : NCCL_FLOAT32, device->stream);
        return;
    }
    /* After a failure the sums go on, so that this rank reaches the `wait` that reports it. */
    void *host = device->host->exchange;
    size_t size = doubles ? sizeof(double) : sizeof(float);
    size_t piece = sizeof device->host->exchange / size;
    for (size_t done = 0; done < count; done += piece) {
        size_t now = CP_MIN(count - done, piece);
        cd_cuda_fetch(device, host, (char *)values + done * size, now * size);
        device->capacity.world->mpi->sum(host, now, doubles);
        cd_cuda_send(device, (char *)values + done * size, host, now * size);
    }
}
