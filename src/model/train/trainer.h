/* A training run, and the parts that set it up and carry it out. */
#ifndef CD_MODEL_TRAIN_TRAINER_H
#define CD_MODEL_TRAIN_TRAINER_H

#include "model/predict/predictor.h"
#include "model/report/sample_images.h"
#include "model/runtime/device_choice.h"
#include "model/runtime/threads.h"
#include "model/train/calibration.h"
#include "model/train/memory_plan.h"
#include "model/train/run_record.h"
#include "model/train/self_check.h"
#include "model/weights/checkpoint.h"

enum { CD_STAGES = 2 };

#define CD_STEP_LOG "log.jsonl"
#define CD_SCORE_LOG "val.jsonl"
#define CD_MEMORY_LOG "memory.jsonl"
#define CD_RECIPE_FILE "recipe.json"
#define CD_RESUME_FILE "resume.safetensors"
#define CD_LAST_FILE "last.safetensors"
#define CD_BEST_FILE "best.safetensors"
#define CD_REPORT_FILE "report.html"

/* What a resumed run takes over. */
typedef struct {
    int64_t step, steps;
    int64_t stage1_steps; /* CD_NONE until it is settled, if an older resume file does not have it */
    double rate, best_score;
    int batch_size, ranks; /* of each rank */
    uint64_t seed;
    double loss_scale;   /* for float16; 0 until that has been used */
    int64_t scaled_step; /* when the scale last changed */
    cd_recent_losses recent;
    bool validation_due; /* this step is a milestone, and its checkpoint was saved before it was validated */

    double minutes;         /* 0 unless the run is timed */
    int64_t most_steps;     /* 0 for no limit */
    double earlier_seconds; /* before this process */
} cd_run_state;

/* Times are those of cp_seconds. */
typedef struct {
    double start, last_milestone;
    double step_seconds, milestone_seconds; /* 0 until measured */
    int steps;                              /* that the mean is of */
} cd_pace;

struct cd_trainer {
    cd_train_options options;
    cd_events events;
    cd_config given;       /* as --config has it */
    cd_config config;      /* in effect */
    cp_buffer recipe;      /* its text, if we chose it or a part of it */
    cJSON *listed_classes; /* of the class file */
    cd_run_record record;
    int usual_batch_size; /* 0 unless the batch is as large as fits */
    bool warned_of_unmatched;
    cd_metadata metadata;
    cd_run_state state;
    cd_pace pace;
    cd_ranks world;
    cd_affinity affinity;  /* the caller's */
    bool ran, out_of_step; /* with the other ranks, which may be waiting for this one */

    cp_safetensors start; /* the file to resume or to load from, if its path is set */
    cd_metadata start_metadata;
    bool resuming;
    cp_path resume_path;
    cJSON *saved_tree; /* NULL unless the resume file has a record */
    cd_run_record saved;

    cp_dataset *dataset;
    int *class_of_label;
    cp_pipeline *pipelines[CD_STAGES];
    cp_loader *loaders[CD_STAGES];
    int64_t steps_per_epoch;
    const cp_batch *ahead; /* the next step's batch, if it is on its way to a GPU */
    cp_buffer position;    /* the loader's state before it gave that batch */

    cp_dataset *val_dataset;
    cp_truth truth;
    cd_predictor validator;
    cd_sample_images sample_images;
    cd_sample_tiles sample;
    cd_calibration calibration;

    cd_graph graph;
    cd_shape largest;                      /* of this rank's batches */
    cd_device_choice first_choice, choice; /* before and after the ladder */
    size_t host_room;
    cd_ladder ladder;
    bool fits;
    int32_t *micro_offsets;
    cd_engine engine;
    cd_memory_plan plan;
    size_t peak_device_bytes; /* after the run; 0 if unknown */
    int lock;                 /* on the work folder */
    FILE *log;
    size_t logged_bytes; /* in the memory log's last line */
    cp_buffer line;
};

/* trainer_data.c: the classes, the pipelines and their loaders, and the checks on them. */
cp_status cd_open_training_set(cd_trainer *trainer, cp_error *error);
cp_status cd_choose_classes(cd_trainer *trainer, cp_error *error);
cp_status cd_open_pipelines(cd_trainer *trainer, cp_error *error);
cp_status cd_open_loaders(cd_trainer *trainer, size_t cache_bytes, cp_error *error); /* anew each time */
cp_status cd_inspect_samples(cd_trainer *trainer, cp_error *error); /* also makes the test pipeline */

size_t cd_epoch_share(const cd_trainer *trainer); /* this rank's samples in the longest epoch */

/* ladder.c. A choice leaves the engine planned, on the first rung if none fits. */
void cd_list_rungs(cd_trainer *trainer);
cp_status cd_weigh_rung(const cd_trainer *trainer, int number, cd_need *need, cp_error *error);
cp_status cd_largest_batch(const cd_trainer *trainer, int *batch, cp_error *error); /* 0 if none fits */
cp_status cd_choose_rung(cd_trainer *trainer, cp_error *error);
void cd_add_up_plan(cd_trainer *trainer);
cp_status cd_require_fit(const cd_trainer *trainer, cp_error *error);
cp_status cd_open_engine(cd_trainer *trainer, cp_error *error); /* goes lower if the memory is gone */

static inline const cd_rung *cd_taken_rung(const cd_trainer *trainer)
{
    return &trainer->ladder.rungs[trainer->ladder.taken];
}

/* accumulate.c: a step whose gradients come from several micro-batches or ranks. It waits for the device. */
cp_status cd_accumulate_step(cd_trainer *trainer, const cp_batch *batch, const cd_loss_options *options,
                             const cd_update *update, cd_losses *losses, cp_error *error);

/* schedule.c */
void cd_plan_schedule(cd_trainer *trainer);
double cd_seconds_spent(const cd_trainer *trainer);
void cd_keep_pace(cd_trainer *trainer, double step_seconds); /* after each step */
bool cd_at_milestone(const cd_trainer *trainer);             /* where the run validates and saves */

/* report.c. It fails only if the device does, and warns of the rest. */
cp_status cd_write_report(cd_trainer *trainer, cp_error *error);

/* trainer_step.c */
cp_status cd_take_step(cd_trainer *trainer, cp_error *error);
bool cd_freezes_norms(const cd_trainer *trainer);
void cd_pin_current_loader(cd_trainer *trainer);
void cd_report_counts(cd_trainer *trainer, const cp_loader *loader);

/* run_config.c. The recipe is taken only where it is needed, and again once the largest batch is known. */
cp_status cd_read_run_config(cd_trainer *trainer, cp_error *error);
cp_status cd_take_recipe(cd_trainer *trainer, bool announce, cp_error *error);
uint64_t cd_hash_config(const cJSON *tree, bool *failed);

/* resume.c. Finding the file also fills in the options that it was saved with. */
cp_status cd_find_resume_file(cd_trainer *trainer, cp_error *error);
cp_status cd_restore(cd_trainer *trainer, cp_error *error);
cp_status cd_save_resume_file(cd_trainer *trainer, cp_error *error);

/* work_dir.c. Saving sections frees their metadata. */
cp_path cd_work_path(const cd_trainer *trainer, const char *name);
cp_status cd_work_dir_open(cd_trainer *trainer, cp_error *error);
void cd_work_dir_close(cd_trainer *trainer);
cp_status cd_save_sections(cd_trainer *trainer, const char *name, const cd_section *sections, size_t count,
                           cp_buffer *header, cp_error *error);
cp_status cd_save_weights(cd_trainer *trainer, const char *name, cp_error *error);
cp_status cd_save_numbered(cd_trainer *trainer, cp_error *error);
cp_status cd_log_step(cd_trainer *trainer, const cd_step *step, cp_error *error);
cp_status cd_log_scores(cd_trainer *trainer, const cd_scores *scores, cp_error *error);

cp_status cd_log_memory(cd_trainer *trainer, bool even_if_steady, cp_error *error);

/* The loader of the next step. */
static inline cp_loader *cd_current_loader(const cd_trainer *trainer)
{
    return trainer->loaders[trainer->loaders[1] && trainer->state.step >= trainer->state.stage1_steps];
}

#endif
