/* Our own parts of a convolution: Winograd's method, and the gradients of filters. */
#ifndef CD_MODEL_CPU_OPS_CONV_KERNELS_H
#define CD_MODEL_CPU_OPS_CONV_KERNELS_H

#include "model/cpu/device.h"
#include "model/ops/conv.h"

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
    size_t pairs = (size_t)cd_padded_channels(inputs) * (size_t)cd_padded_channels(outputs);
    cd_filter_split split = {.floats = pairs * (size_t)(kernel * kernel),
                             .slices = cp_divide_up(cd_blocks(outputs), CD_SLICE_BLOCKS) * kernel * kernel};
    split.copies = split.floats <= cheap_floats ? threads : CP_MAX(threads / split.slices, 1);
    split.ranges = CP_MIN(threads / split.copies, split.slices);
    return split;
}

/* Each writes the filters' gradient to `packed`. The first, as OIhw8i8o, also adds to the gradient of a bias.
 * The second is for a stride of 1, as [channels / 8, kernel, kernel, 8]. */
typedef void cd_filter_gradient_fn(cd_device *device, const cd_call *call, float *packed);
cd_filter_gradient_fn CD_BOTH_TWINS(cd_filter_gradient), CD_BOTH_TWINS(cd_depthwise_gradient);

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
    size_t positions = (CD_WINOGRAD_SIDE + 2) * (CD_WINOGRAD_SIDE + 2);
    size_t in = cp_size_align((size_t)inputs, CD_BLOCK);
    size_t out = cp_size_align((size_t)outputs, 2 * CD_BLOCK);
    return (cd_winograd_room){.filters = positions * in * out,
                              .per_thread = positions * CD_WINOGRAD_GROUP * (in + out)};
}

typedef void cd_winograd_fn(const cd_device *device, const cd_winograd_pass *pass, float *scratch);
cd_winograd_fn CD_BOTH_TWINS(cd_winograd);

/* Adds to the gradient of such a convolution's filters. */
typedef void cd_winograd_gradient_fn(const cd_device *device, const cd_call *call, float *scratch);
cd_winograd_gradient_fn CD_BOTH_TWINS(cd_winograd_gradient);

#endif
