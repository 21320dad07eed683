/* Contrast-limited adaptive histogram equalisation of the lightness in Lab, as OpenCV does it on 8 bits. */
#ifndef CP_IMAGE_CLAHE_H
#define CP_IMAGE_CLAHE_H

#include "base/memory.h"
#include "image/picture.h"

enum { CP_MOST_CLAHE_TILES = 32 /* along a side */ };

typedef struct {
    float clip_limit;
    int columns, rows;
} cp_clahe;

typedef struct cp_clahe_scratch cp_clahe_scratch;

/* NULL if the carver only measures. `cpu` holds CP_CPU_ flags. */
cp_clahe_scratch *cp_clahe_carve(cp_carver *carver, size_t widest, unsigned cpu);

/* In place, on interleaved RGB. */
void cp_clahe_apply(cp_clahe_scratch *scratch, cp_clahe clahe, const cp_picture *picture);

#endif
