#include "transforms/op.h"

extern const cp_op cp_op_load_image, cp_op_load_annotations, cp_op_resize, cp_op_random_resize,
    cp_op_random_choice_resize, cp_op_random_crop, cp_op_random_flip, cp_op_hsv, cp_op_pad, cp_op_normalize,
    cp_op_filter_annotations, cp_op_limit_instances, cp_op_limit_bboxes, cp_op_limit_size, cp_op_pack;

const cp_op *const cp_ops[] = {
    &cp_op_load_image,
    &cp_op_load_annotations,
    &cp_op_resize,
    &cp_op_random_resize,
    &cp_op_random_choice_resize,
    &cp_op_limit_size,
    &cp_op_random_crop,
    &cp_op_random_flip,
    &cp_op_hsv,
    &cp_op_pad,
    &cp_op_normalize,
    &cp_op_filter_annotations,
    &cp_op_limit_instances,
    &cp_op_limit_bboxes,
    &cp_op_pack,
    NULL,
};
