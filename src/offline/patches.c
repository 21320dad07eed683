#include "offline/patches.h"

static size_t put_patch(cp_patch *patch, cp_mask_measure part)
{
    if (!part.area)
        return 0;
    *patch = (cp_patch){.rect = part.extent, .area = part.area};
    return 1;
}

static bool has_pixels(const cp_bitmap *band, size_t word)
{
    for (int y = band->rect.y1; y < band->rect.y2; y++)
        if (cp_bitmap_row(band, y)[word])
            return true;
    return false;
}

/* The column at which the widest gap between pixels ends, in whole words; the band's start if it has none. */
static int find_gap(const cp_bitmap *band)
{
    size_t widest = 0, end_of_widest = 0, last_used = SIZE_MAX;
    for (size_t word = 0; word < band->row_words; word++) {
        if (!has_pixels(band, word))
            continue;
        if (last_used != SIZE_MAX && word - last_used - 1 > widest) {
            widest = word - last_used - 1;
            end_of_widest = word;
        }
        last_used = word;
    }
    return band->rect.x1 + 64 * (int)end_of_widest;
}

/* A band of rows is parted in two where a ring or a curve passes through it twice. */
static size_t patch_band(const cp_bitmap *bitmap, int y1, int y2, cp_patch *patches)
{
    cp_bitmap band = *bitmap;
    band.words = cp_bitmap_row(bitmap, y1);
    band.rect.y1 = y1;
    band.rect.y2 = y2;
    cp_bitmap left = band, right = band;
    left.rect.x2 = right.rect.x1 = find_gap(&band);
    right.words += cp_rect_width(left.rect) / 64;
    size_t count = put_patch(patches, cp_bitmap_measure(&left));
    return count + put_patch(patches + count, cp_bitmap_measure(&right));
}

cp_patched_mask cp_find_patches(cp_sample *sample, cp_instance *instance, cp_patch *patches, size_t room)
{
    enum { LEAST_BAND_AREA = 4096 }; /* a smaller one is as quick to draw as to look up */
    instance->measured = false;
    cp_bitmap bitmap = cp_instance_draw(sample, instance, cp_sample_canvas(sample));
    instance->mask = cp_bitmap_measure(&bitmap);
    instance->measured = true;

    cp_patched_mask mask = {.instance = instance, .patches = patches};
    cp_rect extent = instance->mask.extent;
    int bands = (int)CP_MIN(cp_rect_area(extent) / LEAST_BAND_AREA, CP_PATCH_BANDS);
    if (bands < 2 || room < CP_MOST_PATCHES) {
        mask.count = put_patch(patches, instance->mask);
        return mask;
    }
    int rows = cp_divide_up(cp_rect_height(extent), bands);
    for (int y = extent.y1; y < extent.y2; y += rows)
        mask.count += patch_band(&bitmap, y, CP_MIN(y + rows, extent.y2), patches + mask.count);
    return mask;
}

static cp_mask_measure measure_within(cp_sample *sample, const cp_instance *instance, cp_rect window)
{
    cp_bitmap bitmap = cp_instance_draw(sample, instance, window);
    return cp_bitmap_measure(&bitmap);
}

/* Whether a part of a rectangle holds one of its sides whole. */
static bool holds_a_side(cp_rect part, cp_rect whole)
{
    int shared =
        (part.x1 == whole.x1) + (part.y1 == whole.y1) + (part.x2 == whole.x2) + (part.y2 == whole.y2);
    return shared >= 3;
}

bool cp_patches_show(cp_sample *sample, const cp_patched_mask *mask, cp_rect tile)
{
    const cp_patch *end = mask->patches + mask->count;
    for (const cp_patch *patch = mask->patches; patch < end && patch->rect.y1 < tile.y2; patch++) {
        cp_rect part = cp_rect_intersect(patch->rect, tile);
        if (!cp_rect_empty(part) && holds_a_side(part, patch->rect))
            return true;
    }
    for (const cp_patch *patch = mask->patches; patch < end; patch++) {
        cp_rect part = cp_rect_intersect(patch->rect, tile);
        if (!cp_rect_empty(part) && measure_within(sample, mask->instance, part).area)
            return true;
    }
    return false;
}

cp_mask_measure cp_patches_measure(cp_sample *sample, const cp_patched_mask *mask, cp_rect tile)
{
    cp_mask_measure total = {0};
    for (const cp_patch *patch = mask->patches; patch < mask->patches + mask->count; patch++) {
        cp_mask_measure part = {.area = patch->area, .extent = patch->rect};
        if (!cp_rect_overlaps(tile, part.extent))
            continue;
        if (!cp_rect_contains(tile, part.extent))
            part = measure_within(sample, mask->instance, cp_rect_intersect(tile, part.extent));
        total.area += part.area;
        total.extent = cp_rect_union(total.extent, part.extent);
    }
    return total;
}
