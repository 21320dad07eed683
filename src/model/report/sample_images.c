#include "model/report/sample_images.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/overlay.h"
#include "model/outputs/image_result.h"

enum {
    LARGEST_SIDE = 448,
    MOST_LABEL_MARKS = 1000,
    MOST_MARKS = MOST_LABEL_MARKS + CD_SAMPLE_IMAGE_CANDIDATES
};

cp_status cd_sample_images_open(cd_sample_images *sample_images, const cp_dataset *dataset,
                                const cd_metadata *metadata, cp_error *error)
{
    cd_shape most = cd_padded_shape(1, CP_MIN(metadata->input_height, LARGEST_SIDE),
                                    CP_MIN(metadata->input_width, LARGEST_SIDE));
    sample_images->metadata = metadata;
    sample_images->reader = (cd_tile_reader){.dataset = dataset,
                                             .order = metadata->order,
                                             .window = {.width = most.width, .height = most.height},
                                             .windows_across = 1};
    CP_TRY(cd_tile_reader_open(&sample_images->reader, metadata->test_pipeline, "the test pipeline", error));
    cp_size size = sample_images->reader.window;
    sample_images->shape = cd_padded_shape(1, size.height, size.width);
    CP_TRY(cp_picture_alloc(&sample_images->labels, size.width, size.height, 3, 1, error));
    CP_TRY(cp_picture_alloc(&sample_images->predictions, size.width, size.height, 3, 1, error));
    sample_images->found = cp_alloc(CD_SAMPLE_IMAGE_CANDIDATES, sizeof *sample_images->found);
    sample_images->requests = cp_alloc(CD_SAMPLE_IMAGE_CANDIDATES, sizeof *sample_images->requests);
    sample_images->words = cp_alloc(cp_raster_words(size.width, size.height), sizeof *sample_images->words);
    sample_images->marks = cp_alloc(MOST_MARKS, sizeof *sample_images->marks);
    /* The pictures, and as much again for their masks, their JPEG and the page. */
    sample_images->bytes = sample_images->reader.bytes + 12 * (size_t)size.width * (size_t)size.height +
                           CP_MIB + cp_object_set_bytes(CD_SAMPLE_IMAGE_CANDIDATES);
    sample_images->bytes += CD_SAMPLE_IMAGE_CANDIDATES * sizeof *sample_images->requests;
    bool allocated =
        sample_images->found && sample_images->requests && sample_images->words && sample_images->marks;
    return allocated ? CP_OK : cp_fail_memory(error, "the report");
}

void cd_sample_images_free(cd_sample_images *sample_images)
{
    cd_tile_reader_free(&sample_images->reader);
    free(sample_images->labels.pixels);
    free(sample_images->predictions.pixels);
    free(sample_images->found);
    free(sample_images->requests);
    free(sample_images->words);
    free(sample_images->marks);
    cp_object_set_free(&sample_images->objects);
    free(sample_images->rle.lengths);
    cp_buffer_free(&sample_images->code);
    cp_rectangle_fitter_free(&sample_images->fitter);
}

static cp_rect canvas_of(const cp_picture *picture)
{
    return (cp_rect){.x2 = picture->width, .y2 = picture->height};
}

static void copy_window(const cd_tile_reader *reader, cp_picture *picture)
{
    picture->width = reader->batch.width;
    picture->height = reader->batch.height;
    const uint8_t *plane = reader->batch.images;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < picture->height; y++)
            for (int x = 0; x < picture->width; x++)
                cp_picture_at(picture, x, y)[reader->order == CP_RGB ? c : 2 - c] = *plane++;
}

/* It has the colour of its class if there are several, and otherwise one of its own. */
static void draw_mask(const cd_sample_images *sample_images, const cp_picture *picture, const cd_mark *mark,
                      cp_shape shape, cp_map map, size_t number)
{
    if (shape.kind == CP_SHAPE_NONE || cp_rect_empty(mark->box))
        return;
    uint8_t rgb[3];
    if (sample_images->metadata->class_count > 1)
        cp_class_color(mark->label, rgb);
    else
        cp_distinct_color((unsigned)number, rgb);
    cp_bitmap mask = cp_rasterize(shape, map, mark->box, sample_images->words);
    cp_overlay_mask(picture, &mask, 1, rgb);
}

static cp_status draw_labels(cd_sample_images *sample_images, const cp_image *image, cp_map to_window,
                             cp_error *error)
{
    const cp_dataset *dataset = sample_images->reader.dataset;
    cp_rect canvas = canvas_of(&sample_images->labels);
    sample_images->labelled = 0;
    sample_images->label_marks = 0;
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_box box = cp_map_box(to_window, cp_annotation_box(annotation));
        if (annotation->crowd || !cp_rect_overlaps(cp_box_pixels(box), canvas))
            continue;
        const char *name = cp_dataset_class_name(dataset, annotation->label);
        cd_mark mark = {.kind = CD_MARK_LABEL,
                        .box = cp_rect_intersect(cp_box_cover(box), canvas),
                        .label = cd_class_of_label(sample_images->metadata, dataset, annotation->label),
                        .name = name};
        if (mark.label == CD_NONE) /* it is not scored either */
            continue;
        cp_shape shape = cp_annotation_shape(dataset, annotation);
        if (sample_images->graph->rotated) {
            float rbox[5];
            if (!cp_fit_rectangle(&sample_images->fitter, shape, cp_annotation_box(annotation), rbox))
                return cp_fail_memory(error, "the report");
            cp_map_rotated_box(to_window, rbox);
            cd_turn_mark(&mark, rbox, canvas);
        } else {
            draw_mask(sample_images, &sample_images->labels, &mark, shape, to_window,
                      sample_images->labelled);
        }
        sample_images->labelled++;
        if (sample_images->label_marks < MOST_LABEL_MARKS)
            sample_images->marks[sample_images->label_marks++] = mark;
    }
    return CP_OK;
}

/* Skips a duplicate of a better detection. */
static cp_status draw_prediction(void *context, int number, const cp_rle *decoded, cp_error *error)
{
    cd_sample_images *sample_images = context;
    const cd_metadata *metadata = sample_images->metadata;
    const cp_picture *picture = &sample_images->predictions;
    const cd_scored_box *found = &sample_images->found[number];
    const cp_rle *mask = cd_predicts_masks(sample_images->graph, metadata) ? decoded : NULL;
    cp_found_object object = {.box = cd_box_of(found),
                              .score = found->score,
                              .label = found->label,
                              .rotated = sample_images->graph->rotated};
    cd_rotated_box_of(found, object.rbox);
    CP_TRY(cp_object_set_offer(&sample_images->objects, object, mask, error));
    if (sample_images->objects.count == sample_images->predicted)
        return CP_OK;
    cd_mark *mark = &sample_images->marks[sample_images->label_marks + sample_images->predicted++];
    *mark = (cd_mark){.kind = CD_MARK_PREDICTION,
                      .box = cp_rect_intersect(cp_box_cover(object.box), canvas_of(picture)),
                      .label = found->label,
                      .name = metadata->classes[found->label].name,
                      .score = found->score};
    if (object.rotated)
        cd_turn_mark(mark, object.rbox, canvas_of(picture));
    if (!mask)
        return CP_OK;
    cp_buffer *code = &sample_images->code;
    cp_buffer_cut(code, 0);
    cp_code_write_runs(code, (uint32_t)picture->height, (uint32_t)picture->width, mask->lengths, mask->count);
    if (code->failed)
        return cp_fail_memory(error, "a mask");
    cp_shape shape = {.kind = CP_SHAPE_RUNS, .code = (const uint8_t *)code->data};
    draw_mask(sample_images, picture, mark, shape, CP_IDENTITY_MAP, sample_images->predicted);
    return CP_OK;
}

static cp_status draw_predictions(cd_sample_images *sample_images, cd_engine *engine, cp_error *error)
{
    cd_test_settings test = sample_images->metadata->test;
    test.score_threshold = fmax(test.score_threshold, cd_operating_threshold(sample_images->metadata));
    test.candidates = CD_SAMPLE_IMAGE_CANDIDATES;
    cd_tile_detections seen = {.engine = engine,
                               .test = &test,
                               .found = sample_images->found,
                               .boxes_only = sample_images->metadata->boxes_only};
    CP_TRY(cd_detect_in_tile(&seen, &sample_images->reader.batch, &sample_images->metadata->normalization,
                             CD_SAMPLE_IMAGE_CANDIDATES, error));
    cp_size size = {.width = sample_images->predictions.width, .height = sample_images->predictions.height};
    CP_TRY(cp_object_set_begin(&sample_images->objects, size, (size_t)seen.count, error));
    sample_images->predicted = 0;
    cp_rect canvas = canvas_of(&sample_images->predictions);
    int count = 0;
    for (; count < seen.count && seen.found[count].score >= test.score_threshold; count++)
        sample_images->requests[count] = cd_request_mask(&seen, &seen.found[count], CP_IDENTITY_MAP, canvas);
    cd_mask_sink sink = {.take = draw_prediction, .context = sample_images, .rle = &sample_images->rle};
    return cd_decode_masks(&seen, sample_images->requests, count, sink, error);
}

/* Around one of its objects, since the middle of a sparse image may have none. */
static cp_rect choose_part(const cd_tile_reader *reader, const cp_image *image)
{
    cp_size size = cp_size_smaller(reader->window, reader->unpadded);
    cp_box box = cp_map_box(cp_map_inverse(reader->to_image),
                            cp_annotation_box(cp_image_annotation(reader->dataset, image, image->count / 2)));
    int x = CP_CLAMP(cp_floor((box.x1 + box.x2 - size.width) / 2), 0, reader->unpadded.width - size.width);
    int y = CP_CLAMP(cp_floor((box.y1 + box.y2 - size.height) / 2), 0, reader->unpadded.height - size.height);
    return (cp_rect){.x1 = x, .y1 = y, .x2 = x + size.width, .y2 = y + size.height};
}

cp_status cd_sample_images_draw(cd_sample_images *sample_images, cd_engine *engine, const cp_image *image,
                                cp_error *error)
{
    cd_tile_reader *reader = &sample_images->reader;
    CP_TRY(cd_tile_reader_seek(reader, image, error));
    cp_rect part = choose_part(reader, image);
    CP_TRY(cd_tile_reader_read(reader, part, error));
    copy_window(reader, &sample_images->labels);
    copy_window(reader, &sample_images->predictions);
    sample_images->graph = engine->capacity.graph;
    cp_map to_window = cp_map_then(cp_map_inverse(reader->to_image), cp_map_shift(-part.x1, -part.y1));
    CP_TRY(draw_labels(sample_images, image, to_window, error));
    return draw_predictions(sample_images, engine, error);
}
