/* Tells the user what the recipe chose, and why. */
#include "model/config/recipe.h"

static const char *describe_turns(const cd_recipe *recipe)
{
    if (cd_family_is_rotated(recipe->family))
        return "flipped and turned by any angle";
    if (cd_recipe_turns_by_quarters(recipe))
        return "flipped and turned every way";
    return recipe->statistics.any_way_up ? "flipped every way" : "flipped sideways";
}

static void note_classes(const cd_recipe *recipe, const cp_dataset *dataset, cd_events *events)
{
    const cd_dataset_statistics *statistics = &recipe->statistics;
    const cd_class_statistics *classes = &statistics->classes;
    if (classes->smallest < statistics->small || classes->largest > 1.5 * statistics->large)
        cd_note(events, "recipe: that suits each class too, from one of %.0f pixels to one of %.0f",
                classes->smallest, classes->largest);
    if (classes->thinnest < statistics->small / 4 || recipe->fine_masks)
        cd_note(events, "recipe: it keeps the thinnest class in view, which is %.1f pixels thick",
                classes->thinnest);
    if (recipe->fine_masks)
        cd_note(events,
                "recipe: so thin a class gets a mask_stride of 4, whose weights MMDetection cannot load");
    if (recipe->initial_box_size)
        cd_note(events,
                "recipe: the coarsest level starts with boxes of %d pixels, to learn the largest class",
                recipe->initial_box_size);
    int side = CP_MAX(recipe->crop.width, recipe->crop.height);
    if (recipe->scale * classes->longest > side &&
        recipe->scale * fmax(statistics->width, statistics->height) > side)
        cd_warning(
            events,
            "recipe: objects of the class \"%s\" are up to %.0f pixels long at that scale, and crops of %d "
            "never show those whole; train that class apart with --classes, or enlarge the crop in a config",
            cp_dataset_class_name(dataset, classes->longest_label), recipe->scale * classes->longest, side);
    if (recipe->oversample_thr > 0)
        cd_note(events,
                "recipe: images are repeated if they have a class that under %.0f%% of the images have",
                100 * recipe->oversample_thr);
}

static void note_time(const cd_recipe *recipe, cd_events *events)
{
    if (recipe->chosen_model)
        cd_note(events, "recipe: %s suits this time on this device; --model names another",
                recipe->chosen_model);
    if (recipe->hurried)
        cd_note(events,
                "recipe: a step takes fewer pixels than a longer run's, in batches of %d, so that roughly "
                "%.0f steps fit",
                recipe->batch_size, recipe->expected_steps);
}

void cd_note_recipe(const cd_recipe *recipe, const cp_dataset *dataset, cd_events *events)
{
    const cd_dataset_statistics *statistics = &recipe->statistics;
    cd_note(events, "recipe: objects are %.0f to %.0f pixels, typically %.0f%s, so the scale is %g",
            statistics->small, statistics->large, statistics->typical,
            statistics->fitted_side ? " once images are fitted to one size" : "", recipe->scale);
    note_classes(recipe, dataset, events);
    double pixels_per_object = statistics->pixels_per_object * recipe->scale * recipe->scale;
    double objects = fmax(recipe->crop.width * recipe->crop.height / pixels_per_object, 1);
    cd_note(events, "recipe: crops of %dx%d, which hold about %.0f objects, %s", recipe->crop.width,
            recipe->crop.height, objects, describe_turns(recipe));
    cd_note(events, recipe->varies_hue ? "recipe: brightness, contrast and colour are varied a little"
                                       : "recipe: brightness and contrast are varied a little, but not "
                                         "colour, which may tell classes apart");
    note_time(recipe, events);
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
