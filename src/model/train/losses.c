#include "model/train/losses.h"

#include "base/json_write.h"

double cd_total_loss(const cd_losses *losses)
{
    return losses->loss_cls + losses->loss_bbox + losses->loss_mask;
}

void cd_add_losses(cd_losses *total, const cd_losses *part, double share)
{
    total->loss_cls += share * part->loss_cls;
    total->loss_bbox += share * part->loss_bbox;
    total->loss_mask += share * part->loss_mask;
    total->positives += part->positives;
    total->unmatched += part->unmatched;
}

void cd_all_reduce_losses(const cd_ranks *world, cd_losses *losses)
{
    enum { CLASSES, BOXES, MASKS, POSITIVES, UNMATCHED };
    double sums[] = {
        [CLASSES] = losses->loss_cls,    [BOXES] = losses->loss_bbox,     [MASKS] = losses->loss_mask,
        [POSITIVES] = losses->positives, [UNMATCHED] = losses->unmatched,
    };
    cd_all_reduce_sum(world, sums, CP_COUNT(sums));
    losses->loss_cls = sums[CLASSES];
    losses->loss_bbox = sums[BOXES];
    losses->loss_mask = sums[MASKS];
    losses->positives = (int)sums[POSITIVES];
    losses->unmatched = (int)sums[UNMATCHED];
}

void cd_report_losses(cd_step *step, const cd_losses *losses)
{
    step->loss_cls = losses->loss_cls;
    step->loss_bbox = losses->loss_bbox;
    step->loss_mask = losses->loss_mask;
    step->grad_norm = losses->gradient_norm;
    step->positives = losses->positives;
    step->unmatched = losses->unmatched;
}

void cd_put_losses(cp_buffer *line, const cd_step *step)
{
    cp_put_float(line, "loss_cls", (float)step->loss_cls);
    cp_put_float(line, "loss_bbox", (float)step->loss_bbox);
    cp_put_float(line, "loss_mask", (float)step->loss_mask);
}

const cd_curve cd_loss_curves[] = {
    {.name = "class", .key = "loss_cls"},
    {.name = "box", .key = "loss_bbox"},
    {.name = "mask", .key = "loss_mask"},
    {0},
};
