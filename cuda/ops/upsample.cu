/* The operations without parameters. Backward passes gather rather than spread, so they need no atomics. */
#include "kernel.cuh"
#include "model/ops/upsample.h"

/* As in MMDetection, padding is zero after normalising. */
static __global__ void normalize_images(const cp_batch *batch, cd_normalization normalization,
                                        cd_tensor image)
{
    FOR_EACH (i, vectors_of(image)) {
        place at = place_of(image, i);
        const uint8_t *bytes = (const uint8_t *)batch->images;
        float8 pixel = {};
        if (at.y < batch->sizes[2 * at.image] && at.x < batch->sizes[2 * at.image + 1])
            for (int c = 0; c < 3; c++)
                pixel.at[c] =
                    ((float)bytes[((3 * at.image + c) * batch->height + at.y) * batch->width + at.x] -
                     normalization.mean[c]) /
                    normalization.std[c];
        store(image, i, pixel);
    }
}

void cd_cuda_normalize(cd_device *device, const cd_normalization *normalization, cd_tensor image)
{
    LAUNCH_FOR_EACH(device, normalize_images, vectors_of(image), &device->layout.step->batch, *normalization,
                    image);
}

static __global__ void add_tensors(cd_tensor to, cd_tensor from)
{
    FOR_EACH (i, vectors_of(to)) {
        float8 sum = load(to, i), more = load(from, i);
        FOR_LANES (lane)
            sum.at[lane] += more.at[lane];
        store(to, i, sum);
    }
}

void cd_cuda_add(cd_device *device, cd_tensor to, cd_tensor from)
{
    LAUNCH_FOR_EACH(device, add_tensors, vectors_of(to), to, from);
}

/* ---- Concatenation, of parts that have whole blocks of channels ---- */

static __global__ void copy_parts(IN_PLACE cd_call call, bool joining)
{
    const cd_tensor &joined = joining ? call.out : call.out_gradient;
    int blocks = cd_blocks(joined.channels);
    FOR_EACH (i, vectors_of(joined)) {
        const cd_tensor *part = joining ? call.in : call.in_gradient;
        int block = i % blocks;
        for (; block >= cd_blocks(part->channels); part++)
            block -= cd_blocks(part->channels);
        int own = i / blocks * cd_blocks(part->channels) + block;
        if (joining)
            store(joined, i, load(*part, own));
        else
            store(*part, own, load(joined, i));
    }
}

void cd_cuda_concat_forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, copy_parts, vectors_of(call->out), for_kernel(call), true);
}

void cd_cuda_concat_backward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, copy_parts, vectors_of(call->out_gradient), for_kernel(call), false);
}

/* ---- Max pooling ---- */

#define FOR_WINDOW(near, tensor, at, reach)                          \
    for (place near = {at.image, max(at.y - reach, 0), 0, at.block}; \
         near.y <= min(at.y + reach, tensor.height - 1); near.y++)   \
        for (near.x = max(at.x - reach, 0); near.x <= min(at.x + reach, tensor.width - 1); near.x++)

/* Writes the maxima, or else the pixels that hold them. Of equal values the first wins, as in PyTorch. */
static __global__ void find_maxima(cd_tensor in, int reach, cd_tensor out, eight<int> *winners)
{
    FOR_EACH (i, vectors_of(in)) {
        place at = place_of(in, i);
        float8 best;
        eight<int> where;
        FOR_LANES (lane) {
            best.at[lane] = -INFINITY;
            where.at[lane] = at.y * in.width + at.x;
        }
        FOR_WINDOW (near, in, at, reach) {
            float8 values = load(in, index_of(in, near));
            FOR_LANES (lane) {
                if (values.at[lane] > best.at[lane]) {
                    best.at[lane] = values.at[lane];
                    where.at[lane] = near.y * in.width + near.x;
                }
            }
        }
        if (winners)
            winners[i] = where;
        else
            store(out, i, best);
    }
}

static __global__ void gather_from_maxima(cd_tensor out_gradient, int reach, const eight<int> *winners,
                                          cd_tensor in_gradient)
{
    FOR_EACH (i, vectors_of(in_gradient)) {
        place at = place_of(in_gradient, i);
        float8 sum = {};
        FOR_WINDOW (near, out_gradient, at, reach) {
            eight<int> where = winners[index_of(out_gradient, near)];
            float8 gradient = load(out_gradient, index_of(out_gradient, near));
            FOR_LANES (lane)
                sum.at[lane] += where.at[lane] == at.y * in_gradient.width + at.x ? gradient.at[lane] : 0;
        }
        store(in_gradient, i, sum);
    }
}

void cd_cuda_max_pool_forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, find_maxima, vectors_of(call->out), call->in[0], call->node->kernel / 2,
                    call->out, nullptr);
}

void cd_cuda_max_pool_backward(cd_device *device, const cd_call *call)
{
    int count = vectors_of(call->in[0]), reach = call->node->kernel / 2;
    eight<int> *winners = (eight<int> *)device->layout.scratch;
    LAUNCH_FOR_EACH(device, find_maxima, count, call->in[0], reach, cd_tensor{}, winners);
    LAUNCH_FOR_EACH(device, gather_from_maxima, count, call->out_gradient, reach, winners,
                    call->in_gradient[0]);
}

/* ---- Enlarging, by a whole factor ---- */

static __device__ __forceinline__ void add_weighted(float8 &sum, const cd_tensor &tensor, place at,
                                                    float weight)
{
    if (weight == 0)
        return;
    float8 values = load(tensor, index_of(tensor, at));
    FOR_LANES (lane)
        sum.at[lane] += weight * values.at[lane];
}

static __global__ void upsample(cd_op op, cd_tensor small, cd_tensor large)
{
    FOR_EACH (i, vectors_of(large)) {
        place at = place_of(large, i);
        cd_taps down = cd_taps_for(op, at.y, small.height, large.height),
                across = cd_taps_for(op, at.x, small.width, large.width);
        float8 sum = {};
#pragma unroll
        for (int corner = 0; corner < 4; corner++)
            add_weighted(sum, small, {at.image, down.at[corner / 2], across.at[corner % 2], at.block},
                         down.weight[corner / 2] * across.weight[corner % 2]);
        store(large, i, sum);
    }
}

static __device__ float weight_on(cd_taps taps, int position)
{
    return (taps.at[0] == position ? taps.weight[0] : 0) + (taps.at[1] == position ? taps.weight[1] : 0);
}

static __global__ void upsample_backward_kernel(cd_op op, cd_tensor small, cd_tensor large)
{
    int factor = large.width / small.width, margin = op == CD_OP_BILINEAR ? (factor + 1) / 2 : 0;
    FOR_EACH (i, vectors_of(small)) {
        place at = place_of(small, i);
        float8 sum = {};
        for (int y = max(at.y * factor - margin, 0); y < min((at.y + 1) * factor + margin, large.height);
             y++) {
            float down = weight_on(cd_taps_for(op, y, small.height, large.height), at.y);
            for (int x = max(at.x * factor - margin, 0); x < min((at.x + 1) * factor + margin, large.width);
                 x++)
                add_weighted(sum, large, {at.image, y, x, at.block},
                             down * weight_on(cd_taps_for(op, x, small.width, large.width), at.x));
        }
        store(small, i, sum);
    }
}

void cd_cuda_enlarge_forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, upsample, vectors_of(call->out), call->node->op, call->in[0], call->out);
}

void cd_cuda_enlarge_backward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, upsample_backward_kernel, vectors_of(call->in_gradient[0]), call->node->op,
                    call->in_gradient[0], call->out_gradient);
}
