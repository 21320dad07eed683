/* The range of what a pipeline can make of an image. Each transform widens it; the memory plan reads it. */
#ifndef CP_TRANSFORMS_BOUNDS_H
#define CP_TRANSFORMS_BOUNDS_H

#include "transforms/sample.h"

/* An annotation's span is the longer side of the pixels that it can touch. */
typedef struct {
    double longest;             /* of any annotation */
    double count, sum, squares; /* of those that can have masks */
} cp_spans;

typedef struct {
    cp_size least, most;
    double min_scale;
    size_t max_instances, max_masks;
    cp_spans spans;
    cp_room room;

    /* Of a slide whose instances may not be listed yet. The counts above leave those out. */
    const cp_slide_index *deferred;
    bool with_masks;

    /* The maxima over all the steps so far. */
    cp_size largest_drawn;    /* an instance's bitmap */
    cp_size largest_picture;  /* an intermediate image */
    cp_size largest_remapped; /* the output of a remap */
} cp_bounds;

cp_bounds cp_image_bounds(const cp_dataset *dataset, const cp_image *image, bool with_masks);

/* For cp_sample_take_instances, on a sample of the present size. */
void cp_bounds_take_instances(cp_bounds *bounds);

/* Widens the bounds to cover `other` too, as for the branches of a choice. */
void cp_bounds_include(cp_bounds *bounds, const cp_bounds *other);

/* Adds the instances, layers and nodes of `count` partners. */
void cp_bounds_add(cp_bounds *bounds, const cp_bounds *partner, size_t count);

/* Spans grow by at most `most`, and the picture shrinks to no less than `least`. */
void cp_bounds_scale(cp_bounds *bounds, double least, double most);

/* Spans grow by at most `pixels`. */
void cp_bounds_widen(cp_bounds *bounds, double pixels);

/* For cp_sample_bake. */
void cp_bounds_bake(cp_bounds *bounds);

/* Call it after each change of size: no instance is larger than the sample. */
void cp_bounds_fit_to_size(cp_bounds *bounds);

size_t cp_bounds_packed_bytes(const cp_bounds *bounds, int stride);

static inline cp_size cp_size_larger(cp_size a, cp_size b)
{
    return (cp_size){CP_MAX(a.width, b.width), CP_MAX(a.height, b.height)};
}

static inline cp_size cp_size_smaller(cp_size a, cp_size b)
{
    return (cp_size){CP_MIN(a.width, b.width), CP_MIN(a.height, b.height)};
}

/* Rounds down, to at least 1. A length past the limit stays past it, so that the sample refuses it. */
static inline int cp_to_side(double length)
{
    return (int)CP_CLAMP(length, 1, CP_MAX_PLAN_SIDE + 1);
}

/* Rounds the sides down. */
static inline cp_size cp_size_scaled(cp_size size, double factor)
{
    return (cp_size){cp_to_side(size.width * factor), cp_to_side(size.height * factor)};
}

/* Rounds the sides to the nearest pixel, as mmcv.imrescale does. */
static inline cp_size cp_size_rescaled(cp_size size, double x_factor, double y_factor)
{
    return (cp_size){cp_to_side(size.width * x_factor + 0.5), cp_to_side(size.height * y_factor + 0.5)};
}

/* The largest factor at which a size still fits in a frame. */
static inline double cp_fitting_factor(cp_size size, cp_size frame)
{
    return fmin((double)frame.width / size.width, (double)frame.height / size.height);
}

#endif
