/* The processes of one run. MPI lies in a module that is loaded when a launcher has started several, so a
 * lone process neither needs nor maps it. A failure in MPI ends them all, which is MPI's own default. */
#ifndef CD_MODEL_TEAM_H
#define CD_MODEL_TEAM_H

#include "base/error.h"

/* What the module exports, as `cd_mpi_module`. Every rank must make the same calls, in the same order. */
typedef struct cd_team cd_team;
typedef struct {
    const char *version;
    void (*join)(cd_team *team);
    void (*leave)(const cd_team *team);
    void (*sum)(void *values, size_t count, bool doubles); /* in place; floats otherwise */
    int (*largest)(int value);
    void (*broadcast)(int from, void *bytes, size_t size);
} cd_mpi;

struct cd_team {
    int rank, size;
    int local_rank, local_size; /* on this machine */
    int own_cores;              /* its share of those that it may run on; 0 for a lone process */
    const cd_mpi *mpi;          /* NULL for a lone process */
    bool started_mpi;           /* rather than found it started by the program */
};

#define CD_ALONE ((cd_team){.size = 1, .local_size = 1})

/* Leaves `team` alone unless mpirun or srun has started several processes. */
cp_status cd_team_join(cd_team *team, cp_error *error);

/* Only if all ranks do. One that ends without it makes the launcher stop the rest. */
static inline void cd_team_leave(const cd_team *team)
{
    if (team->mpi)
        team->mpi->leave(team);
}

static inline int cd_team_largest(const cd_team *team, int value)
{
    return team->mpi ? team->mpi->largest(value) : value;
}

static inline void cd_team_sum(const cd_team *team, double *values, size_t count)
{
    if (team->mpi)
        team->mpi->sum(values, count, true);
}

#endif
