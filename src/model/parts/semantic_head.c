#include "model/parts/semantic_head.h"

#include "model/ops/operations.h"
#include "model/ops/upsample.h"
#include "model/parts/roi_heads.h"

#define PATH "roi_head.semantic_head"

enum { FUSION_LEVEL = 1, CONVS = 4 };

static int lateral(const cd_builder *b, int level, int input)
{
    return cd_conv_and_relu(b, cd_name_of(PATH ".lateral_convs.%d", level), input, cd_channels_of(b, input),
                            1);
}

cd_semantic_maps cd_semantic_head(const cd_builder *b, const int *levels, int count)
{
    int x = lateral(b, FUSION_LEVEL, levels[FUSION_LEVEL]);
    int channels = cd_channels_of(b, x);
    cd_upsample_settings resize = {
        .stride = cd_value_of(b, x).stride, .bilinear = true, .aligns_corners = true};
    for (int level = 0; level < count; level++) {
        if (level == FUSION_LEVEL)
            continue;
        int resized = cd_add_operation(b, &cd_upsample_op, &resize, &levels[level], 1);
        x = cd_add(b, x, lateral(b, level, resized));
    }
    cd_semantic_maps maps = {.hidden = cd_mask_convs(b, cd_name_of(PATH), x, channels, CONVS)};
    maps.embedding = cd_conv_and_relu(b, cd_name_of(PATH ".conv_embedding"), maps.hidden, channels, 1);
    return maps;
}

int cd_semantic_logits(const cd_builder *b, cd_semantic_maps maps, int classes)
{
    cd_builder classifier = *b;
    classifier.role = CD_CLASSIFIER;
    classifier.filter_std = 0.01F;
    return cd_projection(&classifier, cd_name_of(PATH ".conv_logits"), maps.hidden, classes, 0);
}
