/* The gradient of depthwise filters:
 *
 *   d filter[c, ky, kx] = sum over n, y, x of d out[n, c, y, x] * in[n, c, y + ky - pad, x + kx - pad]
 *
 * For filters above 3x3 oneDNN has only its reference code, which would take three times as long as the rest
 * of a step. */
#include "model/cpu/ops/conv/kernels.h"
#include "model/cpu/simd.h"

/* Four sums, so that each addition need not wait for the last. */
static f32x8 dot(const f32x8 *a, const f32x8 *b, int count)
{
    f32x8 s0 = {0}, s1 = {0}, s2 = {0}, s3 = {0};
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        s0 += a[i] * b[i];
        s1 += a[i + 1] * b[i + 1];
        s2 += a[i + 2] * b[i + 2];
        s3 += a[i + 3] * b[i + 3];
    }
    for (; i < count; i++)
        s0 += a[i] * b[i];
    return (s0 + s1) + (s2 + s3);
}

void TWIN(cd_depthwise_gradient)(cd_device *device, const cd_call *call, float *packed)
{
    cd_tensor in = call->in[0];
    int kernel = cd_conv_of(call)->kernel;
    int reach = kernel / 2;
    PARALLEL_FOR(device)
    for (int task = 0; task < cd_blocks(in.channels) * kernel; task++) {
        int block = task / kernel;
        int dy = task % kernel - reach;
        f32x8 *sums = memset((f32x8 *)packed + task * kernel, 0, (size_t)kernel * sizeof(f32x8));
        for (int image = 0; image < in.batch; image++) {
            for (int y = CP_MAX(-dy, 0); y < in.height - CP_MAX(dy, 0); y++) {
                const f32x8 *gradient = (f32x8 *)cd_plane(call->out_gradient, image, block) + y * in.width;
                const f32x8 *row = (f32x8 *)cd_plane(in, image, block) + (y + dy) * in.width;
                for (int dx = -reach; dx <= reach; dx++)
                    sums[dx + reach] +=
                        dot(gradient + CP_MAX(-dx, 0), row + CP_MAX(dx, 0), in.width - CP_MAX(dx, -dx));
            }
        }
    }
}
