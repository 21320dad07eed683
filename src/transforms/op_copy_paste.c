#include <string.h>

#include "transforms/covers.h"
#include "transforms/mixing.h"

enum { MOST, BOX_CHANGE, LEAST_AREA, SELECTED, BY_BOX, DROPPED };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    if (!pipeline->with_masks && !cp_arg_int(step, BY_BOX))
        return "it pastes masks, so set with_mask in LoadAnnotations, or paste_by_box here";
    pipeline->pictures++;
    pipeline->covers = true;
    return cp_prepare_mix(step, pipeline, false);
}

/* An instance that InstaBoost left lying on a chosen one would show in part, so it comes along, ignored. */
static void bring_covers(cp_sample *partner, uint8_t bit)
{
    cp_sample_mark_nudged_covers(partner, bit);
    for (int i = 0; i < partner->instance_count; i++) {
        cp_instance *cover = &partner->instances[i];
        if (!(cover->pasted_by & bit) || cover->state == CP_LABELLED)
            continue;
        cover->state = CP_IGNORED;
        cover->shaped = cover->covered = true;
        cover->measured = false;
        partner->counts.ignored++;
    }
}

/* Marks the instances to paste, and returns their number. The others never show, so they are not counted as
 * dropped. */
static int choose(const cp_step *step, cp_sample *sample, cp_sample *partner, uint8_t bit)
{
    cp_sample_drop_unseen(partner);
    cp_keyed *order = sample->workspace->order;
    int count = 0;
    for (int i = 0; i < partner->instance_count; i++) {
        cp_instance *instance = &partner->instances[i];
        if (instance->state == CP_LABELLED && (instance->shaped || cp_arg_int(step, BY_BOX)))
            order[count++] = (cp_keyed){cp_sample_random(sample), (uint32_t)i};
        instance->state = CP_GONE;
    }
    cp_sort_keyed(order, (size_t)count);
    if (cp_arg_int(step, SELECTED))
        count = cp_random_int(&sample->random, 0, CP_MIN(count, cp_arg_int(step, MOST) - 1));
    for (int i = 0; i < count; i++) {
        partner->instances[order[i].index].state = CP_LABELLED;
        partner->instances[order[i].index].pasted_by |= bit;
    }
    partner->counts = (cp_counts){0};
    bring_covers(partner, bit);
    return count;
}

/* The renderer needs the partner's layers as they are now, whatever later steps crop away. */
static void freeze_layers(cp_sample *sample, int first)
{
    size_t count = (size_t)(sample->layer_count - first);
    if (!cp_sample_has_room(sample, (cp_room){.layers = count}))
        return;
    cp_layer *copies =
        memcpy(sample->layers + sample->layer_count, sample->layers + first, count * sizeof *copies);
    for (cp_layer *layer = copies; layer < copies + count; layer++) {
        layer->role = CP_LAYER_HELPER;
        layer->frozen = layer->sealed = true;
    }
    sample->layer_count += (int)count;
}

static void filter_occluded(const cp_step *step, cp_sample *sample, int number)
{
    cp_instance *instance = cp_sample_instance(sample, number);
    if (!instance->shaped && !instance->covered)
        return;
    cp_instance_measure(sample, instance);
    cp_mask_measure left = instance->mask;
    cp_box old = instance->box, new = cp_box_of_rect(left.extent);
    instance->box = new;
    instance->measured = instance->shaped;
    instance->fitted = true;
    double change = fmax(fmax(fabs(new.x1 - old.x1), fabs(new.y1 - old.y1)),
                         fmax(fabs(new.x2 - old.x2), fabs(new.y2 - old.y2)));
    if (!left.area)
        cp_instance_lose(sample, instance);
    else if (change > cp_arg_number(step, BOX_CHANGE) && (double)left.area <= cp_arg_number(step, LEAST_AREA))
        cp_sample_drop(sample, number, (cp_fate)cp_arg_int(step, DROPPED));
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    cp_sample partner;
    uint8_t bit = (uint8_t)(1 << step->mix);
    if (!cp_pipeline_plan_partner(pipeline, step, sample, &partner))
        return false;
    cp_sample_crop_to(&partner, cp_rect_intersect(cp_sample_canvas(&partner), cp_sample_canvas(sample)),
                      true);
    if (!choose(step, sample, &partner, bit))
        return true;
    int own = sample->instance_count, own_labelled = sample->labelled_count,
        first_layer = sample->layer_count;
    cp_sample_set_layer_roles(&partner, CP_LAYER_PASTED);
    sample->nodes[sample->root].next = cp_sample_take_partner(sample, &partner, 0, 0);
    freeze_layers(sample, first_layer);
    cp_node *paste = cp_sample_wrap(sample, CP_NODE_PASTE);
    if (!paste)
        return false;
    paste->first_instance = own;
    paste->end_instance = sample->instance_count;
    paste->paste.layer_shift = partner.layer_count;
    paste->paste.bit = bit;
    for (cp_instance *cover = sample->instances + own; cover < sample->instances + sample->instance_count;
         cover++) {
        if (!(cover->pasted_by & bit))
            continue;
        cover->covers_first = 0; /* any that it covered already lie just past the sample's own */
        cover->covers_end = cover->nudged ? cover->covers_end : own;
    }
    cp_sample_mark_covered(sample, bit);
    cp_sample_begin_sweep(sample);
    for (int i = own_labelled - 1; i >= 0; i--)
        filter_occluded(step, sample, i);
    return true;
}

static void bound_partner(const cp_step *step, cp_bounds *partner)
{
    size_t most = cp_arg_int(step, SELECTED) ? (size_t)cp_arg_int(step, MOST) : SIZE_MAX;
    partner->max_instances = CP_MIN(partner->max_instances, most);
    partner->max_masks = CP_MIN(partner->max_masks, most);
    partner->room.layers = cp_size_mul(partner->room.layers, 2);
}

const cp_op cp_op_copy_paste = {
    .name = "CopyPaste",
    .help = "Pastes instances from a partner, chosen as in Mosaic, at their own positions. Occluded "
            "instances lose those pixels, and their boxes are refitted.",
    .differences = "The two images may differ in size. Crowd regions are not pasted. A mostly occluded "
                   "instance joins the ignore map, whereas MMDetection leaves it as background.",
    .args =
        (const cp_arg[]){
            [MOST] = {"max_num_pasted", CP_ARG_NUMBER, "100", .min = 1, .max = 1e9, .whole = true,
                      .help = "the number pasted is random, and below this"},
            [BOX_CHANGE] = {"bbox_occluded_thr", CP_ARG_NUMBER, "10", .max = 1e9,
                            .help = "an occluded instance stays if no side of its box moves more than this"},
            [LEAST_AREA] = {"mask_occluded_thr", CP_ARG_NUMBER, "300", .max = 1e9,
                            .help = "it also stays if more pixels than this remain"},
            [SELECTED] = {"selected", CP_ARG_BOOL, "true", .help = "false pastes them all"},
            [BY_BOX] = {"paste_by_box", CP_ARG_BOOL, "false",
                        .help = "paste instances without masks as boxes"},
            [DROPPED] = CP_DROPPED_ARG,
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound_partner = bound_partner,
    .bound_mix = cp_bound_one_partner,
};
