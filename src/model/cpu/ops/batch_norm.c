/* Each direction is a pass of sums and a pass that applies them. With s the standardised input, g the
 * gradient before the activation, and means taken over each channel's pixels on all ranks:
 *
 *   d bias = sum g,  d weight = sum g s,  d in = weight / deviation (g - mean g - s mean (g s))
 *
 * The two means are zero for running statistics. `saved` holds the channels' means, and then their inverse
 * deviations. */
#include "model/ops/batch_norm.h"

#include "model/cpu/activation.h"

/* Sums are made chunk by chunk, so they do not depend on the threads. */
enum { CHUNK_PIXELS = 256 };

enum { AHEAD = 4096 / sizeof(element) }; /* how far the prefetches lead */

/* What a pass has at hand for one vector of channels. */
typedef struct {
    const element *in, *out_gradient, *chunk_start;
    element *out, *in_gradient, *residual_gradient;
    ptrdiff_t step;
    activation activation;
    bool batch_statistics;

    ptrdiff_t left, ahead;
    f32v origin; /* the chunk's first pixel */
    f32v mean, inverse_deviation, gain, shift;
    f32v sums[2];
} lanes;

/* Takes up to TOGETHER pixels, whose elements lie at `at`. It prefetches as much of its maps from `ahead`. */
typedef void pixels_fn(lanes *l, const ptrdiff_t *at, int count);

static ptrdiff_t chunk_count(cd_tensor map)
{
    return (batch_pixels(map) + CHUNK_PIXELS - 1) / CHUNK_PIXELS;
}

/* The scratch holds two totals for each channel and a count, and then two rows of sums for each chunk. */
static size_t totals_bytes(const cd_call *call)
{
    return cp_size_align(cd_norm_shared_doubles(call) * sizeof(double), 64);
}

static size_t scratch_bytes(const cd_call *call)
{
    return totals_bytes(call) +
           (size_t)(chunk_count(call->in[0]) * 2 * pixel_step(call->in[0])) * sizeof(float);
}

static float *sums_of_chunk(const cd_device *device, const cd_call *call, ptrdiff_t chunk)
{
    return (float *)((char *)device->scratch + totals_bytes(call)) + chunk * 2 * pixel_step(call->in[0]);
}

/* The pixels go through all their channels, so that memory is read nearly in order. */
static ALWAYS_INLINE void visit_pixels(const cd_call *call, lanes *l, ptrdiff_t first, int count, float *sums,
                                       bool summing, pixels_fn *visit)
{
    for (ptrdiff_t c = 0; c < l->step; c += CD_LANES) {
        l->left = l->step - c;
        l->ahead = first * l->step + c * count + AHEAD;
        l->origin = load_elements(l->chunk_start + c, l->left);
        l->mean = load_floats(call->saved + c, l->left);
        l->inverse_deviation = load_floats(call->saved + l->step + c, l->left);
        l->gain = load_floats(call->parameters[CD_NORM_WEIGHT] + c, l->left);
        l->shift = load_floats(call->parameters[CD_NORM_BIAS] + c, l->left);
        FOR_EACH (i, 2)
            l->sums[i] = load_floats(sums + i * l->step + c, l->left);
        ptrdiff_t at[TOGETHER];
        FOR_EACH (i, count)
            at[i] = (first + i) * l->step + c;
        visit(l, at, count);
        if (summing)
            FOR_EACH (i, 2)
                store_floats(sums + i * l->step + c, l->left, l->sums[i]);
    }
}

/* `sums` has two rows of channels. Only a pass that is `summing` writes them. */
static ALWAYS_INLINE void visit_chunk(const cd_call *call, ptrdiff_t chunk, float *sums, bool summing,
                                      pixels_fn *visit)
{
    ptrdiff_t pixel = chunk * CHUNK_PIXELS;
    ptrdiff_t end = CP_MIN(pixel + CHUNK_PIXELS, batch_pixels(call->in[0]));
    lanes l = {.in = elements_of(call->in[0]),
               .out_gradient = elements_of(call->out_gradient),
               .out = elements_of(call->out),
               .in_gradient = elements_of(call->in_gradient[0]),
               .residual_gradient = elements_of(call->in_gradient[1]),
               .chunk_start = pixel_at(call->in[0], pixel),
               .step = pixel_step(call->in[0]),
               .activation = activation_of(call),
               .batch_statistics = call->batch_statistics};
    for (; pixel + TOGETHER <= end; pixel += TOGETHER)
        visit_pixels(call, &l, pixel, TOGETHER, sums, summing, visit);
    for (; pixel < end; pixel++)
        visit_pixels(call, &l, pixel, 1, sums, summing, visit);
}

static float *cleared_sums(const cd_device *device, const cd_call *call, ptrdiff_t chunk)
{
    return memset(sums_of_chunk(device, call, chunk), 0, 2 * (size_t)pixel_step(call->in[0]) * sizeof(float));
}

static double *cleared_totals(const cd_device *device, const cd_call *call)
{
    return memset(device->scratch, 0, totals_bytes(call));
}

/* Sums the totals over the ranks, and returns the pixels that they cover. */
static double all_reduce_totals(const cd_device *device, cd_tensor map, double *totals)
{
    size_t count = 2 * (size_t)pixel_step(map);
    totals[count] = (double)batch_pixels(map);
    cd_cpu_all_reduce(device, totals, count + 1);
    return totals[count];
}

/* ---- Forward ---- */

/* Sums the differences from the chunk's first pixel, and their squares. Those stay accurate at any mean. */
static ALWAYS_INLINE void sum_moments(lanes *l, const ptrdiff_t *at, int count)
{
    prefetch_elements(l->in, l->ahead, count * CD_LANES);
    f32v sum = {0};
    f32v squares = {0};
    FOR_EACH (i, count) {
        f32v difference = load_elements(l->in + at[i], l->left) - l->origin;
        sum += difference;
        squares += difference * difference;
    }
    l->sums[0] += sum;
    l->sums[1] += squares;
}

/* Adds a chunk's moments to each channel's sum and sum of squares. */
static void add_chunk_moments(cd_tensor in, ptrdiff_t chunk, const float *sums, double *totals)
{
    ptrdiff_t step = pixel_step(in);
    const element *first = pixel_at(in, chunk * CHUNK_PIXELS);
    double count = (double)CP_MIN(batch_pixels(in) - chunk * CHUNK_PIXELS, CHUNK_PIXELS);
    for (ptrdiff_t c = 0; c < step; c += CD_LANES) {
        float origins[CD_LANES];
        *(f32v *)origins = load_elements(first + c, step - c);
#pragma omp simd
        for (ptrdiff_t i = c; i < CP_MIN(c + CD_LANES, step); i++) {
            double origin = origins[i - c];
            totals[i] += sums[i] + count * origin;
            totals[step + i] += sums[step + i] + origin * (2.0 * sums[i] + count * origin);
        }
    }
}

/* Fills the totals, and returns their pixels. */
static double sum_batch(cd_device *device, const cd_call *call, double *totals)
{
    ptrdiff_t chunks = chunk_count(call->in[0]);
    PARALLEL_FOR(device)
    for (ptrdiff_t chunk = 0; chunk < chunks; chunk++)
        visit_chunk(call, chunk, cleared_sums(device, call, chunk), true, sum_moments);
    for (ptrdiff_t chunk = 0; chunk < chunks; chunk++)
        add_chunk_moments(call->in[0], chunk, sums_of_chunk(device, call, chunk), totals);
    return all_reduce_totals(device, call->in[0], totals);
}

static void save_statistics(cd_device *device, const cd_call *call)
{
    ptrdiff_t step = pixel_step(call->in[0]);
    float *running_mean = call->parameters[CD_NORM_MEAN];
    float *running_variance = call->parameters[CD_NORM_VARIANCE];
    double *totals = cleared_totals(device, call);
    double pixels = call->batch_statistics ? sum_batch(device, call, totals) : 0;
    float *saved = memset(call->saved, 0, 2 * (size_t)step * sizeof(float));
    for (int c = 0; c < call->in[0].channels; c++) {
        double mean = running_mean[c];
        double variance = running_variance[c];
        if (call->batch_statistics) {
            mean = totals[c] / pixels;
            variance = totals[step + c] / pixels - mean * mean;
            double unbiased = variance * pixels / CP_MAX(pixels - 1, 1);
            for (int i = 0; i < cd_norm_of(call)->updates; i++) {
                running_mean[c] += CD_NORM_MOMENTUM * ((float)mean - running_mean[c]);
                running_variance[c] += CD_NORM_MOMENTUM * ((float)unbiased - running_variance[c]);
            }
        }
        saved[c] = (float)mean;
        saved[step + c] = (float)(1 / sqrt(variance + CD_NORM_EPSILON));
    }
}

static ALWAYS_INLINE void normalize(lanes *l, const ptrdiff_t *at, int count)
{
    prefetch_elements(l->in, l->ahead, count * CD_LANES);
    prefetch_elements(l->out, l->ahead, count * CD_LANES);
    f32v z[TOGETHER];
    FOR_EACH (i, count) {
        z[i] =
            (load_elements(l->in + at[i], l->left) - l->mean) * (l->inverse_deviation * l->gain) + l->shift;
    }
    activate(l->activation, z, at, count, l->left);
    FOR_EACH (i, count)
        store_elements(l->out + at[i], l->left, z[i]);
}

static void forward(cd_device *device, const cd_call *call)
{
    if (!call->recomputing)
        save_statistics(device, call);
    PARALLEL_FOR(device)
    for (ptrdiff_t chunk = 0; chunk < chunk_count(call->in[0]); chunk++)
        visit_chunk(call, chunk, sums_of_chunk(device, call, chunk), false, normalize);
}

/* ---- Backward ---- */

/* Sums g and g s. With running statistics it writes the input's gradient, and otherwise leaves g there. */
static ALWAYS_INLINE void sum_gradients(lanes *l, const ptrdiff_t *at, int count)
{
    prefetch_elements(l->in, l->ahead, count * CD_LANES);
    prefetch_elements(l->out_gradient, l->ahead, count * CD_LANES);
    prefetch_elements(l->in_gradient, l->ahead, count * CD_LANES);
    f32v standard[TOGETHER], z[TOGETHER], gradients[TOGETHER];
    FOR_EACH (i, count) {
        standard[i] = (load_elements(l->in + at[i], l->left) - l->mean) * l->inverse_deviation;
        z[i] = standard[i] * l->gain + l->shift;
        gradients[i] = load_elements(l->out_gradient + at[i], l->left);
    }
    through_activation(l->activation, z, at, count, l->left, gradients);
    FOR_EACH (i, count) {
        l->sums[0] += gradients[i];
        l->sums[1] += gradients[i] * standard[i];
        if (l->activation.before)
            store_elements(l->residual_gradient + at[i], l->left, gradients[i]);
        if (!l->batch_statistics)
            gradients[i] *= l->gain * l->inverse_deviation;
        store_elements(l->in_gradient + at[i], l->left, gradients[i]);
    }
}

/* Here the sums are the means of g and of g s. */
static ALWAYS_INLINE void finish_gradients(lanes *l, const ptrdiff_t *at, int count)
{
    prefetch_elements(l->in, l->ahead, count * CD_LANES);
    prefetch_elements(l->in_gradient, l->ahead, count * CD_LANES);
    FOR_EACH (i, count) {
        f32v standard = (load_elements(l->in + at[i], l->left) - l->mean) * l->inverse_deviation;
        f32v gradient = load_elements(l->in_gradient + at[i], l->left) - l->sums[0] - standard * l->sums[1];
        store_elements(l->in_gradient + at[i], l->left, l->gain * l->inverse_deviation * gradient);
    }
}

static void backward(cd_device *device, const cd_call *call)
{
    ptrdiff_t step = pixel_step(call->in[0]);
    ptrdiff_t chunks = chunk_count(call->in[0]);
    PARALLEL_FOR(device)
    for (ptrdiff_t chunk = 0; chunk < chunks; chunk++)
        visit_chunk(call, chunk, cleared_sums(device, call, chunk), true, sum_gradients);
    double *totals = cleared_totals(device, call);
    for (ptrdiff_t chunk = 0; chunk < chunks; chunk++) {
        const float *sums = sums_of_chunk(device, call, chunk);
#pragma omp simd
        for (ptrdiff_t i = 0; i < 2 * step; i++)
            totals[i] += sums[i];
    }
    for (int c = 0; c < call->in[0].channels && !call->node->frozen; c++) {
        call->parameter_gradients[CD_NORM_BIAS][c] += (float)totals[c];
        call->parameter_gradients[CD_NORM_WEIGHT][c] += (float)totals[step + c];
    }
    if (!call->batch_statistics)
        return;

    double pixels = all_reduce_totals(device, call->in[0], totals);
    float *means = sums_of_chunk(device, call, 0);
    for (ptrdiff_t i = 0; i < 2 * step; i++)
        means[i] = (float)(totals[i] / pixels);
    PARALLEL_FOR(device)
    for (ptrdiff_t chunk = 0; chunk < chunks; chunk++)
        visit_chunk(call, chunk, means, false, finish_gradients);
}

const cd_kernel TWIN(cd_cpu_batch_norm) = {
    .operation = "batch_norm", .forward = forward, .backward = backward, .scratch_bytes = scratch_bytes};
