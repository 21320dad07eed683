#include "model/train/resume_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "model/train/work_dir.h"

enum { MOST_SECTIONS = 4 };

static size_t list_sections(const cd_engine *engine, cd_section sections[MOST_SECTIONS])
{
    const cd_weights *weights = &engine->weights;
    size_t count = 0;
    sections[count++] = (cd_section){.prefix = "", .floats = weights->weights};
    sections[count++] =
        (cd_section){.prefix = "first_moment.", .floats = weights->first_moments, .trained_only = true};
    if (!engine->sgd)
        sections[count++] =
            (cd_section){.prefix = "second_moment.", .floats = weights->second_moments, .trained_only = true};
    if (engine->ema)
        sections[count++] = (cd_section){.prefix = "average.", .floats = weights->ema};
    return count;
}

/* ---- Reading ---- */

/* NaN if it is absent, which fails every comparison. */
static double saved_number(const cp_safetensors *file, const char *key)
{
    const char *text = cp_safetensors_metadata(file, key);
    return text ? cp_json_number(&(cp_json){.at = text}) : NAN;
}

static bool is_count(double number)
{
    return number >= 0 && number < 1e15;
}

/* What every version has written. False if any of it is damaged. */
static bool read_required(const cp_safetensors *file, cd_run_state *state)
{
    double step = saved_number(file, "step");
    double steps = saved_number(file, "steps");
    double images = saved_number(file, "batch_size"); /* of all ranks */
    double rate = saved_number(file, "lr");
    double best_score = saved_number(file, "best_score");
    const char *seed = cp_safetensors_metadata(file, "seed");
    bool has_length = is_count(step) && is_count(steps) && steps >= 1;
    bool has_batch = images >= 1 && images < 1e9;
    if (!has_length || !has_batch || !isfinite(rate + best_score) || !seed)
        return false;
    double saved_ranks = saved_number(file, "ranks");
    int ranks =
        saved_ranks >= 1 && saved_ranks <= images && fmod(images, saved_ranks) == 0 ? (int)saved_ranks : 1;
    *state = (cd_run_state){
        .step = (int64_t)step,
        .batch_size = (int)images / ranks,
        .ranks = ranks,
        .seed = strtoull(seed, NULL, 10),
        .schedule = {.steps = (int64_t)steps, .rate = rate},
        .best_score = best_score,
    };
    return true;
}

static void read_timing(const cp_safetensors *file, cd_run_state *state)
{
    double minutes = saved_number(file, "minutes");
    double seconds = saved_number(file, "seconds");
    double most_steps = saved_number(file, "most_steps");
    if (minutes > 0 && minutes <= 1e7 && is_count(seconds) && is_count(most_steps)) {
        state->schedule.minutes = minutes;
        state->schedule.most_steps = (int64_t)most_steps;
        state->seconds = seconds;
    }
}

static cd_loss_scale read_loss_scale(const cp_safetensors *file, int64_t step)
{
    double scale = saved_number(file, "loss_scale");
    double changed_at = saved_number(file, "scaled_step");
    if (scale > 0 && scale < 1e30 && changed_at >= 0 && changed_at <= (double)step)
        return (cd_loss_scale){.scale = scale, .changed_at = (int64_t)changed_at};
    return (cd_loss_scale){0};
}

static cd_recent_losses read_recent_losses(const cp_safetensors *file)
{
    double steps = saved_number(file, "recent_steps");
    if (!(steps >= 1 && steps < 1e6))
        return (cd_recent_losses){0};
    return (cd_recent_losses){
        .loss_cls = saved_number(file, "recent_loss_cls"),
        .loss_bbox = saved_number(file, "recent_loss_bbox"),
        .instances = fmax(saved_number(file, "recent_instances"), 0),
        .unmatched = fmax(saved_number(file, "recent_unmatched"), 0),
        .steps = (int)steps,
    };
}

cp_status cd_read_resume_file(const cp_safetensors *file, cd_run_state *state, cd_resume_texts *texts,
                              cp_error *error)
{
    if (!read_required(file, state))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: its metadata is damaged; start anew with --load-from " CD_LAST_FILE, file->path);
    read_timing(file, state);
    double stage1_steps = saved_number(file, "stage1_steps");
    state->schedule.stage1_steps = is_count(stage1_steps) ? (int64_t)stage1_steps : CD_NONE;
    state->loss_scale = read_loss_scale(file, state->step);
    state->validation_due = saved_number(file, "validation_due") == 1;
    state->recent = read_recent_losses(file);
    *texts = (cd_resume_texts){
        .rung = cp_safetensors_metadata(file, "rung"),
        .loader_state = cp_safetensors_metadata(file, "loader"),
        .recipe = cp_safetensors_metadata(file, "recipe"),
        .record = cp_safetensors_metadata(file, "run"),
        .config_hash = cp_safetensors_metadata(file, "config_hash"),
    };
    return CP_OK;
}

cp_status cd_read_resume_tensors(const cp_safetensors *file, const cd_engine *engine, cp_error *error)
{
    cd_section sections[MOST_SECTIONS];
    size_t count = list_sections(engine, sections);
    for (size_t i = 0; i < count; i++)
        CP_TRY(cd_checkpoint_read(file, engine, sections[i], &(cd_loading){0}, error));
    return CP_OK;
}

/* ---- Saving ---- */

/* It frees the text. */
static void add_text(cp_buffer *header, const char *key, cp_buffer *text)
{
    cd_add_header_entry(header, key, "%s", cp_buffer_string(text));
    header->failed |= text->failed;
    cp_buffer_free(text);
}

static void add_number(cp_buffer *header, const char *key, double value)
{
    cp_buffer text = {0};
    cp_put_double(&text, NULL, value);
    add_text(header, key, &text);
}

static void add_definition(cp_buffer *header, const cd_resume_contents *contents)
{
    const cd_run_state *state = contents->state;
    add_number(header, "steps", (double)state->schedule.steps);
    add_number(header, "batch_size", (double)state->batch_size * state->ranks);
    add_number(header, "ranks", state->ranks);
    cd_add_header_entry(header, "rung", "%s", contents->rung);
    add_number(header, "lr", state->schedule.rate);
    add_number(header, "best_score", state->best_score);
    cd_add_header_entry(header, "seed", "%" PRIu64, state->seed);
    uint64_t config_hash = cd_config_hash(state->schedule.config, &header->failed);
    cd_add_header_entry(header, "config_hash", "%" PRIu64, config_hash);
    cp_buffer record = {0};
    cd_put_run_record(&record, contents->record);
    add_text(header, "run", &record);
    cd_add_header_entry(header, "loader", "%s", contents->loader_state);
    if (contents->recipe)
        cd_add_header_entry(header, "recipe", "%s", contents->recipe);
}

static void add_progress(cp_buffer *header, const cd_run_state *state)
{
    const cd_schedule *schedule = &state->schedule;
    if (schedule->minutes > 0) {
        add_number(header, "minutes", schedule->minutes);
        add_number(header, "seconds", state->seconds);
        add_number(header, "most_steps", (double)schedule->most_steps);
    }
    add_number(header, "stage1_steps", (double)schedule->stage1_steps);
    if (state->loss_scale.scale > 0) {
        add_number(header, "loss_scale", state->loss_scale.scale);
        add_number(header, "scaled_step", (double)state->loss_scale.changed_at);
    }
    add_number(header, "validation_due", state->validation_due);
    add_number(header, "recent_loss_cls", state->recent.loss_cls);
    add_number(header, "recent_loss_bbox", state->recent.loss_bbox);
    add_number(header, "recent_instances", state->recent.instances);
    add_number(header, "recent_unmatched", state->recent.unmatched);
    add_number(header, "recent_steps", state->recent.steps);
}

cp_status cd_save_resume_file(const cd_checkpoints *checkpoints, const cd_resume_contents *contents,
                              cp_error *error)
{
    cp_buffer header = {0};
    add_definition(&header, contents);
    add_progress(&header, contents->state);
    cd_section sections[MOST_SECTIONS];
    size_t count = list_sections(checkpoints->engine, sections);
    return cd_save_sections(checkpoints, CD_RESUME_FILE, contents->state->step, sections, count, &header,
                            error);
}
