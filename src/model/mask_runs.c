#include "model/mask_runs.h"

/* The first and last rows above the threshold, in each column. */
static void find_spans(const cd_logit_grid *grid, int *firsts, int *lasts)
{
    for (int x = 0; x < grid->width; x++) {
        firsts[x] = grid->height;
        lasts[x] = -1;
    }
    const float *logit = grid->logits;
    for (int y = 0; y < grid->height; y++) {
        for (int x = 0; x < grid->width; x++) {
            if (*logit++ > grid->threshold) {
                firsts[x] = CP_MIN(firsts[x], y);
                lasts[x] = y;
            }
        }
    }
}

static int first_pixel_past(const cd_logit_grid *grid, double row, int image_height)
{
    double y = cp_axis_apply(grid->to_image.y, row + 0.5) - 0.5;
    return y > 0 ? cp_ceil(CP_MIN(y, image_height)) : 0;
}

void cd_mask_runs(const cd_logit_grid *grid, int image_width, int image_height, int *spans, cp_rle *rle)
{
    int *firsts = spans, *lasts = spans + grid->width;
    find_spans(grid, firsts, lasts);
    cp_axis back = cp_map_inverse(grid->to_image).x;
    cp_rle_begin(rle);
    for (int x = 0; x < image_width; x++) {
        double column = cp_axis_apply(back, x + 0.5) - 0.5;
        if (column < -1 || column > grid->width)
            continue;
        column = CP_CLAMP(column, 0, grid->width - 1);
        int left = (int)column, right = CP_MIN(left + 1, grid->width - 1);
        int first = CP_MAX(CP_MIN(firsts[left], firsts[right]) - 1, 0),
            last = CP_MAX(lasts[left], lasts[right]) + 1, start = 0;
        double above = -1;
        for (int y = first; y <= last; y++) {
            const float *row = grid->logits + (size_t)CP_MIN(y, grid->height - 1) * (size_t)grid->width;
            double level = y == grid->height
                               ? -1
                               : row[left] + (column - left) * (row[right] - row[left]) - grid->threshold;
            if ((level > 0) != (above > 0)) {
                /* Past the outer cells' centres, the level stays theirs up to the grid's edge. */
                double crossing = y == 0 || y == grid->height ? y - 0.5 : y - 1 + above / (above - level);
                int pixel = first_pixel_past(grid, crossing, image_height);
                if (level <= 0 && pixel > start)
                    cp_rle_add_run(rle, (int64_t)x * image_height + start, pixel - start);
                start = pixel;
            }
            above = level;
        }
    }
    cp_rle_end(rle, (int64_t)image_width * image_height);
}
