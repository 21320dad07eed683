/* The trainer's sections of a config. */
#ifndef CD_MODEL_CONFIG_CONFIG_H
#define CD_MODEL_CONFIG_CONFIG_H

#include "loader/data_config.h"
#include "model/config/optimizer_config.h"
#include "model/config/schedule_config.h"
#include "model/config/test_settings.h"
#include "model/runtime/engine.h"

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

/* Those at its top level. */
extern const cp_arg cd_config_keys[];

/* A NULL path or tree gives the defaults. Delete the config's tree whatever happens. */
cp_status cd_config_read(const char *path, cd_config *config, cp_error *error);
cp_status cd_config_parse(const char *text, const char *name, cd_config *config, cp_error *error);
cp_status cd_config_copy(const cJSON *tree, const char *name, cd_config *config, cp_error *error);

/* Sets `*failed` if memory runs out. */
uint64_t cd_config_hash(const cd_config *config, bool *failed);

/* Gives a JSON list of the file's names. Delete it whatever happens. */
cp_status cd_read_class_file(const char *path, cJSON **names, cp_error *error);

#endif
