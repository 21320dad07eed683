#include "model/ops/anchors.h"

#include "base/json_write.h"

void cd_shape_anchors(cd_anchors *anchors, const double *ratios, int ratio_count, const double *scales,
                      int scale_count)
{
    anchors->shapes = ratio_count * scale_count;
    for (int shape = 0; shape < anchors->shapes; shape++) {
        float tallness = sqrtf((float)ratios[shape / scale_count]);
        float scale = (float)scales[shape % scale_count];
        anchors->sides[shape][0] = 1 / tallness * scale;
        anchors->sides[shape][1] = tallness * scale;
    }
}

void cd_put_anchors(cp_buffer *out, const cd_anchors *anchors)
{
    cp_put_open(out, "anchor_sides", '[');
    for (int shape = 0; shape < anchors->shapes; shape++)
        cp_put_floats(out, NULL, anchors->sides[shape], 2);
    cp_put_close(out, ']');
    cp_put_floats(out, "delta_stds", anchors->delta_stds, 4);
}

cp_status cd_check_anchor_outputs(const cd_value *in, int count, const cd_anchors *anchors, int delta_count,
                                  cp_error *error)
{
    int levels = count / 2;
    if (anchors->shapes < 1 || count % 2 || in[0].channels % anchors->shapes)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "it needs each level's scores and deltas, for %d anchors a cell", anchors->shapes);
    for (int level = 0; level < levels; level++) {
        cd_value deltas = cd_feature_map(delta_count * anchors->shapes, in[level].stride);
        if (in[level].channels != in[0].channels || !cd_same_shape(in[levels + level], deltas))
            return cp_fail(error, CP_ERROR_ARGUMENT, "level %d needs %d scores and %d deltas at one stride",
                           level, in[0].channels, deltas.channels);
    }
    return CP_OK;
}
