#include "model/families/retinanet/settings.h"

#include "model/families/keys.h"
#include "model/families/retinanet/retinanet.h"
#include "model/parts/bifpn.h"

enum {
    NECK_CHANNELS = CD_BACKBONE_KEY_COUNT,
    START_LEVEL,
    NUM_OUTS,
    STRIDES,
    STACKED_CONVS,
    FEAT_CHANNELS,
    BASE_SCALE,
    SCALES_PER_OCTAVE,
    SCALES,
    RATIOS,
    TARGET_STDS,
    POSITIVE_IOU,
    NEGATIVE_IOU,
    LEAST_IOU,
    LOW_QUALITY,
    GAMMA,
    ALPHA,
    BETA,
    CLASS_WEIGHT,
    BOX_WEIGHT,
    OF_THE_NECK, /* each neck has a key of its own */
    KEYS
};

static const cp_arg key_of_fpn = {
    .name = "add_extra_convs",
    .kind = CP_ARG_CHOICE,
    .fallback = "\"on_input\"",
    .choices = CP_CHOICES("on_input", "on_output"),
    .help = "The FPN makes its extra levels from the backbone's last map, or from its own last output."};

static const cp_arg key_of_bifpn = {
    .name = "bifpn_layers", CD_WHOLE(1, 64), .fallback = "3", .help = "The BiFPN has this many layers."};

static const cp_arg shared_keys[OF_THE_NECK] = {
    [NECK_CHANNELS] = {.name = "neck_channels",
                       CD_WHOLE(1, 2048),
                       .fallback = "256",
                       .help = "This is the width of the neck's feature maps."},
    [START_LEVEL] =
        {.name = "start_level",
         CD_WHOLE(0, 3),
         .fallback = "1",
         .help = "The finest level has a stride of 4 times 2 to this power. A BiFPN takes only the default."},
    [NUM_OUTS] = {.name = "num_outs",
                  CD_WHOLE(1, CD_MAX_LEVELS),
                  .fallback = "5",
                  .help = "The neck has this many levels. A BiFPN takes only the default."},
    [STRIDES] = {.name = "strides",
                 .kind = CP_ARG_NUMBERS,
                 .min = 1,
                 .max = 1e6,
                 .whole = true,
                 .help = "The levels' strides are only checked. Those that contradict the backbone are "
                         "refused, with the right ones."},
    [STACKED_CONVS] = {.name = "stacked_convs",
                       CD_WHOLE(0, 16),
                       .fallback = "4",
                       .help = "Each of the head's two towers has this many convolutions."},
    [FEAT_CHANNELS] = {.name = "feat_channels",
                       CD_WHOLE(1, 2048),
                       .fallback = "256",
                       .help = "This is the width of the head's towers."},
    [BASE_SCALE] =
        {.name = "octave_base_scale",
         CD_UP_TO(64),
         .min = 0.25,
         .fallback = "4",
         .help = "The smallest anchor is this many strides across. The recipe lowers it for small objects."},
    [SCALES_PER_OCTAVE] = {.name = "scales_per_octave",
                           CD_WHOLE(1, CD_MAX_ANCHOR_SHAPES),
                           .fallback = "3",
                           .help = "Each level has this many sizes of anchor."},
    [SCALES] = {.name = "scales",
                .kind = CP_ARG_NUMBERS,
                .min = 0.25,
                .max = 128,
                .help = "These are the anchors' sides in strides, in place of the two keys above."},
    [RATIOS] = {.name = "ratios",
                .kind = CP_ARG_NUMBERS,
                .min = 0.01,
                .max = 100,
                .fallback = "[0.5, 1, 2]",
                .help = "These are the anchors' heights over their widths. A cell has at most 32 anchors."},
    [TARGET_STDS] = {.name = "target_stds",
                     .kind = CP_ARG_NUMBERS,
                     .min = 0.001,
                     .max = 100,
                     .fallback = "[1, 1, 1, 1]",
                     .help = "The four deltas of a box are divided by these."},
    [POSITIVE_IOU] = {.name = "pos_iou_thr",
                      CD_UP_TO(1),
                      .min = 0.01,
                      .fallback = "0.5",
                      .help = "An anchor is a positive if it has this IoU with an instance."},
    [NEGATIVE_IOU] = {.name = "neg_iou_thr",
                      CD_UP_TO(1),
                      .min = 0.01,
                      .fallback = "0.4",
                      .help = "An anchor is a negative if it has a lower IoU with every instance."},
    [LEAST_IOU] = {.name = "min_pos_iou",
                   CD_UP_TO(1),
                   .fallback = "0",
                   .help = "An instance's best anchor needs this IoU under `match_low_quality`."},
    [LOW_QUALITY] = {.name = "match_low_quality",
                     .kind = CP_ARG_BOOL,
                     .fallback = "true",
                     .help = "Each instance also takes its best anchor as a positive."},
    [GAMMA] = {.name = "focal_gamma",
               CD_UP_TO(10),
               .fallback = "2",
               .help = "This is the exponent of the focal loss."},
    [ALPHA] = {.name = "focal_alpha",
               CD_UP_TO(1),
               .fallback = "0.25",
               .help = "This is the weight of positives in the focal loss."},
    [BETA] = {.name = "smooth_l1_beta",
              CD_UP_TO(10),
              .fallback = "0",
              .help = "This is the beta of the smooth L1 loss of boxes, and 0 gives the L1 loss."},
    [CLASS_WEIGHT] = {.name = "loss_cls_weight",
                      CD_UP_TO(1000),
                      .fallback = "1",
                      .help = "The class loss is multiplied by this."},
    [BOX_WEIGHT] = {.name = "loss_bbox_weight",
                    CD_UP_TO(1000),
                    .fallback = "1",
                    .help = "The box loss is multiplied by this."},
};

void cd_list_retinanet_keys(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS])
{
    cd_list_backbone_keys(family, keys);
    for (int key = CD_BACKBONE_KEY_COUNT; key < OF_THE_NECK; key++)
        keys[key] = shared_keys[key];
    keys[OF_THE_NECK] = family == &cd_retinanet_bifpn ? key_of_bifpn : key_of_fpn;
    keys[KEYS] = (cp_arg){0};
}

static cp_status read_neck(const cp_value *v, bool has_bifpn, cd_retinanet_settings *settings,
                           cp_error *error)
{
    settings->start_level = cd_whole(v, START_LEVEL);
    settings->bifpn_layers = has_bifpn ? cd_whole(v, OF_THE_NECK) : 0;
    settings->neck = (cd_fpn_settings){.channels = cd_whole(v, NECK_CHANNELS),
                                       .outputs = cd_whole(v, NUM_OUTS),
                                       .extra_on_output = !has_bifpn && cd_whole(v, OF_THE_NECK)};
    int inputs = CD_STAGES_OF_BACKBONE - settings->start_level;
    if (has_bifpn && (inputs != CD_BIFPN_INPUTS || settings->neck.outputs != CD_BIFPN_LEVELS))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "a BiFPN has five levels from stride 8, so start_level must be 1 and num_outs 5");
    if (settings->neck.outputs < inputs)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "a start_level of %d gives the neck %d of the backbone's maps, so num_outs must be at "
                       "least that",
                       settings->start_level, inputs);
    return CP_OK;
}

/* Strides follow from the backbone. A config may state them, and they must then be right. */
static cp_status check_strides(const cp_value *stated, const cd_retinanet_settings *settings, cp_error *error)
{
    int finest = 4 << settings->start_level;
    bool agree = stated->count == settings->neck.outputs;
    for (int level = 0; agree && level < stated->count; level++)
        agree = stated->numbers[level] == finest << level;
    if (agree || !stated->count)
        return CP_OK;
    cp_buffer given = {0}, right = {0};
    for (int level = 0; level < CP_MIN(stated->count, CD_MAX_LEVELS + 1); level++)
        cp_buffer_printf(&given, "%s%g", level ? ", " : "", stated->numbers[level]);
    for (int level = 0; level < settings->neck.outputs; level++)
        cp_buffer_printf(&right, "%s%d", level ? ", " : "", finest << level);
    cp_error_set(
        error, CP_ERROR_ARGUMENT,
        "strides is [%s], but the backbone's maps have strides of 4, 8, 16 and 32, so a start_level of "
        "%d and a num_outs of %d give levels of [%s]; state those, or leave strides out",
        cp_buffer_string(&given), settings->start_level, settings->neck.outputs, cp_buffer_string(&right));
    cp_buffer_free(&given);
    cp_buffer_free(&right);
    return CP_ERROR_ARGUMENT;
}

static cp_status read_anchors(const cp_value *v, cd_anchors *anchors, cp_error *error)
{
    cp_value scales = v[SCALES];
    int per_octave = cd_whole(v, SCALES_PER_OCTAVE);
    for (int i = 0; !v[SCALES].count && i < per_octave; i++)
        scales.numbers[scales.count++] = exp2((double)i / per_octave) * v[BASE_SCALE].numbers[0];
    CP_TRY(cd_read_anchor_shapes(&v[RATIOS], &scales, anchors, error));
    if (v[TARGET_STDS].count != 4)
        return cp_fail(error, CP_ERROR_ARGUMENT, "target_stds must be four numbers");
    for (int i = 0; i < 4; i++)
        anchors->delta_stds[i] = (float)v[TARGET_STDS].numbers[i];
    return CP_OK;
}

static cp_status read_loss(const cp_value *v, cd_retina_loss_settings *loss, cp_error *error)
{
    *loss = (cd_retina_loss_settings){.assigner = {.positive_iou = cd_number(v, POSITIVE_IOU),
                                                   .negative_iou = cd_number(v, NEGATIVE_IOU),
                                                   .matches_low_quality = cd_whole(v, LOW_QUALITY),
                                                   .least_iou = cd_number(v, LEAST_IOU)},
                                      .gamma = cd_number(v, GAMMA),
                                      .alpha = cd_number(v, ALPHA),
                                      .beta = cd_number(v, BETA),
                                      .class_weight = cd_number(v, CLASS_WEIGHT),
                                      .box_weight = cd_number(v, BOX_WEIGHT)};
    CP_TRY(cd_check_iou_thresholds(&loss->assigner, "", error));
    return read_anchors(v, &loss->anchors, error);
}

cp_status cd_read_retinanet_settings(const cd_family *family, const cJSON *section,
                                     cd_retinanet_settings *settings, cp_error *error)
{
    cp_arg keys[CD_MOST_MODEL_KEYS];
    cd_list_retinanet_keys(family, keys);
    cp_value v[KEYS] = {0};
    CP_TRY(cp_args_read(keys, section, v, error));
    *settings = (cd_retinanet_settings){.backbone = cd_backbone_settings_of(v),
                                        .stacked_convs = cd_whole(v, STACKED_CONVS),
                                        .feat_channels = cd_whole(v, FEAT_CHANNELS)};
    CP_TRY(read_neck(v, family == &cd_retinanet_bifpn, settings, error));
    CP_TRY(check_strides(&v[STRIDES], settings, error));
    return read_loss(v, &settings->loss, error);
}
