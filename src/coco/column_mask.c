#include "coco/column_mask.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/raster.h"

enum { ROW_BITS = 20, HALF_COLUMN_BITS = 32 - ROW_BITS };

static uint32_t start_at(int x, int y)
{
    return (uint32_t)x >> HALF_COLUMN_BITS << ROW_BITS | (uint32_t)y;
}

static uint32_t end_at(int x, int y)
{
    return (uint32_t)x << ROW_BITS | (uint32_t)y;
}

static int row_of(uint32_t field)
{
    return (int)(field & ((1 << ROW_BITS) - 1));
}

static int column_of(cp_column_run run)
{
    return (int)(run.start >> ROW_BITS << HALF_COLUMN_BITS | run.end >> ROW_BITS);
}

static bool reserve_runs(cp_mask_pool *pool, size_t more)
{
    size_t wanted = pool->run_count + more;
    pool->failed |= wanted > pool->run_capacity && !CP_GROW(pool->runs, pool->run_capacity, wanted);
    return !pool->failed;
}

/* Visits the pixels that differ from the one above, row by row. Each advances its column's cursor, which
 * counts starts and ends of runs alike; with `runs`, it is also written there. */
static void sweep_edges(const cp_bitmap *bitmap, size_t *cursors, cp_column_run *runs)
{
    cp_rect rect = bitmap->rect;
    for (int y = rect.y1; y <= rect.y2; y++) {
        const uint64_t *above = y > rect.y1 ? cp_bitmap_row(bitmap, y - 1) : NULL;
        const uint64_t *row = y < rect.y2 ? cp_bitmap_row(bitmap, y) : NULL;
        for (size_t word = 0; word < bitmap->row_words; word++) {
            for (uint64_t edges = (above ? above[word] : 0) ^ (row ? row[word] : 0); edges;
                 edges &= edges - 1) {
                int column = (int)word * 64 + __builtin_ctzll(edges);
                size_t edge = cursors[column]++;
                if (runs && edge % 2)
                    runs[edge / 2].end = end_at(rect.x1 + column, y);
                else if (runs)
                    runs[edge / 2].start = start_at(rect.x1 + column, y);
            }
        }
    }
}

static void add_polygons(cp_mask_pool *pool, cp_shape shape)
{
    cp_rect window = cp_rect_intersect(pool->canvas, cp_box_cover(cp_shape_bounds(shape)));
    if (cp_rect_empty(window))
        return;
    size_t width = (size_t)cp_rect_width(window), edges = 0;
    pool->failed |= !CP_GROW(pool->words, pool->word_capacity,
                             cp_raster_words(cp_rect_width(window), cp_rect_height(window)) + 1) ||
                    !CP_GROW(pool->cursors, pool->cursor_capacity, width);
    if (pool->failed)
        return;
    cp_bitmap bitmap = cp_rasterize(shape, CP_IDENTITY_MAP, window, pool->words);
    memset(pool->cursors, 0, width * sizeof *pool->cursors);
    sweep_edges(&bitmap, pool->cursors, NULL);
    for (size_t column = 0; column < width; column++) {
        size_t count = pool->cursors[column];
        pool->cursors[column] = edges;
        edges += count;
    }
    if (!edges || !reserve_runs(pool, edges / 2))
        return;
    sweep_edges(&bitmap, pool->cursors, pool->runs + pool->run_count);
    pool->run_count += edges / 2;
}

static void add_runs(cp_mask_pool *pool, cp_shape shape)
{
    for (cp_run_reader run = cp_runs_begin(shape.code); cp_runs_next(&run) && reserve_runs(pool, 1);)
        pool->runs[pool->run_count++] = (cp_column_run){.start = start_at((int)run.x, (int)run.y1),
                                                        .end = end_at((int)run.x, (int)run.y2)};
}

static cp_rect rect_of(cp_column_run run)
{
    int x = column_of(run);
    return (cp_rect){x, row_of(run.start), x + 1, row_of(run.end)};
}

/* The mask of the runs from `first_run` to the pool's end. */
static cp_column_mask measure_last(const cp_mask_pool *pool, size_t first_run)
{
    cp_column_mask mask = {.first_run = first_run, .end_run = pool->run_count};
    mask.run_per_column = true;
    for (size_t i = mask.first_run; i < mask.end_run; i++) {
        mask.run_per_column &= i == mask.first_run || rect_of(pool->runs[i]).x1 == mask.extent.x2;
        mask.pixels += cp_rect_height(rect_of(pool->runs[i]));
        mask.extent = cp_rect_union(mask.extent, rect_of(pool->runs[i]));
    }
    return mask;
}

cp_column_mask cp_mask_pool_add(cp_mask_pool *pool, cp_shape shape)
{
    size_t first_run = pool->run_count;
    if (shape.kind == CP_SHAPE_POLYGONS)
        add_polygons(pool, shape);
    else if (shape.kind == CP_SHAPE_RUNS)
        add_runs(pool, shape);
    return measure_last(pool, first_run);
}

cp_column_mask cp_mask_pool_add_runs(cp_mask_pool *pool, const cp_runs *runs)
{
    size_t first_run = pool->run_count;
    pool->failed |= runs->failed;
    for (size_t i = 0; i < runs->count && reserve_runs(pool, 1); i++) {
        cp_run run = runs->items[i];
        pool->runs[pool->run_count++] =
            (cp_column_run){.start = start_at(run.x, run.y1), .end = end_at(run.x, run.y2)};
    }
    return measure_last(pool, first_run);
}

void cp_mask_pool_to_rle(const cp_mask_pool *pool, const cp_column_mask *mask, cp_rle *rle)
{
    cp_rle_begin(rle);
    for (size_t i = mask->first_run; i < mask->end_run; i++) {
        cp_rect run = cp_rect_intersect(rect_of(pool->runs[i]), pool->canvas);
        if (!cp_rect_empty(run))
            cp_rle_add_run(rle, (int64_t)run.x1 * pool->canvas.y2 + run.y1, cp_rect_height(run));
    }
    cp_rle_end(rle, cp_rect_area(pool->canvas));
}

void cp_mask_pool_free(cp_mask_pool *pool)
{
    free(pool->runs);
    free(pool->words);
    free(pool->cursors);
}

/* With one run in each column of both masks, the loop has no branch and vectorises. */
static int64_t shared_by_column(const cp_mask_pool *pool, const cp_column_mask *a, const cp_column_mask *b)
{
    int left = CP_MAX(a->extent.x1, b->extent.x1), right = CP_MIN(a->extent.x2, b->extent.x2);
    if (left >= right)
        return 0;
    const cp_column_run *first = pool->runs + a->first_run + (left - a->extent.x1);
    const cp_column_run *second = pool->runs + b->first_run + (left - b->extent.x1);
    for (int i = 0; i < right - left; i += 8) /* a cache line at a time */
        __builtin_prefetch(second + i);
    int64_t shared = 0;
#pragma omp simd reduction(+ : shared)
    for (int i = 0; i < right - left; i++) {
        int top = CP_MAX(row_of(first[i].start), row_of(second[i].start));
        int bottom = CP_MIN(row_of(first[i].end), row_of(second[i].end));
        shared += CP_MAX(bottom - top, 0);
    }
    return shared;
}

int64_t cp_shared_pixels(const cp_mask_pool *pool, const cp_column_mask *a, const cp_column_mask *b)
{
    if (a->run_per_column && b->run_per_column)
        return shared_by_column(pool, a, b);
    int64_t shared = 0;
    for (size_t i = a->first_run, k = b->first_run; i < a->end_run && k < b->end_run;) {
        cp_rect first = rect_of(pool->runs[i]), second = rect_of(pool->runs[k]);
        int overlap = CP_MIN(first.y2, second.y2) - CP_MAX(first.y1, second.y1);
        shared += first.x1 == second.x1 ? CP_MAX(overlap, 0) : 0;
        int64_t first_end = (int64_t)first.x1 << ROW_BITS | first.y2;
        int64_t second_end = (int64_t)second.x1 << ROW_BITS | second.y2;
        i += first_end <= second_end;
        k += second_end <= first_end;
    }
    return shared;
}

static void accumulate(int64_t *values, size_t count)
{
    for (size_t i = 1; i < count; i++)
        values[i] += values[i - 1];
}

/* Along the line from the first run to the last. */
static cp_band band_of(const cp_mask_pool *pool, const cp_column_mask *mask)
{
    if (!mask->pixels)
        return (cp_band){0};
    cp_rect first = rect_of(pool->runs[mask->first_run]), last = rect_of(pool->runs[mask->end_run - 1]);
    double slope = (last.y1 + last.y2 - first.y1 - first.y2) / (2.0 * CP_MAX(last.x1 - first.x1, 1));
    double top = INFINITY, bottom = -INFINITY;
    for (size_t i = mask->first_run; i < mask->end_run; i++) {
        cp_rect run = rect_of(pool->runs[i]);
        top = CP_MIN(top, run.y1 - slope * run.x1);
        bottom = CP_MAX(bottom, run.y2 - slope * run.x1);
    }
    return (cp_band){.top = {.intercept = top, .slope = slope},
                     .bottom = {.intercept = bottom, .slope = slope}};
}

bool cp_mask_profile_take(cp_mask_profile *profile, const cp_mask_pool *pool, const cp_column_mask *mask)
{
    cp_rect extent = mask->extent;
    size_t width = (size_t)cp_rect_width(extent), height = (size_t)cp_rect_height(extent);
    if (!CP_GROW(profile->sums, profile->capacity, width + height + 3))
        return false;
    memset(profile->sums, 0, (width + height + 3) * sizeof *profile->sums);
    int64_t *columns = profile->sums, *rows = columns + width + 1;
    for (size_t i = mask->first_run; i < mask->end_run; i++) {
        cp_rect run = cp_rect_shift(rect_of(pool->runs[i]), -extent.x1, -extent.y1);
        columns[run.x2] += run.y2 - run.y1;
        rows[run.y1 + 1]++;
        rows[run.y2 + 1]--;
    }
    accumulate(columns, width + 1);
    accumulate(rows, height + 1); /* from changes to the pixels in each row */
    accumulate(rows, height + 1);
    *profile = (cp_mask_profile){.sums = profile->sums,
                                 .capacity = profile->capacity,
                                 .before = {columns, rows},
                                 .origin = {extent.x1, extent.y1},
                                 .length = {(int)width, (int)height},
                                 .band = band_of(pool, mask)};
    return true;
}

int cp_mask_median(const cp_mask_profile *profile, int axis)
{
    const int64_t *before = profile->before[axis];
    int position = 0;
    while (2 * before[position] < before[profile->length[axis]])
        position++;
    return profile->origin[axis] + position;
}
