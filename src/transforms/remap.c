#include "transforms/remap.h"

#include "transforms/elastic.h"
#include "transforms/sample.h"

enum { ACROSS, DOWN };

static cp_box output_of(const cp_remap *remap)
{
    return (cp_box){.x2 = remap->width, .y2 = remap->height};
}

/* ---- Perspective ---- */

cp_point cp_homography_apply(const cp_homography *map, cp_point point)
{
    double sums[3];
    for (int i = 0; i < 3; i++)
        sums[i] = map->m[i][0] * point.x + map->m[i][1] * point.y + map->m[i][2];
    return (cp_point){.x = sums[0] / sums[2], .y = sums[1] / sums[2]};
}

/* The adjugate, since a homography's scale does not matter. */
cp_homography cp_homography_inverse(const cp_homography *map)
{
    cp_homography inverse;
    for (int i = 0; i < 3; i++) {
        const double *a = map->m[(i + 1) % 3], *b = map->m[(i + 2) % 3];
        for (int j = 0; j < 3; j++)
            inverse.m[j][i] = a[(j + 1) % 3] * b[(j + 2) % 3] - a[(j + 2) % 3] * b[(j + 1) % 3];
    }
    return inverse;
}

static void perspective_row(const cp_homography *back, int x, int y, int count, float *xs, float *ys)
{
    float slopes[3], starts[3];
    for (int i = 0; i < 3; i++) {
        slopes[i] = (float)back->m[i][0];
        starts[i] = (float)(back->m[i][0] * 0.5 + back->m[i][1] * (y + 0.5) + back->m[i][2]);
    }
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float column = (float)(x + i), scale = 1 / (slopes[2] * column + starts[2]);
        xs[i] = (slopes[0] * column + starts[0]) * scale;
        ys[i] = (slopes[1] * column + starts[1]) * scale;
    }
}

/* The corners of a region's image, and their bounds. The region must not reach the horizon. */
static void project(const cp_homography *map, cp_region *region)
{
    region->count = cp_region_corners(region, region->corners);
    for (int i = 0; i < region->count; i++)
        region->corners[i] = cp_homography_apply(map, region->corners[i]);
    region->bounds = (cp_box){.x2 = 1, .y2 = 1}; /* anything but empty, for the move to find them anew */
    cp_region_move(region, CP_IDENTITY);
}

static void clip_to_quadrilateral(const cp_remap *remap, cp_box box, cp_region *seen)
{
    cp_region quadrilateral;
    cp_region_set(&quadrilateral, output_of(remap));
    project(&remap->back, &quadrilateral);
    cp_region_set(seen, box);
    cp_region_intersect(seen, &quadrilateral);
}

static cp_box perspective_box(const cp_remap *remap, cp_box box)
{
    cp_region seen;
    clip_to_quadrilateral(remap, box, &seen);
    if (cp_box_empty(seen.bounds))
        return (cp_box){0};
    cp_homography forward = cp_homography_inverse(&remap->back);
    project(&forward, &seen);
    return seen.bounds;
}

/* ---- Grid ---- */

static void grid_run(const cp_grid_axis *axis, int side, int first, int count, float *sources)
{
    for (int done = 0; done < count;) {
        int cell = CP_MIN((first + done) / axis->cell, axis->steps), start = cell * axis->cell;
        int end = cell == axis->steps ? side : start + axis->cell;
        float knot = axis->knots[cell] + 0.5F;
        float slope = (axis->knots[cell + 1] - axis->knots[cell]) / (float)CP_MAX(end - start - 1, 1);
        int past = CP_MIN(end - first, count);
#pragma omp simd
        for (int i = done; i < past; i++)
            sources[i] = knot + slope * (float)(first + i - start);
        done = past;
    }
}

static float grid_source(const cp_grid_axis *axis, int side, int pixel)
{
    float source = 0;
    grid_run(axis, side, pixel, 1, &source);
    return source;
}

/* Past the first and the last pixel, it goes on unscaled. */
static double grid_forward(const cp_remap *remap, int which, double position)
{
    const cp_grid_axis *axis = &remap->grid[which];
    int side = which == ACROSS ? remap->width : remap->height, low = 0, high = side - 1;
    if (position <= grid_source(axis, side, low))
        return position - grid_source(axis, side, low) + 0.5;
    if (position > grid_source(axis, side, high))
        return position - grid_source(axis, side, high) + high + 0.5;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (grid_source(axis, side, middle) < position)
            low = middle;
        else
            high = middle;
    }
    double before = grid_source(axis, side, low);
    return low + 0.5 + (position - before) / (grid_source(axis, side, high) - before);
}

static cp_box grid_box(const cp_remap *remap, cp_box box)
{
    return (cp_box){.x1 = grid_forward(remap, ACROSS, box.x1),
                    .y1 = grid_forward(remap, DOWN, box.y1),
                    .x2 = grid_forward(remap, ACROSS, box.x2),
                    .y2 = grid_forward(remap, DOWN, box.y2)};
}

/* ---- Holes ---- */

static cp_rect hole_at(const cp_remap *remap, int number)
{
    const cp_node *patch = &remap->holes.patches[number];
    cp_rect size = {.x2 = patch->canvas.width, .y2 = patch->canvas.height};
    return cp_rect_shift(size, (int)patch->place.x0, (int)patch->place.y0);
}

static void holes_row(const cp_remap *remap, int x, int y, int count, float *xs, float *ys)
{
    for (int i = 0; i < count; i++) {
        xs[i] = (float)(x + i) + 0.5F;
        ys[i] = (float)y + 0.5F;
    }
    cp_rect row = {.x1 = x, .y1 = y, .x2 = x + count, .y2 = y + 1};
    for (int k = 0; k < remap->holes.count; k++) {
        cp_rect hole = cp_rect_intersect(hole_at(remap, k), row);
        for (int column = hole.x1; column < hole.x2; column++)
            xs[column - x] = -1;
    }
}

static bool is_in_a_hole(const cp_remap *remap, cp_point point)
{
    for (int k = 0; k < remap->holes.count; k++)
        if (cp_box_holds(cp_box_of_rect(hole_at(remap, k)), point.x, point.y))
            return true;
    return false;
}

/* ---- Any ---- */

void cp_remap_row(const cp_remap *remap, int x, int y, int count, float *xs, float *ys)
{
    if (remap->kind == CP_REMAP_PERSPECTIVE) {
        perspective_row(&remap->back, x, y, count, xs, ys);
    } else if (remap->kind == CP_REMAP_ELASTIC) {
        cp_elastic_row(&remap->field, x, y, count, xs, ys);
    } else if (remap->kind == CP_REMAP_HOLES) {
        holes_row(remap, x, y, count, xs, ys);
    } else {
        float source = grid_source(&remap->grid[DOWN], remap->height, y);
        grid_run(&remap->grid[ACROSS], remap->width, x, count, xs);
        for (int i = 0; i < count; i++)
            ys[i] = source;
    }
}

bool cp_remap_point(const cp_remap *remap, cp_point *point)
{
    if (remap->kind == CP_REMAP_HOLES)
        return !is_in_a_hole(remap, *point);
    if (remap->kind == CP_REMAP_PERSPECTIVE) {
        cp_homography forward = cp_homography_inverse(&remap->back);
        *point = cp_homography_apply(&forward, *point);
    } else if (remap->kind == CP_REMAP_ELASTIC) {
        *point = cp_elastic_forward(remap, *point);
    } else {
        *point =
            (cp_point){.x = grid_forward(remap, ACROSS, point->x), .y = grid_forward(remap, DOWN, point->y)};
    }
    return point->x >= 0 && point->y >= 0 && point->x <= remap->width && point->y <= remap->height;
}

cp_box cp_remap_seen(const cp_remap *remap, cp_box box)
{
    if (remap->kind != CP_REMAP_PERSPECTIVE)
        return cp_box_clip(box, cp_affine_box(cp_affine_inverse(remap->affine), output_of(remap)));
    cp_region seen;
    clip_to_quadrilateral(remap, box, &seen);
    return seen.bounds;
}

cp_box cp_remap_box(const cp_remap *remap, cp_box box)
{
    if (remap->kind == CP_REMAP_PERSPECTIVE)
        box = perspective_box(remap, box);
    else if (remap->kind == CP_REMAP_ELASTIC)
        box = cp_elastic_box(remap, box);
    else if (remap->kind == CP_REMAP_GRID)
        box = grid_box(remap, box);
    return cp_box_clip(box, output_of(remap));
}

cp_rect cp_remap_reach(const cp_remap *remap, cp_box box)
{
    const double rounding = 0.02; /* rows are worked out in floats */
    if (cp_box_empty(box))
        return (cp_rect){0};
    box = (cp_box){
        .x1 = box.x1 - rounding, .y1 = box.y1 - rounding, .x2 = box.x2 + rounding, .y2 = box.y2 + rounding};
    cp_rect reach = remap->kind == CP_REMAP_ELASTIC ? cp_elastic_reach(remap, box)
                                                    : cp_box_cover(cp_remap_box(remap, box));
    return cp_rect_intersect(reach, cp_box_cover(output_of(remap)));
}
