/* A rough estimate of a step's time, from the network's multiplications and the kind of device. It measures
 * nothing, so that one command on one kind of machine always gets one recipe. */
#ifndef CD_MODEL_TRAIN_STEP_TIME_H
#define CD_MODEL_TRAIN_STEP_TIME_H

#include "model/config/recipe.h"
#include "model/runtime/device_choice.h"

/* That of the slowest rank. Every rank must call it. */
cd_step_time cd_estimate_step_time(const cd_graph *graph, const cd_device_choice *device, int threads,
                                   const cd_ranks *world);

#endif
