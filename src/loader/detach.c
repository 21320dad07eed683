/* Handing a batch's memory over to the caller. */
#include <stdlib.h>

#include "loader/loader.h"

struct cp_detached {
    cp_batch_buffer batch;
};

cp_status cp_loader_detach(cp_loader *loader, const cp_batch *batch, cp_detached **detached, cp_error *error)
{
    if (!loader || !detached)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "cp_loader_detach needs a loader and a place for the memory");
    cp_detached *spare = cp_alloc(1, sizeof *spare);
    cp_status status = spare ? cp_batch_buffer_init(&spare->batch, &loader->format, error)
                             : cp_fail_memory(error, "a batch");
    *detached = NULL;
    pthread_mutex_lock(&loader->lock);
    for (cp_slot *slot = loader->slots; status == CP_OK && slot < loader->slots + loader->plan.prefetch;
         slot++) {
        if (&slot->batch.view != batch || slot->state != CP_SLOT_HELD)
            continue;
        cp_batch_buffer held = slot->batch;
        slot->batch = spare->batch;
        spare->batch = held;
        *detached = spare;
    }
    pthread_mutex_unlock(&loader->lock);
    if (*detached) {
        cp_loader_release(loader, batch);
        return CP_OK;
    }
    cp_detached_free(spare);
    return status != CP_OK ? status
                           : cp_fail(error, CP_ERROR_ARGUMENT, "only a batch that you hold can be detached");
}

void cp_detached_free(cp_detached *detached)
{
    if (detached)
        cp_batch_buffer_free(&detached->batch);
    free(detached);
}
