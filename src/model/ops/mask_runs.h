/* Where the bilinear upsampling of a mask's logits exceeds a threshold, as runs down the image's columns.
 * The upsampled mask is never made: between two cells it is a line, whose crossing is solved for. */
#ifndef CD_MODEL_OPS_MASK_RUNS_H
#define CD_MODEL_OPS_MASK_RUNS_H

#include "base/axis_map.h"
#include "coco/rle.h"
#include "model/ops/nms.h"

/* The limits of one call of a mask operation. A mask's place takes no more room in the list than a run. */
enum {
    CD_MASK_LIST_CAPACITY = 1 << 16,
    CD_MOST_MASKS = 4096,
    CD_MOST_RUNS = CD_MASK_LIST_CAPACITY - CD_MOST_MASKS
};

typedef struct {
    int width, height; /* of the image */
    cp_map to_image;   /* from the cells of the logits, without a mirror */
    cp_axis to_cells;  /* back, for columns */
    float threshold;
    cp_rect within; /* the pixels of the image that the mask may have */
} cd_mask_frame;

struct cd_mask_request {
    cd_scored_box detection;
    cd_mask_frame frame;
};

typedef struct {
    float *logits;
    int *firsts, *lasts; /* in each column, the outermost rows above the threshold; else `height` and -1 */
    int width, height;
} cd_logit_grid;

typedef struct {
    int column, start, length;
} cd_run;

/* A mask operation's list starts with a place for each request, and the masks' runs follow, in any order of
 * the masks. Its count is that of all their runs. If that is over CD_MOST_RUNS, some masks are only counted.
 */
typedef struct {
    int first;
    int count; /* at most CD_MOST_RUNS + 1 */
} cd_mask_place;

CP_ANYWHERE cd_mask_place *cd_mask_places(cd_tensor list)
{
    return (cd_mask_place *)cd_list_items(list);
}

CP_ANYWHERE cd_run *cd_mask_runs(cd_tensor list, int masks)
{
    return (cd_run *)(cd_mask_places(list) + masks);
}

CP_ANYWHERE bool cd_is_listed(cd_mask_place place)
{
    return place.first >= 0 && place.count >= 0 && place.count <= CD_MOST_RUNS - place.first;
}

/* Of a grid with the map's sides. */
static inline size_t cd_logit_grid_bytes(cd_tensor map)
{
    return cd_tensor_pixels(map) * sizeof(float) + 2 * (size_t)map.width * sizeof(int);
}

CP_ANYWHERE cd_logit_grid cd_logit_grid_in(void *memory, cd_tensor map)
{
    cd_logit_grid grid;
    grid.logits = (float *)memory;
    grid.firsts = (int *)(grid.logits + cd_tensor_pixels(map));
    grid.lasts = grid.firsts + map.width;
    grid.width = map.width;
    grid.height = map.height;
    return grid;
}

CP_ANYWHERE int cd_most_runs_in_column(int grid_height)
{
    return grid_height / 2 + 1;
}

/* The cells of a grid that the frame's pixels are interpolated from. No other logit needs to be made. */
CP_ANYWHERE cp_rect cd_frame_cells(const cd_mask_frame *frame, const cd_logit_grid *grid)
{
    cp_axis down = frame->to_image.y;
    cp_box box = {
        cp_axis_apply(frame->to_cells, frame->within.x1), (frame->within.y1 - down.offset) / down.scale,
        cp_axis_apply(frame->to_cells, frame->within.x2), (frame->within.y2 - down.offset) / down.scale};
    cp_rect cells;
    cells.x1 = CP_CLAMP(cp_floor(box.x1) - 1, 0, grid->width - 1);
    cells.y1 = CP_CLAMP(cp_floor(box.y1) - 1, 0, grid->height);
    cells.x2 = CP_CLAMP(cp_ceil(box.x2) + 2, cells.x1 + 1, grid->width);
    cells.y2 = CP_CLAMP(cp_ceil(box.y2) + 1, cells.y1, grid->height);
    return cells;
}

/* Fills `firsts` and `lasts` for a column of those cells. The rows next to them are given a level below the
 * threshold, and the rest are never read. */
CP_ANYWHERE void cd_find_column_span(const cd_logit_grid *grid, cp_rect cells, int x, float threshold)
{
    float *column = grid->logits + x;
    size_t width = (size_t)grid->width;
    int first = grid->height;
    int last = -1;
    for (int y = cells.y1; y < cells.y2; y++) {
        if (column[(size_t)y * width] > threshold) {
            first = CP_MIN(first, y);
            last = y;
        }
    }
    grid->firsts[x] = first;
    grid->lasts[x] = last;
    if (cells.y1 > 0)
        column[(size_t)(cells.y1 - 1) * width] = threshold - 1;
    if (cells.y2 < grid->height)
        column[(size_t)cells.y2 * width] = threshold - 1;
}

CP_ANYWHERE int cd_first_pixel_past(const cd_mask_frame *frame, double row)
{
    double y = cp_axis_apply(frame->to_image.y, row + 0.5) - 0.5;
    return y > frame->within.y1 ? cp_ceil(CP_MIN(y, frame->within.y2)) : frame->within.y1;
}

/* Returns their number. `runs` may be NULL. */
CP_ANYWHERE int cd_column_runs(const cd_logit_grid *grid, const cd_mask_frame *frame, int x, cd_run *runs)
{
    double column = cp_axis_apply(frame->to_cells, x + 0.5) - 0.5;
    if (column < -1 || column > grid->width)
        return 0;
    column = CP_CLAMP(column, 0, grid->width - 1);
    int left = (int)column;
    int right = CP_MIN(left + 1, grid->width - 1);
    int first = CP_MAX(CP_MIN(grid->firsts[left], grid->firsts[right]) - 1, 0);
    int last = CP_MAX(grid->lasts[left], grid->lasts[right]) + 1;
    int height = grid->height;
    size_t width = (size_t)grid->width;
    double across = column - left;
    double threshold = frame->threshold;
    double above = -1; /* the last row's level over the threshold */
    int start = 0, count = 0;
    const float *row = grid->logits + (size_t)first * width;
    for (int y = first; y <= last; y++) {
        double level = -1;
        if (y < height) {
            level = row[left] + across * (row[right] - row[left]) - threshold;
            row += width;
        }
        if ((level > 0) != (above > 0)) {
            /* Past the outer cells' centres, the level stays theirs up to the grid's edge. At the top it goes
             * half a cell further, as at the sides, since centred masks' grids start within the image. */
            double crossing = y == 0 ? -1 : y == height ? y - 0.5 : y - 1 + above / (above - level);
            int pixel = cd_first_pixel_past(frame, crossing);
            bool ends = level <= 0 && pixel > start;
            if (ends && runs)
                runs[count] = (cd_run){x, start, pixel - start};
            count += ends;
            start = pixel;
        }
        above = level;
    }
    return count;
}

/* Adds the runs of one of the `masks` in a list on the host, unless they were only counted. */
static inline void cd_add_mask(cp_rle *rle, const cd_mask_frame *frame, cd_tensor list, int number, int masks)
{
    cd_mask_place place = cd_mask_places(list)[number];
    if (!cd_is_listed(place))
        return;
    const cd_run *runs = cd_mask_runs(list, masks) + place.first;
    for (const cd_run *run = runs; run < runs + place.count; run++)
        cp_rle_add_run(rle, (int64_t)run->column * frame->height + run->start, run->length);
}

#endif
