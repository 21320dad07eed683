#include "model/predict/scoring.h"

#include <stdlib.h>

#include "base/memory.h"

typedef struct {
    const cd_predictor *predictor;
    cp_evaluator *evaluator;
    cp_objects objects, received; /* of one image each */
    uint32_t image;               /* of `objects`, once they are complete; else CP_NO_NAME */
} scoring;

/* The truth's category for a label of the dataset; CP_NO_NAME if it has none. */
static uint32_t category_of_label(const cd_predictor *predictor, const cp_truth *truth, int label)
{
    if (label == CD_NONE)
        return CP_NO_NAME;
    return cp_name_find(&truth->category_ids, cp_dataset_class_id(predictor->dataset, (size_t)label));
}

/* For each category of the truth: the one that the model reports its objects under, or CP_NO_NAME. */
static void match_categories(const cd_predictor *predictor, const cp_truth *truth, uint32_t *reported_as)
{
    const cd_metadata *metadata = predictor->metadata;
    for (size_t category = 0; category < truth->category_ids.count; category++)
        reported_as[category] = CP_NO_NAME;
    for (int label = 0; metadata->named && label < (int)predictor->dataset->category_count; label++) {
        int own = cd_class_of_label(metadata, predictor->dataset, (size_t)label);
        uint32_t category = category_of_label(predictor, truth, label);
        if (own != CD_NONE && category != CP_NO_NAME)
            reported_as[category] = category_of_label(predictor, truth, predictor->label_of_class[own]);
    }
    for (int own = 0; own < metadata->class_count; own++) {
        uint32_t category = category_of_label(predictor, truth, predictor->label_of_class[own]);
        if (category != CP_NO_NAME)
            reported_as[category] = category;
    }
}

static cp_status report_other_classes(const cd_predictor *predictor, const cp_truth *truth,
                                      const uint32_t *reported_as, cp_error *error)
{
    const cp_dataset *dataset = predictor->dataset;
    size_t annotations = dataset->instance_count + dataset->crowd_count;
    size_t others = 0;
    const char *example = NULL;
    for (size_t i = 0; i < annotations; i++) {
        uint32_t label = dataset->annotations[dataset->grouped[i]].label;
        uint32_t category = category_of_label(predictor, truth, (int)label);
        if (category == CP_NO_NAME || reported_as[category] != CP_NO_NAME)
            continue;
        others++;
        example = example ? example : cp_dataset_class_name(dataset, label);
    }
    if (others && (!predictor->metadata->chosen_classes || others == annotations))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: its class \"%s\" is not among the model's classes; use those of its training, "
                       "which had %d, such as \"%s\"",
                       dataset->path.text, example, predictor->metadata->class_count,
                       predictor->metadata->classes[0].name);
    if (others)
        cd_note(
            predictor->events,
            "%s: %zu annotations are not scored, since the model's classes leave out theirs, such as \"%s\"",
            dataset->path.text, others, example);
    return CP_OK;
}

cp_status cd_fit_truth_to_classes(const cd_predictor *predictor, cp_truth *truth, cp_error *error)
{
    uint32_t *reported_as = cp_alloc(truth->category_ids.count, sizeof *reported_as);
    if (!reported_as)
        return cp_fail_memory(error, "the classes");
    match_categories(predictor, truth, reported_as);
    cp_status status = report_other_classes(predictor, truth, reported_as, error);
    for (size_t i = 0; i < truth->objects.count; i++) {
        cp_object *object = &truth->objects.items[i];
        if (reported_as[object->category] != CP_NO_NAME)
            object->category = reported_as[object->category];
        else if (predictor->metadata->chosen_classes)
            object->crowd = true; /* COCOeval leaves a category with nothing but crowds out of its means */
    }
    free(reported_as);
    return status;
}

static cp_status collect(void *context, const cp_image *image, const cd_detection *detection,
                         const cp_rle *mask, cp_error *error)
{
    (void)image;
    scoring *s = context;
    int label = s->predictor->label_of_class[detection->label];
    uint32_t category = category_of_label(s->predictor, s->evaluator->truth, label);
    if (category == CP_NO_NAME)
        return CP_OK;
    if (!detection->runs) /* the mask is then only the box, filled */
        mask = NULL;
    const float *box = detection->box;
    cp_object object = {.category = category,
                        .box = {box[0], box[1], box[2] - box[0], box[3] - box[1]},
                        .score = detection->score,
                        .shape_kind = mask ? CP_SHAPE_RUNS : CP_SHAPE_NONE,
                        .has_box = true,
                        .has_rbox = detection->rbox != NULL};
    if (detection->rbox)
        memcpy(object.rbox, detection->rbox, sizeof object.rbox);
    cp_objects_add(&s->objects, object);
    if (mask)
        cp_code_write_runs(&s->objects.shapes, (uint32_t)detection->height, (uint32_t)detection->width,
                           mask->lengths, mask->count);
    return s->objects.shapes.failed ? cp_fail_memory(error, "detections") : CP_OK;
}

static cp_status end_image(void *context, const cp_image *image, cp_error *error)
{
    (void)error;
    scoring *s = context;
    s->image =
        cp_name_find(&s->evaluator->truth->image_ids, cp_dataset_text(s->predictor->dataset, image->id));
    return CP_OK;
}

/* Sends one rank's detections to the others, which take them into `objects`. */
static cp_status pass_round(const cd_ranks *world, int from, uint32_t *image, cp_objects *objects,
                            cp_error *error)
{
    uint64_t sizes[] = {*image, objects->count, objects->shapes.length};
    world->mpi->broadcast(from, sizes, sizeof sizes);
    if (from != world->rank) {
        cp_buffer_cut(&objects->shapes, 0);
        if (!CP_GROW(objects->items, objects->capacity, sizes[1] + 1) ||
            !cp_buffer_reserve(&objects->shapes, sizes[2]))
            return cp_fail_memory(error, "detections");
        cp_buffer_cut(&objects->shapes, sizes[2]);
    }
    *image = (uint32_t)sizes[0];
    objects->count = sizes[1];
    world->mpi->broadcast(from, objects->items, objects->count * sizeof *objects->items);
    world->mpi->broadcast(from, objects->shapes.data, sizes[2]);
    return CP_OK;
}

/* Matching costs little beside predicting, so every rank matches all, and has the same scores. */
static cp_status match(void *context, cp_error *error)
{
    scoring *s = context;
    cd_ranks world = cd_predictor_ranks(s->predictor);
    for (int rank = 0; rank < world.size; rank++) {
        cp_objects *objects = rank == world.rank ? &s->objects : &s->received;
        uint32_t image = s->image;
        if (world.mpi)
            CP_TRY(pass_round(&world, rank, &image, objects, error));
        if (image != CP_NO_NAME)
            CP_TRY(cp_evaluator_add(s->evaluator, image, objects, 0, objects->count, error));
    }
    s->image = CP_NO_NAME;
    s->objects.count = 0;
    cp_buffer_cut(&s->objects.shapes, 0);
    return CP_OK;
}

/* A slide's objects are far too many to be as wide as a tile each, so they count as four times the mean of
 * its labels. */
static size_t usual_mask_width(const cp_dataset *dataset, const cp_image *image)
{
    if (!image->slide_index)
        return (size_t)image->info.width;
    size_t sum = 0;
    for (uint32_t i = 0; i < image->count; i++)
        sum += (size_t)cp_rect_width(cp_annotation_reach(cp_image_annotation(dataset, image, i)));
    return 4 * sum / CP_MAX(image->count, 1);
}

size_t cd_scoring_bytes(const cd_predictor *predictor, const cp_truth *truth)
{
    size_t detections = (size_t)predictor->test.max_detections;
    size_t widest = 0;
    const cp_dataset *dataset = predictor->dataset;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        size_t width = usual_mask_width(dataset, &dataset->images[dataset->usable[i]]);
        widest = CP_MAX(widest, width);
    }
    if (predictor->tiled) /* then few masks are wider than a tile */
        widest = CP_MIN(widest, predictor->widest_tile);
    size_t held = cd_predictor_ranks(predictor).mpi ? 2 * detections : detections;
    /* One image's masks, at a run or two in every column, which only an untrained model comes near. */
    size_t masks = (held + truth->most_instances) * (256 + 16 * widest);
    bool rotated = cd_predicts_rotated(predictor);
    size_t fitter = rotated ? widest * CP_FITTER_COLUMN_BYTES : 0;
    return cp_evaluator_bytes(truth, detections, rotated) + masks + fitter;
}

cp_status cd_predictor_score(cd_predictor *predictor, cd_engine *engine, const cd_writer *writers,
                             size_t writer_count, cd_evaluation *evaluation, cp_error *error)
{
    scoring s = {.predictor = predictor, .evaluator = &evaluation->evaluator, .image = CP_NO_NAME};
    cd_writer all[1 + CD_MAX_WRITERS] = {
        {.detection = collect, .end_image = end_image, .context = &s, .end_round = match}};
    for (size_t i = 0; i < writer_count; i++)
        all[1 + i] = writers[i];
    cp_evaluation_settings settings = {.max_detections = (size_t)predictor->test.max_detections,
                                       .threshold_source = evaluation->threshold_source,
                                       .threshold = predictor->object_threshold,
                                       .boxes_only =
                                           !cd_predicts_masks(predictor->graph, predictor->metadata),
                                       .rotated = cd_predicts_rotated(predictor)};
    evaluation->images = predictor->dataset->usable_count;
    cp_status status =
        cp_evaluator_init(s.evaluator, evaluation->truth, settings, &predictor->events->listener, error);
    if (status == CP_OK)
        status = cd_predictor_run(predictor, engine, all, 1 + writer_count, error);
    if (status == CP_OK)
        status = cp_evaluator_finish(s.evaluator, engine->capacity.threads, &evaluation->scores, error);
    cp_objects_free(&s.objects);
    cp_objects_free(&s.received);
    return status;
}

void cd_evaluation_free(cd_evaluation *evaluation)
{
    cp_evaluator_free(&evaluation->evaluator);
    cp_scores_free(&evaluation->scores);
}

cd_scores cd_scores_of(const cd_evaluation *evaluation)
{
    cd_scores scores = {.max_detections = (int)evaluation->evaluator.settings.max_detections,
                        .details = &evaluation->scores.details,
                        .images = evaluation->images,
                        .all_images = evaluation->images};
    memcpy(scores.bbox, evaluation->scores.figures[CP_BOXES], sizeof scores.bbox);
    memcpy(scores.segm, evaluation->scores.figures[CP_MASKS], sizeof scores.segm);
    return scores;
}

cp_status cd_predictor_report_scores(cd_predictor *predictor, cd_engine *engine, const cd_writer *writers,
                                     size_t writer_count, const cp_truth *truth, bool threshold_given,
                                     cp_error *error)
{
    cd_evaluation evaluation = {.truth = truth};
    if (threshold_given)
        evaluation.threshold_source = CP_THRESHOLD_GIVEN;
    else if (predictor->metadata->operating_threshold > 0)
        evaluation.threshold_source = CP_THRESHOLD_OF_WEIGHTS;
    cp_status status = cd_predictor_score(predictor, engine, writers, writer_count, &evaluation, error);
    if (status == CP_OK) {
        cd_scores scores = cd_scores_of(&evaluation);
        cd_emit(predictor->events, (cd_event){.kind = CD_EVENT_SCORES, .scores = &scores});
    }
    cd_evaluation_free(&evaluation);
    return status;
}
