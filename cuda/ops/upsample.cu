/* In the backward pass each input gathers from the outputs that took from it, which needs no atomics. */
#include "taps.cuh"

static __global__ void interpolate(cd_upsample_settings mode, cd_tensor in, cd_tensor out)
{
    FOR_EACH (i, vectors_of(out)) {
        place at = place_of(out, i);
        cd_taps down = cd_taps_for(mode, at.y, in.height, out.height);
        cd_taps across = cd_taps_for(mode, at.x, in.width, out.width);
        float8 sum = {};
        add_taps(sum, in, at.image, down, across, at.block);
        store(out, i, sum);
    }
}

/* Along one axis: at least the outputs that take from an input. A ratio that is not whole may round by one.
 */
static __device__ span takers_of(cd_upsample_settings mode, int position, int in, int out)
{
    if (mode.aligns_corners) {
        if (in == 1)
            return {0, out};
        int first = (int)((long long)(position - 1) * (out - 1) / (in - 1));
        int last = (int)((long long)(position + 1) * (out - 1) / (in - 1));
        return {max(first, 0), min(last + 1, out)};
    }
    int margin = (mode.bilinear ? (cp_divide_up(out, in) + 1) / 2 : 0) + (out % in != 0);
    int first = (int)((long long)position * out / in);
    int end = (int)(((long long)(position + 1) * out + in - 1) / in);
    return {max(first - margin, 0), min(end + margin, out)};
}

static __global__ void gather_gradients(cd_upsample_settings mode, cd_tensor in, cd_tensor out,
                                        bool accumulates)
{
    FOR_EACH (i, vectors_of(in)) {
        place at = place_of(in, i);
        span rows = takers_of(mode, at.y, in.height, out.height);
        span columns = takers_of(mode, at.x, in.width, out.width);
        float8 sum = {};
        for (int y = rows.first; y < rows.end; y++) {
            float down = weight_on(cd_taps_for(mode, y, in.height, out.height), at.y);
            for (int x = columns.first; x < columns.end; x++) {
                float across = weight_on(cd_taps_for(mode, x, in.width, out.width), at.x);
                add_weighted(sum, out, {at.image, y, x, at.block}, down * across);
            }
        }
        store_gradient(in, i, sum, accumulates);
    }
}

static cd_upsample_settings mode_of(const cd_call *call)
{
    return *(const cd_upsample_settings *)call->node->settings;
}

static void forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, interpolate, vectors_of(call->out), mode_of(call), call->in[0], call->out);
}

static void backward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, gather_gradients, vectors_of(call->in[0]), mode_of(call), call->in_gradient[0],
                    call->out_gradient, call->accumulated_inputs != 0);
}

const cd_kernel cd_cuda_upsample = {
    .operation = "upsample", .forward = forward, .backward = backward, .accumulates = true};
