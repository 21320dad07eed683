/* The processes of one run. MPI lies in a module that is loaded when a launcher has started several, so a
 * lone process neither needs nor maps it. A failure in MPI ends them all, which is MPI's own default. */
#ifndef CD_MODEL_RUNTIME_RANKS_H
#define CD_MODEL_RUNTIME_RANKS_H

#include "base/error.h"

typedef struct cd_ranks cd_ranks;

/* What the module exports, as `cd_mpi_module`. Every rank must make the same calls, in the same order. */
typedef struct {
    const char *version;
    void (*join)(cd_ranks *world);
    void (*leave)(const cd_ranks *world);
    void (*sum)(void *values, size_t count, bool doubles); /* in place; floats otherwise */
    int (*largest)(int value);
    void (*broadcast)(int from, void *bytes, size_t size);
} cd_mpi;

struct cd_ranks {
    int rank, size;
    int local_rank, local_size; /* on this machine */
    int own_cores;              /* its share of those that it may run on; 0 for a lone process */
    const cd_mpi *mpi;          /* NULL for a lone process */
    bool started_mpi;           /* rather than found it started by the program */
    bool out_of_step;           /* with the other ranks, which may be waiting for this one */
};

#define CD_ALONE ((cd_ranks){.size = 1, .local_size = 1})

/* Leaves `world` alone unless mpirun or srun has started several processes. */
cp_status cd_ranks_join(cd_ranks *world, cp_error *error);

/* Every rank must call it. If one ends without it, the launcher stops the rest. */
static inline void cd_ranks_leave(const cd_ranks *world)
{
    if (world->mpi)
        world->mpi->leave(world);
}

static inline int cd_all_reduce_max(const cd_ranks *world, int value)
{
    return world->mpi ? world->mpi->largest(value) : value;
}

static inline void cd_all_reduce_sum(const cd_ranks *world, double *values, size_t count)
{
    if (world->mpi)
        world->mpi->sum(values, count, true);
}

#endif
