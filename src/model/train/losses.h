/* A step's list of losses, over micro-batches and ranks, and as the caller and the log get it. */
#ifndef CD_MODEL_TRAIN_LOSSES_H
#define CD_MODEL_TRAIN_LOSSES_H

#include "base/buffer.h"
#include "cocodet.h"
#include "model/runtime/backend.h"

/* Adds a micro-batch's losses, weighted by its share of the batch, and its counts. */
void cd_add_losses(cd_losses *total, const cd_losses *part, double share);

/* Sums the losses and the counts over the ranks. */
void cd_all_reduce_losses(const cd_ranks *world, cd_losses *losses);

/* Fills in the losses, the counts and the gradient norm. The step then points into `graph` and `losses`. */
void cd_report_losses(cd_step *step, const cd_graph *graph, const cd_losses *losses);

/* Appends the members of a line of the step log. */
void cd_put_losses(cp_buffer *line, const cd_step *step);

#endif
