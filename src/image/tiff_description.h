/* What ImageJ, OME or tifffile wrote into a TIFF's ImageDescription about its pages. */
#ifndef CP_IMAGE_TIFF_DESCRIPTION_H
#define CP_IMAGE_TIFF_DESCRIPTION_H

#include "base/error.h"

/* Each count is at least 1. */
typedef struct {
    long channel_pages, slices, frames;
    const char *fault; /* why the pages cannot be told apart, with the remedy; or NULL */
} cp_tiff_axes;

/* `samples` is the number of samples in a pixel of the first page. */
cp_tiff_axes cp_tiff_read_description(const char *description, int samples);

#endif
