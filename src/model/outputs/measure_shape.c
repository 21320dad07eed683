#include <stdlib.h>
#include <string.h>

#include "base/hull.h"
#include "base/memory.h"
#include "image/calibration.h"
#include "model/outputs/measure.h"
#include "model/outputs/object_pixels.h"

enum { AREA, CENTROID_X, CENTROID_Y, BOX_X1, BOX_Y1, BOX_X2, BOX_Y2, PERIMETER, MAJOR, MINOR, ANGLE };
enum { RBOX_X = ANGLE + 1, RBOX_Y, RBOX_LENGTH, RBOX_WIDTH, RBOX_ANGLE };

const char *const cd_shape_columns[CD_SHAPE_COLUMNS] = {
    [AREA] = "area",
    [CENTROID_X] = "centroid_x",
    [CENTROID_Y] = "centroid_y",
    [BOX_X1] = "box_x1",
    [BOX_Y1] = "box_y1",
    [BOX_X2] = "box_x2",
    [BOX_Y2] = "box_y2",
    [PERIMETER] = "perimeter",
    [MAJOR] = "major_axis",
    [MINOR] = "minor_axis",
    [ANGLE] = "angle",
    [RBOX_X] = "rbox_x",
    [RBOX_Y] = "rbox_y",
    [RBOX_LENGTH] = "rbox_length",
    [RBOX_WIDTH] = "rbox_width",
    [RBOX_ANGLE] = "rbox_angle",
};

size_t cd_shape_column_count(bool rotated)
{
    return rotated ? CD_SHAPE_COLUMNS : RBOX_X;
}

void cd_stated_pixel_size(const char *path, const cp_image_info *info, double pixel_size[2])
{
    cp_calibration calibration = cp_read_calibration(path, info);
    pixel_size[0] = calibration.pixel_size[0];
    pixel_size[1] = calibration.pixel_size[1];
}

/* ---- Moments ---- */

/* Sums over the pixels, with x and y from the extent's corner. They are whole numbers, and so exact. */
typedef struct {
    double count, x, y, xx, xy, yy;
} moments;

/* 0^2 + 1^2 + ... + (end - 1)^2 */
static double squares_below(double end)
{
    return (end - 1) * end * (2 * end - 1) / 6;
}

static moments sum_moments(const cp_runs *runs, cp_rect extent)
{
    moments sums = {0};
    for (const cp_run *run = runs->items; run < runs->items + runs->count; run++) {
        double x = run->x - extent.x1;
        double top = run->y1 - extent.y1;
        double end = run->y2 - extent.y1;
        double count = end - top;
        double sum_y = (top + end - 1) * count / 2;
        sums.count += count;
        sums.x += x * count;
        sums.y += sum_y;
        sums.xx += x * x * count;
        sums.xy += x * sum_y;
        sums.yy += squares_below(end) - squares_below(top);
    }
    return sums;
}

/* The ellipse with the same covariance: each axis is 4 times the root of an eigenvalue. */
static void fit_ellipse(moments sums, const double size[2], double *values)
{
    double n = sums.count;
    double xx = (n * sums.xx - sums.x * sums.x) / (n * n) * size[0] * size[0];
    double xy = (n * sums.xy - sums.x * sums.y) / (n * n) * size[0] * size[1];
    double yy = (n * sums.yy - sums.y * sums.y) / (n * n) * size[1] * size[1];
    double spread = hypot((xx - yy) / 2, xy);
    values[MAJOR] = 4 * sqrt((xx + yy) / 2 + spread);
    values[MINOR] = 4 * sqrt(fmax((xx + yy) / 2 - spread, 0));
    if (xx == yy) /* regionprops' choice, even for a disc */
        values[ANGLE] = xy > 0 ? CP_PI / 4 : -CP_PI / 4;
    else
        values[ANGLE] = atan2(2 * xy, yy - xx) / 2;
}

/* ---- The perimeter ---- */

/* A border pixel lacks one of its four neighbours. The perimeter is the length of the line through the
 * centres of such pixels (Benkrid and Crookes). Only four columns are held, so a large object costs little.
 */
enum { HELD_COLUMNS = 4, INSIDE = 1, BORDER = 2 };

typedef struct {
    uint8_t *cells;
    size_t height; /* with an empty row above and below */
} column_window;

static uint8_t *column_at(column_window window, int x)
{
    return window.cells + (size_t)(x + HELD_COLUMNS) % HELD_COLUMNS * window.height;
}

static void mark_border(column_window window, int x)
{
    const uint8_t *left = column_at(window, x - 1);
    const uint8_t *right = column_at(window, x + 1);
    uint8_t *own = column_at(window, x);
    for (size_t y = 1; y + 1 < window.height; y++)
        if (own[y] && !(left[y] && right[y] && own[y - 1] && own[y + 1]))
            own[y] = BORDER;
}

/* One border pixel's share, from the numbers of border pixels beside it. With square pixels these are
 * scikit-image's weights: 1, sqrt 2, and their mean. */
static double share_of_length(int across, int down, int diagonal, const double size[2])
{
    int straight = across + down;
    double straight_length = across * size[0] + down * size[1];
    if ((straight == 2 || straight == 3) && diagonal <= 2)
        return straight_length / straight;
    if ((straight == 0 && diagonal == 2) || (straight == 1 && diagonal == 3))
        return hypot(size[0], size[1]);
    if (straight == 1 && (diagonal == 1 || diagonal == 2))
        return (straight_length + hypot(size[0], size[1])) / 2;
    return 0;
}

static double length_in_column(column_window window, int x, const double size[2])
{
    const uint8_t *left = column_at(window, x - 1);
    const uint8_t *own = column_at(window, x);
    const uint8_t *right = column_at(window, x + 1);
    double length = 0;
    for (size_t y = 1; y + 1 < window.height; y++) {
        if (own[y] != BORDER)
            continue;
        int across = (left[y] == BORDER) + (right[y] == BORDER);
        int down = (own[y - 1] == BORDER) + (own[y + 1] == BORDER);
        int diagonal = (left[y - 1] == BORDER) + (left[y + 1] == BORDER) + (right[y - 1] == BORDER) +
                       (right[y + 1] == BORDER);
        length += share_of_length(across, down, diagonal, size);
    }
    return length;
}

static cp_status measure_perimeter(const cp_runs *runs, cp_rect extent, const double size[2], double *length,
                                   cp_error *error)
{
    column_window window = {.height = (size_t)cp_rect_height(extent) + 2};
    window.cells = cp_alloc(window.height, HELD_COLUMNS);
    if (!window.cells)
        return cp_fail_memory(error, "a mask");
    *length = 0;
    const cp_run *run = runs->items;
    for (int x = extent.x1; x < extent.x2 + 2; x++) {
        uint8_t *column = column_at(window, x);
        memset(column, 0, window.height);
        for (; run < runs->items + runs->count && run->x == x; run++)
            memset(column + 1 + run->y1 - extent.y1, INSIDE, (size_t)(run->y2 - run->y1));
        mark_border(window, x - 1);
        *length += length_in_column(window, x - 2, size);
    }
    free(window.cells);
    return CP_OK;
}

static cp_status measure_runs(const cp_runs *runs, const double size[2], double *values, cp_error *error)
{
    cp_rect extent = cp_runs_extent(runs);
    moments sums = sum_moments(runs, extent);
    values[AREA] = sums.count * size[0] * size[1];
    values[CENTROID_X] = (extent.x1 + sums.x / sums.count) * size[0];
    values[CENTROID_Y] = (extent.y1 + sums.y / sums.count) * size[1];
    values[BOX_X1] = extent.x1;
    values[BOX_Y1] = extent.y1;
    values[BOX_X2] = extent.x2;
    values[BOX_Y2] = extent.y2;
    fit_ellipse(sums, size, values);
    return measure_perimeter(runs, extent, size, &values[PERIMETER], error);
}

/* Its centre stays in pixels, as the upright box does. */
static void measure_rotated_box(const float rbox[5], const double size[2], double *values)
{
    float in_units[5] = {0, 0, rbox[2], rbox[3], rbox[4]};
    cp_map_rotated_box((cp_map){.x.scale = size[0], .y.scale = size[1]}, in_units);
    values[RBOX_X] = rbox[0];
    values[RBOX_Y] = rbox[1];
    values[RBOX_LENGTH] = in_units[2];
    values[RBOX_WIDTH] = in_units[3];
    values[RBOX_ANGLE] = in_units[4];
}

cp_status cd_measure_shape(const cp_object_set *objects, size_t index, const double pixel_size[2],
                           double *values, cp_error *error)
{
    if (objects->items[index].rotated)
        measure_rotated_box(objects->items[index].rbox, pixel_size, values);
    cd_object_pixels pixels = {0};
    cp_status status = cd_load_visible(objects, index, &pixels, error);
    if (status == CP_OK)
        status = measure_runs(&pixels.runs, pixel_size, values, error);
    cd_object_pixels_free(&pixels);
    return status;
}
