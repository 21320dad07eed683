#include "model/config/recipe.h"

#include "loader/epoch.h"
#include "model/runtime/engine.h"

/* Sizes of objects, in pixels as the network sees them. */
enum { GOOD_SMALL = 16, LEAST_TYPICAL = 24, GOOD_TYPICAL = 44, AMPLE_TYPICAL = 72, MOST_LARGE = 320 };
enum { SMALLEST_CROP = 256, LARGEST_CROP = 640, OBJECTS_IN_A_CROP = 5, MOST_SCALE = 4 };
enum { PASSES = 10, FEWEST_STEPS = 2500, MOST_STEPS = 200000, AMPLE_EPOCH = 16 };
enum { FEWEST_LARGE_STEPS = 100 };
enum { FEWEST_POSITIVES = 32, MOST_POSITIVES = 1024, FEWEST_PROPOSALS = 300, MOST_PROPOSALS = 20000 };

const double cd_recipe_jitters[CD_RECIPE_JITTERS] = {0.75, 0.87, 1, 1.15, 1.33};

/* To the nearest of ..., 0.75, 1, 1.5, 2, 3, 4, ... */
static double round_to_half_octave(double scale)
{
    double octave = exp2(floor(log2(scale)));
    return octave * round(2 * scale / octave) / 2;
}

/* Enlarges until masks have enough cells, and shrinks objects whose further pixels would only cost time. */
static double choose_scale(const cd_dataset_statistics *statistics)
{
    double needed = fmax(GOOD_TYPICAL / statistics->typical, GOOD_SMALL / statistics->small);
    double ample = fmin(AMPLE_TYPICAL / statistics->typical, 1);
    double allowed = fmax(MOST_LARGE / statistics->large, LEAST_TYPICAL / statistics->typical);
    double scale = round_to_half_octave(fmin(fmax(needed, ample), allowed));
    double largest_jitter = cd_recipe_jitters[CD_RECIPE_JITTERS - 1];
    double fitting = (CP_MAX_PLAN_SIDE - CD_SIZE_DIVISOR) / (largest_jitter * statistics->longest_side);
    return CP_CLAMP(scale, 1.0 / 128, fmin(MOST_SCALE, floor(fitting * 8) / 8));
}

/* Small crops give more steps in the same time. They must still be three large objects wide, and hold a few
 * typical ones. */
static cd_shape choose_crop(const cd_dataset_statistics *statistics, double scale)
{
    double wanted =
        scale * fmax(3 * statistics->large, sqrt(OBJECTS_IN_A_CROP * statistics->pixels_per_object));
    double side = CP_CLAMP(wanted, SMALLEST_CROP, LARGEST_CROP);
    int height = cp_ceil(fmin(side, scale * statistics->height));
    int width = cp_ceil(fmin(side, scale * statistics->width));
    return cd_padded_shape(1, height, width);
}

/* The stock anchors start at 32 pixels: 4 strides in a dense head, and 8 in an RPN, whose finest stride is
 * half as long. Objects under 0.7 of that match none of them well. */
static double choose_anchor_scale(const cd_recipe *recipe)
{
    double strides = CP_CLAMP(floor(recipe->scale * recipe->statistics.small / 8), 2, 4);
    return recipe->family->has_proposals ? 2 * strides : strides;
}

int cd_proposals_for(double objects)
{
    return 100 *
           cp_ceil(CP_CLAMP(CD_PROPOSALS_FOR_AN_OBJECT * objects, FEWEST_PROPOSALS, MOST_PROPOSALS) / 100);
}

/* Objects gather, so a part of an image counts as twice as dense as the most crowded whole one. */
static double most_objects_in(const cd_recipe *recipe, double pixels)
{
    double pixels_per_object = recipe->statistics.least_pixels_per_object * recipe->scale * recipe->scale;
    return fmin(2 * pixels / pixels_per_object, recipe->max_detections);
}

/* The heads' time follows their RoIs, so a sparse set gets fewer than the stock ones, and a crowded one more.
 */
static cd_roi_budget choose_rois(const cd_recipe *recipe)
{
    double in_a_crop = most_objects_in(recipe, (double)recipe->crop.width * recipe->crop.height);
    double in_a_tile = most_objects_in(recipe, (double)recipe->tile_side * recipe->tile_side);
    return (cd_roi_budget){.positives =
                               16 * cp_ceil(CP_CLAMP(in_a_crop, FEWEST_POSITIVES, MOST_POSITIVES) / 16),
                           .training_proposals = cd_proposals_for(in_a_crop),
                           .test_proposals = cd_proposals_for(in_a_tile)};
}

int64_t cd_steps_of_equal_work(int64_t steps, int usual_batch_size, int batch_size)
{
    if (!usual_batch_size || batch_size <= usual_batch_size)
        return steps;
    return CP_MAX((steps * usual_batch_size + batch_size - 1) / batch_size, FEWEST_LARGE_STEPS);
}

double cd_default_ema_momentum(int64_t steps)
{
    return CP_CLAMP(30.0 / (double)steps, 0.0002, 1);
}

/* At the usual batch size, so that --batch-size auto keeps the amount of work. */
static size_t images_per_step(const cd_recipe_request *request)
{
    int batch_size = request->usual_batch_size ? request->usual_batch_size : request->batch_size;
    return (size_t)batch_size * (size_t)request->ranks;
}

/* Ten passes over the dataset's pixels, rounded up to a multiple of 100 steps. */
static int64_t choose_steps(const cd_recipe *recipe, const cd_recipe_request *request)
{
    double pixels_per_step = (double)images_per_step(request) * recipe->crop.height * recipe->crop.width;
    double steps = PASSES * recipe->statistics.pixels * recipe->scale * recipe->scale / pixels_per_step;
    int64_t rounded = 100 * (int64_t)ceil(CP_CLAMP(steps, FEWEST_STEPS, MOST_STEPS) / 100);
    return cd_steps_of_equal_work(rounded, request->usual_batch_size, request->batch_size);
}

/* An epoch's last batch may be short. With a few large images that would be every other batch, or all. */
static int choose_repeat(size_t images, const cd_recipe_request *request)
{
    if (request->length.epochs)
        return 1;
    size_t per_step = images_per_step(request);
    size_t repeat = 1;
    while (images * repeat % per_step && images * repeat < AMPLE_EPOCH * per_step)
        repeat++;
    return (int)CP_MIN(repeat, CP_MOST_REPEATS);
}

/* With one crop an epoch for each image, a slide would weigh no more than a thumbnail. */
static bool mixes_a_slide(const cp_dataset *dataset)
{
    for (size_t i = 0; dataset->usable_count > 1 && i < dataset->usable_count; i++)
        if (cp_image_is_slide(&dataset->images[dataset->usable[i]].info))
            return true;
    return false;
}

cp_status cd_choose_recipe(const cp_dataset *dataset, const cd_recipe_request *request, cd_recipe *recipe,
                           cp_error *error)
{
    *recipe = (cd_recipe){
        .family = request->family,
        .repeat = choose_repeat(dataset->usable_count, request),
        .samples_by_area = mixes_a_slide(dataset),
        .length = request->length,
        .batch_size = request->batch_size,
        .learning_rate = request->learning_rate,
        .max_detections = request->max_detections,
        .cap_pixels = cd_most_image_pixels(dataset),
    };
    CP_TRY(cd_measure_dataset(dataset, &recipe->statistics, error));
    recipe->scale = choose_scale(&recipe->statistics);
    recipe->crop = choose_crop(&recipe->statistics, recipe->scale);
    if (cd_has_anchors(request->family) && !request->keeps_anchors)
        recipe->anchor_scale = choose_anchor_scale(recipe);
    recipe->tile_side = cd_tile_side_for_crops(recipe->crop.width, recipe->crop.height);
    double overlap = 1.5 * recipe->scale * recipe->statistics.large;
    recipe->tile_overlap = cp_ceil(CP_CLAMP(overlap, 64, recipe->tile_side / 4.0));
    if (request->family->has_proposals)
        recipe->rois = choose_rois(recipe);
    if (!cd_length_is_given(request->length))
        recipe->length.steps = choose_steps(recipe, request);
    if (recipe->length.steps && recipe->length.minutes == 0)
        recipe->ema_momentum = cd_default_ema_momentum(recipe->length.steps);
    return CP_OK;
}

static const char *describe_turns(const cd_recipe *recipe)
{
    if (cd_family_is_rotated(recipe->family))
        return "flipped and turned by any angle";
    return recipe->statistics.any_way_up ? "flipped every way" : "flipped sideways";
}

void cd_note_recipe(const cd_recipe *recipe, cd_events *events)
{
    const cd_dataset_statistics *statistics = &recipe->statistics;
    cd_note(events, "recipe: objects are %.0f to %.0f pixels, typically %.0f%s, so the scale is %g",
            statistics->small, statistics->large, statistics->typical,
            statistics->fitted_side ? " once images are fitted to one size" : "", recipe->scale);
    double pixels_per_object = statistics->pixels_per_object * recipe->scale * recipe->scale;
    double objects = fmax(recipe->crop.width * recipe->crop.height / pixels_per_object, 1);
    cd_note(events, "recipe: crops of %dx%d, which hold about %.0f objects, %s", recipe->crop.width,
            recipe->crop.height, objects, describe_turns(recipe));
    if (recipe->anchor_scale > 0)
        cd_note(events, "recipe: anchors from %g strides across, to suit the smallest objects",
                recipe->anchor_scale);
    if (recipe->rois.positives)
        cd_note(events, "recipe: up to %d positives among %d proposals in a crop, and %d proposals in a tile",
                recipe->rois.positives, recipe->rois.training_proposals, recipe->rois.test_proposals);
    if (recipe->repeat > 1)
        cd_note(events, "recipe: an epoch takes each image %d times, to fill its batches", recipe->repeat);
    if (recipe->samples_by_area)
        cd_note(events, "recipe: images are drawn in proportion to their area, since the set has slides");
    if (recipe->ema_momentum > 0)
        cd_note(events, "recipe: a schedule of %lld steps, with an EMA momentum of %.2g",
                (long long)recipe->length.steps, recipe->ema_momentum);
    else
        cd_note(
            events,
            "recipe: a schedule that follows the %s; the EMA momentum is 30 divided by the number of steps",
            recipe->length.minutes > 0 ? "clock" : "epochs");
    cd_note(events, "recipe: a cap of %d detections, and prediction in tiles of %d", recipe->max_detections,
            recipe->tile_side);
}
