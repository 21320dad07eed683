/* The table of operations. For each NAME there is a declaration, cd_NAME_op in ops/NAME.c, and a kernel in
 * cpu/ops/NAME.c and in cuda/ops/. */
#ifndef CD_MODEL_OPS_OPERATIONS_H
#define CD_MODEL_OPS_OPERATIONS_H

#include "model/graph/operation.h"

#define CD_EACH_OPERATION(X) \
    X(add)                   \
    X(batch_norm)            \
    X(channel_attention)     \
    X(concat)                \
    X(conv)                  \
    X(flatten)               \
    X(mask_logits)           \
    X(max_pool)              \
    X(relu)                  \
    X(roi_align)             \
    X(upsample)              \
    X(weighted_sum)          \
    X(retina_loss)           \
    X(retina_detect)         \
    X(rpn_loss)              \
    X(proposals)             \
    X(sample_rois)           \
    X(refine_rois)           \
    X(requested_rois)        \
    X(roi_box_loss)          \
    X(roi_mask_loss)         \
    X(semantic_loss)         \
    X(roi_detect)            \
    X(paste_masks)           \
    X(rtmdet_loss)           \
    X(rtmdet_detect)         \
    X(rtmdet_mask)

#define CD_DECLARE_OPERATION(name) extern const cd_operation cd_##name##_op;
CD_EACH_OPERATION(CD_DECLARE_OPERATION)

/* Ended by NULL. */
extern const cd_operation *const cd_operations[];

#endif
