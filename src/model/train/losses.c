#include "model/train/losses.h"

#include <string.h>

#include "base/json_write.h"

void cd_add_losses(cd_losses *total, const cd_losses *part, double share)
{
    for (int i = 0; i < CD_MAX_LOSSES; i++)
        total->values[i] += share * part->values[i];
    total->positives += part->positives;
    total->unmatched += part->unmatched;
}

void cd_all_reduce_losses(const cd_ranks *world, cd_losses *losses)
{
    enum { POSITIVES = CD_MAX_LOSSES, UNMATCHED, INSTANCES };
    double sums[] = {
        [POSITIVES] = losses->positives, [UNMATCHED] = losses->unmatched, [INSTANCES] = losses->instances};
    memcpy(sums, losses->values, sizeof losses->values);
    cd_all_reduce_sum(world, sums, CP_COUNT(sums));
    memcpy(losses->values, sums, sizeof losses->values);
    losses->positives = (int)sums[POSITIVES];
    losses->unmatched = (int)sums[UNMATCHED];
    losses->instances = (int)sums[INSTANCES];
}

/* Summed over a cascade's stages, whose losses have names such as "s0.loss_cls". */
static double loss_named(const cd_step *step, const char *name)
{
    double sum = 0;
    for (size_t i = 0; i < step->loss_count; i++) {
        const char *dot = strchr(step->loss_names[i], '.');
        if (strcmp(dot ? dot + 1 : step->loss_names[i], name) == 0)
            sum += step->losses[i];
    }
    return sum;
}

void cd_report_losses(cd_step *step, const cd_graph *graph, const cd_losses *losses)
{
    step->loss = cd_total_loss(losses);
    step->loss_names = graph->loss_names;
    step->losses = losses->values;
    step->loss_count = (size_t)graph->loss_count;
    step->loss_cls = loss_named(step, "loss_cls");
    step->loss_bbox = loss_named(step, "loss_bbox");
    step->loss_mask = loss_named(step, "loss_mask");
    step->grad_norm = losses->gradient_norm;
    step->positives = losses->positives;
    step->unmatched = losses->unmatched;
}

void cd_put_losses(cp_buffer *line, const cd_step *step)
{
    cp_put_float(line, "loss", (float)step->loss);
    for (size_t i = 0; i < step->loss_count; i++)
        cp_put_float(line, step->loss_names[i], (float)step->losses[i]);
}
