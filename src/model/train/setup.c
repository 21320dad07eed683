/* The first half of opening a run: its ranks and device, its config, its model and its datasets. */
#include "model/train/model_choice.h"
#include "model/train/trainer.h"

static cp_status check_options(const cd_train_options *options, cp_error *error)
{
    if (options->steps < 0 || options->epochs < 0 || options->batch_size < 0 || options->max_masks < 0 ||
        isnan(options->learning_rate) || !(options->minutes >= 0 && options->minutes <= 1e7))
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "steps, epochs, minutes, batch_size and max_masks cannot be negative, nor learning_rate NaN");
    return CP_OK;
}

/* All ranks would report the same while they set up, so only the first does. */
static cp_status join_ranks(cd_trainer *trainer, cp_error *error)
{
    if (trainer->options.distributed)
        CP_TRY(cd_ranks_join(&trainer->world, error));
    trainer->events.muted = trainer->world.rank ? ~0U : 0;
    return CP_OK;
}

/* The ranks must list the same rungs, and those depend on the kind of device. */
static cp_status require_alike_devices(const cd_device_choice *device, const cd_ranks *world, cp_error *error)
{
    int kind = device->gpu_index == CD_NONE ? 0 : 1 + (int)cd_half_precision(device);
    int largest = cd_all_reduce_max(world, kind);
    int smallest = -cd_all_reduce_max(world, -kind);
    if (largest == smallest)
        return CP_OK;
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "the ranks must all have the cpu, or all GPUs with bfloat16, or all GPUs without; "
                   "choose others with --device or CUDA_VISIBLE_DEVICES");
}

static cp_status choose_device(cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    cd_device_choice *device = &trainer->planner.workload.device;
    cd_device_request request = {
        .device = options->device,
        .precision = options->precision,
        .amp = options->amp,
        .no_graph = options->no_graph,
        .nondeterministic = options->nondeterministic,
        .profile = options->profile,
        .memory = options->device_memory,
        .plan_only = !options->work_dir,
        .world = &trainer->world,
    };
    CP_TRY(cd_choose_device(&request, &trainer->events, device, error));
    return require_alike_devices(device, &trainer->world, error);
}

static void validate_on_own_split(cd_trainer *trainer)
{
    cd_train_options *options = &trainer->options;
    options->val_annotations = trainer->record.options.val_annotations = options->annotations;
    if (trainer->data.dataset->is_imported && !options->val_images) /* there --images holds all the splits */
        options->val_images = trainer->record.options.val_images = options->images;
    cd_note(&trainer->events, "%s: the run validates on its val split; --val names another set",
            options->annotations);
}

static void take_pixels(cd_train_options *options, const cd_metadata *from)
{
    cp_reading reading = CP_READING_OF(options);
    cd_inherit_pixels(from, &reading);
    options->channels = reading.channels;
    options->intensity = reading.intensity;
}

/* The options come before the weights that the run starts from. A built set may bring its own, and those then
 * hold for validation too. */
static cp_status open_training_set(cd_trainer *trainer, const cJSON *classes, cp_error *error)
{
    cd_train_options inherited = trainer->options;
    take_pixels(&inherited, &trainer->start.metadata);
    CP_TRY(cd_open_training_set(&trainer->data, &inherited, classes, trainer->record.seg_maps,
                                &trainer->events, error));
    const cp_pixel_choice *pixels = &trainer->data.dataset->pixels;
    trainer->metadata.pixels = *pixels;
    take_pixels(&trainer->options, &trainer->metadata);
    const char *channels = cp_chosen_channels(pixels), *intensity = cp_chosen_intensity(pixels);
    if (channels || intensity)
        cd_note(&trainer->events, "the weights keep --channels %s and --intensity %s for prediction",
                channels ? channels : "auto", intensity ? intensity : "auto");
    return CP_OK;
}

/* A config's path counts from its own folder, which only the first start of a run knows. */
static const char *folder_of_semantic_maps(const cd_trainer *trainer)
{
    const char *given = trainer->config.given.data.seg_maps.text;
    if (!trainer->metadata.model->family->has_semantic_head)
        return NULL;
    return *given ? given : trainer->saved.record.seg_maps;
}

static cp_status open_datasets(cd_trainer *trainer, cp_error *error)
{
    const cd_config *config = &trainer->config.effective;
    const cJSON *classes = trainer->record.classes ? trainer->record.classes : config->classes;
    trainer->metadata.chosen_classes = classes != NULL;
    trainer->record.seg_maps = folder_of_semantic_maps(trainer);
    CP_TRY(open_training_set(trainer, classes, error));
    CP_TRY(cd_take_classes(trainer->data.dataset, config, &trainer->metadata, error));
    if (!trainer->options.val_annotations && trainer->data.dataset->has_val_split)
        validate_on_own_split(trainer);
    return cd_open_validation_set(&trainer->validation, &trainer->options, &trainer->events, error);
}

/* With the saved run and among the ranks: before any work that those share, and before anything is written.
 */
static cp_status compare_records(cd_trainer *trainer, cp_error *error)
{
    cd_run_record *record = &trainer->record;
    CP_TRY(cd_hash_labels(trainer->data.dataset, &record->labels, error));
    if (trainer->validation.dataset)
        CP_TRY(cd_hash_labels(trainer->validation.dataset, &record->val_labels, error));
    if (trainer->saved.record_tree)
        CP_TRY(cd_require_same_labels(record, &trainer->saved.record, trainer->saved.path.text, error));
    return cd_require_one_run(record, &trainer->world, error);
}

static cp_status choose_first_state(cd_trainer *trainer, cp_error *error)
{
    enum { DEFAULT_BATCH_SIZE = 4 };
    const cd_train_options *options = &trainer->options;
    int asked = options->batch_size ? options->batch_size : trainer->config.effective.schedule.batch_size;
    if (!trainer->saved.found) {
        trainer->state = (cd_run_state){
            .batch_size = asked ? asked : DEFAULT_BATCH_SIZE,
            .ranks = trainer->world.size,
            .seed = options->seed,
            .best_score = CD_NO_SCORE,
        };
        return CP_OK;
    }
    CP_TRY(cd_resume_state(&trainer->saved, trainer->world.size, options->largest_batch ? 0 : asked,
                           options->seed, &trainer->events, &trainer->state, error));
    if (!cd_same_classes(&trainer->metadata, &trainer->start.metadata))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: the run had other classes than %s; start anew with --load-from",
                       trainer->saved.path.text, options->annotations);
    return CP_OK;
}

cp_status cd_read_inputs(cd_trainer *trainer, cp_error *error)
{
    cd_train_options *options = &trainer->options;
    CP_TRY(check_options(options, error));
    cd_events_init(&trainer->events, options->on_event, options->user);
    CP_TRY(join_ranks(trainer, error));
    CP_TRY(cd_find_saved_run(&trainer->saved, options, &trainer->start, &trainer->events, error));
    if (!options->annotations)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "training needs annotations, unless it resumes a run that names them");
    trainer->record.options = *options;
    options->threads = cd_thread_count(options->threads, &trainer->world);
    CP_TRY(choose_device(trainer, error));
    CP_TRY(cd_run_config_read(&trainer->config, options, &trainer->saved, &trainer->record, error));
    CP_TRY(cd_choose_model_and_start(options, &trainer->config.effective, &trainer->start, &trainer->metadata,
                                     &trainer->events, error));
    CP_TRY(open_datasets(trainer, error));
    CP_TRY(compare_records(trainer, error));
    return choose_first_state(trainer, error);
}
