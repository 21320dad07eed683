#include "model/train/self_check.h"

enum { RECENT_STEPS = 50, FEWEST_UNMATCHED = 100 /* in all those steps */ };
#define MANY_UNMATCHED 0.2 /* as a share of the instances */
#define FAR_BELOW 0.7      /* as a share of the implied AP */
#define USELESS_BOX_AP 0.1

void cd_add_recent_losses(cd_recent_losses *recent, const cd_step *step, int instances)
{
    if (!instances) /* the losses of an empty batch say nothing about finding objects */
        return;
    recent->steps = CP_MIN(recent->steps + 1, RECENT_STEPS);
    recent->loss_cls += (step->losses[0] - recent->loss_cls) / recent->steps;
    recent->loss_bbox += (step->losses[1] - recent->loss_bbox) / recent->steps;
    recent->instances += (instances - recent->instances) / recent->steps;
    recent->unmatched += (step->unmatched - recent->unmatched) / recent->steps;
}

bool cd_warn_of_unmatched(const cd_family *family, const cd_recent_losses *recent, cd_events *events)
{
    if (recent->unmatched * recent->steps < FEWEST_UNMATCHED ||
        recent->unmatched < MANY_UNMATCHED * recent->instances)
        return false;
    const char *remedy = family->has_proposals ? "No anchor overlaps them enough; lower model.scales for "
                                                 "small objects, or widen model.ratios for "
                                                 "thin ones"
                                               : "The network has one prior for every 8x8 pixels, so objects "
                                                 "that are smaller or closer than that "
                                                 "need enlarging, with a Resize in the pipeline";
    cd_warning(events,
               "%.0f%% of the instances in recent steps got no positive, so they are not being learnt. %s",
               100 * recent->unmatched / recent->instances, remedy);
    return true;
}

double cd_implied_box_ap(const cd_family *family, const cd_recent_losses *recent)
{
    return recent->steps ? family->implied_box_ap(recent->loss_cls, recent->loss_bbox) : 0;
}

cd_self_check cd_judge_run(const cd_family *family, const cd_recent_losses *recent, double box_ap,
                           int64_t steps, cd_events *events)
{
    cd_self_check check = {
        .outcome = "passed", .box_ap = box_ap, .implied_box_ap = cd_implied_box_ap(family, recent)};
    if (box_ap < 0) {
        check.outcome = "skipped";
        cd_note(events, "self-check: skipped, since no tile of the training images shows a whole object; a "
                        "larger test.tile_size would");
    } else if (cd_has_learnt(family, recent) && box_ap < FAR_BELOW * check.implied_box_ap) {
        check.outcome = "failed";
        cd_warning(
            events,
            "self-check: the weights reach a box AP of only %.2f on training images, where the losses "
            "imply about %.2f, so prediction shows them images unlike those of training. See that "
            "val_pipeline gives objects their size in training, set test.tile_size to the crop's side, "
            "or train on larger crops with a schedule.freeze_norms_from of 0.25",
            box_ap, check.implied_box_ap);
    } else if (box_ap < USELESS_BOX_AP) {
        check.outcome = "undertrained";
        cd_note(events,
                "self-check: the weights reach a box AP of only %.2f on training images, and the losses are "
                "still high, so the run was too short to learn. Continue it with --resume --steps %lld, or "
                "start from trained weights with --load-from",
                box_ap, (long long)CP_MAX(4 * steps, 1000));
    } else {
        cd_note(events, "self-check: passed, with a box AP of %.2f on training images", box_ap);
    }
    return check;
}
