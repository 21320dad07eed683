/* The keys of a config's model section for the two-stage detectors. */
#ifndef CD_MODEL_FAMILIES_RCNN_SETTINGS_H
#define CD_MODEL_FAMILIES_RCNN_SETTINGS_H

#include "model/families/families.h"
#include "model/ops/proposals.h"
#include "model/ops/roi_box_loss.h"
#include "model/ops/rpn_loss.h"
#include "model/ops/sample_rois.h"

typedef enum { CD_MASK_RCNN, CD_CASCADE_MASK_RCNN, CD_HTC, CD_ORIENTED_RCNN, CD_RCNN_KINDS } cd_rcnn_kind;

typedef struct {
    cd_sample_rois_settings sampling;
    cd_roi_box_loss_settings box_loss;
    float mask_weight;
} cd_rcnn_stage;

typedef struct {
    cd_rcnn_kind kind;
    int classes;
    cd_backbone_settings backbone;
    int neck_channels;

    int rpn_channels;
    cd_rpn_loss_settings rpn;
    cd_proposals_settings training_proposals, test_proposals;

    int stage_count;
    cd_rcnn_stage stages[CD_MOST_STAGES];
    float finest_scale;
    int fc_channels;
    bool class_agnostic;
    int mask_convs, mask_channels; /* 0 without masks */

    int semantic_classes; /* 0 without that head */
    float semantic_weight;
} cd_rcnn_settings;

void cd_list_rcnn_keys(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS]);

/* Its errors give the reason alone. */
cp_status cd_read_rcnn_settings(const cd_family *family, const cd_model_options *options,
                                cd_rcnn_settings *settings, cp_error *error);

#endif
