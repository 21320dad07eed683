#include "model/runtime/batch_fields.h"

#include <string.h>

typedef struct {
    size_t pointer; /* its offset in cp_batch */
    size_t count;   /* the offset in cd_batch_counts of what it has an item for */
    size_t item_bytes;
    size_t more_items;
} field_layout;

#define FIELD(name, per, bytes) \
    .pointer = offsetof(cp_batch, name), .count = offsetof(cd_batch_counts, per), .item_bytes = (bytes)

static const field_layout layouts[CD_FIELDS] = {
    [CD_FIELD_IMAGES] = {FIELD(images, pixels, 3)},
    [CD_FIELD_SIZES] = {FIELD(sizes, images, sizeof(int32_t[2]))},
    [CD_FIELD_TO_SOURCE] = {FIELD(to_source, images, sizeof(float[6]))},
    [CD_FIELD_IMAGE_INDEX] = {FIELD(image_index, images, sizeof(int32_t))},
    [CD_FIELD_IGNORE] = {FIELD(ignore, mask_pixels, 1)},
    [CD_FIELD_OFFSETS] = {FIELD(offsets, images, sizeof(int32_t)), .more_items = 1},
    [CD_FIELD_BOXES] = {FIELD(boxes, instances, sizeof(float[4]))},
    [CD_FIELD_LABELS] = {FIELD(labels, instances, sizeof(int32_t))},
    [CD_FIELD_ANNOTATION_INDEX] = {FIELD(annotation_index, instances, sizeof(int32_t))},
    [CD_FIELD_HAS_MASK] = {FIELD(has_mask, instances, 1)},
    [CD_FIELD_CENTERS] = {FIELD(centers, instances, sizeof(float[2]))},
    [CD_FIELD_AREAS] = {FIELD(areas, instances, sizeof(float))},
    [CD_FIELD_MASKS] = {FIELD(masks, mask_bytes, 1)},
    [CD_FIELD_MASK_RECTS] = {FIELD(mask_rects, instances, sizeof(int32_t[4]))},
    [CD_FIELD_MASK_OFFSETS] = {FIELD(mask_offsets, instances, sizeof(uint64_t)), .more_items = 1},
    [CD_FIELD_SEMANTIC] = {FIELD(semantic, semantic_pixels, 1)},
    [CD_FIELD_ROTATED_BOXES] = {FIELD(rotated_boxes, instances, sizeof(float[5]))},
    [CD_FIELD_KEYPOINTS] = {FIELD(keypoints, keypoints, sizeof(float[3]))},
};

/* Of the first `images` samples. */
static cd_batch_counts count_samples(const cp_batch *batch, int images)
{
    size_t count = (size_t)images;
    size_t instances = batch->offsets ? (size_t)batch->offsets[images] : 0;
    return (cd_batch_counts){.images = count,
                             .pixels = count * (size_t)batch->height * (size_t)batch->width,
                             .mask_pixels = count * (size_t)batch->mask_height * (size_t)batch->mask_width,
                             .semantic_pixels =
                                 count * (size_t)batch->semantic_height * (size_t)batch->semantic_width,
                             .instances = instances,
                             .keypoints = instances * (size_t)batch->keypoint_count};
}

cd_batch_counts cd_count_batch(const cp_batch *batch)
{
    cd_batch_counts counts = count_samples(batch, batch->size);
    if (batch->mask_offsets)
        counts.mask_bytes = batch->mask_offsets[counts.instances];
    return counts;
}

static size_t items_of(cd_field field, const cd_batch_counts *counts)
{
    size_t items;
    memcpy(&items, (const char *)counts + layouts[field].count, sizeof items);
    return items;
}

size_t cd_field_bytes(cd_field field, const cd_batch_counts *counts)
{
    size_t items = cp_size_add(items_of(field, counts), layouts[field].more_items);
    return cp_size_mul(items, layouts[field].item_bytes);
}

const void *cd_field_of(const cp_batch *batch, cd_field field)
{
    const void *array;
    memcpy(&array, (const char *)batch + layouts[field].pointer, sizeof array);
    return array;
}

static void set_field(cp_batch *batch, cd_field field, const void *array)
{
    memcpy((char *)batch + layouts[field].pointer, &array, sizeof array);
}

void cd_carve_batch(cp_carver *carver, cp_batch *batch, unsigned fields, const cd_batch_counts *counts)
{
    for (cd_field field = 0; field < CD_FIELDS; field++)
        if (fields >> field & 1)
            set_field(batch, field, cp_carve(carver, cd_field_bytes(field, counts), 1));
}

/* The masks do not move, since their offsets still count from the start of the whole batch's. */
cp_batch cd_slice_batch(const cp_batch *whole, int first, int size, int32_t *offsets)
{
    cp_batch slice = *whole;
    cd_batch_counts skipped = count_samples(whole, first);
    for (cd_field field = 0; field < CD_FIELDS; field++) {
        const char *array = cd_field_of(whole, field);
        if (array)
            set_field(&slice, field, array + items_of(field, &skipped) * layouts[field].item_bytes);
    }
    for (int i = 0; i <= size; i++)
        offsets[i] = whole->offsets[first + i] - whole->offsets[first];
    slice.size = size;
    slice.offsets = offsets;
    slice.instance_count = offsets[size];
    return slice;
}
