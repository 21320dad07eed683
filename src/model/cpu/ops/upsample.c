/* The backward pass spreads the gradient along the same taps that the forward pass gathers by. */
#include "model/ops/upsample.h"

#include "model/cpu/columns.h"

/* The pixels of the input that one pixel of the output mixes. */
typedef struct {
    int count, pixels[4];
    float weights[4];
} corners;

static inline corners corners_of(const cd_call *call, int y, int x)
{
    cd_upsample_settings mode = *(const cd_upsample_settings *)call->node->settings;
    cd_taps down = cd_taps_for(mode, y, call->in[0].height, call->out.height);
    cd_taps across = cd_taps_for(mode, x, call->in[0].width, call->out.width);
    corners found = {.count = mode.bilinear ? 4 : 1};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        found.pixels[i] = down.at[i / 2] * call->in[0].width + across.at[i % 2];
        found.weights[i] = down.weight[i / 2] * across.weight[i % 2];
    }
    return found;
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_tensor out = call->out;
    ptrdiff_t step = pixel_step(out);
    PARALLEL_FOR(device)
    for (int row = 0; row < out.batch * out.height; row++) {
        const element *image = pixel_at(call->in[0], pixel_number(call->in[0], row / out.height, 0, 0));
        for (int x = 0; x < out.width; x++) {
            corners from = corners_of(call, row % out.height, x);
            element *to = pixel_at(out, (ptrdiff_t)row * out.width + x);
            for (ptrdiff_t c = 0; c < step; c += CD_LANES) {
                f32v sum = {0};
                for (int i = 0; i < from.count; i++)
                    sum += from.weights[i] * load_elements(image + from.pixels[i] * step + c, step - c);
                store_elements(to + c, step - c, sum);
            }
        }
    }
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_tensor out = call->out_gradient;
    PARALLEL_FOR(device)
    for (int number = 0; number < column_count(out); number++) {
        column c = column_at(out, number);
        f32v *sums = cleared_column(device, call->in[0]);
        const element *from = column_start(out, c);
        for (int y = 0; y < out.height; y++) {
            for (int x = 0; x < out.width; x++) {
                corners to = corners_of(call, y, x);
                f32v gradient = load_elements(from + (y * out.width + x) * pixel_step(out), c.left);
                for (int i = 0; i < to.count; i++)
                    sums[to.pixels[i]] += to.weights[i] * gradient;
            }
        }
        store_column(call->in_gradient[0], c, sums);
    }
}

const cd_kernel TWIN(cd_cpu_upsample) = {
    .operation = "upsample", .forward = forward, .backward = backward, .scratch_bytes = column_scratch_bytes};
