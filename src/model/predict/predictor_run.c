/* Runs a predictor: each image's tiles, their masks, and the calls to the writers. */
#include "base/cpu.h"
#include "model/predict/predictor.h"

enum { FEW_TILES = 9 }; /* an image with more reports its progress tile by tile */

typedef struct {
    cd_predictor *predictor;
    cd_engine *engine;
    const cd_writer *writers;
    size_t writer_count;
    size_t usable;
    const cp_image *image;
    cd_tile_grid grid;
    int cap;
    float *capped_at; /* the highest score at which the cap has ended a list; negative if it has not */
} pass;

static cp_box box_in_image(const pass *p, cp_box box)
{
    return cp_box_clip(cp_map_box(p->predictor->reader.to_image, box),
                       cp_box_of_rect(cp_image_canvas(p->image)));
}

static bool wants_objects(const pass *p)
{
    for (const cd_writer *writer = p->writers; writer < p->writers + p->writer_count; writer++)
        if (writer->objects)
            return true;
    return false;
}

static cp_status offer_object(const pass *p, const cd_detection *detection, const cp_rle *mask,
                              cp_error *error)
{
    cd_predictor *predictor = p->predictor;
    if (!wants_objects(p) || detection->score < predictor->object_threshold)
        return CP_OK;
    const float *box = detection->box;
    cp_found_object object = {.box = {box[0], box[1], box[2], box[3]},
                              .score = detection->score,
                              .label = detection->label,
                              .rotated = detection->rbox != NULL};
    if (detection->rbox)
        memcpy(object.rbox, detection->rbox, sizeof object.rbox);
    return cp_object_set_offer(&predictor->objects, object, mask, error);
}

static cp_status fit_rectangle(const pass *p, const cp_rle *mask, cp_box box, float rbox[5], cp_error *error)
{
    cp_buffer *code = &p->predictor->mask_code;
    const cp_image_info *info = &p->image->info;
    cp_buffer_cut(code, 0);
    cp_code_write_runs(code, (uint32_t)info->height, (uint32_t)info->width, mask->lengths, mask->count);
    cp_shape shape = {.kind = CP_SHAPE_RUNS, .code = (const uint8_t *)code->data};
    if (code->failed || !cp_fit_rectangle(&p->predictor->fitter, shape, box, rbox))
        return cp_fail_memory(error, "a mask");
    return CP_OK;
}

static cp_status deliver(const pass *p, cd_tile_object object, const cp_rle *mask, cp_error *error)
{
    const cd_predictor *predictor = p->predictor;
    const cp_image *image = p->image;
    cp_box box = box_in_image(p, object.box);
    if (object.rotated) {
        cp_map_rotated_box(predictor->reader.to_image, object.rbox);
        box = cp_box_clip(cp_rotated_bounds(object.rbox), cp_box_of_rect(cp_image_canvas(image)));
    } else if (predictor->fits_rectangles) {
        CP_TRY(fit_rectangle(p, mask, box, object.rbox, error));
    }
    if (!cd_predicts_masks(predictor->graph, predictor->metadata))
        mask = NULL;
    cd_detection detection = {.image_id = cp_dataset_text(predictor->dataset, image->id),
                              .image_path = cp_dataset_text(predictor->dataset, image->path),
                              .width = image->info.width,
                              .height = image->info.height,
                              .box = {(float)box.x1, (float)box.y1, (float)box.x2, (float)box.y2},
                              .score = object.score,
                              .label = object.label,
                              .class_name = predictor->metadata->classes[object.label].name,
                              .runs = mask ? mask->lengths : NULL,
                              .run_count = mask ? mask->count : 0,
                              .rbox = cd_predicts_rotated(predictor) ? object.rbox : NULL};
    for (const cd_writer *writer = p->writers; writer < p->writers + p->writer_count; writer++)
        if (writer->detection)
            CP_TRY(writer->detection(writer->context, image, &detection, mask, error));
    return offer_object(p, &detection, mask, error);
}

static cd_tile_object object_of(const pass *p, const cd_scored_box *found, cp_map to_sample)
{
    cd_tile_object object = {.box = cp_map_box(to_sample, cd_box_of(found)),
                             .score = found->score,
                             .label = found->label,
                             .rotated = p->predictor->graph->rotated};
    if (object.rotated) {
        cd_rotated_box_of(found, object.rbox);
        cp_map_rotated_box(to_sample, object.rbox);
    }
    return object;
}

/* A detection with a low score may still be a piece of an object that another tile finds. */
static bool merge_needs(const pass *p, int tile, cd_tile_object object)
{
    const cd_predictor *predictor = p->predictor;
    bool unwanted = predictor->objects_only && object.score < predictor->object_threshold;
    if (unwanted && !cd_tile_shares(&p->grid, tile, object.box))
        return false;
    return cd_tile_merge_needs(&predictor->merge, tile, object);
}

/* A tile whose masks are being made. */
typedef struct {
    const pass *pass;
    int tile;
    cp_map to_sample;
    const cd_tile_detections *seen;
    int next;     /* of the detections, for the next requests */
    int done;     /* of them, as far as progress goes */
    double start; /* in seconds */
} tile_masks;

/* A large tile's masks can take minutes, so the caller gets chances to stop. Ranks have to finish their
 * round. */
static cp_status report_masks(const tile_masks *t, cp_error *error)
{
    const double quiet_seconds = 0.5;
    cd_predictor *predictor = t->pass->predictor;
    if (cd_predictor_ranks(predictor).mpi || cp_seconds() - t->start < quiet_seconds)
        return CP_OK;
    return cp_progress_report(&predictor->events->progress, "making masks", (size_t)t->done,
                              (size_t)t->seen->count, error);
}

static cp_status take_mask(void *context, int number, const cp_rle *mask, cp_error *error)
{
    tile_masks *t = context;
    const pass *p = t->pass;
    CP_TRY(report_masks(t, error));
    t->done++;
    cd_tile_object object = object_of(p, &p->predictor->requests[number].detection, t->to_sample);
    if (cd_tile_count(&p->grid) == 1)
        return deliver(p, object, mask, error);
    return cd_tile_merge_add(&p->predictor->merge, t->tile, object, mask, error);
}

/* Fills the requests with the next detections that need masks, and returns their number. */
static int request_masks(tile_masks *t)
{
    const pass *p = t->pass;
    cd_predictor *predictor = p->predictor;
    cp_map to_image = cp_map_then(t->to_sample, predictor->reader.to_image);
    bool alone = cd_tile_count(&p->grid) == 1;
    int room = alone ? CD_MOST_MASKS : (int)CP_MIN(cd_tile_merge_room(&predictor->merge), CD_MOST_MASKS);
    int count = 0;
    for (; t->next < t->seen->count && count < room; t->next++) {
        const cd_scored_box *found = &t->seen->found[t->next];
        cd_tile_object object = object_of(p, found, t->to_sample);
        bool on_padding = cp_box_empty(box_in_image(p, object.box));
        if (on_padding || (!alone && !merge_needs(p, t->tile, object)))
            t->done++;
        else
            predictor->requests[count++] =
                cd_request_mask(t->seen, found, to_image, cp_image_canvas(p->image));
    }
    return count;
}

static cp_status make_masks(const pass *p, int tile, const cd_tile_detections *seen, cp_error *error)
{
    cp_rect rect = cd_tile_rect(&p->grid, tile);
    tile_masks t = {.pass = p,
                    .tile = tile,
                    .to_sample = cp_map_shift(rect.x1, rect.y1),
                    .seen = seen,
                    .start = cp_seconds()};
    cd_mask_sink sink = {.take = take_mask, .context = &t, .rle = &p->predictor->rle};
    while (t.next < seen->count) {
        int count = request_masks(&t);
        CP_TRY(cd_decode_masks(seen, p->predictor->requests, count, sink, error));
    }
    return CP_OK;
}

/* The tile's pixels are in the reader's batch. */
static cp_status detect_in_tile(const pass *p, int tile, cp_error *error)
{
    cd_predictor *predictor = p->predictor;
    bool alone = cd_tile_count(&p->grid) == 1;
    cd_test_settings test = predictor->test;
    /* A detection must exceed score_threshold, but an object need only reach object_threshold. */
    if (predictor->objects_only && alone)
        test.score_threshold = fmax(test.score_threshold, predictor->object_threshold - 1e-6);
    cd_tile_detections seen = {.engine = p->engine,
                               .test = &test,
                               .found = predictor->found,
                               .boxes_only = predictor->metadata->boxes_only};
    CP_TRY(cd_detect_in_tile(&seen, &predictor->reader.batch, &predictor->metadata->normalization, p->cap,
                             error));
    if (seen.count == p->cap)
        *p->capped_at = fmaxf(*p->capped_at, seen.found[seen.count - 1].score);
    return make_masks(p, tile, &seen, error);
}

static cp_status deliver_joined(const pass *p, cp_error *error)
{
    for (int count = 1;; count++) {
        cd_tile_object object;
        const cp_rle *mask;
        CP_TRY(cd_tile_merge_next(&p->predictor->merge, &object, &mask, error));
        if (!mask)
            return CP_OK;
        if (count == p->cap)
            *p->capped_at = fmaxf(*p->capped_at, object.score);
        CP_TRY(deliver(p, object, mask, error));
    }
}

/* Damage in a TIFF shows only in the tiles that it touches, and costs only those. */
static cp_status detect_if_readable(const pass *p, int tile, cp_error *error)
{
    cd_predictor *predictor = p->predictor;
    cp_rect rect = cd_tile_rect(&p->grid, tile);
    cp_error failure;
    if (cd_tile_reader_read(&predictor->reader, rect, &failure) == CP_OK)
        return detect_in_tile(p, tile, error);
    if (predictor->strict || failure.status != CP_ERROR_DATA)
        return cp_fail(error, failure.status, "%s; replace the file", failure.message);
    cp_rect lost = cp_box_cover(box_in_image(p, cp_box_of_rect(rect)));
    if (!predictor->unreadable[p->usable])
        cd_warning(predictor->events,
                   "%s; its part from x %d, y %d to x %d, y %d has no detections, nor has any other damaged "
                   "part, until you replace the file",
                   failure.message, lost.x1, lost.y1, lost.x2, lost.y2);
    predictor->unreadable[p->usable] = true;
    return CP_OK;
}

static cp_status detect_in_tiles(const pass *p, cp_error *error)
{
    cd_predictor *predictor = p->predictor;
    int tiles = cd_tile_count(&p->grid);
    if (tiles == 1)
        return detect_if_readable(p, 0, error);
    cd_tile_merge_begin(&predictor->merge, p->grid, predictor->reader.to_image, cp_image_canvas(p->image),
                        (size_t)p->cap);
    for (int tile = 0; tile < tiles; tile++) {
        CP_TRY(detect_if_readable(p, tile, error));
        /* One image can take minutes. Ranks have to finish their round, so they stop only after it. */
        if (!cd_predictor_ranks(predictor).mpi && tiles > FEW_TILES)
            CP_TRY(cp_progress_report(&predictor->events->progress, "predicting tiles", (size_t)tile + 1,
                                      (size_t)tiles, error));
    }
    return deliver_joined(p, error);
}

static cp_status skip_image(cd_predictor *predictor, size_t usable, const cp_error *failure, cp_error *error)
{
    size_t images = predictor->dataset->usable_count;
    if (predictor->strict || images == 1)
        return cp_fail(error, failure->status, "%s; replace the file", failure->message);
    if (++predictor->failures > images / 2)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s; %zu of the %zu images have failed, so check the image folder", failure->message,
                       predictor->failures, images);
    if (!predictor->unreadable[usable])
        cd_warning(predictor->events, "%s; it has no detections until you replace the file",
                   failure->message);
    predictor->unreadable[usable] = true;
    return CP_OK;
}

static void count_capped(const pass *p)
{
    cd_capped_images *capped = &p->predictor->capped;
    if (*p->capped_at < 0)
        return;
    capped->images++;
    if (*p->capped_at < p->predictor->object_threshold)
        return;
    if (!capped->losing_objects) {
        capped->example = p->image;
        capped->cap = p->cap;
    }
    capped->losing_objects++;
}

static cp_status detect_image(pass p, size_t usable, cp_error *error)
{
    cd_predictor *predictor = p.predictor;
    p.usable = usable;
    p.image = &predictor->dataset->images[predictor->dataset->usable[usable]];
    CP_TRY(cd_tile_reader_seek(&predictor->reader, p.image, error));
    p.grid = cd_grid_of_image(&predictor->reader, &predictor->test);
    p.cap = cd_cap_of_image(predictor, p.image, &p.grid);
    cp_error failure;
    if (!cp_image_is_slide(&p.image->info) &&
        cd_tile_reader_read(&predictor->reader, cd_tile_rect(&p.grid, 0), &failure) != CP_OK)
        return skip_image(predictor, usable, &failure, error);
    cp_size size = {p.image->info.width, p.image->info.height};
    CP_TRY(cp_object_set_begin(&predictor->objects, size, (size_t)p.cap, error));
    float capped_at = -1;
    p.capped_at = &capped_at;
    CP_TRY(detect_in_tiles(&p, error));
    count_capped(&p);
    for (const cd_writer *writer = p.writers; writer < p.writers + p.writer_count; writer++)
        if (writer->objects)
            CP_TRY(writer->objects(writer->context, p.image, &predictor->objects, error));
    for (const cd_writer *writer = p.writers; writer < p.writers + p.writer_count; writer++)
        if (writer->end_image)
            CP_TRY(writer->end_image(writer->context, p.image, error));
    return CP_OK;
}

cp_status cd_predictor_run(cd_predictor *predictor, cd_engine *engine, const cd_writer *writers,
                           size_t writer_count, cp_error *error)
{
    const pass p = {
        .predictor = predictor, .engine = engine, .writers = writers, .writer_count = writer_count};
    const cd_ranks world = cd_predictor_ranks(predictor);
    size_t images = cp_dataset_image_count(predictor->dataset);
    predictor->failures = 0;
    predictor->capped = (cd_capped_images){0};
    for (size_t first = 0; first < images; first += (size_t)world.size) {
        if (first + (size_t)world.rank < images)
            CP_TRY(detect_image(p, first + (size_t)world.rank, error));
        for (const cd_writer *writer = writers; writer < writers + writer_count; writer++)
            if (writer->end_round)
                CP_TRY(writer->end_round(writer->context, error));
        cp_status status = cp_progress_report(&predictor->events->progress, "predicting",
                                              CP_MIN(first + (size_t)world.size, images), images, error);
        if (cd_all_reduce_max(&world, status != CP_OK))
            return status != CP_OK ? status : cp_fail(error, CP_STOPPED, "stopped by another rank");
    }
    return CP_OK;
}

void cd_report_capped_images(const cd_predictor *predictor)
{
    const cd_capped_images *capped = &predictor->capped;
    size_t images = predictor->dataset->usable_count;
    if (capped->losing_objects)
        cd_warning(predictor->events,
                   "%s: the cap of %d detections ended its list, so objects may be missing (%zu of %zu "
                   "images); raise --max-dets",
                   cp_dataset_text(predictor->dataset, capped->example->path), capped->cap,
                   capped->losing_objects, images);
    else if (capped->images)
        cd_note(predictor->events,
                "no object was lost to the cap on detections: %zu of %zu images reached it, but only at "
                "scores below the threshold",
                capped->images, images);
}
