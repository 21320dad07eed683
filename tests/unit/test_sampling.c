/* Classes, the epoch's list and its order, and the optional outputs, as a caller of the loader sees them. */
#include <math.h>
#include <stdio.h>

#include "base/name_table.h"
#include "base/numbers.h"
#include "image/encode.h"
#include "support.h"

enum { IMAGES = 23 };

#define VIEWS "[{\"type\":\"MultiScaleFlipAug\",\"scale_factor\":[1,2],\"transforms\":[]}]"
#define WITH_SEG "{\"type\":\"LoadAnnotations\",\"with_mask\":true,\"with_seg\":true}"
#define MIXED                                                                                           \
    "[" WITH_SEG ",{\"type\":\"CopyPaste\"},{\"type\":\"Mosaic\",\"img_scale\":[40,32]},"               \
    "{\"type\":\"ShiftScaleRotate\",\"border_mode\":2},{\"type\":\"RandomCrop\",\"crop_size\":[56,48]," \
    "\"allow_negative_crop\":true},"                                                                    \
    "{\"type\":\"RandomFlip\",\"prob\":0.5},{\"type\":\"Pad\",\"size\":[64,64]}]"

static bool is_portrait(int image)
{
    return image % 3 == 0;
}

static bool is_empty(int image)
{
    return image % 5 == 4;
}

static bool has_rare(int image)
{
    return image == 2 || image == 6;
}

/* Each image is all one grey, and its map all one class. */
static void write_flat(const char *folder, int image, int channels, int level)
{
    char name[32];
    snprintf(name, sizeof name, "%d.png", image);
    cp_picture picture;
    assert_ok(cp_picture_alloc(&picture, is_portrait(image) ? 24 : 40, 32, channels, 1, &error));
    memset(picture.pixels, level, picture.stride * (size_t)picture.height);
    assert_ok(cp_make_folders(folder, &error));
    assert_ok(cp_write_png(cp_path_join(folder, name).text, &picture, &error));
    free(picture.pixels);
}

static int make_set(void **state)
{
    if (make_folder(state))
        return -1;
    cp_buffer text = {0};
    cp_buffer_text(
        &text, "{\"categories\":[{\"id\":1,\"name\":\"common\"},{\"id\":5,\"name\":\"rare\"}],\"images\":[");
    for (int i = 0; i < IMAGES; i++) {
        write_flat(cp_path_join(*state, "images").text, i, 3, 10 * (i + 1));
        write_flat(cp_path_join(*state, "maps").text, i, 1, i + 1);
        cp_buffer_printf(&text, "%s{\"id\":%d,\"file_name\":\"%d.png\"}", i ? "," : "", i, i);
    }
    cp_buffer_text(&text, "],\"annotations\":[");
    for (int i = 0; i < IMAGES; i++)
        for (int k = 0; !is_empty(i) && k <= has_rare(i); k++)
            cp_buffer_printf(
                &text,
                "%s{\"id\":%d,\"image_id\":%d,\"category_id\":%d,\"segmentation\":[[4,%d,20,%d,9,%d]]}",
                i ? "," : "", 2 * i + k, i, k ? 5 : 1, 2 + 16 * k, 4 + 16 * k + i % 5, 14 + 16 * k);
    cp_buffer_text(&text, "]}");
    write_text(*state, "set.json", text.data);
    cp_buffer_free(&text);
    return 0;
}

static rig open_set(void **state, cp_dataset_options data, const char *pipeline, cp_loader_options options)
{
    rig opened;
    data.struct_size = sizeof data;
    options.struct_size = sizeof options;
    assert_ok(cp_dataset_open(cp_path_join(*state, "set.json").text, &data, &opened.dataset, &error));
    assert_ok(cp_pipeline_parse(pipeline, NULL, &opened.pipeline, &error));
    assert_ok(cp_loader_open(opened.dataset, opened.pipeline, &options, &opened.loader, &error));
    return opened;
}

static rig open_plain(void **state, const char *pipeline, cp_loader_options options)
{
    return open_set(state, (cp_dataset_options){0}, pipeline, options);
}

static void a_label_knows_its_place_in_the_file(void **state)
{
    cp_dataset_options data = {sizeof data, .classes = (const char *[]){"rare", "common", NULL}};
    rig opened = open_set(state, data, "[]", (cp_loader_options){0});
    assert_true(cp_dataset_class_position(opened.dataset, 0) > cp_dataset_class_position(opened.dataset, 1));
    close_rig(&opened);
}

static void labels_follow_the_list_of_classes(void **state)
{
    cp_dataset_options data = {sizeof data, .classes = (const char *[]){"rare", NULL}};
    rig opened =
        open_set(state, data, "[]", (cp_loader_options){.filter_empty_gt = true, .no_shuffle = true});
    assert_int_equal(cp_dataset_class_count(opened.dataset), 1);
    assert_string_equal(cp_dataset_class_id(opened.dataset, 0), "5");
    assert_non_null(strstr(cp_dataset_problem(opened.dataset, 0), "19 annotations are left out"));
    assert_null(cp_dataset_problem(opened.dataset, 1));
    const cp_batch *batch = next_batch(&opened);
    assert_true(batch->last_in_epoch && !batch->semantic && !batch->rotated_boxes);
    assert_int_equal(batch->instance_count, 2);
    assert_memory_equal(batch->image_index, ((int32_t[]){2, 6}), 8);
    assert_memory_equal(batch->labels, ((int32_t[]){0, 0}), 8);
    close_rig(&opened);

    cp_dataset *dataset;
    data.classes = (const char *[]){"common", "Rare", NULL};
    assert_fails(cp_dataset_open(cp_path_join(*state, "set.json").text, &data, &dataset, &error),
                 CP_ERROR_DATA, "did you mean \"rare\"");
}

/* Adds a rank's epoch to the times that each image is seen. Returns its number of mixed batches. */
static int tally_epoch(const rig *opened, int *seen)
{
    int mixed = 0;
    size_t batches = cp_loader_batches_per_epoch(opened->loader);
    for (size_t i = 0; i < batches; i++) {
        const cp_batch *batch = next_batch(opened);
        int portraits = 0;
        for (int k = 0; k < batch->size; k++) {
            seen[batch->image_index[k]]++;
            portraits += is_portrait(batch->image_index[k]);
        }
        mixed += portraits && portraits < batch->size;
        assert_int_equal(batch->last_in_epoch, i + 1 == batches);
        cp_loader_release(opened->loader, batch);
    }
    return mixed;
}

static void ranks_share_the_list_in_batches_of_one_shape(void **state)
{
    const int rare_repeats = 3, entries = 19 + 2 * (rare_repeats - 1); /* ceil(sqrt(0.5 / (2 / 19))) */
    for (int ranks = 1; ranks <= 4; ranks++) {
        for (int batch_size = 1; batch_size <= 5; batch_size += 2) {
            int seen[IMAGES] = {0}, extra = 0;
            for (int rank = 0; rank < ranks; rank++) {
                rig opened = open_plain(state, "[]",
                                        (cp_loader_options){.batch_size = batch_size,
                                                            .rank = rank,
                                                            .world_size = ranks,
                                                            .seed = 7,
                                                            .filter_empty_gt = true,
                                                            .group_by_aspect_ratio = true,
                                                            .oversample_thr = 0.5});
                assert_int_equal(cp_loader_batches_per_epoch(opened.loader),
                                 cp_divide_up(entries, ranks * batch_size));
                cp_loader_seek(opened.loader, 3, 0);
                assert_true(tally_epoch(&opened, seen) <= 1);
                close_rig(&opened);
            }
            for (int i = 0; i < IMAGES; i++) {
                int expected = is_empty(i) ? 0 : has_rare(i) ? rare_repeats : 1;
                assert_true(seen[i] >= expected && (expected || !seen[i]));
                extra += seen[i] - expected;
            }
            assert_int_equal(extra, (ranks - entries % ranks) % ranks);
        }
    }
}

static void an_images_views_come_together_on_one_rank(void **state)
{
    int seen[IMAGES] = {0};
    for (int rank = 0; rank < 2; rank++) {
        rig opened =
            open_plain(state, VIEWS,
                       (cp_loader_options){
                           .batch_size = 3, .rank = rank, .world_size = 2, .group_by_aspect_ratio = true});
        assert_int_equal(cp_loader_batches_per_epoch(opened.loader), 8);
        for (int sample = 0, image = 0; sample < 24;) {
            const cp_batch *batch = next_batch(&opened);
            for (int i = 0; i < batch->size; i++, sample++) {
                if (sample % 2 == 0)
                    seen[image = batch->image_index[i]]++;
                assert_int_equal(batch->image_index[i], image);
                assert_int_equal(batch->sizes[2 * i], 32 * (1 + sample % 2));
            }
            cp_loader_release(opened.loader, batch);
        }
        close_rig(&opened);
    }
    for (int i = 0; i < IMAGES; i++)
        assert_true(seen[i] > 0);
}

static size_t semantic_cells(const cp_batch *batch)
{
    return (size_t)batch->semantic_width * (size_t)batch->semantic_height;
}

static const cp_loader_options everything = {.batch_size = 3,
                                             .seed = 11,
                                             .rotated_boxes = true,
                                             .filter_empty_gt = true,
                                             .group_by_aspect_ratio = true,
                                             .oversample_thr = 0.5};

static void threads_seeks_and_resumes_change_nothing(void **state)
{
    cp_loader_options options = everything;
    options.threads = 1;
    rig first = open_plain(state, MIXED, options);
    options.threads = 3;
    rig sought = open_plain(state, MIXED, options);
    options.seed = 12;
    rig resumed = open_plain(state, MIXED, options);
    hash_next_batch(&resumed);
    for (uint64_t i = 0; i < 18; i++) {
        assert_ok(cp_loader_restore(resumed.loader, cp_loader_state(first.loader), &error));
        if (i % 4 == 3)
            cp_loader_seek(sought.loader, 0, i);
        uint64_t hash = hash_next_batch(&first);
        assert_int_equal(hash_next_batch(&sought), hash);
        assert_int_equal(hash_next_batch(&resumed), hash);
    }
    close_rig(&first);
    close_rig(&sought);
    close_rig(&resumed);
}

static void a_state_of_other_sampling_is_refused(void **state)
{
    cp_loader_options others[] = {{0}, everything, everything, everything, everything};
    others[1].batch_size = 2;
    others[2].oversample_thr = 0.51;
    others[3].world_size = 2;
    others[4].repeat = 2;
    rig saving = open_plain(state, "[]", everything);
    for (size_t i = 0; i < CP_COUNT(others); i++) {
        rig other = open_plain(state, "[]", others[i]);
        assert_fails(cp_loader_restore(other.loader, cp_loader_state(saving.loader), &error), CP_ERROR_DATA,
                     "other sampling");
        assert_fails(cp_loader_restore(saving.loader, cp_loader_state(other.loader), &error), CP_ERROR_DATA,
                     "other sampling");
        close_rig(&other);
    }
    close_rig(&saving);
}

/* The grey of a pixel tells its image, and so what its map must hold. Blends lie only along seams. */
static void maps_follow_the_pixels_of_listed_images(void **state)
{
    cp_path maps = cp_path_join(*state, "maps");
    rig opened = open_set(state, (cp_dataset_options){.seg_maps = maps.text, .seg_classes = IMAGES + 1},
                          MIXED, everything);
    size_t cells = 0, wrong = 0;
    for (int i = 0; i < 40; i++) {
        const cp_batch *batch = next_batch(&opened);
        size_t plane = semantic_cells(batch);
        assert_int_equal(plane, batch->width * batch->height);
        for (size_t at = 0; at < (size_t)batch->size * plane; at++, cells++) {
            int grey = ((const uint8_t *)batch->images)[at / plane * 3 * plane + at % plane],
                value = batch->semantic[at];
            assert_true(value == 255 || !is_empty(value - 1));
            wrong += value == 255 ? grey != 0 && grey != 114 : grey != 10 * value;
        }
        cp_loader_release(opened.loader, batch);
    }
    assert_true(wrong <= cells / 10000);
    close_rig(&opened);
}

static bool box_holds(const float box[5], double x, double y, double slack)
{
    double dx = x - box[0], dy = y - box[1], cosine = cosf(box[4]), sine = sinf(box[4]);
    return fabs(dx * cosine + dy * sine) <= box[2] / 2 + slack &&
           fabs(dy * cosine - dx * sine) <= box[3] / 2 + slack;
}

static void derived_maps_and_rotated_boxes_agree_with_the_masks(void **state)
{
    rig opened = open_plain(state, MIXED, everything);
    uint8_t mask[64 * 64];
    for (int round = 0; round < 40; round++) {
        const cp_batch *batch = next_batch(&opened);
        for (int sample = 0; sample < batch->size; sample++) {
            const uint8_t *map = batch->semantic + (size_t)sample * sizeof mask;
            uint8_t labels[sizeof mask] = {0}; /* a bit for each */
            for (int i = batch->offsets[sample]; i < batch->offsets[sample + 1]; i++) {
                const float *box = batch->rotated_boxes + 5 * i;
                assert_true(box[2] >= box[3] && box[3] > 0 && box[4] >= -CP_PI / 2 && box[4] < CP_PI / 2);
                cp_batch_expand_mask(batch, i, mask);
                for (int at = 0, y = 0; y < 64; y++) {
                    for (int x = 0; x < 64; x++, at++) {
                        labels[at] |= (uint8_t)(mask[at] << batch->labels[i]);
                        assert_true(!mask[at] || box_holds(box, x + 0.5, y + 0.5, 0.5));
                    }
                }
            }
            for (size_t at = 0; at < sizeof mask; at++)
                assert_true(map[at] == 0 || map[at] == 255 ? !labels[at] : labels[at] >> (map[at] - 1) & 1);
        }
        cp_loader_release(opened.loader, batch);
    }
    close_rig(&opened);
}

static void a_warm_loader_allocates_nothing_for_them(void **state)
{
    skip_unless_allocations_are_counted();
    cp_path maps = cp_path_join(*state, "maps");
    cp_loader_options options = everything;
    options.no_cache = true;
    rig opened = open_set(state, (cp_dataset_options){.seg_maps = maps.text, .seg_classes = IMAGES + 1},
                          MIXED, options);
    hash_next_batch(&opened);
    size_t warm = allocations_so_far();
    for (int i = 0; i < 20; i++)
        hash_next_batch(&opened);
    cp_loader_state(opened.loader);
    size_t later = allocations_so_far();
    close_rig(&opened);
    assert_int_equal(later, warm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_knows_its_place_in_the_file),
        cmocka_unit_test(labels_follow_the_list_of_classes),
        cmocka_unit_test(ranks_share_the_list_in_batches_of_one_shape),
        cmocka_unit_test(an_images_views_come_together_on_one_rank),
        cmocka_unit_test(threads_seeks_and_resumes_change_nothing),
        cmocka_unit_test(a_state_of_other_sampling_is_refused),
        cmocka_unit_test(maps_follow_the_pixels_of_listed_images),
        cmocka_unit_test(derived_maps_and_rotated_boxes_agree_with_the_masks),
        cmocka_unit_test(a_warm_loader_allocates_nothing_for_them),
    };
    return cmocka_run_group_tests(tests, make_set, remove_folder);
}
