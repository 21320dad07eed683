/* A 3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications; oneDNN has none for
 * AVX2. It follows Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (CVPR 2016). For each
 * 6x6 patch d of an input channel, and each 3x3 filter g, the 4x4 outputs are
 *
 *   y = A' [sum over input channels of (G g G') * (B' d B)] A
 *
 * where * is elementwise and ' a transpose. transform_taps applies G along one axis, transform_inputs B', and
 * transform_products A'. The sum is one matrix product over the channels for each of the 36 positions. */
#include <omp.h>

#include "model/cpu/ops/conv/kernels.h"
#include "model/cpu/simd.h"

enum {
    SIDE = CD_WINOGRAD_SIDE,
    PATCH = SIDE + 2,
    POSITIONS = PATCH * PATCH,
    GROUP = CD_WINOGRAD_GROUP,
    AT_ONCE = 6
};

/* The polynomials are evaluated at 0, ±NEAR, ±FAR and infinity. These round half as much as the usual ±1
 * and ±2, which the deep models show in their losses, and their powers are exact. */
#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

static inline void transform_taps(const f32x8 *g, ptrdiff_t in, f32x8 *u, ptrdiff_t out)
{
    f32x8 even = NEAR_WEIGHT * (g[0] + NEAR2 * g[2 * in]);
    f32x8 far_even = FAR_WEIGHT * (g[0] + FAR2 * g[2 * in]);
    u[0] = ZERO_WEIGHT * g[0];
    u[out] = even + NEAR_WEIGHT * NEAR * g[in];
    u[2 * out] = even - NEAR_WEIGHT * NEAR * g[in];
    u[3 * out] = far_even + FAR_WEIGHT * FAR * g[in];
    u[4 * out] = far_even - FAR_WEIGHT * FAR * g[in];
    u[5 * out] = g[2 * in];
}

static inline void transform_inputs(const f32x8 *d, ptrdiff_t in, f32x8 *v, ptrdiff_t out)
{
    f32x8 even = d[4 * in] - FAR2 * d[2 * in];
    f32x8 odd = d[3 * in] - FAR2 * d[in];
    f32x8 far_even = d[4 * in] - NEAR2 * d[2 * in];
    f32x8 far_odd = d[3 * in] - NEAR2 * d[in];
    v[0] = even - NEAR2 * (d[2 * in] - FAR2 * d[0]);
    v[out] = even + NEAR * odd;
    v[2 * out] = even - NEAR * odd;
    v[3 * out] = far_even + FAR * far_odd;
    v[4 * out] = far_even - FAR * far_odd;
    v[5 * out] = d[5 * in] - FAR2 * d[3 * in] - NEAR2 * odd;
}

static inline void transform_products(const f32x8 *m, ptrdiff_t in, f32x8 *y, ptrdiff_t out)
{
    f32x8 sum = m[in] + m[2 * in];
    f32x8 difference = m[in] - m[2 * in];
    f32x8 far_sum = m[3 * in] + m[4 * in];
    f32x8 far_difference = m[3 * in] - m[4 * in];
    y[0] = m[0] + sum + far_sum;
    y[out] = NEAR * difference + FAR * far_difference;
    y[2 * out] = NEAR2 * sum + FAR2 * far_sum;
    y[3 * out] = m[5 * in] + NEAR2 * NEAR * difference + FAR2 * FAR * far_difference;
}

/* As [position, pair of output blocks, input channel, 2]. */
static void transform_filters(const cd_winograd_pass *pass, int block, ptrdiff_t inputs, ptrdiff_t pairs,
                              f32x8 *filters)
{
    for (ptrdiff_t i = 0; i < inputs; i++) {
        f32x8 taps[9] = {{0}}, rows[3 * PATCH];
        int lanes = i < pass->in.channels ? CP_MIN(pass->out.channels - block * CD_BLOCK, CD_BLOCK) : 0;
        for (int lane = 0; lane < lanes; lane++) {
            ptrdiff_t o = block * CD_BLOCK + lane;
            const float *filter =
                pass->weight + 9 * (pass->backward ? i * pass->out.channels + o : o * pass->in.channels + i);
            for (int tap = 0; tap < 9; tap++)
                taps[pass->backward ? 8 - tap : tap][lane] = filter[tap];
        }
        for (ptrdiff_t y = 0; y < 3; y++)
            transform_taps(taps + 3 * y, 1, rows + PATCH * y, 1);
        ptrdiff_t position = pairs * inputs * 2;
        for (ptrdiff_t x = 0; x < PATCH; x++)
            transform_taps(rows + x, PATCH, filters + x * position + (block / 2 * inputs + i) * 2 + block % 2,
                           PATCH * position);
    }
}

typedef struct {
    const f32x8 *corner;
    ptrdiff_t width;
} square;

/* In place, or copied to `padded` with zeros where it leaves the map. */
static inline square square_at(cd_tensor map, int plane, int left, int top, int side, f32x8 *padded)
{
    const f32x8 *from = plane_of(map, plane);
    ptrdiff_t width = map.width;
    if (left >= 0 && top >= 0 && left + side <= map.width && top + side <= map.height)
        return (square){from + top * width + left, width};
    for (int i = 0; i < side * side; i++) {
        int x = left + i % side;
        int y = top + i / side;
        padded[i] = x >= 0 && y >= 0 && x < map.width && y < map.height ? from[y * width + x] : (f32x8){0};
    }
    return (square){padded, side};
}

static void transform_patch(cd_tensor in, int plane, int left, int top, f32x8 *to, ptrdiff_t position)
{
    f32x8 padded[POSITIONS], rows[POSITIONS];
    square from = square_at(in, plane, left, top, PATCH, padded);
    for (ptrdiff_t y = 0; y < PATCH; y++)
        transform_inputs(from.corner + y * from.width, 1, rows + y * PATCH, 1);
    for (ptrdiff_t x = 0; x < PATCH; x++)
        transform_inputs(rows + x, PATCH, to + x * position, PATCH * position);
}

static void store_patch(const f32x8 *products, ptrdiff_t position, cd_tensor out, int plane, int left,
                        int top)
{
    f32x8 columns[SIDE * PATCH], row[SIDE];
    for (ptrdiff_t x = 0; x < PATCH; x++)
        transform_products(products + x * position, PATCH * position, columns + x, PATCH);
    for (ptrdiff_t y = 0; y < CP_MIN(SIDE, out.height - top); y++) {
        f32x8 *to = plane_of(out, plane) + (top + y) * out.width + left;
        transform_products(columns + y * PATCH, 1, left + SIDE <= out.width ? to : row, 1);
        if (left + SIDE > out.width)
            memcpy(to, row, (size_t)(out.width - left) * sizeof *row);
    }
}

/* Six patches by two blocks of outputs, whose twelve sums stay in registers. */
static void multiply(const f32x8 *filters, const float *patches, ptrdiff_t blocks, f32x8 *products)
{
    f32x8 first[AT_ONCE] = {{0}}, second[AT_ONCE] = {{0}};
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

/* Patches are numbered through the batch. */
typedef struct {
    int image, left, top;
} patch_place;

static int patch_count(cd_tensor map)
{
    return map.batch * cp_divide_up(map.height, SIDE) * cp_divide_up(map.width, SIDE);
}

static patch_place place_of(cd_tensor map, int number)
{
    int across = cp_divide_up(map.width, SIDE);
    int down = cp_divide_up(map.height, SIDE);
    int row = number / across;
    return (patch_place){row / down, number % across * SIDE, row % down * SIDE};
}

/* As [position, block, GROUP]. The last patch fills a short group. */
static void transform_group(cd_tensor in, int first, f32x8 *patches)
{
    int blocks = cd_blocks(in.channels);
    int last = patch_count(in) - 1;
    patch_place places[GROUP];
    for (int t = 0; t < GROUP; t++)
        places[t] = place_of(in, CP_MIN(first + t, last));
    for (int block = 0; block < blocks; block++)
        for (int t = 0; t < GROUP; t++)
            transform_patch(in, places[t].image * blocks + block, places[t].left - 1, places[t].top - 1,
                            patches++, (ptrdiff_t)blocks * GROUP);
}

static ptrdiff_t pairs_of(cd_tensor out)
{
    return cp_divide_up(cd_blocks(out.channels), 2);
}

/* The products follow the patches, in the same layout. */
static void convolve_group(cd_tensor in, cd_tensor out, int first, const f32x8 *filters, f32x8 *patches)
{
    ptrdiff_t in_blocks = cd_blocks(in.channels);
    ptrdiff_t pairs = pairs_of(out);
    ptrdiff_t in_position = in_blocks * GROUP;
    f32x8 *products = patches + POSITIONS * in_position;
    transform_group(in, first, patches);
    for (ptrdiff_t pair = 0; pair < POSITIONS * pairs; pair++)
        for (int t = 0; t < GROUP; t += AT_ONCE)
            multiply(filters + pair * in_blocks * CD_BLOCK * 2,
                     (const float *)(patches + pair / pairs * in_position + t), in_blocks,
                     products + pair * 2 * GROUP + t);
    int blocks = cd_blocks(out.channels);
    for (int block = 0; block < blocks; block++, products += GROUP) {
        for (int t = 0; t < CP_MIN(GROUP, patch_count(out) - first); t++) {
            patch_place place = place_of(out, first + t);
            store_patch(products + t, 2 * pairs * GROUP, out, place.image * blocks + block, place.left,
                        place.top);
        }
    }
}

void TWIN(cd_winograd)(const cd_device *device, const cd_winograd_pass *pass, float *scratch)
{
    cd_winograd_room room = cd_winograd_room_for(pass->in.channels, pass->out.channels);
    ptrdiff_t pairs = pairs_of(pass->out);
    PARALLEL_FOR(device)
    for (int block = 0; block < 2 * pairs; block++)
        transform_filters(pass, block, cd_blocks(pass->in.channels) * CD_BLOCK, pairs, (f32x8 *)scratch);
    PARALLEL_FOR(device)
    for (int first = 0; first < patch_count(pass->in); first += GROUP)
        convolve_group(pass->in, pass->out, first, (f32x8 *)scratch,
                       (f32x8 *)(scratch + room.filters + (size_t)omp_get_thread_num() * room.per_thread));
}

/* ---- The filters' gradient. Its transforms are the transposes of those above. ---- */

static inline void spread_outputs(const f32x8 *y, ptrdiff_t in, f32x8 *m, ptrdiff_t out)
{
    f32x8 even = y[0] + NEAR2 * y[2 * in];
    f32x8 odd = y[in] + NEAR2 * y[3 * in];
    f32x8 far_even = y[0] + FAR2 * y[2 * in];
    f32x8 far_odd = y[in] + FAR2 * y[3 * in];
    m[0] = y[0];
    m[out] = even + NEAR * odd;
    m[2 * out] = even - NEAR * odd;
    m[3 * out] = far_even + FAR * far_odd;
    m[4 * out] = far_even - FAR * far_odd;
    m[5 * out] = y[3 * in];
}

static inline void gather_taps(const f32x8 *u, ptrdiff_t in, f32x8 *g, ptrdiff_t out)
{
    f32x8 sum = NEAR_WEIGHT * (u[in] + u[2 * in]);
    f32x8 far_sum = FAR_WEIGHT * (u[3 * in] + u[4 * in]);
    g[0] = ZERO_WEIGHT * u[0] + sum + far_sum;
    g[out] = NEAR_WEIGHT * NEAR * (u[in] - u[2 * in]) + FAR_WEIGHT * FAR * (u[3 * in] - u[4 * in]);
    g[2 * out] = u[5 * in] + NEAR2 * sum + FAR2 * far_sum;
}

static void spread_patch(cd_tensor gradient, int plane, int left, int top, f32x8 *to, ptrdiff_t position)
{
    f32x8 padded[SIDE * SIDE], rows[SIDE * PATCH];
    square from = square_at(gradient, plane, left, top, SIDE, padded);
    for (ptrdiff_t y = 0; y < SIDE; y++)
        spread_outputs(from.corner + y * from.width, 1, rows + y * PATCH, 1);
    for (ptrdiff_t x = 0; x < PATCH; x++)
        spread_outputs(rows + x, PATCH, to + x * position, PATCH * position);
}

/* Into the products' layout. Zeros fill a short group, and the odd block of the last pair. */
static void spread_group(cd_tensor gradient, int first, f32x8 *products)
{
    int blocks = cd_blocks(gradient.channels);
    ptrdiff_t pairs = pairs_of(gradient);
    ptrdiff_t position = 2 * pairs * GROUP;
    for (int block = 0; block < 2 * pairs; block++) {
        for (int number = first; number < first + GROUP; number++, products++) {
            patch_place place = place_of(gradient, number);
            if (block < blocks && place.image < gradient.batch)
                spread_patch(gradient, place.image * blocks + block, place.left, place.top, products,
                             position);
            else
                for (ptrdiff_t i = 0; i < POSITIONS; i++)
                    products[i * position] = (f32x8){0};
        }
    }
}

/* Half a block of inputs by two blocks of outputs, over `groups` that lie `apart` floats from each other. */
static void accumulate(const float *patches, const f32x8 *products, int groups, size_t apart, f32x8 *sums)
{
    f32x8 held[CD_BLOCK];
#pragma GCC unroll 8
    for (int i = 0; i < CD_BLOCK; i++)
        held[i] = sums[i];
    for (int group = 0; group < groups; group++, patches += apart, products += apart / CD_BLOCK) {
        for (int t = 0; t < GROUP; t++) {
#pragma GCC unroll 8
            for (int i = 0; i < CD_BLOCK; i++)
                held[i] += patches[t * CD_BLOCK + i / 2] * products[i % 2 * GROUP + t];
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < CD_BLOCK; i++)
        sums[i] = held[i];
}

static void add_filter_gradients(const cd_call *call, int block, const f32x8 *sums)
{
    ptrdiff_t channels = call->in[0].channels;
    ptrdiff_t inputs = cd_blocks(call->in[0].channels) * CD_BLOCK;
    ptrdiff_t position = pairs_of(call->out_gradient) * inputs * 2;
    for (ptrdiff_t i = 0; i < channels; i++) {
        f32x8 rows[3 * PATCH], taps[9];
        for (ptrdiff_t x = 0; x < PATCH; x++)
            gather_taps(sums + x * position + (block / 2 * inputs + i) * 2 + block % 2, PATCH * position,
                        rows + x, PATCH);
        for (ptrdiff_t y = 0; y < 3; y++)
            gather_taps(rows + PATCH * y, 1, taps + 3 * y, 1);
        for (int lane = 0; lane < CP_MIN(call->out_gradient.channels - block * CD_BLOCK, CD_BLOCK); lane++)
            for (int tap = 0; tap < 9; tap++)
                call->parameter_gradients[CD_CONV_WEIGHT][((block * CD_BLOCK + lane) * channels + i) * 9 +
                                                          tap] += taps[tap][lane];
    }
}

/* Threads transform a group each, and then share the positions, so they need only one copy of the sums. */
void TWIN(cd_winograd_gradient)(const cd_device *device, const cd_call *call, float *scratch)
{
    cd_tensor in = call->in[0];
    cd_tensor gradient = call->out_gradient;
    cd_winograd_room room = cd_winograd_room_for(in.channels, gradient.channels);
    ptrdiff_t inputs = cd_blocks(in.channels) * CD_BLOCK;
    ptrdiff_t pairs = pairs_of(gradient);
    f32x8 *sums = (f32x8 *)scratch;
    float *patches = scratch + room.filters;
    float *products = patches + POSITIONS * inputs * GROUP;
    int threads = device->capacity.threads;
    for (int first = 0; first < patch_count(in); first += threads * GROUP) {
        int groups = CP_MIN(threads, cp_divide_up(patch_count(in) - first, GROUP));
        PARALLEL_FOR(device)
        for (int group = 0; group < groups; group++) {
            size_t own = (size_t)group * room.per_thread;
            transform_group(in, first + group * GROUP, (f32x8 *)(patches + own));
            spread_group(gradient, first + group * GROUP, (f32x8 *)(products + own));
        }
        PARALLEL_FOR(device)
        for (ptrdiff_t pair = 0; pair < POSITIONS * pairs; pair++) {
            if (!first)
                memset(sums + pair * inputs * 2, 0, (size_t)inputs * 2 * sizeof *sums);
            for (ptrdiff_t i = 0; i < inputs; i += CD_BLOCK / 2)
                accumulate(patches + (pair / pairs * inputs + i - i % CD_BLOCK) * GROUP + i % CD_BLOCK,
                           (f32x8 *)products + pair * 2 * GROUP, groups, room.per_thread,
                           sums + (pair * inputs + i) * 2);
        }
    }
    PARALLEL_FOR(device)
    for (int block = 0; block < cd_blocks(gradient.channels); block++)
        add_filter_gradients(call, block, sums);
}
