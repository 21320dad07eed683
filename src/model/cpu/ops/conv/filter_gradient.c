/* The gradient of a convolution's filters and bias:
 *
 *   d filter[o, i, ky, kx] = sum over n, y, x of d out[n, o, y, x] * in[n, i, s y + ky - pad, s x + kx - pad]
 *
 * oneDNN's kernels for this add up in an order that follows the threads, and spin while they wait for one
 * another. Here the order depends on the plan alone, so threads may come and go between any two calls. */
#include "model/cpu/ops/conv/kernels.h"
#include "model/cpu/simd.h"

/* So that a band's gradients stay in the first-level cache while its inputs pass by. */
enum { BAND_PIXELS = 192 };

/* Four inputs by a slice's three blocks of outputs make twelve sums, which fill AVX2's registers. */
enum { INPUTS = 4 };

/* Some output rows of one image. */
typedef struct {
    int image, first, end;
} band;

/* The pixels of a band that one tap multiplies. Steps are in floats for inputs, and in vectors otherwise. */
typedef struct {
    const float *in;
    const f32x8 *gradients;
    int rows, columns;
    ptrdiff_t in_column, in_row, gradient_row, gradient_block;
} operands;

/* totals[b * block_step + i] += sum of gradients[b] * in[i]. It is inlined so that `blocks` is a constant. */
static inline __attribute__((always_inline)) void add_products(const operands *o, int blocks, f32x8 *totals,
                                                               ptrdiff_t block_step)
{
    f32x8 sums[CD_SLICE_BLOCKS * INPUTS] = {{0}};
    for (int y = 0; y < o->rows; y++) {
        const float *in = o->in + y * o->in_row;
        const f32x8 *gradients = o->gradients + y * o->gradient_row;
        for (int x = 0; x < o->columns; x++, in += o->in_column) {
#pragma GCC unroll 12
            for (int k = 0; k < blocks * INPUTS; k++)
                sums[k] += in[k / blocks] * gradients[k % blocks * o->gradient_block + x];
        }
    }
#pragma GCC unroll 12
    for (int k = 0; k < blocks * INPUTS; k++)
        totals[k % blocks * block_step + k / blocks] += sums[k];
}

/* Narrows the output positions from `*first` to before `*end` to those whose input is not padding. */
static void leave_out_padding(int offset, int stride, int length, int *first, int *end)
{
    while (*first < *end && *first * stride + offset < 0)
        ++*first;
    while (*first < *end && (*end - 1) * stride + offset >= length)
        --*end;
}

/* Of block 0 of the inputs and of the outputs. */
static operands operands_of(const cd_call *call, band rows, int tap)
{
    cd_tensor in = call->in[0];
    cd_tensor out = call->out_gradient;
    int kernel = cd_conv_of(call)->kernel;
    int stride = cd_conv_of(call)->stride;
    int dy = tap / kernel - kernel / 2;
    int dx = tap % kernel - kernel / 2;
    int left = 0;
    int right = out.width;
    leave_out_padding(dx, stride, in.width, &left, &right);
    leave_out_padding(dy, stride, in.height, &rows.first, &rows.end);
    if (left == right || rows.first == rows.end)
        return (operands){0};
    operands o = {
        .in = cd_element(in, rows.image, (rows.first * stride + dy) * in.width + left * stride + dx, 0),
        .gradients = (f32x8 *)cd_element(out, rows.image, rows.first * out.width + left, 0),
        .rows = rows.end - rows.first,
        .columns = right - left,
        .in_column = stride * CD_BLOCK,
        .in_row = (ptrdiff_t)stride * in.width * CD_BLOCK,
        .gradient_row = out.width,
        .gradient_block = (ptrdiff_t)cd_tensor_pixels(out)};
    if (kernel == 1 && stride == 1) { /* then the rows follow on from one another */
        o.columns *= o.rows;
        o.rows = 1;
    }
    return o;
}

/* A slice is one tap of one group of output blocks, for all inputs. `sums` is in OIhw8i8o. */
static void add_band(const cd_call *call, band rows, int slice, f32x8 *sums)
{
    cd_tensor in = call->in[0];
    int taps = cd_conv_of(call)->kernel * cd_conv_of(call)->kernel;
    int tap = slice % taps;
    int group = slice / taps;
    int all_blocks = cd_blocks(call->out_gradient.channels);
    int groups = cp_divide_up(all_blocks, CD_SLICE_BLOCKS);
    int first_block = all_blocks * group / groups;
    int blocks = all_blocks * (group + 1) / groups - first_block;
    ptrdiff_t block_step = (ptrdiff_t)cd_blocks(in.channels) * taps * CD_BLOCK;
    operands o = operands_of(call, rows, tap);
    if (!o.rows)
        return;
    const float *first_input = o.in;
    o.gradients += first_block * o.gradient_block;
    for (int input = 0; input < in.channels; input += INPUTS) {
        int block = input / CD_BLOCK;
        int lane = input % CD_BLOCK;
        f32x8 *totals = sums + first_block * block_step + (block * taps + tap) * CD_BLOCK + lane;
        o.in = first_input + (size_t)block * cd_tensor_pixels(in) * CD_BLOCK + lane;
        if (blocks == 3)
            add_products(&o, 3, totals, block_step);
        else if (blocks == 2)
            add_products(&o, 2, totals, block_step);
        else
            add_products(&o, 1, totals, block_step);
    }
}

static void add_bias_gradient(const cd_device *device, const cd_call *call)
{
    cd_tensor out = call->out_gradient;
    PARALLEL_FOR(device)
    for (int block = 0; block < cd_blocks(out.channels); block++) {
        f32x8 total = {0};
        for (int row = 0; row < out.batch * out.height; row++) {
            const f32x8 *gradients =
                (f32x8 *)cd_plane(out, row / out.height, block) + (ptrdiff_t)(row % out.height) * out.width;
            f32x8 sum = {0};
            for (int x = 0; x < out.width; x++)
                sum += gradients[x];
            total += sum;
        }
        for (int lane = 0; lane < CP_MIN(out.channels - block * CD_BLOCK, CD_BLOCK); lane++)
            call->parameter_gradients[CD_CONV_BIAS][block * CD_BLOCK + lane] += total[lane];
    }
}

/* The part of the bands that one of `copies` has, through the slices from `first` to before `end`. */
static void add_bands(const cd_call *call, int copy, int copies, int first, int end, f32x8 *sums)
{
    cd_tensor out = call->out_gradient;
    int band_rows = CP_MAX(BAND_PIXELS / out.width, 1);
    int64_t rows = (int64_t)out.batch * out.height;
    int64_t last = rows * (copy + 1) / copies;
    for (int64_t row = rows * copy / copies; row < last;) {
        band next = {.image = (int)(row / out.height), .first = (int)(row % out.height)};
        next.end = (int)CP_MIN(next.first + CP_MIN(last - row, band_rows), out.height);
        for (int slice = first; slice < end; slice++)
            add_band(call, next, slice, sums);
        row += next.end - next.first;
    }
}

void TWIN(cd_filter_gradient)(cd_device *device, const cd_call *call, float *packed)
{
    cd_filter_split split = cd_split_filter_gradient(call->in[0].channels, call->out_gradient.channels,
                                                     cd_conv_of(call)->kernel, device->capacity.threads);
    int copies = split.copies;
    int ranges = split.ranges;
    int slices = split.slices;
    size_t vectors = split.floats / CD_BLOCK;
    f32x8 *sums = (f32x8 *)packed;
    PARALLEL_FOR(device)
    for (size_t i = 0; i < (size_t)copies * vectors; i++)
        sums[i] = (f32x8){0};
    PARALLEL_FOR(device)
    for (int task = 0; task < copies * ranges; task++) {
        int copy = task / ranges;
        int range = task % ranges;
        add_bands(call, copy, copies, slices * range / ranges, slices * (range + 1) / ranges,
                  sums + (size_t)copy * vectors);
    }
    PARALLEL_FOR(device)
    for (size_t i = 0; i < vectors; i++)
        for (size_t copy = 1; copy < (size_t)copies; copy++)
            sums[i] += sums[copy * vectors + i];
    if (cd_conv_of(call)->biased)
        add_bias_gradient(device, call);
}
