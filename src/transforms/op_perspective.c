/* Albumentations' Perspective. */
#include "transforms/albu.h"
#include "transforms/remapped.h"

enum { SCALES = CP_CHANCE_ARG_COUNT, KEEP_SIZE, FIT_OUTPUT, INTERPOLATION };
enum { TOP_LEFT, TOP_RIGHT, BOTTOM_RIGHT, BOTTOM_LEFT, CORNERS };

#define MOST_INSET 0.32  /* 2.x's limit on how far a corner moves inward, as a fraction of the side */
#define MOST_STRETCH 4.0 /* bounds the memory of masks */

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    if (!cp_prepare_range(step, SCALES, 0))
        return "scale is one number, or two with the smaller first";
    if (cp_arg_int(step, FIT_OUTPUT))
        return "fit_output is not supported, since the sample's size would have no bound; set it to false";
    cp_prepare_chance(step, pipeline);
    cp_prepare_remap(pipeline);
    pipeline->pictures += 2;
    return cp_require_bytes(pipeline);
}

/* From the unit square to a quadrilateral (Heckbert, 1989). */
static cp_homography onto_quadrilateral(const cp_point corners[CORNERS])
{
    cp_point a = corners[TOP_LEFT], b = corners[TOP_RIGHT], c = corners[BOTTOM_RIGHT],
             d = corners[BOTTOM_LEFT];
    double skew_x = a.x - b.x + c.x - d.x, skew_y = a.y - b.y + c.y - d.y;
    double determinant = (b.x - c.x) * (d.y - c.y) - (d.x - c.x) * (b.y - c.y);
    double g = (skew_x * (d.y - c.y) - skew_y * (d.x - c.x)) / determinant;
    double h = (skew_y * (b.x - c.x) - skew_x * (b.y - c.y)) / determinant;
    return (cp_homography){.m = {{b.x - a.x + g * b.x, d.x - a.x + h * d.x, a.x},
                                 {b.y - a.y + g * b.y, d.y - a.y + h * d.y, a.y},
                                 {g, h, 1}}};
}

static int longer_edge(const cp_point corners[CORNERS], int first)
{
    double longest = 2;
    for (int i = first; i < CORNERS; i += 2) {
        cp_point from = corners[i], to = corners[(i + 1) % CORNERS];
        longest = fmax(longest, hypot(to.x - from.x, to.y - from.y));
    }
    return (int)longest;
}

static cp_remap make_remap(const cp_point insets[CORNERS], cp_size size, bool keep_size)
{
    cp_point corners[CORNERS];
    for (int i = 0; i < CORNERS; i++) { /* OpenCV's coordinates are those of pixels' centres */
        corners[i].x =
            0.5 + size.width * (i == TOP_RIGHT || i == BOTTOM_RIGHT ? 1 - insets[i].x : insets[i].x);
        corners[i].y = 0.5 + size.height * (i >= BOTTOM_RIGHT ? 1 - insets[i].y : insets[i].y);
    }
    int width = longer_edge(corners, TOP_LEFT), height = longer_edge(corners, TOP_RIGHT);
    cp_remap remap = {.kind = CP_REMAP_PERSPECTIVE,
                      .width = keep_size ? size.width : width,
                      .height = keep_size ? size.height : height,
                      .back = onto_quadrilateral(corners)};
    for (int i = 0; i < 3; i++) {
        double *row = remap.back.m[i];
        row[2] -= 0.5 * row[0] / width + 0.5 * row[1] / height;
        row[0] /= remap.width;
        row[1] /= remap.height;
    }
    return remap;
}

/* The most that it lengthens a span. The forward map's Jacobian is a matrix that is linear in the output's
 * coordinates, times a weight that is too, so each is largest at a corner. */
static double most_stretch(const cp_remap *remap)
{
    cp_homography forward = cp_homography_inverse(&remap->back);
    const double *last = forward.m[2];
    double most_sum = 0, most_weight = 0;
    for (int i = 0; i < CORNERS; i++) {
        double at[2] = {i & 1 ? remap->width : 0, i & 2 ? remap->height : 0};
        cp_point source = cp_homography_apply(&remap->back, (cp_point){.x = at[0], .y = at[1]});
        double weight = 1 / (last[0] * source.x + last[1] * source.y + last[2]);
        if (!(weight > 0))
            return INFINITY;
        most_weight = fmax(most_weight, weight);
        for (int axis = 0; axis < 2; axis++) {
            const double *row = forward.m[axis];
            most_sum = fmax(most_sum, fabs(row[0] - at[axis] * last[0]) + fabs(row[1] - at[axis] * last[1]));
        }
    }
    return most_sum * most_weight;
}

/* The affine map that agrees with it at the output's middle. */
static cp_affine tangent_of(const cp_remap *remap)
{
    cp_point middle = {.x = remap->width / 2.0, .y = remap->height / 2.0};
    cp_point at = cp_homography_apply(&remap->back, middle);
    cp_point right = cp_homography_apply(&remap->back, (cp_point){.x = middle.x + 0.5, .y = middle.y});
    cp_point below = cp_homography_apply(&remap->back, (cp_point){.x = middle.x, .y = middle.y + 0.5});
    cp_affine back = {.xx = 2 * (right.x - at.x),
                      .xy = 2 * (below.x - at.x),
                      .x0 = at.x,
                      .yx = 2 * (right.y - at.y),
                      .yy = 2 * (below.y - at.y),
                      .y0 = at.y};
    return cp_affine_then(cp_affine_inverse(back), cp_affine_shift(middle.x, middle.y));
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    enum { MOST_HALVINGS = 20 };
    (void)pipeline;
    double scale = cp_arg_draw(step, SCALES, sample);
    cp_point insets[CORNERS];
    for (int i = 0; i < CORNERS; i++) {
        insets[i].x = fmod(fabs(scale * cp_random_normal(&sample->random)), MOST_INSET);
        insets[i].y = fmod(fabs(scale * cp_random_normal(&sample->random)), MOST_INSET);
    }
    for (int halvings = 0; halvings < MOST_HALVINGS; halvings++) {
        cp_remap remap = make_remap(insets, cp_sample_size(sample), cp_arg_int(step, KEEP_SIZE));
        if (most_stretch(&remap) <= MOST_STRETCH) {
            remap.affine = tangent_of(&remap);
            cp_sample_remap(sample, &remap, !cp_arg_int(step, INTERPOLATION));
            break;
        }
        for (int i = 0; i < CORNERS; i++)
            insets[i] = (cp_point){.x = insets[i].x / 2, .y = insets[i].y / 2};
    }
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    cp_size most = bounds->most;
    cp_bounds_bake(bounds);
    if (!cp_arg_int(step, KEEP_SIZE)) {
        bounds->least = cp_size_scaled(bounds->least, 1 - 2 * MOST_INSET);
        bounds->most = (cp_size){.width = cp_to_side(hypot(most.width, most.height * MOST_INSET) + 1),
                                 .height = cp_to_side(hypot(most.height, most.width * MOST_INSET) + 1)};
        cp_bounds_bake(bounds);
    }
    cp_bounds_widen(bounds, 2);
    cp_bounds_scale(bounds, 1, MOST_STRETCH);
    cp_bound_remap(bounds);
}

const cp_op cp_op_perspective = {
    .name = "Perspective",
    .help =
        "Moves each corner inward at random, and stretches the quadrilateral between them over the sample.",
    .differences = "A corner moves by at most 0.32 of a side, as in 2.x, and less if any part would stretch "
                   "over four times. A new box encloses the visible part of the old one. No border shows.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [SCALES] = {"scale", CP_ARG_NUMBERS, "[0.05, 0.1]", .max = 1,
                        .help =
                            "standard deviation of the moves, as a fraction of a side: max, or min and max"},
            [KEEP_SIZE] = {"keep_size", CP_ARG_BOOL, "true", .help = "false takes the quadrilateral's size"},
            [FIT_OUTPUT] = {"fit_output", CP_ARG_BOOL, "false", .help = "must be false"},
            [INTERPOLATION] = CP_INTERPOLATION_ARG,
            CP_MASK_INTERPOLATION_ARG,
            {"pad_mode", .kind = CP_ARG_UNUSED},
            {"pad_val", .kind = CP_ARG_UNUSED},
            {"mask_pad_val", .kind = CP_ARG_UNUSED},
            {"border_mode", .kind = CP_ARG_UNUSED},
            {"fill", .kind = CP_ARG_UNUSED},
            {"fill_mask", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};
