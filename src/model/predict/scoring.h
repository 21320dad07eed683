/* Scores a predictor against the labels, one image at a time. */
#ifndef CD_MODEL_PREDICT_SCORING_H
#define CD_MODEL_PREDICT_SCORING_H

#include "model/predict/predictor.h"

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const cp_truth *truth;                /* of the predictor's dataset */
    cp_threshold_source threshold_source; /* if not searched for, the predictor's object_threshold */

    cp_evaluator evaluator; /* with the verdicts on each image's objects */
    cp_scores scores;
    size_t images;
} cd_evaluation;

/* Runs it over all images. Every rank gets the same scores. Free the evaluation whatever happens. */
cp_status cd_predictor_score(cd_predictor *predictor, cd_engine *engine, const cd_writer *writers,
                             size_t writer_count, cd_evaluation *evaluation, cp_error *error);
void cd_evaluation_free(cd_evaluation *evaluation);

/* It points into the evaluation. */
cd_scores cd_scores_of(const cd_evaluation *evaluation);

/* Scores it and emits CD_EVENT_SCORES. Objects are counted at the predictor's object_threshold if that was
 * given or is the weights' own, and otherwise at the best F1. */
cp_status cd_predictor_report_scores(cd_predictor *predictor, cd_engine *engine, const cd_writer *writers,
                                     size_t writer_count, const cp_truth *truth, bool threshold_given,
                                     cp_error *error);

/* An allowance for scoring. */
size_t cd_scoring_bytes(const cd_predictor *predictor, const cp_truth *truth);

/* Makes the truth of the predictor's dataset follow the model's classes. Instances of other classes are
 * refused or, if training left categories out on purpose, not scored. */
cp_status cd_fit_truth_to_classes(const cd_predictor *predictor, cp_truth *truth, cp_error *error);

#endif
