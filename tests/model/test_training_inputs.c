/* What lets a run read its inputs once: restarting a loader, and reading the truth along with its dataset. */
#include "../unit/support.h"

#include "coco/truth.h"
#include "formats/open.h"
#include "loader/loader.h"

static void a_restarted_loader_is_as_a_new_one(void **folder)
{
    const char *pipeline = "[{\"type\": \"RandomCrop\", \"crop_size\": [40, 40]}]";
    cp_path path = make_synthetic(*folder, "restart", 7, 5, 64, 48);
    cp_loader_options first = {
        .batch_size = 2, .seed = 5, .no_cache = true, .balance_ranks = true, .world_size = 2};
    cp_loader_options second = first;
    second.batch_size = 3;
    second.no_cache = false;
    second.cache_limit = 4 * CP_MIB;
    rig restarted = open_rig(path.text, pipeline, first, NULL);
    rig fresh = open_rig(path.text, pipeline, second, NULL);
    for (int i = 0; i < 3; i++)
        hash_next_batch(&restarted);
    assert_ok(cp_loader_restart(restarted.loader, second.batch_size, second.cache_limit, &error));
    assert_true(cp_loader_plan(restarted.loader)->cache_bytes > 0);
    assert_int_equal(cp_loader_plan(restarted.loader)->cache_bytes,
                     cp_loader_plan(fresh.loader)->cache_bytes);
    for (int i = 0; i < 6; i++) {
        assert_string_equal(cp_loader_state(restarted.loader), cp_loader_state(fresh.loader));
        assert_int_equal(hash_next_batch(&restarted), hash_next_batch(&fresh));
    }
    assert_fails(cp_loader_restart(restarted.loader, -1, 0, &error), CP_ERROR_ARGUMENT, "batch_size");
    close_rig(&restarted);
    close_rig(&fresh);
}

static bool count_passes(void *passes, const char *what, size_t done, size_t total)
{
    *(int *)passes += strcmp(what, "reading") == 0 && done == total;
    return true;
}

static void the_truth_comes_from_the_datasets_own_pass(void **folder)
{
    cp_path path = make_synthetic(*folder, "truth", 4, 9, 64, 48);
    int passes = 0;
    cp_progress progress = {.report = count_passes, .user = &passes};
    cp_dataset_request request = {.checking = CP_IMAGES_PROBED, .progress = &progress};
    cp_dataset *dataset;
    cp_truth truth;
    cp_truth alone;
    assert_ok(cp_dataset_load_with_truth(path.text, &request, true, NULL, NULL, &dataset, &truth, &error));
    assert_int_equal(passes, 1);
    assert_ok(cp_truth_read(path.text, false, &(cp_listener){0}, &alone, &error));
    assert_int_equal(truth.objects.count, 36);
    assert_int_equal(truth.most_instances, alone.most_instances);
    for (size_t i = 0; i < alone.objects.count; i++) {
        const cp_object *ours = &truth.objects.items[i];
        const cp_object *expected = &alone.objects.items[i];
        assert_true(ours->image == expected->image && ours->category == expected->category);
        assert_memory_equal(ours->box, expected->box, sizeof ours->box);
    }
    assert_int_equal(truth.objects.shapes.length, alone.objects.shapes.length);
    assert_memory_equal(truth.objects.shapes.data, alone.objects.shapes.data, alone.objects.shapes.length);
    cp_truth_free(&alone);
    cp_truth_free(&truth);
    cp_dataset_close(dataset);
}

static void a_fallback_folder_is_tried_without_a_second_pass(void **folder)
{
    cp_path path = make_synthetic(*folder, "fallback", 4, 3, 64, 48);
    cp_path moved = cp_path_join(*folder, "moved");
    int passes = 0;
    cp_progress progress = {.report = count_passes, .user = &passes};
    cp_dataset_request request = {
        .fallback_images = "/no/such/folder", .checking = CP_IMAGES_PROBED, .progress = &progress};
    cp_dataset *dataset;
    assert_ok(cp_dataset_load(path.text, &request, &dataset, &error));
    assert_int_equal(rename(dataset->image_folder.text, moved.text), 0);
    cp_dataset_close(dataset);

    request.fallback_images = moved.text;
    passes = 0;
    assert_ok(cp_dataset_load(path.text, &request, &dataset, &error));
    assert_int_equal(passes, 1);
    assert_int_equal(dataset->usable_count, 4);
    assert_int_equal(dataset->instance_count, 12);
    assert_int_equal(dataset->problems.count, 0);
    assert_string_equal(dataset->image_folder.text, moved.text);
    cp_dataset_close(dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_restarted_loader_is_as_a_new_one),
        cmocka_unit_test(the_truth_comes_from_the_datasets_own_pass),
        cmocka_unit_test(a_fallback_folder_is_tried_without_a_second_pass),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
