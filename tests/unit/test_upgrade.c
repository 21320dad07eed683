/* MMDetection 2.x's spellings. The JSON here has single quotes, to be legible. */
#include "support.h"
#include "transforms/upgrade.h"

#define COLLECT "{'type': 'Collect', 'keys': ['img']}"
#define PACK "{'type': 'PackDetInputs'}"
#define OLD(steps) "{'mmdet_version': 2, 'pipeline': [" steps "]}"

static cJSON *parse(const char *quoted)
{
    char *text = must_alloc(strlen(quoted) + 1, 1);
    for (size_t i = 0; quoted[i]; i++)
        text[i] = (char)(quoted[i] == '\'' ? '"' : quoted[i]);
    cJSON *tree = NULL;
    assert_ok(cp_json_tree_parse(text, strlen(text), quoted, &tree, &error));
    free(text);
    return tree;
}

static cp_status upgrade(const cJSON *config, const cp_transform *custom, cJSON **upgraded, const char **note,
                         cp_error *error)
{
    const cJSON *list = cJSON_IsArray(config) ? config : cp_json_get(config, "pipeline");
    return cp_upgrade_pipeline(config, list, "pipeline", (const cp_transform *[]){custom, NULL}, upgraded,
                               note, error);
}

static void assert_same(const cJSON *found, const cJSON *expected)
{
    if (!cJSON_Compare(found, expected, true))
        stop_test(__FILE__, __LINE__, cJSON_PrintUnformatted(found));
}

/* The result must also be a pipeline, and read the same again. Returns the note. */
static const char *assert_upgrades(const char *given, const char *expected)
{
    cJSON *config = parse(given), *wanted = parse(expected), *once, *twice;
    const char *note = NULL, *second_note;
    assert_ok(upgrade(config, NULL, &once, &note, &error));
    assert_same(once, wanted);
    assert_ok(upgrade(once, NULL, &twice, &second_note, &error));
    assert_same(twice, wanted);

    char *text = cJSON_PrintUnformatted(config);
    cp_pipeline *pipeline;
    assert_ok(cp_pipeline_parse(text, NULL, &pipeline, &error));
    cp_pipeline_free(pipeline);
    cJSON_free(text);
    cJSON *trees[] = {config, wanted, once, twice};
    for (size_t i = 0; i < CP_COUNT(trees); i++)
        cJSON_Delete(trees[i]);
    return note;
}

static void assert_refused(const char *given, const char *words)
{
    cJSON *config = parse(given);
    char *text = cJSON_PrintUnformatted(config);
    cp_pipeline *pipeline;
    assert_fails(cp_pipeline_parse(text, NULL, &pipeline, &error), CP_ERROR_ARGUMENT, words);
    cJSON_free(text);
    cJSON_Delete(config);
}

static void resize_becomes_one_of_three(void **state)
{
    (void)state;
    assert_upgrades("[{'type': 'Resize', 'img_scale': [1333, 800]}]",
                    "[{'type': 'Resize', 'scale': [1333, 800], 'keep_ratio': true}]");
    assert_upgrades(
        "[{'type': 'Resize', 'img_scale': [[30, 40]], 'multiscale_mode': 'value', 'keep_ratio': false,"
        "  'bbox_clip_border': false, 'override': true, 'ratio_range': null}]",
        "[{'type': 'Resize', 'scale': [30, 40], 'keep_ratio': false, 'clip_object_border': false}]");
    assert_upgrades(
        "[{'type': 'Resize', 'img_scale': [30, 40], 'ratio_range': [0.5, 2]}]",
        "[{'type': 'RandomResize', 'scale': [30, 40], 'ratio_range': [0.5, 2], 'keep_ratio': true}]");
    assert_upgrades("[{'type': 'Resize', 'img_scale': [[640, 1333], [1333, 800]]}]",
                    "[{'type': 'RandomResize', 'scale': [[1333, 640], [1333, 800]], 'keep_ratio': true}]");
    assert_upgrades("[{'type': 'Resize', 'img_scale': [[3, 4], [6, 5]], 'multiscale_mode': 'value', "
                    "'ratio_range': null}]",
                    "[{'type': 'RandomChoiceResize', 'scales': [[3, 4], [6, 5]], 'keep_ratio': true}]");
}

static void sizes_change_order(void **state)
{
    (void)state;
    assert_upgrades("[{'type': 'RandomCrop', 'crop_size': [3, 4]}, {'type': 'Pad', 'size': [5, 6]},"
                    " {'type': 'RandomCrop', 'crop_size': [0.5, 1], 'crop_type': 'relative'},"
                    " {'type': 'Mosaic', 'img_scale': [7, 8]}, {'type': 'MixUp', 'img_scale': [9, 10]},"
                    " {'type': 'RandomAffine', 'border': [-1, -2]}, " COLLECT "]",
                    "[{'type': 'RandomCrop', 'crop_size': [4, 3]}, {'type': 'Pad', 'size': [6, 5]},"
                    " {'type': 'RandomCrop', 'crop_size': [1, 0.5], 'crop_type': 'relative'},"
                    " {'type': 'Mosaic', 'img_scale': [8, 7]}, {'type': 'MixUp', 'img_scale': [10, 9]},"
                    " {'type': 'RandomAffine', 'border': [-2, -1]}, " PACK "]");
#define ALIKE                                                                                              \
    "{'type': 'RandomCrop', 'crop_size': [3, 4], 'crop_type': 'absolute_range'},"                          \
    "{'type': 'RandomCrop', 'crop_size': [0.5, 1], 'crop_type': 'relative_range'},"                        \
    "{'type': 'CutOut', 'n_holes': 1, 'cutout_shape': [3, 4]}, {'type': 'CachedMosaic', 'img_scale': [7, " \
    "8]}"
    assert_upgrades(OLD(ALIKE), "[" ALIKE "]");
    assert_null(assert_upgrades("[" ALIKE "]", "[" ALIKE "]"));
}

static void arguments_keep_their_meaning(void **state)
{
    (void)state;
    assert_upgrades(
        "[{'type': 'LoadImageFromFile', 'channel_order': 'bgr'}, {'type': 'LoadAnnotations', 'denorm_bbox': "
        "false},"
        " {'type': 'RandomFlip', 'flip_ratio': [0.25, 0.5], 'direction': ['vertical', 'diagonal']},"
        " {'type': 'MixUp', 'flip_ratio': 0.25, 'min_bbox_size': 5, 'skip_filter': true},"
        " {'type': 'DefaultFormatBundle', 'img_to_float': true}]",
        "[{'type': 'LoadImageFromFile'}, {'type': 'LoadAnnotations'},"
        " {'type': 'RandomFlip', 'prob': [0.25, 0.5], 'direction': ['vertical', 'diagonal']},"
        " {'type': 'MixUp', 'flip_ratio': 0.75}, " PACK "]");
    assert_upgrades("[{'type': 'Rotate', 'level': 5, 'max_rotate_angle': 40, 'img_fill_val': 9, 'scale': 1,"
                    "  'random_negative_prob': 0.25}]",
                    "[{'type': 'Rotate', 'level': 5, 'max_mag': 40, 'img_border_value': 9, 'prob': 0.5,"
                    "  'reversal_prob': 0.75}]");
    assert_upgrades(
        "[{'type': 'Albu', 'update_pad_shape': false, 'transforms': [{'type': 'Rotate', 'limit': 5}]}]",
        "[{'type': 'Albu', 'transforms': [{'type': 'Rotate', 'limit': 5}]}]");
}

static void nested_steps_are_upgraded(void **state)
{
    (void)state;
    assert_upgrades("[{'type': 'AutoAugment', 'policies': [[{'type': 'RandomFlip', 'flip_ratio': 1}],"
                    "  [{'type': 'Compose', 'transforms': {'type': 'Pad', 'size': [5, 6]}}]]}]",
                    "[{'type': 'RandomChoice', 'transforms': [[{'type': 'RandomFlip', 'prob': 1}],"
                    "  [{'type': 'Compose', 'transforms': {'type': 'Pad', 'size': [6, 5]}}]]}]");
    assert_upgrades(
        "[{'type': 'AutoAugment', 'prob': [1], 'policies': [[{'type': 'Pad', 'size': [5, 6]}]]}, " PACK "]",
        "[{'type': 'RandomChoice', 'prob': [1], 'transforms': [[{'type': 'Pad', 'size': [5, 6]}]]}, " PACK
        "]");
}

static void views_take_over_resize_and_flip(void **state)
{
    (void)state;
    assert_upgrades(
        "[{'type': 'MultiScaleFlipAug', 'img_scale': [[3, 4], [5, 6]], 'flip': true, 'transforms': ["
        "  {'type': 'Resize', 'keep_ratio': false}, {'type': 'RandomFlip'}, {'type': 'Pad', 'size': [7, 8]},"
        "  {'type': 'ImageToTensor', 'keys': ['img']}]}]",
        "[{'type': 'MultiScaleFlipAug', 'scales': [[3, 4], [5, 6]], 'allow_flip': true,"
        "  'resize_cfg': {'type': 'Resize', 'keep_ratio': false},"
        "  'transforms': [[], [], {'type': 'Pad', 'size': [8, 7]}, " PACK "]}]");
    assert_upgrades(
        OLD("{'type': 'MultiScaleFlipAug', 'scale_factor': [1, 2], 'transforms': ["
            "  {'type': 'Resize'}, {'type': 'Pad', 'size': 9}, {'type': 'RandomFlip', 'flip_ratio': 0.5}]}"),
        "[{'type': 'MultiScaleFlipAug', 'scale_factor': [1, 2], 'allow_flip': false,"
        "  'resize_cfg': {'type': 'Resize', 'keep_ratio': true},"
        "  'transforms': [[], {'type': 'Pad', 'size': 9}, []]}]");
    /* Without those steps, 2.x neither resizes nor flips. */
    assert_upgrades("[{'type': 'MultiScaleFlipAug', 'img_scale': [3, 4], 'flip': true, 'transforms': []}]",
                    "[{'type': 'MultiScaleFlipAug', 'allow_flip': false, 'transforms': []}]");
}

#define WIDE "{'type': 'Pad', 'size': [6, 5]}"
#define TALL "{'type': 'Pad', 'size': [5, 6]}"
#define SQUARE "{'type': 'Pad', 'size': [5, 5]}"

static void the_version_is_told_or_asked_for(void **state)
{
    (void)state;
    assert_non_null(strstr(assert_upgrades("[" WIDE "]", "[" WIDE "]"), "mmdet_version"));
    assert_null(assert_upgrades("[" SQUARE "]", "[" SQUARE "]"));
    assert_null(assert_upgrades("[" WIDE "," PACK "]", "[" WIDE "," PACK "]"));
    assert_null(assert_upgrades("[" WIDE "," COLLECT "]", "[" TALL "," PACK "]"));
    assert_null(assert_upgrades("[" SQUARE "," COLLECT "," PACK "]", "[" SQUARE "," PACK "," PACK "]"));
    assert_refused(
        "[" WIDE "," COLLECT "," PACK "]",
        "pipeline[1] (Collect) is spelled as in MMDetection 2.x and pipeline[2] (PackDetInputs) as in "
        "3.x, so the size in pipeline[0] (Pad)");

    assert_null(assert_upgrades(OLD(WIDE "," PACK), "[" TALL "," PACK "]"));
    assert_null(
        assert_upgrades("{'mmdet_version': 3, 'pipeline': [" WIDE "," COLLECT "]}", "[" WIDE "," PACK "]"));
    assert_null(assert_upgrades("{'mmdet_version': '2.28.2', 'pipeline': [" WIDE "]}", "[" TALL "]"));
    assert_upgrades(OLD("{'type': 'Resize', 'scale': [3, 4]}"), "[{'type': 'Resize', 'scale': [3, 4]}]");
    assert_refused("{'mmdet_version': 1, 'pipeline': []}", "mmdet_version must be 2 or 3");
}

static void a_users_transform_is_left_alone(void **state)
{
    (void)state;
    cJSON *given = parse("[" WIDE ", {'type': 'Collect', 'count': 3}]"), *upgraded;
    const char *note;
    assert_ok(upgrade(given, &(cp_transform){.name = "Collect"}, &upgraded, &note, &error));
    assert_same(upgraded, given);
    cJSON_Delete(given);
    cJSON_Delete(upgraded);
}

static void mistakes_are_named_as_they_were_written(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {OLD(SQUARE ", {'type': 'Resize', 'img_scale': [0, 4]}"),
         "pipeline[1] (Resize): img_scale is [0,4], and"},
        {OLD("{'type': 'Resize', 'img_scales': 4}"), "did you mean \"img_scale\""},
        {OLD("{'type': 'Resize', 'keep_ratio': true}"), "it needs img_scale"},
        {OLD("{'type': 'Resize', 'img_scale': 4, 'scale': 4}"), "unknown argument \"scale\""},
        {OLD("{'type': 'Resize', 'img_scale': [[1, 2], [3, 4], [5, 6]]}"), "set multiscale_mode to value"},
        {OLD("{'type': 'Resize', 'img_scale': [[1, 2], [3, 4]], 'ratio_range': 1}"), "img_scale is one size"},
        {OLD("{'type': 'Resize', 'img_scale': 4, 'ratio_range': [2, 1]}"), "(Resize): put the smaller"},
        {OLD("{'type': 'RandomFlip', 'flip_ratio': 2}"), "flip_ratio is 2"},
        {OLD("{'type': 'RandomFlip'}"), "it needs flip_ratio"},
        {OLD("{'type': 'RandomFlip', 'flip_ratio': [0.1, 0.2]}"), "give one flip_ratio"},
        {OLD("{'type': 'RandomFlip', 'flip_ratio': [1, 1], 'direction': ['vertical', 'diagonal']}"),
         "of flip_ratio"},
        {OLD("{'type': 'Pad', 'size': [0, 4]}"), "size is [0,4]"},
        {OLD("{'type': 'Mosaic', 'skip_filter': false}"), "skip_filter must be true"},
        {OLD("{'type': 'Rotate'}"), "it needs level"},
        {OLD("{'type': 'Rotate', 'level': 1, 'center': 3}"), "remove center and scale"},
        {OLD("{'type': 'LoadAnnotations', 'denorm_bbox': true}"), "denorm_bbox must be false"},
        {OLD("{'type': 'LoadImageFromFile', 'channel_order': 'rgb'}"), "channel_order must be bgr"},
        {OLD("{'type': 'AutoAugment', 'policies': []}"), "give policies at least one"},
        {OLD("{'type': 'AutoAugment', 'policies': [[], [" SQUARE ", {'type': 'RandomFlip'}]]}"),
         "pipeline[0] (AutoAugment): policies[1][1] (RandomFlip): it needs flip_ratio"},
        {OLD("{'type': 'MultiScaleFlipAug', 'transforms': []}"), "either img_scale or scale_factor"},
        {OLD("{'type': 'MultiScaleFlipAug', 'img_scale': 4, 'transforms': [{'type': 'Resize', 'keep_ratio': "
             "1}]}"),
         "transforms[0] (Resize): keep_ratio is 1"},
        {OLD("{'type': 'MultiScaleFlipAug', 'img_scale': 4, 'transforms': [{'type': 'Resize'}, {'type': "
             "'Pat'}]}"),
         "transforms[1] (Pat): unknown transform"},
        {OLD("{'type': 'MultiScaleFlipAug', 'img_scale': 4, 'flip': true, 'transforms': [" SQUARE
             ", {'type': 'RandomFlip'}]}"),
         "put Resize and RandomFlip first"},
        {OLD("3"), "pipeline[0] needs a type"},
    };
    for (size_t i = 0; i < CP_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resize_becomes_one_of_three),
        cmocka_unit_test(sizes_change_order),
        cmocka_unit_test(arguments_keep_their_meaning),
        cmocka_unit_test(nested_steps_are_upgraded),
        cmocka_unit_test(views_take_over_resize_and_flip),
        cmocka_unit_test(the_version_is_told_or_asked_for),
        cmocka_unit_test(a_users_transform_is_left_alone),
        cmocka_unit_test(mistakes_are_named_as_they_were_written),
    };
    return cmocka_run_group_tests_name("upgrade", tests, NULL, NULL);
}
