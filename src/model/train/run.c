/* Carrying out a run: steps, validation and checkpoints. */
#include <stdlib.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "model/train/trainer.h"
#include "model/weights/checkpoint.h"

enum { SECONDS_BETWEEN_SAVES = 300 };

static cp_status load_start(cd_trainer *trainer, cp_error *error)
{
    const cd_metadata *theirs = &trainer->start_metadata;
    cd_loading loading = {.partial = true, .skip_classes = !cd_same_classes(&trainer->metadata, theirs)};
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
    cd_run_state *state = &trainer->state;
    cd_scores scores;
    CP_TRY(cd_predictor_score(&trainer->validator, &trainer->engine, NULL, 0, &trainer->truth,
                              &trainer->events.listener, &scores, error));
    cd_emit(&trainer->events, (cd_event){CD_EVENT_SCORES, .scores = &scores});
    CP_TRY(cd_log_scores(trainer, &scores, error));
    double score = scores.segm[0] >= 0 ? scores.segm[0] : scores.bbox[0];
    if (score < state->best_score && state->step >= state->steps)
        cd_note(&trainer->events, "predict with %s: its AP is %.3f, and that of " CD_LAST_FILE " is %.3f",
                cp_path_join(trainer->options.work_dir, CD_BEST_FILE).text, state->best_score, score);
    if (score <= state->best_score)
        return CP_OK;
    state->best_score = score;
    return cd_save_weights(trainer, CD_BEST_FILE, error);
}

/* A model that has learnt nothing yet has nothing to mend. */
static bool calibrates(const cd_trainer *trainer)
{
    return trainer->config.calibrates && cd_has_learnt(&trainer->state.recent);
}

static cp_status calibrate(cd_trainer *trainer, cp_error *error)
{
    CP_TRY(cd_calibrate(&trainer->calibration, &trainer->engine, &trainer->sample, cd_freezes_norms(trainer),
                        error));
    cp_buffer text = {0};
    cd_describe_calibration(&trainer->calibration, &text);
    if (text.length)
        cd_note(&trainer->events, "step %lld: %s", (long long)trainer->state.step, cp_buffer_string(&text));
    cp_buffer_free(&text);
    return CP_OK;
}

static cp_status check_run(cd_trainer *trainer, cp_error *error)
{
    cd_tile_scores scores = {.box_ap = trainer->calibration.box_ap};
    if (!calibrates(trainer))
        CP_TRY(cd_score_sample_tiles(&trainer->sample, &trainer->engine, &scores, error));
    /* Every rank has the same result, so only one reports it. */
    if (trainer->world.rank)
        return CP_OK;
    cd_self_check check =
        cd_judge_run(&trainer->state.recent, scores.box_ap, trainer->state.step, &trainer->events);
    cd_emit(&trainer->events, (cd_event){CD_EVENT_SELF_CHECK, .self_check = &check});
    return CP_OK;
}

static cp_status reach_milestone(cd_trainer *trainer, cp_error *error)
{
    bool last = trainer->state.step >= trainer->state.steps;
    if (!last)
        CP_TRY(cd_save_numbered(trainer, error));
    if (trainer->val_dataset)
        CP_TRY(validate(trainer, error));
    if (last)
        CP_TRY(check_run(trainer, error));
    trainer->state.validation_due = false;
    return cd_log_memory(trainer, true, error);
}

/* Everything that is made from the weights as prediction will have them. */
static cp_status publish_weights(cd_trainer *trainer, cp_error *error)
{
    if (calibrates(trainer))
        CP_TRY(calibrate(trainer, error));
    CP_TRY(cd_save_weights(trainer, CD_LAST_FILE, error));
    cp_status status = trainer->state.validation_due ? reach_milestone(trainer, error) : CP_OK;
    if (status == CP_OK || status == CP_STOPPED)
        CP_TRY(cd_write_report(trainer, error));
    return status;
}

/* The resume file comes first and says whether a validation is due, so whatever cuts the rest short costs no
 * steps, and a resumed run makes it up. */
static cp_status save_run(cd_trainer *trainer, cp_error *error)
{
    double start = cp_seconds();
    bool milestone = trainer->state.validation_due;
    CP_TRY(cd_save_resume_file(trainer, error));
    cp_status status = publish_weights(trainer, error);
    cd_undo_calibration(&trainer->calibration, &trainer->engine);
    if (milestone) {
        trainer->pace.last_milestone = cp_seconds();
        trainer->pace.milestone_seconds = trainer->pace.last_milestone - start;
    }
    return status;
}

static cp_status run_steps(cd_trainer *trainer, cp_error *error)
{
    cd_run_state *state = &trainer->state;
    const cd_ranks *world = &trainer->world;
    double last_saved = trainer->pace.last_milestone = cp_seconds();
    if (state->validation_due)
        CP_TRY(save_run(trainer, error));
    while (state->step < state->steps) {
        CP_TRY(cd_take_step(trainer, error));
        state->validation_due = cd_at_milestone(trainer);
        bool wanted = trainer->events.stop_asked || cp_seconds() - last_saved >= SECONDS_BETWEEN_SAVES;
        if (!state->validation_due && !cd_all_reduce_max(world, wanted))
            continue;
        CP_TRY(save_run(trainer, error));
        last_saved = cp_seconds();
        if (cd_all_reduce_max(world, trainer->events.stop_asked) && state->step < state->steps)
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
    trainer->state.validation_due |= state->step >= state->steps;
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
            trainer->metadata.model->name, cd_describe_device(&trainer->choice).text,
            trainer->options.threads, length, (long long)trainer->steps_per_epoch, shape.batch, shape.width,
            shape.height, state->rate,
            cd_describe_memory(trainer->plan.planned_bytes, trainer->plan.device_bytes).text);
    if (trainer->world.mpi)
        cd_note(&trainer->events, "that is for each of %d ranks", trainer->world.size);
    cp_status status = run_steps(trainer, error);
    trainer->out_of_step = status != CP_OK && status != CP_STOPPED;
    trainer->peak_device_bytes = cd_device_bytes_taken(&trainer->choice);
    if (status == CP_STOPPED)
        return cp_fail(error, CP_STOPPED,
                       "stopped and saved at step %lld of %lld; --resume goes on from there",
                       (long long)state->step, (long long)state->steps);
    if (status == CP_OK)
        cd_report_counts(trainer, cd_current_loader(trainer));
    return status;
}
