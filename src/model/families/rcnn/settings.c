#include "model/families/rcnn/settings.h"

#include "model/families/keys.h"
#include "model/families/rcnn/rcnn.h"

/* Each kind takes the keys up to some point in this order. */
enum {
    NECK_CHANNELS = CD_BACKBONE_KEY_COUNT,
    SCALES,
    RATIOS,
    RPN_CHANNELS,
    RPN_POSITIVE_IOU,
    RPN_NEGATIVE_IOU,
    RPN_LEAST_IOU,
    RPN_SAMPLES,
    RPN_POSITIVE_SHARE,
    BORDER,
    RPN_BETA,
    RPN_CLASS_WEIGHT,
    RPN_BOX_WEIGHT,
    RPN_NMS_IOU,
    TRAIN_CANDIDATES,
    TRAIN_PROPOSALS,
    TEST_CANDIDATES,
    TEST_PROPOSALS,
    SAMPLES,
    POSITIVE_SHARE,
    POSITIVE_IOU,
    NEGATIVE_IOU,
    LEAST_IOU,
    LOW_QUALITY,
    FINEST_SCALE,
    FC_CHANNELS,
    CLASS_AGNOSTIC,
    TARGET_STDS,
    BETA,
    CLASS_WEIGHT,
    BOX_WEIGHT,
    MASK_CONVS,
    MASK_CHANNELS,
    MASK_WEIGHT,
    STAGE_WEIGHTS,
    SEMANTIC_HEAD,
    SEMANTIC_CLASSES,
    SEMANTIC_WEIGHT,
    KEYS
};

static const int key_counts[CD_RCNN_KINDS] = {[CD_ORIENTED_RCNN] = MASK_CONVS,
                                              [CD_MASK_RCNN] = STAGE_WEIGHTS,
                                              [CD_CASCADE_MASK_RCNN] = SEMANTIC_HEAD,
                                              [CD_HTC] = KEYS};

#define IOUS(least) .kind = CP_ARG_NUMBERS, .min = (least), .max = 1
#define ROI_COUNT CD_WHOLE(1, CD_MOST_ROIS_OF_IMAGE)
#define WEIGHT CD_UP_TO(1000), .fallback = "1"

/* With Mask R-CNN's defaults. */
static const cp_arg all_keys[KEYS] = {
    [NECK_CHANNELS] = {.name = "neck_channels",
                       CD_WHOLE(1, 2048),
                       .fallback = "256",
                       .help = "This is the width of the neck's feature maps."},
    [SCALES] = {.name = "scales",
                .kind = CP_ARG_NUMBERS,
                .min = 0.25,
                .max = 128,
                .fallback = "8",
                .help = "These are the anchors' sides in strides, which run from 4 to 64 pixels."},
    [RATIOS] = {.name = "ratios",
                .kind = CP_ARG_NUMBERS,
                .min = 0.01,
                .max = 100,
                .fallback = "[0.5, 1, 2]",
                .help = "These are the anchors' heights over their widths. A cell has at most 32 anchors."},
    [RPN_CHANNELS] = {.name = "rpn_channels",
                      CD_WHOLE(1, 2048),
                      .fallback = "256",
                      .help = "This is the width of the RPN's convolution."},
    [RPN_POSITIVE_IOU] = {.name = "rpn_pos_iou_thr",
                          CD_UP_TO(1),
                          .min = 0.01,
                          .fallback = "0.7",
                          .help = "An anchor is a positive if it has this IoU with an instance."},
    [RPN_NEGATIVE_IOU] = {.name = "rpn_neg_iou_thr",
                          CD_UP_TO(1),
                          .min = 0.01,
                          .fallback = "0.3",
                          .help = "An anchor is a negative if it has a lower IoU with every instance."},
    [RPN_LEAST_IOU] = {.name = "rpn_min_pos_iou",
                       CD_UP_TO(1),
                       .fallback = "0.3",
                       .help = "An instance's best anchor is a positive too, if it has this IoU."},
    [RPN_SAMPLES] = {.name = "rpn_samples",
                     ROI_COUNT,
                     .fallback = "256",
                     .help = "This many anchors of an image get a loss."},
    [RPN_POSITIVE_SHARE] = {.name = "rpn_pos_fraction",
                            CD_UP_TO(1),
                            .fallback = "0.5",
                            .help = "At most this share of those anchors are positives."},
    [BORDER] = {.name = "allowed_border",
                CD_WHOLE(-1, 100000),
                .fallback = "-1",
                .help = "An anchor is trained only if it crosses the image's edge by at most this many "
                        "pixels, or always with -1."},
    [RPN_BETA] = {.name = "rpn_smooth_l1_beta",
                  CD_UP_TO(10),
                  .fallback = "0",
                  .help = "This is the beta of the RPN's smooth L1 loss, and 0 gives the L1 loss."},
    [RPN_CLASS_WEIGHT] = {.name = "loss_rpn_cls_weight",
                          WEIGHT,
                          .help = "The RPN's class loss is multiplied by this."},
    [RPN_BOX_WEIGHT] = {.name = "loss_rpn_bbox_weight",
                        WEIGHT,
                        .help = "The RPN's box loss is multiplied by this."},
    [RPN_NMS_IOU] = {.name = "rpn_nms_iou",
                     CD_UP_TO(1),
                     .fallback = "0.7",
                     .help = "This is the IoU threshold of NMS among the proposals."},
    [TRAIN_CANDIDATES] = {.name = "train_nms_pre",
                          CD_WHOLE(1, 1e6),
                          .fallback = "2000",
                          .help = "In training, each level gives that NMS this many candidates."},
    [TRAIN_PROPOSALS] = {.name = "train_proposals",
                         ROI_COUNT,
                         .fallback = "1000",
                         .help = "In training, an image keeps this many proposals."},
    [TEST_CANDIDATES] = {.name = "test_nms_pre",
                         CD_WHOLE(1, 1e6),
                         .fallback = "1000",
                         .help = "In prediction, each level gives that NMS this many candidates."},
    [TEST_PROPOSALS] = {.name = "test_proposals",
                        ROI_COUNT,
                        .fallback = "1000",
                        .help = "In prediction, a tile keeps this many proposals."},
    [SAMPLES] = {.name = "roi_samples",
                 ROI_COUNT,
                 .fallback = "512",
                 .help = "In each stage, this many RoIs of an image get a loss."},
    [POSITIVE_SHARE] = {.name = "pos_fraction",
                        CD_UP_TO(1),
                        .fallback = "0.25",
                        .help = "At most this share of those RoIs are positives."},
    [POSITIVE_IOU] =
        {.name = "pos_iou_thr",
         IOUS(0.01),
         .fallback = "0.5",
         .help =
             "A RoI is a positive if it has this IoU with an instance. A cascade has one for each stage."},
    [NEGATIVE_IOU] =
        {.name = "neg_iou_thr",
         IOUS(0.01),
         .help =
             "A RoI is a negative if it has a lower IoU with every instance. The default is `pos_iou_thr`."},
    [LEAST_IOU] = {.name = "min_pos_iou",
                   IOUS(0),
                   .help = "An instance's best RoI needs this IoU under `match_low_quality`. The default is "
                           "`pos_iou_thr`."},
    [LOW_QUALITY] = {.name = "match_low_quality",
                     .kind = CP_ARG_BOOL,
                     .fallback = "true",
                     .help = "Each instance also takes its best RoI as a positive."},
    [FINEST_SCALE] = {.name = "finest_scale",
                      CD_UP_TO(10000),
                      .min = 1,
                      .fallback = "56",
                      .help = "A RoI under twice this size is read from the finest level."},
    [FC_CHANNELS] = {.name = "fc_channels",
                     CD_WHOLE(1, 8192),
                     .fallback = "1024",
                     .help = "This is the width of the box head's linear layers."},
    [CLASS_AGNOSTIC] = {.name = "reg_class_agnostic",
                        .kind = CP_ARG_BOOL,
                        .fallback = "false",
                        .help = "The box head refines one box for all classes, as a cascade must."},
    [TARGET_STDS] = {.name = "target_stds",
                     .kind = CP_ARG_NUMBERS,
                     .min = 0.001,
                     .max = 100,
                     .fallback = "[0.1, 0.1, 0.2, 0.2]",
                     .help = "A box's deltas are divided by these. A cascade has four for each stage, and a "
                             "rotated box has a fifth for its angle."},
    [BETA] = {.name = "smooth_l1_beta",
              CD_UP_TO(10),
              .fallback = "0",
              .help = "This is the beta of the smooth L1 loss of boxes, and 0 gives the L1 loss."},
    [CLASS_WEIGHT] = {.name = "loss_cls_weight", WEIGHT, .help = "The class loss is multiplied by this."},
    [BOX_WEIGHT] = {.name = "loss_bbox_weight", WEIGHT, .help = "The box loss is multiplied by this."},
    [MASK_CONVS] = {.name = "mask_convs",
                    CD_WHOLE(1, 16),
                    .fallback = "4",
                    .help = "The mask head has this many convolutions."},
    [MASK_CHANNELS] = {.name = "mask_channels",
                       CD_WHOLE(1, 2048),
                       .fallback = "256",
                       .help = "This is the width of the mask head. HTC's must equal `neck_channels`."},
    [MASK_WEIGHT] = {.name = "loss_mask_weight", WEIGHT, .help = "The mask loss is multiplied by this."},
    [STAGE_WEIGHTS] = {.name = "stage_loss_weights",
                       .kind = CP_ARG_NUMBERS,
                       .max = 1000,
                       .fallback = "[1, 0.5, 0.25]",
                       .help = "Each stage's losses are multiplied by one of these."},
    [SEMANTIC_HEAD] = {.name = "semantic_head",
                       .kind = CP_ARG_BOOL,
                       .fallback = "true",
                       .help = "The model has a [semantic head](two-stage.md#htcs-semantic-head)."},
    [SEMANTIC_CLASSES] =
        {.name = "semantic_classes",
         CD_WHOLE(1, UINT8_MAX),
         .help = "The semantic maps have this many classes. The default is the number of classes plus 1."},
    [SEMANTIC_WEIGHT] = {.name = "loss_semantic_weight",
                         CD_UP_TO(1000),
                         .fallback = "0.2",
                         .help = "The semantic loss is multiplied by this."},
};

#define BEYOND_MASK_RCNN                                                           \
    [BORDER] = "0", [RPN_BETA] = "0.1111111111111111", [TRAIN_PROPOSALS] = "2000", \
    [CLASS_AGNOSTIC] = "true", [BETA] = "1"
#define OF_CASCADES                     \
    [POSITIVE_IOU] = "[0.5, 0.6, 0.7]", \
    [TARGET_STDS] = "[0.1, 0.1, 0.2, 0.2, 0.05, 0.05, 0.1, 0.1, 0.033, 0.033, 0.067, 0.067]"

static const char *const other_defaults[CD_RCNN_KINDS][KEYS] = {
    [CD_CASCADE_MASK_RCNN] = {BEYOND_MASK_RCNN, OF_CASCADES, [LOW_QUALITY] = "false"},
    [CD_HTC] = {BEYOND_MASK_RCNN, OF_CASCADES},
    [CD_ORIENTED_RCNN] =
        {BEYOND_MASK_RCNN, [RPN_NMS_IOU] = "0.8", [TEST_CANDIDATES] = "2000", [TEST_PROPOSALS] = "2000",
         [LOW_QUALITY] = "false", [TARGET_STDS] = "[0.1, 0.1, 0.2, 0.2, 0.1]"},
};

static cd_rcnn_kind kind_of(const cd_family *family)
{
    if (family == &cd_cascade_mask_rcnn)
        return CD_CASCADE_MASK_RCNN;
    if (family == &cd_htc)
        return CD_HTC;
    return family == &cd_oriented_rcnn ? CD_ORIENTED_RCNN : CD_MASK_RCNN;
}

_Static_assert((int)KEYS < CD_MOST_MODEL_KEYS, "the list of keys needs room for its end");

void cd_list_rcnn_keys(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS])
{
    cd_rcnn_kind kind = kind_of(family);
    cd_list_backbone_keys(family, keys);
    for (int key = CD_BACKBONE_KEY_COUNT; key < key_counts[kind]; key++) {
        keys[key] = all_keys[key];
        if (other_defaults[kind][key])
            keys[key].fallback = other_defaults[kind][key];
    }
    keys[key_counts[kind]] = (cp_arg){0};
}

static cp_status read_sampler(const cp_value *v, int samples, int share, cd_sampler_settings *sampler,
                              cp_error *error)
{
    sampler->samples = cd_whole(v, samples);
    sampler->positives = (int)(sampler->samples * v[share].numbers[0]);
    if (sampler->positives < 1)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s times %s leaves no positive; raise one of them",
                       all_keys[samples].name, all_keys[share].name);
    return CP_OK;
}

/* ---- The RPN ---- */

static cd_proposals_settings proposals_of(const cp_value *v, cd_rpn_coder coder, int candidates, int most)
{
    return (cd_proposals_settings){.coder = coder,
                                   .candidates = cd_whole(v, candidates),
                                   .most = cd_whole(v, most),
                                   .iou_threshold = cd_number(v, RPN_NMS_IOU)};
}

static cp_status read_rpn(const cp_value *v, cd_rcnn_settings *settings, cp_error *error)
{
    cd_rpn_loss_settings *rpn = &settings->rpn;
    *rpn = (cd_rpn_loss_settings){
        .coder = {.anchors = {.delta_stds = {1, 1, 1, 1}}, .rotated = settings->kind == CD_ORIENTED_RCNN},
        .assigner = {.positive_iou = cd_number(v, RPN_POSITIVE_IOU),
                     .negative_iou = cd_number(v, RPN_NEGATIVE_IOU),
                     .matches_low_quality = true,
                     .least_iou = cd_number(v, RPN_LEAST_IOU),
                     .has_border = cd_whole(v, BORDER) >= 0,
                     .border = cd_number(v, BORDER)},
        .beta = cd_number(v, RPN_BETA),
        .class_weight = cd_number(v, RPN_CLASS_WEIGHT),
        .box_weight = cd_number(v, RPN_BOX_WEIGHT)};
    CP_TRY(cd_check_iou_thresholds(&rpn->assigner, "rpn_", error));
    CP_TRY(cd_read_anchor_shapes(&v[RATIOS], &v[SCALES], &rpn->coder.anchors, error));
    settings->training_proposals = proposals_of(v, rpn->coder, TRAIN_CANDIDATES, TRAIN_PROPOSALS);
    settings->test_proposals = proposals_of(v, rpn->coder, TEST_CANDIDATES, TEST_PROPOSALS);
    return read_sampler(v, RPN_SAMPLES, RPN_POSITIVE_SHARE, &rpn->sampler, error);
}

/* ---- The stages ---- */

static cp_status check_lengths(const cp_value *v, int stages, int deltas, cp_error *error)
{
    const int lists[] = {POSITIVE_IOU, NEGATIVE_IOU, LEAST_IOU, STAGE_WEIGHTS, TARGET_STDS};
    for (size_t i = 0; i < CP_COUNT(lists); i++) {
        int each = lists[i] == TARGET_STDS ? deltas : 1;
        int given = v[lists[i]].count;
        if (given && given != each * stages)
            return cp_fail(error, CP_ERROR_ARGUMENT, "%s has %d numbers, and must have %d%s",
                           all_keys[lists[i]].name, given, each * stages,
                           stages > 1 ? ", stage after stage" : "");
    }
    return CP_OK;
}

/* The other two thresholds are the positives' unless they are given. */
static float iou_of_stage(const cp_value *v, int key, int stage)
{
    return (float)v[v[key].count ? key : POSITIVE_IOU].numbers[stage];
}

static cp_status read_stage(const cp_value *v, bool rotated, int number, cd_rcnn_stage *stage,
                            cp_error *error)
{
    float weight = v[STAGE_WEIGHTS].count ? (float)v[STAGE_WEIGHTS].numbers[number] : 1;
    *stage = (cd_rcnn_stage){.sampling = {.assigner = {.positive_iou = iou_of_stage(v, POSITIVE_IOU, number),
                                                       .negative_iou = iou_of_stage(v, NEGATIVE_IOU, number),
                                                       .matches_low_quality = cd_whole(v, LOW_QUALITY),
                                                       .least_iou = iou_of_stage(v, LEAST_IOU, number)},
                                          .sampler = {.stream = 1 + number},
                                          .rotated = rotated},
                             .box_loss = {.coder = {.rotated = rotated},
                                          .beta = cd_number(v, BETA),
                                          .class_weight = weight * cd_number(v, CLASS_WEIGHT),
                                          .box_weight = weight * cd_number(v, BOX_WEIGHT)},
                             .mask_weight = weight * cd_number(v, MASK_WEIGHT)};
    int deltas = cd_roi_delta_count(&stage->box_loss.coder);
    for (int i = 0; i < deltas; i++)
        stage->box_loss.coder.stds[i] = (float)v[TARGET_STDS].numbers[number * deltas + i];
    CP_TRY(cd_check_iou_thresholds(&stage->sampling.assigner, "", error));
    return read_sampler(v, SAMPLES, POSITIVE_SHARE, &stage->sampling.sampler, error);
}

static cp_status check_heads(const cd_rcnn_settings *settings, cp_error *error)
{
    if (settings->stage_count > 1 && !settings->class_agnostic)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "a cascade refines one box for all classes, so reg_class_agnostic must be true");
    if (settings->kind == CD_HTC && settings->mask_channels != settings->neck_channels)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "HTC adds each mask head's features to the next one's input, so mask_channels must equal "
            "neck_channels, which is %d",
            settings->neck_channels);
    if (settings->semantic_classes > UINT8_MAX)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "a semantic map holds %d classes with the background, and there are %d; set semantic_head to "
            "false, or give a folder of maps with fewer",
            UINT8_MAX, settings->semantic_classes);
    return CP_OK;
}

cp_status cd_read_rcnn_settings(const cd_family *family, const cd_model_options *options,
                                cd_rcnn_settings *settings, cp_error *error)
{
    cp_arg keys[CD_MOST_MODEL_KEYS];
    cd_list_rcnn_keys(family, keys);
    cp_value v[KEYS] = {0};
    CP_TRY(cp_args_read(keys, options->settings, v, error));
    cd_rcnn_kind kind = kind_of(family);
    bool rotated = kind == CD_ORIENTED_RCNN;
    *settings = (cd_rcnn_settings){.kind = kind,
                                   .classes = options->classes,
                                   .backbone = cd_backbone_settings_of(v),
                                   .neck_channels = cd_whole(v, NECK_CHANNELS),
                                   .rpn_channels = cd_whole(v, RPN_CHANNELS),
                                   .stage_count = v[STAGE_WEIGHTS].count ? CD_MOST_STAGES : 1,
                                   .finest_scale = cd_number(v, FINEST_SCALE),
                                   .fc_channels = cd_whole(v, FC_CHANNELS),
                                   .class_agnostic = cd_whole(v, CLASS_AGNOSTIC),
                                   .mask_convs = cd_whole(v, MASK_CONVS),
                                   .mask_channels = cd_whole(v, MASK_CHANNELS),
                                   .semantic_weight = cd_number(v, SEMANTIC_WEIGHT)};
    if (cd_whole(v, SEMANTIC_HEAD))
        settings->semantic_classes =
            v[SEMANTIC_CLASSES].count ? cd_whole(v, SEMANTIC_CLASSES) : options->classes + 1;
    CP_TRY(read_rpn(v, settings, error));
    CP_TRY(check_lengths(v, settings->stage_count, rotated ? 5 : 4, error));
    for (int number = 0; number < settings->stage_count; number++)
        CP_TRY(read_stage(v, rotated, number, &settings->stages[number], error));
    return check_heads(settings, error);
}
