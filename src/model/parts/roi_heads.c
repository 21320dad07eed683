#include "model/parts/roi_heads.h"

#include "model/ops/mask_logits.h"
#include "model/ops/operations.h"

int cd_roi_align(const cd_builder *b, cd_roi_align_settings settings, int rois, const int *levels, int count)
{
    int inputs[1 + CD_MAX_LEVELS] = {rois};
    for (int level = 0; level < count; level++)
        inputs[1 + level] = levels[level];
    return cd_add_operation(b, &cd_roi_align_op, &settings, inputs, 1 + count);
}

/* ---- Boxes ---- */

static int linear(cd_builder b, cd_name path, int input, int channels, float deviation, bool relu)
{
    b.filter_std = deviation;
    cd_conv_settings settings = {
        .channels = channels, .kernel = 1, .stride = 1, .biased = true, .relu = relu, .linear = true};
    return cd_shared_conv(&b, path, input, settings);
}

/* The hidden layers start with Xavier's deviation. */
cd_box_outputs cd_box_head(const cd_builder *b, cd_name path, cd_box_head_settings settings, int features)
{
    int x = cd_add_operation(b, &cd_flatten_op, NULL, &features, 1);
    for (int i = 0; i < 2; i++) {
        float deviation = sqrtf(2 / (float)(cd_channels_of(b, x) + settings.channels));
        x = linear(*b, cd_name_of("%s.shared_fcs.%d", path.text, i), x, settings.channels, deviation, true);
    }
    cd_builder classifier = *b;
    classifier.role = CD_CLASSIFIER;
    cd_box_outputs outputs;
    outputs.logits = linear(classifier, cd_child(path, "fc_cls"), x, settings.classes + 1, 0.01F, false);
    int deltas = settings.deltas * (settings.class_agnostic ? 1 : settings.classes);
    outputs.deltas =
        linear(settings.class_agnostic ? *b : classifier, cd_child(path, "fc_reg"), x, deltas, 0.001F, false);
    return outputs;
}

/* ---- Masks ---- */

static float kaiming_deviation(int channels, int kernel)
{
    return sqrtf(2 / (float)(channels * kernel * kernel));
}

int cd_conv_and_relu(const cd_builder *b, cd_name path, int input, int channels, int kernel)
{
    cd_builder own = *b;
    own.filter_std = kaiming_deviation(channels, kernel);
    cd_conv_settings conv = {
        .channels = channels, .kernel = kernel, .stride = 1, .biased = true, .relu = true};
    return cd_shared_conv(&own, cd_child(path, "conv"), input, conv);
}

int cd_mask_convs(const cd_builder *b, cd_name path, int features, int channels, int count)
{
    for (int i = 0; i < count; i++)
        features = cd_conv_and_relu(b, cd_name_of("%s.convs.%d", path.text, i), features, channels, 3);
    return features;
}

int cd_mask_logits(const cd_builder *b, cd_name path, int rois, int features, int classes)
{
    const cd_name names[] = {[CD_UPSAMPLE_WEIGHT] = cd_child(path, "upsample.weight"),
                             [CD_UPSAMPLE_BIAS] = cd_child(path, "upsample.bias"),
                             [CD_LOGITS_WEIGHT] = cd_child(path, "conv_logits.weight"),
                             [CD_LOGITS_BIAS] = cd_child(path, "conv_logits.bias")};
    int shared[CD_MASK_LOGITS_PARAMETERS];
    bool exists = cd_find_parameters(b, names, CD_MASK_LOGITS_PARAMETERS, shared);
    cd_builder own = *b;
    own.filter_std = kaiming_deviation(cd_channels_of(b, features), 2);
    int logits = cd_add_layer(&own, &(cd_layer){.operation = &cd_mask_logits_op,
                                                .settings = &(cd_mask_logits_settings){.classes = classes},
                                                .path = path,
                                                .inputs = (int[]){rois, features},
                                                .input_count = 2,
                                                .parameters = exists ? shared : NULL,
                                                .names = names});
    if (cd_graph_failed(b->graph))
        return logits;
    cd_node node = cd_maker_of(b, logits);
    cd_parameter *weight = &b->graph->parameters[node.parameters[CD_LOGITS_WEIGHT]];
    weight->role = CD_CLASSIFIER;
    weight->normal = 0.01F; /* MMDetection's is sqrt(2 / classes), so few classes start with huge logits */
    b->graph->parameters[node.parameters[CD_LOGITS_BIAS]].role = CD_CLASSIFIER;
    return logits;
}
