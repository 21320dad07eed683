/* The plan of one sample: what to draw where, and which instances remain. Transforms edit only this. */
#ifndef CP_TRANSFORMS_SAMPLE_H
#define CP_TRANSFORMS_SAMPLE_H

#include "base/random.h"
#include "base/sort.h"
#include "coco/dataset.h"
#include "coco/raster.h"

enum { CP_MAX_FILLS = 16, CP_MAX_RECOLORS = 16, CP_RECOLOR_VALUES = 8 };

typedef enum { CP_LABELLED, CP_IGNORED, CP_ERASED, CP_GONE } cp_instance_state;

typedef struct {
    const cp_annotation *annotation;
    cp_box box;
    cp_mask_measure mask; /* of what is visible, if `measured` */
    uint8_t state;        /* cp_instance_state */
    bool shaped;          /* its pixels are those of its shape; otherwise those of its box */
    bool has_mask;        /* the batch gets its mask */
    bool measured;
} cp_instance;

/* A flat colour, which later steps go on to change. */
typedef struct {
    float rgb[3];
    int first_recolor;
    bool normalized; /* given after Normalize, and so in its units */
} cp_paint;

/* Padding: it shows wherever the image and earlier fills, all of which it surrounds, do not. */
typedef struct {
    cp_box region;
    cp_paint paint;
} cp_fill;

typedef struct {
    cp_recolor_fn fn;
    double values[CP_RECOLOR_VALUES];
} cp_recolor;

/* What a thread lends to the sample that it is working on. */
typedef struct {
    uint64_t *raster_words;
    size_t raster_capacity;
    cp_keyed *order; /* one for each annotation of an image */
} cp_workspace;

struct cp_sample {
    const cp_dataset *dataset;
    const cp_image *image;
    cp_workspace *workspace;
    cp_random random;  /* of the step that is running */
    const char *fault; /* how a step misused the sample */

    int width, height;
    cp_map map;     /* from the image to the sample */
    cp_box visible; /* the part of the sample that shows the image */
    cp_rect taps;   /* the image's pixels that resampling may draw on */
    bool nearest;
    bool normalized;

    cp_fill fills[CP_MAX_FILLS];
    cp_recolor recolors[CP_MAX_RECOLORS];
    int fill_count, recolor_count;
    cp_paint eraser;

    /* The owner provides both arrays, with room for every annotation of the image. */
    cp_instance *instances;
    uint32_t *labelled; /* positions in `instances`, ascending */
    int instance_count, labelled_count;
    cp_counts counts;
};

void cp_sample_begin(cp_sample *sample, const cp_dataset *dataset, const cp_image *image, bool with_masks);

static inline cp_instance *cp_sample_instance(const cp_sample *sample, int number)
{
    return &sample->instances[sample->labelled[number]];
}

static inline cp_rect cp_sample_canvas(const cp_sample *sample)
{
    return (cp_rect){0, 0, sample->width, sample->height};
}

/* Renumbers the labelled instances after drops. */
void cp_sample_tidy(cp_sample *sample);

/* Measures the labelled instances, and drops those of which no pixel shows. */
void cp_sample_settle(cp_sample *sample);

void cp_sample_crop_to(cp_sample *sample, cp_rect part, bool clip_boxes);
void cp_sample_clip_boxes(cp_sample *sample);
void cp_sample_pad_with(cp_sample *sample, cp_rect canvas, const float rgb[3]);

/* The pixels that the instance can cover. */
cp_rect cp_instance_reach(const cp_sample *sample, const cp_instance *instance);

/* Its pixels within `window`, in the workspace, until the next call. */
cp_bitmap cp_instance_draw(cp_sample *sample, const cp_instance *instance, cp_rect window);

void cp_instance_measure(cp_sample *sample, cp_instance *instance);

#endif
