#include "model/detector.h"

#include <stdlib.h>

#include "base/memory.h"
#include "transforms/pipeline.h"

void cd_end_test_pipeline(cp_buffer *pipeline)
{
    cp_put_raw(pipeline, NULL, "{\"type\":\"Pad\",\"size_divisor\":32,\"pad_val\":114}]");
}

/* These leave the image whole and upright, and the same each time. */
static bool suits_prediction(const cp_op *op)
{
    static const char *const names[] = {
        "LoadImageFromFile", "LoadAnnotations", "Resize",      "LimitSize",  "Pad",
        "Normalize",         "LimitInstances",  "LimitBBoxes", "SegRescale", "Compose",
        "MultiScaleFlipAug", "PackDetInputs"};
    for (size_t i = 0; i < CP_COUNT(names); i++)
        if (strcmp(op->name, names[i]) == 0)
            return true;
    return false;
}

static cp_status require_one_fixed_view(const cp_pipeline *pipeline, const char *name, cp_error *error)
{
    if (pipeline->views > 1)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s: val_pipeline's MultiScaleFlipAug makes %d views of each image, and prediction "
                       "takes one; give it one scale and no flip",
                       name, pipeline->views);
    for (size_t i = 0, position = 0; i < pipeline->step_count;
         i += 1 + pipeline->steps[i].descendants, position++)
        for (const cp_step *outer = &pipeline->steps[i], *step = outer; step < cp_step_end(outer); step++)
            if (!suits_prediction(step->op))
                return cp_fail(error, CP_ERROR_ARGUMENT,
                               "%s: val_pipeline[%zu] (%s) is for training; remove it, since prediction only "
                               "resizes, pads and normalises",
                               name, position, step->op->name);
    return CP_OK;
}

cp_status cd_parse_test_pipeline(const char *text, const char *name, cp_pipeline **pipeline, cp_error *error)
{
    cJSON *tree;
    CP_TRY(cp_json_tree_parse(text, strlen(text), name, &tree, error));
    cp_status status = cp_pipeline_from_tree(
        tree, name, &(cp_pipeline_options){sizeof(cp_pipeline_options), .key = "val_pipeline"}, pipeline,
        error);
    cJSON_Delete(tree);
    CP_TRY(status);
    /* Labels play no part in prediction, so they must neither take memory nor reject an image. */
    (*pipeline)->with_masks = (*pipeline)->with_semantic = false;
    status = require_one_fixed_view(*pipeline, name, error);
    if (status != CP_OK) {
        cp_pipeline_free(*pipeline);
        *pipeline = NULL;
    }
    return status;
}

static cd_team team_of(const cd_detector *detector)
{
    return detector->team ? *detector->team : CD_ALONE;
}

cp_status cd_detector_open(cd_detector *detector, const char *pipeline, const char *name, int threads,
                           bool exact, bool strict, cp_error *error)
{
    cp_loader_options options = {sizeof options,
                                 .batch_size = 1,
                                 .threads = cp_divide_up(threads, 4),
                                 .mask_stride = CD_TARGET_STRIDE,
                                 .rank = team_of(detector).rank,
                                 .world_size = team_of(detector).size,
                                 .channel_order = detector->card->order,
                                 .no_shuffle = true,
                                 .no_cache = true,
                                 .exact = exact,
                                 .skip_normalize = true,
                                 .strict = strict,
                                 .warn = detector->events->listener.warn,
                                 .warn_user = detector->events};
    CP_TRY(cd_parse_test_pipeline(pipeline, name, &detector->pipeline, error));
    CP_TRY(cp_loader_open(detector->dataset, detector->pipeline, &options, &detector->loader, error));
    const cp_memory_plan *plan = cp_loader_plan(detector->loader);
    cd_test_settings *test = &detector->test;
    if (!test->candidates)
        test->candidates = CP_MAX(1000, 10 * test->max_detections);
    detector->shape = cd_padded_shape(1, plan->max_height, plan->max_width);
    detector->label_of_class = cp_alloc((size_t)detector->card->class_count, sizeof(int));
    detector->found = cp_alloc((size_t)test->max_detections, sizeof(cd_found));
    if (!detector->label_of_class || !detector->found)
        return cp_fail_memory(error, "detections");
    cd_match_classes(detector->card, detector->dataset, detector->label_of_class);
    detector->bytes = plan->planned_bytes - plan->process_bytes +
                      (size_t)test->max_detections * sizeof(cd_found) + 4 * CP_MIB;
    return CP_OK;
}

void cd_detector_free(cd_detector *detector)
{
    cp_loader_close(detector->loader);
    cp_pipeline_free(detector->pipeline);
    free(detector->label_of_class);
    free(detector->found);
    free(detector->rle.lengths);
}

cp_status cd_detector_require_classes(const cd_detector *detector, cp_error *error)
{
    const cp_dataset *dataset = detector->dataset;
    for (size_t i = 0, last_known = SIZE_MAX; i < dataset->instance_count + dataset->crowd_count; i++) {
        size_t label = dataset->annotations[dataset->grouped[i]].label;
        for (int k = 0; last_known != label && k < detector->card->class_count; k++)
            if (detector->label_of_class[k] == (int)label)
                last_known = label;
        if (last_known != label)
            return cp_fail(
                error, CP_ERROR_DATA,
                "%s: its class \"%s\" is not among the model's %d; use the classes that it is trained on",
                dataset->path.text, cp_dataset_class_name(dataset, label), detector->card->class_count);
    }
    return CP_OK;
}

typedef struct {
    cd_detector *detector;
    cd_engine *engine;
    const cd_sink *sinks;
    size_t sink_count;
} pass;

static cp_status deliver(const pass *p, const cp_image *image, const cd_head *head, cp_map to_image,
                         cd_found found, cp_error *error)
{
    cd_detector *detector = p->detector;
    int width = image->info.width, height = image->info.height;
    cp_box box = cp_map_box(to_image, (cp_box){found.box[0], found.box[1], found.box[2], found.box[3]});
    box = cp_box_clip(box, (cp_box){0, 0, width, height});
    if (cp_box_empty(box)) /* it lay on the padding */
        return CP_OK;
    double level = detector->test.mask_threshold;
    cp_map cells = cp_map_then((cp_map){{CD_FINEST_STRIDE, 0}, {CD_FINEST_STRIDE, 0}}, to_image);
    cd_mask_frame frame = {width, height, cells, cp_map_inverse(cells).x, (float)log(level / (1 - level))};
    cp_rle_begin(&detector->rle);
    p->engine->backend->mask(p->engine->device, head, found.prior, &frame, &detector->rle);
    CP_TRY(p->engine->backend->wait(p->engine->device, NULL, error));
    cp_rle_end(&detector->rle, (int64_t)width * height);
    if (detector->rle.failed)
        return cp_fail_memory(error, "a mask");
    cd_detection detection = {cp_dataset_text(detector->dataset, image->id),
                              cp_dataset_text(detector->dataset, image->path),
                              width,
                              height,
                              {(float)box.x1, (float)box.y1, (float)box.x2, (float)box.y2},
                              found.score,
                              found.label,
                              detector->card->classes[found.label].name,
                              detector->rle.lengths,
                              detector->rle.count};
    for (const cd_sink *sink = p->sinks; sink < p->sinks + p->sink_count; sink++)
        if (sink->detection)
            CP_TRY(sink->detection(sink->context, image, &detection, &detector->rle, error));
    return CP_OK;
}

static cp_status detect_image(const pass *p, const cp_batch *batch, cp_error *error)
{
    cd_detector *detector = p->detector;
    const cd_test_settings *test = &detector->test;
    const cp_image *image = &detector->dataset->images[batch->image_index[0]];
    cd_head head;
    CP_TRY(cd_engine_predict(p->engine, batch, &detector->card->normalization, &head, error));
    cd_detect_options options = {(float)test->score_threshold,
                                 (float)test->iou_threshold,
                                 test->suppression,
                                 test->candidates,
                                 test->max_detections,
                                 batch->width,
                                 batch->height};
    int count = p->engine->backend->detect(p->engine->device, &head, &options, detector->found);
    for (const cd_sink *sink = p->sinks; sink < p->sinks + p->sink_count; sink++)
        if (sink->begin_image)
            CP_TRY(sink->begin_image(sink->context, image, error));
    const float *back = batch->to_source;
    for (int i = 0; i < count; i++)
        CP_TRY(deliver(p, image, &head, (cp_map){{back[0], back[2]}, {back[4], back[5]}}, detector->found[i],
                       error));
    CP_TRY(p->engine->backend->wait(p->engine->device, NULL, error));
    for (const cd_sink *sink = p->sinks; sink < p->sinks + p->sink_count; sink++)
        if (sink->end_image)
            CP_TRY(sink->end_image(sink->context, image, error));
    return CP_OK;
}

cp_status cd_detector_run(cd_detector *detector, cd_engine *engine, const cd_sink *sinks, size_t sink_count,
                          cp_error *error)
{
    const pass p = {detector, engine, sinks, sink_count};
    const cd_team team = team_of(detector);
    size_t images = cp_dataset_image_count(detector->dataset);
    cp_loader_seek(detector->loader, 0, 0);
    for (size_t first = 0; first < images; first += (size_t)team.size) {
        const cp_batch *batch;
        uint64_t replaced = cp_loader_counts(detector->loader)->replaced;
        CP_TRY(cp_loader_next(detector->loader, &batch, error));
        /* An image that stands in for an unreadable one, or fills the last round, has its own turn. */
        bool own =
            cp_loader_counts(detector->loader)->replaced == replaced && first + (size_t)team.rank < images;
        cp_status status = own ? detect_image(&p, batch, error) : CP_OK;
        cp_loader_release(detector->loader, batch);
        CP_TRY(status);
        for (const cd_sink *sink = sinks; sink < sinks + sink_count; sink++)
            if (sink->end_round)
                CP_TRY(sink->end_round(sink->context, error));
        status = cp_progress_report(&detector->events->progress, "predicting",
                                    CP_MIN(first + (size_t)team.size, images), images, error);
        if (cd_team_largest(&team, status != CP_OK))
            return status != CP_OK ? status : cp_fail(error, CP_STOPPED, "stopped by another rank");
    }
    return CP_OK;
}

/* ---- Scoring ---- */

typedef struct {
    const cd_detector *detector;
    cp_evaluator evaluator;
    cp_objects objects, received; /* of one image each */
    uint32_t image;               /* of `objects`, once they are complete; else CP_NO_NAME */
} scoring;

static cp_status collect(void *context, const cp_image *image, const cd_detection *detection,
                         const cp_rle *mask, cp_error *error)
{
    (void)image;
    scoring *s = context;
    int label = s->detector->label_of_class[detection->label];
    uint32_t category = label == CD_NONE
                            ? CP_NO_NAME
                            : cp_name_find(&s->evaluator.truth->category_ids,
                                           cp_dataset_class_id(s->detector->dataset, (size_t)label));
    if (category == CP_NO_NAME)
        return CP_OK;
    const float *box = detection->box;
    cp_objects_add(&s->objects, (cp_object){.category = category,
                                            .box = {box[0], box[1], box[2] - box[0], box[3] - box[1]},
                                            .score = detection->score,
                                            .shape_kind = CP_SHAPE_RUNS,
                                            .has_box = true});
    cp_code_write_runs(&s->objects.shapes, (uint32_t)detection->height, (uint32_t)detection->width,
                       mask->lengths, mask->count);
    return s->objects.shapes.failed ? cp_fail_memory(error, "detections") : CP_OK;
}

static cp_status end_image(void *context, const cp_image *image, cp_error *error)
{
    (void)error;
    scoring *s = context;
    s->image = cp_name_find(&s->evaluator.truth->image_ids, cp_dataset_text(s->detector->dataset, image->id));
    return CP_OK;
}

/* Sends one rank's detections to the others, which take them into `objects`. */
static cp_status pass_round(const cd_team *team, int from, uint32_t *image, cp_objects *objects,
                            cp_error *error)
{
    uint64_t sizes[] = {*image, objects->count, objects->shapes.length};
    team->mpi->broadcast(from, sizes, sizeof sizes);
    if (from != team->rank) {
        cp_buffer_cut(&objects->shapes, 0);
        if (!CP_GROW(objects->items, objects->capacity, sizes[1] + 1) ||
            !cp_buffer_reserve(&objects->shapes, sizes[2]))
            return cp_fail_memory(error, "detections");
        cp_buffer_cut(&objects->shapes, sizes[2]);
    }
    *image = (uint32_t)sizes[0];
    objects->count = sizes[1];
    team->mpi->broadcast(from, objects->items, objects->count * sizeof *objects->items);
    team->mpi->broadcast(from, objects->shapes.data, sizes[2]);
    return CP_OK;
}

/* Matching costs little beside predicting, so every rank matches all, and has the same scores. */
static cp_status match(void *context, cp_error *error)
{
    scoring *s = context;
    cd_team team = team_of(s->detector);
    for (int rank = 0; rank < team.size; rank++) {
        cp_objects *objects = rank == team.rank ? &s->objects : &s->received;
        uint32_t image = s->image;
        if (team.mpi)
            CP_TRY(pass_round(&team, rank, &image, objects, error));
        if (image != CP_NO_NAME)
            CP_TRY(cp_evaluator_add(&s->evaluator, image, objects, 0, objects->count, error));
    }
    s->image = CP_NO_NAME;
    s->objects.count = 0;
    cp_buffer_cut(&s->objects.shapes, 0);
    return CP_OK;
}

size_t cd_scoring_bytes(const cd_detector *detector, const cp_truth *truth)
{
    size_t detections = (size_t)detector->test.max_detections, widest = 0;
    for (size_t i = 0; i < detector->dataset->usable_count; i++)
        widest = CP_MAX(widest, (size_t)detector->dataset->images[detector->dataset->usable[i]].info.width);
    size_t held = team_of(detector).mpi ? 2 * detections : detections;
    /* One image's masks, at a run or two in every column, which only an untrained model comes near. */
    return cp_evaluator_bytes(truth, detections) + (held + truth->most_instances) * (256 + 16 * widest);
}

cp_status cd_detector_score(cd_detector *detector, cd_engine *engine, const cd_sink *sinks, size_t sink_count,
                            const cp_truth *truth, const cp_listener *listener, cd_scores *scores,
                            cp_error *error)
{
    scoring s = {.detector = detector, .image = CP_NO_NAME};
    cd_sink all[1 + CD_MAX_SINKS] = {
        {.detection = collect, .end_image = end_image, .context = &s, .end_round = match}};
    for (size_t i = 0; i < sink_count; i++)
        all[1 + i] = sinks[i];
    cp_scores figures;
    cp_status status =
        cp_evaluator_init(&s.evaluator, truth, (size_t)detector->test.max_detections, listener, error);
    if (status == CP_OK)
        status = cd_detector_run(detector, engine, all, 1 + sink_count, error);
    if (status == CP_OK)
        status = cp_evaluator_finish(&s.evaluator, engine->capacity.threads, &figures, error);
    if (status == CP_OK) {
        memcpy(scores->bbox, figures.figures[CP_BOXES], sizeof scores->bbox);
        memcpy(scores->segm, figures.figures[CP_MASKS], sizeof scores->segm);
        scores->max_detections = detector->test.max_detections;
    }
    cp_evaluator_free(&s.evaluator);
    cp_objects_free(&s.objects);
    cp_objects_free(&s.received);
    return status;
}
