/* How the CUDA back end divides its workspace. It lies outside the module so that a plan needs no CUDA. */
#ifndef CD_MODEL_RUNTIME_GPU_LAYOUT_H
#define CD_MODEL_RUNTIME_GPU_LAYOUT_H

#include "model/runtime/backend.h"

enum {
    CD_GPU_PARTS = 512,    /* the most blocks that share a sum */
    CD_GPU_RUNS = 1 << 16, /* the most runs of a mask that go to the host at once */
};

/* An allowance for the context, cuDNN's kernels and the graphs. */
#define CD_GPU_RUNTIME_BYTES (768 * CP_MIB)

/* What changes from step to step. Kernels read it from memory, so that one graph serves every step. */
typedef struct {
    cp_batch batch;
    cd_loss_options options;
    cd_update update;
} cd_gpu_step;

typedef struct {
    cd_losses losses;
    float per_iou;                 /* normalises the class and box losses */
    int all_masks;                 /* of every rank; at least 1 */
    int masks;                     /* the positives that have a mask loss */
    float clip, step_size, unbias; /* for the optimiser */
    int candidates, detections, runs;
} cd_gpu_results;

/* Arrays are for every prior of the batch, unless they say otherwise. */
typedef struct {
    float *boxes;      /* four each, as predicted */
    float *background; /* the sum of its focal losses against zero */
    uint8_t *candidate;
    int *claims, *instance;
    float *iou;
    int *matched;       /* for each instance */
    int *positives;     /* those with a mask loss, in order */
    int *first_of;      /* for each image and one more: where its positives start */
    float *dice;        /* for each positive: the loss, and the two factors of its gradient */
    cp_rect *windows;   /* for each positive */
    double *partial;    /* two for each block */
    float *by_features; /* for each share of the positives: their gradient by the mask features */
} cd_gpu_loss_work;

typedef struct {
    cd_scored_box *pool, *found;
    cd_logit_grid grid;
    cd_run *runs;
} cd_gpu_detect_work;

typedef struct {
    cd_gpu_step *step;
    cd_gpu_results *results;
    int *class_of_label;
    cp_batch batches[2]; /* one is uploaded while the other is in use */
    char *filters;       /* of every convolution, as cuDNN takes them */
    float *filter_gradient;
    double *shared; /* what is summed over the ranks: two for each channel, and a count */
    float *totals;  /* two for each image and channel */
    void *scratch;  /* cuDNN's workspace, and between convolutions that of our own kernels */
    size_t scratch_bytes;
    cd_gpu_loss_work loss;
    cd_gpu_detect_work detect;
} cd_gpu_layout;

/* Returns the bytes. With a NULL block it only measures. */
size_t cd_gpu_lay_out(cd_gpu_layout *layout, const cd_capacity *capacity, void *block);
size_t cd_gpu_workspace_bytes(const cd_capacity *capacity);
size_t cd_gpu_host_bytes(const cd_capacity *capacity);

/* A convolution's filters as a tensor, one for each padded output channel; one in all if it is depthwise. */
cd_tensor cd_gpu_filters(const cd_capacity *capacity, const cd_node *node);

/* Each filter's room in `filters`. */
static inline size_t cd_gpu_filter_room(cd_tensor filters)
{
    return cp_size_align(cd_tensor_bytes(filters), 256);
}

/* Small batches split each image's positives among several blocks, to fill the GPU. */
static inline int cd_gpu_mask_shares(int batch)
{
    return CP_CLAMP(16 / batch, 1, 8);
}

/* It has the sizes and nothing else. */
extern const cd_backend cd_absent_gpu_backend;

#endif
