#include "model/glimpse.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/overlay.h"

enum { LARGEST_SIDE = 448 };

cp_status cd_glimpse_open(cd_glimpse *glimpse, const cp_dataset *dataset, const cd_card *card,
                          cp_error *error)
{
    cd_shape most =
        cd_padded_shape(1, CP_MIN(card->input_height, LARGEST_SIDE), CP_MIN(card->input_width, LARGEST_SIDE));
    glimpse->card = card;
    glimpse->viewer =
        (cd_viewer){dataset, card->order, .window = {most.width, most.height}, .windows_across = 1};
    CP_TRY(cd_viewer_open(&glimpse->viewer, card->test_pipeline.data, "the test pipeline", error));
    cp_size size = glimpse->viewer.window;
    glimpse->shape = cd_padded_shape(1, size.height, size.width);
    CP_TRY(cp_picture_alloc(&glimpse->labels, size.width, size.height, 3, 1, error));
    CP_TRY(cp_picture_alloc(&glimpse->predictions, size.width, size.height, 3, 1, error));
    glimpse->found = cp_alloc(CD_GLIMPSE_CANDIDATES, sizeof *glimpse->found);
    glimpse->words = cp_alloc(cp_raster_words(size.width, size.height), sizeof *glimpse->words);
    /* The pictures, and as much again for their masks, their JPEG and the page. */
    glimpse->bytes = glimpse->viewer.bytes + 12 * (size_t)size.width * (size_t)size.height + CP_MIB;
    return glimpse->found && glimpse->words ? CP_OK : cp_fail_memory(error, "the report");
}

void cd_glimpse_free(cd_glimpse *glimpse)
{
    cd_viewer_free(&glimpse->viewer);
    free(glimpse->labels.pixels);
    free(glimpse->predictions.pixels);
    free(glimpse->found);
    free(glimpse->words);
    free(glimpse->rle.lengths);
    cp_buffer_free(&glimpse->code);
}

static cp_rect canvas_of(const cp_picture *picture)
{
    return (cp_rect){0, 0, picture->width, picture->height};
}

static void copy_window(const cd_viewer *viewer, cp_picture *picture)
{
    picture->width = viewer->batch.width;
    picture->height = viewer->batch.height;
    const uint8_t *plane = viewer->window_pixels;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < picture->height; y++)
            for (int x = 0; x < picture->width; x++)
                cp_picture_at(picture, x, y)[viewer->order == CP_RGB ? c : 2 - c] = *plane++;
}

/* Boxes take the colour of their class, and masks one each. */
static void draw_object(const cd_glimpse *glimpse, const cp_picture *picture, cp_box box, unsigned label,
                        cp_shape shape, cp_map map, int number)
{
    uint8_t rgb[3];
    cp_distinct_color(label, rgb);
    cp_overlay_box(picture, box, 1, rgb, 110);
    cp_rect window = cp_rect_intersect(cp_box_cover(box), canvas_of(picture));
    if (shape.kind == CP_SHAPE_NONE || cp_rect_empty(window))
        return;
    cp_bitmap mask = cp_rasterize(shape, map, window, glimpse->words);
    cp_distinct_color((unsigned)number, rgb);
    cp_overlay_mask(picture, &mask, 1, rgb);
}

static void draw_labels(cd_glimpse *glimpse, const cp_image *image, cp_map to_window)
{
    const cp_dataset *dataset = glimpse->viewer.dataset;
    glimpse->labelled = 0;
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_box box = cp_map_box(to_window, cp_annotation_box(annotation));
        int own = cd_card_find_class(glimpse->card, cp_dataset_class_name(dataset, annotation->label));
        if (!annotation->crowd && cp_rect_overlaps(cp_box_pixels(box), canvas_of(&glimpse->labels)))
            draw_object(glimpse, &glimpse->labels, box, (unsigned)own,
                        cp_annotation_shape(dataset, annotation), to_window, glimpse->labelled++);
    }
}

static cp_status draw_predictions(cd_glimpse *glimpse, cd_engine *engine, cp_error *error)
{
    const cp_picture *picture = &glimpse->predictions;
    cd_test_settings test = glimpse->card->test;
    test.score_threshold = CD_GLIMPSE_SCORE;
    test.candidates = CD_GLIMPSE_CANDIDATES;
    cd_sighting seen = {engine, &test, .found = glimpse->found};
    CP_TRY(cd_look_at(&seen, &glimpse->viewer.batch, &glimpse->card->normalization, CD_GLIMPSE_CANDIDATES,
                      error));
    glimpse->predicted = 0;
    for (const cd_found *found = seen.found;
         found < seen.found + seen.count && found->score >= CD_GLIMPSE_SCORE; found++) {
        CP_TRY(cd_trace_mask(&seen, found, CP_IDENTITY_MAP, canvas_of(picture), &glimpse->rle, error));
        cp_buffer_cut(&glimpse->code, 0);
        cp_code_write_runs(&glimpse->code, (uint32_t)picture->height, (uint32_t)picture->width,
                           glimpse->rle.lengths, glimpse->rle.count);
        if (glimpse->code.failed)
            return cp_fail_memory(error, "a mask");
        draw_object(glimpse, picture, cd_found_box(found), (unsigned)found->label,
                    (cp_shape){CP_SHAPE_RUNS, (const uint8_t *)glimpse->code.data}, CP_IDENTITY_MAP,
                    glimpse->predicted++);
    }
    return CP_OK;
}

/* Around one of its objects, since the middle of a sparse image may have none. */
static cp_rect choose_part(const cd_viewer *viewer, const cp_image *image)
{
    cp_size size = cp_size_smaller(viewer->window, viewer->unpadded);
    cp_box box = cp_map_box(cp_map_inverse(viewer->to_image),
                            cp_annotation_box(cp_image_annotation(viewer->dataset, image, image->count / 2)));
    int x = CP_CLAMP(cp_floor((box.x1 + box.x2 - size.width) / 2), 0, viewer->unpadded.width - size.width),
        y = CP_CLAMP(cp_floor((box.y1 + box.y2 - size.height) / 2), 0, viewer->unpadded.height - size.height);
    return (cp_rect){x, y, x + size.width, y + size.height};
}

cp_status cd_glimpse_take(cd_glimpse *glimpse, cd_engine *engine, const cp_image *image, cp_error *error)
{
    cd_viewer *viewer = &glimpse->viewer;
    CP_TRY(cd_viewer_turn_to(viewer, image, error));
    cp_rect part = choose_part(viewer, image);
    CP_TRY(cd_viewer_show(viewer, part, error));
    copy_window(viewer, &glimpse->labels);
    copy_window(viewer, &glimpse->predictions);
    draw_labels(glimpse, image,
                cp_map_then(cp_map_inverse(viewer->to_image), cp_map_shift(-part.x1, -part.y1)));
    return draw_predictions(glimpse, engine, error);
}
