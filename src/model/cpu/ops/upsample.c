/* The operations without parameters. */
#include "model/ops/upsample.h"
#include "model/cpu/simd.h"

/* Every part has whole blocks of channels. */
static void copy_parts(cd_device *device, const cd_tensor *parts, cd_tensor joined, bool joining)
{
    int blocks = cd_blocks(joined.channels);
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(joined); p++) {
        const cd_tensor *part = parts;
        int block = p % blocks;
        for (; block >= cd_blocks(part->channels); part++)
            block -= cd_blocks(part->channels);
        void *own = cd_plane(*part, p / blocks, block), *shared = plane_of(joined, p);
        memcpy(joining ? shared : own, joining ? own : shared, cd_tensor_pixels(joined) * sizeof(f32x8));
    }
}

void KERNEL(concat_forward)(cd_device *device, const cd_call *call)
{
    copy_parts(device, call->in, call->out, true);
}

void KERNEL(concat_backward)(cd_device *device, const cd_call *call)
{
    copy_parts(device, call->in_gradient, call->out_gradient, false);
}

void KERNEL(add)(cd_device *device, cd_tensor to, cd_tensor from)
{
    PARALLEL_FOR(device)
    for (size_t i = 0; i < cd_tensor_elements(to) / CD_BLOCK; i++)
        ((f32x8 *)to.data)[i] += ((f32x8 *)from.data)[i];
}

/* Of equal values the first wins, as in PyTorch. */
static f32x8 window_maximum(const f32x8 *plane, cd_tensor shape, int pixel, int reach, i32x8 *where)
{
    int x = pixel % shape.width, y = pixel / shape.width;
    int left = CP_MAX(x - reach, 0), right = CP_MIN(x + reach, shape.width - 1);
    f32x8 best = splat(-INFINITY);
    *where = (i32x8){0} + pixel;
    for (int row = CP_MAX(y - reach, 0); row <= CP_MIN(y + reach, shape.height - 1); row++) {
        for (int i = row * shape.width + left; i <= row * shape.width + right; i++) {
            i32x8 better = plane[i] > best;
            *where = (better & i) | (*where & ~better);
            best = larger(plane[i], best);
        }
    }
    return best;
}

void KERNEL(max_pool_forward)(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++)
        for (int i = 0; i < in.height * in.width; i++)
            plane_of(call->out, p)[i] =
                window_maximum(plane_of(in, p), in, i, call->node->kernel / 2, &(i32x8){0});
}

void KERNEL(max_pool_backward)(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++) {
        f32x8 *to = memset(plane_of(call->in_gradient[0], p), 0, cd_tensor_pixels(in) * sizeof(f32x8));
        for (int i = 0; i < in.height * in.width; i++) {
            i32x8 where;
            window_maximum(plane_of(in, p), in, i, call->node->kernel / 2, &where);
            for (int lane = 0; lane < CD_BLOCK; lane++)
                to[where[lane]][lane] += plane_of(call->out_gradient, p)[i][lane];
        }
    }
}

/* Backward spreads along the same taps that forward gathers by. */
static inline void upsample(cd_device *device, cd_op op, cd_tensor small, cd_tensor large, bool forward)
{
    int corners = op == CD_OP_BILINEAR ? 4 : 1;
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(small); p++) {
        f32x8 *coarse = plane_of(small, p), *fine = plane_of(large, p);
        if (!forward)
            memset(coarse, 0, cd_tensor_pixels(small) * sizeof(f32x8));
        for (int y = 0; y < large.height; y++) {
            cd_taps down = cd_taps_for(op, y, small.height, large.height);
            for (int x = 0; x < large.width; x++, fine++) {
                cd_taps across = cd_taps_for(op, x, small.width, large.width);
                f32x8 sum = {0};
                for (int corner = 0; corner < corners; corner++) {
                    f32x8 *tap = &coarse[down.at[corner / 2] * small.width + across.at[corner % 2]];
                    float weight = down.weight[corner / 2] * across.weight[corner % 2];
                    if (forward)
                        sum += weight * *tap;
                    else
                        *tap += weight * *fine;
                }
                if (forward)
                    *fine = sum;
            }
        }
    }
}

void KERNEL(enlarge_forward)(cd_device *device, const cd_call *call)
{
    upsample(device, call->node->op, call->in[0], call->out, true);
}

void KERNEL(enlarge_backward)(cd_device *device, const cd_call *call)
{
    upsample(device, call->node->op, call->in_gradient[0], call->out_gradient, false);
}
