/* Rotated boxes whose answers are known. tests/peer/test_rotated.py compares many more with shapely. */
#include "base/hull.h"
#include "base/rotated_box.h"
#include "coco/object_set.h"
#include "support.h"

#define EIGHTH_TURN ((float)CP_PI / 4)

static void overlaps_are_as_geometry_has_them(void **state)
{
    (void)state;
    const struct {
        float a[5], b[5], iou;
    } cases[] = {
        {{5, 7, 40, 10, 0.3F}, {5, 7, 40, 10, 0.3F}, 1},
        {{5, 7, 40, 10, 0}, {5, 7, 10, 40, 2 * EIGHTH_TURN}, 1},
        {{9e5F, 9e5F, 500, 1e-3F, 1}, {9e5F, 9e5F, 500, 1e-3F, 1}, 1},
        {{0, 0, 10, 10, 0}, {10, 0, 10, 10, 0}, 0},                            /* touching */
        {{0, 0, 40, 20, 1}, {1, 1, 4, 2, -0.5F}, 0.01F},                       /* nested */
        {{0, 0, 10, 10, 0}, {0, 0, 10, 10, EIGHTH_TURN}, sqrtf(0.5F)},         /* an octagon */
        {{0, 0, 50, 2, EIGHTH_TURN}, {0, 0, 50, 2, -EIGHTH_TURN}, 4 / 196.0F}, /* a cross */
        {{0, 0, 10, 0, 0.3F}, {0, 0, 10, 0, 0.3F}, 0},
        {{0, 0, 10, 10, NAN}, {0, 0, 10, 10, 0}, 0},
        {{INFINITY, 0, 10, 10, 0}, {0, 0, 10, 10, 0}, 0},
    };
    for (size_t i = 0; i < CP_COUNT(cases); i++) {
        assert_true(fabsf(cp_rotated_iou(cases[i].a, cases[i].b) - cases[i].iou) < 1e-6);
        assert_true(fabsf(cp_rotated_iou(cases[i].b, cases[i].a) - cases[i].iou) < 1e-6);
    }
}

static void le90_is_the_same_box_within_its_range(void **state)
{
    (void)state;
    const float quarter_turn = 2 * EIGHTH_TURN;
    const float angles[] = {0, 1, -4, 9, quarter_turn, -quarter_turn, nextafterf(-quarter_turn, -2)};
    for (size_t i = 0; i < 2 * CP_COUNT(angles); i++) {
        const float given[5] = {3, 4, i % 2 ? 10 : 30, 20, angles[i / 2]};
        float folded[5], mapped[5];
        memcpy(folded, given, sizeof given);
        memcpy(mapped, given, sizeof given);
        cp_to_le90(folded);
        cp_map_rotated_box(CP_IDENTITY_MAP, mapped);
        assert_true(folded[2] >= folded[3] && folded[4] >= -quarter_turn && folded[4] < quarter_turn);
        assert_true(mapped[2] >= mapped[3] && mapped[4] >= -CP_PI / 2 && mapped[4] < CP_PI / 2);
        assert_true(cp_rotated_iou(given, folded) > 0.9999 && cp_rotated_iou(given, mapped) > 0.9999);
    }
}

static void unequal_scales_move_the_ends_and_keep_the_area(void **state)
{
    (void)state;
    float box[5] = {10, 20, 50, 5, atan2f(4, 3)}; /* its ends are 30 by 40 apart */
    cp_map_rotated_box((cp_map){.x = {.scale = 4, .offset = 1}, .y = {.scale = 1.25}}, box);
    assert_floats_near(box, (float[]){41, 25, 130, 5 * 250 / 130.0F}, 4, 1e-6);
    assert_float_equal(box[4], atan2f(50, 120), 1e-6);
}

static void only_boxes_that_coincide_are_duplicates(void **state)
{
    (void)state;
    cp_found_object offers[] = {
        {.rbox = {100, 100, 120, 8, EIGHTH_TURN}, .label = 0},
        {.rbox = {100, 100, 120, 8, -EIGHTH_TURN}, .label = 1}, /* it has the same upright box */
        {.rbox = {106, 94, 120, 8, EIGHTH_TURN}, .label = 1},   /* moored alongside */
        {.rbox = {101, 101, 120, 8, EIGHTH_TURN}, .label = 2},
    };
    cp_object_set set = {0};
    assert_ok(cp_object_set_begin(&set, (cp_size){200, 200}, CP_COUNT(offers), &error));
    for (size_t i = 0; i < CP_COUNT(offers); i++) {
        offers[i].rotated = true;
        offers[i].box = cp_rotated_bounds(offers[i].rbox);
        assert_ok(cp_object_set_offer(&set, offers[i], NULL, &error));
        assert_int_equal(set.count, CP_MIN(i + 1, 3));
    }
    cp_object_set_free(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlaps_are_as_geometry_has_them),
        cmocka_unit_test(le90_is_the_same_box_within_its_range),
        cmocka_unit_test(unequal_scales_move_the_ends_and_keep_the_area),
        cmocka_unit_test(only_boxes_that_coincide_are_duplicates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
