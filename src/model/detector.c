#include "model/detector.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"

enum {
    WINDOWS_ACROSS = 8,
    FEW_TILES = 9,
    SMALLEST_TILE = 64,
    SMALLEST_USUAL_TILE = 512,
    MOST_DETECTIONS = 1000000
};

/* ---- Planning ---- */

int cd_tile_side_for_crops(int width, int height)
{
    return CP_MAX(2 * CP_MAX(width, height), SMALLEST_USUAL_TILE);
}

cp_status cd_settle_tiles(const cd_card *card, cd_test_settings *test, cp_error *error)
{
    int side = test->tile_size < 0 ? CP_MAX_SIDE
               : test->tile_size
                   ? CP_MAX(test->tile_size, SMALLEST_TILE)
                   : CP_MAX(CD_USUAL_LONGEST_SIDE, CP_MAX(card->input_width, card->input_height));
    test->tile_size = cp_divide_up(side, CD_LARGEST_STRIDE) * CD_LARGEST_STRIDE;
    if (!test->tile_overlap)
        test->tile_overlap = CP_MIN(CP_MAX(test->tile_size / 8, 96), test->tile_size / 3);
    if (test->tile_overlap > test->tile_size / 3)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "tiles of %d pixels can overlap by %d at most; use larger tiles or less overlap",
                       test->tile_size, test->tile_size / 3);
    return CP_OK;
}

cd_tile_grid cd_grid_of_view(const cd_viewer *viewer, const cd_test_settings *test)
{
    int side = test->tile_size, overlap = test->tile_overlap;
    return (cd_tile_grid){cd_cut_axis(viewer->unpadded.width, viewer->sample.width, side, overlap),
                          cd_cut_axis(viewer->unpadded.height, viewer->sample.height, side, overlap)};
}

int cd_candidates_for(const cd_test_settings *test, int detections, cd_shape tile, int classes)
{
    int64_t scores = (int64_t)(tile.height / CD_FINEST_STRIDE) * (tile.width / CD_FINEST_STRIDE) * classes;
    int asked = test->candidates ? test->candidates : CP_MAX(1000, 10 * detections);
    return (int)CP_MIN(asked, scores);
}

/* Weights that do not say what size of image their cap is meant for have it for each tile. */
static int cap_of(const cd_detector *detector, const cp_image *image, const cd_tile_grid *grid)
{
    const cd_test_settings *test = &detector->test;
    double times = !detector->cap_grows ? 1
                   : test->cap_pixels > 0
                       ? fmax((double)cp_rect_area(cp_image_canvas(image)) / test->cap_pixels, 1)
                       : cd_tile_count(grid);
    return (int)fmin(ceil(test->max_detections * times), MOST_DETECTIONS);
}

static cp_status survey_images(cd_detector *detector, cp_error *error)
{
    const cp_dataset *dataset = detector->dataset;
    cp_size tile = {0, 0};
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        CP_TRY(cd_viewer_turn_to(&detector->viewer, image, error));
        cd_tile_grid grid = cd_grid_of_view(&detector->viewer, &detector->test);
        double shrinking = detector->viewer.to_image.x.scale;
        tile = cp_size_larger(tile, (cp_size){grid.x.side, grid.y.side});
        detector->tiled |= cd_tile_count(&grid) > 1;
        detector->widest_tile = CP_MAX(detector->widest_tile, (size_t)ceil(grid.x.side * shrinking));
        detector->all_pixels += (double)cd_tile_count(&grid) * grid.x.side * grid.y.side;
        detector->most_shrinking = fmax(detector->most_shrinking, shrinking);
        detector->most_detections = CP_MAX(detector->most_detections, cap_of(detector, image, &grid));
    }
    detector->shape = cd_padded_shape(1, tile.height, tile.width);
    return CP_OK;
}

cp_status cd_detector_open(cd_detector *detector, const char *pipeline, const char *name, cp_error *error)
{
    cd_test_settings *test = &detector->test;
    CP_TRY(cd_settle_tiles(detector->card, test, error));
    detector->viewer = (cd_viewer){detector->dataset,
                                   detector->card->order,
                                   detector->exact,
                                   {test->tile_size, test->tile_size},
                                   .windows_across = WINDOWS_ACROSS};
    CP_TRY(cd_viewer_open(&detector->viewer, pipeline, name, error));
    CP_TRY(survey_images(detector, error));
    cd_shape shape = detector->shape;
    if ((int64_t)shape.height * shape.width > INT32_MAX)
        return cp_fail(error, CP_ERROR_MEMORY, "%dx%d is over 2^31 pixels; predict in tiles", shape.width,
                       shape.height);
    test->candidates = cd_candidates_for(test, detector->most_detections, shape, detector->card->class_count);
    size_t in_a_tile = (size_t)CP_MIN(detector->most_detections, CD_LEVELS * test->candidates);
    detector->label_of_class = cp_alloc((size_t)detector->card->class_count, sizeof(int));
    detector->found = cp_alloc(in_a_tile, sizeof(cd_found));
    detector->unreadable = cp_alloc(detector->dataset->usable_count, sizeof(bool));
    if (!detector->label_of_class || !detector->found || !detector->unreadable)
        return cp_fail_memory(error, "detections");
    cd_match_classes(detector->card, detector->dataset, detector->label_of_class);
    detector->bytes = detector->viewer.bytes + in_a_tile * sizeof(cd_found) + 4 * CP_MIB;
    if (!detector->tiled)
        return CP_OK;
    detector->bytes += cd_seams_bytes((size_t)detector->most_detections);
    return cd_seams_open(&detector->seams, (size_t)detector->most_detections, (float)test->iou_threshold,
                         error);
}

void cd_detector_free(cd_detector *detector)
{
    cd_viewer_free(&detector->viewer);
    cd_seams_free(&detector->seams);
    free(detector->label_of_class);
    free(detector->found);
    free(detector->unreadable);
    free(detector->rle.lengths);
}

/* ---- One image ---- */

typedef struct {
    cd_detector *detector;
    cd_engine *engine;
    const cd_sink *sinks;
    size_t sink_count;
    const cp_image *image;
    cd_tile_grid grid;
    int cap;
} pass;

static cp_box box_in_image(const pass *p, cp_box box)
{
    return cp_box_clip(cp_map_box(p->detector->viewer.to_image, box),
                       cp_box_of_rect(cp_image_canvas(p->image)));
}

static cp_status deliver(const pass *p, cd_object object, const cp_rle *mask, cp_error *error)
{
    const cd_detector *detector = p->detector;
    const cp_image *image = p->image;
    cp_box box = box_in_image(p, object.box);
    cd_detection detection = {cp_dataset_text(detector->dataset, image->id),
                              cp_dataset_text(detector->dataset, image->path),
                              image->info.width,
                              image->info.height,
                              {(float)box.x1, (float)box.y1, (float)box.x2, (float)box.y2},
                              object.score,
                              object.label,
                              detector->card->classes[object.label].name,
                              mask->lengths,
                              mask->count};
    for (const cd_sink *sink = p->sinks; sink < p->sinks + p->sink_count; sink++)
        if (sink->detection)
            CP_TRY(sink->detection(sink->context, image, &detection, mask, error));
    return CP_OK;
}

/* A large tile's masks can take minutes, so the caller gets chances to stop. Ranks have to finish their
 * round. */
static cp_status report_masks(const pass *p, double start, size_t done, size_t total, cp_error *error)
{
    const double quiet_seconds = 0.5;
    if (cd_detector_team(p->detector).mpi || cp_seconds() - start < quiet_seconds)
        return CP_OK;
    return cp_progress_report(&p->detector->events->progress, "making masks", done, total, error);
}

/* The viewer is showing it. */
static cp_status detect_in_tile(const pass *p, int tile, cp_error *error)
{
    cd_detector *detector = p->detector;
    cp_rect rect = cd_tile_rect(&p->grid, tile);
    cp_map to_sample = cp_map_shift(rect.x1, rect.y1);
    bool alone = cd_tile_count(&p->grid) == 1;
    cd_sighting seen = {p->engine, &detector->test, .found = detector->found};
    CP_TRY(cd_look_at(&seen, &detector->viewer.batch, &detector->card->normalization, p->cap, error));
    double start = cp_seconds();
    for (const cd_found *found = seen.found; found < seen.found + seen.count; found++) {
        CP_TRY(report_masks(p, start, (size_t)(found - seen.found), (size_t)seen.count, error));
        cd_object object = {cp_map_box(to_sample, cd_found_box(found)), found->score, found->label};
        bool on_padding = cp_box_empty(box_in_image(p, object.box));
        if (on_padding || (!alone && !cd_seams_needs(&detector->seams, tile, object)))
            continue;
        CP_TRY(cd_trace_mask(&seen, found, cp_map_then(to_sample, detector->viewer.to_image),
                             cp_image_canvas(p->image), &detector->rle, error));
        CP_TRY(alone ? deliver(p, object, &detector->rle, error)
                     : cd_seams_add(&detector->seams, tile, object, &detector->rle, error));
    }
    return CP_OK;
}

static cp_status deliver_joined(const pass *p, cp_error *error)
{
    for (;;) {
        cd_object object;
        const cp_rle *mask;
        CP_TRY(cd_seams_next(&p->detector->seams, &object, &mask, error));
        if (!mask)
            return CP_OK;
        CP_TRY(deliver(p, object, mask, error));
    }
}

/* The viewer is showing the first. */
static cp_status detect_in_tiles(const pass *p, cp_error *error)
{
    cd_detector *detector = p->detector;
    int tiles = cd_tile_count(&p->grid);
    if (tiles == 1)
        return detect_in_tile(p, 0, error);
    cd_seams_begin(&detector->seams, p->grid, detector->viewer.to_image, cp_image_canvas(p->image),
                   (size_t)p->cap);
    for (int tile = 0; tile < tiles; tile++) {
        CP_TRY(cd_viewer_show(&detector->viewer, cd_tile_rect(&p->grid, tile), error));
        CP_TRY(detect_in_tile(p, tile, error));
        /* One image can take minutes. Ranks have to finish their round, so they stop only after it. */
        if (!cd_detector_team(detector).mpi && tiles > FEW_TILES)
            CP_TRY(cp_progress_report(&detector->events->progress, "predicting tiles", (size_t)tile + 1,
                                      (size_t)tiles, error));
    }
    return deliver_joined(p, error);
}

static cp_status pass_over(cd_detector *detector, size_t usable, const cp_error *failure, cp_error *error)
{
    size_t images = detector->dataset->usable_count;
    if (detector->strict)
        return cp_fail(error, failure->status, "%s; replace the file", failure->message);
    if (++detector->failures > images / 2)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s; %zu of the %zu images have failed, so check the image folder", failure->message,
                       detector->failures, images);
    if (!detector->unreadable[usable])
        cd_warning(detector->events, "%s; it has no detections until you replace the file", failure->message);
    detector->unreadable[usable] = true;
    return CP_OK;
}

static cp_status detect_image(pass p, size_t usable, cp_error *error)
{
    cd_detector *detector = p.detector;
    p.image = &detector->dataset->images[detector->dataset->usable[usable]];
    CP_TRY(cd_viewer_turn_to(&detector->viewer, p.image, error));
    p.grid = cd_grid_of_view(&detector->viewer, &detector->test);
    p.cap = cap_of(detector, p.image, &p.grid);
    cp_error failure;
    if (cd_viewer_show(&detector->viewer, cd_tile_rect(&p.grid, 0), &failure) != CP_OK)
        return pass_over(detector, usable, &failure, error);
    for (const cd_sink *sink = p.sinks; sink < p.sinks + p.sink_count; sink++)
        if (sink->begin_image)
            CP_TRY(sink->begin_image(sink->context, p.image, error));
    CP_TRY(detect_in_tiles(&p, error));
    for (const cd_sink *sink = p.sinks; sink < p.sinks + p.sink_count; sink++)
        if (sink->end_image)
            CP_TRY(sink->end_image(sink->context, p.image, error));
    return CP_OK;
}

cp_status cd_detector_run(cd_detector *detector, cd_engine *engine, const cd_sink *sinks, size_t sink_count,
                          cp_error *error)
{
    const pass p = {detector, engine, sinks, .sink_count = sink_count};
    const cd_team team = cd_detector_team(detector);
    size_t images = cp_dataset_image_count(detector->dataset);
    detector->failures = 0;
    for (size_t first = 0; first < images; first += (size_t)team.size) {
        if (first + (size_t)team.rank < images)
            CP_TRY(detect_image(p, first + (size_t)team.rank, error));
        for (const cd_sink *sink = sinks; sink < sinks + sink_count; sink++)
            if (sink->end_round)
                CP_TRY(sink->end_round(sink->context, error));
        cp_status status = cp_progress_report(&detector->events->progress, "predicting",
                                              CP_MIN(first + (size_t)team.size, images), images, error);
        if (cd_team_largest(&team, status != CP_OK))
            return status != CP_OK ? status : cp_fail(error, CP_STOPPED, "stopped by another rank");
    }
    return CP_OK;
}
