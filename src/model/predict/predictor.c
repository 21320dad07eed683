/* Opens a predictor: its tiles, its caps and its memory. */
#include "model/predict/predictor.h"

#include <stdlib.h>

#include "base/memory.h"

enum { WINDOWS_ACROSS = 8, SMALLEST_TILE = 64, MOST_DETECTIONS = 1000000 };
enum { MOST_ROI_CANDIDATES = 100000 };

cp_status cd_resolve_tile_size(const cd_metadata *metadata, cd_test_settings *test, cp_error *error)
{
    int side = CP_MAX(test->tile_size, SMALLEST_TILE);
    if (test->tile_size < 0) /* no tiles */
        side = CP_MAX_SIDE;
    else if (test->tile_size == 0)
        side = CP_MAX(CD_USUAL_LONGEST_SIDE, CP_MAX(metadata->input_width, metadata->input_height));
    test->tile_size = cp_divide_up(side, CD_SIZE_DIVISOR) * CD_SIZE_DIVISOR;
    if (!test->tile_overlap)
        test->tile_overlap = CP_MIN(CP_MAX(test->tile_size / 8, 96), test->tile_size / 3);
    if (test->tile_overlap > test->tile_size / 3)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "tiles of %d pixels can overlap by %d at most; use larger tiles or less overlap",
                       test->tile_size, test->tile_size / 3);
    return CP_OK;
}

cd_tile_grid cd_grid_of_image(const cd_tile_reader *reader, const cd_test_settings *test)
{
    int side = test->tile_size;
    int overlap = test->tile_overlap;
    return (cd_tile_grid){.x = cd_cut_axis(reader->unpadded.width, reader->sample.width, side, overlap),
                          .y = cd_cut_axis(reader->unpadded.height, reader->sample.height, side, overlap)};
}

int cd_candidates_for(const cd_graph *graph, const cd_test_settings *test, int detections, cd_shape tile,
                      int classes)
{
    if (graph->most_candidates)
        return CP_MIN(test->candidates ? test->candidates : MOST_ROI_CANDIDATES, graph->most_candidates);
    int stride = graph->levels[0].stride;
    int64_t cells = (int64_t)(tile.height / stride) * (tile.width / stride);
    int64_t scores = cells * graph->levels[0].priors * classes;
    int asked = test->candidates ? test->candidates : CP_MAX(1000, 10 * detections);
    return (int)CP_MIN(asked, scores);
}

/* If the weights do not say which image area their cap is meant for, it applies to each tile. */
int cd_cap_of_image(const cd_predictor *predictor, const cp_image *image, const cd_tile_grid *grid)
{
    const cd_test_settings *test = &predictor->test;
    double times = 1;
    if (predictor->cap_grows && test->cap_pixels > 0)
        times = fmax((double)cp_rect_area(cp_image_canvas(image)) / test->cap_pixels, 1);
    else if (predictor->cap_grows)
        times = cd_tile_count(grid);
    return (int)fmin(ceil(test->max_detections * times), MOST_DETECTIONS);
}

static cp_status survey_images(cd_predictor *predictor, cp_error *error)
{
    const cp_dataset *dataset = predictor->dataset;
    cp_size tile = {0, 0};
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        CP_TRY(cd_tile_reader_seek(&predictor->reader, image, error));
        cd_tile_grid grid = cd_grid_of_image(&predictor->reader, &predictor->test);
        double shrinking = predictor->reader.to_image.x.scale;
        tile = cp_size_larger(tile, (cp_size){grid.x.side, grid.y.side});
        predictor->tiled |= cd_tile_count(&grid) > 1;
        predictor->widest_tile = CP_MAX(predictor->widest_tile, (size_t)ceil(grid.x.side * shrinking));
        predictor->all_pixels += (double)cd_tile_count(&grid) * grid.x.side * grid.y.side;
        predictor->most_shrinking = fmax(predictor->most_shrinking, shrinking);
        predictor->most_detections =
            CP_MAX(predictor->most_detections, cd_cap_of_image(predictor, image, &grid));
    }
    predictor->shape = cd_padded_shape(1, tile.height, tile.width);
    return CP_OK;
}

cp_status cd_predictor_open(cd_predictor *predictor, const cJSON *pipeline, const char *name, cp_error *error)
{
    cd_test_settings *test = &predictor->test;
    CP_TRY(cd_resolve_tile_size(predictor->metadata, test, error));
    predictor->reader = (cd_tile_reader){.dataset = predictor->dataset,
                                         .order = predictor->metadata->order,
                                         .exact = predictor->exact,
                                         .window = {test->tile_size, test->tile_size},
                                         .windows_across = WINDOWS_ACROSS};
    CP_TRY(cd_tile_reader_open(&predictor->reader, pipeline, name, error));
    CP_TRY(survey_images(predictor, error));
    cd_shape shape = predictor->shape;
    if ((int64_t)shape.height * shape.width > INT32_MAX)
        return cp_fail(error, CP_ERROR_MEMORY, "%dx%d is over 2^31 pixels; predict in tiles", shape.width,
                       shape.height);
    test->candidates = cd_candidates_for(predictor->graph, test, predictor->most_detections, shape,
                                         predictor->metadata->class_count);
    size_t in_a_tile =
        (size_t)CP_MIN(predictor->most_detections, cd_candidate_sources(predictor->graph) * test->candidates);
    size_t requests = CP_MIN(in_a_tile, CD_MOST_MASKS);
    predictor->label_of_class = cp_alloc((size_t)predictor->metadata->class_count, sizeof(int));
    predictor->found = cp_alloc(in_a_tile, sizeof(cd_scored_box));
    predictor->requests = cp_alloc(requests, sizeof(cd_mask_request));
    predictor->unreadable = cp_alloc(predictor->dataset->usable_count, sizeof(bool));
    if (!predictor->label_of_class || !predictor->found || !predictor->requests || !predictor->unreadable)
        return cp_fail_memory(error, "detections");
    cd_match_classes(predictor->metadata, predictor->dataset, predictor->label_of_class);
    predictor->bytes = predictor->reader.bytes + in_a_tile * sizeof(cd_scored_box) + 4 * CP_MIB;
    predictor->bytes += requests * sizeof(cd_mask_request);
    predictor->bytes += cp_object_set_bytes((size_t)predictor->most_detections);
    if (predictor->fits_rectangles)
        predictor->bytes += predictor->widest_tile * CP_FITTER_COLUMN_BYTES;
    if (!predictor->tiled)
        return CP_OK;
    predictor->bytes += cd_tile_merge_bytes((size_t)predictor->most_detections);
    return cd_tile_merge_open(&predictor->merge, (size_t)predictor->most_detections,
                              (float)test->iou_threshold, error);
}

void cd_predictor_free(cd_predictor *predictor)
{
    cd_tile_reader_free(&predictor->reader);
    cd_tile_merge_free(&predictor->merge);
    cp_object_set_free(&predictor->objects);
    free(predictor->label_of_class);
    free(predictor->found);
    free(predictor->requests);
    free(predictor->unreadable);
    free(predictor->rle.lengths);
    cp_buffer_free(&predictor->mask_code);
    cp_rectangle_fitter_free(&predictor->fitter);
}

void cd_predictor_replace_dataset(cd_predictor *predictor, const cp_dataset *dataset)
{
    predictor->dataset = dataset;
    predictor->reader.dataset = dataset;
}
