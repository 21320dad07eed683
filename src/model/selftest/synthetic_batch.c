#include "model/selftest/harness.h"

const cd_normalization cd_synthetic_normalization = {{104, 116, 124}, {57, 58, 59}};

typedef struct {
    uint8_t *images, *ignore, *has_mask, *masks;
    int32_t *sizes, *offsets, *labels, *mask_rects;
    float *boxes, *centers;
    uint64_t *mask_offsets;
} arrays;

cd_capacity cd_synthetic_capacity(cd_shape training, cd_shape predicting)
{
    return (cd_capacity){.training = training,
                         .predicting = predicting,
                         .candidates = 100,
                         .labels = CD_SYNTHETIC_LABELS,
                         .instances = CD_SYNTHETIC_INSTANCES,
                         .mask_bytes = CD_SYNTHETIC_MASK_BYTES};
}

static size_t carve(arrays *a, void *block, cd_shape shape, int stride)
{
    cp_carver carver = {.base = block};
    size_t images = (size_t)shape.batch, pixels = images * (size_t)(shape.height * shape.width),
           instances = CD_SYNTHETIC_INSTANCES;
    CP_CARVE(&carver, a->images, 3 * pixels);
    CP_CARVE(&carver, a->ignore, pixels / (size_t)(stride * stride));
    CP_CARVE(&carver, a->sizes, 2 * images);
    CP_CARVE(&carver, a->offsets, images + 1);
    CP_CARVE(&carver, a->boxes, 4 * instances);
    CP_CARVE(&carver, a->labels, instances);
    CP_CARVE(&carver, a->has_mask, instances);
    CP_CARVE(&carver, a->centers, 2 * instances);
    CP_CARVE(&carver, a->mask_rects, 4 * instances);
    CP_CARVE(&carver, a->mask_offsets, instances + 1);
    CP_CARVE(&carver, a->masks, CD_SYNTHETIC_MASK_BYTES);
    return carver.used;
}

/* Some reach the sample's edges. */
static void add_ellipse(const arrays *a, int number, const int32_t size[2], int stride, cp_random *random)
{
    float *box = a->boxes + 4 * number, *center = a->centers + 2 * number;
    int32_t *rect = a->mask_rects + 4 * number;
    for (int axis = 0; axis < 2; axis++) {
        double side = size[!axis], middle = cp_random_between(random, 1, side - 1),
               radius = cp_random_between(random, 3, 28);
        box[axis] = (float)CP_MAX(middle - radius, 0);
        box[axis + 2] = (float)CP_MIN(middle + radius, side);
        center[axis] = (box[axis] + box[axis + 2]) / 2;
        rect[axis] = (int)box[axis] / stride;
        rect[axis + 2] = cp_divide_up(cp_ceil(box[axis + 2]), stride) - rect[axis];
    }
    a->labels[number] = cp_random_int(random, 0, CD_SYNTHETIC_LABELS - 1);
    a->has_mask[number] = number % 7 != 3;
    if (!a->has_mask[number])
        rect[2] = rect[3] = 0;
    int row_bytes = cp_divide_up(rect[2], 8);
    uint8_t *bits = a->masks + a->mask_offsets[number];
    for (int y = 0; y < rect[3]; y++)
        for (int x = 0; x < rect[2]; x++)
            if (hypot((x + 0.5) / rect[2] - 0.5, (y + 0.5) / rect[3] - 0.5) < 0.5)
                bits[y * row_bytes + x / 8] |= (uint8_t)(1 << x % 8);
    a->mask_offsets[number + 1] = a->mask_offsets[number] + (uint64_t)(row_bytes * rect[3]);
}

bool cd_make_synthetic_batch(cd_harness *harness, cd_shape shape, int instances, cd_synthetic_batch *batch)
{
    /* The engine pads a batch to the network's strides, so leave it something to pad. */
    shape.width -= 4;
    int stride = cd_target_stride(&harness->graph);
    arrays a;
    if (!(batch->block = cp_alloc(carve(&a, NULL, shape, stride), 1))) {
        cp_error_set(&harness->failure, CP_ERROR_MEMORY, "the host is out of memory");
        return false;
    }
    carve(&a, batch->block, shape, stride);
    int mask_height = shape.height / stride, mask_width = shape.width / stride;
    for (int i = 0; i < shape.batch * 3 * shape.height * shape.width; i++)
        a.images[i] = (uint8_t)cp_random_bits(&harness->random);
    for (int i = 0; i < shape.batch * mask_height * mask_width; i++)
        a.ignore[i] = cp_random_unit(&harness->random) < 0.1;
    for (int image = 0; image < shape.batch; image++) {
        a.sizes[2 * image] = shape.height - (image == 1 ? 21 : 0);
        a.sizes[2 * image + 1] = shape.width - (image == 1 ? 14 : 0);
        a.offsets[image + 1] = image == 0 && shape.batch > 1 ? instances * 2 / 3 : instances;
        for (int number = a.offsets[image]; number < a.offsets[image + 1]; number++)
            add_ellipse(&a, number, a.sizes + 2 * image, stride, &harness->random);
    }
    batch->view = (cp_batch){.size = shape.batch,
                             shape.height,
                             shape.width,
                             mask_height,
                             mask_width,
                             instances,
                             .images = a.images,
                             .sizes = a.sizes,
                             .ignore = a.ignore,
                             .offsets = a.offsets,
                             .boxes = a.boxes,
                             .labels = a.labels,
                             .has_mask = a.has_mask,
                             .centers = a.centers,
                             .masks = a.masks,
                             .mask_rects = a.mask_rects,
                             .mask_offsets = a.mask_offsets};
    return true;
}
