/* The trainer's sections of a config. docs/trainer.md describes them. */
#ifndef CD_MODEL_CONFIG_CONFIG_H
#define CD_MODEL_CONFIG_CONFIG_H

#include "base/json_tree.h"
#include "base/json_write.h"
#include "loader/data_config.h"
#include "model/runtime/backend.h"

/* Zeros are for the caller to settle. */
typedef struct {
    double score_threshold, iou_threshold, mask_threshold;
    cd_suppression suppression;
    int max_detections, candidates;
    double cap_pixels; /* of the images that max_detections is meant for; 0 if unknown */
    bool crops_masks, centers_masks;
    int tile_size; /* negative for no tiles */
    int tile_overlap;
} cd_test_settings;

typedef struct {
    const char *name;
    cJSON *tree;
    const cJSON *pipeline, *stage2_pipeline, *val_pipeline, *classes,
        *test; /* lists but for the last; NULL if absent */
    int stage2_epochs, class_count, top_k;
    int mask_stride; /* 0 if absent */
    cd_mask_loss mask_loss;
    cp_data_config data;

    bool sgd;
    double rate, decay, beta1, beta2, max_norm;
    int rate_batch; /* that the rate is meant for; 0 for any */

    int64_t steps;
    int epochs, batch_size, val_interval, kept_checkpoints;
    double warm_up, cosine_from, final_ratio, freeze_from, minutes;
    bool ema, calibrates;
    double ema_momentum;
} cd_config;

/* A NULL path gives the defaults. Delete the tree whatever happens. */
cp_status cd_config_read(const char *path, cd_config *config, cp_error *error);
cp_status cd_config_parse(const char *text, const char *name, cd_config *config, cp_error *error);
cp_status cd_config_copy(const cJSON *tree, const char *name, cd_config *config, cp_error *error);

/* Gives a JSON list of the file's names. Delete it whatever happens. */
cp_status cd_read_class_file(const char *path, cJSON **names, cp_error *error);

/* Changes only what `section`, which may be NULL, holds. */
#define CD_DEFAULT_TEST_SETTINGS ((cd_test_settings){0.05, 0.6, 0.5, .suppression = CD_NMS})
cp_status cd_test_settings_read(const cJSON *section, const char *name, cd_test_settings *settings,
                                cp_error *error);
void cd_put_test_settings(cp_buffer *out, const cd_test_settings *settings);

/* Room for every instance of the most crowded image, and for some mistakes. */
int cd_detection_cap_for(size_t most_instances);

double cd_default_ema_momentum(int64_t steps);

/* The learning rate of a step (from 1), as a share of the full one. */
double cd_rate_share(const cd_config *config, int64_t step, int64_t steps);

#endif
