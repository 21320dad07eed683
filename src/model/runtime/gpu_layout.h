/* How the CUDA back end divides its workspace. It lies outside the module so that a plan needs no CUDA. */
#ifndef CD_MODEL_RUNTIME_GPU_LAYOUT_H
#define CD_MODEL_RUNTIME_GPU_LAYOUT_H

#include "model/ops/gpu_sums.h"
#include "model/ops/nms.h"
#include "model/runtime/backend.h"
#include "model/runtime/batch_fields.h"

/* An allowance for the kernels, which are loaded as they are first used, and for the CUDA graphs. */
#define CD_GPU_LIBRARY_BYTES (256 * CP_MIB)

/* What changes from step to step. Kernels read it from memory, so that one CUDA graph serves every step. */
typedef struct {
    cp_batch batch;
    cd_loss_options loss_options;
    cd_detect_options detect_options;
    cd_update update;
} cd_gpu_step;

typedef struct {
    cd_losses losses;
    float clip, step_size, unbias; /* for the optimiser */
} cd_gpu_results;

/* Counters that synchronise the blocks of one launch. They are zero between launches. */
typedef struct {
    unsigned tickets;
    unsigned arrivals[CD_GPU_PARTS], semaphores[CD_GPU_PARTS];
} cd_gpu_counters;

typedef struct {
    void *scratch; /* shared by all nodes */
    size_t scratch_bytes;
    cd_gpu_step *step;
    cd_gpu_results *results;
    cd_gpu_counters *counters;
    int *class_of_label;
    cp_batch batches[2]; /* one is uploaded while the other is in use */
    cd_batch_counts batch_room;
} cd_gpu_layout;

/* Returns the bytes. With a NULL block it only measures. `own` gets each node's memory, unless it is NULL. */
size_t cd_gpu_lay_out(cd_gpu_layout *layout, void **own, const cd_capacity *capacity, void *block);
size_t cd_gpu_workspace_bytes(const cd_backend *backend, const cd_capacity *capacity);
size_t cd_gpu_host_bytes(const cd_capacity *capacity);

/* The fields that are uploaded. */
static inline unsigned cd_gpu_batch_fields(const cd_capacity *capacity, bool training)
{
    return CD_IMAGE_FIELDS | (training ? capacity->graph->batch_fields : 0);
}

/* For planning without a GPU: it gives the sizes, and cannot run anything. */
extern const cd_backend cd_absent_gpu_backend;

#endif
