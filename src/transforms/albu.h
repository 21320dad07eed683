/* What Albumentations' transforms share: ranges, interpolation and borders. */
#ifndef CP_TRANSFORMS_ALBU_H
#define CP_TRANSFORMS_ALBU_H

#include "transforms/op.h"
#include "transforms/warp.h"

/* clang-format off */
#define CP_INTERPOLATION_ARG \
    {"interpolation", CP_ARG_NUMBER, "1", .max = 1, .whole = true, .help = "0 for nearest, 1 for bilinear"}
#define CP_MASK_INTERPOLATION_ARG {"mask_interpolation", .kind = CP_ARG_UNUSED}
/* clang-format on */

/* A transform that can show what lies beyond the picture has these after its chance. */
enum {
    CP_BORDER_MODE = CP_CHANCE_ARG_COUNT,
    CP_BORDER_VALUE,
    CP_BORDER_FILL,
    CP_BORDER_REPEATS,
    CP_BORDER_MASK_VALUE,
    CP_BORDER_FILL_MASK,
    CP_BORDER_ARGS_END
};
/* clang-format off */
#define CP_BORDER_ARGS(value_name, mask_value_name, mode, mode_help) \
    [CP_BORDER_MODE] = {"border_mode", CP_ARG_NUMBER, mode, .max = 4, .whole = true, .help = (mode_help)}, \
    [CP_BORDER_VALUE] = {value_name, CP_ARG_COLOR, "0", .min = -255, .max = 255, \
                         .help = "1.x: border colour, as Pad's pad_val"}, \
    [CP_BORDER_FILL] = {"fill", CP_ARG_COLOR, .min = -255, .max = 255, .help = "2.x: border colour"}, \
    [CP_BORDER_REPEATS] = {"repeats", CP_ARG_CHOICE, "\"label\"", .choices = CP_CHOICES("label", "ignore"), \
                           .help = "cocoprep only: how to treat reflected or wrapped objects"}, \
    [CP_BORDER_MASK_VALUE] = {mask_value_name, .kind = CP_ARG_UNUSED}, \
    [CP_BORDER_FILL_MASK] = {"fill_mask", CP_ARG_NUMBER, .max = 255, \
                             .help = "2.x: masks are always empty in the border"}
/* clang-format on */
#define CP_REFLECTING_BORDER_ARGS                                                          \
    CP_BORDER_ARGS("value", "mask_value", "4",                                             \
                   "OpenCV's: 0 constant, 1 replicate, 2 reflect, 3 wrap, 4 reflect_101; " \
                   "2.x's default is 0")

/* Whether the step has a border's argument that only 2.x knows. */
bool cp_border_is_2x(const cp_step *step);

/* Also calls cp_prepare_chance. `usual` is the default border_mode. */
const char *cp_prepare_border(cp_step *step, cp_pipeline *pipeline, cp_border usual);

/* A warp with the step's border. */
cp_warp cp_bordered_warp(const cp_step *step, cp_affine map, cp_size size);

/* Bounds the border of a warp that reads at most `across` and `down` pixels from the picture's centre. */
void cp_bound_border(const cp_step *step, cp_bounds *bounds, double across, double down);

/* Turns a single number n into the range [least, n]. False unless the result is two numbers in order. */
bool cp_prepare_range(cp_step *step, int arg, double least);

/* A whole number between the two of a pair, both included. */
int cp_arg_draw_int(const cp_step *step, int arg, cp_sample *sample);

#endif
