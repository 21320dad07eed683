/* The parts of a training run. Only the files that put them together see this: setup.c reads the inputs,
 * setup_plan.c makes the plan, run.c carries it out, and api/trainer.c answers the caller. */
#ifndef CD_MODEL_TRAIN_TRAINER_H
#define CD_MODEL_TRAIN_TRAINER_H

#include "model/report/sample_images.h"
#include "model/runtime/threads.h"
#include "model/train/calibration.h"
#include "model/train/loaders.h"
#include "model/train/memory_plan.h"
#include "model/train/run_config.h"
#include "model/train/validation.h"

struct cd_trainer {
    /* The process */
    cd_train_options options;
    cd_events events;
    cd_ranks world;
    cd_affinity affinity; /* the caller's, to restore */
    double opened_at;     /* by cp_seconds */
    bool ran;

    /* What defines the run, and how far it has come */
    cd_run_config config;
    cd_run_record record;
    cd_saved_run saved;
    cd_start_file start;
    cd_run_state state;

    /* The data */
    cd_training_data data;
    cd_loaders loaders;
    cd_validation validation;
    cd_sample_images sample_images;
    cd_sample_tiles sample_tiles;

    /* The model */
    cd_metadata metadata;
    cd_graph graph;
    cd_planner planner;
    cd_engine engine;
    cd_calibration calibration;

    /* What the caller may ask for */
    size_t peak_device_bytes;
    struct cd_rung_store *rung_store;
};

/* The two halves of opening, in this order. `program_bytes` is cd_program_bytes from before the first. */
cp_status cd_read_inputs(cd_trainer *trainer, cp_error *error);
cp_status cd_plan_run(cd_trainer *trainer, size_t program_bytes, cp_error *error);

/* Parts of the second half. The recipe may be taken again, with another batch size. */
cp_status cd_take_recipe_of_run(cd_trainer *trainer, int usual_batch_size, cd_events *events,
                                cp_error *error);
int cd_detection_cap_of_run(const cd_trainer *trainer);

cp_status cd_carry_out_run(cd_trainer *trainer, cp_error *error);

static inline cd_run_length cd_length_of_options(const cd_train_options *options)
{
    return (cd_run_length){.steps = options->steps, .epochs = options->epochs, .minutes = options->minutes};
}

#endif
