/* The vector code of the CPU back end. The files in kernels/ are compiled twice, as portable C and for AVX2
 * with fused multiply-adds, into two of these tables. */
#ifndef CD_MODEL_CPU_KERNELS_H
#define CD_MODEL_CPU_KERNELS_H

#include "model/cpu/device.h"

enum { CD_CHUNK_PIXELS = 1024 }; /* sums are made chunk by chunk, so they do not depend on the threads */

static inline int cd_chunks(cd_tensor tensor)
{
    return cp_divide_up((int)cd_tensor_pixels(tensor), CD_CHUNK_PIXELS);
}

/* The priors of one image that lie in some box. Arrays are padded to whole vectors with empty boxes. */
typedef struct {
    float *sides[4]; /* of the predicted box */
    float *x, *y, *per_stride;
    int count;
} cd_candidates;

/* A window of one image's mask features as planes, after two planes of pixel coordinates. */
typedef struct {
    float *planes;
    int height, width;
} cd_mask_inputs;

typedef struct {
    int32_t rect[4]; /* x, y, width, height, within the doubled window */
    const uint8_t *bits;
} cd_mask_target;

/* In floats, for each pixel of the mask features. */
enum { CD_MASK_SCRATCH = 1 + 2 + 4 };

/* The gradient of a convolution's filters is made in slices: one tap of up to this many blocks of outputs. */
enum { CD_SLICE_BLOCKS = 3 };

typedef struct {
    size_t floats; /* of one copy */
    int slices;
    int copies, ranges; /* a task has one copy's share of the rows, and one range of the slices */
} cd_filter_split;

/* Threads share out the rows where a copy of the sums for each is cheap, and otherwise the slices first. */
static inline cd_filter_split cd_split_filter_gradient(int inputs, int outputs, int kernel, int threads)
{
    const size_t cheap_floats = 32768;
    size_t pairs = (size_t)cd_blocks(inputs) * (size_t)cd_blocks(outputs) * CD_BLOCK * CD_BLOCK;
    cd_filter_split split = {.floats = pairs * (size_t)(kernel * kernel),
                             .slices = cp_divide_up(cd_blocks(outputs), CD_SLICE_BLOCKS) * kernel * kernel};
    split.copies = split.floats <= cheap_floats ? threads : CP_MAX(threads / split.slices, 1);
    split.ranges = CP_MIN(threads / split.copies, split.slices);
    return split;
}

/* The side of a patch's outputs, and the patches that a thread takes together. */
enum { CD_WINOGRAD_SIDE = 4, CD_WINOGRAD_GROUP = 18 };

/* A 3x3 convolution at a stride of 1, without a bias. Backward, it takes gradients from outputs to inputs. */
typedef struct {
    cd_tensor in, out;
    const float *weight;
    bool backward;
} cd_winograd_pass;

typedef struct {
    size_t filters, per_thread; /* floats */
} cd_winograd_room;

static inline cd_winograd_room cd_winograd_room_for(int inputs, int outputs)
{
    size_t positions = (CD_WINOGRAD_SIDE + 2) * (CD_WINOGRAD_SIDE + 2),
           in = cp_size_align((size_t)inputs, CD_BLOCK), out = cp_size_align((size_t)outputs, 2 * CD_BLOCK);
    return (cd_winograd_room){positions * in * out, positions * CD_WINOGRAD_GROUP * (in + out)};
}

struct cd_cpu_kernels {
    void (*forward[CD_OPS])(cd_device *device, const cd_call *call); /* but for convolutions */
    void (*backward[CD_OPS])(cd_device *device, const cd_call *call);
    void (*add)(cd_device *device, cd_tensor to, cd_tensor from);
    void (*update)(cd_device *device, const cd_weights *weights, const cd_update *update);

    /* As OIhw8i8o. It also adds to the gradient of a bias. */
    void (*filter_gradient)(cd_device *device, const cd_call *call, float *packed);

    /* At a stride of 1, as [channels / 8, kernel, kernel, 8]. */
    void (*depthwise_gradient)(cd_device *device, const cd_call *call, float *packed);

    void (*winograd)(const cd_device *device, const cd_winograd_pass *pass, float *scratch);

    /* Adds to the gradient of such a convolution's filters. */
    void (*winograd_gradient)(const cd_device *device, const cd_call *call, float *scratch);

    /* The sum of the `top_k` largest IoUs with a box. */
    float (*best_overlaps)(const cd_candidates *candidates, const float box[4], int top_k);

    /* The first candidate from `start` on within so many strides of a point, or else their count. */
    int (*next_near)(const cd_candidates *candidates, int start, const float center[2], float reach);

    /* At least those of `cells`. */
    void (*mask_logits)(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior, cp_rect cells,
                        float *logits);

    /* The dice loss of one positive. Its gradients, times `scale`, overwrite `kernel_gradient` and add to
     * the planes of `feature_gradients`. */
    float (*mask_loss)(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior,
                       cd_mask_target target, float scale, float *scratch, float *kernel_gradient,
                       float *feature_gradients);
};

extern const cd_cpu_kernels cd_kernels_portable, cd_kernels_avx2;

/* `cpu` holds CP_CPU_ flags. */
const cd_cpu_kernels *cd_cpu_kernels_for(unsigned cpu);

/* Fills the coordinate planes, and copies the image's features into the rest. */
void cd_gather_mask_inputs(const cd_mask_inputs *inputs, const cd_head *head, int image);
void cd_gather_kernel(const cd_head *head, int image, cd_prior prior, float kernel[CD_KERNEL_FLOATS]);

#endif
