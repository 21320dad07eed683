/* A 3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications; oneDNN has none for
 * AVX2. Each 6x6 patch and each filter is transformed, the 36 positions are multiplied as matrices over the
 * channels, and the result is transformed back into 4x4 outputs. */
#include <omp.h>

#include "model/cpu/kernels/lanes.h"

enum {
    SIDE = CD_WINOGRAD_SIDE,
    PATCH = SIDE + 2,
    POSITIONS = PATCH * PATCH,
    GROUP = CD_WINOGRAD_GROUP,
    AT_ONCE = 6
};

static inline void transform_taps(const lanes *g, ptrdiff_t in, lanes *u, ptrdiff_t out)
{
    lanes ends = g[0] + g[2 * in], weighted = g[0] * (1.0F / 24) + g[2 * in] * (1.0F / 6);
    u[0] = g[0] * 0.25F;
    u[out] = (ends + g[in]) * (-1.0F / 6);
    u[2 * out] = (ends - g[in]) * (-1.0F / 6);
    u[3 * out] = weighted + g[in] * (1.0F / 12);
    u[4 * out] = weighted - g[in] * (1.0F / 12);
    u[5 * out] = g[2 * in];
}

static inline void transform_inputs(const lanes *d, ptrdiff_t in, lanes *v, ptrdiff_t out)
{
    lanes even = d[4 * in] - 4 * d[2 * in], odd = d[3 * in] - 4 * d[in], far_even = d[4 * in] - d[2 * in],
          far_odd = 2 * (d[3 * in] - d[in]);
    v[0] = 4 * d[0] - 5 * d[2 * in] + d[4 * in];
    v[out] = even + odd;
    v[2 * out] = even - odd;
    v[3 * out] = far_even + far_odd;
    v[4 * out] = far_even - far_odd;
    v[5 * out] = 4 * d[in] - 5 * d[3 * in] + d[5 * in];
}

static inline void transform_products(const lanes *m, ptrdiff_t in, lanes *y, ptrdiff_t out)
{
    lanes sum = m[in] + m[2 * in], difference = m[in] - m[2 * in], far_sum = m[3 * in] + m[4 * in],
          far_difference = m[3 * in] - m[4 * in];
    y[0] = m[0] + sum + far_sum;
    y[out] = difference + 2 * far_difference;
    y[2 * out] = sum + 4 * far_sum;
    y[3 * out] = difference + 8 * far_difference + m[5 * in];
}

/* As [position, pair of output blocks, input channel, 2]. */
static void transform_filters(const cd_call *call, int block, ptrdiff_t inputs, ptrdiff_t pairs,
                              lanes *filters)
{
    for (ptrdiff_t i = 0; i < inputs; i++) {
        lanes taps[9] = {{0}}, rows[3 * PATCH];
        for (int lane = 0;
             i < call->in[0].channels && lane < CP_MIN(call->out.channels - block * CD_BLOCK, CD_BLOCK);
             lane++)
            for (int tap = 0; tap < 9; tap++)
                taps[tap][lane] =
                    call->weight[((ptrdiff_t)(block * CD_BLOCK + lane) * call->in[0].channels + i) * 9 + tap];
        for (ptrdiff_t y = 0; y < 3; y++)
            transform_taps(taps + 3 * y, 1, rows + PATCH * y, 1);
        ptrdiff_t position = pairs * inputs * 2;
        for (ptrdiff_t x = 0; x < PATCH; x++)
            transform_taps(rows + x, PATCH, filters + x * position + (block / 2 * inputs + i) * 2 + block % 2,
                           PATCH * position);
    }
}

static void transform_patch(cd_tensor in, int plane, int left, int top, lanes *to, ptrdiff_t position)
{
    const lanes *from = plane_of(in, plane);
    lanes padded[POSITIONS], rows[POSITIONS];
    ptrdiff_t width = in.width;
    if (left >= 0 && top >= 0 && left + PATCH <= in.width && top + PATCH <= in.height) {
        from += top * width + left;
    } else {
        for (int i = 0; i < POSITIONS; i++) {
            int x = left + i % PATCH, y = top + i / PATCH;
            padded[i] = x >= 0 && y >= 0 && x < in.width && y < in.height ? from[y * width + x] : (lanes){0};
        }
        from = padded;
        width = PATCH;
    }
    for (ptrdiff_t y = 0; y < PATCH; y++)
        transform_inputs(from + y * width, 1, rows + y * PATCH, 1);
    for (ptrdiff_t x = 0; x < PATCH; x++)
        transform_inputs(rows + x, PATCH, to + x * position, PATCH * position);
}

static void store_patch(const lanes *products, ptrdiff_t position, cd_tensor out, int plane, int left,
                        int top)
{
    lanes columns[SIDE * PATCH], row[SIDE];
    for (ptrdiff_t x = 0; x < PATCH; x++)
        transform_products(products + x * position, PATCH * position, columns + x, PATCH);
    for (ptrdiff_t y = 0; y < CP_MIN(SIDE, out.height - top); y++) {
        lanes *to = plane_of(out, plane) + (top + y) * out.width + left;
        transform_products(columns + y * PATCH, 1, left + SIDE <= out.width ? to : row, 1);
        if (left + SIDE > out.width)
            memcpy(to, row, (size_t)(out.width - left) * sizeof *row);
    }
}

/* Six patches by two blocks of outputs, whose twelve sums stay in registers. */
static void multiply(const lanes *filters, const float *patches, ptrdiff_t blocks, lanes *products)
{
    lanes first[AT_ONCE] = {{0}}, second[AT_ONCE] = {{0}};
    for (ptrdiff_t block = 0; block < blocks; block++, patches += GROUP * CD_BLOCK) {
        for (int lane = 0; lane < CD_BLOCK; lane++, filters += 2) {
#pragma GCC unroll 6
            for (int t = 0; t < AT_ONCE; t++) {
                first[t] += patches[t * CD_BLOCK + lane] * filters[0];
                second[t] += patches[t * CD_BLOCK + lane] * filters[1];
            }
        }
    }
#pragma GCC unroll 6
    for (int t = 0; t < AT_ONCE; t++) {
        products[t] = first[t];
        products[GROUP + t] = second[t];
    }
}

/* `patches` is [position, block, GROUP], and the products follow it in the same layout. */
static void convolve_group(const cd_call *call, int image, int first, const lanes *filters, lanes *patches)
{
    cd_tensor in = call->in[0], out = call->out;
    int across = cp_divide_up(in.width, SIDE), last = cd_winograd_patches(in) - 1,
        in_blocks = cd_blocks(in.channels), out_blocks = cd_blocks(out.channels);
    ptrdiff_t pairs = cp_divide_up(out_blocks, 2), in_position = in_blocks * GROUP,
              out_position = 2 * pairs * GROUP;
    lanes *products = patches + POSITIONS * in_position;
    for (int block = 0; block < in_blocks; block++) {
        for (int t = 0; t < GROUP; t++) {
            int number = CP_MIN(first + t, last);
            transform_patch(in, image * in_blocks + block, number % across * SIDE - 1,
                            number / across * SIDE - 1, patches + block * GROUP + t, in_position);
        }
    }
    for (ptrdiff_t pair = 0; pair < POSITIONS * pairs; pair++)
        for (int t = 0; t < GROUP; t += AT_ONCE)
            multiply(filters + pair * in_blocks * CD_BLOCK * 2,
                     (const float *)(patches + pair / pairs * in_position + t), in_blocks,
                     products + pair * 2 * GROUP + t);
    for (int block = 0; block < out_blocks; block++)
        for (int number = first; number < first + GROUP && number <= last; number++)
            store_patch(products + block * GROUP + number - first, out_position, out,
                        image * out_blocks + block, number % across * SIDE, number / across * SIDE);
}

void KERNEL(winograd)(const cd_device *device, const cd_call *call, float *scratch)
{
    cd_winograd_room room = cd_winograd_room_for(call->in[0].channels, call->out.channels);
    int pairs = cp_divide_up(cd_blocks(call->out.channels), 2),
        groups = cp_divide_up(cd_winograd_patches(call->in[0]), GROUP);
    PARALLEL_FOR(device)
    for (int block = 0; block < 2 * pairs; block++)
        transform_filters(call, block, cd_blocks(call->in[0].channels) * CD_BLOCK, pairs, (lanes *)scratch);
    PARALLEL_FOR(device)
    for (int group = 0; group < call->out.batch * groups; group++)
        convolve_group(call, group / groups, group % groups * GROUP, (lanes *)scratch,
                       (lanes *)(scratch + room.filters + (size_t)omp_get_thread_num() * room.per_thread));
}
