#include "base/rotated_box.h"
#include "model/runtime/batch_fields.h"
#include "model/selftest/harness.h"

enum { MOST_INSTANCES = 96, MASK_BYTES = 65536 };
enum { SEMANTIC_VALUES = 12 };

const cd_normalization cd_synthetic_normalization = {.mean = {104, 116, 124}, .std = {57, 58, 59}};

cd_capacity cd_synthetic_capacity(cd_shape training, cd_shape predicting)
{
    return (cd_capacity){.training = training,
                         .predicting = predicting,
                         .candidates = 100,
                         .labels = CD_SYNTHETIC_LABELS,
                         .instances = MOST_INSTANCES,
                         .mask_bytes = MASK_BYTES};
}

static void draw_ellipse(uint8_t *bits, int width, int height)
{
    int row_bytes = cp_divide_up(width, 8);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            if (hypot((x + 0.5) / width - 0.5, (y + 0.5) / height - 0.5) < 0.5)
                bits[y * row_bytes + x / 8] |= (uint8_t)(1 << x % 8);
}

/* Some reach the sample's edges. The batch's arrays are ours, so may be written. */
static void add_ellipse(const cp_batch *batch, int image, int number, int stride, cp_random *random)
{
    float *box = (float *)batch->boxes + 4 * number;
    float *center = (float *)batch->centers + 2 * number;
    int32_t *rect = (int32_t *)batch->mask_rects + 4 * number;
    uint64_t *mask_offset = (uint64_t *)batch->mask_offsets + number;
    bool has_mask = number % 7 != 3;
    for (int axis = 0; axis < 2; axis++) {
        double side = batch->sizes[2 * image + !axis];
        double middle = cp_random_between(random, 1, side - 1);
        double radius = cp_random_between(random, 3, 28);
        box[axis] = (float)CP_MAX(middle - radius, 0);
        box[axis + 2] = (float)CP_MIN(middle + radius, side);
        center[axis] = (box[axis] + box[axis + 2]) / 2;
        rect[axis] = (int)box[axis] / stride;
        rect[axis + 2] = has_mask ? cp_divide_up(cp_ceil(box[axis + 2]), stride) - rect[axis] : 0;
    }
    ((int32_t *)batch->labels)[number] = cp_random_int(random, 0, CD_SYNTHETIC_LABELS - 1);
    ((uint8_t *)batch->has_mask)[number] = has_mask;
    draw_ellipse((uint8_t *)batch->masks + mask_offset[0], rect[2], rect[3]);
    mask_offset[1] = mask_offset[0] + (uint64_t)(cp_divide_up(rect[2], 8) * rect[3]);
}

static void fill(const cp_batch *batch, const cd_batch_counts *counts, int stride, cp_random *random)
{
    int32_t *sizes = (int32_t *)batch->sizes;
    int32_t *offsets = (int32_t *)batch->offsets;
    for (size_t i = 0; i < 3 * counts->pixels; i++)
        ((uint8_t *)batch->images)[i] = (uint8_t)cp_random_bits(random);
    for (size_t i = 0; i < counts->mask_pixels; i++)
        ((uint8_t *)batch->ignore)[i] = cp_random_unit(random) < 0.1;
    for (int image = 0; image < batch->size; image++) {
        bool shares = image == 0 && batch->size > 1;
        sizes[2 * image] = batch->height - (image == 1 ? 21 : 0);
        sizes[2 * image + 1] = batch->width - (image == 1 ? 14 : 0);
        offsets[image + 1] = shares ? batch->instance_count * 2 / 3 : batch->instance_count;
        for (int number = offsets[image]; number < offsets[image + 1]; number++)
            add_ellipse(batch, image, number, stride, random);
    }
}

/* Each instance's rotated box is its box, turned. A model may have fewer classes than a semantic map has
 * values, and the last value stands for none. */
static void fill_for_two_stages(const cp_batch *batch, const cd_batch_counts *counts, cp_random random)
{
    for (int image = 0; image < batch->size; image++)
        ((int32_t *)batch->image_index)[image] = cp_random_int(&random, 0, 9999);
    for (size_t i = 0; i < counts->semantic_pixels; i++) {
        int value = cp_random_int(&random, 0, SEMANTIC_VALUES - 1);
        ((uint8_t *)batch->semantic)[i] = (uint8_t)(value == SEMANTIC_VALUES - 1 ? UINT8_MAX : value);
    }
    for (size_t number = 0; number < (size_t)batch->instance_count; number++) {
        const float *box = batch->boxes + 4 * number;
        float *rotated = (float *)batch->rotated_boxes + 5 * number;
        for (size_t axis = 0; axis < 2; axis++) {
            rotated[axis] = batch->centers[2 * number + axis];
            rotated[axis + 2] = box[axis + 2] - box[axis];
        }
        rotated[4] = (float)cp_random_between(&random, -1, 1);
        cp_to_le90(rotated);
    }
}

bool cd_make_synthetic_batch(cd_harness *harness, cd_shape shape, int instances, cd_synthetic_batch *batch)
{
    int stride = CP_MAX(harness->graph.target_stride, 1);
    int width = shape.width - 4; /* so that the engine has something to pad */
    cp_batch *view = &batch->view;
    *view = (cp_batch){.size = shape.batch,
                       .height = shape.height,
                       .width = width,
                       .mask_height = shape.height / stride,
                       .mask_width = width / stride,
                       .semantic_height = shape.height,
                       .semantic_width = width,
                       .instance_count = instances};
    cd_batch_counts counts = cd_count_batch(view);
    counts.instances = MOST_INSTANCES;
    counts.mask_bytes = MASK_BYTES;
    cp_carver measure = {0};
    cd_carve_batch(&measure, view, CD_ALL_FIELDS, &counts);
    batch->block = cd_harness_alloc(harness, measure.used, 1);
    if (!batch->block)
        return false;
    cd_carve_batch(&(cp_carver){.base = batch->block}, view, CD_ALL_FIELDS, &counts);
    fill(view, &counts, stride, &harness->random);
    fill_for_two_stages(view, &counts, cp_random_fork(harness->random, 0));
    return true;
}
