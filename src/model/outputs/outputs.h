/* All the files that a prediction is asked for. */
#ifndef CD_MODEL_OUTPUTS_OUTPUTS_H
#define CD_MODEL_OUTPUTS_OUTPUTS_H

#include "model/outputs/folders.h"

typedef struct cd_outputs cd_outputs;

/* The most that they take, for the predictor's dataset. */
size_t cd_outputs_bytes(const cd_predict_options *options, const cd_predictor *predictor);

/* Fills two writers: one for COCO results, and one for all the rest. Finish `*outputs` whatever happens. */
cp_status cd_outputs_open(const cd_predict_options *options, const cd_predictor *predictor,
                          cd_outputs **outputs, cd_writer writers[2], cp_error *error);

/* Publishes the files if `status` is CP_OK, and frees the outputs, which may be NULL. */
cp_status cd_outputs_finish(cd_outputs *outputs, cp_status status, cp_error *error);

#endif
