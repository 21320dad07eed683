/* MMDetection's CutOut and Albumentations' Cutout. */
#include "transforms/op.h"

enum { MOST_HOLES = 256 };

static void paint_holes(const cp_step *step, int color, cp_sample *sample, const cp_rect *holes, int count)
{
    float rgb[3];
    cp_arg_color(step, color, rgb);
    cp_sample_paint_over(sample, holes, count, rgb);
}

static cp_rect hole_at(const cp_sample *sample, int x, int y, int width, int height)
{
    return cp_rect_intersect((cp_rect){x, y, x + width, y + height}, cp_sample_canvas(sample));
}

enum { COUNTS, SHAPES, RATIOS, COLOR };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    if (cp_arg_given(step, SHAPES) == cp_arg_given(step, RATIOS))
        return "give it either cutout_shape or cutout_ratio";
    cp_size counts = cp_arg_size(step, COUNTS, 0);
    return counts.width > counts.height ? "put the smaller number of n_holes first"
                                        : cp_prepare_color(step, COLOR, pipeline);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_rect holes[MOST_HOLES];
    cp_size counts = cp_arg_size(step, COUNTS, 0);
    cp_size unit = cp_arg_given(step, RATIOS) ? cp_sample_size(sample) : (cp_size){1, 1};
    const cp_value *sizes = &step->values[cp_arg_given(step, RATIOS) ? RATIOS : SHAPES];
    int count = cp_random_int(&sample->random, counts.width, counts.height);
    for (int i = 0; i < count; i++) {
        int x = cp_random_int(&sample->random, 0, sample->width - 1);
        int y = cp_random_int(&sample->random, 0, sample->height - 1);
        const double *size = sizes->numbers + 2 * cp_random_int(&sample->random, 0, sizes->count / 2 - 1);
        holes[i] = hole_at(sample, x, y, (int)(size[0] * unit.width), (int)(size[1] * unit.height));
    }
    paint_holes(step, COLOR, sample, holes, count);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    bounds->room.nodes = cp_size_add(bounds->room.nodes, (size_t)cp_arg_size(step, COUNTS, 0).height);
}

const cp_op cp_op_cut_out = {
    .name = "CutOut",
    .help = "Paints random rectangles. The labels under them stay.",
    .args =
        (const cp_arg[]){
            [COUNTS] = {"n_holes", CP_ARG_PAIR, .max = MOST_HOLES, .whole = true, .required = true,
                        .help = "min and max"},
            [SHAPES] = {"cutout_shape", CP_ARG_PAIRS, CP_PIXELS, .help = "widths and heights to choose from"},
            [RATIOS] = {"cutout_ratio", CP_ARG_PAIRS, .max = 1,
                        .help = "the same as fractions of the sample"},
            [COLOR] = CP_FILL_ARG("fill_in", "0"),
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};

enum { COUNT = CP_CHANCE_ARG_COUNT, HEIGHT, WIDTH, ALBU_COLOR };

static const char *prepare_albu(cp_step *step, cp_pipeline *pipeline)
{
    cp_prepare_chance(step, pipeline);
    return cp_prepare_color(step, ALBU_COLOR, pipeline);
}

static bool apply_albu(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_rect holes[MOST_HOLES];
    int width = cp_arg_int(step, WIDTH), height = cp_arg_int(step, HEIGHT), count = cp_arg_int(step, COUNT);
    for (int i = 0; i < count; i++) {
        int x = cp_random_int(&sample->random, 0, sample->width) - width / 2;
        int y = cp_random_int(&sample->random, 0, sample->height) - height / 2;
        holes[i] = hole_at(sample, CP_MAX(x, 0), CP_MAX(y, 0), width, height);
    }
    paint_holes(step, ALBU_COLOR, sample, holes, count);
    return true;
}

static void bound_albu(const cp_step *step, cp_bounds *bounds)
{
    bounds->room.nodes = cp_size_add(bounds->room.nodes, (size_t)cp_arg_int(step, COUNT));
}

const cp_op cp_op_albu_cutout = {
    .name = "Cutout",
    .help = "Paints rectangles of one size, as in Albumentations.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [COUNT] = {"num_holes", CP_ARG_NUMBER, "8", .max = MOST_HOLES, .whole = true,
                       .help = "number of holes"},
            [HEIGHT] = {"max_h_size", CP_ARG_NUMBER, "8", CP_PIXELS,
                        .help = "despite its name, the exact height"},
            [WIDTH] = {"max_w_size", CP_ARG_NUMBER, "8", CP_PIXELS, .help = "the exact width"},
            [ALBU_COLOR] = CP_FILL_ARG("fill_value", "0"),
            {0},
        },
    .prepare = prepare_albu,
    .apply = apply_albu,
    .bound = bound_albu,
};
