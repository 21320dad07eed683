/* A mask head's loss. The inputs are a list of positives whose instances have masks, and their logits. The
 * settings are a float, the loss's weight. With N the cells of all ranks' positives:
 *
 *   loss_mask = (weight / N) sum over those cells of the binary cross-entropy
 *
 * A cell's target is whether RoIAlign of the instance's mask reaches 0.5. That reads the packed mask where it
 * lies, so no mask is ever made at the image's size. */
#ifndef CD_MODEL_OPS_ROI_MASK_LOSS_H
#define CD_MODEL_OPS_ROI_MASK_LOSS_H

#include "model/ops/loss_math.h"
#include "model/ops/roi_align.h"
#include "model/ops/rois/sampler.h"

typedef struct {
    cd_roi_grid grid;
    const uint8_t *bits;
    int left, top, width, height; /* of the packed rectangle */
    int image_width, image_height;
} cd_mask_target;

CP_ANYWHERE cd_mask_target cd_mask_target_of(const cp_batch *batch, const cd_roi *roi, int side)
{
    const int32_t *rect = batch->mask_rects + 4 * (size_t)roi->instance;
    cd_mask_target target;
    target.bits = batch->masks + batch->mask_offsets[roi->instance];
    target.left = rect[0];
    target.top = rect[1];
    target.width = rect[2];
    target.height = rect[3];
    target.image_height = batch->sizes[2 * roi->image];
    target.image_width = batch->sizes[2 * roi->image + 1];
    float box[5] = {roi->box[0], roi->box[1], roi->box[2], roi->box[3], 0};
    cd_clip_to_image(box, target.image_width, target.image_height);
    cd_roi_align_settings align = {side, 0, 0, 1, false};
    target.grid = cd_grid_of_roi(&align, box, CD_ROI_TARGET_STRIDE);
    return target;
}

CP_ANYWHERE float cd_mask_pixel(const cd_mask_target *target, int x, int y)
{
    unsigned column = (unsigned)(x - target->left);
    unsigned row = (unsigned)(y - target->top);
    if (column >= (unsigned)target->width || row >= (unsigned)target->height)
        return 0;
    size_t row_bytes = (size_t)cp_divide_up(target->width, 8);
    return (float)(target->bits[row * row_bytes + column / 8] >> column % 8 & 1);
}

/* Many means are 0.5 but for rounding, so the sums follow MMCV's order. */
CP_ANYWHERE bool cd_mask_target_at(const cd_mask_target *target, int row, int column)
{
    const cd_roi_grid *grid = &target->grid;
    float sum = 0;
    for (int j = 0; j < grid->samples[1]; j++) {
        cd_taps down = cd_taps_at(cd_sample_offset(grid, 1, row, j), target->image_height);
        for (int i = 0; i < grid->samples[0]; i++) {
            cd_taps across = cd_taps_at(cd_sample_offset(grid, 0, column, i), target->image_width);
            float sample = 0;
            for (int tap = 0; tap < 4; tap++)
                sample += down.weight[tap / 2] * across.weight[tap % 2] *
                          cd_mask_pixel(target, across.at[tap % 2], down.at[tap / 2]);
            sum += sample;
        }
    }
    return sum / (float)cd_samples_in_bin(grid) >= 0.5F;
}

#endif
