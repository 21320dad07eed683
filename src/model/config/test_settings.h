/* The settings of prediction: the "test" section of a config, which weights also carry. */
#ifndef CD_MODEL_CONFIG_TEST_SETTINGS_H
#define CD_MODEL_CONFIG_TEST_SETTINGS_H

#include "base/json_write.h"
#include "model/ops/nms.h"
#include "transforms/args.h"

/* The side of a tile, unless training had larger samples. */
enum { CD_USUAL_LONGEST_SIDE = 1344 };

/* A zero leaves the choice to the caller. */
typedef struct {
    double score_threshold, iou_threshold, mask_threshold;
    cd_suppression suppression;
    int max_detections, candidates;
    double cap_pixels; /* the image area that max_detections is meant for; 0 if unknown */
    bool crops_masks, centers_masks;
    int tile_size; /* negative for no tiles */
    int tile_overlap;
} cd_test_settings;

extern const cp_arg cd_test_keys[];

/* Changes only the settings that `section` names. It may be NULL. Faults are reported under `name`. */
cp_status cd_test_settings_read(const cJSON *section, const char *name, cd_test_settings *settings,
                                cp_error *error);
void cd_put_test_settings(cp_buffer *out, const cd_test_settings *settings);

/* 1.25 times the largest instance count, rounded up to a multiple of 100. */
int cd_detection_cap_for(size_t most_instances);

/* Twice the crop, and at least 512. A network that was trained on crops has never seen a pixel far from an
 * edge, so its tiles should not be much larger. */
int cd_tile_side_for_crops(int width, int height);

#endif
