#include <stdlib.h>
#include <strings.h>

#include "base/affine.h"
#include "base/memory.h"
#include "coco/overlay.h"
#include "common/inputs.h"
#include "common/protect.h"
#include "image/encode.h"

enum { GAP = 6 };

typedef struct {
    const cp_batch *batch;
    int stride;
    uint8_t *dense; /* one mask */
    uint64_t *words;
} drawing;

static cp_bitmap to_bitmap(const drawing *d, const uint8_t *plane, cp_rect rect)
{
    cp_bitmap bitmap = cp_bitmap_clear(d->words, rect);
    for (int y = rect.y1; y < rect.y2; y++)
        for (int x = rect.x1; x < rect.x2; x++)
            if (plane[(size_t)y * (size_t)d->batch->mask_width + (size_t)x])
                cp_bitmap_toggle(&bitmap, x, y);
    return bitmap;
}

static void draw_rotated_box(const cp_picture *cell, const float box[5], double scale, const uint8_t rgb[3])
{
    cp_affine place = cp_affine_then(cp_affine_turn(box[4] * 180 / CP_PI, scale),
                                     cp_affine_shift(box[0] * scale, box[1] * scale));
    const double x = box[2] / 2, y = box[3] / 2;
    const cp_point corners[] = {{-x, -y}, {x, -y}, {x, y}, {-x, y}};
    for (int i = 0; i < 4; i++) {
        cp_point a = cp_affine_apply(place, corners[i]), b = cp_affine_apply(place, corners[(i + 1) % 4]);
        for (int step = 0, steps = cp_ceil(fmax(fabs(b.x - a.x), fabs(b.y - a.y))); step < steps; step++)
            cp_picture_blend(cell, cp_floor(a.x + (b.x - a.x) * step / steps),
                             cp_floor(a.y + (b.y - a.y) * step / steps), rgb, 256);
    }
}

static void draw_sample(const drawing *d, size_t index, cp_picture cell)
{
    const cp_batch *batch = d->batch;
    size_t stride = (size_t)batch->width * 3, plane = (size_t)batch->mask_width * (size_t)batch->mask_height;
    cp_picture sample = {(uint8_t *)batch->images + index * stride * (size_t)batch->height,
                         batch->sizes[2 * index + 1],
                         batch->sizes[2 * index],
                         3,
                         1,
                         stride};
    double scale = fmin((double)cell.width / sample.width, (double)cell.height / sample.height);
    cell.width = CP_MAX((int)(sample.width * scale + 1e-6), 1);
    cell.height = CP_MAX((int)(sample.height * scale + 1e-6), 1);
    cp_picture_shrink(&sample, &cell);

    cp_bitmap ignore =
        to_bitmap(d, batch->ignore + index * plane, (cp_rect){0, 0, batch->mask_width, batch->mask_height});
    cp_overlay_hatch(&cell, &ignore, scale * d->stride);
    for (size_t i = (size_t)batch->offsets[index]; i < (size_t)batch->offsets[index + 1]; i++) {
        const int32_t *rect = batch->mask_rects + 4 * i;
        const float *box = batch->boxes + 4 * i;
        uint8_t rgb[3];
        cp_class_color(batch->labels[i], rgb);
        if (batch->rotated_boxes)
            draw_rotated_box(&cell, batch->rotated_boxes + 5 * i, scale, rgb);
        else
            cp_overlay_box(&cell, (cp_box){box[0], box[1], box[2], box[3]}, scale, rgb,
                           batch->has_mask[i] ? 110 : 256);
        cp_batch_expand_mask(batch, (int)i, d->dense);
        cp_bitmap mask =
            to_bitmap(d, d->dense, (cp_rect){rect[0], rect[1], rect[0] + rect[2], rect[1] + rect[3]});
        cp_distinct_color((unsigned)batch->annotation_index[i], rgb);
        cp_overlay_mask(&cell, &mask, scale * d->stride, rgb);
    }
}

static cp_status fill_sheet(cli_call *call, const cp_dataset *dataset, cp_loader *loader, drawing *d,
                            const cp_picture *sheet, int columns, cp_rect cell, cp_error *error)
{
    int samples = cli_int(call, "--samples");
    memset(sheet->pixels, 40, sheet->stride * (size_t)sheet->height);
    for (int drawn = 0; drawn < samples; cp_loader_release(loader, d->batch)) {
        CP_TRY(cp_progress_report(&call->progress, "drawing", (size_t)drawn, (size_t)samples, error));
        CP_TRY(cp_loader_next(loader, &d->batch, error));
        for (int i = 0; i < d->batch->size && drawn < samples; i++, drawn++) {
            int row = drawn / columns, column = drawn % columns;
            draw_sample(d, (size_t)i,
                        cp_picture_view(sheet, cp_rect_shift(cell, GAP + column * (cell.x2 + GAP),
                                                             GAP + row * (cell.y2 + GAP))));
            cp_path name = cp_path_join("", cp_dataset_image_path(dataset, (size_t)d->batch->image_index[i]));
            cp_put_string(&call->json, NULL, name.text);
            cp_make_printable(name.text);
            cli_print(call, "row %d, column %d: %4d instances  %s\n", row + 1, column + 1,
                      d->batch->offsets[i + 1] - d->batch->offsets[i], name.text);
        }
    }
    return CP_OK;
}

static cp_status draw(cli_call *call, const cp_dataset *dataset, cp_loader *loader, cp_error *error)
{
    const char *path = cli_text(call, "--output");
    CP_TRY(protect_inputs(call, path, dataset, error));
    const cp_memory_plan *plan = cp_loader_plan(loader);
    int samples = cli_int(call, "--samples"), columns = cp_ceil(sqrt(samples)),
        rows = cp_divide_up(samples, columns);
    double scale = (double)cli_int(call, "--cell") / CP_MAX(plan->max_width, plan->max_height);
    cp_rect cell = {0, 0, cp_ceil(plan->max_width * scale - 1e-6), cp_ceil(plan->max_height * scale - 1e-6)};
    cp_picture sheet;
    CP_TRY(
        cp_picture_alloc(&sheet, columns * (cell.x2 + GAP) + GAP, rows * (cell.y2 + GAP) + GAP, 3, 1, error));
    drawing d = {.stride = cli_int(call, "--mask-stride"),
                 .dense = cp_alloc((size_t)plan->max_width, (size_t)plan->max_height),
                 .words = cp_alloc(cp_bitmap_words(plan->max_width, plan->max_height), sizeof(uint64_t))};
    cp_put_open(&call->json, "samples", '[');
    cp_status status = d.dense && d.words
                           ? fill_sheet(call, dataset, loader, &d, &sheet, columns, cell, error)
                           : cp_fail_memory(error, "a mask");
    cp_put_close(&call->json, ']');
    const char *ending = strrchr(path, '.');
    bool jpeg = ending && (strcasecmp(ending, ".jpg") == 0 || strcasecmp(ending, ".jpeg") == 0);
    if (status == CP_OK)
        status = jpeg ? cp_write_jpeg(path, &sheet, 90, error) : cp_write_png(path, &sheet, error);
    if (status == CP_OK) {
        cp_put_string(&call->json, "output", path);
        cli_print(call, "wrote %s\n", path);
    }
    free(d.dense);
    free(d.words);
    free(sheet.pixels);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_loader_options options = loader_options_of(call);
    options.layout = CP_NHWC;
    options.skip_normalize = options.no_cache = true;
    return with_loader(call, &options, draw, error);
}

const cli_command preview_command = {
    .name = "preview",
    .operands = "ANN",
    .summary = "Draw a contact sheet of samples as the loader makes them",
    .details =
        "Each mask has a colour of its own, boxes have that of their class, and ignored regions are striped.",
    .example = "data/train.json --config configs/crop-and-limit.json -o sheet.png",
    .flags = {(const cli_flag[]){
                  {"--output", FLAG_TEXT, "FILE",
                   "Write the sheet to this file, as a PNG unless its name ends in .jpg or .jpeg.",
                   .required = true},
                  {"--samples", FLAG_INT, "N", "Draw N samples.", "9", .min = 1, .max = 400},
                  {"--cell", FLAG_INT, "PIXELS", "Draw each sample with a long side of this many pixels.",
                   "512", .min = 32, .max = 3000},
                  {0}},
              loader_flags, batch_flags, label_flags, dataset_flags},
    .run = run,
};
