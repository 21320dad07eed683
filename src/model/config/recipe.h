/* The settings of a run that has no pipeline, chosen from its dataset by the rules in docs/trainer.md. */
#ifndef CD_MODEL_CONFIG_RECIPE_H
#define CD_MODEL_CONFIG_RECIPE_H

#include "model/config/config.h"
#include "model/config/recipe_sizes.h"
#include "model/families/families.h"
#include "model/runtime/events.h"

/* A step takes about `least` seconds, and the others for each pixel and each positive RoI of its batch. */
typedef struct {
    double least, per_pixel, per_positive;
} cd_step_time;

/* What the dataset is like, and what the options and the config have decided already. */
typedef struct {
    cd_dataset_statistics statistics;
    cd_run_length length;
    double learning_rate; /* as in cd_train_options */
    int batch_size, ranks;
    bool batch_size_is_free; /* nothing has asked for that size */
    int usual_batch_size;    /* with --batch-size auto, the size that the run would otherwise have; else 0 */
    int max_detections;
    const cd_family *family;
    bool keeps_anchors;       /* those of the weights that the run starts from */
    bool keeps_mask_stride;   /* those weights or the config have one, or the set has no masks */
    cd_step_time step_time;   /* in a timed run */
    const char *chosen_model; /* its name, if the time chose it; else NULL */
} cd_recipe_request;

/* The default schedule has at least so many steps, and a timed run's samples shrink to allow them. */
enum { CD_AMPLE_STEPS = 2500 };

/* Of one image. */
typedef struct {
    int positives; /* in a step */
    int training_proposals, test_proposals;
} cd_roi_budget;

typedef struct {
    const cd_family *family;
    cd_dataset_statistics statistics;
    double scale;
    cd_shape crop;
    double anchor_scale;  /* the smallest anchor's side, in strides; 0 to leave the anchors alone */
    bool fine_masks;      /* a mask_stride of 4, for a thin class */
    int initial_box_size; /* 0 unless a class is large */
    bool varies_hue;
    int repeat; /* how often an epoch takes each image */
    bool samples_by_area;
    double oversample_thr; /* 0 unless a class is rare */
    cd_roi_budget rois;    /* zeros unless the family has proposals */

    cd_run_length length;
    double expected_steps;    /* in a timed run; else 0 */
    bool hurried;             /* the time has made the samples or the batch smaller */
    const char *chosen_model; /* as in the request */
    int batch_size;
    int base_batch_size;  /* that of the usual learning rate */
    double learning_rate; /* as in cd_train_options */
    double ema_momentum;  /* 0 if the number of steps is not known yet */

    int max_detections;
    int64_t cap_pixels;
    int tile_side, tile_overlap;
} cd_recipe;

/* A quarter turn would not leave any other crop its shape. */
static inline bool cd_recipe_turns_by_quarters(const cd_recipe *recipe)
{
    return recipe->statistics.any_way_up && recipe->crop.width == recipe->crop.height &&
           !cd_family_is_rotated(recipe->family);
}

cd_recipe cd_choose_recipe(const cp_dataset *dataset, cd_recipe_request asked);
void cd_note_recipe(const cd_recipe *recipe, const cp_dataset *dataset, cd_events *events);

/* These rules also apply to runs that have no recipe. */

/* Enough for a crop or a tile with so many objects, in whole hundreds. */
enum { CD_PROPOSALS_FOR_AN_OBJECT = 4 };
int cd_proposals_for(double objects);

/* The steps that show as many images as `steps` of the usual batch, but at least 100, to warm up and learn.
 */
int64_t cd_steps_of_equal_work(int64_t steps, int usual_batch_size, int batch_size);

/* 30 / steps, so that the EMA spans about the last thirtieth of the run. */
double cd_default_ema_momentum(int64_t steps);

#endif
