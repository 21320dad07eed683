/* All that cocodet asks of MPI. */
#include <mpi.h>

#include "base/numbers.h"
#include "model/team.h"

/* MPI counts in ints, and takes a buffer as large as what it is given to sum. */
enum { PIECE = 1 << 20 };

static void join(cd_team *team)
{
    int started, threading;
    MPI_Initialized(&started);
    if (!started)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    team->started_mpi = !started;
    MPI_Comm_rank(MPI_COMM_WORLD, &team->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &team->size);
    MPI_Comm machine;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, team->rank, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &team->local_rank);
    MPI_Comm_size(machine, &team->local_size);
    MPI_Comm_free(&machine);
}

static void leave(const cd_team *team)
{
    if (team->started_mpi)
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

CP_API const cd_mpi cd_mpi_module = {CP_VERSION, join, leave, sum, largest, broadcast};
