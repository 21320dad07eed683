/* All that the trainer does with a step's losses one by one, so that no other part of it names them. */
#ifndef CD_MODEL_TRAIN_LOSSES_H
#define CD_MODEL_TRAIN_LOSSES_H

#include "base/buffer.h"
#include "cocodet.h"
#include "model/report/chart.h"
#include "model/runtime/backend.h"

double cd_total_loss(const cd_losses *losses);

/* Adds a micro-batch's losses, weighted by its share of the batch, and its counts. */
void cd_add_losses(cd_losses *total, const cd_losses *part, double share);

/* Sums the losses and the counts over the ranks. */
void cd_all_reduce_losses(const cd_ranks *world, cd_losses *losses);

/* Copies the losses, the counts and the gradient norm. */
void cd_report_losses(cd_step *step, const cd_losses *losses);

/* Appends the members of a line of the step log. The curves chart them. */
void cd_put_losses(cp_buffer *line, const cd_step *step);
extern const cd_curve cd_loss_curves[];

#endif
