#include "loader/image_cache.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"

enum { REDUCTIONS = 3 };

/* An entry is one of these, or the offset of its pixels, which lie past the table. */
enum { UNTRIED, UNAVAILABLE };

struct cp_image_cache {
    const cp_dataset *dataset;
    atomic_size_t *entries; /* the start of the block */
    size_t bytes;
    atomic_size_t used;
};

size_t cp_image_cache_table_bytes(const cp_dataset *dataset)
{
    return cp_size_align(dataset->image_count * REDUCTIONS * sizeof(atomic_size_t), 64);
}

size_t cp_image_cache_entry_bytes(const cp_image *image, int reduction)
{
    bool offered = reduction == 1 || image->info.reductions & reduction;
    if (!offered || reduction >= 1 << REDUCTIONS || cp_image_is_slide(&image->info))
        return 0;
    return cp_size_align((size_t)cp_rect_area(cp_reduced_rect(&image->info, reduction)) * 3 + CP_ROW_SLACK,
                         64);
}

cp_image_cache *cp_image_cache_create(const cp_dataset *dataset, size_t bytes)
{
    cp_image_cache *cache = cp_alloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (cp_image_cache){.dataset = dataset,
                              .entries = cp_pages_alloc(bytes),
                              .bytes = bytes,
                              .used = cp_image_cache_table_bytes(dataset)};
    if (cache->entries)
        return cache;
    free(cache);
    return NULL;
}

void cp_image_cache_free(cp_image_cache *cache)
{
    if (cache)
        cp_pages_free(cache->entries, cache->bytes);
    free(cache);
}

static size_t claim(cp_image_cache *cache, size_t bytes)
{
    size_t start = cache->used;
    while (bytes <= cache->bytes - start)
        if (atomic_compare_exchange_weak(&cache->used, &start, start + bytes))
            return start;
    return UNAVAILABLE;
}

bool cp_image_cache_get(cp_image_cache *cache, const cp_image *image, int reduction, cp_image_reader *reader,
                        cp_picture *picture)
{
    size_t bytes = cp_image_cache_entry_bytes(image, reduction);
    if (!bytes)
        return false;
    atomic_size_t *entry =
        &cache->entries[(size_t)(image - cache->dataset->images) * REDUCTIONS + (size_t)reduction / 2];
    size_t offset = UNTRIED;
    bool first = atomic_compare_exchange_strong(entry, &offset, UNAVAILABLE);
    if (first)
        offset = claim(cache, bytes);
    if (offset == UNAVAILABLE)
        return false;
    cp_rect whole = cp_reduced_rect(&image->info, reduction);
    *picture = (cp_picture){.pixels = (uint8_t *)cache->entries + offset,
                            .width = whole.x2,
                            .height = whole.y2,
                            .channels = 3,
                            .channel_bytes = 1,
                            .stride = (size_t)whole.x2 * 3};
    if (!first)
        return true;
    /* A damaged image stays out, so that it fails or not exactly as it would without a cache. */
    cp_decode_request request = {
        .path = cp_dataset_text(cache->dataset, image->path), .info = &image->info, .reduction = reduction};
    if (cp_image_reader_read(reader, &request, picture, NULL) != CP_OK)
        return false;
    *entry = offset;
    return true;
}
