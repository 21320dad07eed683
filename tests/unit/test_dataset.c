/* The choices in reading a dataset, through the public interface. */
#include "support.h"

static const char *const text =
    "{\"images\": [{\"id\": 1, \"file_name\": \"set/images/000001.jpg\", \"width\": 32, \"height\": 24}],"
    " \"categories\": [{\"id\": 0, \"name\": \"all\"}, {\"id\": 1, \"name\": \"cell\"}],"
    " \"annotations\": [{\"image_id\": 1, \"category_id\": 1, \"iscrowd\": 1, \"bbox\": [1, 2, 3, 4]}]}";

static void options_save_an_export(void **state)
{
    make_synthetic(*state, "set", 1, 1, 64, 48);
    cp_path path = write_text(*state, "export.json", text);
    cp_dataset_options options = CP_DATASET_OPTIONS_INIT;
    options.crowds_as_instances = true;
    options.wrong_size = CP_WRONG_SIZE_SCALE;
    rig opened = {0};
    assert_ok(cp_dataset_open(path.text, &options, &opened.dataset, &error));
    assert_null(cp_dataset_problem(opened.dataset, 0));
    assert_non_null(strstr(cp_dataset_note(opened.dataset, 0), "labels are scaled"));
    assert_non_null(strstr(cp_dataset_note(opened.dataset, 1), "placeholder"));
    assert_null(cp_dataset_note(opened.dataset, 2));
    assert_ok(cp_loader_open(opened.dataset, NULL, NULL, &opened.loader, &error));
    assert_floats_near(next_batch(&opened)->boxes, (float[]){2, 4, 8, 12}, 4, 0);
    close_rig(&opened);

    cp_dataset *dataset;
    options.bit_depth = 7;
    assert_fails(cp_dataset_open(path.text, &options, &dataset, &error), CP_ERROR_ARGUMENT, "from 8 to 16");
    options.struct_size = offsetof(cp_dataset_options, crowds_as_instances); /* an older program's */
    assert_fails(cp_dataset_open(path.text, &options, &dataset, &error), CP_ERROR_DATA,
                 "not the stated 32x24");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(options_save_an_export)};
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
