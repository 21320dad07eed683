#include "model/parts/rpn.h"

void cd_rpn_head(const cd_builder *b, const cd_rpn_coder *coder, int channels, const int *levels, int count,
                 int *outputs)
{
    cd_builder own = *b;
    own.filter_std = 0.01F;
    int shapes = coder->anchors.shapes;
    for (int level = 0; level < count; level++) {
        cd_conv_settings conv = {
            .channels = channels, .kernel = 3, .stride = 1, .biased = true, .relu = true};
        int hidden = cd_shared_conv(&own, cd_name_of("rpn_head.rpn_conv"), levels[level], conv);
        conv = (cd_conv_settings){.channels = shapes, .kernel = 1, .stride = 1, .biased = true};
        outputs[level] = cd_shared_conv(&own, cd_name_of("rpn_head.rpn_cls"), hidden, conv);
        conv.channels = shapes * cd_rpn_delta_count(coder);
        outputs[count + level] = cd_shared_conv(&own, cd_name_of("rpn_head.rpn_reg"), hidden, conv);
    }
}
