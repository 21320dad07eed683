/* Decoded images, shared by all threads without a lock. It fills once and never evicts: every epoch visits
 * every image, so any fixed share of them is as good as another. */
#ifndef CP_LOADER_IMAGE_CACHE_H
#define CP_LOADER_IMAGE_CACHE_H

#include "coco/dataset.h"
#include "loader/image_reader.h"

typedef struct cp_image_cache cp_image_cache;

/* What the cache takes for its table, and for one image at one reduction: 0 if it is never kept. */
size_t cp_image_cache_table_bytes(const cp_dataset *dataset);
size_t cp_image_cache_entry_bytes(const cp_image *image, int reduction);

/* `bytes` includes the table. NULL if memory runs out. */
cp_image_cache *cp_image_cache_create(const cp_dataset *dataset, size_t bytes);
void cp_image_cache_free(cp_image_cache *cache);

/* The whole image, read now if there is room for it. False if the caller must read it for itself. */
bool cp_image_cache_get(cp_image_cache *cache, const cp_image *image, int reduction, cp_image_reader *reader,
                        cp_picture *picture);

#endif
