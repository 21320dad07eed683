/* Images that fail while a loader runs. */
#include "support.h"

enum { IMAGES = 20, BATCH = 4 };
#define MIXING \
    "[{\"type\":\"Mosaic\",\"img_scale\":[16,16]},{\"type\":\"CachedMixUp\",\"img_scale\":[32,32]}]"

static cp_path make_set(void **state)
{
    return make_synthetic(*state, "set", IMAGES, 2, 32, 24);
}

static void count_warning(void *user, const char *message)
{
    assert_non_null(strstr(message, ".jpg: cannot decode it"));
    ++*(int *)user;
}

static void hide_images(const rig *opened, size_t first, size_t end, bool hidden)
{
    for (size_t i = first; i < end; i++) {
        const char *path = cp_dataset_image_path(opened->dataset, i);
        cp_path aside = cp_path_join(cp_path_folder(path).text, cp_path_stem(path).text);
        assert_int_equal(hidden ? rename(path, aside.text) : rename(aside.text, path), 0);
    }
}

static cp_status take_epochs(const rig *opened, int epochs, cp_error *error)
{
    for (int i = 0; i < epochs * IMAGES / BATCH; i++) {
        const cp_batch *batch;
        CP_TRY(cp_loader_next(opened->loader, &batch, error));
        cp_loader_release(opened->loader, batch);
    }
    return CP_OK;
}

static void a_mixing_pipeline_bears_the_loss_of_half_its_images(void **state)
{
    cp_path path = make_set(state);
    int warnings = 0;
    cp_loader_options options = {
        .batch_size = BATCH, .threads = 1, .warn = count_warning, .warn_user = &warnings};
    rig one = open_rig(path.text, MIXING, options, NULL);
    rig many = open_rig(path.text, MIXING,
                        (cp_loader_options){.batch_size = BATCH, .threads = 5, .no_cache = true}, NULL);
    hide_images(&one, 0, IMAGES / 2, true);
    for (int i = 0; i < 2 * IMAGES / BATCH; i++)
        assert_true(hash_next_batch(&one) == hash_next_batch(&many));
    assert_int_equal(warnings, IMAGES / 2);
    assert_true(cp_loader_counts(one.loader)->replaced >= IMAGES);
    assert_int_equal(cp_loader_counts(one.loader)->replaced, cp_loader_counts(many.loader)->replaced);
    close_rig(&one);
    close_rig(&many);
}

static void the_loss_of_most_images_is_an_error_at_the_same_batch(void **state)
{
    cp_path path = make_set(state);
    uint64_t delivered[2];
    for (int i = 0; i < 2; i++) {
        rig opened =
            open_rig(path.text, "[]", (cp_loader_options){.batch_size = BATCH, .threads = 1 + 4 * i}, NULL);
        hide_images(&opened, 0, IMAGES / 2 + 1, true);
        assert_fails(take_epochs(&opened, 1, &error), CP_ERROR_DATA, "11 of the 20 images have failed");
        delivered[i] = cp_loader_counts(opened.loader)->samples;
        char position[32];
        snprintf(position, sizeof position, "\"position\":\"%d\"", (int)delivered[i]);
        assert_non_null(strstr(cp_loader_state(opened.loader), position));
        hide_images(&opened, 0, IMAGES / 2 + 1, false);
        assert_ok(take_epochs(&opened, 1, &error));
        close_rig(&opened);
    }
    assert_int_equal(delivered[0], delivered[1]);
}

static void images_that_come_back_no_longer_count_as_failing(void **state)
{
    cp_loader_options options = {.batch_size = BATCH, .threads = 1, .no_cache = true};
    rig opened = open_rig(make_set(state).text, "[]", options, NULL);
    for (size_t first = 0; first < IMAGES; first += 5) {
        cp_loader_seek(opened.loader, first, 0);
        hide_images(&opened, first, first + 5, true);
        assert_ok(take_epochs(&opened, 1, &error));
        hide_images(&opened, first, first + 5, false);
    }
    assert_true(cp_loader_counts(opened.loader)->replaced >= IMAGES);
    close_rig(&opened);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mixing_pipeline_bears_the_loss_of_half_its_images),
        cmocka_unit_test(the_loss_of_most_images_is_an_error_at_the_same_batch),
        cmocka_unit_test(images_that_come_back_no_longer_count_as_failing),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
