/* An annotation's mask as the index stores it: a string of variable-length integers, about a quarter the
 * size of the JSON text. */
#ifndef CP_COCO_SHAPE_H
#define CP_COCO_SHAPE_H

#include "base/axis_map.h"
#include "base/buffer.h"

typedef enum { CP_SHAPE_NONE, CP_SHAPE_POLYGONS, CP_SHAPE_RUNS } cp_shape_kind;

/* Vertices are stored in hundredths of a pixel, so two decimals are kept exactly. */
enum { CP_VERTEX_UNITS = 100, CP_MAX_COORDINATE = 1000000, CP_MAX_VERTICES = 1000000 };

/* Polygons: the number of parts; for each, its number of vertices and then their steps in x and y.
 * Runs: the height, the width and the number of runs; then their lengths down the columns, zeros first. */
typedef struct {
    cp_shape_kind kind;
    const uint8_t *code;
} cp_shape;

/* pycocotools works on a grid of fifths of a pixel. */
static inline int cp_to_fifths(double coordinate)
{
    return (int)(5 * coordinate + .5); /* NOLINT(bugprone-incorrect-roundings): its rounding, exactly */
}

static inline uint32_t cp_code_read(const uint8_t **code)
{
    uint32_t value = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*code)++;
        value |= (uint32_t)(byte & 127) << shift;
        if (byte < 128)
            return value;
    }
}

/* Walks one part of a polygon. */
typedef struct {
    const uint8_t *code;
    uint32_t remaining;
    int32_t x, y; /* in CP_VERTEX_UNITS */
} cp_vertex_reader;

static inline cp_vertex_reader cp_vertices_begin(const uint8_t *code)
{
    uint32_t count = cp_code_read(&code);
    return (cp_vertex_reader){.code = code, .remaining = count};
}

/* After the last vertex, `code` is at the next part. */
static inline bool cp_vertices_next(cp_vertex_reader *reader)
{
    if (!reader->remaining)
        return false;
    reader->remaining--;
    uint32_t dx = cp_code_read(&reader->code), dy = cp_code_read(&reader->code);
    reader->x += (int32_t)(dx >> 1 ^ -(dx & 1));
    reader->y += (int32_t)(dy >> 1 ^ -(dy & 1));
    return true;
}

/* Walks the set pixels of runs, one column's piece at a time, from left to right. */
typedef struct {
    const uint8_t *code;
    uint32_t height, width, remaining, unfinished;
    uint32_t x, y1, y2;
} cp_run_reader;

cp_run_reader cp_runs_begin(const uint8_t *code);
bool cp_runs_next(cp_run_reader *reader);

void cp_code_write(cp_buffer *out, uint32_t value);

/* Appends one part. Coordinates lie within CP_MAX_COORDINATE; each keeps its place on the grid of fifths. */
void cp_code_write_polygon(cp_buffer *out, const double *xy, size_t vertices);

void cp_code_write_runs(cp_buffer *out, uint32_t height, uint32_t width, const uint32_t *lengths,
                        size_t count);

/* The length of its code. */
size_t cp_shape_bytes(cp_shape shape);

/* Around the vertices, or the set pixels. */
cp_box cp_shape_bounds(cp_shape shape);

#endif
