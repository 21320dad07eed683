/* One step of a run. */
#include "base/cpu.h"
#include "loader/counts.h"
#include "loader/loader.h"
#include "model/train/trainer.h"

/* PyTorch's loss scaling starts at the same value, and tries twice the scale after as many steps. */
enum { FIRST_LOSS_SCALE = 65536, STEPS_BEFORE_DOUBLING = 2000 };
enum { STEPS_BEFORE_FREEZING = 100, STEPS_BEFORE_WATCHING = 200 };

/* As in MMDetection, the average follows closely at first, and it starts as the first step's weights. */
static float ema_momentum(const cd_trainer *trainer, int64_t step)
{
    double given = trainer->config.ema_momentum,
           final = given > 0 ? given : cd_default_ema_momentum(trainer->state.steps),
           settling = CP_MIN((double)trainer->state.steps / 12, 2000);
    return (float)(final + (1 - final) * exp((double)(1 - step) / settling));
}

/* From scratch, the running statistics are worth nothing until they have seen some batches. */
bool cd_freezes_norms(const cd_trainer *trainer)
{
    const cd_run_state *state = &trainer->state;
    double from = trainer->config.freeze_from;
    return (double)state->step >= from * (double)state->steps &&
           (from == 0 || state->step >= STEPS_BEFORE_FREEZING);
}

static cp_status refuse_batch(const cd_trainer *trainer, const cp_batch *batch, int64_t step, cp_error *error)
{
    cp_buffer names = {0};
    if (step == 1 && trainer->options.load_from)
        cp_buffer_text(&names, trainer->options.load_from);
    for (int i = 0; i < batch->size; i++)
        cp_buffer_printf(&names, "%s%s", names.length ? ", " : "",
                         cp_dataset_image_path(trainer->dataset, (size_t)batch->image_index[i]));
    cp_error_set(error, CP_ERROR_DATA,
                 "step %lld: the loss or its gradient is not finite, so the run stops and the checkpoints "
                 "stay as they were; lower --lr, or check these files: %s",
                 (long long)step, cp_buffer_string(&names));
    cp_buffer_free(&names);
    return CP_ERROR_DATA;
}

/* While a GPU works, the next batch is fetched and sent to it. A failure will come again at its own step. */
static void prefetch(cd_trainer *trainer)
{
    const cd_engine *engine = &trainer->engine;
    int64_t step = trainer->state.step + 1;
    if (!engine->backend->stage || trainer->ahead || step == trainer->state.steps ||
        (trainer->loaders[1] && step == trainer->state.stage1_steps))
        return;
    cp_loader *loader = cd_current_loader(trainer);
    cp_buffer_cut(&trainer->position, 0);
    cp_buffer_text(&trainer->position, cp_loader_state(loader));
    if (!trainer->position.failed && cp_loader_next(loader, &trainer->ahead, NULL) == CP_OK)
        engine->backend->stage(engine->device, trainer->ahead);
}

static float next_loss_scale(cd_trainer *trainer)
{
    cd_run_state *state = &trainer->state;
    if (trainer->choice.precision != CD_FLOAT16)
        return 0;
    if (state->loss_scale == 0 || state->step - state->scaled_step >= STEPS_BEFORE_DOUBLING) {
        state->loss_scale = state->loss_scale == 0 ? FIRST_LOSS_SCALE : CP_MIN(2 * state->loss_scale, 0x1p24);
        state->scaled_step = state->step;
    }
    return (float)state->loss_scale;
}

/* Whether float16 gradients overflowed, so that the batch should run again at half the scale. */
static bool lower_loss_scale(cd_trainer *trainer, const cd_losses *losses)
{
    cd_run_state *state = &trainer->state;
    if (trainer->choice.precision != CD_FLOAT16 || isfinite(losses->gradient_norm) ||
        !isfinite(losses->loss_cls + losses->loss_bbox + losses->loss_mask) || state->loss_scale < 0x1p-10)
        return false;
    state->loss_scale /= 2;
    state->scaled_step = state->step;
    return true;
}

static cp_status train_on(cd_trainer *trainer, const cp_batch *batch, cd_step *report, cp_error *error)
{
    const cd_config *config = &trainer->config;
    const cd_run_state *state = &trainer->state;
    int64_t step = state->step + 1;
    double rate = state->rate * cd_rate_share(config, step, state->steps);
    cd_loss_options options = {trainer->class_of_label,
                               config->top_k,
                               trainer->options.max_masks,
                               .random = cp_random_fork((cp_random){state->seed + 1}, (uint64_t)step),
                               .frozen_norms = cd_freezes_norms(trainer),
                               .mask_loss = config->mask_loss};
    cd_update update = {config->sgd,
                        (float)rate,
                        (float)config->decay,
                        (float)config->beta1,
                        (float)config->beta2,
                        (float)config->max_norm,
                        ema_momentum(trainer, step),
                        .step = step};
    cd_losses losses;
    do {
        cd_engine *engine = &trainer->engine;
        options.loss_scale = update.loss_scale = next_loss_scale(trainer);
        if (trainer->world.mpi || cd_taken_rung(trainer)->micro_batch < trainer->largest.batch) {
            CP_TRY(cd_accumulate_step(trainer, batch, &options, &update, &losses, error));
            continue;
        }
        CP_TRY(
            cd_engine_start_step(engine, batch, &trainer->metadata.normalization, &options, &update, error));
        prefetch(trainer);
        CP_TRY(engine->backend->wait(engine->device, &losses, error));
    } while (lower_loss_scale(trainer, &losses));
    if (!isfinite(losses.loss_cls + losses.loss_bbox + losses.loss_mask + losses.gradient_norm))
        return refuse_batch(trainer, batch, step, error);
    *report = (cd_step){step,
                        state->steps,
                        (int64_t)batch->epoch + 1,
                        losses.loss_cls,
                        losses.loss_bbox,
                        losses.loss_mask,
                        losses.gradient_norm,
                        rate,
                        .positives = losses.positives,
                        losses.unmatched};
    return CP_OK;
}

void cd_report_counts(cd_trainer *trainer, const cp_loader *loader)
{
    cp_buffer text = {0};
    cp_counts_describe(&text, cp_loader_counts(loader));
    if (cp_loader_counts(loader)->samples)
        cd_note(&trainer->events, "the loader made %s", cp_buffer_string(&text));
    cp_buffer_free(&text);
}

void cd_pin_current_loader(cd_trainer *trainer)
{
    const cd_engine *engine = &trainer->engine;
    const cp_loader *loader = cd_current_loader(trainer);
    if (!engine->backend->pin)
        return;
    engine->backend->unpin_all(engine->device);
    for (const cp_slot *slot = loader->slots; slot < loader->slots + loader->plan.prefetch; slot++)
        engine->backend->pin(engine->device, slot->batch.block, slot->batch.block_bytes);
}

/* When the images fail, the steps so far are still good. */
static cp_status take_batch(cd_trainer *trainer, cp_loader *loader, const cp_batch **batch, cp_error *error)
{
    cp_status status = cp_loader_next(loader, batch, error);
    if (status != CP_OK && trainer->state.step && cd_save_resume_file(trainer, NULL) == CP_OK &&
        cd_save_weights(trainer, CD_LAST_FILE, NULL) == CP_OK)
        cd_note(&trainer->events, "saved at step %lld; --resume goes on from there",
                (long long)trainer->state.step);
    return status;
}

/* Not in the first steps of a longer run, whose boxes are still too poor to win priors. */
static void watch_unmatched(cd_trainer *trainer)
{
    const cd_run_state *state = &trainer->state;
    bool warmed_up = state->step >= CP_MIN(STEPS_BEFORE_WATCHING, state->steps);
    if (warmed_up && !trainer->warned_of_unmatched && !trainer->world.rank)
        trainer->warned_of_unmatched = cd_warn_of_unmatched(&state->recent, &trainer->events);
}

cp_status cd_take_step(cd_trainer *trainer, cp_error *error)
{
    double start = cp_seconds();
    cp_loader *loader = cd_current_loader(trainer);
    if (loader == trainer->loaders[1] && trainer->loaders[0]) {
        cd_report_counts(trainer, trainer->loaders[0]);
        cd_pin_current_loader(trainer);
        cp_loader_close(trainer->loaders[0]);
        trainer->loaders[0] = NULL;
        cd_note(&trainer->events, "step %lld: switching to the stage2 pipeline",
                (long long)trainer->state.step + 1);
    }
    const cp_batch *batch = trainer->ahead;
    trainer->ahead = NULL;
    if (!batch)
        CP_TRY(take_batch(trainer, loader, &batch, error));
    cd_step report;
    cp_status status = train_on(trainer, batch, &report, error);
    double instances = batch->instance_count;
    cp_loader_release(loader, batch);
    CP_TRY(status);
    cd_all_reduce_sum(&trainer->world, &instances, 1);
    trainer->state.step++;
    cd_add_recent_losses(&trainer->state.recent, &report, (int)instances);
    report.seconds = cp_seconds() - start;
    cd_keep_pace(trainer, report.seconds);
    report.steps = trainer->state.steps;
    watch_unmatched(trainer);
    CP_TRY(cd_log_step(trainer, &report, error));
    CP_TRY(cd_log_memory(trainer, false, error));
    cd_emit(&trainer->events, (cd_event){CD_EVENT_STEP, .step = &report});
    return CP_OK;
}
