/* A sample's semantic map, from the dataset's maps or else from its instances. */
#ifndef CP_LOADER_SEMANTIC_H
#define CP_LOADER_SEMANTIC_H

#include "image/decoder.h"
#include "transforms/pipeline.h"

/* One thread's room to work in. */
typedef struct {
    int *pixels[2], *cells[2]; /* across and down */
    uint8_t *source;           /* one image's map */
    uint64_t *painted;         /* a bitmap of the sample, while a map is derived */
} cp_semantic_scratch;

/* `source_pixels` is the area of the largest map that is read from a file. */
void cp_semantic_carve(cp_semantic_scratch *scratch, cp_carver *carver, cp_size largest_sample,
                       size_t source_pixels);

/* Refuses a dataset that cannot give this pipeline its maps. */
cp_status cp_semantic_require(const cp_dataset *dataset, const cp_pipeline *pipeline, cp_error *error);

/* A side of the map, as mmcv.imrescale rounds it. */
static inline int cp_semantic_side(const cp_pipeline *pipeline, int side)
{
    return CP_MAX(cp_floor(side * pipeline->semantic_scale + 0.5), 1);
}

/* Fills all of a plane that is at least the map's size. */
cp_status cp_semantic_render(const cp_semantic_scratch *scratch, const cp_pipeline *pipeline,
                             cp_sample *sample, cp_decoder *decoder, uint8_t *plane, cp_size plane_size,
                             cp_error *error);

#endif
