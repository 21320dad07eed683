/* Albumentations' GridDistortion and ElasticTransform. Each first gives the sample as much border as it will
 * read, so that the remap itself stays within the picture. */
#include "transforms/albu.h"
#include "transforms/remapped.h"

enum { INTERPOLATION = CP_BORDER_ARGS_END, MASK_INTERPOLATION, KEYPOINT_METHOD, OWN_ARGS };

/* clang-format off */
#define DISTORTION_ARGS \
    CP_CHANCE_ARGS("0.5"), \
    CP_REFLECTING_BORDER_ARGS, \
    [INTERPOLATION] = CP_INTERPOLATION_ARG, \
    [MASK_INTERPOLATION] = {"mask_interpolation", CP_ARG_NUMBER, .max = 6, .whole = true, \
                            .help = "2.x: masks always take the nearest pixel"}, \
    [KEYPOINT_METHOD] = {"keypoint_remapping_method", CP_ARG_CHOICE, .choices = CP_CHOICES("direct", "mask"), \
                         .help = "2.x: keypoints always follow their pixels"}
/* clang-format on */

static bool is_2x(const cp_step *step)
{
    return cp_border_is_2x(step) || cp_arg_given(step, MASK_INTERPOLATION) ||
           cp_arg_given(step, KEYPOINT_METHOD);
}

static const char *prepare_any(cp_step *step, cp_pipeline *pipeline, bool as_2x)
{
    cp_prepare_remap(pipeline);
    pipeline->pictures += 2;
    const char *fault = cp_require_bytes(pipeline);
    return fault ? fault
                 : cp_prepare_border(step, pipeline, as_2x ? CP_BORDER_CONSTANT : CP_BORDER_REFLECT_101);
}

/* Both the bordered picture and the result are rendered apart. */
static void bound_pictures(cp_bounds *bounds, cp_size bordered)
{
    bounds->largest_picture = cp_size_larger(bounds->largest_picture, bordered);
    bounds->largest_remapped = cp_size_larger(bounds->largest_remapped, bordered);
    bounds->largest_drawn = cp_size_larger(bounds->largest_drawn, bordered);
    cp_bounds_bake(bounds);
    cp_bound_remap(bounds);
}

/* ---- GridDistortion ---- */

enum { STEPS = OWN_ARGS, LIMITS, NORMALIZED };

static const char *prepare_grid(cp_step *step, cp_pipeline *pipeline)
{
    if (!cp_prepare_range(step, LIMITS, 0))
        return "put the smaller number of distort_limit first";
    if (!cp_arg_given(step, NORMALIZED))
        step->values[NORMALIZED].numbers[0] = is_2x(step);
    return prepare_any(step, pipeline, is_2x(step));
}

static cp_grid_axis draw_axis(const cp_step *step, int side, cp_sample *sample)
{
    cp_grid_axis axis = {.steps = CP_MIN(cp_arg_int(step, STEPS), side)};
    axis.cell = side / axis.steps;
    int rest = side - axis.steps * axis.cell;
    double factors[CP_MOST_GRID_STEPS + 1] = {0}, sum = 0;
    for (int i = 0; i <= axis.steps; i++) {
        factors[i] = 1 + cp_arg_draw(step, LIMITS, sample);
        sum += factors[i] * (i < axis.steps ? 1 : (double)rest / axis.cell);
    }
    double unit = cp_arg_int(step, NORMALIZED) ? side / sum : axis.cell, knot = 0;
    for (int i = 0; i < axis.steps; i++) {
        knot += unit * factors[i];
        axis.knots[i + 1] = (float)knot;
    }
    axis.knots[axis.steps + 1] = (float)(rest > 1 ? fmax(knot, side) : knot);
    return axis;
}

static float source_end(const cp_grid_axis *axis)
{
    return axis->knots[axis->steps + 1] + 1;
}

static bool apply_grid(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_remap remap = {.kind = CP_REMAP_GRID, .width = sample->width, .height = sample->height};
    remap.grid[0] = draw_axis(step, sample->width, sample);
    remap.grid[1] = draw_axis(step, sample->height, sample);
    double across = source_end(&remap.grid[0]), down = source_end(&remap.grid[1]);
    remap.affine = (cp_affine){.xx = remap.width / across, .yy = remap.height / down};
    cp_size read = {.width = cp_to_side(ceil(across)), .height = cp_to_side(ceil(down))};
    cp_warp warp = cp_bordered_warp(step, CP_IDENTITY, read);
    cp_sample_warp(sample, &warp);
    cp_sample_remap(sample, &remap, !cp_arg_int(step, INTERPOLATION));
    return true;
}

static void bound_grid(const cp_step *step, cp_bounds *bounds)
{
    double least = 1 + step->values[LIMITS].numbers[0], most = 1 + step->values[LIMITS].numbers[1];
    bool normalized = cp_arg_int(step, NORMALIZED);
    double read = normalized ? 1 : fmax(most, 1);
    cp_size bordered = {.width = cp_to_side(bounds->most.width * read + 3),
                        .height = cp_to_side(bounds->most.height * read + 3)};
    cp_bound_border(step, bounds, bounds->least.width * (read - 0.5) + 3,
                    bounds->least.height * (read - 0.5) + 3);
    cp_bounds_widen(bounds, 2);
    cp_bounds_scale(bounds, 1, fmax((normalized ? most : 1) / least, 1));
    /* Each knot shows twice, and the last cell may be flat. */
    cp_bounds_widen(bounds, 2 * cp_arg_number(step, STEPS));
    bound_pictures(bounds, bordered);
}

const cp_op cp_op_grid_distortion = {
    .name = "GridDistortion",
    .help = "Stretches or squeezes each column and each row of a grid by a random factor.",
    .differences =
        "For borders, see ShiftScaleRotate. The pixels past the last whole cell are never mirrored.",
    .args =
        (const cp_arg[]){
            DISTORTION_ARGS,
            [STEPS] = {"num_steps", CP_ARG_NUMBER, "5", .min = 1, .max = CP_MOST_GRID_STEPS, .whole = true,
                       .help = "cells along each side"},
            [LIMITS] = {"distort_limit", CP_ARG_LIMIT, "0.3", .min = -0.99, .max = 1,
                        .help = "added to 1, to scale the part that a cell shows"},
            [NORMALIZED] = {"normalized", CP_ARG_BOOL,
                            .help = "scale the cells to show exactly the image; by default only in 2.x"},
            {0},
        },
    .prepare = prepare_grid,
    .apply = apply_grid,
    .bound = bound_grid,
};

/* ---- ElasticTransform ---- */

enum { ALPHA = OWN_ARGS, SIGMA, JITTER, APPROXIMATE, SAME, DISTRIBUTION };
enum { GAUSSIAN, UNIFORM };
enum { MOST_MARGIN = 1024 };

static bool elastic_is_2x(const cp_step *step)
{
    return !cp_arg_given(step, JITTER) && (is_2x(step) || cp_arg_given(step, DISTRIBUTION));
}

/* Blurring white noise along both axes multiplies its deviation by the sum of the kernel's squares. */
static double kernel_energy(const cp_step *step)
{
    double sigma = cp_arg_number(step, SIGMA), sum = 0, squares = 0;
    int reach = cp_arg_int(step, APPROXIMATE) ? 8 : cp_ceil(4 * sigma);
    for (int i = -reach; i <= reach; i++) {
        double weight = exp(-0.5 * i * i / (sigma * sigma));
        sum += weight;
        squares += weight * weight;
    }
    return squares / (sum * sum);
}

/* A field with the deviation and the smoothness of Albumentations' blurred noise. A cubic B-spline is nearly
 * a Gaussian of sigma = spacing / sqrt(3), and its squares sum to 151/315 on average. */
static cp_elastic_field describe_field(const cp_step *step)
{
    bool is_gaussian = elastic_is_2x(step) && cp_arg_int(step, DISTRIBUTION) == GAUSSIAN;
    double noise = is_gaussian ? 1 / 4.8 : 1 / sqrt(3); /* 2.x divides normal noise by its largest value */
    double energy = kernel_energy(step), sigma = 1 / (2 * sqrt(CP_PI) * energy);
    double amplitude = cp_arg_number(step, ALPHA) * noise * energy * sqrt(3) * 315 / 151;
    return (cp_elastic_field){.spacing = fmax(sigma * sqrt(3), 1),
                              .amplitude = amplitude,
                              .margin = cp_ceil(amplitude + 0.01),
                              .same_both_ways = cp_arg_int(step, SAME)};
}

static const char *prepare_elastic(cp_step *step, cp_pipeline *pipeline)
{
    if (describe_field(step).margin > MOST_MARGIN)
        return "it would move pixels by over 1024; lower alpha, or raise sigma";
    if (!cp_arg_given(step, JITTER))
        step->values[JITTER].numbers[0] = elastic_is_2x(step) ? 0 : 50;
    const char *fault = cp_arg_number(step, JITTER) > 0 ? cp_count_turn(pipeline) : NULL;
    return fault ? fault : prepare_any(step, pipeline, elastic_is_2x(step));
}

/* How far each corner of a square around the middle may move, in halves of that square's side. */
static double jitter_share(const cp_step *step, cp_size size)
{
    int half = CP_MAX(CP_MIN(size.width, size.height) / 3, 1);
    return fmin(cp_arg_number(step, JITTER) / half, 1.0 / 3);
}

/* 1.x moves the bottom right, top right and top left corners. */
static cp_affine draw_jitter(const cp_step *step, cp_sample *sample)
{
    int half = CP_MIN(sample->width, sample->height) / 3;
    double share = jitter_share(step, cp_sample_size(sample));
    cp_point moves[3];
    for (int i = 0; i < 3; i++) {
        moves[i].x = cp_random_between(&sample->random, -share, share);
        moves[i].y = cp_random_between(&sample->random, -share, share);
    }
    cp_affine map = {.xx = 1 + (moves[1].x - moves[2].x) / 2,
                     .xy = (moves[0].x - moves[1].x) / 2,
                     .x0 = half * (moves[0].x + moves[2].x) / 2,
                     .yx = (moves[1].y - moves[2].y) / 2,
                     .yy = 1 + (moves[0].y - moves[1].y) / 2,
                     .y0 = half * (moves[0].y + moves[2].y) / 2};
    return cp_affine_about(map, cp_sample_middle(sample));
}

static bool apply_elastic(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_remap remap = {.kind = CP_REMAP_ELASTIC,
                      .width = sample->width,
                      .height = sample->height,
                      .field = describe_field(step)};
    int margin = remap.field.margin;
    remap.field.seed = cp_random_bits(&sample->random);
    remap.affine = cp_affine_shift(-margin, -margin);
    cp_size bordered = {.width = sample->width + 2 * margin, .height = sample->height + 2 * margin};
    cp_affine map = cp_affine_then(draw_jitter(step, sample), cp_affine_shift(margin, margin));
    cp_warp warp = cp_bordered_warp(step, map, bordered);
    warp.nearest = !cp_arg_int(step, INTERPOLATION) && cp_arg_number(step, JITTER) > 0;
    cp_sample_warp(sample, &warp);
    cp_sample_remap(sample, &remap, !cp_arg_int(step, INTERPOLATION));
    return true;
}

static void bound_elastic(const cp_step *step, cp_bounds *bounds)
{
    int margin = describe_field(step).margin;
    double share = jitter_share(step, bounds->least);
    cp_size most = bounds->most;
    /* The inverse of the jitter moves a point by at most this share of its distance from the middle. */
    double drift = 2 * share / (1 - 2 * share);
    double shift = fmin(cp_arg_number(step, JITTER), CP_MIN(most.width, most.height) / 9.0);
    double beyond = margin + shift + drift * (CP_MAX(most.width, most.height) / 2.0 + margin + shift);
    cp_bound_border(step, bounds, bounds->least.width / 2.0 + beyond, bounds->least.height / 2.0 + beyond);
    cp_bounds_scale(bounds, 1 - 2 * share, 1 + 2 * share);
    cp_bounds_widen(bounds, 2 * margin + 2);
    bound_pictures(bounds, (cp_size){.width = most.width + 2 * margin, .height = most.height + 2 * margin});
}

const cp_op cp_op_elastic_transform = {
    .name = "ElasticTransform",
    .help = "Displaces every pixel by a smooth random field.",
    .differences = "The field is a spline through a coarse grid, with the standard deviation and smoothness "
                   "of Albumentations' blurred noise. alpha_affine is capped at a ninth of the short side, "
                   "so the image is never mirrored or flattened. For borders, see ShiftScaleRotate.",
    .args =
        (const cp_arg[]){
            DISTORTION_ARGS,
            [ALPHA] = {"alpha", CP_ARG_NUMBER, "1", .max = 1e6, .help = "multiplies the blurred noise"},
            [SIGMA] = {"sigma", CP_ARG_NUMBER, "50", .min = 0.1, .max = 1000,
                       .help = "the blur's sigma, in pixels"},
            [JITTER] = {"alpha_affine", CP_ARG_NUMBER, .max = CP_MAX_SIDE,
                        .help = "1.x: pixels by which an affine map first moves three points; default 50 in "
                                "1.x, 0 in 2.x"},
            [APPROXIMATE] = {"approximate", CP_ARG_BOOL, "false",
                             .help = "cut the blur's kernel to 17 pixels"},
            [SAME] = {"same_dxdy", CP_ARG_BOOL, "false", .help = "use one field for x and y"},
            [DISTRIBUTION] = {"noise_distribution", CP_ARG_CHOICE,
                              .choices = CP_CHOICES("gaussian", "uniform"),
                              .help = "2.x: default gaussian; 1.x's is uniform"},
            {0},
        },
    .prepare = prepare_elastic,
    .apply = apply_elastic,
    .bound = bound_elastic,
};
