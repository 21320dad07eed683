/* MMCV's RoIAlign and RoIAlignRotated, with aligned=True, over a feature pyramid. The inputs are a list of
 * RoIs and then the levels, finest first.
 *
 * A RoI takes the level floor(log2(sqrt(w h) / finest_scale + 1e-6)), and is cut into side x side bins. A bin
 * is the mean of a grid of bilinear samples. A sample counts as 0 from a pixel beyond the map's outer
 * centres, and nearer than that it takes the edge's value.
 *
 * The backward pass sums in the order of the RoIs. */
#ifndef CD_MODEL_OPS_ROI_ALIGN_H
#define CD_MODEL_OPS_ROI_ALIGN_H

#include "model/ops/rois/rois.h"
#include "model/ops/upsample.h"

typedef struct {
    int side;
    int samples; /* along each side of a bin; 0 for its length in pixels, rounded up */
    int pooled;  /* it gives what average pooling by this factor would, after a finer RoIAlign; 0 for none */
    float finest_scale;
    bool rotated;
} cd_roi_align_settings;

CP_ANYWHERE int cd_level_of_roi(const cd_roi_align_settings *settings, const float box[5], int levels)
{
    float area = settings->rotated ? box[2] * box[3] : cd_area(box);
    float scale = sqrtf(area) / settings->finest_scale + 1e-6F;
    int level = 0;
    while (level + 1 < levels && scale >= (float)(2 << level))
        level++;
    return level;
}

/* Where a RoI's samples lie on a map. The arrays are for x and then y, in the RoI's own frame, whose origin
 * lies at `center`. */
typedef struct {
    float start[2], bin[2];
    int samples[2];
    float center[2], cosine, sine;
} cd_roi_grid;

CP_ANYWHERE cd_roi_grid cd_grid_of_roi(const cd_roi_align_settings *settings, const float box[5], int stride)
{
    const float most_samples = 1 << 15; /* beyond any image, so only a box that is not finite meets it */
    float scale = 1 / (float)stride;
    int pooled = CP_MAX(settings->pooled, 1);
    cd_roi_grid grid;
    grid.cosine = settings->rotated ? cosf(box[4]) : 1;
    grid.sine = settings->rotated ? sinf(box[4]) : 0;
    for (int axis = 0; axis < 2; axis++) {
        float first = box[axis] * scale - 0.5F;
        float length = settings->rotated ? box[axis + 2] * scale : box[axis + 2] * scale - 0.5F - first;
        float pixels = ceilf(length / (float)(settings->side * pooled));
        grid.center[axis] = settings->rotated ? first : 0;
        grid.start[axis] = settings->rotated ? -length / 2 : first;
        grid.bin[axis] = length / (float)settings->side;
        grid.samples[axis] =
            pooled * (settings->samples ? settings->samples : (int)CP_CLAMP(pixels, 0, most_samples));
    }
    return grid;
}

CP_ANYWHERE int cd_samples_in_bin(const cd_roi_grid *grid)
{
    return CP_MAX(grid->samples[0] * grid->samples[1], 1);
}

/* Along one axis of the RoI's frame. */
CP_ANYWHERE float cd_sample_offset(const cd_roi_grid *grid, int axis, int bin, int sample)
{
    float within = ((float)sample + 0.5F) * grid->bin[axis] / (float)grid->samples[axis];
    return grid->start[axis] + (float)bin * grid->bin[axis] + within;
}

CP_ANYWHERE float cd_grid_x(const cd_roi_grid *grid, float along, float across)
{
    return along * grid->cosine - across * grid->sine + grid->center[0];
}

CP_ANYWHERE float cd_grid_y(const cd_roi_grid *grid, float along, float across)
{
    return along * grid->sine + across * grid->cosine + grid->center[1];
}

/* Along one axis of a map with `size` pixels. The taps always lie within it, whatever the position. */
CP_ANYWHERE cd_taps cd_taps_at(float position, int size)
{
    cd_taps taps = {{0, 0}, {0, 0}};
    if (!(position >= -1 && position <= (float)size))
        return taps;
    position = CP_CLAMP(position, 0, (float)(size - 1));
    taps.at[0] = (int)position;
    taps.at[1] = CP_MIN(taps.at[0] + 1, size - 1);
    taps.weight[1] = position - (float)taps.at[0];
    taps.weight[0] = 1 - taps.weight[1];
    return taps;
}

/* ---- Its memory on a GPU: one of these for each RoI ---- */

typedef struct {
    int level;
    float reach[4]; /* x1, y1, x2, y2: no pixel of the level outside these is read */
    cd_roi_grid grid;
} cd_gpu_placed_roi;

#endif
