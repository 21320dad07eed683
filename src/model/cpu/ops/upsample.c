/* The backward pass spreads the gradient along the same taps that the forward pass gathers by. */
#include "model/ops/upsample.h"

#include "model/cpu/simd.h"

static inline void visit_taps(cd_device *device, const cd_call *call, cd_tensor small, cd_tensor large,
                              bool gathers)
{
    bool bilinear = ((const cd_upsample_settings *)call->node->settings)->bilinear;
    int corners = bilinear ? 4 : 1;
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(small); p++) {
        f32x8 *coarse = plane_of(small, p);
        f32x8 *fine = plane_of(large, p);
        if (!gathers)
            memset(coarse, 0, cd_tensor_pixels(small) * sizeof(f32x8));
        for (int y = 0; y < large.height; y++) {
            cd_taps down = cd_taps_for(bilinear, y, small.height, large.height);
            for (int x = 0; x < large.width; x++, fine++) {
                cd_taps across = cd_taps_for(bilinear, x, small.width, large.width);
                f32x8 sum = {0};
                for (int corner = 0; corner < corners; corner++) {
                    f32x8 *tap = &coarse[down.at[corner / 2] * small.width + across.at[corner % 2]];
                    float weight = down.weight[corner / 2] * across.weight[corner % 2];
                    if (gathers)
                        sum += weight * *tap;
                    else
                        *tap += weight * *fine;
                }
                if (gathers)
                    *fine = sum;
            }
        }
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    visit_taps(device, call, call->in[0], call->out, true);
}

static void backward(cd_device *device, const cd_call *call)
{
    visit_taps(device, call, call->in_gradient[0], call->out_gradient, false);
}

const cd_kernel TWIN(cd_cpu_upsample) = {.operation = "upsample", .forward = forward, .backward = backward};
