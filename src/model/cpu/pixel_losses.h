/* Losses on the channels of one pixel of a map. Each returns its value, and writes its gradient times `scale`
 * into the call's gradient of that input. */
#ifndef CD_MODEL_CPU_PIXEL_LOSSES_H
#define CD_MODEL_CPU_PIXEL_LOSSES_H

#include "model/cpu/device.h"

typedef struct {
    int input, image, pixel;
} cd_pixel_of_input;

double cd_softmax_loss(const cd_call *call, cd_pixel_of_input at, int label, float scale);
double cd_sigmoid_loss(const cd_call *call, cd_pixel_of_input at, int channel, bool target, float scale);

/* Smooth L1, on `count` channels from the first. */
double cd_deltas_loss(const cd_call *call, cd_pixel_of_input at, int first, const float *targets, int count,
                      float beta, float scale);

/* Zeroes the gradient of each input that has one. */
void cd_clear_input_gradients(const cd_call *call);

/* The sum of a count over the ranks, but at least 1. */
double cd_normalizer_of(const cd_device *device, double count);

#endif
