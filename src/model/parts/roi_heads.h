/* The heads that two-stage detectors run on RoIs. A head that is added again under the same path, as for
 * prediction after training, shares the first one's parameters. */
#ifndef CD_MODEL_PARTS_ROI_HEADS_H
#define CD_MODEL_PARTS_ROI_HEADS_H

#include "model/ops/roi_align.h"
#include "model/parts/layers.h"

int cd_roi_align(const cd_builder *b, cd_roi_align_settings settings, int rois, const int *levels, int count);

typedef struct {
    int channels; /* of its two hidden layers */
    int classes;
    int deltas; /* of a box */
    bool class_agnostic;
} cd_box_head_settings;

typedef struct {
    int deltas, logits;
} cd_box_outputs;

/* Shared2FCBBoxHead */
cd_box_outputs cd_box_head(const cd_builder *b, cd_name path, cd_box_head_settings settings, int features);

/* MMCV's ConvModule without a norm: a convolution with a bias, and a ReLU. */
int cd_conv_and_relu(const cd_builder *b, cd_name path, int input, int channels, int kernel);

/* FCNMaskHead, in two parts. */
int cd_mask_convs(const cd_builder *b, cd_name path, int features, int channels, int count);
int cd_mask_logits(const cd_builder *b, cd_name path, int rois, int features, int classes);

#endif
