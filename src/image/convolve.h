/* Small convolutions of interleaved 8-bit RGB. `from` has side / 2 more pixels than `to` all round, and `row`
 * has room for one of its rows. */
#ifndef CP_IMAGE_CONVOLVE_H
#define CP_IMAGE_CONVOLVE_H

#include "image/picture.h"

enum { CP_MOST_BLUR = 63 };

/* The cells of a kernel that are nearest to so many evenly spaced points. */
typedef struct {
    float x1, y1, x2, y2;
    int points; /* from 2 to the kernel's side */
} cp_kernel_line;

void cp_box_blur(const cp_picture *from, const cp_picture *to, int side, uint16_t *row);
void cp_motion_blur(const cp_picture *from, const cp_picture *to, int side, cp_kernel_line line,
                    uint16_t *row);

/* Pillow's: level * factor + smoothed * (1 - factor), where the side is 3 and the middle weighs 5. */
void cp_scale_sharpness(const cp_picture *from, const cp_picture *to, float factor, uint16_t *row);

#endif
