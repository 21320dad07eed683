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
    if (op->apply && op->needs == CP_NEEDS_INSTANCES)
        cp_bounds_take_instances(bounds);
    if (op->bound)
        op->bound(step, bounds);
    if (op->needs == CP_NEEDS_CROPPED_INSTANCES)
        cp_bounds_take_instances(bounds);
    if (op->bound_mix)
        op->bound_mix(step, bounds, &s->partners[step->mix]);
    cp_bounds_fit_to_size(bounds);
    for (int i = 0; op->nesting != CP_NESTS_ALL && i < step->picks; i++)
        bound_choice(s, step, bounds);
    if (op->nesting == CP_NESTS_ALL)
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
    cp_bounds_take_instances(&bounds);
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
            cp_bounds_fit_to_size(&bounds);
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

/* The largest of each over the images, for maps that do not keep the axes. */
typedef struct {
    cp_size size, whole_size; /* the latter without slides */
    bool has_slide;
    int span; /* of a mask that is drawn before it is turned */
} sources;

static void add_source(sources *most, const cp_dataset *dataset, const cp_image *image, bool turns)
{
    cp_size size = {image->info.width, image->info.height};
    most->size = cp_size_larger(most->size, size);
    if (cp_image_is_slide(&image->info))
        most->has_slide = true;
    else
        most->whole_size = cp_size_larger(most->whole_size, size);
    for (uint32_t i = 0; turns && i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        if (image->slide_index && annotation->shape_kind != CP_SHAPE_RUNS) /* a region may span the slide */
            continue;
        cp_rect reach = cp_annotation_reach(annotation);
        most->span = CP_MAX(most->span, CP_MAX(cp_rect_width(reach), cp_rect_height(reach)));
    }
}

/* Every step's pictures may be in use at once, since a partner's steps come before its own. */
static void add_scratch(const cp_pipeline *pipeline, const cp_bounds *all, const sources *source,
                        cp_worst_case *worst)
{
    cp_size drawn = all->largest_drawn, target = cp_size_larger(all->most, all->largest_picture);
    cp_size remapped = all->largest_remapped;
    int side = CP_MAX(drawn.width, drawn.height), turned = CP_MAX(side, source->span);
    worst->target = target;
    worst->covers = pipeline->covers;
    worst->widest = cp_size_larger(target, source->size);
    worst->raster_words =
        pipeline->turns ? 2 * cp_raster_words(turned, turned) : cp_raster_words(drawn.width, drawn.height);
    worst->remap_words = pipeline->remaps ? cp_bitmap_words(remapped.width, remapped.height) : 0;
    worst->has_clahe = pipeline->has_clahe;
    worst->has_jpeg = pipeline->has_jpeg;
    size_t slide_window = source->has_slide ? picture_bytes((cp_size){CP_SLIDE_WINDOW_PIXELS, 1}, 0) : 0;
    size_t window = CP_MAX(picture_bytes(source->whole_size, 0), slide_window);
    worst->picture_bytes = cp_size_mul((size_t)pipeline->pictures, picture_bytes(target, CP_MOST_BLUR));
    worst->picture_bytes = cp_size_add(worst->picture_bytes, pipeline->turns ? window : 0);
}

static cp_status check_limits(const cp_worst_case *worst, int most_side, cp_error *error)
{
    if (CP_MAX(worst->target.width, worst->target.height) > most_side)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "the pipeline can make samples over %d pixels a side; crop them, or resize to less",
                       most_side);
    if (worst->room.layers > UINT16_MAX || worst->room.nodes > 1 << 20 || worst->room.instances > 1 << 28)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "the pipeline can put over %d images or reflections into a sample; mix less, or shrink less "
            "under a reflecting border",
            UINT16_MAX);
    return CP_OK;
}

static void find_worst_case(const cp_pipeline *pipeline, const cp_dataset *dataset, int mask_stride,
                            cp_scale_fn on_image, void *user, cp_worst_case *worst)
{
    survey s = {.pipeline = pipeline};
    bound_partners(&s, dataset);
    *worst = (cp_worst_case){0};
    cp_bounds all = {0};
    sources source = {0};
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        cp_bounds bounds = bounds_of(&s, dataset, i);
        cp_bounds_include(&all, &bounds);
        add_source(&source, dataset, image, pipeline->turns);
        worst->packed_bytes = CP_MAX(worst->packed_bytes, cp_bounds_packed_bytes(&bounds, mask_stride));
        worst->decoder_bytes = CP_MAX(worst->decoder_bytes, cp_decoder_bytes(&image->info));
        if (on_image)
            on_image(user, image, bounds.min_scale);
    }
    worst->size = all.most;
    worst->room = all.room;
    worst->instances = all.max_instances;
    add_scratch(pipeline, &all, &source, worst);
}

cp_status cp_pipeline_worst_case(const cp_pipeline *pipeline, const cp_dataset *dataset, int mask_stride,
                                 cp_scale_fn on_image, void *user, cp_worst_case *worst, cp_error *error)
{
    find_worst_case(pipeline, dataset, mask_stride, on_image, user, worst);
    cp_size most = worst->target;
    bool too_large =
        (int64_t)most.width * most.height > CP_MAX_PIXELS || CP_MAX(most.width, most.height) > CP_MAX_SIDE;
    for (size_t i = 0; too_large && i < dataset->usable_count; i++)
        if (cp_image_is_slide(&dataset->images[dataset->usable[i]].info))
            return cp_fail(
                error, CP_ERROR_ARGUMENT,
                "%s is a slide, and the pipeline can make samples of %dx%d; crop them, as with a config of "
                "[{\"type\": \"RandomCrop\", \"crop_size\": [640, 640]}]",
                cp_dataset_image_path(dataset, dataset->usable[i]), most.width, most.height);
    return check_limits(worst, CP_MAX_SIDE, error);
}

cp_status cp_pipeline_worst_case_in_parts(const cp_pipeline *pipeline, const cp_dataset *dataset,
                                          cp_worst_case *worst, cp_error *error)
{
    find_worst_case(pipeline, dataset, 1, NULL, NULL, worst);
    return check_limits(worst, CP_MAX_PLAN_SIDE, error);
}
