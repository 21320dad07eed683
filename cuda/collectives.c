/* Sums over the ranks of a run: by NCCL where each has a GPU of its own, and otherwise through the host. */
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
    const char *(*explain)(int) = dlsym(device->nccl.library, "ncclGetErrorString");
    if (result)
        cd_cuda_fail(device, CP_ERROR_IO, "%s failed (%s); COCODET_NO_NCCL=1 sends the tensors through MPI",
                     call, explain(result));
}

/* Every rank takes part, whatever has failed on it so far. */
void cd_cuda_join(cd_device *device)
{
    const cd_ranks *world = device->capacity.world;
    if (!cd_is_distributed(&device->capacity))
        return;
    bool wanted =
        device->failure.status == CP_OK && !device->capacity.shares_gpu && !getenv("COCODET_NO_NCCL");
    void *library = device->nccl.library = wanted ? dlopen("libnccl.so.2", RTLD_NOW) : NULL;
    if (cd_all_reduce_max(world, !library) || !library)
        return;
    int (*make_id)(nccl_id *) = dlsym(library, "ncclGetUniqueId");
    int (*start)(void **, int, nccl_id, int) = dlsym(library, "ncclCommInitRank");
    device->nccl.sum = dlsym(library, "ncclAllReduce");
    nccl_id id = {{0}};
    if (world->rank == 0)
        check(device, make_id(&id), "ncclGetUniqueId");
    if (cd_all_reduce_max(world, device->failure.status != CP_OK))
        return;
    world->mpi->broadcast(0, &id, sizeof id);
    check(device, start(&device->nccl.ranks, world->size, id, world->rank), "ncclCommInitRank");
}

/* Aborting frees as much as destroying, and waits for no rank that has died. */
void cd_cuda_leave(cd_device *device)
{
    if (!device->nccl.ranks)
        return;
    int (*end)(void *) = dlsym(device->nccl.library, "ncclCommAbort");
    check(device, end(device->nccl.ranks), "ncclCommAbort");
}

void cd_cuda_all_reduce(cd_device *device, void *values, size_t count, bool doubles)
{
    if (device->nccl.ranks) {
        if (cd_issuing(device))
            check(device,
                  device->nccl.sum(values, values, count, doubles ? NCCL_FLOAT64 : NCCL_FLOAT32, NCCL_SUM,
                                   device->nccl.ranks, device->stream),
                  "ncclAllReduce");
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
