/* Carrying out a run: steps, validation and checkpoints. */
#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "loader/counts.h"
#include "model/checkpoint.h"
#include "model/trainer.h"

enum { SECONDS_BETWEEN_SAVES = 300 };

static cp_status load_start(cd_trainer *trainer, cp_error *error)
{
    const cd_card *theirs = &trainer->start_card;
    cd_loading loading = {.partial = true, .skip_classes = !cd_same_classes(&trainer->card, theirs)};
    CP_TRY(cd_checkpoint_read(&trainer->start, &trainer->engine,
                              (cd_section){"", .floats = trainer->engine.weights.weights}, &loading, error));
    if (!loading.loaded[0] && !loading.loaded[1] && !loading.loaded[2])
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: none of its tensors has one of MMDetection's names for RTMDet; check the file",
                       trainer->start.path);
    cd_note(&trainer->events,
            "%s: kept %zu of the backbone's %zu tensors, %zu of the neck's %zu and %zu of the head's %zu%s",
            trainer->start.path, loading.loaded[0], loading.total[0], loading.loaded[1], loading.total[1],
            loading.loaded[2], loading.total[2],
            loading.skip_classes && theirs->class_count
                ? "; its classes are others, so the classifiers (rtm_cls) start afresh"
                : "");
    return CP_OK;
}

/* One parameter at a time, so that the host never holds a second copy of the model. */
static cp_status start_weights(cd_trainer *trainer, cp_error *error)
{
    const cd_engine *engine = &trainer->engine;
    const cd_graph *graph = &trainer->graph;
    float *host = NULL;
    size_t capacity = 0;
    for (size_t i = 0; i < graph->parameter_count; i++) {
        if (!CP_GROW(host, capacity, graph->parameters[i].count)) {
            free(host);
            return cp_fail_memory(error, "the first weights");
        }
        cd_graph_draw_parameter(graph, i, trainer->state.seed, host);
        engine->backend->write(engine->device, engine->weights.weights + graph->parameters[i].offset, host,
                               graph->parameters[i].count);
    }
    free(host);
    return trainer->start.path ? load_start(trainer, error) : CP_OK;
}

/* As in MMDetection, the average follows closely at first, and it starts as the first step's weights. */
static float average_momentum(const cd_trainer *trainer, int64_t step)
{
    double final = trainer->config.average_momentum,
           settling = CP_MIN((double)trainer->state.steps / 12, 2000);
    return (float)(final + (1 - final) * exp((double)(1 - step) / settling));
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

static cp_status train_on(cd_trainer *trainer, const cp_batch *batch, cd_step *report, cp_error *error)
{
    const cd_config *config = &trainer->config;
    const cd_run_state *state = &trainer->state;
    int64_t step = state->step + 1;
    double rate = state->rate * cd_rate_share(config, step, state->steps);
    cd_loss_options options = {trainer->class_of_label, config->top_k, trainer->options.max_masks,
                               cp_random_fork((cp_random){state->seed + 1}, (uint64_t)step)};
    cd_update update = {config->sgd,
                        (float)rate,
                        (float)config->decay,
                        (float)config->beta1,
                        (float)config->beta2,
                        (float)config->max_norm,
                        average_momentum(trainer, step),
                        step};
    cd_losses losses;
    CP_TRY(cd_engine_train(&trainer->engine, batch, &trainer->card.normalization, &options, &update, &losses,
                           error));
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

static void report_counts(cd_trainer *trainer, const cp_loader *loader)
{
    cp_buffer text = {0};
    cp_counts_describe(&text, cp_loader_counts(loader));
    if (cp_loader_counts(loader)->samples)
        cd_note(&trainer->events, "the loader made %s", cp_buffer_string(&text));
    cp_buffer_free(&text);
}

static cp_status take_step(cd_trainer *trainer, cp_error *error)
{
    double start = cp_seconds();
    cp_loader *loader = cd_current_loader(trainer);
    if (loader == trainer->loaders[1] && trainer->loaders[0]) {
        report_counts(trainer, trainer->loaders[0]);
        cp_loader_close(trainer->loaders[0]);
        trainer->loaders[0] = NULL;
        cd_note(&trainer->events, "step %lld: switching to the stage2 pipeline",
                (long long)trainer->state.step + 1);
    }
    const cp_batch *batch;
    cd_step report;
    CP_TRY(cp_loader_next(loader, &batch, error));
    cp_status status = train_on(trainer, batch, &report, error);
    cp_loader_release(loader, batch);
    CP_TRY(status);
    trainer->state.step++;
    report.seconds = cp_seconds() - start;
    CP_TRY(cd_log_step(trainer, &report, error));
    cd_emit(&trainer->events, (cd_event){CD_EVENT_STEP, .step = &report});
    return CP_OK;
}

static cp_status validate(cd_trainer *trainer, cp_error *error)
{
    cd_scores scores;
    CP_TRY(cd_detector_score(&trainer->validator, &trainer->engine, NULL, 0, &trainer->truth,
                             &trainer->events.listener, &scores, error));
    cd_emit(&trainer->events, (cd_event){CD_EVENT_SCORES, .scores = &scores});
    CP_TRY(cd_log_scores(trainer, &scores, error));
    double score = scores.segm[0] >= 0 ? scores.segm[0] : scores.bbox[0];
    if (score <= trainer->state.best_score)
        return CP_OK;
    trainer->state.best_score = score;
    return cd_save_weights(trainer, "best.safetensors", error);
}

/* The step's work is saved even if validation is stopped or fails. */
static cp_status reach_milestone(cd_trainer *trainer, cp_error *error)
{
    cp_status status = trainer->val_dataset ? validate(trainer, error) : CP_OK;
    CP_TRY(cd_save_last(trainer, error));
    if (trainer->state.step < trainer->state.steps)
        CP_TRY(cd_save_numbered(trainer, error));
    return status;
}

static cp_status run_steps(cd_trainer *trainer, cp_error *error)
{
    const cd_run_state *state = &trainer->state;
    double last_saved = cp_seconds();
    if (state->step >= state->steps) /* it may have been stopped in its last validation */
        return reach_milestone(trainer, error);
    while (state->step < state->steps) {
        CP_TRY(take_step(trainer, error));
        bool milestone = state->step == state->steps ||
                         state->step % (trainer->config.val_interval * trainer->steps_per_epoch) == 0;
        if (!milestone && !trainer->events.stop_asked && cp_seconds() - last_saved < SECONDS_BETWEEN_SAVES)
            continue;
        CP_TRY(milestone ? reach_milestone(trainer, error) : cd_save_last(trainer, error));
        last_saved = cp_seconds();
        if (trainer->events.stop_asked && state->step < state->steps)
            return CP_STOPPED;
    }
    return CP_OK;
}

cp_status cd_trainer_run(cd_trainer *trainer, cp_error *error)
{
    if (!trainer || !trainer->options.work_dir || trainer->ran)
        return cp_fail(error, CP_ERROR_ARGUMENT, "a trainer needs a work_dir, and runs once");
    trainer->ran = true;
    const cd_run_state *state = &trainer->state;
    cd_shape shape = trainer->engine.capacity.training;
    CP_TRY(cd_check_fit(
        trainer->plan.planned_bytes, trainer->plan.process_bytes, trainer->options.memory_budget,
        "use a smaller --batch-size, a smaller crop or a smaller model; `cocodet plan` shows the parts",
        error));
    CP_TRY(cd_engine_open(&trainer->engine, error));
    if (trainer->loaders[1])
        cp_loader_seek(trainer->loaders[1], 0, (uint64_t)trainer->stage1_steps);
    CP_TRY(trainer->resuming ? cd_restore(trainer, error) : start_weights(trainer, error));
    CP_TRY(cd_work_dir_open(trainer, error));
    cp_safetensors_close(&trainer->start);
    cd_note(&trainer->events,
            "%s on the %s with %d threads: %lld steps (%lld an epoch) of %d images at up to %dx%d, learning "
            "rate %.3g, in at most %s",
            trainer->card.model->name, trainer->engine.backend->name, trainer->options.threads,
            (long long)state->steps, (long long)trainer->steps_per_epoch, shape.batch, shape.width,
            shape.height, state->rate, cp_format_size(trainer->plan.planned_bytes).text);
    cp_status status = run_steps(trainer, error);
    if (status == CP_STOPPED)
        return cp_fail(error, CP_STOPPED,
                       "stopped and saved at step %lld of %lld; --resume goes on from there",
                       (long long)state->step, (long long)state->steps);
    if (status == CP_OK)
        report_counts(trainer, cd_current_loader(trainer));
    return status;
}
