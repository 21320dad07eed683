/* A transposition of each RoI, which fits the cache. */
#include "model/cpu/simd.h"

static ALWAYS_INLINE void transpose(const cd_device *device, cd_tensor maps, cd_tensor rows, bool flattens)
{
    ptrdiff_t pixels = (ptrdiff_t)cd_tensor_pixels(maps);
    ptrdiff_t step = pixel_step(maps);
    PARALLEL_FOR(device)
    for (ptrdiff_t roi = 0; roi < maps.batch; roi++) {
        element *map = pixel_at(maps, roi * pixels);
        element *row = pixel_at(rows, roi);
        /* Zeros for the padding. */
        memset(flattens ? row : map, 0, (size_t)(flattens ? pixel_step(rows) : pixels * step) * sizeof *row);
        for (ptrdiff_t c = 0; c < maps.channels; c++) {
            for (ptrdiff_t pixel = 0; pixel < pixels; pixel++) {
                if (flattens)
                    row[c * pixels + pixel] = map[pixel * step + c];
                else
                    map[pixel * step + c] = row[c * pixels + pixel];
            }
        }
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    transpose(device, call->in[0], call->out, true);
}

static void backward(cd_device *device, const cd_call *call)
{
    transpose(device, call->in_gradient[0], call->out_gradient, false);
}

const cd_kernel TWIN(cd_cpu_flatten) = {.operation = "flatten", .forward = forward, .backward = backward};
