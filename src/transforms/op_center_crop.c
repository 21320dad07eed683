/* MMDetection's MinIoURandomCrop and RandomCenterCropPad, which keep the instances whose centres they hold.
 */
#include "transforms/op.h"

enum { TRIES = 50 };

static bool holds_center(cp_rect crop, cp_box box)
{
    double x = (box.x1 + box.x2) / 2, y = (box.y1 + box.y2) / 2;
    return x > crop.x1 && x < crop.x2 && y > crop.y1 && y < crop.y2;
}

static bool keeps_an_instance(const cp_sample *sample, cp_rect crop)
{
    for (int i = 0; i < sample->labelled_count; i++)
        if (holds_center(crop, cp_sample_instance(sample, i)->box))
            return true;
    return !sample->labelled_count;
}

/* An instance that the crop misses is out of view. One that it only cuts is dropped. */
static void crop_by_centers(cp_sample *sample, cp_rect crop, bool clip_boxes, cp_fate fate)
{
    cp_sample_crop_to(sample, crop, false);
    cp_sample_drop_unseen(sample);
    for (int i = 0; i < sample->labelled_count; i++)
        if (!holds_center(cp_sample_canvas(sample), cp_sample_instance(sample, i)->box))
            cp_sample_drop(sample, i, fate);
    if (clip_boxes)
        cp_sample_clip_boxes(sample);
}

/* ---- MinIoURandomCrop ---- */

enum { IOUS, LEAST_SHARE, CLIP_BOXES, DROPPED };

static bool overlaps_all(const cp_sample *sample, cp_rect crop, double least_iou)
{
    cp_box patch = cp_box_of_rect(crop);
    for (int i = 0; i < sample->labelled_count; i++) {
        cp_box box = cp_sample_instance(sample, i)->box;
        double shared = cp_box_area(cp_box_clip(box, patch));
        if (shared < least_iou * (cp_box_area(box) + cp_box_area(patch) - shared))
            return false;
    }
    return true;
}

/* Empty if no try succeeds. */
static cp_rect find_crop(cp_sample *sample, double least_share, double least_iou)
{
    for (int try = 0; try < TRIES; try++) {
        double width = cp_random_between(&sample->random, least_share, 1) * sample->width;
        double height = cp_random_between(&sample->random, least_share, 1) * sample->height;
        if (height < width / 2 || height > 2 * width)
            continue;
        double left = cp_sample_random(sample) * (sample->width - width);
        double top = cp_sample_random(sample) * (sample->height - height);
        cp_rect crop = {
            .x1 = (int)left, .y1 = (int)top, .x2 = (int)(left + width), .y2 = (int)(top + height)};
        if (!cp_rect_empty(crop) && overlaps_all(sample, crop, least_iou) && keeps_an_instance(sample, crop))
            return crop;
    }
    return (cp_rect){0};
}

/* Each round draws one of min_ious, or no least IoU at all, or to leave the sample as it is. */
static bool apply_min_iou(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    const cp_value *ious = &step->values[IOUS];
    cp_rect crop = {0};
    while (cp_rect_empty(crop)) {
        int mode = cp_random_int(&sample->random, -1, ious->count);
        if (mode < 0 || (mode < ious->count && ious->numbers[mode] == 1))
            return true;
        crop =
            find_crop(sample, cp_arg_number(step, LEAST_SHARE), mode < ious->count ? ious->numbers[mode] : 0);
    }
    crop_by_centers(sample, crop, cp_arg_int(step, CLIP_BOXES), (cp_fate)cp_arg_int(step, DROPPED));
    return true;
}

static void bound_min_iou(const cp_step *step, cp_bounds *bounds)
{
    double share = cp_arg_number(step, LEAST_SHARE);
    bounds->least.width = cp_to_side(bounds->least.width * share - 1);
    bounds->least.height = cp_to_side(bounds->least.height * share - 1);
}

const cp_op cp_op_min_iou_random_crop = {
    .name = "MinIoURandomCrop",
    .help = "Takes SSD's random crop, whose IoU with every box reaches a random threshold. It keeps the "
            "instances whose centres lie inside.",
    .differences = "An instance that shows but has its centre outside joins the ignore map. Crowd regions do "
                   "not affect the crop.",
    .args =
        (const cp_arg[]){
            [IOUS] = {"min_ious", CP_ARG_NUMBERS, "[0.1, 0.3, 0.5, 0.7, 0.9]", .max = 1,
                      .help = "thresholds to choose from, besides 0 and no crop"},
            [LEAST_SHARE] = {"min_crop_size", CP_ARG_NUMBER, "0.3", .max = 1,
                             .help = "smallest fraction of each side"},
            [CLIP_BOXES] = {"bbox_clip_border", CP_ARG_BOOL, "true", .help = "clip boxes to the crop"},
            [DROPPED] = CP_DROPPED_ARG,
            {0},
        },
    .apply = apply_min_iou,
    .bound = bound_min_iou,
};

/* ---- RandomCenterCropPad ---- */

enum {
    SIZE,
    RATIOS,
    BORDER,
    MEAN,
    TO_RGB,
    TESTING,
    PAD_MODE,
    EXTRA_PIXELS,
    CENTER_CLIP_BOXES,
    CENTER_DROPPED
};
enum { LOGICAL_OR, SIZE_DIVISOR };

static const char *prepare_center(cp_step *step, cp_pipeline *pipeline)
{
    if (cp_arg_given(step, SIZE) == cp_arg_int(step, TESTING))
        return "give it crop_size, or else set test_mode";
    return cp_prepare_mean_color(step, MEAN, cp_arg_int(step, TO_RGB), pipeline);
}

static int test_side(const cp_step *step, int side)
{
    int number = (int)step->values[PAD_MODE].numbers[1];
    if (cp_arg_int(step, PAD_MODE) == SIZE_DIVISOR)
        return cp_divide_up(side, number) * number;
    return (side | number) + cp_arg_int(step, EXTRA_PIXELS);
}

static cp_size test_size(const cp_step *step, cp_size size)
{
    return (cp_size){.width = test_side(step, size.width), .height = test_side(step, size.height)};
}

static cp_size size_at_ratio(const cp_step *step, int choice)
{
    cp_size size = cp_size_scaled(cp_arg_size(step, SIZE, 0), step->values[RATIOS].numbers[choice]);
    return cp_size_larger(size, (cp_size){2, 2});
}

static cp_rect frame_around(int x, int y, cp_size size)
{
    return cp_rect_shift((cp_rect){.x2 = size.width, .y2 = size.height}, x - size.width / 2,
                         y - size.height / 2);
}

/* The last column or row of an odd side is always padding. */
static cp_rect shown_in(const cp_sample *sample, cp_rect frame)
{
    frame.x2 -= cp_rect_width(frame) % 2;
    frame.y2 -= cp_rect_height(frame) % 2;
    return cp_rect_intersect(frame, cp_sample_canvas(sample));
}

/* As in MMDetection, the border is halved until some of the side is left for the centre. */
static int draw_center(const cp_step *step, int side, cp_sample *sample)
{
    double sides = 2 * cp_arg_number(step, BORDER) / side;
    double halvings = sides > 0 ? ceil(log2(ceil(sides))) + (sides == floor(sides)) : 0;
    int border = cp_arg_int(step, BORDER) >> (int)halvings;
    return cp_random_int(&sample->random, border, CP_MAX(side - border - 1, border));
}

/* Empty if no try succeeds, where MMDetection would try for ever. */
static cp_rect find_frame(const cp_step *step, cp_sample *sample)
{
    enum { ROUNDS = 20 };
    for (int round = 0; round < ROUNDS; round++) {
        cp_size size = size_at_ratio(step, cp_random_int(&sample->random, 0, step->values[RATIOS].count - 1));
        for (int try = 0; try < TRIES; try++) {
            int x = draw_center(step, sample->width, sample);
            int y = draw_center(step, sample->height, sample);
            if (keeps_an_instance(sample, shown_in(sample, frame_around(x, y, size))))
                return frame_around(x, y, size);
        }
    }
    return (cp_rect){0};
}

static bool apply_center(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    bool testing = cp_arg_int(step, TESTING);
    cp_rect frame =
        testing ? frame_around(sample->width / 2, sample->height / 2, test_size(step, cp_sample_size(sample)))
                : find_frame(step, sample);
    cp_rect shown = shown_in(sample, frame);
    if (cp_rect_empty(shown))
        return false;
    if (testing)
        cp_sample_crop_to(sample, shown, false);
    else
        crop_by_centers(sample, shown, cp_arg_int(step, CENTER_CLIP_BOXES),
                        (cp_fate)cp_arg_int(step, CENTER_DROPPED));
    float rgb[3];
    cp_arg_color(step, MEAN, rgb);
    cp_sample_pad_with(sample, cp_rect_shift(frame, -shown.x1, -shown.y1), rgb);
    return true;
}

static void bound_center(const cp_step *step, cp_bounds *bounds)
{
    if (cp_arg_int(step, TESTING)) { /* side | n is at most side + n */
        int most = (int)step->values[PAD_MODE].numbers[1] + cp_arg_int(step, EXTRA_PIXELS);
        cp_size padded = {.width = bounds->most.width + most, .height = bounds->most.height + most};
        bool is_one_size =
            bounds->least.width == bounds->most.width && bounds->least.height == bounds->most.height;
        bounds->most = is_one_size ? test_size(step, bounds->most) : padded;
        return;
    }
    bounds->least = bounds->most = size_at_ratio(step, 0);
    for (int i = 1; i < step->values[RATIOS].count; i++) {
        bounds->least = cp_size_smaller(bounds->least, size_at_ratio(step, i));
        bounds->most = cp_size_larger(bounds->most, size_at_ratio(step, i));
    }
}

const cp_op cp_op_random_center_crop_pad = {
    .name = "RandomCenterCropPad",
    .help = "Takes CornerNet's crop around a random centre, padded where it leaves the image. It keeps the "
            "instances whose centres lie inside.",
    .differences =
        "See MinIoURandomCrop. Masks are transformed too, and the padding is rounded down to 8 bits.",
    .args =
        (const cp_arg[]){
            [SIZE] = {"crop_size", CP_ARG_PAIR, CP_PIXELS, .help = "width and height"},
            [RATIOS] = {"ratios", CP_ARG_NUMBERS, "[0.9, 1, 1.1]", .min = 0.001, .max = 1000,
                        .help = "factors of crop_size to choose from"},
            [BORDER] = {"border", CP_ARG_NUMBER, "128", .max = CP_MAX_SIDE, .whole = true,
                        .help = "margin between the centre and the edges"},
            [MEAN] = {"mean", CP_ARG_COLOR, "0", .min = -255, .max = 255, .help = "the padding's colour"},
            [TO_RGB] = {"to_rgb", CP_ARG_BOOL, "false", .help = "whether mean is RGB, rather than BGR"},
            [TESTING] = {"test_mode", CP_ARG_BOOL, "false", .help = "only pad, around the centre"},
            [PAD_MODE] = {"test_pad_mode", CP_ARG_NAMED_NUMBER, "[\"logical_or\", 127]", CP_PIXELS,
                          .choices = CP_CHOICES("logical_or", "size_divisor"),
                          .help = "how test_mode rounds each side up"},
            [EXTRA_PIXELS] = {"test_pad_add_pix", CP_ARG_NUMBER, "0", .max = CP_MAX_SIDE, .whole = true,
                              .help = "added after logical_or"},
            [CENTER_CLIP_BOXES] = {"bbox_clip_border", CP_ARG_BOOL, "true", .help = "clip boxes to the crop"},
            [CENTER_DROPPED] = CP_DROPPED_ARG,
            {"std", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_center,
    .apply = apply_center,
    .bound = bound_center,
};
