/* Scores a detector against the labels, one image at a time. */
#include "model/detector.h"

#include "base/memory.h"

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
    cd_team team = cd_detector_team(s->detector);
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
    if (detector->tiled) /* then few masks are wider than a tile */
        widest = CP_MIN(widest, detector->widest_tile);
    size_t held = cd_detector_team(detector).mpi ? 2 * detections : detections;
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
