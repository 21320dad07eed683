#include <stdlib.h>

#include "base/memory.h"
#include "loader/loader.h"
#include "model/config/dataset.h"
#include "model/config/pipelines.h"
#include "model/train/trainer.h"
#include "transforms/pipeline.h"

/* ---- Classes ---- */

/* NULL if all the categories are trained on. */
static const cJSON *chosen_classes(const cd_trainer *trainer)
{
    return trainer->record.classes ? trainer->record.classes : trainer->config.classes;
}

/* With a list of classes, its labels follow the list, and other categories are left out with a warning. */
cp_status cd_open_training_set(cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    const cJSON *list = chosen_classes(trainer);
    const char **names = cp_alloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *names), **next = names;
    if (!names)
        return cp_fail_memory(error, "the classes");
    for (const cJSON *name = list ? list->child : NULL; name; name = name->next)
        *next++ = cJSON_GetStringValue(name);
    cp_dataset_request request = {.images = options->images,
                                  .threads = options->threads,
                                  .classes = list && !options->class_file ? names : NULL,
                                  .class_file = options->class_file,
                                  .reading = CP_READING_OF(options)};
    cp_status status = cd_open_dataset(&trainer->events, options->annotations, request, options->strict,
                                       &trainer->dataset, error);
    free(names);
    CP_TRY(status);
    /* A run checks its own classes. The loader's state leaves them out, as that of every resume file does. */
    trainer->dataset->classes_listed = false;
    return CP_OK;
}

cp_status cd_choose_classes(cd_trainer *trainer, cp_error *error)
{
    const cp_dataset *dataset = trainer->dataset;
    const cd_config *config = &trainer->config;
    cd_metadata *metadata = &trainer->metadata;
    size_t labels = cp_dataset_class_count(dataset);
    if (!dataset->instance_count)
        return cp_fail(error, CP_ERROR_DATA, "%s: it has no instances to train on; %s", dataset->path.text,
                       dataset->crowd_count ? "--crowds-as-instances reads its crowds as instances"
                                            : "see what `cocoprep check` says");
    metadata->named = true;
    metadata->chosen_classes = chosen_classes(trainer) != NULL;
    if (!(trainer->class_of_label = cp_alloc(labels, sizeof(int))))
        return cp_fail_memory(error, "the classes");
    for (size_t label = 0; label < labels; label++) {
        CP_TRY(cd_metadata_add_label(metadata, dataset, label, error));
        trainer->class_of_label[label] = (int)label;
    }
    CP_TRY(cd_metadata_list_categories(metadata, dataset, error));
    if (config->class_count && config->class_count != metadata->class_count)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: num_classes is %d, and the labels of %s have %d classes; correct it or leave it out",
            config->name, config->class_count, dataset->path.text, metadata->class_count);
    return CP_OK;
}

/* ---- Pipelines ---- */

cp_status cd_open_pipelines(cd_trainer *trainer, cp_error *error)
{
    cd_config *config = &trainer->config;
    if (config->pipeline)
        CP_TRY(cd_read_pipeline(config, config->pipeline, "pipeline", &trainer->pipelines[0], error));
    else
        CP_TRY(cd_plain_pipeline(trainer->dataset, &trainer->pipelines[0], error));
    if (config->stage2_pipeline)
        CP_TRY(cd_read_pipeline(config, config->stage2_pipeline, "stage2", &trainer->pipelines[1], error));
    const cp_pipeline *first = trainer->pipelines[0];
    cd_metadata *metadata = &trainer->metadata;
    /* Weights keep the normalisation that they learnt with. */
    if (!first->normalizes && trainer->start_metadata.named) {
        metadata->normalization = trainer->start_metadata.normalization;
        metadata->order = trainer->start_metadata.order;
    }
    for (int c = 0; first->normalizes && c < 3; c++) {
        metadata->order = first->is_rgb ? CP_RGB : CP_BGR;
        metadata->normalization.mean[c] = first->mean[first->is_rgb ? c : 2 - c];
        metadata->normalization.std[c] = first->std[first->is_rgb ? c : 2 - c];
    }
    return CP_OK;
}

cp_status cd_open_loaders(cd_trainer *trainer, size_t cache_bytes, cp_error *error)
{
    const cd_train_options *given = &trainer->options;
    bool gpu =
        trainer->first_choice.gpu_index != CD_NONE; /* then the cores are free, and two batches are held */
    cp_loader_options options = {sizeof options,
                                 .batch_size = trainer->state.batch_size,
                                 .threads =
                                     gpu ? CP_MIN(given->threads, 16) : cp_divide_up(given->threads, 4),
                                 .prefetch = gpu ? 4 : 2,
                                 .mask_stride = cd_target_stride(&trainer->graph),
                                 .rank = trainer->world.rank,
                                 .world_size = trainer->world.size,
                                 .balance_ranks = true,
                                 .seed = trainer->state.seed,
                                 .channel_order = trainer->metadata.order,
                                 .cache_limit = cache_bytes,
                                 .no_shuffle = given->no_shuffle,
                                 .no_cache = !cache_bytes,
                                 .exact = given->exact,
                                 .skip_normalize = true,
                                 .strict = given->strict,
                                 .warn = trainer->events.listener.warn,
                                 .warn_user = &trainer->events};
    cp_data_config_apply(&trainer->config.data, &options);
    for (int stage = 0; stage < CD_STAGES && trainer->pipelines[stage]; stage++) {
        cp_loader **loader = &trainer->loaders[stage];

        cp_loader_close(*loader);
        CP_TRY(cp_loader_open(trainer->dataset, trainer->pipelines[stage], &options, loader, error));
    }
    return CP_OK;
}

size_t cd_epoch_share(const cd_trainer *trainer)
{
    size_t longest = 0, ranks = (size_t)trainer->world.size;
    for (int stage = 0; stage < CD_STAGES && trainer->loaders[stage]; stage++)
        longest = CP_MAX(longest, trainer->loaders[stage]->format.list.samples);
    return (longest + ranks - 1) / ranks;
}

/* ---- What the samples look like ---- */

enum { INSPECTED_SAMPLES = 32, SMALLEST_USEFUL_SIZE = 8 };

typedef struct {
    cp_keyed scales[INSPECTED_SAMPLES];
    size_t samples, objects, below[4]; /* objects under 8, 4, 2 and 1 pixels */
    int uneven_width, uneven_height;   /* of a batch that the strides do not divide */
} inspection;

static cp_status inspect(cp_loader *loader, inspection *seen, cp_error *error)
{
    while (seen->samples < INSPECTED_SAMPLES) {
        const cp_batch *batch;
        CP_TRY(cp_loader_next(loader, &batch, error));
        for (const float *back = batch->to_source;
             back < batch->to_source + 6 * batch->size && seen->samples < INSPECTED_SAMPLES; back += 6)
            seen->scales[seen->samples++].key =
                1 / sqrt(fabs((double)back[0] * back[4] - (double)back[1] * back[3]));
        for (const float *box = batch->boxes; box < batch->boxes + 4 * batch->instance_count;
             box += 4, seen->objects++)
            for (int i = 0; i < 4; i++)
                seen->below[i] +=
                    sqrtf((box[2] - box[0]) * (box[3] - box[1])) < (float)(SMALLEST_USEFUL_SIZE >> i);
        if (batch->width % CD_LARGEST_STRIDE || batch->height % CD_LARGEST_STRIDE) {
            seen->uneven_width = batch->width;
            seen->uneven_height = batch->height;
        }
        cp_loader_release(loader, batch);
    }
    cp_sort_keyed(seen->scales, seen->samples);
    return CP_OK;
}

static double number_at(const cJSON *pair, int index)
{
    const cJSON *item = cJSON_IsArray(pair) ? cJSON_GetArrayItem(pair, index) : pair;
    return cJSON_GetNumberValue(item);
}

/* Writes the middle of a step that resizes to a size, of which one image takes a share. False for one that
 * resizes by a factor. */
static bool put_typical_resize(cp_buffer *out, const cJSON *step, double share)
{
    const cJSON *sizes =
                    cp_json_get(step, "scales") ? cp_json_get(step, "scales") : cp_json_get(step, "scale"),
                *ratios = cp_json_get(step, "ratio_range");
    if (!sizes)
        return false;
    bool several = cJSON_IsArray(sizes->child);
    int count = several ? cJSON_GetArraySize(sizes) : 1;
    double ratio = ratios ? sqrt(number_at(ratios, 0) * number_at(ratios, 1)) : 1, sides[2] = {0, 0};
    if (ratios && number_at(ratios, 0) <= 1 && number_at(ratios, 1) >= 1)
        ratio = 1;
    for (int i = 0; i < 2 * count; i++)
        sides[i % 2] +=
            share * ratio * number_at(several ? cJSON_GetArrayItem(sizes, i / 2) : sizes, i % 2) / count;
    cp_buffer_printf(out, "{\"type\":\"Resize\",\"scale\":[%ld,%ld],\"keep_ratio\":%s}",
                     CP_MAX(lround(sides[0]), 1), CP_MAX(lround(sides[1]), 1),
                     cJSON_IsTrue(cp_json_get(step, "keep_ratio")) ? "true" : "false");
    return true;
}

/* Prediction should see objects at the scale of training. If that fits whole images to a size, so does this;
 * otherwise it takes the samples' typical factor. */
static void make_test_pipeline(cd_trainer *trainer, double typical_scale)
{
    const cd_config *config = &trainer->config;
    const cJSON *list = config->pipeline || config->stage2_pipeline
                            ? trainer->pipelines[trainer->pipelines[1] != NULL]->list
                            : NULL,
                *fitting = NULL;
    cp_buffer *out = &trainer->metadata.test_pipeline;
    int resizes = 0;
    bool cropped = false;
    double share = 1;
    for (const cJSON *step = list ? list->child : NULL; step; step = step->next) {
        const char *type = cJSON_IsObject(step) ? cJSON_GetStringValue(cp_json_get(step, "type")) : "Compose";
        cropped |= strstr(type, "Crop") != NULL;
        share /= strstr(type, "Mosaic") && !resizes ? 2 : 1;
        if (strstr(type, "Resize") || strstr(type, "LimitSize"))
            fitting = !resizes++ && !cropped ? step : NULL;
    }
    cp_buffer_text(out, "[");
    if (fitting && cp_json_get(fitting, "max_side")) {
        cp_put_tree(out, fitting);
    } else if (!fitting || !put_typical_resize(out, fitting, share)) {
        if (!list) /* as the plain pipeline does */
            cp_buffer_printf(out, "{\"type\":\"LimitSize\",\"max_side\":%d}", CD_USUAL_LONGEST_SIDE);
        if (resizes || (list && fabs(typical_scale - 1) > 0.01)) {
            cp_buffer_text(out, "{\"type\":\"Resize\"");
            cp_put_fixed(out, "scale_factor", typical_scale);
            cp_put_close(out, '}');
        }
    }
    cd_end_test_pipeline(out);
}

cp_status cd_inspect_samples(cd_trainer *trainer, cp_error *error)
{
    inspection seen = {0};
    CP_TRY(inspect(trainer->loaders[trainer->loaders[1] != NULL], &seen, error));
    if (seen.uneven_width)
        cd_note(&trainer->events,
                "the network's strides do not divide sizes such as %dx%d, so batches are padded to a "
                "multiple of 32; Pad with size_divisor 32 would choose the colour",
                seen.uneven_width, seen.uneven_height);
    /* Every rank validates, so all must run images at one scale. */
    if (trainer->world.mpi)
        trainer->world.mpi->broadcast(0, &seen.scales[seen.samples / 2].key, sizeof(double));
    int doublings = 0;
    while (doublings < 4 && 4 * seen.below[doublings] > seen.objects)
        doublings++;
    if (doublings)
        cd_warning(&trainer->events,
                   "%s: %.0f%% of the objects come out under %d pixels, too small for the network; enlarge "
                   "them, as with a Resize by a scale_factor of %d",
                   trainer->config.name, 100.0 * (double)seen.below[0] / (double)seen.objects,
                   SMALLEST_USEFUL_SIZE, 1 << doublings);
    if (trainer->config.val_pipeline)
        CP_TRY(cd_put_val_pipeline(&trainer->config, &trainer->metadata.test_pipeline, error));
    else
        make_test_pipeline(trainer, seen.scales[seen.samples / 2].key);
    if (trainer->metadata.test_pipeline.failed)
        return cp_fail_memory(error, "the test pipeline");
    if (!trainer->config.val_pipeline)
        return CP_OK;
    cp_pipeline *checked; /* now, rather than when the weights are first used */
    CP_TRY(
        cd_parse_test_pipeline(trainer->metadata.test_pipeline.data, trainer->config.name, &checked, error));
    cp_pipeline_free(checked);
    return CP_OK;
}
