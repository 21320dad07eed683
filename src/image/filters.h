/* Pixel work that needs real neighbours, on interleaved 8-bit RGB. */
#ifndef CP_IMAGE_FILTERS_H
#define CP_IMAGE_FILTERS_H

#include "image/clahe.h"
#include "image/convolve.h"
#include "image/levels.h"

enum { CP_MOST_MEDIAN = 15 };

typedef enum {
    CP_FILTER_NONE,
    CP_FILTER_NOISE,

    /* These have a square kernel, of `side` pixels. */
    CP_FILTER_GAUSSIAN,
    CP_FILTER_MEDIAN,
    CP_FILTER_BOX,
    CP_FILTER_MOTION,
    CP_FILTER_SHARPNESS,

    /* These need all of the picture, even for a part of it. */
    CP_FILTER_EQUALIZE,
    CP_FILTER_AUTO_CONTRAST,
    CP_FILTER_CONTRAST,
    CP_FILTER_WHOLE_CONTRAST, /* about a mean that is rounded */
    CP_FILTER_CLAHE,
    CP_FILTER_JPEG
} cp_filter_kind;

typedef struct {
    cp_filter_kind kind;
    int side; /* odd, or 0 for none */
    union {
        float sigma;   /* 0 for OpenCV's choice */
        double factor; /* of sharpness or contrast */
        int quality;
        cp_kernel_line line;
        cp_noise noise;
        cp_clahe clahe;
    };
} cp_filter;

static inline bool cp_filter_needs_all(cp_filter filter)
{
    return filter.kind >= CP_FILTER_EQUALIZE;
}

/* Fills what lies around `inner` in a picture, as OpenCV's borders for this filter do. */
void cp_filter_extend(cp_filter filter, const cp_picture *picture, cp_rect inner);

/* For a filter that has a side. `from` has side / 2 more pixels all round, and CP_ROW_SLACK after them. `row`
 * has room for one of its rows. */
void cp_filter_apply(cp_filter filter, const cp_picture *from, const cp_picture *to, uint16_t *row);

#endif
