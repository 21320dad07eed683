/* From what each step declares to the most that any sample can take. */
#include "image/decoder.h"
#include "transforms/pipeline.h"

typedef struct {
    const cp_pipeline *pipeline;
    const cp_step *until;
    cp_bounds partners[CP_MOST_MIXES]; /* for each mixing step, over all images */
} survey;

static void bound_steps(const survey *s, const cp_step *first, const cp_step *end, cp_bounds *bounds);

static void bound_step(const survey *s, const cp_step *step, bool forced, cp_bounds *bounds);

static void bound_choice(const survey *s, const cp_step *step, cp_bounds *bounds)
{
    const cp_bounds before = *bounds;
    for (const cp_step *child = step + 1; child < cp_step_end(step); child = cp_step_end(child)) {
        cp_bounds branch = before;
        bound_step(s, child, step->op->nesting == CP_NESTS_ONE_SURELY, &branch);
        if (child == step + 1 || cp_step_holds(child, s->until))
            *bounds = branch;
        else
            cp_bounds_include(bounds, &branch);
        if (cp_step_holds(child, s->until))
            return;
    }
}

static void bound_step(const survey *s, const cp_step *step, bool forced, cp_bounds *bounds)
{
    const cp_op *op = step->op;
    if (step == s->until)
        return;
    const cp_bounds before = *bounds;
    bounds->room.nodes = cp_size_add(bounds->room.nodes, op->apply != NULL);
    if (op->bound)
        op->bound(step, bounds);
    if (op->bound_mix)
        op->bound_mix(step, bounds, &s->partners[step->mix]);
    cp_bounds_settle(bounds);
    if (op->nesting != CP_NESTS_ALL)
        bound_choice(s, step, bounds);
    else
        bound_steps(s, step + 1, cp_step_end(step), bounds);
    if (step->chance < 1 && !forced && !cp_step_holds(step, s->until))
        cp_bounds_include(bounds, &before);
}

static void bound_steps(const survey *s, const cp_step *first, const cp_step *end, cp_bounds *bounds)
{
    for (const cp_step *step = first; step < end && !(s->until && step >= s->until); step = cp_step_end(step))
        bound_step(s, step, false, bounds);
}

static cp_bounds bounds_of(const survey *s, const cp_dataset *dataset, size_t usable)
{
    const cp_pipeline *pipeline = s->pipeline;
    cp_bounds bounds =
        cp_image_bounds(dataset, &dataset->images[dataset->usable[usable]], pipeline->with_masks);
    if (pipeline->step_count)
        bound_steps(s, pipeline->steps, pipeline->steps + pipeline->step_count, &bounds);
    return bounds;
}

static void bound_partners(survey *s, const cp_dataset *dataset)
{
    for (size_t i = 0; i < s->pipeline->step_count; i++) {
        const cp_step *step = &s->pipeline->steps[i];
        s->until = step->partner_stop;
        for (size_t usable = 0; step->op->bound_mix && usable < dataset->usable_count; usable++) {
            cp_bounds bounds = bounds_of(s, dataset, usable);
            step->op->bound_partner(step, &bounds);
            cp_bounds_settle(&bounds);
            if (usable)
                cp_bounds_include(&s->partners[step->mix], &bounds);
            else
                s->partners[step->mix] = bounds;
        }
    }
    s->until = NULL;
}

static size_t picture_bytes(cp_size size, int margin)
{
    return 3 * (size_t)(size.width + margin) * (size_t)(size.height + margin) + 4 * CP_ROW_SLACK;
}

/* Every step's pictures may be in use at once, since a partner's steps come before its own. */
static void add_scratch(const cp_pipeline *pipeline, const cp_bounds *all, cp_size source, int source_span,
                        cp_worst_case *worst)
{
    cp_size drawn = all->largest_drawn, target = cp_size_larger(all->most, all->largest_picture);
    int side = CP_MAX(drawn.width, drawn.height), turned = CP_MAX(side, source_span);
    worst->target = target;
    worst->covers = pipeline->covers;
    worst->widest = cp_size_larger(target, source);
    worst->raster_words =
        pipeline->turns ? 2 * cp_raster_words(turned, turned) : cp_raster_words(drawn.width, drawn.height);
    worst->picture_bytes = (size_t)pipeline->pictures * picture_bytes(target, CP_MOST_BLUR) +
                           (pipeline->turns ? picture_bytes(source, 0) : 0);
}

cp_status cp_pipeline_worst_case(const cp_pipeline *pipeline, const cp_dataset *dataset, int mask_stride,
                                 cp_scale_fn on_image, void *user, cp_worst_case *worst, cp_error *error)
{
    survey s = {.pipeline = pipeline};
    bound_partners(&s, dataset);
    *worst = (cp_worst_case){0};
    cp_bounds all = {0};
    cp_size source = {0, 0};
    int source_span = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        cp_bounds bounds = bounds_of(&s, dataset, i);
        cp_bounds_include(&all, &bounds);
        source = cp_size_larger(source, (cp_size){image->info.width, image->info.height});
        if (pipeline->turns)
            source_span = CP_MAX(source_span, (int)cp_image_bounds(dataset, image, false).spans.longest);
        worst->packed_bytes = CP_MAX(worst->packed_bytes, cp_bounds_packed_bytes(&bounds, mask_stride));
        worst->decoder_bytes = CP_MAX(worst->decoder_bytes, cp_decoder_bytes(&image->info));
        if (on_image)
            on_image(user, image, bounds.min_scale);
    }
    worst->size = all.most;
    worst->room = all.room;
    worst->instances = all.max_instances;
    add_scratch(pipeline, &all, source, source_span, worst);
    if (CP_MAX(worst->widest.width, worst->widest.height) > CP_MAX_SIDE)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "the pipeline can make samples over %d pixels a side; resize to less", CP_MAX_SIDE);
    if (all.room.layers > UINT16_MAX || all.room.nodes > 1 << 20 || all.room.instances > 1 << 28)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "the pipeline can put over %d images or reflections into a sample; mix less, or shrink less "
            "under a reflecting border",
            UINT16_MAX);
    return CP_OK;
}
