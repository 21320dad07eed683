/* Running a pipeline's steps on a plan. */
#include "transforms/pipeline.h"

const cp_pipeline cp_empty_pipeline = {.with_masks = true, .std = {1, 1, 1}, .views = 1, .semantic_scale = 1};

static bool run_steps(const cp_pipeline *pipeline, const cp_step *first, const cp_step *end,
                      cp_sample *sample);

static bool run_step(const cp_pipeline *pipeline, const cp_step *step, bool forced, cp_sample *sample);

/* Draws a branch that is not yet `taken`, which is indexed by the offset from `step`. While a partner is
 * planned, it takes the branch that holds `until`. */
static const cp_step *choose_child(const cp_step *step, const bool *taken, const cp_step *until,
                                   cp_random *random)
{
    double total = 0;
    for (const cp_step *child = step + 1; child < cp_step_end(step); child = cp_step_end(child)) {
        if (cp_step_holds(child, until))
            return child;
        total += taken[child - step] ? 0 : child->weight;
    }
    double draw = cp_random_unit(random) * total;
    const cp_step *chosen = step + 1;
    for (const cp_step *child = step + 1; child < cp_step_end(step) && draw >= 0;
         child = cp_step_end(child)) {
        if (taken[child - step])
            continue;
        chosen = child;
        draw -= child->weight;
    }
    return chosen;
}

static bool run_choice(const cp_pipeline *pipeline, const cp_step *step, cp_sample *sample)
{
    bool taken[CP_MOST_STEPS] = {false};
    cp_random random = sample->random; /* each child replaces the sample's */
    for (int i = 0; i < step->picks; i++) {
        const cp_step *child = choose_child(step, taken, sample->until, &random);
        taken[child - step] = true;
        if (!run_step(pipeline, child, step->op->nesting == CP_NESTS_ONE_SURELY, sample))
            return false;
    }
    return true;
}

/* False rejects the sample. */
static bool run_step(const cp_pipeline *pipeline, const cp_step *step, bool forced, cp_sample *sample)
{
    const cp_op *op = step->op;
    if (step == sample->until)
        return true;
    sample->random = cp_random_fork(sample->origin.random, (uint64_t)(step - pipeline->steps));
    if (step->chance < 1 && !forced && cp_sample_random(sample) >= step->chance &&
        !cp_step_holds(step, sample->until))
        return true;
    const char *name = op == &cp_op_custom ? step->custom.name : op->name;
    bool accepted = true;
    if (op->apply) {
        sample->step_name = name;
        if (op->needs == CP_NEEDS_INSTANCES)
            cp_sample_take_instances(sample);
        accepted = !sample->fault && op->apply(step, pipeline, sample);
        cp_sample_list_labelled(sample);
    }
    if (!accepted || sample->fault)
        return false;
    if (op->nesting != CP_NESTS_ALL)
        accepted = run_choice(pipeline, step, sample);
    else
        accepted = run_steps(pipeline, step + 1, cp_step_end(step), sample);
    if (!accepted || !op->finish || cp_step_holds(step, sample->until))
        return accepted;
    sample->step_name = name;
    return op->finish(step, sample);
}

static bool run_steps(const cp_pipeline *pipeline, const cp_step *first, const cp_step *end,
                      cp_sample *sample)
{
    for (const cp_step *step = first; step < end && !(sample->until && step >= sample->until);
         step = cp_step_end(step))
        if (!run_step(pipeline, step, false, sample))
            return false;
    return true;
}

static bool run_pipeline(const cp_pipeline *pipeline, cp_origin origin, const cp_step *until,
                         cp_sample *sample)
{
    cp_sample_begin(sample, origin, pipeline->with_masks);
    sample->until = until;
    if (sample->fault)
        return false;
    const cp_step *steps = pipeline->steps;
    if (pipeline->step_count && !run_steps(pipeline, steps, steps + pipeline->step_count, sample))
        return false;
    cp_sample_take_instances(sample);
    return !sample->fault;
}

cp_status cp_pipeline_plan(const cp_pipeline *pipeline, cp_origin origin, cp_sample *sample,
                           const char **rejected_by, cp_error *error)
{
    *rejected_by = run_pipeline(pipeline, origin, NULL, sample) ? NULL : sample->step_name;
    if (!*rejected_by)
        cp_sample_drop_unseen(sample);
    if (sample->fault)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: %s: %s",
                       cp_dataset_text(origin.dataset, origin.image->path), sample->step_name, sample->fault);
    sample->counts.samples = 1;
    sample->counts.instances = (uint64_t)sample->labelled_count;
    for (int i = 0; i < sample->labelled_count; i++)
        sample->counts.box_only +=
            cp_sample_instance(sample, i)->shaped && !cp_sample_instance(sample, i)->has_mask;
    return CP_OK;
}

static bool is_avoided(const cp_origin *origin, uint32_t image)
{
    for (size_t i = 0; i < origin->avoided_count; i++)
        if (origin->avoided[i] == image)
            return true;
    return false;
}

/* Redraws use their own random stream, so that a damaged image does not change the other partners. */
static const cp_image *choose_partner(const cp_origin *origin, uint64_t bits)
{
    enum { DRAWS = 100 };
    cp_random further = {bits};
    for (int i = 0; i < DRAWS && is_avoided(origin, origin->partners[bits % origin->partner_count]); i++)
        bits = cp_random_bits(&further);
    return &origin->dataset->images[origin->partners[bits % origin->partner_count]];
}

bool cp_pipeline_plan_partner(const cp_pipeline *pipeline, const cp_step *step, cp_sample *sample,
                              cp_sample *partner)
{
    enum { TRIES = 10 };
    cp_room left = {.instances = sample->room.instances - (size_t)sample->instance_count,
                    .layers = sample->room.layers - (size_t)sample->layer_count,
                    .nodes = sample->room.nodes - (size_t)sample->node_count};
    *partner = (cp_sample){.workspace = sample->workspace,
                           .room = left,
                           .instances = sample->instances + sample->instance_count,
                           .labelled = sample->labelled + sample->instance_count,
                           .layers = sample->layers + sample->layer_count,
                           .nodes = sample->nodes + sample->node_count};
    for (int try = 0; try < TRIES && !sample->fault; try++) {
        cp_origin origin = sample->origin;
        origin.image = choose_partner(&origin, cp_random_bits(&sample->random));
        origin.random = (cp_random){cp_random_bits(&sample->random)};
        if (run_pipeline(pipeline, origin, step->partner_stop, partner))
            return true;
        sample->fault = partner->fault;
        if (sample->fault)
            sample->step_name = partner->step_name;
    }
    return false;
}
