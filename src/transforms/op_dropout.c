/* MMDetection's RandomErasing and Albumentations' CoarseDropout, whose holes can take labels with them. */
#include "transforms/albu.h"
#include "transforms/remapped.h"

enum { MOST_HOLES = 256 };

static void bound_holes(cp_bounds *bounds, int count, bool cuts_labels)
{
    bounds->room.nodes = cp_size_add(bounds->room.nodes, (size_t)count);
    if (cuts_labels)
        cp_bound_remap(bounds);
}

/* ---- RandomErasing ---- */

enum { COUNTS, SHARES, SQUARED, MOST_ERASED, COLOR, DROPPED };

static const char *prepare_erasing(cp_step *step, cp_pipeline *pipeline)
{
    if (!cp_prepare_range(step, COUNTS, 0) || !cp_prepare_range(step, SHARES, 0))
        return "put the smaller number of n_patches and of ratio first";
    cp_prepare_remap(pipeline);
    return cp_prepare_color(step, COLOR, pipeline);
}

static cp_rect draw_patch(const cp_step *step, cp_sample *sample)
{
    double down = cp_arg_draw(step, SHARES, sample);
    double across = cp_arg_int(step, SQUARED) ? down : cp_arg_draw(step, SHARES, sample);
    cp_rect patch = {.x2 = (int)(sample->width * across), .y2 = (int)(sample->height * down)};
    int x = cp_random_int(&sample->random, 0, CP_MAX(sample->width - patch.x2 - 1, 0));
    int y = cp_random_int(&sample->random, 0, CP_MAX(sample->height - patch.y2 - 1, 0));
    return cp_rect_shift(patch, x, y);
}

static bool apply_erasing(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_rect patches[MOST_HOLES];
    int count = cp_arg_draw_int(step, COUNTS, sample);
    for (int k = 0; k < count; k++)
        patches[k] = draw_patch(step, sample);
    for (int i = 0; count && i < sample->labelled_count; i++) {
        cp_box box = cp_sample_instance(sample, i)->box;
        double erased = 0; /* where patches overlap, MMDetection counts each */
        for (int k = 0; k < count; k++)
            erased += cp_box_area(cp_box_clip(box, cp_box_of_rect(patches[k])));
        if (erased / (cp_box_area(box) + 1e-7) >= cp_arg_number(step, MOST_ERASED))
            cp_sample_drop(sample, i, (cp_fate)cp_arg_int(step, DROPPED));
    }
    float rgb[3];
    cp_arg_color(step, COLOR, rgb);
    cp_sample_cut_holes(sample, patches, count, rgb);
    return true;
}

static void bound_erasing(const cp_step *step, cp_bounds *bounds)
{
    bound_holes(bounds, cp_arg_size(step, COUNTS, 0).height, true);
}

const cp_op cp_op_random_erasing = {
    .name = "RandomErasing",
    .help = "Paints random rectangles. Masks and keypoints lose what lies under them, and semantic maps are "
            "255 there.",
    .differences = "A mostly erased instance joins the ignore map.",
    .args =
        (const cp_arg[]){
            [COUNTS] = {"n_patches", CP_ARG_PAIR, .max = MOST_HOLES, .whole = true, .required = true,
                        .help = "min and max"},
            [SHARES] = {"ratio", CP_ARG_PAIR, .max = 1, .required = true, .help = "fraction of each side"},
            [SQUARED] = {"squared", CP_ARG_BOOL, "true", .help = "use one fraction for both sides"},
            [MOST_ERASED] = {"bbox_erased_thr", CP_ARG_NUMBER, "0.9", .max = 1,
                             .help = "an instance is dropped once this fraction of its box is erased"},
            [COLOR] = CP_FILL_ARG("img_border_value", "128"),
            [DROPPED] = CP_DROPPED_ARG,
            {"mask_border_value", .kind = CP_ARG_UNUSED},
            {"seg_ignore_label", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_erasing,
    .apply = apply_erasing,
    .bound = bound_erasing,
};

/* ---- CoarseDropout ---- */

/* Each of 2.x's ranges is followed by 1.x's least and most of the same. */
enum {
    HOLES = CP_CHANCE_ARG_COUNT,
    HEIGHTS = HOLES + 3,
    WIDTHS = HEIGHTS + 3,
    FILL = WIDTHS + 3,
    OLD_FILL,
    MASK_FILL,
    OLD_MASK_FILL
};

static bool cuts_labels(const cp_step *step)
{
    return cp_arg_given(step, MASK_FILL) || cp_arg_given(step, OLD_MASK_FILL);
}

static const char *prepare_dropout(cp_step *step, cp_pipeline *pipeline)
{
    bool is_2x = cp_arg_given(step, FILL) || cp_arg_given(step, MASK_FILL);
    for (int range = HOLES; range <= WIDTHS; range += 3)
        is_2x |= cp_arg_given(step, range);
    for (int range = HOLES; range <= WIDTHS; range += 3) {
        double most = cp_arg_given(step, range + 2) ? cp_arg_number(step, range + 2) : 8;
        double least = cp_arg_given(step, range + 1) ? cp_arg_number(step, range + 1) : most;
        if (is_2x && !cp_arg_given(step, range + 1) && !cp_arg_given(step, range + 2)) {
            least = range == HOLES ? 1 : 0.1;
            most = 2 * least;
        }
        if (!cp_arg_given(step, range))
            step->values[range] = (cp_value){.count = 2, .numbers = {least, most}};
        if (!cp_prepare_range(step, range, 0))
            return "the least number, height and width of the holes must not exceed the most";
    }
    if (!cp_arg_given(step, FILL))
        step->values[FILL] = step->values[OLD_FILL];
    if (cuts_labels(step))
        cp_prepare_remap(pipeline);
    cp_prepare_chance(step, pipeline);
    return cp_prepare_color(step, FILL, pipeline);
}

/* JSON cannot tell 1.0 from 1, so a range is of shares if it starts below 1 and ends no higher. */
static int draw_length(const cp_step *step, int range, int side, cp_sample *sample)
{
    const double *ends = step->values[range].numbers;
    if (ends[0] < 1 && ends[1] <= 1)
        return (int)(side * cp_arg_draw(step, range, sample));
    return cp_random_int(&sample->random, CP_MIN((int)ends[0], side), CP_MIN((int)ends[1], side));
}

static bool apply_dropout(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_rect holes[MOST_HOLES];
    int count = cp_arg_draw_int(step, HOLES, sample);
    for (int k = 0; k < count; k++) {
        int height = draw_length(step, HEIGHTS, sample->height, sample);
        int width = draw_length(step, WIDTHS, sample->width, sample);
        int x = cp_random_int(&sample->random, 0, sample->width - width);
        int y = cp_random_int(&sample->random, 0, sample->height - height);
        holes[k] = cp_rect_shift((cp_rect){.x2 = width, .y2 = height}, x, y);
    }
    float rgb[3];
    cp_arg_color(step, FILL, rgb);
    if (cuts_labels(step))
        cp_sample_cut_holes(sample, holes, count, rgb);
    else
        cp_sample_paint_over(sample, holes, count, rgb);
    return true;
}

static void bound_dropout(const cp_step *step, cp_bounds *bounds)
{
    bound_holes(bounds, cp_arg_size(step, HOLES, 0).height, cuts_labels(step));
}

const cp_op cp_op_coarse_dropout = {
    .name = "CoarseDropout",
    .help = "Paints random rectangles. The labels under them stay, unless a fill for masks is given, which "
            "cuts them as RandomErasing does.",
    .differences = "Boxes always stay as they are. Keypoints are lost only where masks are cut.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [HOLES] = {"num_holes_range", CP_ARG_PAIR, .max = MOST_HOLES, .whole = true,
                       .help = "2.x: default 1 to 2"},
            {"min_holes", CP_ARG_NUMBER, .max = MOST_HOLES, .whole = true,
             .help = "1.x: defaults to the max"},
            {"max_holes", CP_ARG_NUMBER, .max = MOST_HOLES, .whole = true, .help = "1.x: default 8"},
            [HEIGHTS] = {"hole_height_range", CP_ARG_PAIR, .max = CP_MAX_SIDE,
                         .help = "2.x: pixels, or fractions if below 1; default 0.1 to 0.2"},
            {"min_height", CP_ARG_NUMBER, .max = CP_MAX_SIDE, .help = "1.x: defaults to the max"},
            {"max_height", CP_ARG_NUMBER, .max = CP_MAX_SIDE, .help = "1.x: default 8"},
            [WIDTHS] = {"hole_width_range", CP_ARG_PAIR, .max = CP_MAX_SIDE, .help = "2.x: as the height"},
            {"min_width", CP_ARG_NUMBER, .max = CP_MAX_SIDE, .help = "1.x: as min_height"},
            {"max_width", CP_ARG_NUMBER, .max = CP_MAX_SIDE, .help = "1.x: as max_height"},
            [FILL] = {"fill", CP_ARG_COLOR, .min = -255, .max = 255, .help = "2.x: as Pad's pad_val"},
            [OLD_FILL] = {"fill_value", CP_ARG_COLOR, "0", .min = -255, .max = 255, .help = "1.x's fill"},
            [MASK_FILL] = {"fill_mask", CP_ARG_NUMBER, .max = 255,
                           .help = "2.x: any number empties the masks there"},
            [OLD_MASK_FILL] = {"mask_fill_value", CP_ARG_NUMBER, .max = 255, .help = "1.x's fill_mask"},
            {0},
        },
    .prepare = prepare_dropout,
    .apply = apply_dropout,
    .bound = bound_dropout,
};
