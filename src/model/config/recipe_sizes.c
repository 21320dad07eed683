#include "model/config/recipe_sizes.h"

#include "model/runtime/engine.h"
#include "transforms/sample.h"

/* Sizes of objects, in pixels as the network sees them: of all together, and then of any one class. */
enum { GOOD_SMALL = 16, LEAST_TYPICAL = 24, GOOD_TYPICAL = 44, AMPLE_TYPICAL = 72, MOST_LARGE = 320 };
enum { LEAST_OF_A_CLASS = 12, MOST_OF_A_CLASS = 480, LEAST_THICKNESS = 3 };

enum { SMALLEST_CROP = 256, LARGEST_USUAL_CROP = 640, LARGEST_CROP = 1024 };
enum { OBJECTS_IN_A_CROP = 5, LARGE_OBJECTS_ACROSS = 3, MOST_SCALE = 4 };

const double cd_recipe_jitters[CD_RECIPE_JITTERS] = {0.75, 0.87, 1, 1.15, 1.33};

/* ---- The scale ---- */

/* To one of ..., 0.75, 1, 1.5, 2, 3, 4, ..., by `round` or by `ceil`. */
static double to_half_octave(double scale, double (*rounding)(double))
{
    double octave = exp2(floor(log2(scale)));
    return octave * rounding(2 * scale / octave) / 2;
}

/* Under this, a class is too small or too thin to see. Enlarging adds nothing to what is thin. */
static double least_scale(const cd_class_statistics *classes)
{
    double for_thickness = LEAST_THICKNESS / fmax(classes->thinnest, LEAST_THICKNESS);
    return to_half_octave(fmax(LEAST_OF_A_CLASS / classes->smallest, for_thickness), ceil);
}

/* Enlarges until masks have enough cells, and shrinks objects whose further pixels would only cost time. */
static double best_scale(const cd_dataset_statistics *statistics)
{
    double needed = fmax(GOOD_TYPICAL / statistics->typical, GOOD_SMALL / statistics->small);
    double ample = fmin(AMPLE_TYPICAL / statistics->typical, 1);
    double allowed = fmax(MOST_LARGE / statistics->large, LEAST_TYPICAL / statistics->typical);
    allowed = fmin(allowed, MOST_OF_A_CLASS / statistics->classes.largest);
    double scale = to_half_octave(fmin(fmax(needed, ample), allowed), round);
    scale = fmax(scale, least_scale(&statistics->classes));
    double largest_jitter = cd_recipe_jitters[CD_RECIPE_JITTERS - 1];
    double fitting = (CP_MAX_PLAN_SIDE - CD_SIZE_DIVISOR) / (largest_jitter * statistics->longest_side);
    return CP_CLAMP(scale, 1.0 / 128, fmin(MOST_SCALE, floor(fitting * 8) / 8));
}

/* ---- The crop ---- */

/* Some crops must show the longest objects whole. */
static double least_side(const cd_dataset_statistics *statistics, double scale)
{
    return CP_CLAMP(1.25 * scale * statistics->classes.longest, SMALLEST_CROP, LARGEST_CROP);
}

static double side_for(const cd_dataset_statistics *statistics, double scale, double source_pixels)
{
    return fmax(fmin(scale * source_pixels, LARGEST_USUAL_CROP), least_side(statistics, scale));
}

/* Small crops give more steps in the same time. They should still be three large objects wide, and hold a few
 * typical ones. */
cd_sample_size cd_best_sample_size(const cd_dataset_statistics *statistics)
{
    double scale = best_scale(statistics);
    double wanted = fmax(LARGE_OBJECTS_ACROSS * statistics->large,
                         sqrt(OBJECTS_IN_A_CROP * statistics->pixels_per_object));
    return (cd_sample_size){.scale = scale, .side = side_for(statistics, scale, wanted)};
}

/* First the crop gives up its background. Then the scale comes down, and the crop with it. Last, the crop
 * closes in on the longest objects. */
bool cd_shrink_sample_size(const cd_dataset_statistics *statistics, cd_sample_size *size)
{
    double roomy = side_for(statistics, size->scale, LARGE_OBJECTS_ACROSS * statistics->large);
    double lower = to_half_octave(0.6 * size->scale, ceil);
    bool may_lower = lower >= fmax(least_scale(&statistics->classes), LEAST_TYPICAL / statistics->typical);
    double least = may_lower ? roomy : least_side(statistics, size->scale);
    if (size->side > least)
        size->side = fmax(size->side - CD_SIZE_DIVISOR, least);
    else if (may_lower && size->side > SMALLEST_CROP)
        size->scale = lower;
    else
        return false;
    return true;
}

cd_shape cd_crop_of(const cd_dataset_statistics *statistics, cd_sample_size size)
{
    int height = cp_ceil(fmin(size.side, size.scale * statistics->height));
    int width = cp_ceil(fmin(size.side, size.scale * statistics->width));
    return cd_padded_shape(1, height, width);
}
