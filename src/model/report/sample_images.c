#include "model/report/sample_images.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/overlay.h"

enum { LARGEST_SIDE = 448 };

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
    sample_images->words = cp_alloc(cp_raster_words(size.width, size.height), sizeof *sample_images->words);
    /* The pictures, and as much again for their masks, their JPEG and the page. */
    sample_images->bytes =
        sample_images->reader.bytes + 12 * (size_t)size.width * (size_t)size.height + CP_MIB;
    return sample_images->found && sample_images->words ? CP_OK : cp_fail_memory(error, "the report");
}

void cd_sample_images_free(cd_sample_images *sample_images)
{
    cd_tile_reader_free(&sample_images->reader);
    free(sample_images->labels.pixels);
    free(sample_images->predictions.pixels);
    free(sample_images->found);
    free(sample_images->words);
    free(sample_images->rle.lengths);
    cp_buffer_free(&sample_images->code);
}

static cp_rect canvas_of(const cp_picture *picture)
{
    return (cp_rect){.x2 = picture->width, .y2 = picture->height};
}

static void copy_window(const cd_tile_reader *reader, cp_picture *picture)
{
    picture->width = reader->batch.width;
    picture->height = reader->batch.height;
    const uint8_t *plane = reader->window_pixels;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < picture->height; y++)
            for (int x = 0; x < picture->width; x++)
                cp_picture_at(picture, x, y)[reader->order == CP_RGB ? c : 2 - c] = *plane++;
}

/* A box has the colour of its class, and a mask a colour of its own. */
static void draw_object(const cd_sample_images *sample_images, const cp_picture *picture, cp_box box,
                        unsigned label, cp_shape shape, cp_map map, int number)
{
    uint8_t rgb[3];
    cp_distinct_color(label, rgb);
    cp_overlay_box(picture, box, 1, rgb, 110);
    cp_rect window = cp_rect_intersect(cp_box_cover(box), canvas_of(picture));
    if (shape.kind == CP_SHAPE_NONE || cp_rect_empty(window))
        return;
    cp_bitmap mask = cp_rasterize(shape, map, window, sample_images->words);
    cp_distinct_color((unsigned)number, rgb);
    cp_overlay_mask(picture, &mask, 1, rgb);
}

static void draw_labels(cd_sample_images *sample_images, const cp_image *image, cp_map to_window)
{
    const cp_dataset *dataset = sample_images->reader.dataset;
    sample_images->labelled = 0;
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_box box = cp_map_box(to_window, cp_annotation_box(annotation));
        int own = cd_metadata_find_class(sample_images->metadata,
                                         cp_dataset_class_name(dataset, annotation->label));
        if (annotation->crowd || !cp_rect_overlaps(cp_box_pixels(box), canvas_of(&sample_images->labels)))
            continue;
        draw_object(sample_images, &sample_images->labels, box, (unsigned)own,
                    cp_annotation_shape(dataset, annotation), to_window, sample_images->labelled);
        sample_images->labelled++;
    }
}

static cp_status draw_predictions(cd_sample_images *sample_images, cd_engine *engine, cp_error *error)
{
    const cp_picture *picture = &sample_images->predictions;
    cd_test_settings test = sample_images->metadata->test;
    test.score_threshold = CD_SAMPLE_IMAGE_SCORE;
    test.candidates = CD_SAMPLE_IMAGE_CANDIDATES;
    cd_tile_detections seen = {.engine = engine, .test = &test, .found = sample_images->found};
    CP_TRY(cd_detect_in_tile(&seen, &sample_images->reader.batch, &sample_images->metadata->normalization,
                             CD_SAMPLE_IMAGE_CANDIDATES, error));
    sample_images->predicted = 0;
    for (const cd_scored_box *found = seen.found;
         found < seen.found + seen.count && found->score >= CD_SAMPLE_IMAGE_SCORE; found++) {
        CP_TRY(cd_decode_mask(&seen, found, CP_IDENTITY_MAP, canvas_of(picture), &sample_images->rle, error));
        cp_buffer_cut(&sample_images->code, 0);
        cp_code_write_runs(&sample_images->code, (uint32_t)picture->height, (uint32_t)picture->width,
                           sample_images->rle.lengths, sample_images->rle.count);
        if (sample_images->code.failed)
            return cp_fail_memory(error, "a mask");
        draw_object(sample_images, picture, cd_box_of(found), (unsigned)found->label,
                    (cp_shape){.kind = CP_SHAPE_RUNS, .code = (const uint8_t *)sample_images->code.data},
                    CP_IDENTITY_MAP, sample_images->predicted);
        sample_images->predicted++;
    }
    return CP_OK;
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
    draw_labels(sample_images, image,
                cp_map_then(cp_map_inverse(reader->to_image), cp_map_shift(-part.x1, -part.y1)));
    return draw_predictions(sample_images, engine, error);
}
