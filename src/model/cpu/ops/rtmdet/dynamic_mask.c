/* One positive's mask, from its dynamic convolutions to the gradients of its dice loss. Nothing here outlives
 * the call, which is why memory does not grow with the positives. A vector is CD_LANES pixels.
 *
 * With p the scores, t the target, and S = sum(p^2) + sum(t) + 2 epsilon:
 *
 *   loss = 1 - 2 sum(p t) / S,  d loss / d p = 4 sum(p t) p / S^2 - 2 t / S */
#include "model/cpu/ops/rtmdet/dynamic_mask.h"

#include "model/cpu/simd.h"

/* The backward pass takes so many vectors together, and then adds their products to the kernel's gradient. */
enum { BLOCK_VECTORS = 8, UNITS_AT_ONCE = CD_LANES == 16 ? 2 : 1 };

typedef struct {
    f32v inputs[CD_MASK_INPUTS], first[CD_HIDDEN], second[CD_HIDDEN];
} activations;

/* The gradients of the logit and of each layer's sums, before the ReLU. */
typedef struct {
    f32v logit, second[CD_HIDDEN], first[CD_HIDDEN];
} gradients;

static ptrdiff_t pixels_of(const cd_mask_inputs *inputs)
{
    return (ptrdiff_t)inputs->height * inputs->width;
}

/* Unrolled, so that the eight sums stay in registers. */
static ALWAYS_INLINE void dense_relu(const float *weights, const float *biases, const f32v *in, int count,
                                     f32v *out)
{
    f32v sums[CD_HIDDEN];
#pragma GCC unroll 8
    for (int o = 0; o < CD_HIDDEN; o++)
        sums[o] = splat(biases[o]);
#pragma GCC unroll 10
    for (int i = 0; i < count; i++) {
#pragma GCC unroll 8
        for (int o = 0; o < CD_HIDDEN; o++)
            sums[o] += weights[o * count + i] * in[i];
    }
#pragma GCC unroll 8
    for (int o = 0; o < CD_HIDDEN; o++)
        out[o] = larger(splat(0), sums[o]);
}

static ALWAYS_INLINE void run_hidden_layers(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior,
                                            ptrdiff_t pixel, activations *a)
{
    ptrdiff_t plane = pixels_of(inputs);
    float per_unit = 1 / (8 * prior.stride);
#pragma GCC unroll 10
    for (ptrdiff_t i = 0; i < CD_MASK_INPUTS; i++)
        a->inputs[i] = load_floats(inputs->planes + i * plane + pixel, plane - pixel);
    a->inputs[0] = (prior.x - a->inputs[0]) * per_unit;
    a->inputs[1] = (prior.y - a->inputs[1]) * per_unit;
    dense_relu(kernel + CD_WEIGHTS_1, kernel + CD_BIASES_1, a->inputs, CD_MASK_INPUTS, a->first);
    dense_relu(kernel + CD_WEIGHTS_2, kernel + CD_BIASES_2, a->first, CD_HIDDEN, a->second);
}

void TWIN(cd_mask_logits)(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior, cp_rect cells,
                          float *logits)
{
    ptrdiff_t pixel = 0; /* one vector may serve several rows */
    for (int y = cells.y1; y < cells.y2; y++) {
        ptrdiff_t row = (ptrdiff_t)y * inputs->width;
        pixel = CP_MAX(pixel, (row + cells.x1) / CD_LANES * CD_LANES);
        for (; pixel < row + cells.x2; pixel += CD_LANES) {
            activations a;
            run_hidden_layers(inputs, kernel, prior, pixel, &a);
            f32v logit = splat(kernel[CD_BIAS_3]);
#pragma GCC unroll 8
            for (int i = 0; i < CD_HIDDEN; i++)
                logit += kernel[CD_WEIGHTS_3 + i] * a.second[i];
            store_floats(logits + pixel, pixels_of(inputs) - pixel, logit);
        }
    }
}

/* The gradients of eight of a layer's `count` inputs, from the first that `weights` points at. */
static ALWAYS_INLINE void dense_backward(const float *weights, int count, const f32v *by_out, f32v *by_in)
{
#pragma GCC unroll 8
    for (int i = 0; i < CD_HIDDEN; i++)
        by_in[i] = weights[i] * by_out[0];
#pragma GCC unroll 8
    for (int o = 1; o < CD_HIDDEN; o++) {
#pragma GCC unroll 8
        for (int i = 0; i < CD_HIDDEN; i++)
            by_in[i] += weights[o * count + i] * by_out[o];
    }
}

/* From `by->logit` down to the features. */
static ALWAYS_INLINE void propagate(const float *kernel, const activations *a, gradients *by,
                                    f32v *by_features)
{
    f32v by_first[CD_HIDDEN];
#pragma GCC unroll 8
    for (int i = 0; i < CD_HIDDEN; i++)
        by->second[i] = only_where(a->second[i] > splat(0), by->logit * kernel[CD_WEIGHTS_3 + i]);
    dense_backward(kernel + CD_WEIGHTS_2, CD_HIDDEN, by->second, by_first);
#pragma GCC unroll 8
    for (int i = 0; i < CD_HIDDEN; i++)
        by->first[i] = only_where(a->first[i] > splat(0), by_first[i]);
    dense_backward(kernel + CD_WEIGHTS_1 + CD_MASK_INPUTS - CD_PROTOTYPES, CD_MASK_INPUTS, by->first,
                   by_features);
}

typedef struct {
    activations values;
    gradients by;
} record;

/* Kept out of its loop, where the compiler would spread every weight over a vector beforehand and run out of
 * registers. */
static __attribute__((noinline)) void backward_vector(const cd_mask_inputs *inputs, const float *kernel,
                                                      cd_prior prior, ptrdiff_t pixel, record *r,
                                                      float *feature_gradients)
{
    ptrdiff_t plane = pixels_of(inputs);
    f32v by_features[CD_PROTOTYPES];
    run_hidden_layers(inputs, kernel, prior, pixel, &r->values);
    propagate(kernel, &r->values, &r->by, by_features);
    FOR_EACH (i, CD_PROTOTYPES)
        add_floats(feature_gradients + i * plane + pixel, plane - pixel, by_features[i]);
}

/* For `units` outputs of a layer, whose gradients and inputs are those members of the block's first record.
 */
static ALWAYS_INLINE void add_unit_gradients(const f32v *by_out, int units, const f32v *in, int inputs,
                                             ptrdiff_t records, f32v *by_weights, f32v *by_biases)
{
    const ptrdiff_t apart = sizeof(record) / sizeof(f32v);
    f32v sums[UNITS_AT_ONCE * CD_MASK_INPUTS];
    f32v biases[UNITS_AT_ONCE];
#pragma GCC unroll 20
    for (int i = 0; i < units * inputs; i++)
        sums[i] = by_weights[i];
    FOR_EACH (unit, units)
        biases[unit] = by_biases[unit];
    for (ptrdiff_t at = 0; at < records * apart; at += apart) {
        FOR_EACH (unit, units)
            biases[unit] += by_out[at + unit];
#pragma GCC unroll 20
        for (int i = 0; i < units * inputs; i++)
            sums[i % units * inputs + i / units] += by_out[at + i % units] * in[at + i / units];
    }
#pragma GCC unroll 20
    for (int i = 0; i < units * inputs; i++)
        by_weights[i] = sums[i];
    FOR_EACH (unit, units)
        by_biases[unit] = biases[unit];
}

static void add_kernel_gradients(const record *block, ptrdiff_t count, f32v *by_kernel)
{
    for (ptrdiff_t o = 0; o < CD_HIDDEN; o += UNITS_AT_ONCE) {
        add_unit_gradients(&block->by.first[o], UNITS_AT_ONCE, block->values.inputs, CD_MASK_INPUTS, count,
                           by_kernel + CD_WEIGHTS_1 + o * CD_MASK_INPUTS, by_kernel + CD_BIASES_1 + o);
        add_unit_gradients(&block->by.second[o], UNITS_AT_ONCE, block->values.first, CD_HIDDEN, count,
                           by_kernel + CD_WEIGHTS_2 + o * CD_HIDDEN, by_kernel + CD_BIASES_2 + o);
    }
    add_unit_gradients(&block->by.logit, 1, block->values.second, CD_HIDDEN, count, by_kernel + CD_WEIGHTS_3,
                       by_kernel + CD_BIAS_3);
}

static void backward(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior,
                     const float *by_logits, float negligible, float *kernel_gradient,
                     float *feature_gradients)
{
    _Alignas(64) f32v by_kernel[CD_KERNEL_FLOATS] = {{0}};
    _Alignas(64) record block[BLOCK_VECTORS];
    ptrdiff_t count = 0;
    ptrdiff_t plane = pixels_of(inputs);
    for (ptrdiff_t pixel = 0; pixel < plane; pixel += CD_LANES) {
        record *r = &block[count];
        r->by.logit = load_floats(by_logits + pixel, plane - pixel);
        if (lane_bits(magnitude(r->by.logit) < splat(negligible)) == (1U << CD_LANES) - 1)
            continue;
        backward_vector(inputs, kernel, prior, pixel, r, feature_gradients);
        if (++count == BLOCK_VECTORS) {
            add_kernel_gradients(block, count, by_kernel);
            count = 0;
        }
    }
    add_kernel_gradients(block, count, by_kernel);
    for (int i = 0; i < CD_KERNEL_FLOATS; i++)
        kernel_gradient[i] = sum_of(by_kernel[i]);
}

/* Bilinear doubling: each new pixel is 3/4 of the one that it lies in and 1/4 of the nearest other. */
static void double_row(const float *restrict in, float *restrict out, size_t width)
{
    out[0] = in[0];
#pragma omp simd
    for (size_t x = 0; x < width - 1; x++) {
        out[2 * x + 1] = 0.75F * in[x] + 0.25F * in[x + 1];
        out[2 * x + 2] = 0.25F * in[x] + 0.75F * in[x + 1];
    }
    out[2 * width - 1] = in[width - 1];
}

static void halve_row_gradient(const float *restrict in, float *restrict out, size_t width)
{
    out[0] = in[0] + 0.75F * in[1] + 0.25F * in[2];
#pragma omp simd
    for (size_t x = 1; x < width - 1; x++)
        out[x] = 0.75F * (in[2 * x] + in[2 * x + 1]) + 0.25F * (in[2 * x - 1] + in[2 * x + 2]);
    out[width - 1] = in[2 * width - 1] + 0.75F * in[2 * width - 2] + 0.25F * in[2 * width - 3];
}

static size_t other_row(size_t doubled, size_t height)
{
    return doubled % 2 ? CP_MIN(doubled / 2 + 1, height - 1) : CP_MAX(doubled / 2, 1) - 1;
}

/* Returns the sum of the squared scores. `row` is the length of a doubled row. */
static float score_pixels(const float *wide, float *scores, size_t height, ptrdiff_t row)
{
    f32v total = {0};
    for (size_t y = 0; y < 2 * height; y++) {
        const float *own = wide + y / 2 * (size_t)row;
        const float *other = wide + other_row(y, height) * (size_t)row;
        float *to = scores + y * (size_t)row;
        f32v sum = {0};
        for (ptrdiff_t x = 0; x < row; x += CD_LANES) {
            f32v logit = 0.75F * load_floats(own + x, row - x) + 0.25F * load_floats(other + x, row - x);
            f32v score = within_row(sigmoid(logit), row - x);
            store_floats(to + x, row - x, score);
            sum += score * score;
        }
        total += sum;
    }
    return sum_of(total);
}

/* Of one doubled row's logits. The target's pixels have negative scores. */
static ALWAYS_INLINE f32v logit_gradient(const float *scores, ptrdiff_t left, float by_score, float by_target)
{
    f32v marked = load_floats(scores, left);
    f32v score = magnitude(marked);
    return (by_score * score + only_where(marked < splat(0), splat(by_target))) * score * (1 - score);
}

/* Undoes the doubling of the rows. Each row of `by_wide` gathers from four of the scores. */
static void halve_column_gradients(const float *scores, size_t height, ptrdiff_t row, float by_score,
                                   float by_target, float *by_wide)
{
    for (ptrdiff_t x = 0; x < row; x += CD_LANES) {
        ptrdiff_t left = row - x;
        const float *from = scores + x;
        f32v upper = logit_gradient(from, left, by_score, by_target);
        f32v above = upper; /* the edges repeat */
        for (size_t y = 0; y < height; y++, from += 2 * row) {
            f32v lower = logit_gradient(from + row, left, by_score, by_target);
            f32v below = y + 1 < height ? logit_gradient(from + 2 * row, left, by_score, by_target) : lower;
            store_floats(by_wide + y * (size_t)row + x, left,
                         0.75F * (upper + lower) + 0.25F * (above + below));
            above = lower;
            upper = below;
        }
    }
}

/* Sums the scores under the target, and negates them to mark it. */
static void mark_target(float *scores, size_t width, cd_mask_target target, double *overlap, double *area)
{
    const uint8_t *bits = target.bits;
    for (int y = 0; y < target.rect[3]; y++) {
        float *row = scores + (size_t)(target.rect[1] + y) * width + target.rect[0];
        for (int x = 0; x < target.rect[2]; x += 8, bits++) {
            for (unsigned rest = *bits; rest; rest &= rest - 1) {
                float *score = &row[x + __builtin_ctz(rest)];
                *overlap += *score;
                *area += 1;
                *score = -*score;
            }
        }
    }
}

float TWIN(cd_dice_loss)(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior,
                         cd_mask_target target, float scale, float *scratch, float *kernel_gradient,
                         float *feature_gradients)
{
    size_t height = (size_t)inputs->height;
    size_t width = (size_t)inputs->width;
    ptrdiff_t row = 2 * (ptrdiff_t)width;
    float *logits = scratch;
    float *wide = logits + height * width;
    float *scores = wide + 2 * height * width;
    TWIN(cd_mask_logits)(inputs, kernel, prior, (cp_rect){0, 0, inputs->width, inputs->height}, logits);
    for (size_t y = 0; y < height; y++)
        double_row(logits + y * width, wide + 2 * y * width, width);
    double overlap = 0;
    double sizes = score_pixels(wide, scores, height, row) + 2 * CD_DICE_EPSILON;
    mark_target(scores, 2 * width, target, &overlap, &sizes);

    /* The same buffers now take the gradients. */
    float by_score = (float)(scale * 4 * overlap / (sizes * sizes));
    float by_target = (float)(scale * -2 / sizes);
    halve_column_gradients(scores, height, row, by_score, by_target, wide);
    float largest = 0;
    for (size_t y = 0; y < height; y++)
        halve_row_gradient(wide + 2 * y * width, logits + y * width, width);
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < height * width; i++)
        largest = CP_MAX(largest, fabsf(logits[i]));
    /* Far from a trained mask, gradients are too small for a float sum to feel. */
    backward(inputs, kernel, prior, logits, largest * 1e-10F + 1e-30F, kernel_gradient, feature_gradients);
    return (float)(1 - 2 * overlap / sizes);
}
