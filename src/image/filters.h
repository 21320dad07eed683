/* Pixel work that needs real neighbours, on interleaved 8-bit RGB. */
#ifndef CP_IMAGE_FILTERS_H
#define CP_IMAGE_FILTERS_H

#include "image/picture.h"

enum { CP_MOST_BLUR = 63, CP_MOST_MEDIAN = 15 };

typedef enum { CP_FILTER_NONE, CP_FILTER_GAUSSIAN, CP_FILTER_MEDIAN } cp_filter_kind;

typedef struct {
    cp_filter_kind kind;
    int side;    /* odd, or 0 for none */
    float sigma; /* 0 for OpenCV's choice */
} cp_filter;

/* Fills what lies around `inner` in a picture, as OpenCV's borders for this filter do. */
void cp_filter_extend(cp_filter filter, const cp_picture *picture, cp_rect inner);

/* `from` has side / 2 more pixels all round, and CP_ROW_SLACK after them. `row` has room for one of its rows.
 */
void cp_filter_apply(cp_filter filter, const cp_picture *from, const cp_picture *to, uint16_t *row);

#endif
