#include "model/train/sample_tiles.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/predict/predictor.h"

enum { LARGE_IN_STRIDES = 4 };
#define CONFIDENT_SCORE 0.3F
#define WHOLE_ENOUGH 0.9 /* the share of its box that a tile must show of an object */

/* ---- Choosing them ---- */

/* The reader is turned to the annotation's image. */
static cp_box scaled_box(const cd_sample_tiles *sample, const cp_annotation *annotation)
{
    return cp_map_box(cp_map_inverse(sample->reader.to_image), cp_annotation_box(annotation));
}

typedef struct {
    size_t all, large[CD_MAX_LEVELS];
} object_counts;

static cp_status count_large_objects(cd_sample_tiles *sample, object_counts *classes, cp_error *error)
{
    const cp_dataset *dataset = sample->dataset;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        CP_TRY(cd_tile_reader_seek(&sample->reader, image, error));
        for (uint32_t k = 0; k < image->count; k++) {
            const cp_annotation *annotation = cp_image_annotation(dataset, image, k);
            if (annotation->crowd)
                continue;
            cp_box box = scaled_box(sample, annotation);
            double side = fmax(box.x2 - box.x1, box.y2 - box.y1);
            object_counts *own = &classes[annotation->label];
            own->all++;
            for (int level = 0; level < sample->graph->level_count; level++)
                own->large[level] += side > LARGE_IN_STRIDES * sample->graph->levels[level].stride;
        }
    }
    return CP_OK;
}

/* By class, since a rare one may need a level that all the others leave idle. */
static cp_status find_large_shares(cd_sample_tiles *sample, cp_error *error)
{
    size_t count = sample->dataset->category_count;
    object_counts *classes = cp_alloc(count, sizeof *classes);
    if (!classes)
        return cp_fail_memory(error, "the self-check");
    cp_status status = count_large_objects(sample, classes, error);
    for (const object_counts *own = classes; own < classes + count; own++) {
        for (int level = 0; own->all && level < sample->graph->level_count; level++) {
            double share = (double)own->large[level] / (double)own->all;
            sample->large_share[level] = fmax(sample->large_share[level], share);
        }
    }
    free(classes);
    return status;
}

static bool has_tile(const cd_sample_tiles *sample, cd_sample_tile tile)
{
    for (const cd_sample_tile *other = sample->tiles; other < sample->tiles + sample->count; other++)
        if (other->image == tile.image && other->rect.x1 == tile.rect.x1 && other->rect.y1 == tile.rect.y1)
            return true;
    return false;
}

/* Whole, in the coordinates of the tile. */
static void add_rotated_box(cd_sample_tiles *sample, cd_sample_tile tile, const cp_annotation *annotation,
                            cp_object *object)
{
    cp_shape shape = cp_annotation_shape(sample->dataset, annotation);
    if (!cp_fit_rectangle(&sample->fitter, shape, cp_annotation_box(annotation), object->rbox))
        sample->truth.objects.shapes.failed = true;
    cp_map to_sample = cp_map_inverse(sample->reader.to_image);
    cp_map_rotated_box(cp_map_then(to_sample, cp_map_shift(-tile.rect.x1, -tile.rect.y1)), object->rbox);
    object->has_rbox = true;
}

/* An object that the tile cuts becomes a crowd, so that finding it or not makes no difference. */
static void add_labels(cd_sample_tiles *sample, cd_sample_tile tile)
{
    cp_truth *truth = &sample->truth;
    size_t first = truth->objects.count;
    for (uint32_t k = 0; k < tile.image->count; k++) {
        const cp_annotation *annotation = cp_image_annotation(sample->dataset, tile.image, k);
        cp_box whole = scaled_box(sample, annotation);
        cp_box shown = cp_box_clip(whole, cp_box_of_rect(tile.rect));
        if (cp_box_empty(shown))
            continue;
        cp_object object = {.image = (uint32_t)sample->count,
                            .category = annotation->label,
                            .box = {shown.x1 - tile.rect.x1, shown.y1 - tile.rect.y1, shown.x2 - shown.x1,
                                    shown.y2 - shown.y1},
                            .area = cp_box_area(shown),
                            .has_box = true,
                            .crowd =
                                annotation->crowd || cp_box_area(shown) < WHOLE_ENOUGH * cp_box_area(whole)};
        if (sample->graph->rotated)
            add_rotated_box(sample, tile, annotation, &object);
        cp_objects_add(&truth->objects, object);
    }
    truth->objects.image_starts[sample->count + 1] = truth->objects.count;
    truth->most_instances = CP_MAX(truth->most_instances, truth->objects.count - first);
    truth->images[sample->count] = (cp_truth_image){.width = cp_rect_width(tile.rect),
                                                    .height = cp_rect_height(tile.rect),
                                                    .order = (uint32_t)sample->count};
}

static cp_status add_tile_around(cd_sample_tiles *sample, const cp_annotation *annotation, cp_error *error)
{
    const cp_image *image = &sample->dataset->images[annotation->image];
    CP_TRY(cd_tile_reader_seek(&sample->reader, image, error));
    cd_tile_grid grid = cd_grid_of_image(&sample->reader, &sample->test);
    cp_box box = scaled_box(sample, annotation);
    int owner = 0;
    while (owner + 1 < cd_tile_count(&grid) && !cd_tile_owns(&grid, owner, box))
        owner++;
    cd_sample_tile tile = {.image = image, .rect = cd_tile_rect(&grid, owner)};
    if (has_tile(sample, tile))
        return CP_OK;
    add_labels(sample, tile);
    sample->tiles[sample->count++] = tile;
    sample->shape = cd_padded_shape(1, CP_MAX(sample->shape.height, grid.y.side),
                                    CP_MAX(sample->shape.width, grid.x.side));
    return CP_OK;
}

/* Around objects at even steps through the dataset, so that no tile is empty. */
static cp_status choose_tiles(cd_sample_tiles *sample, cp_error *error)
{
    const cp_dataset *dataset = sample->dataset;
    size_t seen = 0, taken = 0;
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        const cp_annotation *annotation = &dataset->annotations[dataset->grouped[i]];
        if (annotation->crowd)
            continue;
        size_t next = (2 * taken + 1) * dataset->instance_count / ((size_t)2 * CD_MOST_SAMPLE_TILES);
        if (seen++ < next || taken == CD_MOST_SAMPLE_TILES)
            continue;
        CP_TRY(add_tile_around(sample, annotation, error));
        taken++;
    }
    return CP_OK;
}

static bool add_numbered_ids(cp_name_table *ids, int count)
{
    for (int i = 0; i < count; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", i);
        if (cp_name_add(ids, id) == CP_NO_NAME)
            return false;
    }
    return true;
}

cp_status cd_sample_tiles_open(cd_sample_tiles *sample, const char *name, cp_error *error)
{
    const cd_metadata *metadata = sample->metadata;
    cd_test_settings *test = &sample->test;
    cp_truth *truth = &sample->truth;
    *test = metadata->test;
    CP_TRY(cd_resolve_tile_size(metadata, test, error));
    sample->reader = (cd_tile_reader){.dataset = sample->dataset,
                                      .order = metadata->order,
                                      .window = {test->tile_size, test->tile_size},
                                      .windows_across = 1};
    CP_TRY(cd_tile_reader_open(&sample->reader, metadata->test_pipeline, name, error));
    truth->images = cp_alloc(CD_MOST_SAMPLE_TILES, sizeof *truth->images);
    truth->objects.image_starts = cp_alloc(CD_MOST_SAMPLE_TILES + 1, sizeof *truth->objects.image_starts);
    truth->categories = cp_alloc((size_t)metadata->class_count, sizeof *truth->categories);
    uint32_t no_name = cp_name_add(&truth->texts, ""); /* number 0, so that of every category */
    if (!truth->images || !truth->objects.image_starts || !truth->categories || no_name == CP_NO_NAME)
        return cp_fail_memory(error, "the self-check");
    CP_TRY(find_large_shares(sample, error));
    CP_TRY(choose_tiles(sample, error));
    if ((int64_t)sample->shape.height * sample->shape.width > INT32_MAX)
        return cp_fail(error, CP_ERROR_MEMORY, "%s: %dx%d is over 2^31 pixels; set test.tile_size", name,
                       sample->shape.width, sample->shape.height);

    test->max_detections = cd_detection_cap_for(truth->most_instances);
    test->candidates =
        cd_candidates_for(sample->graph, test, test->max_detections, sample->shape, metadata->class_count);
    sample->found = cp_alloc((size_t)test->max_detections, sizeof *sample->found);
    if (!sample->found || truth->objects.shapes.failed ||
        !add_numbered_ids(&truth->image_ids, sample->count) ||
        !add_numbered_ids(&truth->category_ids, metadata->class_count))
        return cp_fail_memory(error, "the self-check");
    size_t per_detection = sizeof(cd_scored_box) + 4 * sizeof(cp_object); /* with the matcher's own lists */
    sample->bytes = sample->reader.bytes +
                    cp_evaluator_bytes(truth, (size_t)test->max_detections, sample->graph->rotated) +
                    (size_t)test->max_detections * per_detection +
                    truth->objects.capacity * sizeof(cp_object);
    return CP_OK;
}

void cd_sample_tiles_free(cd_sample_tiles *sample)
{
    cd_tile_reader_free(&sample->reader);
    cp_truth_free(&sample->truth);
    cp_rectangle_fitter_free(&sample->fitter);
    free(sample->found);
}

/* ---- Scoring ---- */

bool cd_read_sample_tile(cd_sample_tiles *sample, int number)
{
    const cd_sample_tile *tile = &sample->tiles[number];
    cp_error unreadable;
    bool shown = cd_tile_reader_seek(&sample->reader, tile->image, &unreadable) == CP_OK &&
                 cd_tile_reader_read(&sample->reader, tile->rect, &unreadable) == CP_OK;
    return !cd_all_reduce_max(sample->world, !shown);
}

/* Of the tile that is being shown. */
static cp_status detect(cd_sample_tiles *sample, cd_engine *engine, cp_objects *detections,
                        cd_tile_scores *scores, cp_error *error)
{
    cd_tile_detections seen = {.engine = engine, .test = &sample->test, .found = sample->found};
    CP_TRY(cd_detect_in_tile(&seen, &sample->reader.batch, &sample->metadata->normalization,
                             sample->test.max_detections, error));
    detections->count = 0;
    for (const cd_scored_box *found = seen.found; found < seen.found + seen.count; found++) {
        cp_box box = cd_box_of(found);
        cp_object object = {.category = (uint32_t)found->label,
                            .box = {box.x1, box.y1, (float)(box.x2 - box.x1), (float)(box.y2 - box.y1)},
                            .score = found->score,
                            .has_box = true,
                            .has_rbox = sample->graph->rotated};
        cd_rotated_box_of(found, object.rbox);
        cp_objects_add(detections, object);
        scores->confident[found->level] += found->score >= CONFIDENT_SCORE;
    }
    return detections->shapes.failed ? cp_fail_memory(error, "detections") : CP_OK;
}

static cp_status evaluate(cd_sample_tiles *sample, cd_engine *engine, cp_evaluator *evaluator,
                          cp_objects *detections, cd_tile_scores *scores, cp_error *error)
{
    cp_evaluation_settings settings = {.max_detections = (size_t)sample->test.max_detections,
                                       .rotated = sample->graph->rotated};
    CP_TRY(cp_evaluator_init(evaluator, &sample->truth, settings, &(cp_listener){0}, error));
    for (int number = 0; number < sample->count; number++) {
        if (!cd_read_sample_tile(sample, number))
            continue;
        CP_TRY(detect(sample, engine, detections, scores, error));
        CP_TRY(cp_evaluator_add(evaluator, (uint32_t)number, detections, 0, detections->count, error));
    }
    cp_scores figures;
    cp_status status = cp_evaluator_finish(evaluator, 1, &figures, error);
    scores->box_ap = figures.figures[CP_BOXES][0];
    scores->counting = figures.details.counting;
    cp_scores_free(&figures);
    return status;
}

cp_status cd_score_sample_tiles(cd_sample_tiles *sample, cd_engine *engine, cd_tile_scores *scores,
                                cp_error *error)
{
    cp_evaluator evaluator = {0};
    cp_objects detections = {0};
    *scores = (cd_tile_scores){0};
    cp_status status = evaluate(sample, engine, &evaluator, &detections, scores, error);
    cp_evaluator_free(&evaluator);
    cp_objects_free(&detections);
    /* Ranks on different processors may round differently, and must all make the same choices. */
    if (status == CP_OK && sample->world->mpi)
        sample->world->mpi->broadcast(0, scores, sizeof *scores);
    return status;
}
