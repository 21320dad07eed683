#include "model/predict/tile_detections.h"

enum { CROP_MARGIN = 2 }; /* boxes are no more exact than masks */

cp_box cd_box_of(const cd_scored_box *found)
{
    cp_box box = {found->box[0], found->box[1], found->box[2], found->box[3]};
    if (found->angle == 0)
        return box;
    double along = fabs(cos((double)found->angle));
    double across = fabs(sin((double)found->angle));
    double width = box.x2 - box.x1;
    double height = box.y2 - box.y1;
    double wider = (along * width + across * height - width) / 2;
    double taller = (across * width + along * height - height) / 2;
    return (cp_box){box.x1 - wider, box.y1 - taller, box.x2 + wider, box.y2 + taller};
}

cp_status cd_detect_in_tile(cd_tile_detections *detections, const cp_batch *window,
                            const cd_normalization *normalization, int cap, cp_error *error)
{
    const cd_test_settings *test = detections->test;
    cd_engine *engine = detections->engine;
    int most_found = cd_candidate_sources(engine->capacity.graph) * test->candidates;
    cd_detect_options options = {.score_threshold = (float)test->score_threshold,
                                 .iou_threshold = (float)test->iou_threshold,
                                 .suppression = test->suppression,
                                 .candidates = test->candidates,
                                 .max_detections = CP_MIN(cap, most_found),
                                 .width = window->width,
                                 .height = window->height};
    detections->window = (cp_box){0, 0, window->width, window->height};
    return cd_engine_detect(engine, window, normalization, &options, detections->found, &detections->count,
                            error);
}

static cd_mask_frame frame_of(const cd_tile_detections *detections, const cd_scored_box *found,
                              cp_map to_image, cp_rect image)
{
    const cd_test_settings *test = detections->test;
    int stride = detections->engine->capacity.graph->mask_stride;
    /* A target is the pixel just past the middle of its cell, so the network learns masks half a pixel early,
     * unless its cells are pixels. */
    cp_axis cell = {.scale = stride, .offset = test->centers_masks && stride > 1 ? 0.5 : 0};
    cp_map cells = cp_map_then((cp_map){cell, cell}, to_image);
    cp_box within = detections->window;
    if (test->crops_masks) {
        cp_box box = cd_box_of(found);
        cp_box around = {box.x1 - CROP_MARGIN, box.y1 - CROP_MARGIN, box.x2 + CROP_MARGIN,
                         box.y2 + CROP_MARGIN};
        within = cp_box_clip(around, within);
    }
    return (cd_mask_frame){.width = image.x2,
                           .height = image.y2,
                           .to_image = cells,
                           .to_cells = cp_map_inverse(cells).x,
                           .threshold = (float)log(test->mask_threshold / (1 - test->mask_threshold)),
                           .within = cp_rect_intersect(image, cp_box_pixels(cp_map_box(to_image, within)))};
}

static bool has_masks(const cd_tile_detections *detections)
{
    return cd_yields_masks(detections->engine->capacity.graph) && !detections->boxes_only;
}

cd_mask_request cd_request_mask(const cd_tile_detections *detections, const cd_scored_box *found,
                                cp_map to_image, cp_rect image)
{
    if (has_masks(detections))
        return (cd_mask_request){.detection = *found, .frame = frame_of(detections, found, to_image, image)};
    cp_rect box = cp_rect_intersect(image, cp_box_pixels(cp_map_box(to_image, cd_box_of(found))));
    return (cd_mask_request){.detection = *found,
                             .frame = {.width = image.x2, .height = image.y2, .within = box}};
}

static cp_status fill_frame(cp_rle *mask, const cd_mask_frame *frame, cp_error *error)
{
    cp_rect rect = frame->within;
    cp_rle_begin(mask);
    for (int x = rect.x1; x < rect.x2; x++)
        cp_rle_add_run(mask, (int64_t)x * frame->height + rect.y1, cp_rect_height(rect));
    cp_rle_end(mask, (int64_t)frame->width * frame->height);
    return mask->failed ? cp_fail_memory(error, "a mask") : CP_OK;
}

cp_status cd_decode_masks(const cd_tile_detections *detections, const cd_mask_request *requests, int count,
                          cd_mask_sink sink, cp_error *error)
{
    if (has_masks(detections))
        return cd_engine_masks(detections->engine, requests, count, sink, error);
    for (int number = 0; number < count; number++) {
        CP_TRY(fill_frame(sink.rle, &requests[number].frame, error));
        CP_TRY(sink.take(sink.context, number, sink.rle, error));
    }
    return CP_OK;
}
