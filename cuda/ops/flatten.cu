/* rows[roi, c pixels + pixel] = maps[roi, pixel, c]
 *
 * A thread takes one vector of a map, and its neighbours take the next pixels of the same channels. So a warp
 * touches whole sectors on both sides. */
#include "kernel.cuh"

struct map_vector {
    int roi, index;
    int first_column, pixels; /* lane k is the row's column first_column + k pixels */
};

static __device__ map_vector map_vector_at(const cd_tensor &maps, int number)
{
    int pixels = maps.height * maps.width;
    int blocks = cd_blocks(maps.channels);
    int pixel = number % pixels;
    int block = number / pixels % blocks;
    int roi = number / pixels / blocks;
    return {roi, row_at(maps, roi, pixel) * blocks + block, block * CD_BLOCK * pixels + pixel, pixels};
}

/* The zeros that pad a map are more than enough to pad its row. */
static __global__ void flatten_maps(cd_tensor maps, cd_tensor rows)
{
    FOR_EACH (i, vectors_of(maps)) {
        map_vector at = map_vector_at(maps, i);
        float8 values = load(maps, at.index);
        FOR_LANES (lane) {
            int column = at.first_column + lane * at.pixels;
            if (column < cd_padded_channels(rows.channels))
                set_element(rows, at.roi, column, values.at[lane]);
        }
    }
}

static __global__ void unflatten_rows(cd_tensor rows, cd_tensor maps)
{
    FOR_EACH (i, vectors_of(maps)) {
        map_vector at = map_vector_at(maps, i);
        float8 values;
        FOR_LANES (lane) {
            int column = at.first_column + lane * at.pixels;
            values.at[lane] = column < rows.channels ? element(rows, at.roi, column) : 0;
        }
        store(maps, at.index, values);
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, flatten_maps, vectors_of(call->in[0]), call->in[0], call->out);
}

static void backward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, unflatten_rows, vectors_of(call->in[0]), call->out_gradient,
                    call->in_gradient[0]);
}

const cd_kernel cd_cuda_flatten = {.operation = "flatten", .forward = forward, .backward = backward};
