#include "coco/rle.h"

#include "base/json_write.h"
#include "base/memory.h"

/* The text holds five bits a character, from '0' up, with a flag for "more follow". From the fourth length
 * on, each is a signed difference from the one two before. */
enum { BITS = 0x1f, SIGN = 0x10, MORE = 0x20 };

void cp_rle_add(cp_rle *rle, uint32_t length)
{
    if (rle->count < rle->capacity || CP_GROW(rle->lengths, rle->capacity, rle->count + 1))
        rle->lengths[rle->count++] = length;
    else
        rle->failed = true;
}

bool cp_rle_from_text(cp_rle *rle, const char *text, size_t length)
{
    rle->count = 0;
    for (const char *end = text + length; text < end;) {
        int64_t value = 0;
        int shift = 0, piece;
        do {
            piece = text < end ? *text++ - '0' : -1;
            if (piece < 0 || piece > (BITS | MORE) || shift > 35)
                return false;
            value |= (int64_t)(piece & BITS) << shift;
            shift += 5;
        } while (piece & MORE);
        if (piece & SIGN)
            value -= (int64_t)1 << shift;
        if (rle->count > 2)
            value += rle->lengths[rle->count - 2];
        if (value < 0 || value > UINT32_MAX)
            return false;
        cp_rle_add(rle, (uint32_t)value);
    }
    return true;
}

void cp_rle_begin(cp_rle *rle)
{
    rle->count = 0;
    rle->covered = 0;
}

/* On a slide, a gap may be too long for 32 bits. It is then written in parts, with runs of no pixels between
 * them. */
static void add_gap(cp_rle *rle, int64_t length)
{
    for (; length > UINT32_MAX; length -= UINT32_MAX) {
        cp_rle_add(rle, UINT32_MAX);
        cp_rle_add(rle, 0);
    }
    cp_rle_add(rle, (uint32_t)length);
}

void cp_rle_add_run(cp_rle *rle, int64_t start, int length)
{
    if (start > rle->covered || !rle->count || rle->lengths[rle->count - 1] > UINT32_MAX - (uint32_t)length) {
        add_gap(rle, start - rle->covered);
        cp_rle_add(rle, (uint32_t)length);
    } else { /* it goes on from the last, as from the foot of one column to the top of the next */
        rle->lengths[rle->count - 1] += (uint32_t)length;
    }
    rle->covered = start + length;
}

void cp_rle_end(cp_rle *rle, int64_t pixels)
{
    if (rle->covered < pixels)
        add_gap(rle, pixels - rle->covered);
}

void cp_rle_from_bitmap(cp_rle *rle, const cp_bitmap *bitmap, cp_rect canvas)
{
    cp_rle_begin(rle);
    for (int x = bitmap->rect.x1; x < bitmap->rect.x2; x++)
        for (int y1, y2 = bitmap->rect.y1; cp_bitmap_next_run(bitmap, x, &y1, &y2);)
            cp_rle_add_run(rle, (int64_t)(x - canvas.x1) * cp_rect_height(canvas) + y1 - canvas.y1, y2 - y1);
    cp_rle_end(rle, cp_rect_area(canvas));
}

/* The set pixels from `start` to before `end`. Start from zeros. */
typedef struct {
    size_t next;
    int64_t start, end;
} run_cursor;

/* After the last, `start` is past every pixel. */
static bool next_run(const cp_rle *rle, run_cursor *run)
{
    bool more = run->next + 1 < rle->count;
    run->start = more ? run->end + rle->lengths[run->next++] : INT64_MAX;
    run->end = more ? run->start + rle->lengths[run->next++] : INT64_MAX;
    return more;
}

/* Column by column, since a whole run's length may not fit an int. */
static void add_within(cp_rle *rle, int64_t start, int64_t end, int64_t height, cp_rect within)
{
    for (int64_t x = CP_MAX(start / height, within.x1); x < within.x2 && x * height < end; x++) {
        int64_t from = CP_MAX(start, x * height + within.y1), to = CP_MIN(end, x * height + within.y2);
        if (from < to)
            cp_rle_add_run(rle, from, (int)(to - from));
    }
}

void cp_rle_clip(cp_rle *clipped, const cp_rle *rle, cp_rect image, cp_rect within)
{
    cp_rle_begin(clipped);
    for (run_cursor run = {0}; next_run(rle, &run);)
        add_within(clipped, run.start, run.end, image.y2, cp_rect_intersect(within, image));
    cp_rle_end(clipped, cp_rect_area(image));
}

void cp_rle_unite(cp_rle *united, const cp_rle *a, const cp_rle *b, cp_rect image)
{
    const cp_rle *rles[] = {a, b};
    run_cursor runs[2] = {{0}};
    next_run(a, &runs[0]);
    next_run(b, &runs[1]);
    cp_rle_begin(united);
    while (CP_MIN(runs[0].start, runs[1].start) < INT64_MAX) {
        int first = runs[1].start < runs[0].start;
        add_within(united, CP_MAX(runs[first].start, united->covered), runs[first].end, image.y2, image);
        next_run(rles[first], &runs[first]);
    }
    cp_rle_end(united, cp_rect_area(image));
}

int64_t cp_rle_area(const cp_rle *rle)
{
    int64_t area = 0;
    for (size_t i = 1; i < rle->count; i += 2)
        area += rle->lengths[i];
    return area;
}

void cp_put_rle(cp_buffer *out, const cp_rle *rle, int width, int height)
{
    cp_put_open(out, "segmentation", '{');
    cp_buffer_printf(out, "\"size\":[%d,%d],\"counts\":\"", height, width);
    out->failed |= rle->failed;
    char *end = cp_buffer_reserve(out, 16 * rle->count);
    if (!end)
        return;
    for (size_t i = 0; i < rle->count; i++) {
        int64_t value = (int64_t)rle->lengths[i] - (i > 2 ? rle->lengths[i - 2] : 0);
        for (bool more = true; more;) {
            int piece = (int)(value & BITS);
            value >>= 5;
            more = value != (piece & SIGN ? -1 : 0);
            char c = (char)('0' + piece + (more ? MORE : 0));
            *end++ = c;
            if (c == '\\')
                *end++ = c;
        }
    }
    cp_buffer_cut(out, (size_t)(end - out->data));
    cp_buffer_text(out, "\"}");
}
