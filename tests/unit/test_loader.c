#include "support.h"

#include <pthread.h>
#include <unistd.h>

#include "base/memory.h"

enum { IMAGES = 11, INSTANCES = 30, BATCHES = 12 };

#define VARIED                                                                                               \
    "[{\"type\": \"RandomResize\", \"scale\": [200, 150], \"ratio_range\": [0.2, 2], \"keep_ratio\": true}," \
    "{\"type\": \"RandomCrop\", \"crop_size\": [96, 80], \"recompute_bbox\": true},"                         \
    "{\"type\": \"LimitInstances\", \"max_instances\": 6}, {\"type\": \"YOLOXHSVRandomAug\"},"               \
    "{\"type\": \"LimitInstances\", \"max_instances\": 4, \"dropped\": \"erase\", \"strategy\": "            \
    "\"balanced\"},"                                                                                         \
    "{\"type\": \"RandomFlip\", \"prob\": 0.75, \"direction\": [\"horizontal\", \"vertical\", "              \
    "\"diagonal\"]}"
#define NORMALIZE "{\"type\": \"Normalize\", \"mean\": [10, 20, 30], \"std\": [2, 4, 8]}"

static cp_path make_set(void **state)
{
    return make_synthetic(*state, "set", IMAGES, INSTANCES, 200, 150);
}

static void hash_run(const char *path, cp_loader_options options, uint64_t hashes[BATCHES])
{
    rig opened = open_rig(path, VARIED "]", options, NULL);
    for (int i = 0; i < BATCHES; i++)
        hashes[i] = hash_next_batch(&opened);
    close_rig(&opened);
}

static void batches_depend_on_the_seed_alone(void **state)
{
    cp_path path = make_set(state);
    uint64_t expected[BATCHES], got[BATCHES];
    hash_run(path.text, (cp_loader_options){.batch_size = 3, .threads = 1, .no_cache = true}, expected);
    const cp_loader_options others[] = {
        {.batch_size = 3, .threads = 8, .no_cache = true},
        {.batch_size = 3, .threads = 1},
        {.batch_size = 3, .threads = 8},
        {.batch_size = 3, .threads = 32},
        {.batch_size = 3, .threads = 32, .prefetch = 1},
    };
    for (size_t i = 0; i < CP_COUNT(others); i++) {
        hash_run(path.text, others[i], got);
        assert_memory_equal(got, expected, sizeof got);
    }
    hash_run(path.text, (cp_loader_options){.batch_size = 3, .seed = 1}, got);
    for (int i = 0; i < BATCHES; i++)
        assert_true(got[i] != expected[i]);
}

static void a_restored_or_sought_loader_continues_the_run(void **state)
{
    cp_path path = make_set(state);
    uint64_t expected[BATCHES];
    hash_run(path.text, (cp_loader_options){.batch_size = 3, .seed = UINT64_MAX}, expected);
    rig saving =
        open_rig(path.text, VARIED "]", (cp_loader_options){.batch_size = 3, .seed = UINT64_MAX}, NULL);
    rig resumed = open_rig(path.text, VARIED "]", (cp_loader_options){.batch_size = 3, .threads = 8}, NULL);
    for (int i = 0; i < BATCHES - 1; i++) {
        assert_ok(cp_loader_restore(resumed.loader, cp_loader_state(saving.loader), &error));
        assert_true(hash_next_batch(&resumed) == expected[i] && hash_next_batch(&saving) == expected[i]);
        assert_memory_equal(cp_loader_counts(resumed.loader), cp_loader_counts(saving.loader),
                            sizeof(cp_counts));
        assert_true(hash_next_batch(&resumed) == expected[i + 1]);
    }
    cp_loader_seek(resumed.loader, 1, 5);
    assert_true(hash_next_batch(&resumed) == expected[9]);

    rig other =
        open_rig(make_synthetic(*state, "other", 3, 1, 32, 32).text, "[]", (cp_loader_options){0}, NULL);
    assert_fails(cp_loader_restore(other.loader, cp_loader_state(saving.loader), &error), CP_ERROR_DATA,
                 "not those");
    assert_fails(cp_loader_restore(other.loader, "{\"version\": 2}", &error), CP_ERROR_DATA, "newer");
    assert_fails(cp_loader_restore(other.loader, "[]", &error), CP_ERROR_DATA, "damaged");
    close_rig(&other);
    close_rig(&saving);
    close_rig(&resumed);
}

/* This text was written by format version 1, and must lead to the same images for ever. */
static void a_version_1_state_still_resumes(void **state)
{
    rig opened = open_rig(make_set(state).text, "[]", (cp_loader_options){.batch_size = 4}, NULL);
    assert_ok(cp_loader_restore(
        opened.loader,
        "{\"format\":\"cocoprep-loader-state\",\"version\":1,\"seed\":\"7\",\"epoch\":\"2\","
        "\"position\":\"4\",\"fingerprint\":\"12578646723700826779\",\"shuffle\":true,"
        "\"counts\":{\"samples\":26,\"instances\":780,\"box_only\":0,\"unseen\":0,\"ignored\":0,"
        "\"erased\":0,\"background\":0,\"redrawn\":0,\"replaced\":0}}",
        &error));
    assert_int_equal(cp_loader_counts(opened.loader)->samples, 26);
    const cp_batch *batch = next_batch(&opened);
    assert_int_equal(batch->epoch, 2);
    assert_memory_equal(batch->image_index, ((int32_t[]){2, 4, 10, 8}), 4 * sizeof(int32_t));
    close_rig(&opened);
}

static void ranks_share_each_epoch_evenly(void **state)
{
    enum { RANKS = 3 };
    cp_path path = make_set(state);
    for (int drop_last = 0; drop_last < 2; drop_last++) {
        int seen[IMAGES] = {0}, samples = 0, distinct = 0;
        for (int rank = 0; rank < RANKS; rank++) {
            rig opened =
                open_rig(path.text, "[]",
                         (cp_loader_options){
                             .batch_size = 3, .rank = rank, .world_size = RANKS, .drop_last = drop_last},
                         NULL);
            size_t batches = cp_loader_batches_per_epoch(opened.loader);
            assert_int_equal(batches, drop_last ? 1 : 2);
            for (size_t i = 0; i < batches; i++) {
                const cp_batch *batch = next_batch(&opened);
                assert_int_equal(batch->last_in_epoch, i + 1 == batches);
                for (int k = 0; k < batch->size; k++, samples++)
                    distinct += !seen[batch->image_index[k]]++;
                cp_loader_release(opened.loader, batch);
            }
            assert_int_equal(next_batch(&opened)->epoch, 1);
            close_rig(&opened);
        }
        assert_int_equal(samples, drop_last ? 9 : 12);
        assert_int_equal(distinct, drop_last ? 9 : IMAGES);
    }
}

static void every_layout_holds_the_same_pixels_and_masks(void **state)
{
    cp_path path = make_set(state);
    rig plain =
        open_rig(path.text, VARIED "]",
                 (cp_loader_options){.batch_size = 8, .mask_stride = 3, .mask_format = CP_MASKS_DENSE}, NULL);
    const cp_batch *a = next_batch(&plain);
    size_t plane = (size_t)a->width * (size_t)a->height,
           mask_plane = (size_t)a->mask_width * (size_t)a->mask_height;
    for (int variant = 0; variant < 8; variant++) {
        cp_loader_options options = {.batch_size = 8,
                                     .mask_stride = 3,
                                     .layout = variant & 1,
                                     .channel_order = variant >> 1 & 1,
                                     .skip_normalize = variant >> 2};
        rig other = open_rig(path.text, VARIED "," NORMALIZE "]", options, NULL);
        const cp_batch *b = next_batch(&other);
        for (size_t i = 0; i < plane * 3 * 8; i++) {
            size_t sample = i / plane / 3, c = i / plane % 3, pixel = i % plane,
                   stored = options.channel_order == CP_BGR ? 2 - c : c;
            size_t at = sample * 3 * plane +
                        (options.layout == CP_NHWC ? 3 * pixel + stored : stored * plane + pixel);
            bool padding = (int)pixel / a->width >= a->sizes[2 * sample] ||
                           (int)pixel % a->width >= a->sizes[2 * sample + 1];
            float level = ((const uint8_t *)a->images)[i];
            if (options.skip_normalize)
                assert_true(((const uint8_t *)b->images)[at] == level && (!padding || level == 0));
            else
                assert_true(((const float *)b->images)[at] ==
                            (padding ? 0 : (level - 10 * (float)(c + 1)) / (float)(2 << c)));
        }
        uint8_t *dense = must_alloc(mask_plane, 1);
        for (int i = 0; i < a->instance_count; i++) {
            cp_batch_expand_mask(b, i, dense);
            assert_memory_equal(dense, a->masks + (size_t)i * mask_plane, mask_plane);
        }
        free(dense);
        close_rig(&other);
    }
    close_rig(&plain);
}

static void *stop_soon(void *loader)
{
    usleep(3000);
    cp_loader_stop(loader);
    return NULL;
}

static void it_stops_cleanly_at_any_moment(void **state)
{
    cp_path path = make_set(state);
    for (int trial = 0; trial < 10; trial++) {
        rig opened = open_rig(path.text, VARIED "]", (cp_loader_options){.threads = 1 + trial}, NULL);
        pthread_t stopper;
        assert_int_equal(pthread_create(&stopper, NULL, stop_soon, opened.loader), 0);
        const cp_batch *batch;
        cp_status status;
        while ((status = cp_loader_next(opened.loader, &batch, NULL)) == CP_OK)
            cp_loader_release(opened.loader, batch);
        assert_int_equal(status, CP_STOPPED);
        pthread_join(stopper, NULL);
        close_rig(&opened);
    }
}

static void holding_every_buffer_is_an_error_and_not_a_hang(void **state)
{
    rig opened = open_rig(make_set(state).text, "[]", (cp_loader_options){.prefetch = 2}, NULL);
    const cp_batch *first = next_batch(&opened), *second = next_batch(&opened), *third;
    int32_t image = second->image_index[0];
    assert_fails(cp_loader_next(opened.loader, &third, &error), CP_ERROR_ARGUMENT, "release a batch");
    cp_loader_release(opened.loader, first);
    for (int i = 0; i < 3; i++)
        hash_next_batch(&opened);
    assert_int_equal(second->image_index[0], image);
    close_rig(&opened);
}

static void count_warning(void *user, const char *message)
{
    assert_non_null(strstr(message, "000003.jpg"));
    ++*(int *)user;
}

static void an_image_that_vanishes_is_replaced_the_same_way_each_time(void **state)
{
    cp_path path = make_synthetic(*state, "vanishing", 5, 3, 64, 48);
    int warnings = 0;
    rig one =
        open_rig(path.text, "[]",
                 (cp_loader_options){.threads = 1, .warn = count_warning, .warn_user = &warnings}, NULL);
    rig many = open_rig(path.text, "[]", (cp_loader_options){.threads = 8, .no_cache = true}, NULL);
    rig strict = open_rig(path.text, "[]", (cp_loader_options){.batch_size = 5, .strict = true}, NULL);
    assert_int_equal(unlink(cp_dataset_image_path(one.dataset, 2)), 0);
    for (int i = 0; i < 9; i++)
        assert_true(hash_next_batch(&one) == hash_next_batch(&many));
    assert_int_equal(warnings, 1);
    assert_true(cp_loader_counts(one.loader)->replaced >= 3);
    const cp_batch *batch;
    assert_fails(cp_loader_next(strict.loader, &batch, &error), CP_ERROR_DATA, "000003.jpg");
    assert_ok(cp_remove_tree(cp_path_folder(path.text).text, &error));
    cp_loader_seek(many.loader, 9, 0);
    assert_fails(cp_loader_next(many.loader, &batch, &error), CP_ERROR_DATA, "check the image folder");
    close_rig(&one);
    close_rig(&many);
    close_rig(&strict);
}

/* Batches here dwarf the process, whose own size varies under the sanitizers. */
static void a_tighter_budget_gives_up_cache_then_prefetch_then_threads(void **state)
{
    rig opened =
        open_rig(make_set(state).text, "[{\"type\": \"Resize\", \"scale\": [16000, 12000]}]",
                 (cp_loader_options){.threads = 1, .prefetch = 1, .batch_size = 1, .no_cache = true}, NULL);
    cp_memory_plan least = *cp_loader_plan(opened.loader);
    const struct {
        double batches, threads;
        int expected_prefetch, expected_threads;
    } budgets[] = {{3.5, 4, 3, 4}, {2.5, 4, 2, 4}, {1, 4.5, 1, 4}, {1, 2.5, 1, 2}, {0.5, 1, 0, 0}};

    for (size_t i = 0; i < CP_COUNT(budgets); i++) {
        double bytes =
            budgets[i].batches * (double)least.batch_bytes + budgets[i].threads * (double)least.worker_bytes;
        cp_loader_options options = {sizeof options, .batch_size = 1, .threads = 4, .prefetch = 3,
                                     .memory_budget = cp_resident_bytes() + (size_t)bytes};
        cp_loader *loader;
        if (!budgets[i].expected_threads) {
            assert_fails(cp_loader_open(opened.dataset, opened.pipeline, &options, &loader, &error),
                         CP_ERROR_MEMORY, "needs at least");
            continue;
        }
        assert_ok(cp_loader_open(opened.dataset, opened.pipeline, &options, &loader, &error));
        const cp_memory_plan *plan = cp_loader_plan(loader);
        assert_true(plan->planned_bytes <= options.memory_budget);
        assert_int_equal(plan->cache_bytes > 0, i == 0);
        assert_int_equal(plan->prefetch, budgets[i].expected_prefetch);
        assert_int_equal(plan->threads, budgets[i].expected_threads);
        cp_loader_close(loader);
    }
    close_rig(&opened);
}

static void option_structs_may_be_older_or_newer(void **state)
{
    rig opened = open_rig(make_set(state).text, "[]", (cp_loader_options){0}, NULL);
    cp_loader *loader;
    cp_loader_options older = {
        .struct_size = offsetof(cp_loader_options, threads), .batch_size = IMAGES, .threads = -7};
    assert_ok(cp_loader_open(opened.dataset, NULL, &older, &loader, &error));
    assert_int_equal(cp_loader_batches_per_epoch(loader), 1);
    cp_loader_close(loader);
    struct {
        cp_loader_options known;
        size_t added;
    } newer = {{.struct_size = sizeof newer}, 1};
    assert_fails(cp_loader_open(opened.dataset, NULL, &newer.known, &loader, &error), CP_ERROR_ARGUMENT,
                 "update the library");
    assert_fails(cp_loader_open(opened.dataset, NULL, &(cp_loader_options){0}, &loader, &error),
                 CP_ERROR_ARGUMENT, "struct_size");
    close_rig(&opened);
}

static void a_warm_loader_allocates_nothing(void **state)
{
    skip_unless_allocations_are_counted();
    rig opened =
        open_rig(make_set(state).text, VARIED "]", (cp_loader_options){.threads = 2, .no_cache = true}, NULL);
    hash_next_batch(&opened);
    size_t warm = allocations_so_far();
    for (int i = 0; i < 30; i++)
        hash_next_batch(&opened);
    size_t later = allocations_so_far();
    close_rig(&opened);
    assert_int_equal(later, warm);
}

static void a_detached_batch_outlives_its_loader(void **state)
{
    cp_path path = make_synthetic(*state, "detached", 4, 5, 64, 48);
    rig opened = open_rig(path.text, "[]", (cp_loader_options){.batch_size = 1, .prefetch = 1}, NULL);
    while (!cp_loader_wait(opened.loader, 1))
        continue;
    const cp_batch *batch = next_batch(&opened);
    /* The only buffer is held, so cp_loader_next would fail at once and there is nothing to wait for. */
    assert_true(cp_loader_wait(opened.loader, 60000));
    const uint8_t *pixels = batch->images;
    uint8_t copy[3 * 64 * 48];
    memcpy(copy, pixels, sizeof copy);
    cp_detached *detached, *again;
    assert_ok(cp_loader_detach(opened.loader, batch, &detached, &error));
    assert_fails(cp_loader_detach(opened.loader, batch, &again, &error), CP_ERROR_ARGUMENT, "that you hold");
    assert_memory_not_equal(next_batch(&opened)->images, copy, sizeof copy);
    close_rig(&opened);
    assert_memory_equal(pixels, copy, sizeof copy);
    cp_detached_free(detached);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_detached_batch_outlives_its_loader),
        cmocka_unit_test(batches_depend_on_the_seed_alone),
        cmocka_unit_test(a_restored_or_sought_loader_continues_the_run),
        cmocka_unit_test(a_version_1_state_still_resumes),
        cmocka_unit_test(ranks_share_each_epoch_evenly),
        cmocka_unit_test(every_layout_holds_the_same_pixels_and_masks),
        cmocka_unit_test(it_stops_cleanly_at_any_moment),
        cmocka_unit_test(holding_every_buffer_is_an_error_and_not_a_hang),
        cmocka_unit_test(an_image_that_vanishes_is_replaced_the_same_way_each_time),
        cmocka_unit_test(a_tighter_budget_gives_up_cache_then_prefetch_then_threads),
        cmocka_unit_test(option_structs_may_be_older_or_newer),
        cmocka_unit_test(a_warm_loader_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
