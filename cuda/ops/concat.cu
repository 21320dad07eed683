/* Every part has whole blocks of channels, so each vector of the whole is a copy of one part's. */
#include "kernel.cuh"

struct part_list {
    cd_tensor parts[CD_MAX_INPUTS];
};

static __global__ void copy_parts(IN_PLACE part_list list, cd_tensor whole, bool joining)
{
    int blocks = cd_blocks(whole.channels);
    FOR_EACH (i, vectors_of(whole)) {
        const cd_tensor *part = list.parts;
        int block = i % blocks;
        while (block >= cd_blocks(part->channels)) {
            block -= cd_blocks(part->channels);
            part++;
        }
        int own = i / blocks * cd_blocks(part->channels) + block;
        if (joining)
            store(whole, i, load(*part, own));
        else
            store(*part, own, load(whole, i));
    }
}

static void launch_copy(cd_device *device, const cd_tensor *parts, cd_tensor whole, bool joining)
{
    part_list list;
    memcpy(list.parts, parts, sizeof list.parts);
    LAUNCH_FOR_EACH(device, copy_parts, vectors_of(whole), list, whole, joining);
}

static void forward(cd_device *device, const cd_call *call)
{
    launch_copy(device, call->in, call->out, true);
}

static void backward(cd_device *device, const cd_call *call)
{
    launch_copy(device, call->in_gradient, call->out_gradient, false);
}

const cd_kernel cd_cuda_concat = {.operation = "concat", .forward = forward, .backward = backward};
