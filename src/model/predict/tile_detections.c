#include "model/predict/tile_detections.h"

enum { CROP_MARGIN = 2 }; /* boxes are no more exact than masks */

cp_status cd_detect_in_tile(cd_tile_detections *detections, const cp_batch *window,
                            const cd_normalization *normalization, int cap, cp_error *error)
{
    const cd_test_settings *test = detections->test;
    cd_engine *engine = detections->engine;
    CP_TRY(cd_engine_predict(engine, window, normalization, &detections->head, error));
    cd_detect_options options = {(float)test->score_threshold,
                                 (float)test->iou_threshold,
                                 test->suppression,
                                 test->candidates,
                                 CP_MIN(cap, CD_LEVELS * test->candidates),
                                 window->width,
                                 window->height};
    detections->window = (cp_box){0, 0, window->width, window->height};
    detections->count =
        engine->backend->detect(engine->device, &detections->head, &options, detections->found);
    return engine->backend->wait(engine->device, NULL, error);
}

cp_status cd_decode_mask(const cd_tile_detections *detections, const cd_scored_box *found, cp_map to_image,
                         cp_rect image, cp_rle *mask, cp_error *error)
{
    const cd_test_settings *test = detections->test;
    const cd_engine *engine = detections->engine;
    /* A target is the pixel just past the middle of its cell, so the network learns masks half a pixel early.
     */
    cp_axis cell = {cd_head_mask_stride(&detections->head), test->centers_masks ? 0.5 : 0};
    cp_map cells = cp_map_then((cp_map){cell, cell}, to_image);
    cp_box box = cd_box_of(found), within = detections->window;
    if (test->crops_masks)
        within = cp_box_clip(
            (cp_box){box.x1 - CROP_MARGIN, box.y1 - CROP_MARGIN, box.x2 + CROP_MARGIN, box.y2 + CROP_MARGIN},
            within);
    cd_mask_frame frame = {image.x2,
                           image.y2,
                           cells,
                           cp_map_inverse(cells).x,
                           (float)log(test->mask_threshold / (1 - test->mask_threshold)),
                           cp_rect_intersect(image, cp_box_pixels(cp_map_box(to_image, within)))};
    cp_rle_begin(mask);
    engine->backend->mask(engine->device, &detections->head, found->prior, &frame, mask);
    CP_TRY(engine->backend->wait(engine->device, NULL, error));
    cp_rle_end(mask, cp_rect_area(image));
    return mask->failed ? cp_fail_memory(error, "a mask") : CP_OK;
}
