/* Albumentations' RandomResizedCrop and PadIfNeeded. */
#include "transforms/albu.h"

/* ---- RandomResizedCrop ---- */

enum { SIZE = CP_CHANCE_ARG_COUNT, HEIGHT, WIDTH, AREAS, RATIOS, INTERPOLATION };

static const char *prepare_crop(cp_step *step, cp_pipeline *pipeline)
{
    if (cp_arg_given(step, SIZE)) {
        step->values[HEIGHT].numbers[0] = step->values[SIZE].numbers[0];
        step->values[WIDTH].numbers[0] = step->values[SIZE].numbers[1];
    } else if (!cp_arg_given(step, HEIGHT) || !cp_arg_given(step, WIDTH)) {
        return "give it size, or height and width";
    }
    if (!cp_prepare_range(step, AREAS, 0) || !cp_prepare_range(step, RATIOS, 0))
        return "put the smaller number of scale and of ratio first";
    return cp_prepare_chance(step, pipeline);
}

static cp_size target_of(const cp_step *step)
{
    return (cp_size){.width = cp_arg_int(step, WIDTH), .height = cp_arg_int(step, HEIGHT)};
}

/* The largest crop whose shape is allowed. */
static cp_size largest_crop(const cp_step *step, cp_size size)
{
    const double *ratios = step->values[RATIOS].numbers;
    cp_size by_ratios = {.width = cp_to_side(rint(size.height * ratios[1])),
                         .height = cp_to_side(rint(size.width / ratios[0]))};
    return cp_size_smaller(size, by_ratios);
}

static cp_rect draw_crop(const cp_step *step, cp_sample *sample)
{
    enum { TRIES = 10 };
    const double *ratios = step->values[RATIOS].numbers;
    for (int try = 0; try < TRIES; try++) {
        double area = cp_arg_draw(step, AREAS, sample) * sample->width * sample->height;
        double ratio = exp(cp_random_between(&sample->random, log(ratios[0]), log(ratios[1])));
        double width = rint(sqrt(area * ratio)), height = rint(sqrt(area / ratio));
        if (width < 1 || height < 1 || width > sample->width || height > sample->height)
            continue;
        int x = cp_random_int(&sample->random, 0, sample->width - (int)width);
        int y = cp_random_int(&sample->random, 0, sample->height - (int)height);
        return cp_rect_shift((cp_rect){.x2 = (int)width, .y2 = (int)height}, x, y);
    }
    cp_size size = largest_crop(step, cp_sample_size(sample));
    return cp_rect_shift((cp_rect){.x2 = size.width, .y2 = size.height}, (sample->width - size.width) / 2,
                         (sample->height - size.height) / 2);
}

static bool apply_crop(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_rect crop = draw_crop(step, sample);
    cp_sample_note_box_shares(sample, cp_box_of_rect(crop));
    cp_sample_crop_to(sample, crop, true);
    cp_resize_to(sample, target_of(step), false);
    cp_sample_crop_labels(sample, true); /* a scaled edge can round to just past the canvas */
    cp_sample_set_nearest(sample, !cp_arg_int(step, INTERPOLATION));
    return true;
}

static void bound_crop(const cp_step *step, cp_bounds *bounds)
{
    const double *ratios = step->values[RATIOS].numbers;
    double area = cp_arg_number(step, AREAS) * bounds->least.width * bounds->least.height;
    cp_size drawn = {.width = cp_to_side(sqrt(area * ratios[0])),
                     .height = cp_to_side(sqrt(area / ratios[1]))};
    bounds->least = cp_size_smaller(drawn, largest_crop(step, bounds->least));
    cp_bounds_take_instances(bounds);
    cp_bound_resize(bounds, target_of(step), target_of(step), false);
}

const cp_op cp_op_random_resized_crop = {
    .name = "RandomResizedCrop",
    .help = "Takes a crop of random area and aspect ratio, and resizes it.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("1"),
            [SIZE] = {"size", CP_ARG_PAIR, CP_PIXELS, .help = "2.x: height and width"},
            [HEIGHT] = {"height", CP_ARG_NUMBER, CP_PIXELS, .help = "1.x: output height"},
            [WIDTH] = {"width", CP_ARG_NUMBER, CP_PIXELS, .help = "1.x: output width"},
            [AREAS] = {"scale", CP_ARG_PAIR, "[0.08, 1]", .max = 1, .help = "fraction of the area"},
            [RATIOS] = {"ratio", CP_ARG_PAIR, "[0.75, 1.3333333333333333]", .min = 0.001, .max = 1000,
                        .help = "aspect ratio, width / height"},
            [INTERPOLATION] = CP_INTERPOLATION_ARG,
            CP_MASK_INTERPOLATION_ARG,
            {0},
        },
    .prepare = prepare_crop,
    .needs = CP_NEEDS_CROPPED_INSTANCES,
    .apply = apply_crop,
    .bound = bound_crop,
};

/* ---- PadIfNeeded ---- */

enum { LEAST_HEIGHT = CP_BORDER_ARGS_END, LEAST_WIDTH, HEIGHT_DIVISOR, WIDTH_DIVISOR, POSITION };
enum { CENTER, TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, RANDOM };

static const char *prepare_pad(cp_step *step, cp_pipeline *pipeline)
{
    if ((cp_arg_given(step, LEAST_HEIGHT) && cp_arg_given(step, HEIGHT_DIVISOR)) ||
        (cp_arg_given(step, LEAST_WIDTH) && cp_arg_given(step, WIDTH_DIVISOR)))
        return "give each side either its least length or its divisor";
    return cp_prepare_border(step, pipeline,
                             cp_border_is_2x(step) ? CP_BORDER_CONSTANT : CP_BORDER_REFLECT_101);
}

static int padded_side(const cp_step *step, int least, int divisor, int side)
{
    if (cp_arg_given(step, divisor))
        return cp_divide_up(side, cp_arg_int(step, divisor)) * cp_arg_int(step, divisor);
    return CP_MAX(side, cp_arg_given(step, least) ? cp_arg_int(step, least) : 1024);
}

static cp_size padded(const cp_step *step, cp_size size)
{
    return (cp_size){.width = padded_side(step, LEAST_WIDTH, WIDTH_DIVISOR, size.width),
                     .height = padded_side(step, LEAST_HEIGHT, HEIGHT_DIVISOR, size.height)};
}

/* How much of an axis's padding comes before the picture. */
static int padding_before(int position, bool at_end, int padding, cp_sample *sample)
{
    if (position == RANDOM)
        return cp_random_int(&sample->random, 0, padding);
    if (position == CENTER)
        return padding / 2;
    return at_end ? padding : 0;
}

static bool apply_pad(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size size = padded(step, cp_sample_size(sample));
    if (size.width == sample->width && size.height == sample->height)
        return true;
    int position = cp_arg_int(step, POSITION);
    bool at_right = position == TOP_RIGHT || position == BOTTOM_RIGHT;
    bool at_bottom = position == BOTTOM_LEFT || position == BOTTOM_RIGHT;
    int left = padding_before(position, at_right, size.width - sample->width, sample);
    int top = padding_before(position, at_bottom, size.height - sample->height, sample);
    cp_warp warp = cp_bordered_warp(step, cp_affine_shift(left, top), size);
    cp_sample_warp(sample, &warp);
    return true;
}

static void bound_pad(const cp_step *step, cp_bounds *bounds)
{
    cp_size least = padded(step, bounds->least);
    int across = CP_MAX(least.width - bounds->least.width, cp_arg_int(step, WIDTH_DIVISOR));
    int down = CP_MAX(least.height - bounds->least.height, cp_arg_int(step, HEIGHT_DIVISOR));
    double share = cp_arg_int(step, POSITION) == CENTER ? 0.5 : 1; /* of the padding that one side can get */
    cp_bound_border(step, bounds, bounds->least.width / 2.0 + ceil(across * share),
                    bounds->least.height / 2.0 + ceil(down * share));
    bounds->least = least;
    bounds->most = padded(step, bounds->most);
}

const cp_op cp_op_pad_if_needed = {
    .name = "PadIfNeeded",
    .help = "Pads each side up to a length, or to a multiple. A side with neither is padded to 1024.",
    .differences = "See ShiftScaleRotate.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("1"),
            CP_REFLECTING_BORDER_ARGS,
            [LEAST_HEIGHT] = {"min_height", CP_ARG_NUMBER, CP_PIXELS, .help = "pixels"},
            [LEAST_WIDTH] = {"min_width", CP_ARG_NUMBER, CP_PIXELS, .help = "pixels"},
            [HEIGHT_DIVISOR] = {"pad_height_divisor", CP_ARG_NUMBER, CP_PIXELS,
                                .help = "instead of min_height"},
            [WIDTH_DIVISOR] = {"pad_width_divisor", CP_ARG_NUMBER, CP_PIXELS, .help = "instead of min_width"},
            [POSITION] = {"position", CP_ARG_CHOICE, "\"center\"",
                          .choices = CP_CHOICES("center", "top_left", "top_right", "bottom_left",
                                                "bottom_right", "random"),
                          .help = "where the image goes"},
            {0},
        },
    .prepare = prepare_pad,
    .apply = apply_pad,
    .bound = bound_pad,
};
