#include "model/runtime/ranks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "model/runtime/module_path.h"

#define MODULE_FILE "libcocodet-mpi.so"

/* SLURM_NTASKS will not do: a batch script has it too, outside any srun. */
static long launched_processes(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < CP_COUNT(names); i++) {
        const char *count = getenv(names[i]);
        if (count)
            return strtol(count, NULL, 10);
    }
    return 1;
}

cp_status cd_ranks_join(cd_ranks *world, cp_error *error)
{
    long launched = launched_processes();
    if (launched <= 1)
        return CP_OK;
    cp_path path;
    bool near = cd_find_module(MODULE_FILE, &path);
    /* Open MPI's own plug-ins look for its symbols. */
    void *library = dlopen(near ? path.text : MODULE_FILE, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%ld processes were started, and MPI does not load (%s); install libopenmpi-dev, and "
                       "run make, or add --no-distributed to run alone",
                       launched, dlerror());
    const cd_mpi *mpi = dlsym(library, "cd_mpi_module");
    if (!mpi || strcmp(mpi->version, CP_VERSION) != 0)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       MODULE_FILE " is of another build of cocodet; install both again");
    mpi->join(world);
    if (world->size != launched)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%ld processes were started, and MPI joins %d; use Open MPI's mpirun, or srun "
                       "--mpi=pmix, or add --no-distributed to run alone",
                       launched, world->size);
    world->mpi = mpi;
    return CP_OK;
}
