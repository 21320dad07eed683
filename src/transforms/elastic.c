#include "transforms/elastic.h"

#include "base/random.h"

/* A value along each axis. */
typedef struct {
    float x, y;
} shift;

/* The B-spline through four values, as a + b t + c t^2 + d t^3 between the middle two. */
typedef struct {
    float a, b, c, d;
} cubic;

static inline cubic spline_of(float first, float second, float third, float fourth)
{
    const float sixth = 1 / 6.0F;
    return (cubic){.a = (first + 4 * second + third) * sixth,
                   .b = (third - first) / 2,
                   .c = (first + third) / 2 - second,
                   .d = (fourth - first) * sixth + (second - third) / 2};
}

static inline float cubic_at(cubic f, float t)
{
    return f.a + t * (f.b + t * (f.c + t * f.d));
}

/* The four rows of the lattice around a row of pixels, and what each one's random bits weigh there. */
typedef struct {
    uint64_t seed;
    float weights[4];
    int down_bits; /* where a point's shift down lies among its bits; the shift across is in the highest */
} lattice_rows;

enum { SHIFT_BITS = 24, HALF = 1 << (SHIFT_BITS - 1) };

static lattice_rows find_rows(const cp_elastic_field *field, int y)
{
    double height = y / field->spacing;
    lattice_rows rows = {.seed = field->seed + ((uint64_t)height << 32),
                         .down_bits = field->same_both_ways ? 64 - SHIFT_BITS : 0};
    float t = (float)(height - (int)height), rest = 1 - t, unit = (float)(field->amplitude / HALF / 6);
    rows.weights[0] = unit * rest * rest * rest;
    rows.weights[1] = unit * (4 + 3 * t * t * (t - 2));
    rows.weights[2] = unit * (4 + 3 * rest * rest * (rest - 2));
    rows.weights[3] = unit * t * t * t;
    return rows;
}

static inline shift shift_of_column(const lattice_rows *rows, int column)
{
    shift sum = {0};
    for (int k = 0; k < 4; k++) {
        cp_random point = {.state = rows->seed + ((uint64_t)k << 32) + (uint64_t)column};
        uint64_t bits = cp_random_bits(&point);
        sum.x += rows->weights[k] * (float)((int32_t)(bits >> (64 - SHIFT_BITS)) - HALF);
        sum.y += rows->weights[k] * (float)((int32_t)(bits >> rows->down_bits & (2 * HALF - 1)) - HALF);
    }
    return sum;
}

void cp_elastic_row(const cp_elastic_field *field, int x, int y, int count, float *xs, float *ys)
{
    const lattice_rows rows = find_rows(field, y);
    float step = (float)(1 / field->spacing), middle = (float)field->margin + 0.5F;
    int cell = (int)(x / field->spacing);
    if (cp_ceil(cell * field->spacing) > x) /* so that a pixel has one cell, wherever a row starts */
        cell--;
    shift columns[CP_REMAP_CHUNK + 6]; /* cells are at least a pixel wide */
    int column_count = (int)(count / field->spacing) + 6;
    for (int k = 0; k < column_count; k++)
        columns[k] = shift_of_column(&rows, cell + k);
    const shift *near = columns;
    for (int done = 0; done < count && near + 4 <= columns + column_count; cell++, near++) {
        cubic across = spline_of(near[0].x, near[1].x, near[2].x, near[3].x);
        cubic down = spline_of(near[0].y, near[1].y, near[2].y, near[3].y);
        int past = CP_CLAMP(cp_ceil((cell + 1) * field->spacing) - x, done, count);
#pragma omp simd
        for (int i = done; i < past; i++) {
            float t = (float)(x + i) * step - (float)cell;
            xs[i] = (float)(x + i) + middle + cubic_at(across, t);
            ys[i] = (float)y + middle + cubic_at(down, t);
        }
        done = past;
    }
}

cp_rect cp_elastic_reach(const cp_remap *remap, cp_box box)
{
    double most = remap->field.amplitude + 0.01;
    box = cp_affine_box(remap->affine, box);
    return cp_box_cover(
        (cp_box){.x1 = box.x1 - most, .y1 = box.y1 - most, .x2 = box.x2 + most, .y2 = box.y2 + most});
}

/* The field may fold, so this looks for the pixel that comes from nearest to the point. */
cp_point cp_elastic_forward(const cp_remap *remap, cp_point point)
{
    cp_rect near =
        cp_elastic_reach(remap, (cp_box){.x1 = point.x, .y1 = point.y, .x2 = point.x, .y2 = point.y});
    near = cp_rect_intersect(near, (cp_rect){.x2 = remap->width, .y2 = remap->height});
    cp_point best = {.x = -1, .y = -1};
    double least = INFINITY;
    float xs[CP_REMAP_CHUNK] = {0}, ys[CP_REMAP_CHUNK] = {0};
    for (int y = near.y1; y < near.y2; y++) {
        for (int x = near.x1; x < near.x2; x += CP_REMAP_CHUNK) {
            int count = CP_MIN(CP_REMAP_CHUNK, near.x2 - x);
            cp_elastic_row(&remap->field, x, y, count, xs, ys);
            for (int i = 0; i < count; i++) {
                double dx = point.x - xs[i], dy = point.y - ys[i];
                if (dx * dx + dy * dy < least) {
                    least = dx * dx + dy * dy;
                    best = (cp_point){.x = x + i + 0.5 + dx, .y = y + 0.5 + dy};
                }
            }
        }
    }
    return best;
}

/* Around the pixels that come from within the box, as Albumentations finds it. */
cp_box cp_elastic_box(const cp_remap *remap, cp_box box)
{
    cp_rect near = cp_remap_reach(remap, box), found = {0};
    float xs[CP_REMAP_CHUNK] = {0}, ys[CP_REMAP_CHUNK] = {0};
    for (int y = near.y1; y < near.y2; y++) {
        for (int x = near.x1; x < near.x2; x += CP_REMAP_CHUNK) {
            int first = 0, past = CP_MIN(CP_REMAP_CHUNK, near.x2 - x);
            cp_elastic_row(&remap->field, x, y, past, xs, ys);
            while (first < past && !cp_box_holds(box, xs[first], ys[first]))
                first++;
            while (past > first && !cp_box_holds(box, xs[past - 1], ys[past - 1]))
                past--;
            found = cp_rect_union(found, (cp_rect){.x1 = x + first, .y1 = y, .x2 = x + past, .y2 = y + 1});
        }
    }
    return cp_box_of_rect(found);
}
