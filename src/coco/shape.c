#include "coco/shape.h"

enum { LONGEST_CODE = 5 };

static char *put_code(char *out, uint32_t value)
{
    for (; value >= 128; value >>= 7)
        *out++ = (char)(value | 128);
    *out++ = (char)value;
    return out;
}

void cp_code_write(cp_buffer *out, uint32_t value)
{
    char bytes[LONGEST_CODE];
    cp_buffer_add(out, bytes, (size_t)(put_code(bytes, value) - bytes));
}

static int32_t to_units(double coordinate)
{
    int32_t units = cp_floor(coordinate * CP_VERTEX_UNITS + 0.5);
    /* 10.0999 rounds to 10.10, which pycocotools would put on the next fifth. */
    return units + cp_to_fifths(coordinate) - cp_to_fifths((double)units / CP_VERTEX_UNITS);
}

void cp_code_write_polygon(cp_buffer *out, const double *xy, size_t vertices)
{
    char *end = cp_buffer_reserve(out, (2 * vertices + 1) * LONGEST_CODE);
    if (!end)
        return;
    end = put_code(end, (uint32_t)vertices);
    int32_t last[2] = {0, 0};
    for (size_t i = 0; i < 2 * vertices; i++) {
        int32_t units = to_units(xy[i]), step = units - last[i % 2];
        last[i % 2] = units;
        end = put_code(end, (uint32_t)step << 1 ^ (step < 0 ? UINT32_MAX : 0));
    }
    cp_buffer_cut(out, (size_t)(end - out->data));
}

void cp_code_write_runs(cp_buffer *out, uint32_t height, uint32_t width, const uint32_t *lengths,
                        size_t count)
{
    char *end = cp_buffer_reserve(out, (count + 3) * LONGEST_CODE);
    if (!end)
        return;
    end = put_code(put_code(put_code(end, height), width), (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        end = put_code(end, lengths[i]);
    cp_buffer_cut(out, (size_t)(end - out->data));
}

cp_run_reader cp_runs_begin(const uint8_t *code)
{
    cp_run_reader reader = {0};
    reader.height = cp_code_read(&code);
    reader.width = cp_code_read(&code);
    reader.remaining = cp_code_read(&code);
    reader.code = code;
    return reader;
}

bool cp_runs_next(cp_run_reader *reader)
{
    uint64_t y = reader->y2;
    while (!reader->unfinished) {
        if (reader->remaining < 2)
            return false;
        reader->remaining -= 2;
        y += cp_code_read(&reader->code);
        reader->unfinished = cp_code_read(&reader->code);
    }
    reader->x += (uint32_t)(y / reader->height);
    reader->y1 = (uint32_t)(y % reader->height);
    uint32_t length = CP_MIN(reader->unfinished, reader->height - reader->y1);
    reader->y2 = reader->y1 + length;
    reader->unfinished -= length;
    return true;
}

static const uint8_t *skip_codes(const uint8_t *code, size_t count)
{
    for (; count; code++)
        count -= *code < 128;
    return code;
}

size_t cp_shape_bytes(cp_shape shape)
{
    const uint8_t *end = shape.code;
    if (shape.kind == CP_SHAPE_RUNS) {
        cp_run_reader runs = cp_runs_begin(shape.code);
        end = skip_codes(runs.code, runs.remaining);
    } else if (shape.kind == CP_SHAPE_POLYGONS) {
        for (uint32_t parts = cp_code_read(&end); parts; parts--) {
            cp_vertex_reader vertices = cp_vertices_begin(end);
            end = skip_codes(vertices.code, 2 * (size_t)vertices.remaining);
        }
    }
    return (size_t)(end - shape.code);
}

static cp_rect include(cp_rect bounds, cp_rect more)
{
    return (cp_rect){CP_MIN(bounds.x1, more.x1), CP_MIN(bounds.y1, more.y1), CP_MAX(bounds.x2, more.x2),
                     CP_MAX(bounds.y2, more.y2)};
}

cp_box cp_shape_bounds(cp_shape shape)
{
    cp_rect bounds = {INT32_MAX, INT32_MAX, INT32_MIN, INT32_MIN};
    double units = 1;
    if (shape.kind == CP_SHAPE_RUNS) {
        for (cp_run_reader run = cp_runs_begin(shape.code); cp_runs_next(&run);)
            bounds = include(bounds, (cp_rect){(int)run.x, (int)run.y1, (int)run.x + 1, (int)run.y2});
    } else if (shape.kind == CP_SHAPE_POLYGONS) {
        units = CP_VERTEX_UNITS;
        for (uint32_t parts = cp_code_read(&shape.code); parts; parts--) {
            cp_vertex_reader vertex = cp_vertices_begin(shape.code);
            while (cp_vertices_next(&vertex))
                bounds = include(bounds, (cp_rect){vertex.x, vertex.y, vertex.x, vertex.y});
            shape.code = vertex.code;
        }
    }
    if (bounds.x2 < bounds.x1)
        return (cp_box){0};
    return (cp_box){bounds.x1 / units, bounds.y1 / units, bounds.x2 / units, bounds.y2 / units};
}
