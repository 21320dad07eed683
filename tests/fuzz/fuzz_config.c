/* A config: the trainer's sections, a model, and a pipeline, which makes a batch if that is small. The same
 * text is also read as a list of classes and as a loader's state. */
#include "support.h"

#include "base/numbers.h"
#include "base/spool.h"
#include "coco/class_list.h"
#include "model/config/model_settings.h"
#include "model/weights/metadata.h"
#include "offline/synth.h"
#include "transforms/pipeline.h"

static cp_path folder;
static cp_dataset *dataset;

static void remove_dataset(void)
{
    cp_remove_tree(folder.text, NULL);
}

static void make_dataset(void)
{
    folder = cp_path_join(cp_temporary_folder(), "cocoprep-fuzz-XXXXXX");
    REQUIRE(mkdtemp(folder.text) && atexit(remove_dataset) == 0);
    REQUIRE(cp_synth(&(cp_synth_options){folder.text, true, 3, 1, 4, 40, 32, .threads = 1}, NULL) == CP_OK);
    REQUIRE(cp_dataset_open(cp_path_join(folder.text, "train.json").text, NULL, &dataset, NULL) == CP_OK);
}

static void check_batch(const cp_batch *batch, const cp_memory_plan *plan)
{
    REQUIRE(batch->width <= plan->max_width && batch->height <= plan->max_height);
    REQUIRE((size_t)batch->instance_count <= plan->max_instances);
    for (const float *box = batch->boxes; box < batch->boxes + 4 * batch->instance_count; box += 4)
        REQUIRE(box[0] <= box[2] && box[1] <= box[3]);
}

static void load(const cp_pipeline *pipeline, const char *state, uint64_t seed)
{
    cp_loader_options options = {sizeof options,  .batch_size = 1, .threads = 1,
                                 .prefetch = 1,   .seed = seed,    .memory_budget = SIZE_MAX / 2,
                                 .no_cache = true};
    cp_error error = {0};
    cp_loader *loader;
    if (!succeeded(cp_loader_open(dataset, pipeline, &options, &loader, &error), &error))
        return;
    const cp_memory_plan *plan = cp_loader_plan(loader);
    const cp_batch *batch;
    if ((!state || succeeded(cp_loader_restore(loader, state, &error), &error)) &&
        plan->batch_bytes + plan->worker_bytes < 2 * CP_MIB &&
        succeeded(cp_loader_next(loader, &batch, &error), &error))
        check_batch(batch, plan);
    cp_loader_close(loader);
}

static void use_tree(const cJSON *tree, size_t size)
{
    cp_error error = {0};
    cp_pipeline *pipeline;
    if (succeeded(cp_pipeline_from_tree(tree, "config", NULL, &pipeline, &error), &error)) {
        load(pipeline, NULL, size);
        cp_pipeline_free(pipeline);
    } else if (cp_json_get(tree, "format")) {
        cp_buffer state = {0};
        cp_put_tree(&state, tree);
        load(NULL, cp_buffer_string(&state), 0);
        cp_buffer_free(&state);
    }
}

static void build_model(const cd_config *config)
{
    cp_error error = {0};
    const cd_model *model;
    cJSON *settings = NULL;
    if (succeeded(cd_choose_model(cd_model_named_in(config), NULL, &model, &error), &error) &&
        succeeded(cd_take_model_settings(&settings, config, model, &error), &error)) {
        cd_graph graph;
        cd_model_options options = {.classes = 2, .settings = settings};
        succeeded(cd_build_model(&graph, model, &options, &error), &error);
        cd_graph_free(&graph);
    }
    cJSON_Delete(settings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!dataset)
        make_dataset();
    const char *path = file_holding(data, size);
    cp_error error = {0};
    cd_config config;
    cd_test_settings test = cd_default_metadata().test;
    if (succeeded(cd_config_read(path, &config, &error), &error))
        succeeded(cd_test_settings_read(config.test, path, &test, &error), &error);
    if (config.model)
        build_model(&config);
    if (config.tree)
        use_tree(config.tree, size);
    cJSON_Delete(config.tree);
    cp_name_table classes = {0};
    succeeded(cp_class_list_read(path, &classes, &error), &error);
    cp_name_table_free(&classes);
    return 0;
}
