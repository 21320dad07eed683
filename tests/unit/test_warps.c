/* What warps, crops and filters promise besides their pixels, which tests/peer compares. */
#include "objects.h"

/* Whatever leaves the picture or is filtered out is counted. */
static void no_label_is_lost_silently(void **state)
{
    static const char *const steps[] = {
        "\"Perspective\",\"p\":1,\"scale\":[0.2,0.3]",
        "\"GridDistortion\",\"p\":1,\"num_steps\":4,\"distort_limit\":[-0.6,-0.2],\"border_mode\":0",
        "\"ElasticTransform\",\"p\":1,\"alpha\":9000,\"sigma\":30,\"border_mode\":0",
        "\"Affine\",\"p\":1,\"scale\":2",
        "\"RandomResizedCrop\",\"size\":64",
        "\"RandomErasing\",\"n_patches\":3,\"ratio\":0.4",
        "\"CoarseDropout\",\"p\":1,\"hole_height_range\":0.6,\"hole_width_range\":0.6,\"fill_mask\":0",
        "\"MinIoURandomCrop\"",
        "\"RandomCenterCropPad\",\"crop_size\":70",
        "\"RandomShift\",\"prob\":1,\"max_shift_px\":90,\"filter_thr_px\":9",
    };
    enum { BATCHES = 12 };
    cp_path path = make_set(state);
    for (size_t i = 0; i < CP_COUNT(steps); i++) {
        char text[200];
        snprintf(text, sizeof text, "[{\"type\":%s}]", steps[i]);
        rig loader = open_rig(path.text, text, (cp_loader_options){.batch_size = 1, .threads = 1}, NULL);
        uint64_t kept = 0;
        for (int k = 0; k < BATCHES; k++) {
            const cp_batch *batch = next_batch(&loader);
            kept += (uint64_t)batch->instance_count;
            cp_loader_release(loader.loader, batch);
        }
        cp_counts counts = *cp_loader_counts(loader.loader);
        assert_true(kept < BATCHES * OBJECTS);
        assert_int_equal(kept + counts.unseen + counts.ignored, BATCHES * OBJECTS);
        close_rig(&loader);
    }
}

static void filters_and_warps_allocate_nothing(void **state)
{
    skip_unless_allocations_are_counted();
    const char *text = "[{\"type\":\"ImageCompression\",\"p\":1},{\"type\":\"CLAHE\",\"p\":1},"
                       "{\"type\":\"ElasticTransform\",\"p\":1},{\"type\":\"RandAugment\"}]";
    rig loader =
        open_rig(make_set(state).text, text, (cp_loader_options){.batch_size = 1, .threads = 1}, NULL);
    for (int i = 0; i < 4; i++)
        hash_next_batch(&loader);
    size_t warm = allocations_so_far();
    for (int i = 0; i < 20; i++)
        hash_next_batch(&loader);
    assert_int_equal(allocations_so_far(), warm);
    close_rig(&loader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_label_is_lost_silently),
                                       cmocka_unit_test(filters_and_warps_allocate_nothing)};
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
