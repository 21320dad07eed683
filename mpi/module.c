/* All that cocodet asks of MPI. */
#include <mpi.h>
#include <sched.h>

#include "base/numbers.h"
#include "model/runtime/ranks.h"

/* Items in one call: MPI counts in ints, and an all-reduce allocates a buffer as large as its input. */
enum { PIECE = 1 << 20 };

/* A launcher may give each rank cores of its own, or the same ones to all. Each core is divided among the
 * ranks that may run on it. */
static int share_cores(MPI_Comm machine)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        CPU_ZERO(&allowed);
    int sharers[CPU_SETSIZE];
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        sharers[core] = CPU_ISSET(core, &allowed) != 0;
    MPI_Allreduce(MPI_IN_PLACE, sharers, CPU_SETSIZE, MPI_INT, MPI_SUM, machine);
    double share = 1e-6; /* so that three thirds make one */
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &allowed))
            share += 1.0 / sharers[core];
    return (int)share;
}

static void join(cd_ranks *world)
{
    int started, threading;
    MPI_Initialized(&started);
    if (!started)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    world->started_mpi = !started;
    MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world->size);
    MPI_Comm machine;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &world->local_rank);
    MPI_Comm_size(machine, &world->local_size);
    world->own_cores = share_cores(machine);
    MPI_Comm_free(&machine);
}

static void leave(const cd_ranks *world)
{
    if (world->started_mpi)
        MPI_Finalize();
}

static void sum(void *values, size_t count, bool doubles)
{
    size_t size = doubles ? sizeof(double) : sizeof(float);
    for (size_t done = 0; done < count; done += PIECE)
        MPI_Allreduce(MPI_IN_PLACE, (char *)values + done * size, (int)CP_MIN(count - done, PIECE),
                      doubles ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int largest(int value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static void broadcast(int from, void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += PIECE)
        MPI_Bcast((char *)bytes + done, (int)CP_MIN(size - done, PIECE), MPI_BYTE, from, MPI_COMM_WORLD);
}

CP_API const cd_mpi cd_mpi_module = {
    .version = CP_VERSION,
    .join = join,
    .leave = leave,
    .sum = sum,
    .largest = largest,
    .broadcast = broadcast,
};
