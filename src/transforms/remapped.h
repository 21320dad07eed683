/* Labels through a remap. Each layer leaves a frozen copy of itself, `before`. An instance is drawn there,
 * and its pixels are then taken through the remap and through whatever affine steps came after. */
#ifndef CP_TRANSFORMS_REMAPPED_H
#define CP_TRANSFORMS_REMAPPED_H

#include "transforms/op.h"

/* For a step's `prepare` and `bound`. The second comes after the size has changed. */
void cp_prepare_remap(cp_pipeline *pipeline);
void cp_bound_remap(cp_bounds *bounds);

/* The remap must not read outside the sample. */
void cp_sample_remap(cp_sample *sample, const cp_remap *remap, bool nearest);

/* As cp_sample_paint_over, but masks, keypoints and semantic maps lose what lies there. Boxes stay. */
void cp_sample_cut_holes(cp_sample *sample, const cp_rect *holes, int count, const float rgb[3]);

/* These map a rectangle or a bitmap from `layer->before` to the layer. The bitmap lies in `words`, and so
 * does the result. */
cp_rect cp_remapped_reach(const cp_layer *layer, cp_rect before);
cp_bitmap cp_remapped_bitmap(cp_sample *sample, const cp_layer *layer, const cp_bitmap *before,
                             cp_rect window, uint64_t *words);

/* From a point of an instance's annotation to the sample, and from one that is within the layer's `visible`
 * back to its image. Each is false if the layer does not show the point. */
bool cp_layer_place_point(const cp_layer *layer, const cp_instance *instance, cp_point *point);
bool cp_layer_trace_point(const cp_layer *layer, cp_point *point);

#endif
