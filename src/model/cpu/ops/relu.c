/* out = max(in, 0), and d in = d out where in > 0. */
#include "model/cpu/simd.h"

static void forward(cd_device *device, const cd_call *call)
{
    const f32x8 *in = vectors_in(call->in[0]);
    f32x8 *out = vectors_in(call->out);
    PARALLEL_FOR(device)
    for (size_t i = 0; i < vector_count(call->out); i++)
        out[i] = larger(splat(0), in[i]);
}

static void backward(cd_device *device, const cd_call *call)
{
    const f32x8 *in = vectors_in(call->in[0]);
    const f32x8 *out_gradient = vectors_in(call->out_gradient);
    f32x8 *in_gradient = vectors_in(call->in_gradient[0]);
    PARALLEL_FOR(device)
    for (size_t i = 0; i < vector_count(call->out); i++)
        in_gradient[i] = only_where(in[i] > splat(0), out_gradient[i]);
}

const cd_kernel TWIN(cd_cpu_relu) = {.operation = "relu", .forward = forward, .backward = backward};
