#include "coco/keypoints.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json_write.h"
#include "base/memory.h"
#include "base/name_table.h"
#include "coco/shape.h"

/* ---- The table ---- */

static cp_status read_points(cp_keypoint_table *table, cp_span list, size_t *count)
{
    cp_json json = {.at = list.start};
    double values[3];
    size_t read = 0;
    for (; cp_json_item(&json, read); read++) {
        values[read % 3] = cp_json_number(&json);
        if (read % 3 < 2)
            continue;
        bool labelled = values[2] > 0; /* tools leave anything, NaN too, in the others */
        if (read / 3 >= CP_MOST_KEYPOINTS ||
            (labelled && !(fabs(values[0]) + fabs(values[1]) + values[2] <= 2 * CP_MAX_COORDINATE)))
            return CP_ERROR_DATA;
        if (!CP_GROW(table->points, table->capacity, table->count + read / 3 + 1))
            return CP_ERROR_MEMORY;
        table->points[table->count + read / 3] =
            labelled ? (cp_keypoint){(float)values[0], (float)values[1], (float)values[2]} : (cp_keypoint){0};
    }
    *count = read / 3;
    return json.fault_at || read % 3 ? CP_ERROR_DATA : CP_OK;
}

cp_status cp_keypoints_add(cp_keypoint_table *table, size_t annotation, cp_span list)
{
    size_t count;
    CP_TRY(read_points(table, list, &count));
    if (!count)
        return CP_OK;
    if (!CP_GROW(table->ends, table->end_capacity, annotation + 1))
        return CP_ERROR_MEMORY;
    while (table->end_count < annotation)
        table->ends[table->end_count++] = table->count;
    table->count += count;
    table->ends[table->end_count++] = table->count;
    table->most = CP_MAX(table->most, count);
    return CP_OK;
}

size_t cp_keypoints_of(const cp_keypoint_table *table, size_t annotation, cp_keypoint **points)
{
    *points = NULL;
    if (annotation >= table->end_count)
        return 0;
    size_t start = annotation ? table->ends[annotation - 1] : 0;
    *points = table->points + start;
    return table->ends[annotation] - start;
}

void cp_keypoint_table_free(cp_keypoint_table *table)
{
    free(table->points);
    free(table->ends);
}

/* ---- Left and right ---- */

/* The keypoint whose name has `with` in place of `length` letters at `at`; CP_NO_NAME if there is none. */
static uint32_t find_renamed(const cp_name_table *names, const char *name, size_t at, size_t length,
                             const char *with)
{
    char other[200];
    snprintf(other, sizeof other, "%.*s%s%s", (int)at, name, with, name + at + length);
    return cp_name_find(names, other);
}

/* For a name in lower case, such as left_eye, l_eye, leye or eye_l. */
static uint32_t find_right_of(const cp_name_table *names, const char *name)
{
    const char *word = strstr(name, "left");
    if (word)
        return find_renamed(names, name, (size_t)(word - name), strlen("left"), "right");
    uint32_t right = CP_NO_NAME;
    for (size_t at = 0; name[at] && right == CP_NO_NAME; at++) {
        bool at_edge_of_word =
            at == 0 || !isalpha((unsigned char)name[at - 1]) || !isalpha((unsigned char)name[at + 1]);
        if (name[at] == 'l' && at_edge_of_word)
            right = find_renamed(names, name, at, 1, "r");
    }
    return right;
}

/* A name that repeats gets its number as a tag, so that a name's number is its position. */
static bool list_names(cp_json json, cp_name_table *names)
{
    cp_buffer name = {0};
    bool stored = true;
    for (size_t i = 0; stored && i < CP_MOST_KEYPOINTS && cp_json_item(&json, i); i++) {
        cp_buffer_cut(&name, 0);
        cp_json_string(&json, &name);
        for (size_t at = 0; at < name.length; at++)
            name.data[at] = (char)tolower((unsigned char)name.data[at]);
        while (!name.failed && cp_name_find(names, cp_buffer_string(&name)) != CP_NO_NAME)
            cp_buffer_printf(&name, "#%zu", i);
        stored = !name.failed && cp_name_add(names, cp_buffer_string(&name)) != CP_NO_NAME;
    }
    cp_buffer_free(&name);
    return stored;
}

static size_t pair_by_name(cp_json json, uint16_t *flips, bool *failed)
{
    cp_name_table names = {0};
    *failed |= !list_names(json, &names);
    size_t count = names.count;
    for (size_t i = 0; i < count; i++)
        flips[i] = (uint16_t)i;
    for (uint32_t left = 0; left < count; left++) {
        uint32_t right = find_right_of(&names, cp_name_text(&names, left));
        if (right != CP_NO_NAME && flips[left] == left && flips[right] == right) {
            flips[left] = (uint16_t)right;
            flips[right] = (uint16_t)left;
        }
    }
    cp_name_table_free(&names);
    return count;
}

static size_t read_flip_indices(cp_json json, uint16_t *flips)
{
    size_t count = 0;
    for (; count < CP_MOST_KEYPOINTS && cp_json_item(&json, count); count++) {
        double index = cp_json_number(&json);
        flips[count] = (uint16_t)(index >= 0 && index < CP_MOST_KEYPOINTS ? index : (double)count);
    }
    return count;
}

size_t cp_add_flip_indices(cp_buffer *out, const char *record)
{
    uint16_t flips[CP_MOST_KEYPOINTS];
    size_t count = 0;
    bool stated = false;
    cp_json json = {.at = record};
    cp_span key;
    for (size_t i = 0; !stated && cp_json_member(&json, i, &key); i++) {
        stated = cp_span_is(key, "flip_idx") && cp_json_peek(&json) == '[';
        if (stated)
            count = read_flip_indices(json, flips);
        else if (cp_span_is(key, "keypoints"))
            count = pair_by_name(json, flips, &out->failed);
        cp_json_skip(&json);
    }
    cp_buffer_add(out, flips, count * sizeof *flips);
    return count;
}

/* ---- Moving and writing ---- */

void cp_keypoints_move(cp_keypoint *points, size_t count, cp_affine map, cp_box shown)
{
    for (size_t i = 0; i < count; i++) {
        cp_point p = cp_affine_apply(map, (cp_point){points[i].x, points[i].y});
        bool kept = points[i].visibility > 0 && p.x >= shown.x1 && p.x <= shown.x2 && p.y >= shown.y1 &&
                    p.y <= shown.y2;
        points[i] = kept ? (cp_keypoint){(float)p.x, (float)p.y, points[i].visibility} : (cp_keypoint){0};
    }
}

void cp_put_keypoints(cp_buffer *out, const cp_keypoint *points, size_t count)
{
    if (!count)
        return;
    int64_t labelled = 0;
    cp_put_open(out, "keypoints", '[');
    for (size_t i = 0; i < count; i++) {
        cp_put_fixed(out, NULL, points[i].x);
        cp_put_fixed(out, NULL, points[i].y);
        cp_put_fixed(out, NULL, points[i].visibility);
        labelled += points[i].visibility > 0;
    }
    cp_put_close(out, ']');
    cp_put_int(out, "num_keypoints", labelled);
}
