/* Whether a run's weights predict as well as its losses say that they should. */
#ifndef CD_MODEL_TRAIN_SELF_CHECK_H
#define CD_MODEL_TRAIN_SELF_CHECK_H

#include "model/families/families.h"
#include "model/runtime/events.h"

/* Means over about the last fifty steps. Start from zeros. */
typedef struct {
    double loss_cls, loss_bbox;  /* a graph's first two losses: those of its dense head, or of its RPN */
    double instances, unmatched; /* in a step */
    int steps;
} cd_recent_losses;

void cd_add_recent_losses(cd_recent_losses *recent, const cd_step *step, int instances);

/* Warns, and returns true, if many instances have been getting no positive, and so teach nothing. */
bool cd_warn_of_unmatched(const cd_family *family, const cd_recent_losses *recent, cd_events *events);

/* A rough and cautious estimate of the box AP on the training images; 0 without any steps. */
double cd_implied_box_ap(const cd_family *family, const cd_recent_losses *recent);

static inline bool cd_has_learnt(const cd_family *family, const cd_recent_losses *recent)
{
    return cd_implied_box_ap(family, recent) >= 0.1;
}

/* Reports the outcome, with a remedy if it is bad. A negative `box_ap` stands for nothing to score. */
cd_self_check cd_judge_run(const cd_family *family, const cd_recent_losses *recent, double box_ap,
                           int64_t steps, cd_events *events);

#endif
