/* The backward pass finds each window's maximum again, and adds the output's gradient there. */
#include "model/ops/max_pool.h"

#include "model/cpu/simd.h"

/* For one pixel of the output. `where` gets the pixels of the input's plane that hold the maxima. */
static inline f32x8 window_maximum(const cd_call *call, const f32x8 *plane, int pixel, i32x8 *where)
{
    const cd_max_pool_settings *pool = call->node->settings;
    int width = call->in[0].width;
    int reach = pool->kernel / 2;
    int x = pixel % call->out.width * pool->stride;
    int y = pixel / call->out.width * pool->stride;
    int left = CP_MAX(x - reach, 0);
    int right = CP_MIN(x + reach, width - 1);
    int bottom = CP_MIN(y + reach, call->in[0].height - 1);
    f32x8 best = splat(-INFINITY);
    *where = (i32x8){0} + (y * width + x);
    for (int row = CP_MAX(y - reach, 0); row <= bottom; row++) {
        for (int i = row * width + left; i <= row * width + right; i++) {
            i32x8 better = plane[i] > best;
            *where = (better & i) | (*where & ~better);
            best = larger(plane[i], best);
        }
    }
    return best;
}

static void forward(cd_device *device, const cd_call *call)
{
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(call->out); p++) {
        f32x8 *out = plane_of(call->out, p);
        i32x8 unused;
        for (int i = 0; i < call->out.height * call->out.width; i++)
            out[i] = window_maximum(call, plane_of(call->in[0], p), i, &unused);
    }
}

static void backward(cd_device *device, const cd_call *call)
{
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(call->out); p++) {
        const f32x8 *from = plane_of(call->out_gradient, p);
        f32x8 *to = plane_of(call->in_gradient[0], p);
        memset(to, 0, cd_tensor_pixels(call->in[0]) * sizeof(f32x8));
        for (int i = 0; i < call->out.height * call->out.width; i++) {
            i32x8 where;
            window_maximum(call, plane_of(call->in[0], p), i, &where);
            for (int lane = 0; lane < CD_BLOCK; lane++)
                to[where[lane]][lane] += from[i][lane];
        }
    }
}

const cd_kernel TWIN(cd_cpu_max_pool) = {.operation = "max_pool", .forward = forward, .backward = backward};
