/* The one table of a batch's arrays. It serves the upload to a GPU, micro-batches and the self-test. */
#ifndef CD_MODEL_RUNTIME_BATCH_FIELDS_H
#define CD_MODEL_RUNTIME_BATCH_FIELDS_H

#include "base/memory.h"
#include "cocoprep.h"

/* Images are uint8, and masks are packed. */
typedef enum {
    CD_FIELD_IMAGES,
    CD_FIELD_SIZES,
    CD_FIELD_TO_SOURCE,
    CD_FIELD_IMAGE_INDEX,
    CD_FIELD_IGNORE,
    CD_FIELD_OFFSETS,
    CD_FIELD_BOXES,
    CD_FIELD_LABELS,
    CD_FIELD_ANNOTATION_INDEX,
    CD_FIELD_HAS_MASK,
    CD_FIELD_CENTERS,
    CD_FIELD_AREAS,
    CD_FIELD_MASKS,
    CD_FIELD_MASK_RECTS,
    CD_FIELD_MASK_OFFSETS,
    CD_FIELD_SEMANTIC,
    CD_FIELD_ROTATED_BOXES,
    CD_FIELD_KEYPOINTS,
    CD_FIELDS
} cd_field;

/* Sets of fields. */
enum {
    CD_IMAGE_FIELDS = 1 << CD_FIELD_IMAGES | 1 << CD_FIELD_SIZES,
    CD_BOX_FIELDS = 1 << CD_FIELD_IGNORE | 1 << CD_FIELD_OFFSETS | 1 << CD_FIELD_BOXES | 1 << CD_FIELD_LABELS,
    CD_MASK_FIELDS = 1 << CD_FIELD_HAS_MASK | 1 << CD_FIELD_CENTERS | 1 << CD_FIELD_MASKS |
                     1 << CD_FIELD_MASK_RECTS | 1 << CD_FIELD_MASK_OFFSETS,
    CD_ALL_FIELDS = (1 << CD_FIELDS) - 1
};

/* What the lengths of the arrays follow, each counted over the whole batch. */
typedef struct {
    size_t images, pixels, mask_pixels, semantic_pixels, instances, mask_bytes, keypoints;
} cd_batch_counts;

cd_batch_counts cd_count_batch(const cp_batch *batch);
size_t cd_field_bytes(cd_field field, const cd_batch_counts *counts);
const void *cd_field_of(const cp_batch *batch, cd_field field);

/* Gives each of the `fields`, which has a bit for each, an array with room for `counts`. */
void cd_carve_batch(cp_carver *carver, cp_batch *batch, unsigned fields, const cd_batch_counts *counts);

/* A view of `size` samples. `offsets` has room for one more than that, and becomes the view's. */
cp_batch cd_slice_batch(const cp_batch *whole, int first, int size, int32_t *offsets);

#endif
