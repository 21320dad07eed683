#include "model/families/rcnn/network.h"

#include "model/ops/operations.h"
#include "model/parts/fpn.h"
#include "model/parts/roi_heads.h"
#include "model/parts/rpn.h"
#include "model/parts/semantic_head.h"

enum { ROI_LEVELS = CD_STAGES_OF_BACKBONE, RPN_LEVELS = ROI_LEVELS + 1 };
enum { BOX_SIDE = 7, MASK_SIDE = 14, SEMANTIC_SIDE = 14, ROTATED_SAMPLES = 2 };
enum { MASKS_AT_ONCE = 64 };

/* The part of the graph that all phases read. */
typedef struct {
    cd_builder *b;
    const cd_rcnn_settings *settings;
    int levels[RPN_LEVELS];
    int rpn_outputs[2 * RPN_LEVELS];
    cd_semantic_maps semantic;
} network;

/* ---- The heads ---- */

static cd_name path_of(const network *n, const char *head, int stage)
{
    if (n->settings->stage_count == 1)
        return cd_name_of("roi_head.%s", head);
    return cd_name_of("roi_head.%s.%d", head, stage);
}

static int features_of(const network *n, int rois, int side)
{
    bool rotated = n->settings->kind == CD_ORIENTED_RCNN;
    cd_roi_align_settings align = {.side = side,
                                   .samples = rotated ? ROTATED_SAMPLES : 0,
                                   .finest_scale = n->settings->finest_scale,
                                   .rotated = rotated};
    int features = cd_roi_align(n->b, align, rois, n->levels, ROI_LEVELS);
    if (!n->settings->semantic_classes)
        return features;
    align.pooled = SEMANTIC_SIDE / side;
    return cd_add(n->b, features, cd_roi_align(n->b, align, rois, &n->semantic.embedding, 1));
}

static cd_box_outputs box_head(const network *n, int stage, int rois)
{
    const cd_rcnn_settings *settings = n->settings;
    cd_box_head_settings head = {.channels = settings->fc_channels,
                                 .classes = settings->classes,
                                 .deltas = cd_roi_delta_count(&settings->stages[stage].box_loss.coder),
                                 .class_agnostic = settings->class_agnostic};
    return cd_box_head(n->b, path_of(n, "bbox_head", stage), head, features_of(n, rois, BOX_SIDE));
}

static int refine(const network *n, int stage, int rois, cd_box_outputs outputs)
{
    const cd_roi_coder *coder = &n->settings->stages[stage].box_loss.coder;
    return cd_add_operation(n->b, &cd_refine_rois_op, coder, (int[]){rois, outputs.deltas}, 2);
}

/* In HTC's flow of mask information, every earlier head runs too, and each feeds the next. */
static int mask_head(const network *n, int stage, int rois, int features)
{
    const cd_rcnn_settings *settings = n->settings;
    int first = settings->kind == CD_HTC ? 0 : stage;
    int x = features;
    for (int head = first; head <= stage; head++) {
        cd_name path = path_of(n, "mask_head", head);
        if (head > first)
            x = cd_add(n->b, features,
                       cd_conv_and_relu(n->b, cd_child(path, "conv_res"), x, settings->mask_channels, 1));
        x = cd_mask_convs(n->b, path, x, settings->mask_channels, settings->mask_convs);
    }
    return cd_mask_logits(n->b, path_of(n, "mask_head", stage), rois, x, settings->classes);
}

/* ---- Training ---- */

/* As MMDetection names a cascade's losses. */
static const char *const box_loss_names[CD_MOST_STAGES][3] = {
    {"s0.loss_cls", "s0.loss_bbox"}, {"s1.loss_cls", "s1.loss_bbox"}, {"s2.loss_cls", "s2.loss_bbox"}};
static const char *const mask_loss_names[CD_MOST_STAGES][2] = {
    {"s0.loss_mask"}, {"s1.loss_mask"}, {"s2.loss_mask"}};

static void add_box_loss(const network *n, int stage, int rois, cd_box_outputs outputs)
{
    const int inputs[] = {
        [CD_BOX_ROIS] = rois, [CD_BOX_DELTAS] = outputs.deltas, [CD_BOX_LOGITS] = outputs.logits};
    cd_add_layer(n->b,
                 &(cd_layer){.operation = &cd_roi_box_loss_op,
                             .settings = &n->settings->stages[stage].box_loss,
                             .inputs = inputs,
                             .input_count = CP_COUNT(inputs),
                             .loss_names = n->settings->stage_count > 1 ? box_loss_names[stage] : NULL});
}

/* With the stage's own stream and candidates, it learns from the very positives that the box head does. */
static void add_mask_loss(const network *n, int stage, int candidates, int stream)
{
    cd_sample_rois_settings sampling = n->settings->stages[stage].sampling;
    sampling.for_masks = true;
    sampling.sampler.stream = stream;
    int positives = cd_add_operation(n->b, &cd_sample_rois_op, &sampling, &candidates, 1);
    int logits = mask_head(n, stage, positives, features_of(n, positives, MASK_SIDE));
    cd_add_layer(n->b,
                 &(cd_layer){.operation = &cd_roi_mask_loss_op,
                             .settings = &n->settings->stages[stage].mask_weight,
                             .inputs = (int[]){positives, logits},
                             .input_count = 2,
                             .loss_names = n->settings->stage_count > 1 ? mask_loss_names[stage] : NULL});
}

/* Returns the next stage's candidates. HTC interleaves: its masks are sampled anew from the refined boxes. */
static int add_training_stage(const network *n, int stage, int candidates)
{
    const cd_rcnn_settings *settings = n->settings;
    const cd_sample_rois_settings *sampling = &settings->stages[stage].sampling;
    bool interleaves = settings->kind == CD_HTC;
    int rois = cd_add_operation(n->b, &cd_sample_rois_op, sampling, &candidates, 1);
    cd_box_outputs outputs = box_head(n, stage, rois);
    add_box_loss(n, stage, rois, outputs);
    int refined =
        interleaves || stage + 1 < settings->stage_count ? refine(n, stage, rois, outputs) : CD_NONE;
    if (interleaves)
        add_mask_loss(n, stage, refined, sampling->sampler.stream + CD_MOST_STAGES);
    else if (settings->mask_convs)
        add_mask_loss(n, stage, candidates, sampling->sampler.stream);
    return refined;
}

static void add_training(const network *n)
{
    const cd_rcnn_settings *settings = n->settings;
    cd_builder *b = n->b;
    cd_add_in_phase(b, CD_TRAINING, &cd_rpn_loss_op, &settings->rpn, n->rpn_outputs, 2 * RPN_LEVELS);
    if (settings->semantic_classes) {
        int logits = cd_semantic_logits(b, n->semantic, settings->semantic_classes);
        cd_add_operation(b, &cd_semantic_loss_op, &settings->semantic_weight, &logits, 1);
    }
    int rois =
        cd_add_operation(b, &cd_proposals_op, &settings->training_proposals, n->rpn_outputs, 2 * RPN_LEVELS);
    for (int stage = 0; stage < settings->stage_count; stage++)
        rois = add_training_stage(n, stage, rois);
}

/* ---- Prediction ---- */

static void add_detection(const network *n)
{
    const cd_rcnn_settings *settings = n->settings;
    int last = settings->stage_count - 1;
    int inputs[CD_BOX_LOGITS + CD_MOST_STAGES];
    n->b->phase = CD_DETECTING;
    int rois =
        cd_add_operation(n->b, &cd_proposals_op, &settings->test_proposals, n->rpn_outputs, 2 * RPN_LEVELS);
    for (int stage = 0; stage <= last; stage++) {
        cd_box_outputs outputs = box_head(n, stage, rois);
        inputs[CD_BOX_ROIS] = rois;
        inputs[CD_BOX_DELTAS] = outputs.deltas;
        inputs[CD_BOX_LOGITS + stage] = outputs.logits;
        if (stage < last)
            rois = refine(n, stage, rois, outputs);
    }
    cd_add_operation(n->b, &cd_roi_detect_op, &settings->stages[last].box_loss.coder, inputs,
                     CD_BOX_LOGITS + settings->stage_count);
}

/* A cascade averages its heads' masks, and HTC takes its last head's, as in MMDetection 3.3. */
static void add_masks(const network *n)
{
    int stages = n->settings->stage_count;
    n->b->phase = CD_MASKING;
    int rois = cd_add_operation(n->b, &cd_requested_rois_op, &(int){MASKS_AT_ONCE}, NULL, 0);
    int features = features_of(n, rois, MASK_SIDE);
    int logits[CD_MOST_STAGES];
    int count = 0;
    for (int stage = n->settings->kind == CD_HTC ? stages - 1 : 0; stage < stages; stage++)
        logits[count++] = mask_head(n, stage, rois, features);
    cd_add_operation(n->b, &cd_paste_masks_op, NULL, logits, count);
    n->b->graph->masks_at_once = MASKS_AT_ONCE;
}

/* ---- The whole ---- */

static void state_limits(cd_graph *graph, const cd_rcnn_settings *settings)
{
    graph->most_positives = settings->stages[0].sampling.sampler.positives;
    graph->most_proposals = settings->test_proposals.most;
    graph->most_candidates = (int)CP_MIN((int64_t)graph->most_proposals * settings->classes, INT32_MAX);
    graph->semantic_classes = settings->semantic_classes;
    if (settings->semantic_classes)
        graph->batch_fields |= 1U << CD_FIELD_SEMANTIC;
}

void cd_add_rcnn(cd_builder *b, const cd_resnet_size *resnet, const cd_rcnn_settings *settings, int image)
{
    network n = {.b = b, .settings = settings};
    int stages[CD_STAGES_OF_BACKBONE];
    b->role = CD_BACKBONE;
    cd_resnet(b, resnet, settings->backbone, image, stages);
    b->role = CD_NECK;
    cd_fpn(b, (cd_fpn_settings){.channels = settings->neck_channels, .outputs = ROI_LEVELS}, stages,
           ROI_LEVELS, n.levels);
    n.levels[ROI_LEVELS] = cd_max_pool(b, n.levels[ROI_LEVELS - 1], 1, 2);
    b->role = CD_HEAD;
    cd_rpn_head(b, &settings->rpn.coder, settings->rpn_channels, n.levels, RPN_LEVELS, n.rpn_outputs);
    if (settings->semantic_classes)
        n.semantic = cd_semantic_head(b, n.levels, RPN_LEVELS);

    add_training(&n);
    add_detection(&n);
    if (settings->mask_convs)
        add_masks(&n);
    state_limits(b->graph, settings);
}
