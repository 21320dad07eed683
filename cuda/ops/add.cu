/* out = in[0] + in[1], and each input's gradient is the output's. */
#include "kernel.cuh"

static __global__ void add_tensors(cd_tensor a, cd_tensor b, cd_tensor out)
{
    FOR_EACH (i, vectors_of(out)) {
        float8 sum = load(a, i);
        float8 more = load(b, i);
        FOR_LANES (lane)
            sum.at[lane] += more.at[lane];
        store(out, i, sum);
    }
}

static __global__ void copy_tensor(cd_tensor from, cd_tensor to)
{
    FOR_EACH (i, vectors_of(to))
        store(to, i, load(from, i));
}

static void forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, add_tensors, vectors_of(call->out), call->in[0], call->in[1], call->out);
}

static void backward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, copy_tensor, vectors_of(call->out), call->out_gradient, call->in_gradient[0]);
}

const cd_kernel cd_cuda_add = {.operation = "add", .forward = forward, .backward = backward};
