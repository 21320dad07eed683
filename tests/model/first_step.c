/* For tests/peer: prints the losses of a run's first step as JSON, with its assignment or its samples, and
 * writes nothing.
 * Usage: first_step ANN CONFIG WEIGHTS */

#include "model/cpu/max_iou.h"
#include "model/cpu/ops/rtmdet/assigner.h"
#include "model/ops/operations.h"
#include "model/ops/retina_loss.h"
#include "model/ops/rpn_loss.h"
#include "model/train/trainer.h"
#include "model/weights/checkpoint.h"

static void print_points(cd_device *device, const cd_call *call)
{
    cd_head head = cd_head_of(call->in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    int priors = cd_head_priors(&head);
    cp_carver carver = {.base = device->scratch, .shared = true};
    cd_assigner assigner;
    cd_match *matches;
    cd_carve_assigner(&assigner, &carver, (size_t)priors);
    CP_CARVE(&carver, matches, (size_t)priors);
    int count = 0;
    for (int image = 0; image < device->batch->size; image++) {
        cd_assign_portable(device, &assigner, &head, image, call->loss_options, matches);
        for (int p = 0; p < priors; p++) {
            cd_prior prior = cd_prior_at(&head, p);
            if (matches[p].instance != CD_NONE)
                printf("%s[%d,%g,%g,%g,%d]", count++ ? "," : "", image, prior.x, prior.y, prior.stride,
                       matches[p].instance - device->batch->offsets[image]);
        }
    }
}

/* Each anchor that is no negative, with its instance, or -1 if it is neither. */
static void print_anchors(const cd_device *device, const cd_call *call)
{
    const cd_retina_loss_settings *settings = call->node->settings;
    cd_pyramid pyramid = cd_pyramid_of(call, cd_retina_levels(call));
    cd_anchor_assignment assignment = {.settings = &settings->assigner,
                                       .anchors = &settings->anchors,
                                       .pyramid = &pyramid,
                                       .batch = device->batch,
                                       .claims = device->scratch};
    int count = 0;
    for (; assignment.image < device->batch->size; assignment.image++) {
        cd_assign_anchors(&assignment);
        for (int anchor = 0; anchor < cd_pyramid_cells(&pyramid) * settings->anchors.shapes; anchor++) {
            int instance = cd_instance_of_claim(assignment.claims[anchor], &settings->assigner);
            if (instance != CD_NEGATIVE)
                printf("%s[%d,%d,%d]", count++ ? "," : "", assignment.image, anchor,
                       instance < 0 ? -1 : instance - device->batch->offsets[assignment.image]);
        }
    }
}

/* Each anchor that the RPN sampled, which is one with a gradient: its image and its box. */
static void print_sampled_anchors(const cd_call *call)
{
    const cd_anchors *anchors = &((const cd_rpn_loss_settings *)call->node->settings)->coder.anchors;
    cd_pyramid pyramid = cd_pyramid_of(call, cd_rpn_levels(call));
    int count = 0;
    for (int image = 0; image < call->in[0].batch; image++) {
        for (int anchor = 0; anchor < cd_pyramid_cells(&pyramid) * anchors->shapes; anchor++) {
            cd_cell cell = cd_cell_at(&pyramid, anchor / anchors->shapes);
            float box[4];
            cd_anchor_box(anchors->sides[anchor % anchors->shapes], cell.stride, cell.x, cell.y, box);
            if (cd_get(call->in_gradient[cell.level], image, cell.pixel, anchor % anchors->shapes) != 0)
                printf("%s[%d,%.9g,%.9g,%.9g,%.9g]", count++ ? "," : "", image, box[0], box[1], box[2],
                       box[3]);
        }
    }
}

/* The RoIs of a head's loss. A pixel's target is 1 where the gradient would raise its logit. */
static void print_rois(const cd_device *device, const cd_call *call)
{
    for (int number = 0; number < *cd_list_count(call->in[0]); number++) {
        const cd_roi *roi = &cd_rois_of(call->in[0])[number];
        int instance = roi->instance < 0 ? -1 : roi->instance - device->batch->offsets[roi->image];
        printf("%s{\"image\":%d,\"instance\":%d,\"box\":[", number ? "," : "", roi->image, instance);
        for (int i = 0; i < 5; i++)
            printf("%s%.9g", i ? "," : "", roi->box[i]);
        printf("],\"target\":\"");
        bool has_masks = call->node->operation == &cd_roi_mask_loss_op;
        for (int pixel = 0; has_masks && pixel < (int)cd_tensor_pixels(call->in[1]); pixel++)
            putchar(cd_get(call->in_gradient[1], number, pixel, 0) < 0 ? '1' : '0');
        printf("\"}");
    }
}

/* A head's list is named after its first loss. */
static void run_and_print(cd_device *device, const cd_call *call)
{
    const cd_operation *operation = call->node->operation;
    cd_find_kernel(cd_cpu_backend(cp_cpu_features())->kernels, operation)->backward(device, call);
    if (operation == &cd_semantic_loss_op)
        return;
    printf("\"of_%s\":[", call->capacity->graph->loss_names[call->node->first_loss]);
    if (operation == &cd_rpn_loss_op)
        print_sampled_anchors(call);
    else
        print_rois(device, call);
    printf("],");
}

static void print_and_run(cd_device *device, const cd_call *call)
{
    printf("\"positives\":[");
    if (call->node->operation == &cd_retina_loss_op)
        print_anchors(device, call);
    else
        print_points(device, call);
    printf("],");
    cd_find_kernel(cd_cpu_backend(cp_cpu_features())->kernels, call->node->operation)->backward(device, call);
}

static void watch_the_losses(cd_engine *engine)
{
    static const cd_kernel of_dense_heads = {.backward = print_and_run};
    static const cd_kernel of_two_stages = {.backward = run_and_print};
    const cd_graph *graph = engine->capacity.graph;
    for (size_t node = 0; node < graph->node_count; node++)
        if (graph->nodes[node].operation->kind == CD_LOSS)
            engine->kernels[node] = graph->most_proposals ? &of_two_stages : &of_dense_heads;
}

static cp_status step(cd_trainer *trainer, cp_error *error)
{
    cd_engine *engine = &trainer->engine;
    const cp_batch *batch;
    cd_losses losses;
    CP_TRY(cd_engine_open(engine, error));
    CP_TRY(cd_checkpoint_read(&trainer->start.file, engine,
                              (cd_section){.prefix = "", .floats = engine->weights.weights}, &(cd_loading){0},
                              error));
    CP_TRY(cp_loader_next(trainer->loaders.of_stage[0], &batch, error));
    cp_random of_first_step = cp_random_fork((cp_random){.state = 1}, 1); /* as a run with seed 0 draws */
    cd_loss_options options = {
        .class_of_label = trainer->data.class_of_label, .top_k = 13, .random = of_first_step};
    printf("{");
    CP_TRY(cd_engine_start_step(engine, batch, &trainer->metadata.normalization, &options, NULL, error));
    CP_TRY(engine->backend->wait(engine->device, &losses, error));
    printf("\"unmatched\":%d", losses.unmatched);
    for (int i = 0; i < trainer->graph.loss_count; i++)
        printf(",\"%s\":%.9g", trainer->graph.loss_names[i], losses.values[i]);
    printf("}\n");
    return CP_OK;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    cd_train_options options = {.struct_size = sizeof options,
                                .annotations = argv[1],
                                .config = argv[2],
                                .load_from = argv[3],
                                .device = "cpu",
                                .batch_size = 2,
                                .no_shuffle = true};
    cd_trainer *trainer;
    cp_error error;
    cp_status status = cd_trainer_open(&options, &trainer, &error);
    if (status == CP_OK) {
        watch_the_losses(&trainer->engine);
        status = step(trainer, &error);
    }
    cd_trainer_close(trainer);
    if (status != CP_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != CP_OK;
}
