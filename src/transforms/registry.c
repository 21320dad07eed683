#include "transforms/op.h"

/* In the order of the manual. */
/* clang-format off */
#define EACH_OP(X) \
    X(load_image) X(load_annotations) X(resize) X(fix_scale_resize) X(fix_shape_resize) X(random_resize) \
    X(random_choice_resize) X(limit_size) X(resize_to_multiple) X(random_crop) X(min_iou_random_crop) \
    X(random_center_crop_pad) X(random_resized_crop) X(random_flip) X(pad) X(pad_if_needed) X(expand) \
    X(random_shift) X(random_affine) X(rotate) X(random_rotate) X(shear_x) X(shear_y) X(translate_x) \
    X(translate_y) X(shift_scale_rotate) X(albu_rotate) X(albu_affine) X(perspective) X(grid_distortion) \
    X(elastic_transform) X(random_rotate90) X(transpose) X(d4) X(horizontal_flip) X(vertical_flip) \
    X(mosaic) X(cached_mosaic) X(mixup) X(cached_mixup) X(copy_paste) X(insta_boost) X(hsv) \
    X(photo_metric_distortion) X(color) X(brightness) X(contrast) X(sharpness) X(invert) X(solarize) \
    X(solarize_add) X(posterize) X(equalize) X(auto_contrast) X(random_brightness_contrast) \
    X(hue_saturation_value) X(rgb_shift) X(color_jitter) X(random_gamma) X(to_gray) X(channel_shuffle) \
    X(clahe) X(gauss_noise) X(image_compression) X(jpeg_compression) X(gaussian_blur) X(median_blur) \
    X(blur) X(motion_blur) X(cut_out) X(albu_cutout) X(random_erasing) X(coarse_dropout) X(normalize) \
    X(albu_normalize) X(filter_annotations) X(limit_instances) X(limit_bboxes) X(seg_rescale) X(compose) \
    X(random_apply) X(random_choice) X(rand_augment) X(one_of) X(albu) X(multi_scale_flip_aug) X(pack)
/* clang-format on */

#define DECLARE(name) extern const cp_op cp_op_##name;
#define LIST(name) &cp_op_##name,

EACH_OP(DECLARE)

const cp_op *const cp_ops[] = {EACH_OP(LIST) NULL};
