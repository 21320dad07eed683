/* Fits the weights that a run saves to the tiles that prediction will show them.
 *
 * On a small crop the coarse levels are a few cells wide, so every cell sees the padding and pools the whole
 * map. A larger image gives them inputs that their running statistics do not describe. Their features can
 * then grow many times over, and a level that had almost no positives finds objects everywhere. Two remedies
 * are tried on the sample tiles, and each is kept only if it raises the AP there: estimating the norms'
 * statistics again on those tiles, and resetting the classifier of a level that no object needs. Both change
 * values alone, so the weights stay the stock model's. Training goes on from the weights as they were. */
#ifndef CD_MODEL_TRAIN_CALIBRATION_H
#define CD_MODEL_TRAIN_CALIBRATION_H

#include "model/train/sample_tiles.h"

typedef struct {
    size_t offset, count; /* in the weights */
    float *trained;       /* a copy on the host, while `changed` */
    bool changed;
} cd_weight_range;

/* Start from zeros, and free it whatever happens. */
typedef struct {
    const cd_graph *graph;
    cd_weight_range statistics;
    cd_weight_range filters[CD_MAX_LEVELS], biases[CD_MAX_LEVELS]; /* of the classifiers */
    float *work;                                                   /* room for any one range */
    double *sums;                                                  /* one for each statistic */
    void *block;
    size_t bytes;

    double trained_ap, box_ap; /* before and after the last calibration */
} cd_calibration;

cp_status cd_calibration_open(cd_calibration *calibration, const cd_graph *graph, cp_error *error);
void cd_calibration_free(cd_calibration *calibration);

/* Changes the engine's best weights. Statistics that training has frozen are kept, since the weights have
 * adapted to them. Call cd_undo_calibration whatever happens. */
cp_status cd_calibrate(cd_calibration *calibration, cd_engine *engine, cd_sample_tiles *sample,
                       bool frozen_norms, cp_error *error);
void cd_undo_calibration(cd_calibration *calibration, const cd_engine *engine);

/* Appends a sentence on what was changed, or nothing. */
void cd_describe_calibration(const cd_calibration *calibration, cp_buffer *text);

#endif
