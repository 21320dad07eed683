#include "model/predict/saved_model.h"

#include "model/config/model_settings.h"
#include "model/config/pipelines.h"
#include "model/config/test_pipeline.h"
#include "model/runtime/host_memory.h"
#include "model/runtime/threads.h"
#include "model/weights/checkpoint.h"

static cp_status read_network(cd_saved_model *model, cp_error *error)
{
    const char *path = model->options.weights;
    CP_TRY(cp_safetensors_open(&model->file, path, error));
    CP_TRY(cd_metadata_read(&model->file, &model->metadata, error));
    if (!model->metadata.model || !model->metadata.class_count)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: not a whole model; use the last.safetensors or best.safetensors of a run", path);
    const cd_model *asked;
    CP_TRY(cd_choose_model(model->options.model, model->metadata.model, &asked, error));
    if (asked != model->metadata.model)
        return cp_fail(error, CP_ERROR_DATA, "%s holds %s, not %s; leave out --model", path,
                       model->metadata.model->name, asked->name);
    const cJSON *section = cd_model_section_for(&model->config, asked);
    CP_TRY(cd_overlay_settings(&model->metadata.settings, section, error));
    return cd_build_network(&model->metadata, section ? model->config.name : path, &model->graph, error);
}

/* The scale in the options overrides the config's pipeline, and that overrides the one in the weights. */
static cp_status choose_pipeline(cd_saved_model *model, cp_error *error)
{
    cJSON *saved = model->metadata.test_pipeline;
    cJSON *chosen;
    /* Weights that were trained on stretched images may never have seen padding, so they keep stretching. */
    if (model->options.scale > 0)
        CP_TRY(
            cd_plain_test_pipeline(model->options.scale, cd_test_pipeline_stretches(saved), &chosen, error));
    else if (model->config.val_pipeline)
        CP_TRY(cd_copy_val_pipeline(&model->config, &chosen, error));
    else if (!saved)
        CP_TRY(cd_plain_test_pipeline(0, false, &chosen, error));
    else
        return CP_OK;
    cJSON_Delete(saved);
    model->metadata.test_pipeline = chosen;
    return CP_OK;
}

cp_status cd_saved_model_open(cd_saved_model *model, const cd_predict_options *given, cp_error *error)
{
    const cd_predict_options *options = &model->options;
    model->program_bytes = cd_program_bytes();
    model->metadata = cd_default_metadata();
    CP_TRY(cp_copy_options(&model->options, sizeof model->options, given, error));
    if (!options->weights)
        return cp_fail(error, CP_ERROR_ARGUMENT, "prediction needs weights");
    cd_events_init(&model->events, options->on_event, options->user);
    cd_device_request request = {
        .device = options->device,
        .precision = options->precision,
        .amp = options->amp,
        .no_graph = options->no_graph,
        .nondeterministic = options->nondeterministic,
        .profile = options->profile,
        .memory = options->device_memory,
    };
    CP_TRY(cd_choose_device(&request, &model->events, &model->choice, error));
    CP_TRY(cd_config_read(options->config, &model->config, error));
    CP_TRY(read_network(model, error));
    return choose_pipeline(model, error);
}

void cd_saved_model_close(cd_saved_model *model)
{
    cd_graph_free(&model->graph);
    cJSON_Delete(model->config.tree);
    cd_metadata_free(&model->metadata);
    cp_safetensors_close(&model->file);
}

cp_dataset_request cd_input_request(const cd_saved_model *model)
{
    cp_dataset_request request = {.threads = model->options.threads,
                                  .reading = CP_READING_OF(&model->options)};
    cd_inherit_pixels(&model->metadata, &request.reading);
    return request;
}

/* ---- The predictor ---- */

/* Scoring needs room for every instance. Weights from elsewhere have no cap, and get COCO's. */
static int least_detection_cap(const cd_saved_model *model, const cp_truth *truth)
{
    if (truth)
        return cd_detection_cap_for(truth->most_instances);
    return model->metadata.named ? 1 : 100;
}

static cp_status apply_options(const cd_predict_options *options, cd_test_settings *test, cp_error *error)
{
    if (options->max_detections < 0 || options->max_detections > 1000000 || !(options->score_threshold <= 1))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "max_detections runs up to a million, and score_threshold up to 1");
    if (options->tile_size > CP_MAX_SIDE || options->tile_overlap < 0)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "tile_size runs up to %d, and tile_overlap cannot be negative", CP_MAX_SIDE);
    if (options->max_detections)
        test->max_detections = options->max_detections;
    if (options->score_threshold != 0)
        test->score_threshold = CP_MAX(options->score_threshold, 0);
    if (options->tile_size) {
        test->tile_size = options->tile_size;
        test->tile_overlap = 0;
    }
    if (options->tile_overlap)
        test->tile_overlap = options->tile_overlap;
    if (options->soft_nms)
        test->suppression = CD_SOFT_NMS;
    return CP_OK;
}

static double object_threshold(const cd_saved_model *model, const cd_test_settings *test)
{
    if (model->options.score_threshold != 0)
        return test->score_threshold;
    return fmax(cd_operating_threshold(&model->metadata), test->score_threshold);
}

cp_status cd_configure_predictor(cd_saved_model *model, const cp_truth *truth, cd_predictor *predictor,
                                 cp_error *error)
{
    const cd_predict_options *options = &model->options;
    *predictor = (cd_predictor){
        .metadata = &model->metadata,
        .graph = &model->graph,
        .test = model->metadata.test,
        .events = &model->events,
        .exact = options->exact,
        .strict = options->strict,
        .fits_rectangles = options->rotated_boxes && !model->graph.rotated,
    };
    if (predictor->fits_rectangles && !cd_predicts_masks(&model->graph, &model->metadata))
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s gives upright boxes and no masks, so it has no rotated boxes; leave out --rotated-boxes",
            options->weights);
    cd_test_settings *test = &predictor->test;
    test->max_detections = CP_MAX(test->max_detections, least_detection_cap(model, truth));
    CP_TRY(cd_test_settings_read(model->config.test, model->config.name, test, error));
    CP_TRY(apply_options(options, test, error));
    predictor->cap_grows = !truth && !options->max_detections &&
                           (test->cap_pixels > 0 || !cp_json_get(model->config.test, "max_per_img"));
    predictor->object_threshold = object_threshold(model, test);
    return cd_resolve_tile_size(&model->metadata, test, error);
}

cp_status cd_start_predictor(cd_saved_model *model, const cp_dataset *dataset, cd_predictor *predictor,
                             cp_error *error)
{
    const cd_predict_options *options = &model->options;
    const char *source = options->config ? options->config : options->weights;
    predictor->dataset = dataset;
    CP_TRY(cd_predictor_open(predictor, model->metadata.test_pipeline, source, error));
    if (predictor->most_shrinking > 3 && options->scale <= 0 && !model->config.val_pipeline)
        cd_note(&model->events,
                "these weights fit images to a size, which shrinks some %.0f times; --scale 1 would run them "
                "as they are, in tiles",
                predictor->most_shrinking);
    return CP_OK;
}

/* ---- The engine ---- */

cp_status cd_plan_predicting_engine(const cd_saved_model *model, cd_shape shape, int candidates,
                                    cd_engine *engine, cp_error *error)
{
    engine->capacity = (cd_capacity){
        .graph = &model->graph,
        .predicting = shape,
        .threads = cd_thread_count(model->options.threads, &CD_ALONE),
        .candidates = candidates,
    };
    cd_set_engine_device(&model->choice, engine);
    return cd_engine_plan(engine, error);
}

cp_status cd_check_predicting_fit(const cd_saved_model *model, const cd_engine *engine, size_t planned,
                                  cp_error *error)
{
    const char *remedy = "use smaller tiles, with --tile";
    size_t budget = model->options.memory_budget;
    CP_TRY(cd_check_device_fit(&model->choice, cd_engine_device_bytes(engine), remedy, error));
    return cd_check_fit(planned, cd_host_room(budget, 1), budget != 0, remedy, error);
}

cp_status cd_load_engine(const cd_saved_model *model, cd_engine *engine, cp_error *error)
{
    CP_TRY(cd_engine_open(engine, error));
    cd_section weights = {.prefix = "", .floats = engine->weights.weights};
    return cd_checkpoint_read(&model->file, engine, weights, &(cd_loading){0}, error);
}
