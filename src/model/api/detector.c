/* cd_detector: weights that stay in memory, and predict on one image at a time. */
#include <stdlib.h>

#include "base/memory.h"
#include "model/api/result.h"
#include "model/config/dataset.h"
#include "model/predict/saved_model.h"
#include "model/runtime/profile_report.h"
#include "model/runtime/threads.h"

enum { MOST_CHANNELS = 254 };

struct cd_detector {
    cd_saved_model model;
    cd_predictor settings; /* configured, and never opened */
    cd_engine *engine;     /* planned for the largest image so far */

    /* Of the last image. The frames of a video share one predictor. */
    cp_dataset *dataset;
    cd_predictor predictor;
};

static void free_engine(cd_engine *engine)
{
    if (engine)
        cd_engine_free(engine);
    free(engine);
}

static void forget_image(cd_detector *detector)
{
    cd_predictor_free(&detector->predictor);
    detector->predictor = (cd_predictor){0};
    cp_dataset_close(detector->dataset);
    detector->dataset = NULL;
}

void cd_detector_close(cd_detector *detector)
{
    if (!detector)
        return;
    if (detector->engine)
        cd_report_profile(detector->engine->profiler, &detector->model.events);
    forget_image(detector);
    free_engine(detector->engine);
    cd_saved_model_close(&detector->model);
    free(detector);
}

/* ---- The engine ---- */

static cp_status copy_weights(const cd_engine *from, const cd_engine *to, cp_error *error)
{
    float chunk[8192];
    size_t total = cd_weight_floats(from->capacity.graph);
    for (size_t done = 0; done < total; done += CP_COUNT(chunk)) {
        size_t count = CP_MIN(total - done, CP_COUNT(chunk));
        from->backend->read(from->device, chunk, from->weights.weights + done, count);
        to->backend->write(to->device, to->weights.weights + done, chunk, count);
    }
    return to->backend->wait(to->device, NULL, error);
}

static cp_status open_engine(cd_detector *detector, cd_shape shape, int candidates, cd_engine *engine,
                             cp_error *error)
{
    const cd_saved_model *model = &detector->model;
    CP_TRY(cd_plan_predicting_engine(model, shape, candidates, engine, error));
    size_t planned =
        cp_size_add(cd_engine_host_bytes(engine), model->program_bytes + detector->predictor.bytes);
    CP_TRY(cd_check_predicting_fit(model, engine, planned, error));
    if (!detector->engine)
        return cd_load_engine(model, engine, error);
    CP_TRY(cd_engine_open(engine, error));
    return copy_weights(detector->engine, engine, error);
}

/* The old engine stays if the new one fails, so the detector still works on smaller images. */
static cp_status replace_engine(cd_detector *detector, cd_shape shape, int candidates, cp_error *error)
{
    cd_engine *engine = cp_alloc(1, sizeof *engine);
    if (!engine)
        return cp_fail_memory(error, "the model");
    cp_status status = open_engine(detector, shape, candidates, engine, error);
    if (status != CP_OK) {
        free_engine(engine);
        return status;
    }
    if (detector->engine)
        cd_profiler_move(detector->engine->profiler, engine->profiler);
    free_engine(detector->engine);
    detector->engine = engine;
    return CP_OK;
}

static cp_status fit_engine(cd_detector *detector, cp_error *error)
{
    const cd_capacity *capacity = &detector->engine->capacity;
    cd_shape had = capacity->predicting;
    cd_shape needed = detector->predictor.shape;
    int candidates = detector->predictor.test.candidates;
    if (needed.height <= had.height && needed.width <= had.width && candidates <= capacity->candidates)
        return CP_OK;
    cd_shape both = cd_padded_shape(1, CP_MAX(had.height, needed.height), CP_MAX(had.width, needed.width));
    return replace_engine(detector, both, CP_MAX(candidates, capacity->candidates), error);
}

static cp_status open_detector(cd_detector *detector, const cd_predict_options *options, cp_error *error)
{
    CP_TRY(cd_saved_model_open(&detector->model, options, error));
    CP_TRY(cd_configure_predictor(&detector->model, NULL, &detector->settings, error));
    detector->settings.objects_only = true;
    return replace_engine(detector, cd_padded_shape(1, 1, 1), 1, error);
}

cp_status cd_detector_open(const cd_predict_options *options, cd_detector **detector, cp_error *error)
{
    if (!detector)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cd_detector_open needs a place for the detector");
    *detector = cp_alloc(1, sizeof **detector);
    if (!*detector)
        return cp_fail_memory(error, "the model");
    cd_affinity affinity = cd_widen_affinity();
    cp_status status = open_detector(*detector, options, error);
    cd_restore_affinity(&affinity);
    if (status != CP_OK) {
        cd_detector_close(*detector);
        *detector = NULL;
    }
    return status;
}

const char *cd_detector_class_name(const cd_detector *detector, size_t label)
{
    const cd_metadata *metadata = &detector->model.metadata;
    return label < (size_t)metadata->class_count ? metadata->classes[label].name : NULL;
}

double cd_detector_threshold(const cd_detector *detector)
{
    return detector->settings.object_threshold;
}

/* ---- One image ---- */

static bool is_next_frame(const cp_dataset *last, const cp_dataset *next)
{
    const cp_image_info *a = &last->images[0].info;
    const cp_image_info *b = &next->images[0].info;
    return a->memory && b->memory && a->width == b->width && a->height == b->height &&
           a->channels == b->channels && a->channel_bytes == b->channel_bytes;
}

static cp_status take_image(cd_detector *detector, const char *path, const cp_image_info *in_memory,
                            cp_error *error)
{
    cd_saved_model *model = &detector->model;
    cp_dataset_request request = cd_input_request(model);
    request.in_memory = in_memory;
    cp_dataset *dataset;
    cp_status status =
        cd_open_dataset(&model->events, path, request, model->options.strict, &dataset, NULL, error);
    if (status != CP_OK) {
        cp_dataset_close(dataset);
        return status;
    }
    if (detector->dataset && is_next_frame(detector->dataset, dataset)) {
        cp_dataset_close(detector->dataset);
        detector->dataset = dataset;
        cd_predictor_replace_dataset(&detector->predictor, dataset);
        return CP_OK;
    }
    forget_image(detector);
    detector->dataset = dataset;
    detector->predictor = detector->settings;
    CP_TRY(cd_start_predictor(model, dataset, &detector->predictor, error));
    return fit_engine(detector, error);
}

typedef struct {
    const cd_detector *detector;
    cd_result *result;
} collection;

static cp_status collect(void *context, const cp_image *image, const cp_object_set *objects, cp_error *error)
{
    collection *c = context;
    const char *path = cp_dataset_text(c->detector->dataset, image->path);
    double pixel_size = c->detector->model.options.pixel_size;
    bool rotated = cd_predicts_rotated(&c->detector->predictor);
    return cd_make_result(objects, path, &image->info, pixel_size, rotated, &c->result, error);
}

static cp_status predict(cd_detector *detector, const char *path, const cp_image_info *in_memory,
                         cd_result **result, cp_error *error)
{
    collection c = {.detector = detector};
    const cd_writer writer = {.objects = collect, .context = &c};
    cd_affinity affinity = cd_widen_affinity();
    detector->model.events.stop_asked = false;
    cp_status status = take_image(detector, path, in_memory, error);
    if (status == CP_OK)
        status = cd_predictor_run(&detector->predictor, detector->engine, &writer, 1, error);
    cd_restore_affinity(&affinity);
    if (status != CP_OK) {
        forget_image(detector);
        cd_result_free(c.result);
        return status;
    }
    cd_report_capped_images(&detector->predictor);
    *result = c.result;
    return CP_OK;
}

static cp_status describe_pixels(const cd_pixels *pixels, cp_image_info *info, cp_image_memory *memory,
                                 cp_error *error)
{
    static const uint8_t sample_bytes[] = {
        [CD_SAMPLE_UINT8] = 1, [CD_SAMPLE_UINT16] = 2, [CD_SAMPLE_FLOAT32] = 4};
    int channels = pixels->channels ? pixels->channels : 3;
    if (!pixels->data || (unsigned)pixels->type >= CP_COUNT(sample_bytes) || channels < 1 ||
        channels > MOST_CHANNELS)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cd_pixels needs data, a known type and 1 to %d channels",
                       MOST_CHANNELS);
    if (CP_MIN(pixels->width, pixels->height) < 1 || CP_MAX(pixels->width, pixels->height) > CP_MAX_SIDE ||
        (int64_t)pixels->width * pixels->height > CP_MAX_PIXELS)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "an image of %dx%d is outside the limits of 1 to %d a side and 2^30 pixels; save a larger "
            "one as a tiled TIFF",
            pixels->width, pixels->height, CP_MAX_SIDE);
    size_t packed = (size_t)pixels->width * (size_t)channels * sample_bytes[pixels->type];
    *memory =
        (cp_image_memory){.data = pixels->data, .row_bytes = pixels->row_bytes ? pixels->row_bytes : packed};
    if (memory->row_bytes < packed)
        return cp_fail(error, CP_ERROR_ARGUMENT, "row_bytes is %zu, and a row of these pixels takes %zu",
                       memory->row_bytes, packed);
    *info = (cp_image_info){.width = pixels->width,
                            .height = pixels->height,
                            .orientation = 1,
                            .channels = (uint8_t)channels,
                            .channel_bytes = sample_bytes[pixels->type],
                            .sample_type =
                                pixels->type == CD_SAMPLE_FLOAT32 ? CP_SAMPLE_FLOAT : CP_SAMPLE_UNSIGNED,
                            .memory = memory};
    return CP_OK;
}

cp_status cd_detector_predict(cd_detector *detector, const cd_pixels *pixels, cd_result **result,
                              cp_error *error)
{
    if (!detector || !result)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "cd_detector_predict needs a detector and a place for the result");
    *result = NULL;
    cd_pixels given;
    CP_TRY(cp_copy_options(&given, sizeof given, pixels, error));
    cp_image_info info;
    cp_image_memory memory;
    CP_TRY(describe_pixels(&given, &info, &memory, error));
    return predict(detector, "the array", &info, result, error);
}

cp_status cd_detector_predict_file(cd_detector *detector, const char *path, cd_result **result,
                                   cp_error *error)
{
    if (!detector || !path || !result)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "cd_detector_predict_file needs a detector, a path and a place for the result");
    *result = NULL;
    if (cp_is_folder(path))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s is a folder; name one image in it", path);
    /* Anything but an image would be taken for a file of annotations. */
    cp_image_info info;
    CP_TRY(cp_image_probe(path, &info, error));
    return predict(detector, path, NULL, result, error);
}
