/* The files of a run. The resume file holds all that a run needs, so no two files have to change together.
 * Rank 0 alone writes them. */
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "model/checkpoint.h"
#include "model/trainer.h"

#define RESUME_FILE "resume.safetensors"

static cp_path path_of(const cd_trainer *trainer, const char *name)
{
    return cp_path_join(trainer->options.work_dir, name);
}

/* The files of the work folder that match a pattern, in sorted order. Free them with globfree. */
static cp_status find_files(const cd_trainer *trainer, const char *pattern, glob_t *found, cp_error *error)
{
    cp_buffer escaped = {0};
    for (const char *c = trainer->options.work_dir; *c; c++)
        cp_buffer_printf(&escaped, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
    *found = (glob_t){0};
    bool failed = escaped.failed || glob(cp_path_join(cp_buffer_string(&escaped), pattern).text, 0, NULL,
                                         found) == GLOB_NOSPACE;
    cp_buffer_free(&escaped);
    return failed ? cp_fail_memory(error, "the list of the work folder") : CP_OK;
}

/* ---- Resuming ---- */

static size_t resume_sections(const cd_trainer *trainer, cd_section sections[4])
{
    const cd_weights *weights = &trainer->engine.weights;
    sections[0] = (cd_section){"", weights->weights, false};
    sections[1] = (cd_section){"first_moment.", weights->first_moments, true};
    sections[2] = (cd_section){"second_moment.", weights->second_moments, true};
    sections[3] = (cd_section){"average.", weights->averages, false};
    return trainer->engine.averages ? 4 : 3;
}

static double saved_number(const cp_safetensors *file, const char *key)
{
    const char *text = cp_safetensors_metadata(file, key);
    return text ? cp_json_number(&(cp_json){.at = text}) : NAN;
}

cp_status cd_find_resume_file(cd_trainer *trainer, cp_error *error)
{
    if (!trainer->options.resume || !trainer->options.work_dir)
        return CP_OK;
    trainer->resume_path = path_of(trainer, RESUME_FILE);
    trainer->resuming = cp_path_exists(trainer->resume_path.text);
    if (!trainer->resuming && cp_path_exists(path_of(trainer, CD_LAST_FILE).text))
        return cp_fail(
            error, CP_ERROR_IO,
            "%s is not there, so the run cannot be resumed; start anew with --load-from its " CD_LAST_FILE,
            trainer->resume_path.text);
    if (!trainer->resuming) {
        cd_note(&trainer->events, "%s has no checkpoint yet, so the run starts from the beginning",
                trainer->options.work_dir);
        return CP_OK;
    }
    const cp_safetensors *file = &trainer->start;
    CP_TRY(cp_safetensors_open(&trainer->start, trainer->resume_path.text, error));
    CP_TRY(cd_card_read(file, &trainer->start_card, error));
    double step = saved_number(file, "step"), steps = saved_number(file, "steps"),
           batch_size = saved_number(file, "batch_size");
    const char *seed = cp_safetensors_metadata(file, "seed");
    cd_run_state *state = &trainer->state;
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
        most_steps < 1e15 && stage1_steps >= 0 && stage1_steps < 1e15) {
        state->minutes = minutes;
        state->earlier_seconds = seconds;
        state->most_steps = (int64_t)most_steps;
        state->stage1_steps = (int64_t)stage1_steps;
    }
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
                                           .steps = (int)recent_steps};
    return CP_OK;
}

static bool hash_config(const cd_trainer *trainer, uint64_t *hash)
{
    cp_buffer text = {0};
    if (trainer->config.tree)
        cp_put_tree(&text, trainer->config.tree);
    *hash = cp_hash_text(CP_HASH_START, cp_buffer_string(&text));
    bool hashed = !text.failed;
    cp_buffer_free(&text);
    return hashed;
}

bool cd_resumes_without_config(const cd_trainer *trainer)
{
    const char *hash = trainer->resuming ? cp_safetensors_metadata(&trainer->start, "config_hash") : NULL;
    return hash && strtoull(hash, NULL, 10) == cp_hash_text(CP_HASH_START, "");
}

cp_status cd_restore(cd_trainer *trainer, cp_error *error)
{
    const cp_safetensors *file = &trainer->start;
    cd_section sections[4];
    for (size_t i = 0; i < resume_sections(trainer, sections); i++)
        CP_TRY(cd_checkpoint_read(file, &trainer->engine, sections[i], &(cd_loading){0}, error));
    const char *position = cp_safetensors_metadata(file, "loader"),
               *hash = cp_safetensors_metadata(file, "config_hash");
    CP_TRY(cp_loader_restore(cd_current_loader(trainer), position ? position : "", error));
    uint64_t own_hash;
    if (!hash_config(trainer, &own_hash))
        return cp_fail_memory(error, trainer->config.name);
    if (!hash || strtoull(hash, NULL, 10) != own_hash)
        cd_warning(
            &trainer->events,
            "%s is not the config that the run was saved with; pass the same --config for the same result",
            trainer->config.name);
    cd_note(&trainer->events, "resuming after step %" PRId64, trainer->state.step);
    return CP_OK;
}

/* ---- Opening ---- */

/* Steps after the checkpoint will be taken again, so their lines go. */
static cp_status trim_log(const char *path, int64_t last_step, cp_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? CP_OK : cp_fail_errno(error, path, "read it");
    const char opening[] = "{\"step\":";
    char line[2048];
    off_t kept = 0;
    while (fgets(line, sizeof line, file) && strchr(line, '\n') &&
           strncmp(line, opening, strlen(opening)) == 0 &&
           strtoll(line + strlen(opening), NULL, 10) <= last_step)
        kept += (off_t)strlen(line);
    fclose(file);
    return truncate(path, kept) == 0 ? CP_OK : cp_fail_errno(error, path, "shorten it");
}

/* A new run never destroys an old one. The files that it is told by move last, in case this is interrupted.
 */
static cp_status set_aside_earlier_run(cd_trainer *trainer, cp_error *error)
{
    static const char *const patterns[] = {CD_RECIPE_FILE, CD_BEST_FILE,  "epoch-*.safetensors",
                                           CD_REPORT_FILE, CD_MEMORY_LOG, CD_STEP_LOG,
                                           CD_SCORE_LOG,   RESUME_FILE,   CD_LAST_FILE};
    if (!cp_path_exists(path_of(trainer, RESUME_FILE).text) &&
        !cp_path_exists(path_of(trainer, CD_LAST_FILE).text))
        return CP_OK;
    char name[32];
    int number = 0;
    do
        snprintf(name, sizeof name, "earlier-%d", ++number);
    while (cp_path_exists(path_of(trainer, name).text));
    cp_path folder = path_of(trainer, name);
    cp_status status = cp_make_folders(folder.text, error);
    /* With a config, the recipe stays, since it may be that config. */
    for (size_t p = !trainer->recipe.length; p < CP_COUNT(patterns) && status == CP_OK; p++) {
        glob_t found;
        status = find_files(trainer, patterns[p], &found, error);
        for (size_t i = 0; i < found.gl_pathc && status == CP_OK; i++)
            if (rename(found.gl_pathv[i], cp_path_join(folder.text, cp_path_name(found.gl_pathv[i])).text) !=
                0)
                status = cp_fail_errno(error, found.gl_pathv[i], "move it");
        globfree(&found);
    }
    if (status == CP_OK)
        cd_note(&trainer->events,
                "the folder held a run, which is now in %s; --resume would have continued it", folder.text);
    return status;
}

static cp_status remove_all_but_last(const cd_trainer *trainer, const char *pattern, size_t kept,
                                     cp_error *error)
{
    glob_t found;
    cp_status status = find_files(trainer, pattern, &found, error);
    for (size_t i = 0; status == CP_OK && found.gl_pathv && i + kept < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
    return status;
}

cp_status cd_work_dir_open(cd_trainer *trainer, cp_error *error)
{
    if (trainer->team.rank)
        return CP_OK;
    CP_TRY(cp_make_folders(trainer->options.work_dir, error));
    CP_TRY(cp_lock_folder(trainer->options.work_dir, &trainer->lock, error));
    CP_TRY(remove_all_but_last(trainer, ".*.safetensors.*.partial", 0, error)); /* of a run that was killed */
    CP_TRY(remove_all_but_last(trainer, "." CD_REPORT_FILE ".*.partial", 0, error));
    if (!trainer->resuming)
        CP_TRY(set_aside_earlier_run(trainer, error));
    cp_path log = path_of(trainer, CD_STEP_LOG);
    CP_TRY(trim_log(log.text, trainer->state.step, error));
    CP_TRY(trim_log(path_of(trainer, CD_SCORE_LOG).text, trainer->state.step - trainer->state.validation_due,
                    error));
    CP_TRY(trim_log(path_of(trainer, CD_MEMORY_LOG).text, trainer->state.step, error));
    if (trainer->recipe.length && !trainer->resuming) {
        cp_path recipe = path_of(trainer, CD_RECIPE_FILE);
        CP_TRY(cp_write_file(recipe.text, &trainer->recipe, error));
        cd_note(&trainer->events, "the recipe is saved as %s; to change it, edit it and pass it as --config",
                recipe.text);
    }
    trainer->log = fopen(log.text, "ae");
    return trainer->log ? CP_OK : cp_fail_errno(error, log.text, "write it");
}

void cd_work_dir_close(cd_trainer *trainer)
{
    if (trainer->log)
        fclose(trainer->log);
    if (trainer->lock >= 0)
        close(trainer->lock);
    cp_buffer_free(&trainer->line);
}

/* ---- Checkpoints ---- */

static cp_status save(cd_trainer *trainer, const char *name, const cd_section *sections, size_t count,
                      cp_buffer *metadata, cp_error *error)
{
    cd_card_write(&trainer->card, metadata);
    cd_add_metadata(metadata, "step", "%" PRId64, trainer->state.step);
    cp_status status = trainer->team.rank
                           ? CP_OK
                           : cd_checkpoint_write(path_of(trainer, name).text, &trainer->engine, sections,
                                                 count, metadata, trainer->state.step, error);
    cp_buffer_free(metadata);
    return status;
}

cp_status cd_save_weights(cd_trainer *trainer, const char *name, cp_error *error)
{
    return save(trainer, name, &(cd_section){"", .floats = cd_engine_best_weights(&trainer->engine)}, 1,
                &(cp_buffer){0}, error);
}

static void add_number(cp_buffer *metadata, const char *key, double value)
{
    cp_buffer text = {0};
    cp_put_double(&text, NULL, value);
    cd_add_metadata(metadata, key, "%s", cp_buffer_string(&text));
    metadata->failed |= text.failed;
    cp_buffer_free(&text);
}

cp_status cd_save_resume_file(cd_trainer *trainer, cp_error *error)
{
    const cd_run_state *state = &trainer->state;
    cp_buffer metadata = {0};
    add_number(&metadata, "steps", (double)state->steps);
    add_number(&metadata, "batch_size", (double)state->batch_size * state->ranks);
    add_number(&metadata, "ranks", state->ranks);
    cd_add_metadata(&metadata, "rung", "%s", cd_taken_rung(trainer)->name);
    add_number(&metadata, "lr", state->rate);
    add_number(&metadata, "best_score", state->best_score);
    cd_add_metadata(&metadata, "seed", "%" PRIu64, state->seed);
    uint64_t hash;
    metadata.failed |= !hash_config(trainer, &hash);
    cd_add_metadata(&metadata, "config_hash", "%" PRIu64, hash);
    cd_add_metadata(&metadata, "loader", "%s",
                    trainer->ahead ? cp_buffer_string(&trainer->position)
                                   : cp_loader_state(cd_current_loader(trainer)));
    if (trainer->recipe.length)
        cd_add_metadata(&metadata, "recipe", "%s", trainer->recipe.data);
    if (state->minutes > 0) {
        add_number(&metadata, "minutes", state->minutes);
        add_number(&metadata, "seconds", cd_seconds_spent(trainer));
        add_number(&metadata, "most_steps", (double)state->most_steps);
        add_number(&metadata, "stage1_steps", (double)state->stage1_steps);
    }
    if (state->loss_scale > 0) {
        add_number(&metadata, "loss_scale", state->loss_scale);
        add_number(&metadata, "scaled_step", (double)state->scaled_step);
    }
    add_number(&metadata, "validation_due", state->validation_due);
    add_number(&metadata, "recent_loss_cls", state->recent.loss_cls);
    add_number(&metadata, "recent_loss_bbox", state->recent.loss_bbox);
    add_number(&metadata, "recent_steps", state->recent.steps);
    cd_section sections[4];
    return save(trainer, RESUME_FILE, sections, resume_sections(trainer, sections), &metadata, error);
}

cp_status cd_save_numbered(cd_trainer *trainer, cp_error *error)
{
    if (!trainer->config.kept_checkpoints || trainer->team.rank)
        return CP_OK;
    char name[64];
    snprintf(name, sizeof name, "epoch-%06" PRId64 ".safetensors",
             trainer->state.step / trainer->steps_per_epoch);
    CP_TRY(cd_save_weights(trainer, name, error));
    return remove_all_but_last(trainer, "epoch-*.safetensors", (size_t)trainer->config.kept_checkpoints,
                               error);
}

/* ---- Logs ---- */

static cp_buffer *begin_line(cd_trainer *trainer)
{
    cp_buffer_cut(&trainer->line, 0);
    cp_put_open(&trainer->line, NULL, '{');
    cp_put_int(&trainer->line, "step", trainer->state.step);
    cp_put_int(&trainer->line, "epoch", (trainer->state.step - 1) / trainer->steps_per_epoch + 1);
    return &trainer->line;
}

static cp_status end_line(const cd_trainer *trainer, FILE *file, const char *name, cp_error *error)
{
    if (trainer->line.failed)
        return cp_fail_memory(error, name);
    if (!file || fprintf(file, "%s}\n", trainer->line.data) < 0 || fflush(file) != 0)
        return cp_fail_errno(error, path_of(trainer, name).text, "write it");
    return CP_OK;
}

cp_status cd_log_step(cd_trainer *trainer, const cd_step *step, cp_error *error)
{
    if (trainer->team.rank)
        return CP_OK;
    cp_buffer *line = begin_line(trainer);
    cp_put_float(line, "loss_cls", (float)step->loss_cls);
    cp_put_float(line, "loss_bbox", (float)step->loss_bbox);
    cp_put_float(line, "loss_mask", (float)step->loss_mask);
    cp_put_float(line, "grad_norm", (float)step->grad_norm);
    cp_put_int(line, "positives", step->positives);
    cp_put_int(line, "unmatched", step->unmatched);
    cp_put_float(line, "lr", (float)step->learning_rate);
    cp_put_float(line, "seconds", (float)step->seconds);
    return end_line(trainer, trainer->log, CD_STEP_LOG, error);
}

static cp_status append_line(const cd_trainer *trainer, const char *name, cp_error *error)
{
    FILE *file = fopen(path_of(trainer, name).text, "ae");
    cp_status status = end_line(trainer, file, name, error);
    if (file)
        fclose(file);
    return status;
}

cp_status cd_log_scores(cd_trainer *trainer, const cd_scores *scores, cp_error *error)
{
    if (trainer->team.rank)
        return CP_OK;
    cp_put_scores(begin_line(trainer), scores->bbox, scores->segm, scores->max_detections);
    return append_line(trainer, CD_SCORE_LOG, error);
}

/* Apart from the step log, which is the same in every run but for its times. */
cp_status cd_log_memory(cd_trainer *trainer, bool even_if_steady, cp_error *error)
{
    size_t resident = cp_resident_bytes();
    bool steady = resident / CP_MIB == trainer->logged_bytes / CP_MIB && trainer->state.step % 100;
    if (trainer->team.rank || (steady && !even_if_steady))
        return CP_OK;
    cp_buffer *line = begin_line(trainer);
    cp_put_int(line, "rss_bytes", (int64_t)(trainer->logged_bytes = resident));
    cp_put_int(line, "peak_rss_bytes", (int64_t)CP_MAX(cp_peak_resident_bytes(), resident));
    if (trainer->plan.device_bytes)
        cp_put_int(line, "device_bytes", (int64_t)cd_device_bytes_taken(&trainer->placement));
    return append_line(trainer, CD_MEMORY_LOG, error);
}
