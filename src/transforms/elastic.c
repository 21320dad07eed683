#include "transforms/elastic.h"

#include "base/random.h"

enum { ACROSS, DOWN };

/* The B-spline through four values, as a + b t + c t^2 + d t^3 between the middle two. */
typedef struct {
    float a, b, c, d;
} cubic;

static cubic spline_of(const float v[4])
{
    return (cubic){.a = (v[0] + 4 * v[1] + v[2]) / 6,
                   .b = (v[2] - v[0]) / 2,
                   .c = (v[0] + v[2]) / 2 - v[1],
                   .d = (v[3] - v[0]) / 6 + (v[1] - v[2]) / 2};
}

static inline float cubic_at(cubic f, float t)
{
    return f.a + t * (f.b + t * (f.c + t * f.d));
}

/* Drops the first of four columns of the lattice, and adds the shifts of this one at a height. */
static void push_column(const cp_elastic_field *field, int column, double height, float shifts[2][4])
{
    float unit = (float)(field->amplitude / (1 << 23)), values[2][4];
    int row = (int)height;
    for (int k = 0; k < 4; k++) {
        cp_random point = {.state = field->seed + ((uint64_t)(row + k) << 32) + (uint64_t)column};
        uint64_t bits = cp_random_bits(&point);
        values[ACROSS][k] = (float)((int32_t)(bits >> 40) - (1 << 23)) * unit;
        values[DOWN][k] = (float)((int32_t)(bits & 0xffffff) - (1 << 23)) * unit;
    }
    for (int axis = ACROSS; axis <= DOWN; axis++) {
        for (int k = 0; k < 3; k++)
            shifts[axis][k] = shifts[axis][k + 1];
        shifts[axis][3] =
            cubic_at(spline_of(values[field->same_both_ways ? ACROSS : axis]), (float)(height - row));
    }
}

void cp_elastic_row(const cp_elastic_field *field, int x, int y, int count, float *xs, float *ys)
{
    double height = y / field->spacing;
    float shifts[2][4] = {0}, step = (float)(1 / field->spacing), middle = (float)field->margin + 0.5F;
    int cell = (int)(x / field->spacing);
    cell -=
        cell && cp_ceil(cell * field->spacing) > x; /* so that a pixel has one cell, wherever a row starts */
    for (int k = 0; k < 3; k++)
        push_column(field, cell + k, height, shifts);
    for (int done = 0; done < count; cell++) {
        push_column(field, cell + 3, height, shifts);
        cubic across = spline_of(shifts[ACROSS]), down = spline_of(shifts[DOWN]);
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
    double shift = remap->field.amplitude + 0.01;
    box = cp_affine_box(remap->affine, box);
    return cp_box_cover(
        (cp_box){.x1 = box.x1 - shift, .y1 = box.y1 - shift, .x2 = box.x2 + shift, .y2 = box.y2 + shift});
}

/* The field may fold, so this looks for the pixel that comes from nearest to the point. */
cp_point cp_elastic_forward(const cp_remap *remap, cp_point point)
{
    cp_rect near =
        cp_elastic_reach(remap, (cp_box){.x1 = point.x, .y1 = point.y, .x2 = point.x, .y2 = point.y});
    near = cp_rect_intersect(near, (cp_rect){.x2 = remap->width, .y2 = remap->height});
    cp_point best = {.x = -1, .y = -1};
    double least = INFINITY;
    float xs[CP_REMAP_CHUNK], ys[CP_REMAP_CHUNK];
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
    float xs[CP_REMAP_CHUNK], ys[CP_REMAP_CHUNK];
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
