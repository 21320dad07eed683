/* out = max(in, 0), and d in = d out where in > 0. */
#include "kernel.cuh"

/* Passes on `from` where `in` is positive, or NaN. */
static __global__ void gate_by_sign(cd_tensor in, cd_tensor from, cd_tensor to)
{
    FOR_EACH (i, vectors_of(to)) {
        float8 sign = load(in, i);
        float8 values = load(from, i);
        FOR_LANES (lane)
            values.at[lane] = sign.at[lane] <= 0 ? 0 : values.at[lane];
        store(to, i, values);
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, gate_by_sign, vectors_of(call->out), call->in[0], call->in[0], call->out);
}

static void backward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, gate_by_sign, vectors_of(call->out), call->in[0], call->out_gradient,
                    call->in_gradient[0]);
}

const cd_kernel cd_cuda_relu = {.operation = "relu", .forward = forward, .backward = backward};
