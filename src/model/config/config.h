/* The trainer's sections of a config. docs/trainer.md describes them. */
#ifndef CD_MODEL_CONFIG_CONFIG_H
#define CD_MODEL_CONFIG_CONFIG_H

#include "loader/data_config.h"
#include "model/config/test_settings.h"
#include "model/runtime/engine.h"

/* A zero stands for what is not given. */
typedef struct {
    int64_t steps; /* takes the place of epochs */
    int epochs;
    double minutes;
} cd_run_length;

static inline bool cd_length_is_given(cd_run_length length)
{
    return length.steps || length.epochs || length.minutes > 0;
}

typedef struct {
    bool sgd; /* or else AdamW */
    double rate, decay, beta1, beta2, max_norm;
    int base_batch_size; /* that the rate is meant for; 0 for any */
    bool rate_is_default;
} cd_optimizer_config;

enum { CD_MOST_RATE_DROPS = 16 };

typedef struct {
    cd_run_length length;
    int batch_size;   /* 0 if absent */
    int val_interval; /* in epochs; 0 if absent */
    int kept_checkpoints;
    double warm_up, cosine_from, freeze_from; /* as fractions of the run */
    double final_ratio;                       /* the last learning rate over the full one */
    int64_t warm_up_steps;                    /* in place of that fraction; 0 if absent */
    double warm_up_ratio;                     /* the first learning rate of those, over the full one */
    double drops[CD_MOST_RATE_DROPS];         /* MMEngine's milestones, as fractions of the run */
    int drop_count;
    double drop_factor;
    bool ema, calibrates;
    double ema_momentum; /* 0 if absent */
} cd_schedule_config;

typedef struct {
    const char *name;
    cJSON *tree;

    /* Parts of the tree, or NULL if absent. */
    const cJSON *pipeline, *stage2_pipeline, *val_pipeline, *classes, *test, *model;
    const cJSON *anchor_assigner; /* its members are settings of the model */
    const char *assigner_type;

    int stage2_epochs, class_count, mask_stride, initial_box_size; /* 0 if absent */
    int top_k;
    cd_mask_loss mask_loss;
    cp_data_config data;
    cd_optimizer_config optimizer;
    cd_schedule_config schedule;
} cd_config;

/* A NULL path or tree gives the defaults. Delete the config's tree whatever happens. */
cp_status cd_config_read(const char *path, cd_config *config, cp_error *error);
cp_status cd_config_parse(const char *text, const char *name, cd_config *config, cp_error *error);
cp_status cd_config_copy(const cJSON *tree, const char *name, cd_config *config, cp_error *error);

/* Sets `*failed` if memory runs out. */
uint64_t cd_config_hash(const cd_config *config, bool *failed);

/* Gives a JSON list of the file's names. Delete it whatever happens. */
cp_status cd_read_class_file(const char *path, cJSON **names, cp_error *error);

#endif
