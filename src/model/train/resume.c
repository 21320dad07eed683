/* The resume file. It holds all that a run needs, so no two files have to change together. */
#include <inttypes.h>
#include <stdlib.h>

#include "model/train/trainer.h"

static size_t resume_sections(const cd_trainer *trainer, cd_section sections[4])
{
    const cd_weights *weights = &trainer->engine.weights;
    sections[0] = (cd_section){"", weights->weights, false};
    sections[1] = (cd_section){"first_moment.", weights->first_moments, true};
    sections[2] = (cd_section){"second_moment.", weights->second_moments, true};
    sections[3] = (cd_section){"average.", weights->ema, false};
    return trainer->engine.ema ? 4 : 3;
}

static double saved_number(const cp_safetensors *file, const char *key)
{
    const char *text = cp_safetensors_metadata(file, key);
    return text ? cp_json_number(&(cp_json){.at = text}) : NAN;
}

static cp_status read_state(const cp_safetensors *file, cd_run_state *state, cp_error *error)
{
    double step = saved_number(file, "step"), steps = saved_number(file, "steps"),
           batch_size = saved_number(file, "batch_size");
    const char *seed = cp_safetensors_metadata(file, "seed");
    *state = (cd_run_state){.rate = saved_number(file, "lr"), .best_score = saved_number(file, "best_score")};
    if (!(step >= 0 && step < 1e15 && steps >= 1 && steps < 1e15 && batch_size >= 1 && batch_size < 1e9 &&
          isfinite(state->rate + state->best_score)) ||
        !seed)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: its metadata is damaged; start anew with --load-from " CD_LAST_FILE, file->path);
    state->step = (int64_t)step;
    state->steps = (int64_t)steps;
    double ranks = saved_number(file, "ranks");
    state->ranks = ranks >= 1 && ranks <= batch_size && fmod(batch_size, ranks) == 0 ? (int)ranks : 1;
    state->batch_size = (int)batch_size / state->ranks;
    state->seed = strtoull(seed, NULL, 10);
    double minutes = saved_number(file, "minutes"), seconds = saved_number(file, "seconds"),
           most_steps = saved_number(file, "most_steps"), stage1_steps = saved_number(file, "stage1_steps");
    if (minutes > 0 && minutes <= 1e7 && seconds >= 0 && seconds < 1e15 && most_steps >= 0 &&
        most_steps < 1e15) {
        state->minutes = minutes;
        state->earlier_seconds = seconds;
        state->most_steps = (int64_t)most_steps;
    }
    state->stage1_steps = stage1_steps >= 0 && stage1_steps < 1e15 ? (int64_t)stage1_steps : CD_NONE;
    double loss_scale = saved_number(file, "loss_scale"), scaled_step = saved_number(file, "scaled_step");
    if (loss_scale > 0 && loss_scale < 1e30 && scaled_step >= 0 && scaled_step <= step) {
        state->loss_scale = loss_scale;
        state->scaled_step = (int64_t)scaled_step;
    }
    state->validation_due = saved_number(file, "validation_due") == 1;
    double recent_steps = saved_number(file, "recent_steps");
    if (recent_steps >= 1 && recent_steps < 1e6)
        state->recent = (cd_recent_losses){.loss_cls = saved_number(file, "recent_loss_cls"),
                                           .loss_bbox = saved_number(file, "recent_loss_bbox"),
                                           .instances = fmax(saved_number(file, "recent_instances"), 0),
                                           .unmatched = fmax(saved_number(file, "recent_unmatched"), 0),
                                           .steps = (int)recent_steps};
    return CP_OK;
}

/* An older file has no record, so what can be told of its options is pointed out. */
static cp_status inherit_options(cd_trainer *trainer, cp_error *error)
{
    const char *path = trainer->start.path, *text = cp_safetensors_metadata(&trainer->start, "run");
    if (text) {
        CP_TRY(cp_json_tree_parse(text, strlen(text), path, &trainer->saved_tree, error));
        CP_TRY(cd_read_run_record(trainer->saved_tree, path, &trainer->saved, error));
        return cd_inherit_options(&trainer->options, &trainer->saved, path, error);
    }
    if (!trainer->options.annotations)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s is from an older cocodet, and does not name the run's data; repeat the original "
                       "command with --resume, and with its --config if it had one",
                       path);
    cd_note(&trainer->events,
            "%s is from an older cocodet, and does not hold the run's flags, such as --max-masks, so only "
            "those given now apply",
            path);
    if (trainer->state.best_score >= 0 && !trainer->options.val_annotations)
        cd_warning(&trainer->events,
                   "%s: the run had a validation set; without --val, " CD_BEST_FILE " stays as it is", path);
    return CP_OK;
}

cp_status cd_find_resume_file(cd_trainer *trainer, cp_error *error)
{
    if (!trainer->options.resume || !trainer->options.work_dir)
        return CP_OK;
    trainer->resume_path = cd_work_path(trainer, CD_RESUME_FILE);
    trainer->resuming = cp_path_exists(trainer->resume_path.text);
    if (!trainer->resuming && cp_path_exists(cd_work_path(trainer, CD_LAST_FILE).text))
        return cp_fail(
            error, CP_ERROR_IO,
            "%s is not there, so the run cannot be resumed; start anew with --load-from its " CD_LAST_FILE,
            trainer->resume_path.text);
    if (!trainer->resuming) {
        cd_note(&trainer->events, "%s has no checkpoint yet, so the run starts from the beginning",
                trainer->options.work_dir);
        return CP_OK;
    }
    CP_TRY(cp_safetensors_open(&trainer->start, trainer->resume_path.text, error));
    CP_TRY(cd_metadata_read(&trainer->start, &trainer->start_metadata, error));
    CP_TRY(read_state(&trainer->start, &trainer->state, error));
    return inherit_options(trainer, error);
}

cp_status cd_restore(cd_trainer *trainer, cp_error *error)
{
    const cp_safetensors *file = &trainer->start;
    cd_section sections[4];
    for (size_t i = 0; i < resume_sections(trainer, sections); i++)
        CP_TRY(cd_checkpoint_read(file, &trainer->engine, sections[i], &(cd_loading){0}, error));
    const char *position = cp_safetensors_metadata(file, "loader");
    CP_TRY(cp_loader_restore(cd_current_loader(trainer), position ? position : "", error));
    cd_note(&trainer->events, "resuming after step %" PRId64, trainer->state.step);
    return CP_OK;
}

/* ---- Saving ---- */

static void add_number(cp_buffer *header, const char *key, double value)
{
    cp_buffer text = {0};
    cp_put_double(&text, NULL, value);
    cd_add_header_entry(header, key, "%s", cp_buffer_string(&text));
    header->failed |= text.failed;
    cp_buffer_free(&text);
}

static void add_record(cp_buffer *header, const cd_run_record *record)
{
    cp_buffer text = {0};
    cd_put_run_record(&text, record);
    cd_add_header_entry(header, "run", "%s", cp_buffer_string(&text));
    header->failed |= text.failed;
    cp_buffer_free(&text);
}

cp_status cd_save_resume_file(cd_trainer *trainer, cp_error *error)
{
    const cd_run_state *state = &trainer->state;
    cp_buffer header = {0};
    add_number(&header, "steps", (double)state->steps);
    add_number(&header, "batch_size", (double)state->batch_size * state->ranks);
    add_number(&header, "ranks", state->ranks);
    cd_add_header_entry(&header, "rung", "%s", cd_taken_rung(trainer)->name);
    add_number(&header, "lr", state->rate);
    add_number(&header, "best_score", state->best_score);
    cd_add_header_entry(&header, "seed", "%" PRIu64, state->seed);
    cd_add_header_entry(&header, "config_hash", "%" PRIu64,
                        cd_hash_config(trainer->config.tree, &header.failed));
    add_record(&header, &trainer->record);
    cd_add_header_entry(&header, "loader", "%s",
                        trainer->ahead ? cp_buffer_string(&trainer->position)
                                       : cp_loader_state(cd_current_loader(trainer)));
    if (trainer->recipe.length)
        cd_add_header_entry(&header, "recipe", "%s", trainer->recipe.data);
    if (state->minutes > 0) {
        add_number(&header, "minutes", state->minutes);
        add_number(&header, "seconds", cd_seconds_spent(trainer));
        add_number(&header, "most_steps", (double)state->most_steps);
    }
    add_number(&header, "stage1_steps", (double)state->stage1_steps);
    if (state->loss_scale > 0) {
        add_number(&header, "loss_scale", state->loss_scale);
        add_number(&header, "scaled_step", (double)state->scaled_step);
    }
    add_number(&header, "validation_due", state->validation_due);
    add_number(&header, "recent_loss_cls", state->recent.loss_cls);
    add_number(&header, "recent_loss_bbox", state->recent.loss_bbox);
    add_number(&header, "recent_instances", state->recent.instances);
    add_number(&header, "recent_unmatched", state->recent.unmatched);
    add_number(&header, "recent_steps", state->recent.steps);
    cd_section sections[4];
    return cd_save_sections(trainer, CD_RESUME_FILE, sections, resume_sections(trainer, sections), &header,
                            error);
}
