/* Turns a sample's plan into pixels: each row is decoded, resampled, recoloured and stored while it is in
 * the processor's cache. */
#ifndef CP_LOADER_RENDER_H
#define CP_LOADER_RENDER_H

#include "image/kernels.h"
#include "loader/image_cache.h"
#include "transforms/pipeline.h"

/* One thread's means to plan and render any sample within a worst case. */
typedef struct {
    const cp_pipeline *pipeline;
    const cp_image_kernels *kernels;
    cp_image_cache *cache; /* the owner may set this */
    bool exact;

    cp_workspace workspace;
    cp_decoder *decoder;
    int16_t *blended;
    cp_column_taps taps;
    uint8_t *planes[3];
    float *floats;
    uint64_t *erased_words;
    void *block;
    size_t block_bytes;
} cp_renderer;

size_t cp_renderer_bytes(const cp_worst_case *worst);

/* Free it whether or not this succeeds. */
cp_status cp_renderer_init(cp_renderer *renderer, const cp_pipeline *pipeline, const cp_worst_case *worst,
                           bool exact, cp_error *error);
void cp_renderer_free(cp_renderer *renderer);

/* The largest reduction that decoding may use when an image shrinks to this scale. */
int cp_reduction_for(const cp_image *image, double scale);

/* What the sample does not cover is zeroed. */
typedef struct {
    void *pixels;
    int width, height;
    cp_pixel_type type;
    cp_layout layout;
    cp_channel_order order;
} cp_render_target;

cp_status cp_render(cp_renderer *renderer, cp_sample *sample, const cp_render_target *target,
                    cp_error *error);

#endif
