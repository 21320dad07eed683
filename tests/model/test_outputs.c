/* The writers, on objects that no small model yields: noise, rotated boxes, and over 65535 of them. */
#include "../unit/support.h"

#include "image/decoder.h"
#include "image/encode.h"
#include "image/label_image_writer.h"
#include "image/lettering.h"
#include "model/outputs/image_result.h"
#include "model/outputs/measure.h"
#include "model/outputs/outline.h"

static const cd_class classes[] = {{.name = "small car"}, {.name = "bus"}};

static cd_image_result result_of(const cp_object_set *objects, const cp_image_info *info)
{
    return (cd_image_result){.name = "a.png",
                             .info = info,
                             .objects = objects,
                             .classes = classes,
                             .class_count = CP_COUNT(classes),
                             .calibration = CP_UNCALIBRATED};
}

static void assert_no_corner_twice(const cp_polygons *outline, size_t ring)
{
    const cp_point *points = outline->points;
    for (size_t i = cp_ring_start(outline, ring); i < outline->ends[ring]; i++)
        for (size_t j = i + 1; j < outline->ends[ring]; j++)
            assert_false(points[i].x == points[j].x && points[i].y == points[j].y);
}

enum { NOISE_SIDE = 24 };

/* Clears the 4-connected part, and returns its area. */
static int flood(bool mask[NOISE_SIDE][NOISE_SIDE], int x, int y)
{
    if (x < 0 || y < 0 || x >= NOISE_SIDE || y >= NOISE_SIDE || !mask[x][y])
        return 0;
    mask[x][y] = false;
    return 1 + flood(mask, x - 1, y) + flood(mask, x + 1, y) + flood(mask, x, y - 1) + flood(mask, x, y + 1);
}

static void each_part_of_noise_is_a_shell_with_its_own_holes(void **state)
{
    (void)state;
    cp_runs runs = {0};
    cp_polygons outline = {0};
    uint32_t random = 1;
    for (uint32_t density = 20; density < 100; density++) {
        bool mask[NOISE_SIDE][NOISE_SIDE];
        runs.count = 0;
        for (int x = 0; x < NOISE_SIDE; x++) {
            for (int y = 0; y < NOISE_SIDE; y++) {
                random = random * 1664525 + 1013904223;
                mask[x][y] = (random >> 16) % 100 < density;
                cp_runs_add(&runs, (cp_run){x, y, y + mask[x][y]});
            }
        }
        cd_trace_runs(&runs, &outline);
        size_t ring = 0;
        for (size_t i = 0; i < runs.count; i++) {
            int area = flood(mask, runs.items[i].x, runs.items[i].y1);
            if (!area)
                continue;
            double enclosed = 0;
            do {
                assert_no_corner_twice(&outline, ring);
                enclosed += cp_ring_area(&outline, ring++);
            } while (ring < outline.rings && cp_ring_area(&outline, ring) < 0);
            assert_int_equal((int)enclosed, area);
        }
        assert_int_equal(ring, outline.rings);
    }
    free(runs.items);
    cp_polygons_free(&outline);
}

/* The mask is whole columns of an image that is 10 pixels high. */
static void offer_columns(cp_object_set *objects, int label, uint32_t first, uint32_t count)
{
    uint32_t lengths[] = {10 * first, 10 * count};
    cp_rle mask = {.lengths = lengths, .count = CP_COUNT(lengths)};
    assert_ok(cp_object_set_offer(objects, (cp_found_object){.label = label}, &mask, &error));
}

static double area_of(const cp_object_set *objects, size_t index)
{
    double values[CD_SHAPE_COLUMNS];
    assert_ok(cd_measure_shape(objects, index, (double[]){1, 1}, values, &error));
    return values[0];
}

static void the_smaller_mask_lies_on_top(void **state)
{
    (void)state;
    cp_object_set objects = {0};
    assert_ok(cp_object_set_begin(&objects, (cp_size){10, 10}, 5, &error));
    offer_columns(&objects, 0, 0, 5);
    offer_columns(&objects, 1, 4, 2);
    offer_columns(&objects, 0, 6, 4);
    offer_columns(&objects, 1, 6, 2);
    offer_columns(&objects, 1, 8, 2);
    uint32_t row[10];
    assert_ok(cd_paint_labels(&objects, (cp_rect){0, 3, 10, 4}, row, &error));
    assert_memory_equal(row, ((uint32_t[]){1, 1, 1, 1, 2, 2, 4, 4, 5, 5}), sizeof row);
    assert_int_equal((int)area_of(&objects, 0), 40);
    assert_int_equal((int)area_of(&objects, 2), 40); /* which is wholly hidden */
    cp_object_set_free(&objects);
}

static void assert_written(cd_write_fn write, const cd_image_result *result, const char *folder,
                           const char *part)
{
    cp_path path = cp_path_join(folder, "written");
    cp_buffer text = {0};
    assert_ok(write(result, path.text, &error));
    assert_ok(cp_read_file(path.text, CP_MIB, &text, &error));
    if (!strstr(cp_buffer_string(&text), part))
        stop_test(__FILE__, __LINE__, cp_buffer_string(&text));
    cp_buffer_free(&text);
}

static cp_picture read_picture(const char *path, bool indices)
{
    cp_image_info info;
    cp_picture picture;
    assert_ok(cp_image_probe(path, &info, &error));
    cp_decode_request request = {.path = path, .info = &info, .reduction = 1, .indices = indices};
    assert_ok(cp_decode_new(&request, &picture, &error));
    return picture;
}

static void assert_drawn_turned(cd_image_result result, const char *folder)
{
    cp_path image = cp_path_join(folder, "a.png");
    cp_path drawn = cp_path_join(folder, "drawn.png");
    cp_picture picture;
    cp_image_info info;
    assert_ok(cp_picture_alloc(&picture, 200, 200, 3, 1, &error));
    assert_ok(cp_write_png(image.text, &picture, &error));
    assert_ok(cp_image_probe(image.text, &info, &error));
    free(picture.pixels);
    result.path = image.text;
    result.info = &info;
    assert_ok(cd_write_picture(&result, drawn.text, &error));
    picture = read_picture(drawn.text, false);
    uint8_t rgb[3];
    cp_class_color(0, rgb);
    assert_memory_equal(cp_picture_at(&picture, 85, 120), rgb, 3);             /* the middle of a long side */
    assert_memory_equal(cp_picture_at(&picture, 45, 149), (uint8_t[3]){0}, 3); /* on the upright box */
    if (cp_has_lettering())
        assert_memory_equal(cp_picture_at(&picture, 6, 6), rgb, 3); /* the legend's swatch */
    free(picture.pixels);
}

static void a_rotated_box_stays_turned(void **state)
{
    cp_object_set objects = {0};
    assert_ok(cp_object_set_begin(&objects, (cp_size){200, 200}, 1, &error));
    cp_found_object car = {
        .box = {45, 50, 155, 150}, .rotated = true, .rbox = {100.5F, 100.5F, 100, 50, atan2f(3, 4)}};
    assert_ok(cp_object_set_offer(&objects, car, NULL, &error));
    assert_float_equal((float)area_of(&objects, 0), 5000, 40);
    cd_image_result result = result_of(&objects, NULL);
    assert_written(cd_write_dota, &result, *state,
                   "75.5 50.5 155.5 110.5 125.5 150.5 45.5 90.5 small-car 0\n");
    assert_written(cd_write_yolo, &result, *state, "0 0.3775000 0.2525000 0.7775000 0.5525000 0.6275000");
    assert_written(cd_write_geojson, &result, *state, "\"Polygon\",\"coordinates\":[[[75.");
    assert_drawn_turned(result, *state);
    cp_object_set_free(&objects);
}

static void more_objects_than_16_bits_count(void **state)
{
    enum { SIDE = 257, COUNT = SIDE * SIDE };
    skip_unless(cp_label_image_require(NULL) == CP_OK, "the build lacks libtiff");
    cp_object_set objects = {0};
    assert_ok(cp_object_set_begin(&objects, (cp_size){8 * SIDE, 8 * SIDE}, COUNT, &error));
    for (int y = 0; y < 8 * SIDE; y += 8) {
        for (int x = 0; x < 8 * SIDE; x += 8) {
            cp_found_object square = {.box = {x, y, x + 2, y + 2}};
            assert_ok(cp_object_set_offer(&objects, square, NULL, &error));
        }
    }
    cp_image_info info = {.width = 8 * SIDE, .height = 8 * SIDE};
    cd_image_result result = result_of(&objects, &info);
    cp_path path = cp_path_join(*state, "many.tif");
    assert_ok(cd_write_label_image(&result, path.text, &error));
    cp_picture labels = read_picture(path.text, true);
    const uint8_t last[] = {0, COUNT >> 16, COUNT >> 8 & 255, COUNT & 255};
    assert_memory_equal(cp_picture_at(&labels, info.width - 8, info.height - 8), last, sizeof last);
    free(labels.pixels);

    path = cp_path_join(*state, "many.zip");
    cp_buffer zip = {0};
    assert_ok(cd_write_rois(&result, path.text, &error));
    assert_ok(cp_read_file(path.text, 64 * CP_MIB, &zip, &error));
    const char *zip64_end = memmem(zip.data + zip.length - 200, 200, "PK\6\6", 4);
    assert_non_null(zip64_end);
    assert_memory_equal(zip64_end + 32, ((uint8_t[]){last[3], last[2], last[1], 0}), 4);
    cp_buffer_free(&zip);
    cp_object_set_free(&objects);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_part_of_noise_is_a_shell_with_its_own_holes),
        cmocka_unit_test(the_smaller_mask_lies_on_top),
        cmocka_unit_test(a_rotated_box_stays_turned),
        cmocka_unit_test(more_objects_than_16_bits_count),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
