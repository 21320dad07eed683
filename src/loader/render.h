/* Turns a sample's plan into pixels. Maps and recolouring are passed down the tree to its leaves, where each
 * row is decoded, resampled, recoloured and stored while it is in the processor's cache. */
#ifndef CP_LOADER_RENDER_H
#define CP_LOADER_RENDER_H

#include "image/kernels.h"
#include "image/recompress.h"
#include "loader/image_cache.h"
#include "transforms/pipeline.h"

/* One thread's buffers for planning and rendering any sample within a worst case. */
typedef struct {
    const cp_pipeline *pipeline;
    const cp_image_kernels *kernels;
    cp_image_cache *cache;     /* optional; the owner sets it */
    const cp_disk_cache *disk; /* optional; the owner sets it */
    bool exact;
    const cp_image *failed_image; /* after a failure */

    cp_workspace workspace;
    cp_decoder *decoder;
    int16_t *blended; /* one row of any source */
    cp_column_taps taps;
    uint8_t *planes[3]; /* one row of any target */
    float *floats;
    uint64_t *mask_words; /* one bitmap of any target */
    uint8_t *pictures;    /* a stack of intermediate images */
    size_t picture_bytes;
    cp_clahe_scratch *clahe; /* these two only if the pipeline needs them */
    cp_recompressor *recompressor;
    void *block;
    size_t block_bytes;
} cp_renderer;

size_t cp_renderer_bytes(const cp_worst_case *worst);

/* Free it whether or not this succeeds. */
cp_status cp_renderer_init(cp_renderer *renderer, const cp_pipeline *pipeline, const cp_worst_case *worst,
                           bool exact, cp_error *error);
void cp_renderer_free(cp_renderer *renderer);

typedef struct {
    void *pixels;
    int width, height;
    cp_pixel_type type;
    cp_layout layout;
    cp_channel_order order;
    int x, y; /* of its first pixel */
} cp_render_target;

/* What the sample does not cover is zeroed. */
cp_status cp_render(cp_renderer *renderer, cp_sample *sample, const cp_render_target *target,
                    cp_error *error);

/* Only the part that the target covers, which lies within the sample. Nothing is erased. */
cp_status cp_render_part(cp_renderer *renderer, cp_sample *sample, const cp_render_target *target,
                         cp_error *error);

#endif
