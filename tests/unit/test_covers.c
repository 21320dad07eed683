/* The tree and the sweep must hide just the pixels that trying every cover would. */
#include "support.h"

#include "offline/scene.h"
#include "transforms/covers.h"

#define BOOST "{\"type\":\"InstaBoost\",\"aug_ratio\":1,\"dx\":3,\"dy\":3,\"theta\":30}"
#define PASTE "{\"type\":\"CopyPaste\",\"max_num_pasted\":30}"
#define PASTE_ALL "{\"type\":\"CopyPaste\",\"selected\":false}"
#define MOSAIC "{\"type\":\"Mosaic\",\"img_scale\":[96,96]}"
#define REFLECT "{\"type\":\"ShiftScaleRotate\",\"p\":1,\"shift_limit\":0.3}"

enum { MOST_WORDS = 1 << 12 };

static cp_bitmap copy_of(cp_bitmap bitmap, uint64_t *words)
{
    assert_true(cp_bitmap_words(cp_rect_width(bitmap.rect), cp_rect_height(bitmap.rect)) <= MOST_WORDS);
    cp_bitmap copy = cp_bitmap_clear(words, bitmap.rect);
    cp_bitmap_paint(&copy, &bitmap, true);
    return copy;
}

/* Returns how many of the instance's pixels are hidden. */
static int64_t check_instance(cp_sample *sample, int under)
{
    static uint64_t words[MOST_WORDS];
    cp_instance *instance = &sample->instances[under];
    if (instance->state == CP_GONE)
        return 0;
    cp_rect canvas = cp_sample_canvas(sample);
    instance->measured = false;
    cp_instance bare = *instance;
    bare.covered = false;
    cp_bitmap expected = copy_of(cp_instance_draw(sample, &bare, canvas), words);
    int64_t whole_area = cp_bitmap_measure(&expected).area;
    for (const cp_instance *cover = instance; cover < sample->instances + sample->instance_count; cover++) {
        if (under < cover->covers_first || under >= cover->covers_end)
            continue;
        cp_bitmap pixels = cp_instance_draw_cover(sample, cover, cp_layer_of(sample, cover), canvas);
        cp_bitmap_paint(&expected, &pixels, false);
    }
    int64_t area = cp_bitmap_measure(&expected).area;

    cp_bitmap found = cp_instance_draw(sample, instance, canvas);
    assert_int_equal(cp_bitmap_measure(&found).area, area);
    cp_bitmap_paint(&expected, &found, false);
    assert_int_equal(cp_bitmap_measure(&expected).area, 0);
    return whole_area - area;
}

static int64_t check_in_every_order(cp_sample *sample, cp_random *random)
{
    int64_t hidden = 0;
    for (int i = 0; i < sample->instance_count; i++)
        hidden += check_instance(sample, i);
    cp_sample_begin_sweep(sample);
    for (int i = sample->instance_count - 1; i >= 0; i--)
        check_instance(sample, i);
    cp_sample_begin_sweep(sample);
    for (int i = 0; i < 40; i++)
        check_instance(sample, cp_random_int(random, 0, sample->instance_count - 1));
    return hidden;
}

static void covers_hide_the_same_pixels_in_any_order(void **state)
{
    static const char *const pipelines[] = {
        "[" BOOST "]",
        "[" PASTE_ALL "]",
        "[" BOOST "," PASTE "," PASTE "]",
        "[" BOOST "," MOSAIC "," PASTE_ALL "]",
        "[" PASTE "," MOSAIC "]",
        "[" BOOST "," PASTE "," REFLECT "]",
    };
    cp_path path = make_synthetic(*state, "dense", 3, 40, 128, 96);
    cp_random random = {1};
    for (size_t i = 0; i < CP_COUNT(pipelines); i++) {
        rig opened =
            open_rig(path.text, pipelines[i], (cp_loader_options){.batch_size = 1, .threads = 1}, NULL);
        cp_build_options options = {.pipeline = opened.pipeline};
        cp_build_plan plan;
        cp_scene scene = {0};
        assert_ok(cp_plan_build(opened.dataset, &options, &plan, &error));
        assert_ok(cp_scene_init(&scene, opened.dataset, &options, &plan.worst, &error));
        int64_t hidden = 0;
        for (size_t number = 0; number < 3; number++) {
            assert_ok(cp_scene_plan(&scene, number, &error));
            hidden += check_in_every_order(&scene.sample, &random);
        }
        assert_true(hidden > 100);
        cp_scene_free(&scene);
        close_rig(&opened);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(covers_hide_the_same_pixels_in_any_order)};
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
