/* Single images: where masks belong, limits, transforms of a user's, and wrong pipelines. */
#include "objects.h"

#include "base/axis_map.h"

static const cp_loader_options one_dense = {.batch_size = 1, .threads = 1, .mask_format = CP_MASKS_DENSE};

static int red_at(const cp_batch *batch, int x, int y)
{
    return ((const uint8_t *)batch->images)[y * batch->width + x];
}

/* ---- Random chains ---- */

static void add_random_step(cp_buffer *text, cp_random *random, int *limit)
{
    static const char *const crop_types[] = {"absolute", "absolute_range", "relative", "relative_range"};
    int kind = cp_random_int(random, 0, 9), a = cp_random_int(random, 60, 220),
        b = cp_random_int(random, a, 240), type = cp_random_int(random, 0, 3);
    const char *flag = cp_random_int(random, 0, 1) ? "true" : "false";
    if (kind == 9)
        cp_buffer_printf(text, "{\"type\":\"LimitSize\",\"max_side\":%d},", b);
    else if (kind == 0)
        cp_buffer_printf(text, "{\"type\":\"Resize\",\"scale\":[%d,%d],\"keep_ratio\":%s},", b, a, flag);
    else if (kind == 1)
        cp_buffer_printf(
            text,
            "{\"type\":\"RandomResize\",\"scale\":[%d,%d],\"ratio_range\":[0.7,1.6],\"keep_ratio\":%s},", a,
            b, flag);
    else if (kind == 2)
        cp_buffer_printf(text,
                         "{\"type\":\"RandomChoiceResize\",\"scales\":[[%d,%d],[%d,100]],\"keep_ratio\":%s},",
                         a, b, b, flag);
    else if (kind <= 4)
        cp_buffer_printf(text,
                         "{\"type\":\"RandomCrop\",\"crop_type\":\"%s\",\"crop_size\":[%g,%g],\"recompute_"
                         "bbox\":%s,\"allow_negative_crop\":true},",
                         crop_types[type], type < 2 ? a : 0.5 + a / 500.0, type < 2 ? b : 0.5 + b / 500.0,
                         flag);
    else if (kind == 5)
        cp_buffer_text(text, "{\"type\":\"RandomFlip\",\"prob\":0.9,\"direction\":[\"horizontal\","
                             "\"vertical\",\"diagonal\"]},");
    else if (kind == 6)
        cp_buffer_printf(text, "{\"type\":\"Pad\",\"size_divisor\":%d,\"pad_to_square\":%s,\"pad_val\":7},",
                         a / 4, flag);
    else if (kind == 7)
        cp_buffer_text(text,
                       "{\"type\":\"FilterAnnotations\",\"min_gt_bbox_wh\":[9,9],\"keep_empty\":false},");
    else {
        *limit = CP_MIN(*limit, a / 15);
        cp_buffer_printf(text, "{\"type\":\"LimitInstances\",\"max_instances\":%d,\"dropped\":\"%s\"},",
                         a / 15, type % 2 ? "ignore" : "background");
    }
}

/* Where the way back to the source lands well inside or well outside an object, the mask and the pixel must
 * both say so. */
static size_t check_instance(const cp_batch *batch, int n)
{
    const uint8_t *mask = batch->masks + batch->mask_offsets[n];
    const float *back = batch->to_source, *box = batch->boxes + 4 * (ptrdiff_t)n;
    int object = batch->annotation_index[n];
    double area = 0, sum_x = 0, sum_y = 0;
    size_t certain = 0;
    for (int y = 0; y < batch->height; y++) {
        for (int x = 0; x < batch->width; x++) {
            bool set = mask[y * batch->width + x];
            double source_x = back[0] * (x + 0.5) + back[2], source_y = back[4] * (y + 0.5) + back[5];
            if (!set && red_at(batch, x, y) != red_of(object))
                continue;
            int covered = 0;
            for (int corner = 0; corner < 4; corner++)
                covered += object_covers(object, cp_floor(source_x + (corner % 2 ? 1.01 : -1.01)),
                                         cp_floor(source_y + (corner / 2 ? 1.01 : -1.01)));
            if (covered == 4) {
                assert_true(set && red_at(batch, x, y) == red_of(object));
                certain++;
            }
            if (set) {
                assert_true(covered > 0 && red_at(batch, x, y) != 7);
                area++;
                sum_x += x + 0.5;
                sum_y += y + 0.5;
            }
        }
    }
    const float *center = batch->centers + 2 * (ptrdiff_t)n;
    assert_true(area > 0 && area == batch->areas[n]);
    assert_true(fabs(sum_x / area - center[0]) < 1e-3 && fabs(sum_y / area - center[1]) < 1e-3);
    assert_true(box[0] >= 0 && box[1] >= 0 && box[2] <= (float)batch->width &&
                box[3] <= (float)batch->height && box[0] < box[2] && box[1] < box[3]);
    return certain;
}

static void masks_stay_on_their_objects_through_any_chain(void **state)
{
    cp_path path = make_set(state);
    cp_random random = {1};
    size_t certain = 0;
    for (int trial = 0; trial < 120; trial++) {
        cp_buffer text = {0};
        int limit = OBJECTS;
        cp_buffer_text(&text, "[");
        for (int steps = cp_random_int(&random, 1, 7); steps; steps--)
            add_random_step(&text, &random, &limit);
        cp_buffer_text(&text, "{\"type\":\"PackDetInputs\"}]");
        rig opened = open_rig(path.text, text.data, one_dense, NULL);
        const cp_batch *batch = next_batch(&opened);
        const cp_counts *counts = cp_loader_counts(opened.loader);
        assert_true(batch->instance_count <= limit);
        assert_int_equal(counts->instances + counts->unseen + counts->ignored + counts->background, OBJECTS);
        for (int n = 0; n < batch->instance_count; n++)
            certain += check_instance(batch, n);
        close_rig(&opened);

        /* Packed masks have the tightest plan, and a batch that exceeds its plan is an error. */
        opened = open_rig(path.text, text.data,
                          (cp_loader_options){.batch_size = 1, .mask_stride = 1 + trial % 4}, NULL);
        for (int i = 0; i < 6; i++)
            cp_loader_release(opened.loader, next_batch(&opened));
        close_rig(&opened);
        cp_buffer_free(&text);
    }
    assert_true(certain > 100000);
}

/* ---- LimitInstances ---- */

static rig open_limited(void **state, int most, const char *strategy, const char *dropped)
{
    char text[200];
    snprintf(text, sizeof text,
             "[{\"type\":\"LimitInstances\",\"max_instances\":%d,\"strategy\":\"%s\",\"dropped\":\"%s\"}]",
             most, strategy, dropped);
    return open_rig(make_set(state).text, text, one_dense, NULL);
}

static void each_strategy_keeps_what_it_promises(void **state)
{
    enum { EPOCHS = 600, KEPT = 4 };
    const char *strategies[] = {"random", "largest", "balanced", "nearest"};
    int kept[4][OBJECTS] = {0};
    for (int s = 0; s < 4; s++) {
        rig opened = open_limited(state, KEPT, strategies[s], "ignore");
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            const cp_batch *batch = next_batch(&opened);
            cp_rect region = {0};
            assert_int_equal(batch->instance_count, KEPT);
            for (int n = 0; n < KEPT; n++) {
                kept[s][batch->annotation_index[n]]++;
                region = cp_rect_union(region, object_box(batch->annotation_index[n]));
                assert_int_equal(batch->labels[n],
                                 batch->annotation_index[n] < RARE); /* id 9 sorts before 10 */
            }
            assert_true(s != 3 || cp_rect_area(region) <= (int64_t)3 * 3 * CELL * CELL);
            cp_loader_release(opened.loader, batch);
        }
        close_rig(&opened);
    }
    for (int i = 0; i < OBJECTS; i++) {
        assert_in_range(kept[0][i], 63, 137); /* 100, within four deviations */
        assert_int_equal(kept[1][i], i >= OBJECTS - KEPT ? EPOCHS : 0);
        assert_true(i < RARE ? kept[2][i] == EPOCHS : kept[2][i] > 20);
        assert_true(kept[3][i] > 0);
    }
}

static void each_fate_leaves_its_own_trace(void **state)
{
    enum { KEPT = 5 };
    const char *fates[] = {"ignore", "box", "erase", "background"};
    for (cp_fate fate = 0; fate < 4; fate++) {
        rig opened = open_limited(state, KEPT, "largest", fates[fate]);
        const cp_batch *batch = next_batch(&opened);
        const cp_counts *counts = cp_loader_counts(opened.loader);
        const uint64_t by_fate[] = {counts->ignored, counts->box_only, counts->erased, counts->background};
        for (cp_fate other = 0; other < 4; other++)
            assert_int_equal(by_fate[other], other == fate ? OBJECTS - KEPT : 0);
        assert_int_equal(batch->instance_count, fate == CP_FATE_BOX ? OBJECTS : KEPT);
        for (int n = 0; n < batch->instance_count; n++)
            assert_int_equal(batch->has_mask[n], batch->annotation_index[n] >= OBJECTS - KEPT);
        for (int at = 0; at < WIDTH * HEIGHT; at++) {
            int x = at % WIDTH, y = at / WIDTH, object = y / CELL * COLUMNS + x / CELL;
            bool covered = object_covers(object, x, y), dropped = covered && object < OBJECTS - KEPT;
            assert_int_equal(batch->ignore[at], dropped && fate == CP_FATE_IGNORE);
            assert_int_equal(red_at(batch, x, y), dropped && fate == CP_FATE_ERASE ? 114
                                                  : covered                        ? red_of(object)
                                                                                   : 0);
        }
        close_rig(&opened);
    }
}

/* ---- A user's own ---- */

static void add_to_red(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    (void)green, (void)blue;
    for (int i = 0; i < count; i++)
        red[i] = (uint8_t)(red[i] + values[0]);
}

static bool frame_and_drop(cp_sample *sample, const double *args, void *user)
{
    for (int i = 0; i < cp_sample_instance_count(sample); i++)
        if (cp_sample_label(sample, i) == *(int *)user)
            cp_sample_drop(sample, i, CP_FATE_IGNORE);
    cp_sample_recolor(sample, add_to_red, &args[1], 1);
    cp_sample_pad(sample, (int)args[0], (int)args[0], 0, 0, (uint8_t[]){50, 0, 0});
    return cp_sample_random(sample) < 0.5;
}

static void a_custom_transform_runs_within_its_declared_bounds(void **state)
{
    cp_path path = make_set(state);
    cp_transform custom = {
        sizeof custom,  "Frame",   (cp_number_arg[]){{"margin", 0, 0, 50}, {"red", 3, 0, 9}, {0}},
        frame_and_drop, &(int){1}, .max_padding = 10};
    rig opened = open_rig(path.text, "[{\"type\":\"Frame\",\"margin\":10}]", one_dense, &custom);
    const cp_batch *batch = next_batch(&opened);
    assert_int_equal(batch->instance_count, OBJECTS - RARE);
    assert_true(batch->boxes[0] == (float)object_box(RARE).x1 + 10);
    assert_int_equal(red_at(batch, 9, 9), 50);
    assert_int_equal(red_at(batch, 10, 10), red_of(0) + 3);
    assert_true(batch->ignore[10 * batch->width + 10]);
    for (int i = 0; i < 20; i++)
        hash_next_batch(&opened);
    assert_true(cp_loader_counts(opened.loader)->redrawn > 5);
    close_rig(&opened);

    opened = open_rig(path.text, "[{\"type\":\"Frame\",\"margin\":11}]", one_dense, &custom);
    assert_fails(cp_loader_next(opened.loader, &batch, &error), CP_ERROR_ARGUMENT, "Frame: the sample grew");
    close_rig(&opened);
}

/* Cuts out the first instance, doubles it and turns it upside down. */
static bool zoom_in(cp_sample *sample, const double *args, void *user)
{
    (void)user;
    float box[4];
    cp_sample_box(sample, 0, box);
    cp_sample_crop(sample, (int)(box[0] + args[0]), (int)box[1], (int)(box[2] - box[0]),
                   (int)(box[3] - box[1]));
    cp_sample_resize(sample, 2 * cp_sample_width(sample), 2 * cp_sample_height(sample));
    cp_sample_flip(sample, false, true);
    return true;
}

static void a_custom_transform_can_crop_resize_and_flip(void **state)
{
    cp_path path = make_set(state);
    cp_transform custom = {sizeof custom, "Zoom", (cp_number_arg[]){{"shift", 0, -9, 9}, {0}}, zoom_in,
                           .max_scale = 2};
    rig opened = open_rig(path.text, "[{\"type\":\"Zoom\"}]", one_dense, &custom);
    const cp_batch *batch = next_batch(&opened);
    assert_true(batch->width == 40 && batch->height == 40 && batch->instance_count == 1);
    assert_true(batch->to_source[4] == -0.5F && check_instance(batch, 0) > 500);
    assert_string_equal(cp_dataset_class_id(opened.dataset, (size_t)batch->labels[0]), "10");
    assert_string_equal(cp_dataset_annotation_id(opened.dataset, (size_t)batch->annotation_index[0]),
                        "object 0");
    assert_null(cp_dataset_annotation_id(opened.dataset, OBJECTS));
    close_rig(&opened);

    opened = open_rig(path.text, "[{\"type\":\"Zoom\",\"shift\":-1}]", one_dense, &custom);
    assert_fails(cp_loader_next(opened.loader, &batch, &error), CP_ERROR_ARGUMENT,
                 "Zoom: a crop must lie within");
    close_rig(&opened);
}

static void wrong_pipelines_say_where_and_what(void **state)
{
    const char *cases[][2] = {
        {"[{\"type\":\"RandomFilp\"}]",
         "pipeline[0] (RandomFilp): unknown transform; did you mean \"RandomFlip\"?"},
        {"[{\"type\":\"PackDetInputs\"},{\"type\":\"RandomCrop\",\"cropsize\":[1,1]}]",
         "[1] (RandomCrop): unknown argument \"cropsize\"; did you mean \"crop_size\"?"},
        {"[{\"type\":\"LimitInstances\"}]", "needs max_instances"},
        {"[{\"type\":\"LimitInstances\",\"max_instances\":2.5}]", "a whole number from 1"},
        {"[{\"type\":\"LimitInstances\",\"max_instances\":2,\"dropped\":\"hide\"}]",
         "ignore, box, erase or background"},
        {"[{\"type\":\"Resize\",\"scale\":[1,2,3]}]", "scale is [1,2,3]"},
        {"[{\"type\":\"RandomFlip\",\"prob\":[0.6,0.6],\"direction\":[\"vertical\",\"diagonal\"]}]",
         "at most 1"},
        {"[{\"type\":\"Normalize\",\"mean\":0,\"std\":1},{\"type\":\"YOLOXHSVRandomAug\"}]",
         "before Normalize"},
        {"{\"train_pipeline\":[{\"type\":\"Pad\"}]}", "rename \"train_pipeline\""},
        {"[3]", "needs a type"},
    };
    for (size_t i = 0; i < CP_COUNT(cases); i++) {
        cp_pipeline *pipeline;
        assert_fails(cp_pipeline_parse(cases[i][0], NULL, &pipeline, &error), CP_ERROR_ARGUMENT, cases[i][1]);
    }
    rig opened = open_rig(make_set(state).text, "[{\"type\":\"FilterAnnotations\",\"min_gt_bbox_wh\":99}]",
                          one_dense, NULL);
    const cp_batch *batch;
    assert_fails(cp_loader_next(opened.loader, &batch, &error), CP_ERROR_DATA,
                 "FilterAnnotations rejected 1000 samples");
    close_rig(&opened);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_stay_on_their_objects_through_any_chain),
        cmocka_unit_test(each_strategy_keeps_what_it_promises),
        cmocka_unit_test(each_fate_leaves_its_own_trace),
        cmocka_unit_test(a_custom_transform_runs_within_its_declared_bounds),
        cmocka_unit_test(a_custom_transform_can_crop_resize_and_flip),
        cmocka_unit_test(wrong_pipelines_say_where_and_what),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
