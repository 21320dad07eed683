#include "base/cpu.h"
#include "model/report/report.h"
#include "model/train/run.h"
#include "model/train/work_dir.h"

double cd_run_seconds(const cd_active_run *run)
{
    return run->trainer->saved.state.seconds + cp_seconds() - run->trainer->opened_at;
}

static cp_status save_resume_file(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    cd_run_state *state = &trainer->state;
    state->seconds = cd_run_seconds(run);
    cd_resume_contents contents = {
        .state = state,
        .record = &trainer->record,
        .rung = cd_taken_rung(&trainer->planner)->name,
        .loader_state = cd_loader_state(&trainer->loaders, cd_stage_after(&state->schedule, state->step)),
        .recipe = trainer->config.recipe.data,
    };
    return cd_save_resume_file(&run->checkpoints, &contents, error);
}

/* Calibrating a model that has learnt nothing yet would only cost time. */
static bool calibrates(const cd_trainer *trainer)
{
    return trainer->config.effective.schedule.calibrates &&
           cd_has_learnt(trainer->metadata.model->family, &trainer->state.recent);
}

static cp_status calibrate(cd_trainer *trainer, cp_error *error)
{
    const cd_run_state *state = &trainer->state;
    bool frozen_norms = cd_norms_frozen_after(&state->schedule, state->step);
    CP_TRY(
        cd_calibrate(&trainer->calibration, &trainer->engine, &trainer->sample_tiles, frozen_norms, error));
    cp_buffer text = {0};
    cd_describe_calibration(&trainer->calibration, &text);
    if (text.length)
        cd_note(&trainer->events, "step %lld: %s", (long long)state->step, cp_buffer_string(&text));
    cp_buffer_free(&text);
    return CP_OK;
}

/* Weights that hit nothing get none. */
static void take_threshold(cd_trainer *trainer, const cp_counting *counting)
{
    trainer->metadata.operating_threshold = counting->f1 > 0 ? counting->threshold : 0;
}

/* What the best weights have the highest of: the AP of rotated boxes, or else of masks, or else of boxes. */
static double main_score(const cd_scores *scores)
{
    if (scores->details->rotated)
        return scores->details->rotated->ap;
    return scores->segm[0] >= 0 ? scores->segm[0] : scores->bbox[0];
}

/* A score on a part of the images cannot be compared with the others, so it only goes into the logs. */
static cp_status validate(cd_active_run *run, size_t images, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    cd_run_state *state = &trainer->state;
    CP_TRY(cd_validate(&trainer->validation, &trainer->engine, images, state->step, error));
    cd_scores scores = cd_scores_of(&trainer->validation.evaluation);
    scores.all_images = trainer->validation.view.usable_count;
    take_threshold(trainer, &scores.details->counting);
    cd_emit(&trainer->events, (cd_event){.kind = CD_EVENT_SCORES, .scores = &scores});
    CP_TRY(cd_log_scores(&run->logs, state->step, &scores, error));
    if (scores.images < scores.all_images)
        return CP_OK;
    double score = main_score(&scores);
    if (score < state->best_score && state->step >= state->schedule.steps)
        cd_note(&trainer->events, "predict with %s: its AP is %.3f, and that of " CD_LAST_FILE " is %.3f",
                cp_path_join(trainer->options.work_dir, CD_BEST_FILE).text, state->best_score, score);
    if (score <= state->best_score)
        return CP_OK;
    state->best_score = score;
    return cd_save_weights(&run->checkpoints, CD_BEST_FILE, state->step, error);
}

static void take_threshold_of_training(cd_trainer *trainer, const cp_counting *counting, size_t count,
                                       const char *what)
{
    take_threshold(trainer, counting);
    if (counting->f1 > 0)
        cd_note(
            &trainer->events,
            "step %lld: without --val, the operating threshold of %g comes from %zu %s, where precision is "
            "%.3f, recall %.3f and the count error %.1f%%",
            (long long)trainer->state.step, counting->threshold, count, what, counting->precision,
            counting->recall, 100 * counting->count_error);
    else
        cd_note(&trainer->events,
                "step %lld: the weights find no object in %zu %s, so they get no operating threshold",
                (long long)trainer->state.step, count, what);
}

/* Only the rank that writes the weights needs it. Images that cannot be read are no reason to end a run. */
static cp_status score_training_images(cd_trainer *trainer, size_t images, cp_error *error)
{
    if (trainer->world.rank)
        return CP_OK;
    cd_validation *validation = &trainer->validation;
    cp_error failure;
    cp_status status = cd_validate(validation, &trainer->engine, images, trainer->state.step, &failure);
    if (status == CP_OK)
        take_threshold_of_training(trainer, &validation->evaluation.scores.details.counting, images,
                                   "training images");
    else if (status == CP_ERROR_DATA)
        cd_warning(&trainer->events, "%s; the operating threshold stays as it was", failure.message);
    else
        return cp_fail(error, status, "%s", failure.message);
    return CP_OK;
}

/* For a training set of slides, none of which can be predicted whole in a bounded time. */
static cp_status score_training_tiles(cd_trainer *trainer, cp_error *error)
{
    cd_tile_scores scores;
    CP_TRY(cd_score_sample_tiles(&trainer->sample_tiles, &trainer->engine, &scores, error));
    take_threshold_of_training(trainer, &scores.counting, (size_t)trainer->sample_tiles.count,
                               "tiles of the training images");
    return CP_OK;
}

static cp_status score_weights(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    const cd_validation *validation = &trainer->validation;
    double share = cd_validation_share(&run->pace, &trainer->state.schedule, trainer->state.step);
    size_t images = (size_t)cd_all_reduce_max(&trainer->world, (int)cd_images_for_share(validation, share));
    run->validation_share = cd_share_of_images(validation, images);
    if (validation->dataset)
        return validate(run, images, error);
    return images ? score_training_images(trainer, images, error) : score_training_tiles(trainer, error);
}

static cp_status self_check(cd_trainer *trainer, cp_error *error)
{
    cd_tile_scores scores = {.box_ap = trainer->calibration.box_ap};
    if (!calibrates(trainer))
        CP_TRY(cd_score_sample_tiles(&trainer->sample_tiles, &trainer->engine, &scores, error));
    /* Every rank has the same result, so only one reports it. */
    if (trainer->world.rank)
        return CP_OK;
    cd_self_check check = cd_judge_run(trainer->metadata.model->family, &trainer->state.recent, scores.box_ap,
                                       trainer->state.step, &trainer->events);
    cd_emit(&trainer->events, (cd_event){.kind = CD_EVENT_SELF_CHECK, .self_check = &check});
    return CP_OK;
}

static cp_status reach_milestone(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    cd_run_state *state = &trainer->state;
    bool last = state->step >= state->schedule.steps;
    double earlier_threshold = trainer->metadata.operating_threshold;
    double start = cp_seconds();
    CP_TRY(score_weights(run, error));
    run->validation_seconds = cp_seconds() - start;
    /* They were saved before, in case the validation is cut short. */
    if (trainer->metadata.operating_threshold != earlier_threshold)
        CP_TRY(cd_save_weights(&run->checkpoints, CD_LAST_FILE, state->step, error));
    if (!last)
        CP_TRY(cd_save_numbered(&run->checkpoints, state->step, state->step / state->schedule.steps_per_epoch,
                                error));
    if (last)
        CP_TRY(self_check(trainer, error));
    state->validation_due = false;
    return cd_log_memory(&run->logs, state->step, &trainer->planner.device, true, error);
}

static const char *config_name(const cd_trainer *trainer)
{
    if (trainer->options.config)
        return trainer->options.config;
    return trainer->config.recipe.length ? CD_RECIPE_FILE : "the default";
}

/* It only warns of a failure, since a run is worth more than its report. */
static void write_report(const cd_active_run *run)
{
    cd_trainer *trainer = run->trainer;
    const cd_run_state *state = &trainer->state;
    const cd_validation *validation = &trainer->validation;
    cd_phrase device = cd_describe_device(&trainer->planner.device);
    cd_report report = {
        .folder = trainer->options.work_dir,
        .step_log = CD_STEP_LOG,
        .score_log = CD_SCORE_LOG,
        .memory_log = CD_MEMORY_LOG,
        .loss_names = trainer->graph.loss_names,
        .loss_count = trainer->graph.loss_count,
        .rotated = trainer->graph.rotated,
        .model = trainer->metadata.model->name,
        .metadata = &trainer->metadata,
        .annotations = trainer->options.annotations,
        .val_annotations = trainer->options.val_annotations,
        .config = config_name(trainer),
        .device = device.text,
        .step = state->step,
        .steps = state->schedule.steps,
        .images_per_step = (int64_t)state->batch_size * state->ranks,
        .largest_sample = {.width = trainer->metadata.input_width, .height = trainer->metadata.input_height},
        .best_score = state->best_score,
        .seconds = cd_run_seconds(run),
        .planned_bytes = trainer->planner.plan.planned_bytes,
        .device_bytes = trainer->planner.plan.device_bytes,
        .evaluation = validation->evaluated_step ? &validation->evaluation : NULL,
        .evaluated = &validation->view,
        .evaluated_step = validation->evaluated_step,
        .sample_images = &trainer->sample_images,
        .engine = &trainer->engine,
    };
    cp_error failure;
    if (cd_write_report(&report, &failure) != CP_OK)
        cd_warning(&trainer->events, "%s; the run goes on without its report", failure.message);
}

/* All that is made from the calibrated weights, which are those that prediction will have. */
static cp_status publish_weights(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    if (calibrates(trainer))
        CP_TRY(calibrate(trainer, error));
    CP_TRY(cd_save_weights(&run->checkpoints, CD_LAST_FILE, trainer->state.step, error));
    cp_status status = trainer->state.validation_due ? reach_milestone(run, error) : CP_OK;
    if (status != CP_OK && status != CP_STOPPED)
        return status;
    if (!trainer->world.rank)
        write_report(run);
    CP_TRY(trainer->engine.backend->wait(trainer->engine.device, NULL, error));
    return status;
}

/* The resume file comes first and says whether a validation is due. If the rest is cut short, no steps are
 * lost, and a resumed run begins with that validation. */
cp_status cd_save_run(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    double start = cd_run_seconds(run);
    bool milestone = trainer->state.validation_due;
    CP_TRY(save_resume_file(run, error));
    cp_status status = publish_weights(run, error);
    cd_undo_calibration(&trainer->calibration, &trainer->engine);
    if (milestone && status == CP_OK) {
        double end = cd_run_seconds(run);
        cd_milestone_cost seconds = {.fixed = end - start - run->validation_seconds,
                                     .validation = run->validation_seconds / run->validation_share};
        cd_time_milestone(&run->pace, end, seconds);
    }
    return status;
}

void cd_save_after_failure(cd_active_run *run)
{
    int64_t step = run->trainer->state.step;
    if (!step || save_resume_file(run, NULL) != CP_OK)
        return;
    if (cd_save_weights(&run->checkpoints, CD_LAST_FILE, step, NULL) == CP_OK)
        cd_note(&run->trainer->events, "saved at step %lld; --resume goes on from there", (long long)step);
}
