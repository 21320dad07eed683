#include "model/predict/tile_reader.h"

#include <string.h>

#include "base/memory.h"

void cd_end_test_pipeline(cp_buffer *pipeline)
{
    cp_put_raw(pipeline, NULL, "{\"type\":\"Pad\",\"size_divisor\":32,\"pad_val\":114}]");
}

/* These leave the image whole and upright, and the same each time. */
static bool suits_prediction(const cp_op *op)
{
    static const char *const names[] = {
        "LoadImageFromFile", "LoadAnnotations", "Resize",          "LimitSize",  "Pad",
        "Normalize",         "LimitInstances",  "LimitBBoxes",     "SegRescale", "Compose",
        "MultiScaleFlipAug", "PackDetInputs",   "ResizeToMultiple"};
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

static size_t carve(cd_tile_reader *reader, void *block)
{
    cp_carver carver = {.base = block};
    size_t column = 3 * (size_t)reader->window.height, width = (size_t)reader->window.width;
    cp_sample_carve(&reader->sample, &carver, reader->worst.room);
    CP_CARVE(&carver, reader->band_pixels,
             column * CP_MIN(width * (size_t)reader->windows_across, (size_t)reader->worst.size.width));
    CP_CARVE(&carver, reader->window_pixels, column * width);
    return carver.used;
}

cp_status cd_tile_reader_open(cd_tile_reader *reader, const char *pipeline, const char *name, cp_error *error)
{
    cp_worst_case *worst = &reader->worst;
    CP_TRY(cd_parse_test_pipeline(pipeline, name, &reader->pipeline, error));
    CP_TRY(cp_pipeline_worst_case(reader->pipeline, reader->dataset, 1, NULL, NULL, worst, error));
    worst->target = reader->window = cp_size_smaller(reader->window, worst->size);
    reader->block_bytes = carve(reader, NULL);
    reader->bytes = cp_size_add(cp_pages_size(reader->block_bytes), cp_renderer_bytes(worst));
    if (!(reader->block = cp_pages_alloc(reader->block_bytes)))
        return cp_fail_memory(error, "the tiles of an image");
    carve(reader, reader->block);
    return cp_renderer_init(&reader->renderer, reader->pipeline, worst, reader->exact, error);
}

void cd_tile_reader_free(cd_tile_reader *reader)
{
    cp_renderer_free(&reader->renderer);
    cp_pages_free(reader->block, reader->block_bytes);
    cp_pipeline_free(reader->pipeline);
}

cp_status cd_tile_reader_seek(cd_tile_reader *reader, const cp_image *image, cp_error *error)
{
    cp_sample *sample = &reader->sample;
    const char *rejected_by; /* none of the steps that suit prediction does */
    sample->workspace = &reader->renderer.workspace;
    CP_TRY(cp_pipeline_plan(reader->pipeline, (cp_origin){reader->dataset, .image = image}, sample,
                            &rejected_by, error));
    cp_map to_sample = cp_affine_axes(sample->layers[0].map);
    cp_rect shown = cp_box_pixels(cp_map_box(to_sample, cp_box_of_rect(cp_image_canvas(image))));
    reader->to_image = cp_map_inverse(to_sample);
    reader->unpadded = (cp_size){shown.x2, shown.y2};
    reader->band = (cp_rect){0};
    return CP_OK;
}

static cp_status render_band(cd_tile_reader *reader, cp_rect part, cp_error *error)
{
    part.x2 =
        (int)CP_MIN(part.x1 + (int64_t)reader->window.width * reader->windows_across, reader->sample.width);
    cp_render_target target = {reader->band_pixels,
                               cp_rect_width(part),
                               cp_rect_height(part),
                               CP_UINT8,
                               CP_NCHW,
                               reader->order,
                               part.x1,
                               part.y1};
    reader->band = part;
    return cp_render_part(&reader->renderer, &reader->sample, &target, error);
}

cp_status cd_tile_reader_read(cd_tile_reader *reader, cp_rect part, cp_error *error)
{
    if (!cp_rect_contains(reader->band, part))
        CP_TRY(render_band(reader, part, error));
    cp_rect band = reader->band;
    int width = reader->sizes[1] = cp_rect_width(part), height = reader->sizes[0] = cp_rect_height(part);
    for (int row = 0; row < 3 * height; row++) {
        int band_row = row / height * cp_rect_height(band) + part.y1 - band.y1 + row % height;
        memcpy(reader->window_pixels + (size_t)row * (size_t)width,
               reader->band_pixels + (size_t)band_row * (size_t)cp_rect_width(band) + (part.x1 - band.x1),
               (size_t)width);
    }
    reader->batch = (cp_batch){.size = 1,
                               height,
                               width,
                               .images = reader->window_pixels,
                               .sizes = reader->sizes,
                               .mask_offsets = &reader->no_masks};
    return CP_OK;
}
