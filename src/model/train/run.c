#include "model/train/run.h"

#include <unistd.h>

#include "base/cpu.h"
#include "model/report/report.h"
#include "model/runtime/profile_report.h"
#include "model/train/losses.h"
#include "model/train/work_dir.h"

enum { SECONDS_BETWEEN_SAVES = 300, STEPS_BEFORE_WATCHING = 200 };

/* Of the next step. */
static int current_stage(const cd_trainer *trainer)
{
    return cd_stage_after(&trainer->state.schedule, trainer->state.step);
}

/* Stage 2 goes on through the epoch from where stage 1 stops. */
static void place_stage2_loader(const cd_trainer *trainer)
{
    if (trainer->loaders.stages > 1)
        cp_loader_seek(trainer->loaders.of_stage[1], 0, (uint64_t)trainer->state.schedule.stage1_steps);
}

/* ---- Starting ---- */

static cp_status restore(cd_trainer *trainer, cp_error *error)
{
    const char *loader_state = trainer->saved.texts.loader_state;
    cp_loader *loader = trainer->loaders.of_stage[current_stage(trainer)];
    CP_TRY(cd_read_resume_tensors(&trainer->start.file, &trainer->engine, error));
    CP_TRY(cp_loader_restore(loader, loader_state ? loader_state : "", error));
    trainer->metadata.operating_threshold = trainer->start.metadata.operating_threshold;
    cd_note(&trainer->events, "resuming after step %lld", (long long)trainer->state.step);
    return CP_OK;
}

/* The weights of --load-from need no protection: they are moved aside with the run that they belong to. */
static cp_status open_work_dir(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    const cd_train_options *options = &trainer->options;
    const cd_run_state *state = &trainer->state;
    const char *inputs[] = {options->annotations, options->val_annotations, options->config,
                            options->class_file, trainer->config.given.data.class_file.text};
    size_t checkpoint_bytes =
        cd_checkpoints_bytes(&run->checkpoints, &state->schedule, trainer->validation.dataset != NULL);
    size_t log_bytes =
        cd_log_bytes(state->schedule.steps - state->step, trainer->validation.truth.category_ids.count);
    bool has_new_recipe = trainer->config.recipe.length && !trainer->saved.found;
    cd_work_dir_request request = {
        .folder = options->work_dir,
        .inputs = inputs,
        .input_count = CP_COUNT(inputs),
        .needed_bytes = cp_size_add(cp_size_add(checkpoint_bytes, log_bytes), CD_REPORT_BYTES),
        .resuming = trainer->saved.found,
        .recipe = has_new_recipe ? &trainer->config.recipe : NULL,
    };
    CP_TRY(cd_work_dir_open(&request, &trainer->events, &run->lock, error));
    return cd_logs_open(&run->logs, options->work_dir, state->schedule.steps_per_epoch, state->step,
                        state->validation_due, error);
}

static cp_status open_stepper(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    const cd_rung *rung = cd_taken_rung(&trainer->planner);
    run->stepper = (cd_stepper){
        .engine = &trainer->engine,
        .world = &trainer->world,
        .normalization = &trainer->metadata.normalization,
        .config = &trainer->config.effective,
        .class_of_label = trainer->data.class_of_label,
        .max_masks = trainer->options.max_masks,
        .precision = rung->precision,
        .batch_size = trainer->planner.workload.training.batch,
        .micro_batch = rung->micro_batch,
    };
    return cd_stepper_open(&run->stepper, error);
}

/* The ranks share out the validation images, and each calibrates in about three passes over the sample tiles.
 */
static cd_pace first_pace(const cd_active_run *run)
{
    const cd_trainer *trainer = run->trainer;
    const cd_sample_tiles *tiles = &trainer->sample_tiles;
    const cd_validation *validation = &trainer->validation;
    cd_shape batch = trainer->planner.workload.training;
    double step = (double)batch.batch * batch.height * batch.width;
    /* A mask head trains on several RoIs for each object and predicts on one, which makes a step dearer. */
    if (trainer->graph.most_proposals && cd_yields_masks(&trainer->graph))
        step *= 2.5;
    double validating = validation->predictor.all_pixels / cd_predictor_ranks(&validation->predictor).size;
    double calibrating = 3.0 * tiles->count * tiles->shape.height * tiles->shape.width;
    return (cd_pace){
        .last_milestone = cd_run_seconds(run),
        .work = {.fixed = calibrating / step, .validation = validating / step},
        .least_share = cd_share_of_images(validation, cd_images_for_share(validation, 0)),
        .draws_curve = validation->dataset != NULL,
    };
}

static void announce_run(cd_trainer *trainer)
{
    const cd_schedule *schedule = &trainer->state.schedule;
    const cd_planner *planner = &trainer->planner;
    cd_shape shape = planner->workload.training;
    char length[48];
    if (schedule->minutes > 0)
        snprintf(length, sizeof length, "%g minutes of", schedule->minutes);
    else
        snprintf(length, sizeof length, "%lld", (long long)schedule->steps);
    cd_note(&trainer->events,
            "%s on %s with %d thread%s: %s steps (%lld an epoch) of %d images at up to %dx%d, learning "
            "rate %.3g, in at most %s",
            trainer->metadata.model->name, cd_describe_device(&planner->device).text,
            trainer->options.threads, trainer->options.threads == 1 ? "" : "s", length,
            (long long)schedule->steps_per_epoch, shape.batch, shape.width, shape.height, schedule->rate,
            cd_describe_memory(planner->plan.planned_bytes, planner->plan.device_bytes).text);
    if (trainer->world.mpi)
        cd_note(&trainer->events, "that is for each of %d ranks", trainer->world.size);
}

static cp_status start_run(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    cd_run_state *state = &trainer->state;
    CP_TRY(cd_open_engine(&trainer->planner, &trainer->engine, &trainer->events, error));
    CP_TRY(open_stepper(run, error));
    place_stage2_loader(trainer);
    if (trainer->saved.found)
        CP_TRY(restore(trainer, error));
    else
        CP_TRY(cd_initialize_weights(&trainer->engine, &trainer->metadata, state->seed, &trainer->start,
                                     &trainer->events, error));
    state->validation_due |= state->step >= state->schedule.steps;
    if (!trainer->world.rank)
        CP_TRY(open_work_dir(run, error));
    cp_safetensors_close(&trainer->start.file);
    cd_pin_loader(&trainer->loaders, current_stage(trainer), &trainer->engine);
    announce_run(trainer);
    run->pace = first_pace(run);
    return CP_OK;
}

/* ---- Steps ---- */

static cp_status refuse_batch(const cd_trainer *trainer, const cp_batch *batch, cp_error *error)
{
    cp_buffer names = {0};
    if (!trainer->state.step && trainer->options.load_from)
        cp_buffer_text(&names, trainer->options.load_from);
    for (int i = 0; i < batch->size; i++)
        cp_buffer_printf(&names, "%s%s", names.length ? ", " : "",
                         cp_dataset_image_path(trainer->data.dataset, (size_t)batch->image_index[i]));
    cp_error_set(error, CP_ERROR_DATA,
                 "step %lld: the loss or its gradient is not finite, so the run stops and the checkpoints "
                 "stay as they were; lower --lr, or check these files: %s",
                 (long long)trainer->state.step + 1, cp_buffer_string(&names));
    cp_buffer_free(&names);
    return CP_ERROR_DATA;
}

/* Fills in all of the report but its time and the run's length. */
static cp_status train_on_batch(cd_active_run *run, const cp_batch *batch, cd_step *report, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    cd_run_state *state = &trainer->state;
    cd_losses *losses = &run->losses;
    CP_TRY(cd_take_step(&run->stepper, batch, &trainer->loaders, state, losses, error));
    if (!isfinite(cd_total_loss(losses) + losses->gradient_norm))
        return refuse_batch(trainer, batch, error);
    state->step++;
    *report = (cd_step){
        .step = state->step,
        .epoch = (int64_t)batch->epoch + 1,
        .learning_rate = cd_learning_rate(&state->schedule, state->step),
    };
    cd_report_losses(report, &trainer->graph, losses);
    cd_add_recent_losses(&state->recent, report, losses->instances);
    return CP_OK;
}

static cp_status train_on_next_batch(cd_active_run *run, cd_step *report, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    int stage = current_stage(trainer);
    if (stage)
        cd_switch_to_stage2(&trainer->loaders, trainer->state.step + 1, &trainer->engine, &trainer->events);
    const cp_batch *batch;
    cp_status status = cd_next_batch(&trainer->loaders, stage, &batch, error);
    if (status != CP_OK) {
        cd_save_after_failure(run);
        return status;
    }
    status = train_on_batch(run, batch, report, error);
    cp_loader_release(trainer->loaders.of_stage[stage], batch);
    return status;
}

/* Not in the first steps of a longer run, whose boxes are still too poor to win priors. */
static void watch_unmatched(cd_active_run *run)
{
    cd_trainer *trainer = run->trainer;
    const cd_run_state *state = &trainer->state;
    bool warmed_up = state->step >= CP_MIN(STEPS_BEFORE_WATCHING, state->schedule.steps);
    if (warmed_up && !run->warned_of_unmatched && !trainer->world.rank)
        run->warned_of_unmatched =
            cd_warn_of_unmatched(trainer->metadata.model->family, &state->recent, &trainer->events);
}

static cp_status take_and_log_step(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    cd_run_state *state = &trainer->state;
    double start = cp_seconds();
    cd_step report;
    CP_TRY(train_on_next_batch(run, &report, error));
    report.seconds = cp_seconds() - start;
    if (cd_keep_pace(&run->pace, &state->schedule, state->step, report.seconds, cd_run_seconds(run),
                     &trainer->world))
        place_stage2_loader(trainer);
    report.steps = state->schedule.steps;
    watch_unmatched(run);
    CP_TRY(cd_log_step(&run->logs, &report, error));
    CP_TRY(cd_log_memory(&run->logs, state->step, &trainer->planner.device, false, error));
    cd_emit(&trainer->events, (cd_event){.kind = CD_EVENT_STEP, .step = &report});
    return CP_OK;
}

static cp_status take_steps(cd_active_run *run, cp_error *error)
{
    cd_run_state *state = &run->trainer->state;
    const cd_events *events = &run->trainer->events;
    const cd_ranks *world = &run->trainer->world;
    double last_saved = cp_seconds();
    if (state->validation_due)
        CP_TRY(cd_save_run(run, error));
    while (state->step < state->schedule.steps) {
        CP_TRY(take_and_log_step(run, error));
        state->validation_due =
            cd_at_milestone(&run->pace, &state->schedule, state->step, cd_run_seconds(run), world);
        bool wants_to_save = events->stop_asked || cp_seconds() - last_saved >= SECONDS_BETWEEN_SAVES;
        if (!state->validation_due && !cd_all_reduce_max(world, wants_to_save))
            continue;
        CP_TRY(cd_save_run(run, error));
        last_saved = cp_seconds();
        if (cd_all_reduce_max(world, events->stop_asked) && state->step < state->schedule.steps)
            return CP_STOPPED;
    }
    return CP_OK;
}

static cp_status train(cd_active_run *run, cp_error *error)
{
    cd_trainer *trainer = run->trainer;
    CP_TRY(start_run(run, error));
    cp_status status = take_steps(run, error);
    trainer->peak_device_bytes = cd_device_bytes_taken(&trainer->planner.device);
    if (status == CP_OK || status == CP_STOPPED)
        cd_report_profile(trainer->engine.profiler, &trainer->events);
    if (status == CP_STOPPED)
        return cp_fail(error, CP_STOPPED,
                       "stopped and saved at step %lld of %lld; --resume goes on from there",
                       (long long)trainer->state.step, (long long)trainer->state.schedule.steps);
    if (status == CP_OK)
        cd_note_loader_counts(&trainer->loaders, current_stage(trainer), &trainer->events);
    return status;
}

cp_status cd_carry_out_run(cd_trainer *trainer, cp_error *error)
{
    cd_checkpoints checkpoints = {
        .folder = trainer->world.rank ? NULL : trainer->options.work_dir,
        .engine = &trainer->engine,
        .metadata = &trainer->metadata,
        .kept = trainer->config.effective.schedule.kept_checkpoints,
    };
    cd_active_run run = {.trainer = trainer, .checkpoints = checkpoints, .lock = -1};
    cp_status status = train(&run, error);
    cd_stepper_free(&run.stepper);
    cd_logs_close(&run.logs);
    if (run.lock >= 0)
        close(run.lock);
    return status;
}
