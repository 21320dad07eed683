#include "model/train/trainer.h"

/* Some of a batch's samples. Mask offsets still count from the start of the whole batch's masks. */
static cp_batch part_of(const cp_batch *whole, int first, int size, int32_t *offsets)
{
    cp_batch part = *whole;
    size_t image = (size_t)first, instance = (size_t)whole->offsets[first];
    for (int i = 0; i <= size; i++)
        offsets[i] = whole->offsets[first + i] - whole->offsets[first];
    part.size = size;
    part.offsets = offsets;
    part.instance_count = offsets[size];
    part.images = (const uint8_t *)whole->images + image * 3 * (size_t)whole->height * (size_t)whole->width;
    part.sizes += 2 * image;
    part.ignore += image * (size_t)whole->mask_height * (size_t)whole->mask_width;
    part.boxes += 4 * instance;
    part.labels += instance;
    part.has_mask += instance;
    part.centers += 2 * instance;
    part.mask_rects += 4 * instance;
    part.mask_offsets += instance;
    return part;
}

enum { CLASSES, BOXES, MASKS, POSITIVES, UNMATCHED, FIGURES };

/* Each part is normalised on its own and weighted by its images, as in MMEngine's accumulation. */
static cp_status add_part(cd_trainer *trainer, const cp_batch *batch, int first, int size,
                          cd_loss_options options, double *totals, cp_error *error)
{
    cd_engine *engine = &trainer->engine;
    const cd_normalization *normalization = &trainer->metadata.normalization;
    cp_batch part = part_of(batch, first, size, trainer->micro_offsets);
    double share = (double)size / batch->size;
    options.loss_scale = (float)(share * (options.loss_scale > 0 ? options.loss_scale : 1));
    options.max_masks = (int)ceil(share * options.max_masks);
    CP_TRY(first ? cd_engine_add_step(engine, &part, normalization, &options, error)
                 : cd_engine_start_step(engine, &part, normalization, &options, NULL, error));
    cd_losses losses;
    CP_TRY(engine->backend->wait(engine->device, &losses, error));
    totals[CLASSES] += share * losses.loss_cls;
    totals[BOXES] += share * losses.loss_bbox;
    totals[MASKS] += share * losses.loss_mask;
    totals[POSITIVES] += losses.positives;
    totals[UNMATCHED] += losses.unmatched;
    return CP_OK;
}

cp_status cd_accumulate_step(cd_trainer *trainer, const cp_batch *batch, const cd_loss_options *options,
                             const cd_update *update, cd_losses *losses, cp_error *error)
{
    cd_engine *engine = &trainer->engine;
    double totals[FIGURES] = {0};
    for (int first = 0, most = cd_taken_rung(trainer)->micro_batch; first < batch->size; first += most)
        CP_TRY(add_part(trainer, batch, first, CP_MIN(most, batch->size - first), *options, totals, error));
    /* The ranks have shared their normalisers, so their losses and gradients simply add up. */
    cd_all_reduce_sum(&trainer->world, totals, FIGURES);
    if (trainer->world.mpi)
        engine->backend->all_reduce(engine->device, engine->weights.gradients,
                                    cd_trained_floats(&trainer->graph));
    engine->backend->update(engine->device, &engine->weights, update);
    CP_TRY(engine->backend->wait(engine->device, losses, error));
    *losses = (cd_losses){totals[CLASSES],       totals[BOXES],          totals[MASKS],
                          losses->gradient_norm, (int)totals[POSITIVES], (int)totals[UNMATCHED]};
    return CP_OK;
}
