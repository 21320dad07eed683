#include "model/train/loss_scale.h"

#include <math.h>

enum { FIRST_SCALE = 1 << 16, LARGEST_SCALE = 1 << 24, STEPS_BEFORE_DOUBLING = 2000 };
#define SMALLEST_SCALE 0x1p-10

float cd_next_loss_scale(cd_loss_scale *scaling, int64_t steps_taken)
{
    if (scaling->scale == 0)
        *scaling = (cd_loss_scale){.scale = FIRST_SCALE, .changed_at = steps_taken};
    else if (steps_taken - scaling->changed_at >= STEPS_BEFORE_DOUBLING)
        *scaling =
            (cd_loss_scale){.scale = fmin(2 * scaling->scale, LARGEST_SCALE), .changed_at = steps_taken};
    return (float)scaling->scale;
}

bool cd_lower_loss_scale(cd_loss_scale *scaling, int64_t steps_taken)
{
    if (scaling->scale < SMALLEST_SCALE)
        return false;
    *scaling = (cd_loss_scale){.scale = scaling->scale / 2, .changed_at = steps_taken};
    return true;
}
