/* Every part has whole blocks of channels, so each plane of the whole is a copy of one part's. */
#include "model/cpu/simd.h"

static void copy_parts(cd_device *device, const cd_tensor *parts, cd_tensor whole, bool joining)
{
    int blocks = cd_blocks(whole.channels);
    size_t bytes = cd_tensor_pixels(whole) * sizeof(f32x8);
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(whole); p++) {
        const cd_tensor *part = parts;
        int block = p % blocks;
        while (block >= cd_blocks(part->channels)) {
            block -= cd_blocks(part->channels);
            part++;
        }
        if (joining)
            memcpy(plane_of(whole, p), cd_plane(*part, p / blocks, block), bytes);
        else
            memcpy(cd_plane(*part, p / blocks, block), plane_of(whole, p), bytes);
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    copy_parts(device, call->in, call->out, true);
}

static void backward(cd_device *device, const cd_call *call)
{
    copy_parts(device, call->in_gradient, call->out_gradient, false);
}

const cd_kernel TWIN(cd_cpu_concat) = {.operation = "concat", .forward = forward, .backward = backward};
