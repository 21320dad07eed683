/* One positive's mask, from its dynamic convolutions to the gradients of its dice loss. Nothing here outlives
 * the call, which is why memory does not grow with the positives. A vector is eight pixels.
 *
 * With p the scores, t the target, and S = sum(p^2) + sum(t) + 2 epsilon:
 *
 *   loss = 1 - 2 sum(p t) / S,  d loss / d p = 4 sum(p t) p / S^2 - 2 t / S */
#include "model/cpu/ops/rtmdet/dynamic_mask.h"

#include "model/cpu/simd.h"

typedef struct {
    f32x8 inputs[CD_MASK_INPUTS], first[CD_HIDDEN], second[CD_HIDDEN];
} activations;

static size_t vectors_of(const cd_mask_inputs *inputs)
{
    return (size_t)inputs->height * (size_t)inputs->width / CD_BLOCK;
}

/* Unrolled, so that the eight sums stay in registers. */
static inline void dense_relu(const float *weights, const float *biases, const f32x8 *in, int count,
                              f32x8 *out)
{
    f32x8 sums[CD_HIDDEN];
#pragma GCC unroll 8
    for (int o = 0; o < CD_HIDDEN; o++)
        sums[o] = splat(biases[o]);
    for (int i = 0; i < count; i++) {
#pragma GCC unroll 8
        for (int o = 0; o < CD_HIDDEN; o++)
            sums[o] += weights[o * count + i] * in[i];
    }
#pragma GCC unroll 8
    for (int o = 0; o < CD_HIDDEN; o++)
        out[o] = larger((f32x8){0}, sums[o]);
}

static inline f32x8 forward(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior, size_t vector,
                            activations *a)
{
    const f32x8 *planes = (f32x8 *)inputs->planes + vector;
    size_t plane = vectors_of(inputs);
    float per_unit = 1 / (8 * prior.stride);
    a->inputs[0] = (prior.x - planes[0]) * per_unit;
    a->inputs[1] = (prior.y - planes[plane]) * per_unit;
    for (size_t i = 2; i < CD_MASK_INPUTS; i++)
        a->inputs[i] = planes[i * plane];
    dense_relu(kernel + CD_WEIGHTS_1, kernel + CD_BIASES_1, a->inputs, CD_MASK_INPUTS, a->first);
    dense_relu(kernel + CD_WEIGHTS_2, kernel + CD_BIASES_2, a->first, CD_HIDDEN, a->second);
    f32x8 logit = splat(kernel[CD_BIAS_3]);
    for (int i = 0; i < CD_HIDDEN; i++)
        logit += kernel[CD_WEIGHTS_3 + i] * a->second[i];
    return logit;
}

void TWIN(cd_mask_logits)(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior, cp_rect cells,
                          float *logits)
{
    activations a;
    size_t vector = 0; /* one vector may serve two rows */
    for (int y = cells.y1; y < cells.y2; y++) {
        size_t row = (size_t)y * (size_t)inputs->width;
        vector = CP_MAX(vector, (row + (size_t)cells.x1) / CD_BLOCK);
        for (; vector * CD_BLOCK < row + (size_t)cells.x2; vector++)
            ((f32x8 *)logits)[vector] = forward(inputs, kernel, prior, vector, &a);
    }
}

/* Adds to the layer's own gradients, and gives those of its inputs. */
static inline void dense_backward(const float *weights, const f32x8 *in, int count, const f32x8 *by_out,
                                  f32x8 *by_weights, f32x8 *by_biases, f32x8 *by_in)
{
    for (int o = 0; o < CD_HIDDEN; o++)
        by_biases[o] += by_out[o];
    for (int i = 0; i < count; i++) {
        f32x8 sum = {0};
        f32x8 input = in[i];
#pragma GCC unroll 8
        for (int o = 0; o < CD_HIDDEN; o++) {
            by_weights[o * count + i] += by_out[o] * input;
            sum += weights[o * count + i] * by_out[o];
        }
        by_in[i] = sum;
    }
}

static void backward(const cd_mask_inputs *inputs, const float *kernel, cd_prior prior,
                     const f32x8 *by_logits, float negligible, float *kernel_gradient, f32x8 *by_features)
{
    f32x8 by_kernel[CD_KERNEL_FLOATS] = {{0}}, zero = {0};
    size_t plane = vectors_of(inputs);
    for (size_t vector = 0; vector < plane; vector++) {
        f32x8 by_logit = by_logits[vector];
        if (lane_bits(magnitude(by_logit) < splat(negligible)) == 0xff)
            continue;
        activations a, by;
        forward(inputs, kernel, prior, vector, &a);
        by_kernel[CD_BIAS_3] += by_logit;
        for (int i = 0; i < CD_HIDDEN; i++) {
            by_kernel[CD_WEIGHTS_3 + i] += by_logit * a.second[i];
            by.second[i] = only_where(a.second[i] > zero, by_logit * kernel[CD_WEIGHTS_3 + i]);
        }
        dense_backward(kernel + CD_WEIGHTS_2, a.first, CD_HIDDEN, by.second, by_kernel + CD_WEIGHTS_2,
                       by_kernel + CD_BIASES_2, by.first);
        for (int i = 0; i < CD_HIDDEN; i++)
            by.first[i] = only_where(a.first[i] > zero, by.first[i]);
        dense_backward(kernel + CD_WEIGHTS_1, a.inputs, CD_MASK_INPUTS, by.first, by_kernel + CD_WEIGHTS_1,
                       by_kernel + CD_BIASES_1, by.inputs);
        for (size_t i = 0; i < CD_PROTOTYPES; i++)
            by_features[i * plane + vector] += by.inputs[2 + i];
    }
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

/* Returns the sum of the squared scores. `row` is the vectors in a doubled row. */
static float score_pixels(const f32x8 *wide, f32x8 *scores, size_t height, size_t row)
{
    f32x8 total = {0};
    for (size_t y = 0; y < 2 * height; y++) {
        const f32x8 *own = wide + y / 2 * row;
        const f32x8 *other = wide + other_row(y, height) * row;
        f32x8 sum = {0};
        for (size_t x = 0; x < row; x++) {
            f32x8 score = sigmoid(0.75F * own[x] + 0.25F * other[x]);
            scores[y * row + x] = score;
            sum += score * score;
        }
        total += sum;
    }
    return sum_of(total);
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
    size_t height = (size_t)inputs->height, width = (size_t)inputs->width, row = 2 * width / CD_BLOCK;
    float *logits = scratch;
    float *wide = logits + height * width;
    float *scores = wide + 2 * height * width;
    TWIN(cd_mask_logits)(inputs, kernel, prior, (cp_rect){0, 0, inputs->width, inputs->height}, logits);
    for (size_t y = 0; y < height; y++)
        double_row(logits + y * width, wide + 2 * y * width, width);
    double overlap = 0;
    double sizes = score_pixels((f32x8 *)wide, (f32x8 *)scores, height, row) + 2 * CD_DICE_EPSILON;
    mark_target(scores, 2 * width, target, &overlap, &sizes);

    /* The same buffers now take the gradients. */
    float by_score = (float)(scale * 4 * overlap / (sizes * sizes));
    float by_target = (float)(scale * -2 / sizes);
    f32x8 *by_wide = memset(wide, 0, 2 * height * width * sizeof(float));
    for (size_t y = 0; y < 2 * height; y++) {
        f32x8 *own = by_wide + y / 2 * row;
        f32x8 *other = by_wide + other_row(y, height) * row;
        for (size_t x = 0; x < row; x++) {
            f32x8 marked = ((f32x8 *)scores)[y * row + x];
            f32x8 score = magnitude(marked);
            f32x8 gradient =
                (by_score * score + only_where(marked < (f32x8){0}, splat(by_target))) * score * (1 - score);
            own[x] += 0.75F * gradient;
            other[x] += 0.25F * gradient;
        }
    }
    float largest = 0;
    for (size_t y = 0; y < height; y++)
        halve_row_gradient(wide + 2 * y * width, logits + y * width, width);
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < height * width; i++)
        largest = CP_MAX(largest, fabsf(logits[i]));
    /* Far from a trained mask, gradients are too small for a float sum to feel. */
    backward(inputs, kernel, prior, (f32x8 *)logits, largest * 1e-10F + 1e-30F, kernel_gradient,
             (f32x8 *)feature_gradients);
    return (float)(1 - 2 * overlap / sizes);
}
