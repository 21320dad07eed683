/* What the families share in reading their settings, and in telling them from a file's tensors. Errors give
 * the reason alone. */
#ifndef CD_MODEL_FAMILIES_KEYS_H
#define CD_MODEL_FAMILIES_KEYS_H

#include "base/safetensors.h"
#include "model/graph/builder.h"
#include "model/ops/max_iou.h"
#include "transforms/args.h"

/* For a cp_arg. */
#define CD_WHOLE(least, most) .kind = CP_ARG_NUMBER, .min = (least), .max = (most), .whole = true
#define CD_UP_TO(most) .kind = CP_ARG_NUMBER, .max = (most)

static inline int cd_whole(const cp_value *values, int key)
{
    return (int)values[key].numbers[0];
}

static inline float cd_number(const cp_value *values, int key)
{
    return (float)values[key].numbers[0];
}

cp_status cd_read_anchor_shapes(const cp_value *ratios, const cp_value *scales, cd_anchors *anchors,
                                cp_error *error);

/* `prefix` is that of the thresholds' keys. */
cp_status cd_check_iou_thresholds(const cd_max_iou_settings *assigner, const char *prefix, cp_error *error);

/* The number of a layer's outputs, or 0 if the file lacks its weight. */
int cd_outputs_of(const cp_safetensors *file, cd_name weight);

#endif
