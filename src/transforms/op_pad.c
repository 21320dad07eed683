#include "transforms/op.h"

enum { SIZE, DIVISOR, SQUARE, COLOR };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    if (cp_arg_given(step, SIZE) == (cp_arg_given(step, DIVISOR) || cp_arg_int(step, SQUARE)))
        return "give it either size, or size_divisor or pad_to_square";
    return cp_prepare_color(step, COLOR, pipeline);
}

static cp_size padded(const cp_step *step, cp_size size)
{
    cp_size target = cp_arg_size(step, SIZE, 0);
    if (cp_arg_int(step, SQUARE))
        target = (cp_size){size.height, size.width};
    int multiple = CP_MAX(cp_arg_int(step, DIVISOR), 1);
    return (cp_size){cp_divide_up(CP_MAX(size.width, target.width), multiple) * multiple,
                     cp_divide_up(CP_MAX(size.height, target.height), multiple) * multiple};
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    float rgb[3];
    cp_arg_color(step, COLOR, rgb);
    cp_size size = padded(step, cp_sample_size(sample));
    cp_sample_pad_with(sample, (cp_rect){0, 0, size.width, size.height}, rgb);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    bounds->least = padded(step, bounds->least);
    bounds->most = padded(step, bounds->most);
}

const cp_op cp_op_pad = {
    .name = "Pad",
    .help = "Pads the right and bottom with one colour. It never crops a larger sample.",
    .args =
        (const cp_arg[]){
            [SIZE] = {"size", CP_ARG_PAIR, CP_PIXELS, .help = "width and height"},
            [DIVISOR] = {"size_divisor", CP_ARG_NUMBER, CP_PIXELS,
                         .help = "pad each side to a multiple of this"},
            [SQUARE] = {"pad_to_square", CP_ARG_BOOL, "false", .help = "pad the short side to the long one"},
            [COLOR] = {"pad_val", CP_ARG_COLOR, "0", .min = -255, .max = 255,
                       .help = "BGR; after Normalize, in its order and units"},
            {"padding_mode", CP_ARG_CHOICE, "\"constant\"", .choices = CP_CHOICES("constant"),
             .help = "the only mode"},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
    .bound = bound,
};
