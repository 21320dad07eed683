/* image[n, y, x, c] = (pixels[n, c, y, x] - mean[c]) / std[c], and zero outside the sample. */
#include "kernel.cuh"

static __global__ void normalize_images(const cp_batch *batch, cd_normalization normalization,
                                        cd_tensor image)
{
    const uint8_t *bytes = (const uint8_t *)batch->images;
    FOR_EACH (i, vectors_of(image)) {
        place at = place_of(image, i);
        bool inside = at.y < batch->sizes[2 * at.image] && at.x < batch->sizes[2 * at.image + 1];
        float8 pixel = {};
        for (int c = 0; inside && c < 3; c++) {
            float value = bytes[((3 * at.image + c) * batch->height + at.y) * batch->width + at.x];
            pixel.at[c] = (value - normalization.mean[c]) / normalization.std[c];
        }
        store(image, i, pixel);
    }
}

void cd_cuda_normalize(cd_device *device, const cd_normalization *normalization, cd_tensor image)
{
    LAUNCH_FOR_EACH(device, normalize_images, vectors_of(image), &device->layout.step->batch, *normalization,
                    image);
}
