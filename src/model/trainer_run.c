/* Carrying out a run: steps, validation and checkpoints. */
#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"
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

/* The step's work is saved even if validation is stopped or fails. It is saved last, since a resumed run does
 * not come back for the other files. */
static cp_status reach_milestone(cd_trainer *trainer, cp_error *error)
{
    double start = cp_seconds();
    cp_status status = trainer->val_dataset ? validate(trainer, error) : CP_OK;
    if (status == CP_OK)
        status = cd_log_memory(trainer, true, error);
    cp_status numbered =
        trainer->state.step < trainer->state.steps ? cd_save_numbered(trainer, error) : CP_OK;
    CP_TRY(cd_save_last(trainer, error));
    CP_TRY(cd_write_report(trainer, error));
    trainer->pace.last_milestone = cp_seconds();
    trainer->pace.milestone_seconds = trainer->pace.last_milestone - start;
    return numbered == CP_OK ? status : numbered;
}

static cp_status run_steps(cd_trainer *trainer, cp_error *error)
{
    const cd_run_state *state = &trainer->state;
    double last_saved = trainer->pace.last_milestone = cp_seconds();
    if (state->step >= state->steps) /* it may have been stopped in its last validation */
        return reach_milestone(trainer, error);
    while (state->step < state->steps) {
        CP_TRY(cd_take_step(trainer, error));
        bool milestone = cd_at_milestone(trainer);
        bool stop = cd_team_largest(&trainer->team, trainer->events.stop_asked);
        if (!milestone && !stop && cp_seconds() - last_saved < SECONDS_BETWEEN_SAVES)
            continue;
        CP_TRY(milestone ? reach_milestone(trainer, error) : cd_save_last(trainer, error));
        last_saved = cp_seconds();
        if (milestone)
            stop = cd_team_largest(&trainer->team, trainer->events.stop_asked);
        else
            CP_TRY(cd_write_report(trainer, error));
        if (stop && state->step < state->steps)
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
    cd_shape shape = trainer->largest;
    CP_TRY(cd_require_fit(trainer, error));
    trainer->out_of_step = true;
    CP_TRY(cd_open_engine(trainer, error));
    if (trainer->loaders[1])
        cp_loader_seek(trainer->loaders[1], 0, (uint64_t)trainer->state.stage1_steps);
    CP_TRY(trainer->resuming ? cd_restore(trainer, error) : start_weights(trainer, error));
    CP_TRY(cd_work_dir_open(trainer, error));
    cp_safetensors_close(&trainer->start);
    cd_pin_current_loader(trainer);
    char length[48];
    if (state->minutes > 0)
        snprintf(length, sizeof length, "%g minutes of", state->minutes);
    else
        snprintf(length, sizeof length, "%lld", (long long)state->steps);
    cd_note(&trainer->events,
            "%s on %s with %d threads: %s steps (%lld an epoch) of %d images at up to %dx%d, learning "
            "rate %.3g, in at most %s",
            trainer->card.model->name, cd_describe_placement(&trainer->placement).text,
            trainer->options.threads, length, (long long)trainer->steps_per_epoch, shape.batch, shape.width,
            shape.height, state->rate,
            cd_describe_memory(trainer->plan.planned_bytes, trainer->plan.device_bytes).text);
    if (trainer->team.mpi)
        cd_note(&trainer->events, "that is for each of %d ranks", trainer->team.size);
    cp_status status = run_steps(trainer, error);
    trainer->out_of_step = status != CP_OK && status != CP_STOPPED;
    trainer->peak_device_bytes = cd_device_bytes_taken(&trainer->placement);
    if (status == CP_STOPPED)
        return cp_fail(error, CP_STOPPED,
                       "stopped and saved at step %lld of %lld; --resume goes on from there",
                       (long long)state->step, (long long)state->steps);
    if (status == CP_OK)
        cd_report_counts(trainer, cd_current_loader(trainer));
    return status;
}
