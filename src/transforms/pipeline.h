#ifndef CP_TRANSFORMS_PIPELINE_H
#define CP_TRANSFORMS_PIPELINE_H

#include "base/json_tree.h"
#include "transforms/op.h"

/* As cp_pipeline_parse, from a tree. Faults are reported under `name`. */
cp_status cp_pipeline_from_tree(const cJSON *config, const char *name, const cp_pipeline_options *options,
                                cp_pipeline **pipeline, cp_error *error);

/* Stands for NULL: images and masks as they are. */
extern const cp_pipeline cp_empty_pipeline;

/* The most that planning and rendering one sample can take. */
typedef struct {
    cp_size size;
    int source_width;
    size_t annotations; /* of the image, crowds included */
    size_t instances;
    size_t packed_bytes; /* of their masks, at the stride asked for */
    size_t raster_words;
    size_t decoder_bytes;
    double min_scale; /* of one image; not kept by cp_worst_case_include */
} cp_worst_case;

cp_worst_case cp_pipeline_worst_case(const cp_pipeline *pipeline, const cp_dataset *dataset,
                                     const cp_image *image, int mask_stride);

/* Widens `worst` to cover `other` too. Start from zeros. */
void cp_worst_case_include(cp_worst_case *worst, const cp_worst_case *other);

/* Plans a sample of the image. `rejected_by` becomes the name of the step that rejected it, or NULL. */
cp_status cp_pipeline_plan(const cp_pipeline *pipeline, const cp_dataset *dataset, const cp_image *image,
                           cp_random random, cp_sample *sample, const char **rejected_by, cp_error *error);

#endif
