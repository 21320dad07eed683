/* out = in[0] + in[1], and each input's gradient is the output's. */
#include "model/cpu/simd.h"

static void forward(cd_device *device, const cd_call *call)
{
    const f32x8 *a = vectors_in(call->in[0]);
    const f32x8 *b = vectors_in(call->in[1]);
    f32x8 *out = vectors_in(call->out);
    size_t count = vector_count(call->out);
    PARALLEL_FOR(device)
    for (size_t i = 0; i < count; i++)
        out[i] = a[i] + b[i];
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_tensor from = call->out_gradient;
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(from); p++)
        memcpy(plane_of(call->in_gradient[0], p), plane_of(from, p), cd_tensor_pixels(from) * sizeof(f32x8));
}

const cd_kernel TWIN(cd_cpu_add) = {.operation = "add", .forward = forward, .backward = backward};
