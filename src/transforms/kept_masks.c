#include "transforms/kept_masks.h"

#include <string.h>

size_t cp_mask_store_words(int width, int height, size_t instances)
{
    const size_t words_per_instance = 16, most = CP_MIB / sizeof(uint64_t);
    size_t sample = cp_bitmap_words(width, height);
    size_t usual = cp_size_add(cp_size_mul(sample, 4), cp_size_mul(instances, words_per_instance));
    return CP_MIN(CP_MIN(usual, cp_size_mul(sample, instances)), most);
}

cp_kept_mask cp_keep_mask(cp_mask_store *store, const cp_bitmap *bitmap, cp_rect extent)
{
    size_t row_words = (size_t)cp_divide_up(cp_rect_width(extent), 64);
    size_t count = row_words * (size_t)cp_rect_height(extent);
    if (!store || !count || count > store->capacity - store->used)
        return (cp_kept_mask){0};
    cp_bitmap copy = {.words = store->words + store->used, .rect = extent, .row_words = row_words};
    cp_bitmap_copy_part(&copy, bitmap);
    store->used += count;
    return (cp_kept_mask){.words = copy.words};
}

static uint64_t reverse_bits(uint64_t bits)
{
    bits = (bits >> 1 & 0x5555555555555555) | (bits & 0x5555555555555555) << 1;
    bits = (bits >> 2 & 0x3333333333333333) | (bits & 0x3333333333333333) << 2;
    bits = (bits >> 4 & 0x0f0f0f0f0f0f0f0f) | (bits & 0x0f0f0f0f0f0f0f0f) << 4;
    return __builtin_bswap64(bits);
}

/* `padding` is the number of clear bits that end a row, which is below 64. */
static void mirror_row(const uint64_t *from, uint64_t *to, size_t row_words, int padding)
{
    for (size_t i = 0; i < row_words; i++) {
        size_t own = row_words - 1 - i;
        uint64_t carried = own && padding ? from[own - 1] >> (64 - padding) : 0;
        to[i] = reverse_bits(from[own] << padding | carried);
    }
}

cp_bitmap cp_restore_mask(cp_kept_mask kept, cp_rect extent, uint64_t *words)
{
    size_t row_words = (size_t)cp_divide_up(cp_rect_width(extent), 64), rows = (size_t)cp_rect_height(extent);
    cp_bitmap bitmap = {.words = words, .rect = extent, .row_words = row_words};
    if (!kept.mirrored_x && !kept.mirrored_y) {
        memcpy(words, kept.words, rows * row_words * sizeof *words);
        return bitmap;
    }
    int padding = 64 * (int)row_words - cp_rect_width(extent);
    for (size_t y = 0; y < rows; y++) {
        const uint64_t *from = kept.words + (kept.mirrored_y ? rows - 1 - y : y) * row_words;
        if (kept.mirrored_x)
            mirror_row(from, words + y * row_words, row_words, padding);
        else
            memcpy(words + y * row_words, from, row_words * sizeof *words);
    }
    return bitmap;
}
