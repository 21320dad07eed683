/* The filters' gradient by Winograd's method. With e the gradient of a patch's outputs:
 *
 *   d g = G' [sum over patches of (A e A') * (B' d B)] G */
#include "model/cpu/ops/conv/winograd.h"

/* The patches that a thread transforms in a round. */
enum { GROUP = 32 };

/* These apply A and G' along one axis. */

static ALWAYS_INLINE void spread_outputs(const f32v *y, ptrdiff_t in, f32v *m, ptrdiff_t out)
{
    f32v even = y[0] + NEAR2 * y[2 * in];
    f32v odd = y[in] + NEAR2 * y[3 * in];
    f32v far_even = y[0] + FAR2 * y[2 * in];
    f32v far_odd = y[in] + FAR2 * y[3 * in];
    m[0] = y[0];
    m[out] = even + NEAR * odd;
    m[2 * out] = even - NEAR * odd;
    m[3 * out] = far_even + FAR * far_odd;
    m[4 * out] = far_even - FAR * far_odd;
    m[5 * out] = y[3 * in];
}

static ALWAYS_INLINE void gather_taps(const f32v *u, ptrdiff_t in, f32v *g, ptrdiff_t out)
{
    f32v sum = NEAR_WEIGHT * (u[in] + u[2 * in]);
    f32v far_sum = FAR_WEIGHT * (u[3 * in] + u[4 * in]);
    g[0] = ZERO_WEIGHT * u[0] + sum + far_sum;
    g[out] = NEAR_WEIGHT * NEAR * (u[in] - u[2 * in]) + FAR_WEIGHT * FAR * (u[3 * in] - u[4 * in]);
    g[2 * out] = u[5 * in] + NEAR2 * sum + FAR2 * far_sum;
}

typedef struct {
    const cd_call *call;
    float *sums;                /* [position, padded inputs, columns] */
    float *patches, *gradients; /* of one round, transformed */
    ptrdiff_t in_position, out_position;
    element *zeros;
} work;

static ptrdiff_t position_floats(const cd_call *call)
{
    return pixel_step(call->in[0]) * cd_columns_for(call->out.channels);
}

static size_t carve(work *w, const cd_call *call, void *scratch)
{
    cp_carver carver = {.base = scratch, .shared = true};
    int threads = call->capacity->threads;
    w->call = call;
    w->in_position = position_step(call->in[0], threads * GROUP);
    w->out_position = position_step(call->out, threads * GROUP);
    CP_CARVE(&carver, w->sums, (size_t)(POSITIONS * position_floats(call)));
    CP_CARVE(&carver, w->patches, (size_t)(POSITIONS * w->in_position));
    CP_CARVE(&carver, w->gradients, (size_t)(POSITIONS * w->out_position));
    CP_CARVE(&carver, w->zeros, (size_t)CP_MAX(pixel_step(call->in[0]), pixel_step(call->out)));
    return carver.used;
}

size_t TWIN(cd_winograd_gradient_bytes)(const cd_call *call)
{
    return carve(&(work){0}, call, NULL);
}

static void spread_patch(cd_tensor gradient, ptrdiff_t number, const element *zeros, float *to,
                         ptrdiff_t position)
{
    cd_place corner = patch_corner(gradient, number);
    const element *pixels[SIDE][SIDE];
    for (int y = 0; y < SIDE; y++)
#pragma GCC unroll 4
        for (int x = 0; x < SIDE; x++)
            pixels[y][x] = cd_pixel_or_zeros(gradient, corner.image, corner.y + y, corner.x + x, zeros);
    for (ptrdiff_t c = 0; c < pixel_step(gradient); c += CD_LANES) {
        f32v rows[SIDE * PATCH];
#pragma GCC unroll 4
        for (ptrdiff_t y = 0; y < SIDE; y++) {
            f32v row[SIDE];
#pragma GCC unroll 4
            for (int x = 0; x < SIDE; x++)
                row[x] = load_elements(pixels[y][x] + c, pixel_step(gradient) - c);
            spread_outputs(row, 1, rows + y * PATCH, 1);
        }
#pragma GCC unroll 6
        for (ptrdiff_t x = 0; x < PATCH; x++)
            spread_outputs(rows + x, PATCH, (f32v *)(to + c + x * position), PATCH * position / CD_LANES);
    }
}

static void add_position(const work *w, ptrdiff_t position, ptrdiff_t patches, bool adds,
                         cd_prefetcher next[2])
{
    const cd_call *call = w->call;
    ptrdiff_t columns = cd_columns_for(call->out.channels);
    for (int number = 0; number < cd_panel_count(call->out.channels); number++) {
        cd_panel panel = cd_panel_at(call->out.channels, number);
        for (ptrdiff_t input = 0; input < call->in[0].channels; input += CD_ROWS) {
            cd_segment segment = cd_even_segment(w->patches + position * w->in_position + input, 1,
                                                 next_stretch(&next[input / CD_ROWS % 2], patches));
            cd_product product = {.segments = &segment,
                                  .segment_count = 1,
                                  .depth = patches,
                                  .a_step = patch_step(call->in[0]),
                                  .b = w->gradients + position * w->out_position + panel.first,
                                  .b_step = patch_step(call->out),
                                  .vectors = panel.vectors,
                                  .sums = w->sums + position * position_floats(call) + input * columns +
                                          panel.first,
                                  .sums_step = columns,
                                  .adds = adds};
            FLOAT32_TWIN(cd_multiply)(&product);
        }
    }
}

/* Leaves the nine taps where the first nine positions were. */
static void gather_filter(f32v *sums, ptrdiff_t position)
{
    f32v rows[3 * PATCH];
#pragma GCC unroll 6
    for (ptrdiff_t x = 0; x < PATCH; x++)
        gather_taps(sums + x * position, PATCH * position, rows + x, PATCH);
#pragma GCC unroll 3
    for (ptrdiff_t y = 0; y < 3; y++)
        gather_taps(rows + PATCH * y, 1, sums + 3 * y * position, position);
}

/* Threads share out the patches of a round and then the positions, so they need only one copy of the sums. */
void TWIN(cd_add_winograd_gradient)(const cd_device *device, const cd_call *call, void *scratch)
{
    work w;
    carve(&w, call, scratch);
    cd_tensor in = call->in[0];
    cd_zero_pixel(w.zeros, in);
    cd_zero_pixel(w.zeros, call->out);
    ptrdiff_t round = (ptrdiff_t)call->capacity->threads * GROUP;
    for (ptrdiff_t first = 0; first < patch_count(in); first += round) {
        ptrdiff_t count = CP_MIN(patch_count(in) - first, round);
        PARALLEL_FOR(device)
        for (ptrdiff_t i = 0; i < count; i++) {
            TWIN(cd_transform_patch)
            (in, first + i, w.zeros, w.patches + i * patch_step(in), w.in_position);
            spread_patch(call->out_gradient, first + i, w.zeros, w.gradients + i * patch_step(call->out),
                         w.out_position);
        }
        PARALLEL_FOR(device)
        for (int share = 0; share < device->threads; share++) {
            /* Prefetches the patches that this thread transforms in the next round. */
            ptrdiff_t own = first + round + round * share / device->threads;
            cd_prefetcher next[] = {prefetcher_of(in, own, round / device->threads),
                                    prefetcher_of(call->out_gradient, own, round / device->threads)};
            for (int position = POSITIONS * share / device->threads;
                 position < POSITIONS * (share + 1) / device->threads; position++)
                add_position(&w, position, count, first > 0, next);
        }
    }
    PARALLEL_FOR(device)
    for (ptrdiff_t i = 0; i < (ptrdiff_t)in.channels * vectors_for(call->out.channels); i++)
        gather_filter((f32v *)w.sums + i, position_floats(call) / CD_LANES);
    TWIN(cd_add_packed_gradient)(device, call, w.sums);
}
