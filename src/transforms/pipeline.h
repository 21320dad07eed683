#ifndef CP_TRANSFORMS_PIPELINE_H
#define CP_TRANSFORMS_PIPELINE_H

#include "transforms/op.h"

/* As cp_pipeline_parse, from a tree. Faults are reported under `name`. */
cp_status cp_pipeline_from_tree(const cJSON *config, const char *name, const cp_pipeline_options *options,
                                cp_pipeline **pipeline, cp_error *error);

/* What a NULL pipeline means: images and masks as they are. */
extern const cp_pipeline cp_empty_pipeline;

/* Under a map that does not keep the axes, a slide is decoded in windows of up to so many pixels. */
enum { CP_SLIDE_WINDOW_PIXELS = 1 << 22 };

/* The most that planning and rendering one sample can take. */
typedef struct {
    cp_size size;
    cp_size target; /* of a sample or an intermediate image */
    cp_size widest; /* of one of those or a source image */
    cp_room room;
    size_t instances;
    size_t packed_bytes; /* of their masks, at the stride asked for */
    size_t raster_words, remap_words;
    size_t picture_bytes; /* for the stack of intermediate images */
    size_t decoder_bytes;
    bool covers; /* whether instances are put on others */
    bool has_clahe, has_jpeg;
} cp_worst_case;

/* Is called with the smallest scale at which each image can be drawn. */
typedef void (*cp_scale_fn)(void *user, const cp_image *image, double min_scale);

/* Over all usable images. `on_image` may be NULL. */
cp_status cp_pipeline_worst_case(const cp_pipeline *pipeline, const cp_dataset *dataset, int mask_stride,
                                 cp_scale_fn on_image, void *user, cp_worst_case *worst, cp_error *error);

/* The same for a caller that never renders a sample whole, and so can take those of slides. */
cp_status cp_pipeline_worst_case_in_parts(const cp_pipeline *pipeline, const cp_dataset *dataset,
                                          cp_worst_case *worst, cp_error *error);

/* `rejected_by` becomes the name of the step that rejected the sample, or NULL. */
cp_status cp_pipeline_plan(const cp_pipeline *pipeline, cp_origin origin, cp_sample *sample,
                           const char **rejected_by, cp_error *error);

/* For a mixing step: plans another image, in the unused ends of the sample's arrays. False if every try was
 * rejected, or after a fault. A partner must be taken in or abandoned before the sample grows. */
bool cp_pipeline_plan_partner(const cp_pipeline *pipeline, const cp_step *step, cp_sample *sample,
                              cp_sample *partner);

#endif
