/* Batch norm fused with SiLU. Backward makes the activation again from the input, so the output need not be
 * kept. Each direction is a pass of sums and a pass that applies them. */
#include "model/cpu/simd.h"

typedef struct {
    int block;
    size_t first, end; /* vectors, within the tensor */
} chunk;

typedef struct {
    f32x8 a, b;
} pair;

/* The chunks of one block are numbered together. */
static chunk chunk_at(cd_tensor tensor, int number)
{
    int chunks = cd_chunks(tensor), block = number / chunks / tensor.batch,
        image = number / chunks % tensor.batch;
    size_t pixels = cd_tensor_pixels(tensor),
           plane = (size_t)(image * cd_blocks(tensor.channels) + block) * pixels;
    size_t start = (size_t)(number % chunks) * CD_CHUNK_PIXELS;
    return (chunk){block, plane + start, plane + CP_MIN(start + CD_CHUNK_PIXELS, pixels)};
}

static double population(cd_tensor tensor)
{
    return (double)tensor.batch * (double)cd_tensor_pixels(tensor);
}

/* Each chunk holds its mean and its squared deviations from that, which stay accurate whatever the mean.
 * `totals` gets each channel's sum and sum of squares. */
static void combine_moments(cd_tensor in, const pair *moments, int channel, double totals[2])
{
    int per_block = in.batch * cd_chunks(in), first = channel / CD_BLOCK * per_block,
        lane = channel % CD_BLOCK;
    totals[0] = totals[1] = 0;
    for (int i = first; i < first + per_block; i++) {
        chunk c = chunk_at(in, i);
        double count = (double)(c.end - c.first), own_mean = moments[i].a[lane];
        totals[0] += count * own_mean;
        totals[1] += moments[i].b[lane] + count * own_mean * own_mean;
    }
}

/* Sums two totals for each channel over the ranks, and returns their pixels. */
static double share_totals(cd_device *device, cd_tensor tensor)
{
    size_t count = 2 * (size_t)tensor.channels;
    device->totals[count] = population(tensor);
    cd_cpu_all_reduce(device, device->totals, count + 1);
    return device->totals[count];
}

/* `saved` gets each block's mean and inverse deviation. */
static void compute_statistics(cd_device *device, const cd_call *call, const pair *moments)
{
    cd_tensor in = call->in[0];
    pair *saved = memset(call->saved, 0, (size_t)cd_blocks(in.channels) * sizeof(pair));
    for (int c = 0; cd_uses_batch_statistics(call) && c < in.channels; c++)
        combine_moments(in, moments, c, device->totals + 2 * c);
    double pixels = cd_uses_batch_statistics(call) ? share_totals(device, in) : 0;
    for (int c = 0; c < in.channels; c++) {
        double mean = call->mean[c], variance = call->variance[c];
        if (cd_uses_batch_statistics(call)) {
            mean = device->totals[2 * c] / pixels;
            variance = device->totals[2 * c + 1] / pixels - mean * mean;
            double unbiased = variance * pixels / CP_MAX(pixels - 1, 1);
            for (int i = 0; i < call->node->repeats; i++) {
                call->mean[c] += CD_NORM_MOMENTUM * ((float)mean - call->mean[c]);
                call->variance[c] += CD_NORM_MOMENTUM * ((float)unbiased - call->variance[c]);
            }
        }
        saved[c / CD_BLOCK].a[c % CD_BLOCK] = (float)mean;
        saved[c / CD_BLOCK].b[c % CD_BLOCK] = (float)(1 / sqrt(variance + CD_NORM_EPSILON));
    }
}

static pair moments_of(const f32x8 *in, chunk c)
{
    f32x8 sum = {0}, squares = {0}, mean;
    for (size_t i = c.first; i < c.end; i++)
        sum += in[i];
    mean = sum / (float)(c.end - c.first);
    for (size_t i = c.first; i < c.end; i++)
        squares += (in[i] - mean) * (in[i] - mean);
    return (pair){mean, squares};
}

void KERNEL(norm_forward)(cd_device *device, const cd_call *call)
{
    cd_tensor tensor = call->in[0];
    const f32x8 *in = (f32x8 *)tensor.data, *residual = (f32x8 *)call->in[1].data;
    f32x8 *out = (f32x8 *)call->out.data;
    pair *moments = device->workspace;
    int count = plane_count(tensor) * cd_chunks(tensor);
    if (cd_uses_batch_statistics(call) && !call->recomputing) {
        PARALLEL_FOR(device)
        for (int number = 0; number < count; number++)
            moments[number] = moments_of(in, chunk_at(tensor, number));
    }
    if (!call->recomputing)
        compute_statistics(device, call, moments);
    PARALLEL_FOR(device)
    for (int number = 0; number < count; number++) {
        chunk c = chunk_at(tensor, number);
        pair saved = ((pair *)call->saved)[c.block];
        f32x8 scale = saved.b * ((f32x8 *)call->weight)[c.block], shift = ((f32x8 *)call->bias)[c.block];
        for (size_t i = c.first; i < c.end; i++) {
            f32x8 normed = (in[i] - saved.a) * scale + shift, active = normed * sigmoid(normed);
            if (residual)
                active += residual[i];
            out[i] = active;
        }
    }
}

/* Each block's sums lie `spacing` apart, and become those of all ranks. Returns their pixels. */
static float share_sums(cd_device *device, cd_tensor tensor, pair *sums, int spacing)
{
    for (int c = 0; c < tensor.channels; c++) {
        device->totals[2 * c] = sums[c / CD_BLOCK * spacing].a[c % CD_BLOCK];
        device->totals[2 * c + 1] = sums[c / CD_BLOCK * spacing].b[c % CD_BLOCK];
    }
    double pixels = share_totals(device, tensor);
    for (int c = 0; c < tensor.channels; c++) {
        sums[c / CD_BLOCK * spacing].a[c % CD_BLOCK] = (float)device->totals[2 * c];
        sums[c / CD_BLOCK * spacing].b[c % CD_BLOCK] = (float)device->totals[2 * c + 1];
    }
    return (float)pixels;
}

void KERNEL(norm_backward)(cd_device *device, const cd_call *call)
{
    cd_tensor tensor = call->in[0];
    const f32x8 *in = (f32x8 *)tensor.data, *out_gradient = (f32x8 *)call->out_gradient.data;
    f32x8 *in_gradient = (f32x8 *)call->in_gradient[0].data;
    int per_block = tensor.batch * cd_chunks(tensor), blocks = cd_blocks(tensor.channels);
    pair *sums =
        device->workspace; /* of the gradient after the norm, and of it times the standardised input */
    PARALLEL_FOR(device)
    for (int number = 0; number < blocks * per_block; number++) {
        chunk c = chunk_at(tensor, number);
        pair saved = ((pair *)call->saved)[c.block], sum = {{0}, {0}};
        f32x8 gain = ((f32x8 *)call->weight)[c.block], shift = ((f32x8 *)call->bias)[c.block];
        for (size_t i = c.first; i < c.end; i++) {
            f32x8 standard = (in[i] - saved.a) * saved.b, normed = standard * gain + shift,
                  gate = sigmoid(normed);
            f32x8 gradient = in_gradient[i] = out_gradient[i] * gate * (1 + normed * (1 - gate));
            sum.a += gradient;
            sum.b += gradient * standard;
        }
        sums[number] = sum;
    }
    for (int block = 0; block < blocks; block++) {
        pair *total = &sums[block * per_block];
        for (int i = 1; i < per_block; i++)
            *total = (pair){total->a + total[i].a, total->b + total[i].b};
        ((f32x8 *)call->bias_gradient)[block] += total->a;
        ((f32x8 *)call->weight_gradient)[block] += total->b;
    }
    float pixels = call->frozen
                       ? INFINITY
                       : share_sums(device, tensor, sums, per_block); /* fixed statistics take no share */
    PARALLEL_FOR(device)
    for (int number = 0; number < blocks * per_block; number++) {
        chunk c = chunk_at(tensor, number);
        pair saved = ((pair *)call->saved)[c.block], total = sums[c.block * per_block];
        f32x8 scale = saved.b * ((f32x8 *)call->weight)[c.block];
        f32x8 offset = total.a / pixels, slope = total.b * saved.b / pixels;
        for (size_t i = c.first; i < c.end; i++)
            in_gradient[i] = scale * (in_gradient[i] - offset - (in[i] - saved.a) * slope);
    }
}
