/* The second half of opening a run: its recipe, network, loaders, test settings, schedule and memory plan. */
#include "model/config/pipelines.h"
#include "model/config/test_pipeline.h"
#include "model/report/worst_images.h"
#include "model/runtime/host_memory.h"
#include "model/train/crowding.h"
#include "model/train/inspection.h"
#include "model/train/model_choice.h"
#include "model/train/semantic_maps.h"
#include "model/train/trainer.h"

/* ---- The loaders ---- */

static cp_status open_loaders(cd_trainer *trainer, cp_error *error)
{
    cd_loader_request request = {
        .options = &trainer->options,
        .sampling = &trainer->config.effective.data,
        .world = &trainer->world,
        .batch_size = trainer->state.batch_size,
        .mask_stride = trainer->graph.target_stride,
        .rotated = trainer->graph.rotated,
        .seed = trainer->state.seed,
        .order = trainer->metadata.order,
        .for_gpu = trainer->planner.workload.device.gpu_index != CD_NONE,
    };
    CP_TRY(cd_loaders_open(&trainer->loaders, &trainer->data, &request, &trainer->events, error));
    cp_size largest = cd_bounds_of_loaders(&trainer->loaders).sample;
    trainer->metadata.input_width = largest.width;
    trainer->metadata.input_height = largest.height;
    return CP_OK;
}

/* ---- How the weights will predict ---- */

/* The windowed loss teaches nothing about what lies far from an object, so its masks must be cropped. */
static cp_status read_test_settings(cd_trainer *trainer, cp_error *error)
{
    const cd_config *config = &trainer->config.effective;
    cd_test_settings *test = &trainer->metadata.test;
    bool windowed = config->mask_loss == CD_MASK_LOSS_WINDOW;
    test->max_detections = cd_detection_cap_of_run(trainer);
    test->cap_pixels = (double)cd_most_image_pixels(trainer->data.dataset);
    test->crops_masks = windowed;
    CP_TRY(cd_test_settings_read(config->test, config->name, test, error));
    if (windowed && !test->crops_masks)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: a mask_loss of \"window\" trains masks only around their objects, so they must be "
            "cropped; leave out test.crop_masks, or use a mask_loss of \"whole\"",
            config->name);
    return CP_OK;
}

/* The config's val_pipeline, or else one that matches the samples of the last stage. */
static cp_status choose_test_pipeline(cd_trainer *trainer, double scale, cp_error *error)
{
    const cd_config *config = &trainer->config.effective;
    cJSON **list = &trainer->metadata.test_pipeline;
    int last = trainer->data.stages - 1;
    /* Every rank validates, so all must run images at one scale. */
    if (trainer->world.mpi)
        trainer->world.mpi->broadcast(0, &scale, sizeof scale);
    if (config->val_pipeline) {
        CP_TRY(cd_copy_val_pipeline(config, list, error));
        cp_pipeline *checked; /* now, so that its faults are reported under the config's name */
        CP_TRY(cd_read_test_pipeline(*list, config->name, &checked, error));
        cp_pipeline_free(checked);
        return CP_OK;
    }
    if (config->pipeline || config->stage2_pipeline)
        return cd_test_pipeline_like(trainer->data.pipelines[last], scale, list, error);
    return cd_plain_test_pipeline(0, false, list, error);
}

/* Unless the config has chosen, the saved weights ask for tiles that suit their training. */
static void choose_tile_size(cd_metadata *metadata, const cp_dataset *dataset)
{
    cd_test_settings *test = &metadata->test;
    int side = cd_tile_side_for_crops(metadata->input_width, metadata->input_height);
    if (test->tile_size || side >= CD_USUAL_LONGEST_SIDE || test->tile_overlap > side / 3)
        return;
    test->tile_size = side;
    /* Without an area, the config's cap on detections would apply to each tile. */
    if (test->cap_pixels == 0)
        test->cap_pixels = (double)cd_most_image_pixels(dataset);
}

/* All that predicts during a run: the report's pictures, validation, the self-check and calibration. */
static cp_status open_predictors(cd_trainer *trainer, cp_error *error)
{
    const cd_metadata *metadata = &trainer->metadata;
    const char *name = trainer->config.effective.name;
    const cp_dataset *shown =
        trainer->validation.dataset ? trainer->validation.dataset : trainer->data.dataset;
    CP_TRY(cd_sample_images_open(&trainer->sample_images, shown, metadata, error));
    trainer->sample_tiles = (cd_sample_tiles){.dataset = trainer->data.dataset,
                                              .metadata = metadata,
                                              .graph = &trainer->graph,
                                              .world = &trainer->world};
    CP_TRY(cd_sample_tiles_open(&trainer->sample_tiles, name, error));
    CP_TRY(cd_open_validator(&trainer->validation, &trainer->options, &trainer->sample_tiles, name,
                             &trainer->events, error));
    return cd_calibration_open(&trainer->calibration, &trainer->graph, error);
}

static void warn_of_crowding(cd_trainer *trainer, size_t in_a_sample)
{
    cd_crowding most = {.in_a_sample = in_a_sample,
                        .in_a_tile = trainer->sample_tiles.truth.most_instances,
                        .in_an_image = cd_most_image_instances(trainer->data.dataset)};
    cd_warn_of_crowding(most, &trainer->graph, &trainer->metadata.test, trainer->config.effective.name,
                        &trainer->events);
}

/* ---- The workload ---- */

static void describe_process(cd_trainer *trainer, size_t program_bytes)
{
    cd_workload *workload = &trainer->planner.workload;
    const cd_validation *validation = &trainer->validation;
    workload->graph = &trainer->graph;
    workload->world = &trainer->world;
    workload->threads = trainer->options.threads;
    workload->ema = trainer->config.effective.schedule.ema;
    workload->sgd = trainer->config.effective.optimizer.sgd;
    workload->labels = cp_dataset_class_count(trainer->data.dataset);
    workload->process_bytes = program_bytes + cd_dataset_bytes(trainer->data.dataset) +
                              cd_dataset_bytes(validation->dataset) + cd_truth_bytes(&validation->truth);
    workload->host_room = cd_host_room(trainer->options.memory_budget, trainer->world.local_size);
    workload->has_budget = trainer->options.memory_budget != 0;
}

static cp_status describe_batches(cd_workload *workload, const cd_loaders *loaders, int batch_size,
                                  cp_error *error)
{
    cd_loader_bounds bounds = cd_bounds_of_loaders(loaders);
    size_t images = CP_MIN((size_t)batch_size, bounds.epoch_samples);
    cd_shape shape = cd_padded_shape((int)images, bounds.sample.height, bounds.sample.width);
    if ((int64_t)shape.batch * shape.height * shape.width > INT32_MAX)
        return cp_fail(error, CP_ERROR_MEMORY,
                       "a batch of %d at %dx%d has over 2^31 pixels; use a smaller batch, or crop",
                       shape.batch, shape.width, shape.height);
    workload->training = shape;
    workload->instances = bounds.instances;
    workload->mask_bytes = bounds.mask_bytes;
    workload->epoch_samples = bounds.epoch_samples;
    workload->worker_bytes = 0;
    workload->batch_bytes = 0;
    workload->image_bytes = 0;
    for (int stage = 0; stage < loaders->stages; stage++) {
        const cp_memory_plan *plan = cp_loader_plan(loaders->of_stage[stage]);
        workload->worker_bytes += plan->worker_bytes;
        workload->batch_bytes += plan->batch_bytes;
        workload->image_bytes += plan->batch_bytes / images + 64 * CP_KIB;
    }
    return CP_OK;
}

static void describe_prediction(cd_trainer *trainer)
{
    cd_workload *workload = &trainer->planner.workload;
    const cd_predictor *validator = &trainer->validation.predictor;
    const cd_sample_tiles *tiles = &trainer->sample_tiles;
    const cd_shape shapes[] = {validator->shape, tiles->shape, trainer->sample_images.shape};
    workload->predicting = (cd_shape){.batch = 1};
    for (size_t i = 0; i < CP_COUNT(shapes); i++) {
        workload->predicting.height = CP_MAX(workload->predicting.height, shapes[i].height);
        workload->predicting.width = CP_MAX(workload->predicting.width, shapes[i].width);
    }
    int candidates = CP_MAX(validator->test.candidates, tiles->test.candidates);
    workload->candidates = CP_MAX(candidates, CD_SAMPLE_IMAGE_CANDIDATES);
    workload->predictor_bytes =
        validator->bytes + trainer->sample_images.bytes + tiles->bytes + trainer->calibration.bytes;
    workload->validation_bytes =
        cp_size_add(trainer->validation.scoring_bytes, cd_worst_images_bytes(&trainer->validation.view));
}

/* ---- The schedule and the memory ---- */

/* The recipe is taken again, since its steps follow the batch size. Its pipelines do not. */
static cp_status take_largest_batch(cd_trainer *trainer, cp_error *error)
{
    cd_workload *workload = &trainer->planner.workload;
    int usual = trainer->state.batch_size;
    int own;
    CP_TRY(cd_largest_batch(workload, &own, error));
    int smallest_of_any_rank = -cd_all_reduce_max(&trainer->world, -own);
    int batch_size = CP_MAX(smallest_of_any_rank, 1);
    trainer->state.batch_size = batch_size;
    if (own)
        cd_note(&trainer->events, "the largest batch that fits is %d", batch_size);
    CP_TRY(cd_take_recipe_of_run(trainer, usual, &trainer->events, error));
    CP_TRY(cd_loaders_restart(&trainer->loaders, batch_size, 0, error));
    return describe_batches(workload, &trainer->loaders, batch_size, error);
}

static void plan_schedule(cd_trainer *trainer, int usual_batch_size)
{
    cd_run_state *state = &trainer->state;
    cd_schedule_request request = {
        .config = &trainer->config.effective,
        .length = cd_length_of_options(&trainer->options),
        .learning_rate = trainer->options.learning_rate,
        .rate_factor = trainer->metadata.model->family->rate_factor,
        .steps_per_epoch = (int64_t)cp_loader_batches_per_epoch(trainer->loaders.of_stage[0]),
        .batch_size = state->batch_size,
        .ranks = state->ranks,
        .usual_batch_size = usual_batch_size,
        .resumed = trainer->saved.found ? &trainer->saved.state.schedule : NULL,
        .steps_taken = state->step,
    };
    state->schedule = cd_plan_schedule(&request, &trainer->events);
}

/* Takes the loaders back to before the samples that were inspected. Decoding is a small part of a step, so
 * they get a cache only from spare memory, and only in a run of many epochs. */
static cp_status rewind_loaders(cd_trainer *trainer, cp_error *error)
{
    enum { FEWEST_EPOCHS_TO_CACHE = 10 };
    const cd_schedule *schedule = &trainer->state.schedule;
    bool caches =
        !trainer->options.no_cache && schedule->steps >= FEWEST_EPOCHS_TO_CACHE * schedule->steps_per_epoch;
    size_t cache_limit = caches ? cd_room_for_cache(&trainer->planner) : 0;
    CP_TRY(cd_loaders_restart(&trainer->loaders, trainer->state.batch_size, cache_limit, error));
    cd_add_cache_to_plan(&trainer->planner, cd_bounds_of_loaders(&trainer->loaders).cache_bytes);
    return CP_OK;
}

cp_status cd_plan_run(cd_trainer *trainer, size_t program_bytes, cp_error *error)
{
    cd_metadata *metadata = &trainer->metadata;
    cd_events *events = &trainer->events;
    bool finds_batch_size = trainer->options.largest_batch && !trainer->saved.found;
    int usual_batch_size = finds_batch_size ? trainer->state.batch_size : 0;
    cd_events silent = {0}; /* for a recipe that will be taken again */

    CP_TRY(cd_take_recipe_of_run(trainer, usual_batch_size, finds_batch_size ? &silent : events, error));
    CP_TRY(read_test_settings(trainer, error));
    CP_TRY(cd_open_pipelines(&trainer->data, &trainer->config.effective, events, error));
    cd_take_normalization(&trainer->data, &trainer->start.metadata, metadata);
    CP_TRY(cd_build_trained_network(&trainer->config.effective, &trainer->start, metadata, &trainer->graph,
                                    events, error));
    CP_TRY(cd_connect_semantic_maps(&trainer->data, &trainer->graph, trainer->config.effective.name,
                                    metadata->model->name, trainer->options.threads, events, error));
    if (trainer->options.max_masks && metadata->model->family->has_proposals)
        cd_note(events, "--max-masks is passed over, since in %s model.roi_samples limits the positives",
                metadata->model->name);
    describe_process(trainer, program_bytes);

    CP_TRY(open_loaders(trainer, error));
    cd_inspection seen;
    CP_TRY(cd_inspect_samples(trainer->loaders.of_stage[trainer->data.stages - 1],
                              trainer->config.effective.name, events, &seen, error));
    CP_TRY(choose_test_pipeline(trainer, seen.typical_scale, error));
    CP_TRY(describe_batches(&trainer->planner.workload, &trainer->loaders, trainer->state.batch_size, error));
    choose_tile_size(metadata, trainer->data.dataset);
    CP_TRY(open_predictors(trainer, error));
    describe_prediction(trainer);
    warn_of_crowding(trainer, seen.most_instances);

    if (finds_batch_size)
        CP_TRY(take_largest_batch(trainer, error));
    plan_schedule(trainer, usual_batch_size);
    CP_TRY(cd_choose_rung(&trainer->planner, trainer->saved.texts.rung, &trainer->engine, events, error));
    CP_TRY(rewind_loaders(trainer, error));
    /* From here on a rank may have warnings that the others have not, such as of an image that fails. */
    events->muted &= ~(1U << CD_EVENT_WARNING);
    return CP_OK;
}
