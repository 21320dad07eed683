#include "formats/label_runs.h"

#include <stdlib.h>

#include "base/memory.h"
#include "image/decoder.h"

static int compare_runs(const void *left, const void *right)
{
    const cp_label_run *a = left, *b = right;
    if (a->value != b->value)
        return CP_ORDER(a->value, b->value);
    return a->x != b->x ? CP_ORDER(a->x, b->x) : CP_ORDER(a->y1, b->y1);
}

static void sort_runs(cp_label_runs *labels)
{
    if (labels->count)
        qsort(labels->runs, labels->count, sizeof *labels->runs, compare_runs);
}

/* `open` is the run that a column is in, of background too. False if memory runs out. */
static bool change_value(cp_label_runs *labels, cp_label_run *open, int x, int y, uint32_t value)
{
    if (open->value) {
        if (!CP_GROW(labels->runs, labels->capacity, labels->count + 1))
            return false;
        labels->runs[labels->count++] = (cp_label_run){open->value, x, open->y1, y};
    }
    *open = (cp_label_run){.value = value, .y1 = y};
    return true;
}

static bool read_rows(cp_label_runs *labels, cp_decoder *decoder, const cp_image_info *info,
                      cp_label_run *open)
{
    int pixel_bytes = info->indexed ? info->channel_bytes : 3;
    const uint8_t *pixel;
    for (int y = 0; y < info->height && (pixel = cp_decoder_row(decoder, y)); y++) {
        for (int x = 0; x < info->width; x++) {
            uint32_t value = 0;
            for (int i = 0; i < pixel_bytes; i++)
                value = value << 8 | *pixel++;
            if (value != open[x].value && !change_value(labels, &open[x], x, y, value))
                return false;
        }
    }
    for (int x = 0; x < info->width; x++)
        if (!change_value(labels, &open[x], x, info->height, 0))
            return false;
    return true;
}

cp_status cp_label_runs_read(cp_label_runs *labels, const char *path, const cp_image_info *info,
                             cp_error *error)
{
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(info));
    cp_label_run *open = cp_alloc((size_t)info->width, sizeof *open);
    bool stored = decoder && open;
    cp_status status = CP_OK;
    if (stored) {
        cp_decoder_begin(decoder, &(cp_decode_request){
                                      .path = path, .info = info, .reduction = 1, .indices = info->indexed});
        stored = read_rows(labels, decoder, info, open);
        status = cp_decoder_end(decoder, error);
    }
    cp_decoder_free(decoder);
    free(open);
    sort_runs(labels);
    return stored ? status : cp_fail_memory(error, path);
}

/* ---- Connected parts, by union-find. A part's root is its first run. ---- */

static size_t find_root(size_t *parent, size_t run)
{
    while (parent[run] != run) {
        parent[run] = parent[parent[run]];
        run = parent[run];
    }
    return run;
}

static void unite(size_t *parent, size_t a, size_t b)
{
    a = find_root(parent, a);
    b = find_root(parent, b);
    parent[CP_MAX(a, b)] = CP_MIN(a, b);
}

size_t cp_label_runs_number_parts(cp_label_runs *labels)
{
    cp_label_run *runs = labels->runs;
    size_t *parent = cp_alloc(labels->count, sizeof *parent);
    if (!parent)
        return 0;

    /* `left` is the first run that can touch run i from the column before it. */
    for (size_t i = 0, left = 0; i < labels->count; i++) {
        parent[i] = i;
        while (runs[left].x < runs[i].x - 1 || (runs[left].x < runs[i].x && runs[left].y2 < runs[i].y1))
            left++;
        for (size_t k = left; runs[k].x < runs[i].x && runs[k].y1 <= runs[i].y2; k++)
            unite(parent, k, i);
    }
    uint32_t parts = 0;
    for (size_t i = 0; i < labels->count; i++) {
        size_t root = find_root(parent, i);
        runs[i].value = root == i ? ++parts : runs[root].value;
    }
    free(parent);
    sort_runs(labels);
    return parts;
}

void cp_label_runs_renumber(cp_label_runs *labels, uint32_t value)
{
    for (size_t i = 0; i < labels->count; i++)
        labels->runs[i].value = value;
    sort_runs(labels);
}
