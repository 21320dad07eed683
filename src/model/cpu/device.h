/* The CPU back end. Tensors are [batch, channels / 8, height, width, 8], the layout of oneDNN's AVX2 kernels.
 * Threads come from OpenMP, as oneDNN's do, so that two pools do not fight for the cores. */
#ifndef CD_MODEL_CPU_DEVICE_H
#define CD_MODEL_CPU_DEVICE_H

#include "base/memory.h"
#include "base/sort.h"
#include "model/cpu/free_cores.h"
#include "model/runtime/backend.h"

typedef struct cd_convolutions cd_convolutions;
typedef struct cd_cpu_kernels cd_cpu_kernels;

struct cd_device {
    cd_capacity capacity;
    const cd_cpu_kernels *kernels;
    cd_convolutions *convolutions;
    void *workspace; /* each operation divides it anew */
    size_t workspace_bytes, block_bytes;

    /* Work is divided for the capacity's threads, so results do not depend on how many are running. */
    int threads; /* fewer than those while other processes keep cores busy */
    cd_core_watch cores;
    int callers_threads, callers_dynamic; /* its OpenMP settings, while ours hold */
    const cp_batch *batch;
    cd_losses losses;
    cp_error failure;
    double totals[2 * CD_WIDEST_NORM + 1];
};

/* Over the ranks, if there are several. */
static inline void cd_cpu_all_reduce(const cd_device *device, double *values, size_t count)
{
    if (device->capacity.world)
        cd_all_reduce_sum(device->capacity.world, values, count);
}

/* One image's pixels in one block of channels. */
static inline float *cd_plane(cd_tensor tensor, int image, int block)
{
    return tensor.data + ((size_t)image * (size_t)cd_blocks(tensor.channels) + (size_t)block) *
                             cd_tensor_pixels(tensor) * CD_BLOCK;
}

static inline float *cd_element(cd_tensor tensor, int image, int pixel, int channel)
{
    return cd_plane(tensor, image, channel / CD_BLOCK) + (size_t)pixel * CD_BLOCK + channel % CD_BLOCK;
}

static inline void cd_decode_box(const cd_head *head, int image, cd_prior prior, float box[4])
{
    cd_box_of_sides(cd_element(head->boxes[prior.level], image, prior.pixel, 0), prior, box);
}

/* convolution.c */
size_t cd_convolution_workspace(const cd_capacity *capacity);
cp_status cd_convolutions_create(const cd_graph *graph, cd_convolutions **convolutions, cp_error *error);
void cd_convolutions_free(cd_convolutions *convolutions);
void cd_convolutions_bind(cd_device *device, cd_shape shape, bool training);
void cd_convolutions_follow_threads(cd_device *device);
void cd_conv_forward(cd_device *device, const cd_call *call);
void cd_conv_backward(cd_device *device, const cd_call *call);

/* losses.c */
size_t cd_losses_workspace(const cd_capacity *capacity);
void cd_cpu_losses(cd_device *device, const cd_head *head, const cd_head *gradients,
                   const cd_loss_options *options);

/* detect.c */
size_t cd_detect_workspace(const cd_capacity *capacity);
int cd_cpu_detect(cd_device *device, const cd_head *head, const cd_detect_options *options,
                  cd_scored_box *found);
void cd_cpu_mask(cd_device *device, const cd_head *head, int prior, const cd_mask_frame *frame, cp_rle *rle);

#endif
