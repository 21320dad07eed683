/* Dynamic loss scaling for float16, as in PyTorch's GradScaler. */
#ifndef CD_MODEL_TRAIN_LOSS_SCALE_H
#define CD_MODEL_TRAIN_LOSS_SCALE_H

#include <stdbool.h>
#include <stdint.h>

/* Start from zeros. */
typedef struct {
    double scale;       /* 0 until it is first used */
    int64_t changed_at; /* the steps that had been taken then */
} cd_loss_scale;

/* The scale for the next step. It doubles after 2000 steps without an overflow. */
float cd_next_loss_scale(cd_loss_scale *scaling, int64_t steps_taken);

/* Halves it after an overflow. False if it is already too small for that to help. */
bool cd_lower_loss_scale(cd_loss_scale *scaling, int64_t steps_taken);

#endif
