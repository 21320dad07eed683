#include "coco/bitmap.h"

#include <string.h>

size_t cp_bitmap_words(int width, int height)
{
    return (size_t)cp_divide_up(width, 64) * ((size_t)height + 1);
}

cp_bitmap cp_bitmap_clear(uint64_t *words, cp_rect rect)
{
    memset(words, 0, cp_bitmap_words(cp_rect_width(rect), cp_rect_height(rect)) * sizeof *words);
    return (cp_bitmap){words, rect, (size_t)cp_divide_up(cp_rect_width(rect), 64)};
}

void cp_bitmap_fill_edges(const cp_bitmap *bitmap)
{
    size_t row_words = bitmap->row_words, count = row_words * (size_t)cp_rect_height(bitmap->rect);
    for (size_t i = row_words; i < count; i++)
        bitmap->words[i] ^= bitmap->words[i - row_words];
}

void cp_bitmap_fill_all(const cp_bitmap *bitmap)
{
    for (int x = bitmap->rect.x1; x < bitmap->rect.x2; x++)
        cp_bitmap_mark_edge(bitmap, x, bitmap->rect.y1);
    cp_bitmap_fill_edges(bitmap);
}

/* The 64 pixels of a row from column `first` of the bitmap, which may lie before it. */
static inline uint64_t bits_from(const cp_bitmap *bitmap, const uint64_t *row, int first)
{
    if (first < 0)
        return row[0] << -first;
    size_t word = (size_t)first / 64;
    int shift = first % 64;
    return row[word] >> shift | (shift && word + 1 < bitmap->row_words ? row[word + 1] << (64 - shift) : 0);
}

void cp_bitmap_paint(const cp_bitmap *to, const cp_bitmap *from, bool set)
{
    cp_rect shared = cp_rect_intersect(to->rect, from->rect);
    for (int y = shared.y1; y < shared.y2; y++) {
        uint64_t *word = cp_bitmap_row(to, y) + (shared.x1 - to->rect.x1) / 64;
        for (int x = shared.x1 - (shared.x1 - to->rect.x1) % 64; x < shared.x2; x += 64, word++) {
            uint64_t bits = bits_from(from, cp_bitmap_row(from, y), x - from->rect.x1);
            if (shared.x2 - x < 64)
                bits &= ((uint64_t)1 << (shared.x2 - x)) - 1;
            *word = set ? *word | bits : *word & ~bits;
        }
    }
}

void cp_bitmap_copy_part(const cp_bitmap *to, const cp_bitmap *from)
{
    const cp_bitmap source = *from;
    cp_rect part = to->rect;
    uint64_t *word = to->words;
    if (source.row_words == 1) { /* as for most masks */
        for (int y = part.y1; y < part.y2; y++)
            *word++ = *cp_bitmap_row(&source, y) >> (part.x1 - source.rect.x1);
        return;
    }
    for (int y = part.y1; y < part.y2; y++)
        for (int x = part.x1; x < part.x2; x += 64)
            *word++ = bits_from(&source, cp_bitmap_row(&source, y), x - source.rect.x1);
}

static uint64_t low_bits(int count)
{
    return count <= 0 ? 0 : count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

void cp_bitmap_keep_in_row(const cp_bitmap *bitmap, int y, cp_rect kept)
{
    uint64_t *word = cp_bitmap_row(bitmap, y);
    for (int left = bitmap->rect.x1; left < bitmap->rect.x2; left += 64)
        *word++ &= low_bits(kept.x2 - left) & ~low_bits(kept.x1 - left);
}

void cp_bitmap_grow(const cp_bitmap *bitmap)
{
    size_t row_words = bitmap->row_words, count = row_words * (size_t)cp_rect_height(bitmap->rect);
    uint64_t *words = bitmap->words, before = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t own = words[i], after = (i + 1) % row_words ? words[i + 1] : 0;
        words[i] |= own << 1 | own >> 1 | (i % row_words ? before >> 63 : 0) | after << 63;
        before = own;
    }
    for (size_t i = row_words; i < count; i++)
        words[i - row_words] |= words[i];
    for (size_t i = count; i-- > row_words;)
        words[i] |= words[i - row_words];
    for (int y = bitmap->rect.y1; y < bitmap->rect.y2; y++)
        cp_bitmap_keep_in_row(bitmap, y, bitmap->rect);
}

/* The first column from `x` on whose pixel is as wanted, or the end of the row. */
static int next_column(const cp_bitmap *bitmap, int y, int x, bool wanted)
{
    const uint64_t *row = cp_bitmap_row(bitmap, y);
    for (int column = x - bitmap->rect.x1; column < cp_rect_width(bitmap->rect); column += 64 - column % 64) {
        uint64_t bits = (wanted ? row[column / 64] : ~row[column / 64]) >> column % 64;
        if (bits)
            return CP_MIN(bitmap->rect.x1 + column + __builtin_ctzll(bits), bitmap->rect.x2);
    }
    return bitmap->rect.x2;
}

bool cp_bitmap_next_in_row(const cp_bitmap *bitmap, int y, int *start, int *end)
{
    *start = next_column(bitmap, y, *end, true);
    *end = next_column(bitmap, y, *start, false);
    return *end > *start;
}

cp_mask_measure cp_bitmap_measure(const cp_bitmap *bitmap)
{
    cp_rect rect = bitmap->rect, extent = {rect.x2, rect.y2, rect.x1, rect.y1};
    int64_t area = 0, twice_x = 0, twice_y = 0;
    for (int y = rect.y1; y < rect.y2; y++) {
        const uint64_t *row = cp_bitmap_row(bitmap, y);
        int64_t area_above = area;
        for (int left = rect.x1; left < rect.x2; left += 64, row++) {
            for (uint64_t bits = *row; bits;) {
                uint64_t past_run = bits + (bits & -bits); /* the carry runs through the lowest run */
                int start = left + __builtin_ctzll(bits),
                    end = left + (past_run ? __builtin_ctzll(past_run) : 64);
                bits &= past_run;
                area += end - start;
                twice_x += (int64_t)(end - start) * (start + end);
                extent.x1 = CP_MIN(extent.x1, start);
                extent.x2 = CP_MAX(extent.x2, end);
            }
        }
        if (area > area_above) {
            twice_y += (area - area_above) * (2 * y + 1);
            extent.y1 = CP_MIN(extent.y1, y);
            extent.y2 = y + 1;
        }
    }
    if (!area)
        return (cp_mask_measure){0};
    return (cp_mask_measure){area, (double)twice_x / (double)(2 * area), (double)twice_y / (double)(2 * area),
                             extent};
}

/* Eight points from column `first` of a row. A stride of up to 8 finds them all in one word. */
static inline uint8_t pack_byte(const cp_bitmap *bitmap, const uint64_t *row, int first, int stride)
{
    unsigned byte = 0;
    if (stride <= 8) {
        uint64_t bits = bits_from(bitmap, row, first);
#pragma GCC unroll 8
        for (int bit = 0; bit < 8; bit++, bits >>= stride)
            byte |= (unsigned)(bits & 1) << bit;
        return (uint8_t)byte;
    }
    for (int bit = 0, x = first; bit < 8 && x < cp_rect_width(bitmap->rect); bit++, x += stride)
        byte |= (unsigned)(row[x / 64] >> x % 64 & 1) << bit;
    return (uint8_t)byte;
}

void cp_bitmap_pack(const cp_bitmap *bitmap, int stride, uint8_t *packed)
{
    const cp_bitmap source = *bitmap; /* a copy, which the stores cannot alias */
    cp_rect points = cp_rect_strided(source.rect, stride);
    size_t row_bytes = (size_t)cp_divide_up(cp_rect_width(points), 8);
    for (int y = points.y1; y < points.y2; y++) {
        const uint64_t *row = cp_bitmap_row(&source, y * stride + stride / 2);
        if (stride == 1) {
            memcpy(packed, row, row_bytes);
            packed += row_bytes;
            continue;
        }
        for (int x = points.x1; x < points.x2; x += 8)
            *packed++ = pack_byte(&source, row, x * stride + stride / 2 - source.rect.x1, stride);
    }
}

void cp_bitmap_stamp(const cp_bitmap *bitmap, int stride, uint8_t *plane, size_t plane_width)
{
    cp_rect points = cp_rect_strided(bitmap->rect, stride);
    for (int y = points.y1; y < points.y2; y++) {
        uint8_t *out = plane + (size_t)y * plane_width;
        for (int x = points.x1; x < points.x2; x++)
            out[x] |= cp_bitmap_get(bitmap, x * stride + stride / 2, y * stride + stride / 2);
    }
}
