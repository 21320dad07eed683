/* What every loss operation is given in a step, and where it leaves its values. */
#ifndef CD_MODEL_OPS_LOSSES_H
#define CD_MODEL_OPS_LOSSES_H

#include "base/random.h"
#include "model/graph/call.h"

/* MMDetection's mask loss covers the whole image. */
typedef enum { CD_MASK_LOSS_WHOLE, CD_MASK_LOSS_WINDOW } cd_mask_loss;

enum { CD_MAX_TOP_K = 32 };

struct cd_loss_options {
    const int *class_of_label;
    int top_k;     /* the most positives of an instance */
    int max_masks; /* in a batch; 0 for all */
    cp_random random;
    float loss_scale; /* the gradients come out times this; 0 for none */
    bool frozen_norms;
    bool all_reduce; /* the engine sums the gradients over the ranks: for the last micro-batch of a step */
    cd_mask_loss mask_loss;
};

/* What a loss multiplies its gradients by. */
CP_ANYWHERE double cd_gradient_scale(const cd_loss_options *options)
{
    return options->loss_scale > 0 ? options->loss_scale : 1;
}

typedef struct {
    double values[CD_MAX_LOSSES]; /* as the graph names them; the rest are 0 */
    double gradient_norm;         /* before clipping; if it is not finite, the update changed nothing */
    int positives, unmatched;
    int instances; /* of the batch; the trainer counts them */
} cd_losses;

static inline double cd_total_loss(const cd_losses *losses)
{
    double total = 0;
    for (int i = 0; i < CD_MAX_LOSSES; i++)
        total += losses->values[i];
    return total;
}

/* When not all positives get a mask loss, those with the lowest priorities do. `index` numbers the positive's
 * prior within the batch. */
CP_ANYWHERE uint32_t cd_mask_priority(cp_random random, int index)
{
    return (uint32_t)cp_random_fork(random, (uint64_t)index).state;
}

#endif
