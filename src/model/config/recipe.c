#include "model/config/recipe.h"

#include "loader/epoch.h"
#include "model/runtime/engine.h"

enum { PASSES = 10, MOST_STEPS = 200000, AMPLE_EPOCH = 16 };
enum { FEWEST_LARGE_STEPS = 100, FEWEST_BATCH_PIXELS = 4 * 256 * 256 };
enum { LARGE_CLASS = 256 }; /* in pixels: four times the stock model's first boxes */
enum { BASE_BATCH_SIZE = 4 };
enum { THINNEST_STOCK_MASK = 5 }; /* in pixels, of which a cell has 8 */
enum { FEWEST_POSITIVES = 32, MOST_POSITIVES = 1024, FEWEST_PROPOSALS = 300, MOST_PROPOSALS = 20000 };

#define RARE_SHARE 0.25    /* of the images */
#define TRAINING_SHARE 0.9 /* of a timed run; the rest validates and saves */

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
static int usual_batch_of(const cd_recipe_request *request)
{
    return request->usual_batch_size ? request->usual_batch_size : request->batch_size;
}

static size_t images_per_step(const cd_recipe_request *request)
{
    return (size_t)usual_batch_of(request) * (size_t)request->ranks;
}

/* Ten passes over the dataset's pixels, rounded up to a multiple of 100 steps. */
static int64_t choose_steps(const cd_recipe *recipe, const cd_recipe_request *request)
{
    double pixels_per_step = (double)images_per_step(request) * recipe->crop.height * recipe->crop.width;
    double steps = PASSES * recipe->statistics.pixels * recipe->scale * recipe->scale / pixels_per_step;
    int64_t rounded = 100 * (int64_t)ceil(CP_CLAMP(steps, CD_AMPLE_STEPS, MOST_STEPS) / 100);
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

static double expected_steps(const cd_recipe *recipe, const cd_recipe_request *request)
{
    if (request->length.minutes == 0)
        return 0;
    cd_step_time time = request->step_time;
    double of_image = time.per_pixel * recipe->crop.width * recipe->crop.height;
    of_image += time.per_positive * recipe->rois.positives;
    return TRAINING_SHARE * 60 * request->length.minutes / (time.least + usual_batch_of(request) * of_image);
}

static void take_sample_size(cd_recipe *recipe, cd_sample_size size, const cd_recipe_request *request)
{
    recipe->scale = size.scale;
    recipe->crop = cd_crop_of(&recipe->statistics, size);
    recipe->tile_side = cd_tile_side_for_crops(recipe->crop.width, recipe->crop.height);
    if (request->family->has_proposals)
        recipe->rois = choose_rois(recipe);
    recipe->expected_steps = expected_steps(recipe, request);
}

static bool lacks_time(const cd_recipe *recipe)
{
    int64_t wanted = recipe->length.steps ? CP_MIN(recipe->length.steps, CD_AMPLE_STEPS) : CD_AMPLE_STEPS;
    return recipe->length.minutes > 0 && recipe->expected_steps < (double)wanted;
}

/* Where small images are taken whole, a smaller size may save nothing, and is then not taken. */
static void choose_sample_size(cd_recipe *recipe, const cd_recipe_request *request)
{
    cd_sample_size size = cd_best_sample_size(&recipe->statistics);
    take_sample_size(recipe, size, request);
    while (lacks_time(recipe) && cd_shrink_sample_size(&recipe->statistics, &size)) {
        cd_recipe cheaper = *recipe;
        take_sample_size(&cheaper, size, request);
        cheaper.hurried = true;
        if (cheaper.expected_steps > recipe->expected_steps)
            *recipe = cheaper;
    }
}

/* Large crops would leave a short run too few steps. With small ones, a smaller batch gains nothing. Only a
 * run that freezes its norms early can bear a small batch. */
static void shrink_batch(cd_recipe *recipe, cd_recipe_request *request)
{
    double crop_pixels = (double)recipe->crop.width * recipe->crop.height;
    while (lacks_time(recipe) && request->batch_size * crop_pixels >= 2 * FEWEST_BATCH_PIXELS &&
           request->batch_size > 1) {
        request->batch_size /= 2;
        recipe->expected_steps = expected_steps(recipe, request);
        recipe->base_batch_size = request->batch_size;
        recipe->hurried = true;
    }
}

/* Dynamic masks are interpolated between cells, and so lose what is much thinner than one. */
static bool needs_fine_masks(const cd_recipe *recipe)
{
    const cd_class_statistics *classes = &recipe->statistics.classes;
    return cd_has_dynamic_masks(recipe->family) && recipe->scale * classes->thinnest < THINNEST_STOCK_MASK;
}

static int choose_initial_box_size(const cd_recipe *recipe)
{
    double largest = recipe->scale * recipe->statistics.classes.largest;
    if (cd_has_anchors(recipe->family) || largest <= LARGE_CLASS)
        return 0;
    return cp_ceil(0.75 * fmin(largest, CP_MAX(recipe->crop.width, recipe->crop.height)));
}

cd_recipe cd_choose_recipe(const cp_dataset *dataset, cd_recipe_request asked)
{
    cd_recipe_request *request = &asked;
    cd_recipe recipe = {
        .statistics = request->statistics,
        .family = request->family,
        .base_batch_size = BASE_BATCH_SIZE,
        .varies_hue = dataset->category_count == 1,
        .samples_by_area = mixes_a_slide(dataset),
        .length = request->length,
        .chosen_model = request->chosen_model,
        .learning_rate = request->learning_rate,
        .max_detections = request->max_detections,
        .cap_pixels = cd_most_image_pixels(dataset),
    };
    const cd_class_statistics *classes = &recipe.statistics.classes;
    choose_sample_size(&recipe, request);
    if (request->batch_size_is_free && request->family->has_norms_in_head)
        shrink_batch(&recipe, request);
    recipe.batch_size = request->batch_size;
    recipe.repeat = choose_repeat(dataset->usable_count, request);
    recipe.initial_box_size = choose_initial_box_size(&recipe);
    recipe.fine_masks = !request->keeps_mask_stride && needs_fine_masks(&recipe);
    if (cd_has_anchors(request->family) && !request->keeps_anchors)
        recipe.anchor_scale = choose_anchor_scale(&recipe);
    double overlap = 1.5 * recipe.scale * fmax(recipe.statistics.large, classes->largest);
    recipe.tile_overlap = cp_ceil(CP_CLAMP(overlap, 64, recipe.tile_side / 4.0));
    if (classes->rarest_share < RARE_SHARE)
        recipe.oversample_thr = RARE_SHARE;
    if (!cd_length_is_given(request->length))
        recipe.length.steps = choose_steps(&recipe, request);
    if (recipe.length.steps && recipe.length.minutes == 0)
        recipe.ema_momentum = cd_default_ema_momentum(recipe.length.steps);
    return recipe;
}
