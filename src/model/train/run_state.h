/* How far a run has come: what its resume file holds besides tensors and the loader's position. */
#ifndef CD_MODEL_TRAIN_RUN_STATE_H
#define CD_MODEL_TRAIN_RUN_STATE_H

#include "model/train/loss_scale.h"
#include "model/train/schedule.h"
#include "model/train/self_check.h"

/* Below any AP, which is -1 where there is nothing to find. */
enum { CD_NO_SCORE = -2 };

typedef struct {
    int64_t step;   /* the number taken */
    int batch_size; /* of each rank */
    int ranks;
    uint64_t seed;
    cd_schedule schedule;
    cd_loss_scale loss_scale;
    cd_recent_losses recent;
    double best_score;
    bool validation_due; /* this step is a milestone, and has not been validated yet */
    double seconds;      /* spent when it was last saved; only a timed run's resume file holds it */
} cd_run_state;

#endif
