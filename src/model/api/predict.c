/* cd_predict and cd_evaluate. */
#include <stdlib.h>

#include "base/memory.h"
#include "model/config/dataset.h"
#include "model/outputs/destinations.h"
#include "model/outputs/outputs.h"
#include "model/predict/saved_model.h"
#include "model/predict/scoring.h"
#include "model/runtime/host_memory.h"
#include "model/runtime/profile_report.h"
#include "model/runtime/threads.h"

typedef struct {
    bool scores;
    cd_saved_model model;
    cp_dataset *dataset;
    cp_truth truth;
    cd_predictor predictor;
    cd_engine engine;
    cd_outputs *outputs;
    size_t images, *objects; /* the latter for each class */
    const char **class_names;
} prediction;

static cp_status open_input(prediction *p, cp_error *error)
{
    const cd_predict_options *options = &p->model.options;
    if (!options->input)
        return cp_fail(error, CP_ERROR_ARGUMENT, "prediction needs an input");
    if (options->output && cp_path_within(options->output, options->input) && cp_is_file(options->input))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s is the input; write the results elsewhere",
                       options->output);
    cp_dataset_request request = cd_input_request(&p->model);
    request.images = options->images;
    request.source =
        (cp_source_choice){.format = options->format, .split = options->split, .images_suffice = !p->scores};
    cp_truth *truth = p->scores ? &p->truth : NULL;
    CP_TRY(cd_open_dataset(&p->model.events, options->input, request, options->strict, &p->dataset, truth,
                           error));
    CP_TRY(cd_protect_inputs(options->output, options, p->dataset, error));
    if (p->scores && p->dataset->is_folder)
        return cp_fail(error, CP_ERROR_DATA, "%s: has no labels to score against; name a labelled dataset",
                       options->input);
    return cp_objects_require_usable(&p->truth.objects, options->input, error);
}

/* With no such output, the caller may want every detection as an event. */
static bool wants_objects_only(const cd_predict_options *options, const cd_predictor *predictor)
{
    bool has_answer = options->table || options->counts || options->labels || options->geojson ||
                      options->rois || options->yolo || options->dota;
    return has_answer && !options->output && !cd_writes_task1(options, predictor);
}

static cp_status open_predictor(prediction *p, cp_error *error)
{
    CP_TRY(cd_configure_predictor(&p->model, p->scores ? &p->truth : NULL, &p->predictor, error));
    p->predictor.objects_only = !p->scores && wants_objects_only(&p->model.options, &p->predictor);
    CP_TRY(cd_start_predictor(&p->model, p->dataset, &p->predictor, error));
    return p->scores ? cd_fit_truth_to_classes(&p->predictor, &p->truth, error) : CP_OK;
}

static size_t bytes_besides_engine(const prediction *p)
{
    size_t bytes = p->model.program_bytes + cd_dataset_bytes(p->dataset) + cd_truth_bytes(&p->truth) +
                   p->predictor.bytes;
    bytes += cd_outputs_bytes(&p->model.options, &p->predictor);
    if (p->scores)
        bytes += cd_scoring_bytes(&p->predictor, &p->truth);
    return bytes;
}

static cp_status open_engine(prediction *p, cp_error *error)
{
    cd_saved_model *model = &p->model;
    const cd_predictor *predictor = &p->predictor;
    CP_TRY(cd_plan_predicting_engine(model, predictor->shape, predictor->test.candidates, &p->engine, error));
    size_t planned = cp_size_add(cd_engine_host_bytes(&p->engine), bytes_besides_engine(p));
    cd_note(&model->events, "%s on %s, %s up to %dx%d with %d detections, in at most %s",
            model->metadata.model->name, cd_describe_device(&model->choice).text,
            predictor->tiled ? "in tiles of" : "at", predictor->shape.width, predictor->shape.height,
            predictor->most_detections, cd_describe_memory(planned, cd_engine_device_bytes(&p->engine)).text);
    CP_TRY(cd_check_predicting_fit(model, &p->engine, planned, error));
    return cd_load_engine(model, &p->engine, error);
}

static cp_status emit_detection(void *context, const cp_image *image, const cd_detection *detection,
                                const cp_rle *mask, cp_error *error)
{
    (void)image;
    (void)mask;
    (void)error;
    prediction *p = context;
    cd_emit(&p->model.events, (cd_event){.kind = CD_EVENT_DETECTION, .detection = detection});
    return CP_OK;
}

static cp_status count_objects(void *context, const cp_image *image, const cp_object_set *objects,
                               cp_error *error)
{
    (void)image;
    (void)error;
    prediction *p = context;
    p->images++;
    for (size_t i = 0; i < objects->count; i++)
        p->objects[objects->items[i].label]++;
    return CP_OK;
}

static cp_status predict_and_count(prediction *p, cd_writer *writers, cp_error *error)
{
    cd_saved_model *model = &p->model;
    size_t classes = (size_t)model->metadata.class_count;
    p->objects = cp_alloc(classes, sizeof *p->objects);
    p->class_names = (const char **)cp_alloc(classes, sizeof *p->class_names);
    if (!p->objects || !p->class_names)
        return cp_fail_memory(error, "the classes");
    for (size_t i = 0; i < classes; i++)
        p->class_names[i] = model->metadata.classes[i].name;
    if (model->metadata.operating_threshold == 0 && model->options.score_threshold == 0)
        cd_note(
            &model->events,
            "%s holds no operating threshold, so objects need a score of %.2f; `cocodet eval` finds the best "
            "one for --score-thr",
            model->options.weights, p->predictor.object_threshold);
    writers[0].objects = count_objects;
    CP_TRY(cd_predictor_run(&p->predictor, &p->engine, writers, CD_MAX_WRITERS, error));
    cd_report_capped_images(&p->predictor);
    cd_totals totals = {.images = p->images,
                        .capped_images = p->predictor.capped.losing_objects,
                        .threshold = p->predictor.object_threshold,
                        .class_count = classes,
                        .class_names = p->class_names,
                        .objects = p->objects};
    cd_emit(&model->events, (cd_event){.kind = CD_EVENT_TOTALS, .totals = &totals});
    return CP_OK;
}

static cp_status run(prediction *p, cp_error *error)
{
    const cd_predict_options *options = &p->model.options;
    CP_TRY(open_input(p, error));
    CP_TRY(open_predictor(p, error));
    CP_TRY(open_engine(p, error));
    cd_writer writers[CD_MAX_WRITERS] = {{.detection = emit_detection, .context = p}};
    CP_TRY(cd_outputs_open(options, &p->predictor, &p->outputs, &writers[1], error));
    if (!p->scores)
        return predict_and_count(p, writers, error);
    return cd_predictor_report_scores(&p->predictor, &p->engine, writers, CD_MAX_WRITERS, &p->truth,
                                      options->score_threshold != 0, error);
}

static cp_status predict(const cd_predict_options *options, bool scores, cp_error *error)
{
    prediction p = {.scores = scores};
    cd_affinity affinity = cd_widen_affinity();
    cp_status status = cd_saved_model_open(&p.model, options, error);
    if (status == CP_OK)
        status = run(&p, error);
    status = cd_outputs_finish(p.outputs, status, error);
    if (status == CP_OK)
        cd_report_profile(p.engine.profiler, &p.model.events);
    free(p.objects);
    free((void *)p.class_names);
    cd_engine_free(&p.engine);
    cd_predictor_free(&p.predictor);
    cp_truth_free(&p.truth);
    cp_dataset_close(p.dataset);
    cd_saved_model_close(&p.model);
    cd_restore_affinity(&affinity);
    return status;
}

cp_status cd_predict(const cd_predict_options *options, cp_error *error)
{
    return predict(options, false, error);
}

cp_status cd_evaluate(const cd_predict_options *options, cp_error *error)
{
    return predict(options, true, error);
}
