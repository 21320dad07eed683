/* For tests/peer: prints the losses and the assignment of a run's first step as JSON, and writes nothing.
 * Usage: first_step ANN CONFIG WEIGHTS */
#include <stdlib.h>

#include "model/cpu/ops/rtmdet/assigner.h"
#include "model/train/trainer.h"
#include "model/weights/checkpoint.h"

static void print_assignment(cd_device *device, const cd_head *head, const cd_head *gradients,
                             const cd_loss_options *options)
{
    int priors = cd_head_priors(head);
    cp_carver carver = {device->workspace, .shared = true};
    cd_assigner assigner;
    cd_match *matches;
    cd_assigner_take(&assigner, &carver, (size_t)priors);
    CP_CARVE(&carver, matches, (size_t)priors);
    printf("{\"positives\":[");
    for (int image = 0, count = 0; image < device->batch->size; image++) {
        cd_assign(device, &assigner, head, image, options, matches);
        for (int p = 0; p < priors; p++) {
            cd_prior prior = cd_prior_at(head, p);
            if (matches[p].instance != CD_NONE)
                printf("%s[%d,%g,%g,%g,%d]", count++ ? "," : "", image, prior.x, prior.y, prior.stride,
                       matches[p].instance - device->batch->offsets[image]);
        }
    }
    cd_cpu_losses(device, head, gradients, options);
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
    CP_TRY(cd_engine_start_step(
        engine, batch, &trainer->metadata.normalization,
        &(cd_loss_options){.class_of_label = trainer->data.class_of_label, .top_k = 13}, NULL, error));
    CP_TRY(engine->backend->wait(engine->device, &losses, error));
    printf("],\"loss_cls\":%.9g,\"loss_bbox\":%.9g,\"loss_mask\":%.9g}\n", losses.loss_cls, losses.loss_bbox,
           losses.loss_mask);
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
    cd_backend watched = cd_cpu_backend;
    watched.losses = print_assignment;
    cd_trainer *trainer;
    cp_error error;
    cp_status status = cd_trainer_open(&options, &trainer, &error);
    if (status == CP_OK) {
        trainer->engine.backend = &watched;
        status = step(trainer, &error);
    }
    cd_trainer_close(trainer);
    if (status != CP_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != CP_OK;
}
