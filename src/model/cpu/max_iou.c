#include "model/cpu/max_iou.h"

typedef struct {
    const cd_anchor_assignment *all;
    int instance;
    float box[4];
    float best_iou;
    bool matched;
} visitor;

typedef void visit_fn(visitor *v, float iou, cd_claim *claim);

static visitor visitor_of(const cd_anchor_assignment *assignment, int instance)
{
    visitor v = {.all = assignment, .instance = instance};
    cd_box_for_anchors(assignment->batch, instance, assignment->rotated, v.box);
    return v;
}

static cp_rect usable_cells(const cd_anchor_assignment *all, int level, int shape)
{
    return cd_usable_cells(all->settings, all->pyramid, level, all->anchors->sides[shape], all->batch,
                           all->image);
}

/* Visits the anchors whose IoU with the instance is at least `least`. */
static inline void visit_anchors(visitor *v, float least, visit_fn *visit)
{
    const cd_pyramid *pyramid = v->all->pyramid;
    const cd_anchors *anchors = v->all->anchors;
    for (int level = 0; level < pyramid->levels; level++) {
        int stride = pyramid->strides[level];
        for (int shape = 0; shape < anchors->shapes; shape++) {
            cp_rect near = cd_cells_near(v->box, anchors->sides[shape], stride, least,
                                         usable_cells(v->all, level, shape));
            for (int row = near.y1; row < near.y2; row++) {
                for (int column = near.x1; column < near.x2; column++) {
                    float iou = cd_anchor_iou(v->box, anchors->sides[shape], stride, column, row);
                    ptrdiff_t cell = pyramid->first_cells[level] + row * pyramid->widths[level] + column;
                    if (iou >= least && iou > 0)
                        visit(v, iou, v->all->claims + cell * anchors->shapes + shape);
                }
            }
        }
    }
}

static float best_central_iou(const visitor *v)
{
    const cd_pyramid *pyramid = v->all->pyramid;
    float best = 0;
    for (int level = 0; level < pyramid->levels; level++) {
        for (int shape = 0; shape < v->all->anchors->shapes; shape++) {
            const float *sides = v->all->anchors->sides[shape];
            best = fmaxf(best, cd_central_iou(v->box, sides, pyramid->strides[level],
                                              usable_cells(v->all, level, shape)));
        }
    }
    return best;
}

static void claim_by_iou(visitor *v, float iou, cd_claim *claim)
{
    v->best_iou = CP_MAX(v->best_iou, iou);
    *claim = CP_MAX(*claim, cd_claim_by_iou(iou, v->instance));
}

static void claim_as_best(visitor *v, float iou, cd_claim *claim)
{
    (void)iou;
    *claim = CP_MAX(*claim, cd_low_quality_claim(v->instance));
}

static void note_if_own(visitor *v, float iou, cd_claim *claim)
{
    (void)iou;
    v->matched |= cd_instance_of_claim(*claim, v->all->settings) == v->instance;
}

int cd_assign_anchors(const cd_anchor_assignment *assignment)
{
    const cd_max_iou_settings *settings = assignment->settings;
    size_t anchors = (size_t)cd_pyramid_cells(assignment->pyramid) * (size_t)assignment->anchors->shapes;
    memset(assignment->claims, 0, anchors * sizeof(cd_claim));
    int first = assignment->batch->offsets[assignment->image];
    int end = assignment->batch->offsets[assignment->image + 1];
    for (int instance = first; instance < end; instance++) {
        visitor v = visitor_of(assignment, instance);
        visit_anchors(&v, fminf(best_central_iou(&v), settings->negative_iou), claim_by_iou);
        if (settings->matches_low_quality && v.best_iou >= settings->least_iou)
            visit_anchors(&v, v.best_iou, claim_as_best);
    }
    int unmatched = 0;
    for (int instance = first; instance < end; instance++) {
        visitor v = visitor_of(assignment, instance);
        visit_anchors(&v, fminf(best_central_iou(&v), settings->positive_iou), note_if_own);
        unmatched += !v.matched;
    }
    return unmatched;
}
