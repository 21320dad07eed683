#include "model/cpu/kernels/lanes.h"

const cd_cpu_kernels KERNEL(kernels) = {
    .forward = {[CD_OP_NORM] = KERNEL(norm_forward),
                [CD_OP_CONCAT] = KERNEL(concat_forward),
                [CD_OP_MAX_POOL] = KERNEL(max_pool_forward),
                [CD_OP_NEAREST] = KERNEL(enlarge_forward),
                [CD_OP_BILINEAR] = KERNEL(enlarge_forward),
                [CD_OP_ATTENTION] = KERNEL(attention_forward)},
    .backward = {[CD_OP_NORM] = KERNEL(norm_backward),
                 [CD_OP_CONCAT] = KERNEL(concat_backward),
                 [CD_OP_MAX_POOL] = KERNEL(max_pool_backward),
                 [CD_OP_NEAREST] = KERNEL(enlarge_backward),
                 [CD_OP_BILINEAR] = KERNEL(enlarge_backward),
                 [CD_OP_ATTENTION] = KERNEL(attention_backward)},
    .depthwise_gradient = KERNEL(depthwise_gradient),
    .winograd = KERNEL(winograd),
    .add = KERNEL(add),
    .update = KERNEL(update),
    .best_overlaps = KERNEL(best_overlaps),
    .next_near = KERNEL(next_near),
    .mask_logits = KERNEL(mask_logits),
    .mask_loss = KERNEL(mask_loss),
};
