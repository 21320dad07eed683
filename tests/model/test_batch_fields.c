/* The table of a batch's arrays. */
#include "../unit/support.h"
#include "model/runtime/batch_fields.h"

enum { IMAGES = 3, INSTANCES = 7, HEIGHT = 4, WIDTH = 6 };

/* A new array in cp_batch needs a row in the table, and then its place here. */
static void the_table_has_every_array_of_a_batch(void **state)
{
    (void)state;
    assert_int_equal(offsetof(cp_batch, keypoint_count) + sizeof(void *), sizeof(cp_batch));
    cp_batch batch;
    memset(&batch, 0, sizeof batch);
    char *block = must_alloc(1, CP_MIB);
    cd_carve_batch(&(cp_carver){.base = block}, &batch, CD_ALL_FIELDS, &(cd_batch_counts){0});
    size_t padding = 4 + 4; /* after the format, and at the end */
    size_t sizes = sizeof(cp_mask_format) + 3 * sizeof(int) + padding;
    size_t pointers = (sizeof batch - offsetof(cp_batch, images) - sizes) / sizeof(void *);
    assert_int_equal(pointers, CD_FIELDS);
    for (cd_field a = 0; a < CD_FIELDS; a++)
        assert_non_null(cd_field_of(&batch, a));
    free(block);
}

static void a_slice_moves_every_array_to_its_samples(void **state)
{
    (void)state;
    static const int32_t offsets[IMAGES + 1] = {0, 2, 6, INSTANCES};
    cp_batch whole = {.size = IMAGES,
                      .height = HEIGHT,
                      .width = WIDTH,
                      .mask_height = 2,
                      .mask_width = 3,
                      .semantic_height = 1,
                      .semantic_width = 5,
                      .keypoint_count = 4,
                      .offsets = offsets};
    cd_batch_counts counts = cd_count_batch(&whole);
    char *block = must_alloc(1, CP_MIB);
    cd_carve_batch(&(cp_carver){.base = block}, &whole, CD_ALL_FIELDS & ~(1U << CD_FIELD_OFFSETS), &counts);

    int32_t own[IMAGES];
    cp_batch slice = cd_slice_batch(&whole, 1, 2, own);
    assert_int_equal(slice.size, 2);
    assert_int_equal(slice.instance_count, 5);
    assert_memory_equal(slice.offsets, ((int32_t[]){0, 4, 5}), sizeof own);
    assert_ptr_equal(slice.images, (const uint8_t *)whole.images + 3 * HEIGHT * WIDTH);
    assert_ptr_equal(slice.sizes, whole.sizes + 2);
    assert_ptr_equal(slice.to_source, whole.to_source + 6);
    assert_ptr_equal(slice.image_index, whole.image_index + 1);
    assert_ptr_equal(slice.ignore, whole.ignore + 6);
    assert_ptr_equal(slice.semantic, whole.semantic + 5);
    assert_ptr_equal(slice.boxes, whole.boxes + 2 * 4);
    assert_ptr_equal(slice.rotated_boxes, whole.rotated_boxes + 2 * 5);
    assert_ptr_equal(slice.keypoints, whole.keypoints + 2 * 4 * 3);
    assert_ptr_equal(slice.labels, whole.labels + 2);
    assert_ptr_equal(slice.annotation_index, whole.annotation_index + 2);
    assert_ptr_equal(slice.has_mask, whole.has_mask + 2);
    assert_ptr_equal(slice.centers, whole.centers + 2 * 2);
    assert_ptr_equal(slice.areas, whole.areas + 2);
    assert_ptr_equal(slice.mask_rects, whole.mask_rects + 2 * 4);
    assert_ptr_equal(slice.mask_offsets, whole.mask_offsets + 2);
    assert_ptr_equal(slice.masks, whole.masks);

    whole.semantic = NULL;
    assert_null(cd_slice_batch(&whole, 1, 2, own).semantic);
    free(block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_has_every_array_of_a_batch),
        cmocka_unit_test(a_slice_moves_every_array_to_its_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
