#include "model/ops/rois/coders.h"

#include "base/json_write.h"

void cd_put_roi_coder(cp_buffer *out, const cd_roi_coder *coder)
{
    cp_put_bool(out, "rotated", coder->rotated);
    cp_put_floats(out, "delta_stds", coder->stds, cd_roi_delta_count(coder));
}
