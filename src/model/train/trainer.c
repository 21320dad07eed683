/* Setting up a run: from options to a plan. */
#include "model/train/trainer.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "loader/loader.h"
#include "model/config/dataset.h"
#include "model/config/pipelines.h"
#include "model/config/recipe.h"
#include "model/runtime/host_memory.h"

enum { DEFAULT_BATCH = 4 };
#define DEFAULT_MODEL "rtmdet-ins-tiny"

static cp_status check_options(cd_train_options *options, cp_error *error)
{
    if (options->steps < 0 || options->epochs < 0 || options->batch_size < 0 || options->max_masks < 0 ||
        isnan(options->learning_rate) || !(options->minutes >= 0 && options->minutes <= 1e7))
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "steps, epochs, minutes, batch_size and max_masks cannot be negative, nor learning_rate NaN");
    return CP_OK;
}

static cp_status join_ranks(cd_trainer *trainer, cp_error *error)
{
    if (trainer->options.distributed)
        CP_TRY(cd_ranks_join(&trainer->world, error));
    trainer->events.muted = trainer->world.rank ? ~0U : 0;
    return CP_OK;
}

static cp_status take_device(cd_trainer *trainer, cp_error *error)
{
    cd_train_options *options = &trainer->options;
    options->threads = cd_thread_count(options->threads, &trainer->world);
    cd_device_request request = {options->device,   options->precision,     options->amp,
                                 options->no_graph, options->device_memory, !options->work_dir,
                                 &trainer->world};
    CP_TRY(cd_choose_device(&request, &trainer->events, &trainer->choice, error));
    trainer->first_choice = trainer->choice;
    int kind = trainer->choice.gpu_index == CD_NONE ? 0 : 1 + (int)cd_half_precision(&trainer->choice);
    if (cd_all_reduce_max(&trainer->world, kind) != -cd_all_reduce_max(&trainer->world, -kind))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "the ranks must all have the cpu, or all GPUs with bfloat16, or all GPUs without; "
                       "choose others with --device or CUDA_VISIBLE_DEVICES");
    return CP_OK;
}

static cp_status choose_model(cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    if (!trainer->resuming && options->load_from) {
        CP_TRY(cp_safetensors_open(&trainer->start, options->load_from, error));
        CP_TRY(cd_metadata_read(&trainer->start, &trainer->start_metadata, error));
    }
    const cd_model *theirs = trainer->metadata.model = trainer->start_metadata.model;
    if (options->model || !theirs)
        CP_TRY(
            cd_find_model(options->model ? options->model : DEFAULT_MODEL, &trainer->metadata.model, error));
    if (theirs && theirs != trainer->metadata.model)
        return cp_fail(error, CP_ERROR_DATA, "%s holds %s, not %s; use --model %s", trainer->start.path,
                       theirs->name, trainer->metadata.model->name, theirs->name);
    return CP_OK;
}

/* With other ranks, a resumed run keeps the images of a whole step, and so its schedule. */
static cp_status share_batch_anew(cd_trainer *trainer, cp_error *error)
{
    cd_run_state *state = &trainer->state;
    int64_t whole = (int64_t)state->batch_size * state->ranks, ranks = trainer->world.size;
    if (ranks == state->ranks)
        return CP_OK;
    if (whole % ranks || whole > INT32_MAX)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: the run had %lld images a step, which %lld ranks cannot share evenly; use a number "
            "of ranks that divides it, or start anew with --load-from",
            trainer->start.path, (long long)whole, (long long)ranks);
    state->batch_size = (int)(whole / ranks);
    state->ranks = (int)ranks;
    cd_note(&trainer->events, "the run keeps its %lld images a step, so each rank now takes %d",
            (long long)whole, state->batch_size);
    return CP_OK;
}

/* Options come before the config. A resumed run keeps its own batch size and seed. */
static cp_status choose_batch_size(cd_trainer *trainer, cp_error *error)
{
    cd_run_state *state = &trainer->state;
    int asked = trainer->options.batch_size ? trainer->options.batch_size : trainer->config.batch_size;
    if (!trainer->resuming) {
        *state = (cd_run_state){.batch_size = asked ? asked : DEFAULT_BATCH,
                                .ranks = trainer->world.size,
                                .seed = trainer->options.seed,
                                .best_score = -2};
        if (trainer->options.largest_batch)
            trainer->usual_batch_size = state->batch_size;
        return CP_OK;
    }
    int saved = state->batch_size;
    CP_TRY(share_batch_anew(trainer, error));
    if (asked && asked != saved && asked != state->batch_size && !trainer->options.largest_batch)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s: the run had batches of %d; keep to that, or start anew with --load-from",
                       trainer->start.path, state->batch_size);
    if (trainer->options.seed && trainer->options.seed != state->seed)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: the run had --seed %llu; leave that out to go on as before, or start anew with --load-from",
            trainer->start.path, (unsigned long long)state->seed);
    if (!cd_same_classes(&trainer->metadata, &trainer->start_metadata))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: the run had other classes than %s; start anew with --load-from",
                       trainer->start.path, trainer->options.annotations);
    return CP_OK;
}

/* Options come before the config. */
static void override_sampling(const cd_train_options *options, cp_data_config *data)
{
    data->filter_empty_gt |= options->filter_empty_gt;
    data->group_by_aspect_ratio |= options->group_by_aspect_ratio;
    if (options->min_size)
        data->min_size = CP_MAX(options->min_size, 0);
    if (options->oversample_thr != 0)
        data->oversample_thr = options->oversample_thr < 0 ? 0 : options->oversample_thr;
}

static void note_filters(cd_trainer *trainer)
{
    const cp_epoch_list *list = &trainer->loaders[0]->format.list;
    if (list->filtered_images)
        cd_note(&trainer->events, "the filters leave out %zu of %zu images, which have %zu instances",
                list->filtered_images, trainer->dataset->usable_count, list->filtered_instances);
}

static cp_status review_pipelines(cd_trainer *trainer, cp_error *error)
{
    const cd_config *config = &trainer->config;
    const char *note = NULL;
    bool semantic = false;
    for (int stage = 0; stage < CD_STAGES && trainer->pipelines[stage]; stage++) {
        cp_pipeline *pipeline = trainer->pipelines[stage];
        if (pipeline->views > 1)
            return cp_fail(
                error, CP_ERROR_ARGUMENT,
                "%s: MultiScaleFlipAug is for testing; train with RandomChoiceResize and RandomFlip",
                config->name);
        note = note ? note : pipeline->note;
        semantic |= pipeline->with_semantic;
        pipeline->with_semantic = false;
    }
    if (!note && config->val_pipeline) {
        cp_pipeline *validation;
        CP_TRY(cd_read_pipeline(config, config->val_pipeline, "val_pipeline", &validation, error));
        note = validation->note;
        cp_pipeline_free(validation);
    }
    if (note)
        cd_note(&trainer->events, "%s: %s", config->name, note);
    if (semantic)
        cd_note(&trainer->events, "%s: RTMDet-Ins has no use for semantic maps, so with_seg is passed over",
                config->name);
    return CP_OK;
}

/* Images that are not in the usual places may share the folder that was named for training. */
static cp_status open_val_dataset(cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    cp_dataset **dataset = &trainer->val_dataset;
    cp_dataset_request request = {
        .images = options->val_images, .threads = options->threads, .reading = CP_READING_OF(options)};
    cp_status status =
        cd_open_dataset(&trainer->events, options->val_annotations, request, options->strict, dataset, error);
    if (options->val_images || !options->images || !*dataset || cp_dataset_image_count(*dataset))
        return status;
    cp_dataset_close(*dataset);
    request.images = options->images;
    return cd_open_dataset(&trainer->events, options->val_annotations, request, options->strict, dataset,
                           error);
}

static cp_status open_validation(cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    size_t most_instances = 0;
    for (size_t i = 0; i < trainer->dataset->image_count; i++)
        most_instances = CP_MAX(most_instances, trainer->dataset->images[i].count);
    if (options->val_annotations) {
        CP_TRY(open_val_dataset(trainer, error));
        if (!trainer->val_dataset->instance_count)
            return cp_fail(error, CP_ERROR_DATA,
                           "%s: it has no instances to validate on; name a labelled COCO file",
                           options->val_annotations);
        CP_TRY(cp_truth_of_dataset(trainer->val_dataset,
                                   &(cp_listener){.progress = &trainer->events.progress}, &trainer->truth,
                                   error));
    }
    trainer->metadata.test.max_detections =
        cd_detection_cap_for(CP_MAX(most_instances, trainer->truth.most_instances));
    trainer->metadata.test.cap_pixels = (double)cd_most_image_pixels(trainer->dataset);
    return CP_OK;
}

/* Before any work that the ranks share, and before anything is written. */
static cp_status compare_records(cd_trainer *trainer, cp_error *error)
{
    cd_run_record *record = &trainer->record;
    CP_TRY(cd_hash_labels(trainer->dataset, &record->labels, error));
    if (trainer->val_dataset)
        CP_TRY(cd_hash_labels(trainer->val_dataset, &record->val_labels, error));
    if (trainer->saved_tree)
        CP_TRY(cd_require_same_labels(record, &trainer->saved, trainer->start.path, error));
    return cd_require_one_run(record, &trainer->world, error);
}

/* The windowed loss teaches nothing about what lies far from an object, so its masks must be cropped. */
static cp_status read_test_settings(cd_trainer *trainer, cp_error *error)
{
    const cd_config *config = &trainer->config;
    cd_test_settings *test = &trainer->metadata.test;
    bool windowed = config->mask_loss == CD_MASK_LOSS_WINDOW;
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

static cp_status build_network(cd_trainer *trainer, cp_error *error)
{
    int stride = trainer->config.mask_stride;
    bool fine = stride ? stride == 4 : trainer->start_metadata.fine_masks;
    trainer->graph.fine_masks = trainer->metadata.fine_masks = fine;
    return cd_build_rtmdet(&trainer->graph, trainer->metadata.model, trainer->metadata.class_count, error);
}

/* Unless the config has chosen, the saved weights ask for tiles that suit their training. */
static void choose_tile_size(cd_trainer *trainer)
{
    cd_metadata *metadata = &trainer->metadata;
    int side = cd_tile_side_for_crops(metadata->input_width, metadata->input_height);
    if (metadata->test.tile_size || side >= CD_USUAL_LONGEST_SIDE || metadata->test.tile_overlap > side / 3)
        return;
    metadata->test.tile_size = side;
    if (metadata->test.cap_pixels == 0) /* or else each tile would have the config's cap */
        metadata->test.cap_pixels = (double)cd_most_image_pixels(trainer->dataset);
}

static cp_status open_self_check(cd_trainer *trainer, cp_error *error)
{
    trainer->sample = (cd_sample_tiles){
        .dataset = trainer->dataset, .metadata = &trainer->metadata, .world = &trainer->world};
    CP_TRY(cd_sample_tiles_open(&trainer->sample, trainer->config.name, error));
    return cd_calibration_open(&trainer->calibration, &trainer->graph, error);
}

static cp_status open_validator(cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    cd_metadata *metadata = &trainer->metadata;
    CP_TRY(cd_sample_images_open(&trainer->sample_images,
                                 trainer->val_dataset ? trainer->val_dataset : trainer->dataset, metadata,
                                 error));
    if (!trainer->val_dataset)
        return CP_OK;
    trainer->validator =
        (cd_predictor){trainer->val_dataset, metadata,       metadata->test,           &trainer->events,
                       &trainer->world,      options->exact, .strict = options->strict};
    CP_TRY(cd_predictor_open(&trainer->validator, metadata->test_pipeline.data, trainer->config.name, error));
    return cd_fit_truth_to_classes(&trainer->validator, &trainer->truth, error);
}

static cp_status measure_batches(cd_trainer *trainer, cp_error *error)
{
    cd_metadata *metadata = &trainer->metadata;
    for (int stage = 0; stage < CD_STAGES && trainer->loaders[stage]; stage++) {
        metadata->input_width =
            CP_MAX(metadata->input_width, cp_loader_plan(trainer->loaders[stage])->max_width);
        metadata->input_height =
            CP_MAX(metadata->input_height, cp_loader_plan(trainer->loaders[stage])->max_height);
    }
    int batch = (int)CP_MIN((size_t)trainer->state.batch_size, cd_epoch_share(trainer));
    cd_shape largest = trainer->largest =
        cd_padded_shape(batch, metadata->input_height, metadata->input_width);
    if ((int64_t)largest.batch * largest.height * largest.width > INT32_MAX)
        return cp_fail(error, CP_ERROR_MEMORY,
                       "a batch of %d at %dx%d has over 2^31 pixels; use a smaller batch, or crop", batch,
                       largest.width, largest.height);
    cd_list_rungs(trainer);
    return CP_OK;
}

static cp_status take_largest_batch(cd_trainer *trainer, cp_error *error)
{
    int batch;
    CP_TRY(cd_largest_batch(trainer, &batch, error));
    trainer->state.batch_size = CP_MAX(-cd_all_reduce_max(&trainer->world, -batch), 1);
    if (batch)
        cd_note(&trainer->events, "the largest batch that fits is %d", trainer->state.batch_size);
    CP_TRY(cd_take_recipe(trainer, true, error));
    override_sampling(&trainer->options, &trainer->config.data);
    CP_TRY(cd_open_loaders(trainer, 0, error));
    return measure_batches(trainer, error);
}

/* Decoding is a small part of a step, so the cache gets only spare room, and only in a run of many epochs. */
static size_t room_for_cache(const cd_trainer *trainer)
{
    const cd_train_options *options = &trainer->options;
    size_t limit = options->memory_budget ? options->memory_budget : trainer->host_room / 2,
           needed = cp_size_add(trainer->plan.planned_bytes, 8 * CP_MIB);
    if (options->no_cache || trainer->state.steps < 10 * trainer->steps_per_epoch ||
        limit < cp_size_add(needed, 8 * CP_MIB))
        return 0;
    return CP_MIN(limit - needed, 256 * CP_MIB);
}

static cp_status prepare(cd_trainer *trainer, cp_error *error)
{
    cd_train_options *options = &trainer->options;
    size_t program_bytes = cd_program_bytes();
    CP_TRY(check_options(options, error));
    cd_events_init(&trainer->events, options->on_event, options->user);
    CP_TRY(join_ranks(trainer, error));
    CP_TRY(cd_find_resume_file(trainer, error));
    if (!options->annotations)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "training needs annotations, unless it resumes a run that names them");
    trainer->record.options = *options;
    CP_TRY(take_device(trainer, error));
    CP_TRY(cd_read_run_config(trainer, error));
    CP_TRY(choose_model(trainer, error));
    CP_TRY(cd_open_training_set(trainer, error));
    CP_TRY(cd_choose_classes(trainer, error));
    CP_TRY(open_validation(trainer, error));
    CP_TRY(compare_records(trainer, error));
    CP_TRY(choose_batch_size(trainer, error));
    CP_TRY(cd_take_recipe(trainer, !options->largest_batch, error));
    override_sampling(options, &trainer->config.data);
    CP_TRY(read_test_settings(trainer, error));
    CP_TRY(cd_open_pipelines(trainer, error));
    CP_TRY(review_pipelines(trainer, error));
    CP_TRY(build_network(trainer, error));
    trainer->plan.process_bytes = program_bytes + cd_dataset_bytes(trainer->dataset) +
                                  cd_dataset_bytes(trainer->val_dataset) + cd_truth_bytes(&trainer->truth);
    trainer->host_room = cd_host_room(options->memory_budget, trainer->world.local_size);

    CP_TRY(cd_open_loaders(trainer, 0, error));
    note_filters(trainer);
    CP_TRY(cd_inspect_samples(trainer, error));
    CP_TRY(measure_batches(trainer, error));
    choose_tile_size(trainer);
    CP_TRY(open_validator(trainer, error));
    CP_TRY(open_self_check(trainer, error));
    if (options->largest_batch && !trainer->resuming)
        CP_TRY(take_largest_batch(trainer, error));
    cd_plan_schedule(trainer);
    CP_TRY(cd_choose_rung(trainer, error));
    CP_TRY(cd_open_loaders(trainer, room_for_cache(trainer), error)); /* also forgets the samples inspected */
    cd_add_up_plan(trainer);
    if (!(trainer->micro_offsets = cp_alloc((size_t)trainer->largest.batch + 1, sizeof(int32_t))))
        return cp_fail_memory(error, "the trainer");
    /* From here on, what a rank warns of is its own. */
    trainer->events.muted &= ~(1U << CD_EVENT_WARNING);
    return CP_OK;
}

cp_status cd_trainer_open(const cd_train_options *options, cd_trainer **trainer, cp_error *error)
{
    if (!trainer)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cd_trainer_open needs a place for the trainer");
    cd_trainer *made = *trainer = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, "the trainer");
    made->metadata = cd_default_metadata();
    made->start_metadata = cd_default_metadata();
    made->lock = -1;
    made->pace.start = cp_seconds();
    made->world = CD_ALONE;
    made->affinity = cd_widen_affinity();
    cp_status status = cp_copy_options(&made->options, sizeof made->options, options, error);
    if (status == CP_OK)
        status = prepare(made, error);
    if (status != CP_OK) {
        made->out_of_step = true;
        cd_trainer_close(made);
        *trainer = NULL;
    }
    return status;
}

const cd_memory_plan *cd_trainer_plan(const cd_trainer *trainer)
{
    return &trainer->plan;
}

void cd_trainer_close(cd_trainer *trainer)
{
    if (!trainer)
        return;
    cd_work_dir_close(trainer);
    cd_engine_free(&trainer->engine);
    if (!trainer->out_of_step)
        cd_ranks_leave(&trainer->world);
    free(trainer->micro_offsets);
    cd_graph_free(&trainer->graph);
    cd_predictor_free(&trainer->validator);
    cd_sample_images_free(&trainer->sample_images);
    cd_sample_tiles_free(&trainer->sample);
    cd_calibration_free(&trainer->calibration);
    cp_buffer_free(&trainer->recipe);
    cp_truth_free(&trainer->truth);
    cp_dataset_close(trainer->val_dataset);
    for (int stage = 0; stage < CD_STAGES; stage++) {
        cp_loader_close(trainer->loaders[stage]);
        cp_pipeline_free(trainer->pipelines[stage]);
    }
    cp_buffer_free(&trainer->position);
    free(trainer->class_of_label);
    cp_dataset_close(trainer->dataset);
    cp_safetensors_close(&trainer->start);
    cd_metadata_free(&trainer->start_metadata);
    cd_metadata_free(&trainer->metadata);
    cJSON_Delete(trainer->config.tree);
    cJSON_Delete(trainer->given.tree);
    cJSON_Delete(trainer->listed_classes);
    cJSON_Delete(trainer->saved_tree);
    cd_restore_affinity(&trainer->affinity);
    free(trainer);
}
