/* Each direction is a pass of sums and a pass that applies them. With s the standardised input, g the
 * gradient before the activation, and means taken over each channel's pixels on all ranks:
 *
 *   d bias = sum g,  d weight = sum g s,  d in = weight / deviation (g - mean g - s mean (g s))
 *
 * The two means are zero for running statistics. `saved` holds each block's mean and inverse deviation. */
#include "model/ops/batch_norm.h"

#include "model/cpu/simd.h"

typedef struct {
    int block;
    size_t first, end; /* vectors, within the tensor */
} chunk;

typedef struct {
    f32x8 a, b;
} pair;

static int chunks_in_block(cd_tensor tensor)
{
    return tensor.batch * cp_divide_up((int)cd_tensor_pixels(tensor), CD_CHUNK_PIXELS);
}

static int chunk_count(cd_tensor tensor)
{
    return cd_blocks(tensor.channels) * chunks_in_block(tensor);
}

/* The chunks of one block are numbered together. */
static chunk chunk_at(cd_tensor tensor, int number)
{
    size_t pixels = cd_tensor_pixels(tensor);
    int in_plane = cp_divide_up((int)pixels, CD_CHUNK_PIXELS);
    int block = number / in_plane / tensor.batch;
    int image = number / in_plane % tensor.batch;
    size_t plane = (size_t)(image * cd_blocks(tensor.channels) + block) * pixels;
    size_t start = (size_t)(number % in_plane) * CD_CHUNK_PIXELS;
    return (chunk){
        .block = block, .first = plane + start, .end = plane + CP_MIN(start + CD_CHUNK_PIXELS, pixels)};
}

/* The scratch holds a pair for each chunk, and then two totals for each channel and a count. */
static size_t scratch_bytes(const cd_call *call)
{
    return (size_t)chunk_count(call->in[0]) * sizeof(pair) + cd_norm_shared_doubles(call) * sizeof(double);
}

static double *totals_of(const cd_device *device, cd_tensor tensor)
{
    return (double *)((pair *)device->scratch + chunk_count(tensor));
}

/* Sums the totals over the ranks, and returns the pixels that they cover. */
static double all_reduce_totals(cd_device *device, cd_tensor tensor)
{
    double *totals = totals_of(device, tensor);
    size_t count = 2 * (size_t)tensor.channels;
    totals[count] = (double)tensor.batch * (double)cd_tensor_pixels(tensor);
    cd_cpu_all_reduce(device, totals, count + 1);
    return totals[count];
}

static f32x8 parameter_of(const cd_call *call, int parameter, int block)
{
    return ((const f32x8 *)call->parameters[parameter])[block];
}

/* NULL unless the residual is added there. */
static const f32x8 *residual_of(const cd_call *call, bool first)
{
    return cd_norm_of(call)->residual_first == first ? vectors_in(call->in[1]) : NULL;
}

/* ---- Forward ---- */

/* Its mean and its squared deviations from that, which stay accurate whatever the mean. */
static pair moments_of(const f32x8 *in, chunk c)
{
    f32x8 sum = {0};
    for (size_t i = c.first; i < c.end; i++)
        sum += in[i];
    f32x8 mean = sum / (float)(c.end - c.first);
    f32x8 squares = {0};
    for (size_t i = c.first; i < c.end; i++)
        squares += (in[i] - mean) * (in[i] - mean);
    return (pair){mean, squares};
}

/* Into the channel's sum and sum of squares. */
static void combine_moments(cd_tensor in, const pair *moments, int channel, double totals[2])
{
    int first = channel / CD_BLOCK * chunks_in_block(in);
    int lane = channel % CD_BLOCK;
    totals[0] = 0;
    totals[1] = 0;
    for (int i = first; i < first + chunks_in_block(in); i++) {
        chunk c = chunk_at(in, i);
        double count = (double)(c.end - c.first);
        double mean = moments[i].a[lane];
        totals[0] += count * mean;
        totals[1] += moments[i].b[lane] + count * mean * mean;
    }
}

/* Fills the totals, and returns their pixels. */
static double sum_batch(cd_device *device, cd_tensor in)
{
    pair *moments = device->scratch;
    int count = chunk_count(in);
    PARALLEL_FOR(device)
    for (int number = 0; number < count; number++)
        moments[number] = moments_of(vectors_in(in), chunk_at(in, number));
    for (int c = 0; c < in.channels; c++)
        combine_moments(in, moments, c, totals_of(device, in) + 2 * c);
    return all_reduce_totals(device, in);
}

static void save_statistics(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    float *running_mean = call->parameters[CD_NORM_MEAN];
    float *running_variance = call->parameters[CD_NORM_VARIANCE];
    const double *totals = totals_of(device, in);
    double pixels = call->batch_statistics ? sum_batch(device, in) : 0;
    pair *saved = memset(call->saved, 0, (size_t)cd_blocks(in.channels) * sizeof(pair));
    for (int c = 0; c < in.channels; c++) {
        double mean = running_mean[c];
        double variance = running_variance[c];
        if (call->batch_statistics) {
            mean = totals[2 * c] / pixels;
            variance = totals[2 * c + 1] / pixels - mean * mean;
            double unbiased = variance * pixels / CP_MAX(pixels - 1, 1);
            for (int i = 0; i < cd_norm_of(call)->updates; i++) {
                running_mean[c] += CD_NORM_MOMENTUM * ((float)mean - running_mean[c]);
                running_variance[c] += CD_NORM_MOMENTUM * ((float)unbiased - running_variance[c]);
            }
        }
        saved[c / CD_BLOCK].a[c % CD_BLOCK] = (float)mean;
        saved[c / CD_BLOCK].b[c % CD_BLOCK] = (float)(1 / sqrt(variance + CD_NORM_EPSILON));
    }
}

static inline f32x8 activate(cd_activation activation, f32x8 z)
{
    if (activation == CD_SILU)
        return z * sigmoid(z);
    return activation == CD_RELU ? larger(splat(0), z) : z;
}

static void apply_to_chunk(const cd_call *call, chunk c)
{
    cd_activation activation = cd_norm_of(call)->activation;
    const f32x8 *in = vectors_in(call->in[0]);
    const f32x8 *before = residual_of(call, true);
    const f32x8 *after = residual_of(call, false);
    f32x8 *out = vectors_in(call->out);
    pair saved = ((pair *)call->saved)[c.block];
    f32x8 scale = saved.b * parameter_of(call, CD_NORM_WEIGHT, c.block);
    f32x8 shift = parameter_of(call, CD_NORM_BIAS, c.block);
    for (size_t i = c.first; i < c.end; i++) {
        f32x8 z = (in[i] - saved.a) * scale + shift;
        if (before)
            z += before[i];
        f32x8 active = activate(activation, z);
        if (after)
            active += after[i];
        out[i] = active;
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    if (!call->recomputing)
        save_statistics(device, call);
    int count = chunk_count(call->in[0]);
    PARALLEL_FOR(device)
    for (int number = 0; number < count; number++)
        apply_to_chunk(call, chunk_at(call->in[0], number));
}

/* ---- Backward ---- */

static inline f32x8 through_activation(cd_activation activation, f32x8 z, f32x8 gradient)
{
    if (activation == CD_SILU) {
        f32x8 gate = sigmoid(z);
        return gradient * gate * (1 + z * (1 - gate));
    }
    return activation == CD_RELU ? only_where(z > splat(0), gradient) : gradient;
}

/* Leaves g in the input's gradient, and returns the sums of g and of g s. */
static pair sum_chunk_gradients(const cd_call *call, chunk c)
{
    cd_activation activation = cd_norm_of(call)->activation;
    const f32x8 *in = vectors_in(call->in[0]);
    const f32x8 *before = residual_of(call, true);
    const f32x8 *out_gradient = vectors_in(call->out_gradient);
    f32x8 *in_gradient = vectors_in(call->in_gradient[0]);
    f32x8 *residual_gradient = vectors_in(call->in_gradient[1]);
    pair saved = ((pair *)call->saved)[c.block];
    f32x8 gain = parameter_of(call, CD_NORM_WEIGHT, c.block);
    f32x8 shift = parameter_of(call, CD_NORM_BIAS, c.block);
    pair sums = {{0}, {0}};
    for (size_t i = c.first; i < c.end; i++) {
        f32x8 standard = (in[i] - saved.a) * saved.b;
        f32x8 z = standard * gain + shift;
        if (before)
            z += before[i];
        f32x8 gradient = through_activation(activation, z, out_gradient[i]);
        in_gradient[i] = gradient;
        if (before)
            residual_gradient[i] = gradient;
        sums.a += gradient;
        sums.b += gradient * standard;
    }
    return sums;
}

/* Each block's sums end up in its first chunk's. */
static void add_parameter_gradients(const cd_call *call, pair *sums)
{
    int in_block = chunks_in_block(call->in[0]);
    for (int block = 0; block < cd_blocks(call->in[0].channels); block++) {
        pair *total = &sums[block * in_block];
        for (int i = 1; i < in_block; i++) {
            total->a += total[i].a;
            total->b += total[i].b;
        }
        if (call->node->frozen)
            continue;
        ((f32x8 *)call->parameter_gradients[CD_NORM_BIAS])[block] += total->a;
        ((f32x8 *)call->parameter_gradients[CD_NORM_WEIGHT])[block] += total->b;
    }
}

/* Makes each block's sums those of all ranks, and returns their pixels. */
static float all_reduce_sums(cd_device *device, cd_tensor tensor, pair *sums)
{
    double *totals = totals_of(device, tensor);
    int in_block = chunks_in_block(tensor);
    for (int c = 0; c < tensor.channels; c++) {
        totals[2 * c] = sums[c / CD_BLOCK * in_block].a[c % CD_BLOCK];
        totals[2 * c + 1] = sums[c / CD_BLOCK * in_block].b[c % CD_BLOCK];
    }
    double pixels = all_reduce_totals(device, tensor);
    for (int c = 0; c < tensor.channels; c++) {
        sums[c / CD_BLOCK * in_block].a[c % CD_BLOCK] = (float)totals[2 * c];
        sums[c / CD_BLOCK * in_block].b[c % CD_BLOCK] = (float)totals[2 * c + 1];
    }
    return (float)pixels;
}

static void finish_chunk_gradients(const cd_call *call, chunk c, pair sums, float pixels)
{
    const f32x8 *in = vectors_in(call->in[0]);
    f32x8 *in_gradient = vectors_in(call->in_gradient[0]);
    pair saved = ((pair *)call->saved)[c.block];
    f32x8 scale = saved.b * parameter_of(call, CD_NORM_WEIGHT, c.block);
    f32x8 offset = sums.a / pixels;
    f32x8 slope = sums.b * saved.b / pixels;
    for (size_t i = c.first; i < c.end; i++)
        in_gradient[i] = scale * (in_gradient[i] - offset - (in[i] - saved.a) * slope);
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    pair *sums = device->scratch;
    int count = chunk_count(in);
    PARALLEL_FOR(device)
    for (int number = 0; number < count; number++)
        sums[number] = sum_chunk_gradients(call, chunk_at(in, number));
    add_parameter_gradients(call, sums);
    float pixels = call->batch_statistics ? all_reduce_sums(device, in, sums) : INFINITY;
    PARALLEL_FOR(device)
    for (int number = 0; number < count; number++) {
        chunk c = chunk_at(in, number);
        finish_chunk_gradients(call, c, sums[c.block * chunks_in_block(in)], pixels);
    }
}

const cd_kernel TWIN(cd_cpu_batch_norm) = {
    .operation = "batch_norm", .forward = forward, .backward = backward, .scratch_bytes = scratch_bytes};
