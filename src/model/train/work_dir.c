/* The files of a run. Rank 0 alone writes them. */
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "model/train/trainer.h"
#include "model/weights/checkpoint.h"

#define NUMBERED_FILES "epoch-*.safetensors"

cp_path cd_work_path(const cd_trainer *trainer, const char *name)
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

/* The files that a run is told by come last, since moving them may be interrupted. */
static const char *const run_files[] = {CD_RECIPE_FILE, CD_REPORT_FILE, CD_MEMORY_LOG,
                                        CD_STEP_LOG,    CD_SCORE_LOG,   CD_BEST_FILE,
                                        NUMBERED_FILES, CD_RESUME_FILE, CD_LAST_FILE};

/* With a whole config the run writes no recipe, and the one that is there may be that config. */
static size_t first_run_file(const cd_trainer *trainer)
{
    return !trainer->recipe.length || trainer->resuming;
}

/* Weights to start from are safe, since they are moved aside with the run that they belong to. */
static cp_status protect_inputs(const cd_trainer *trainer, cp_error *error)
{
    const cd_train_options *options = &trainer->options;
    const char *inputs[] = {options->annotations, options->val_annotations, options->config,
                            options->class_file, trainer->given.data.class_file.text};
    for (size_t p = first_run_file(trainer); p < CP_COUNT(run_files); p++)
        for (size_t i = 0; i < CP_COUNT(inputs); i++)
            CP_TRY(cp_protect_input(cd_work_path(trainer, run_files[p]).text, inputs[i], error));
    return CP_OK;
}

static cp_status add_file_sizes(const cd_trainer *trainer, const char *pattern, size_t *bytes,
                                cp_error *error)
{
    glob_t found;
    cp_status status = find_files(trainer, pattern, &found, error);
    struct stat about;
    for (size_t i = 0; status == CP_OK && i < found.gl_pathc; i++)
        if (stat(found.gl_pathv[i], &about) == 0)
            *bytes = cp_size_add(*bytes, (size_t)about.st_size);
    globfree(&found);
    return status;
}

/* A checkpoint lies beside the one that it replaces until it is complete. */
static cp_status require_disk(const cd_trainer *trainer, cp_error *error)
{
    enum { REPORT_BYTES = 2 << 20, LOG_LINE_BYTES = 200 };
    const cd_run_state *state = &trainer->state;
    const cd_config *config = &trainer->config;
    size_t weights = cd_checkpoint_bytes(&trainer->graph);
    size_t resume = weights * (trainer->engine.ema ? 4 : 3);
    int64_t interval = config->val_interval * trainer->steps_per_epoch;
    int64_t milestones = state->minutes > 0 ? INT32_MAX : (state->steps - 1) / interval;
    size_t copies = (trainer->val_dataset ? 2U : 1U) + (size_t)CP_MIN(config->kept_checkpoints, milestones);
    size_t logs = cp_size_mul((size_t)CP_MAX(state->steps - state->step, 0), LOG_LINE_BYTES);
    size_t needed = cp_size_add(2 * resume + REPORT_BYTES, cp_size_add(cp_size_mul(copies, weights), logs));
    size_t room = cp_disk_free_bytes(trainer->options.work_dir);
    if (trainer->resuming)
        CP_TRY(add_file_sizes(trainer, "*.safetensors", &room, error));
    if (needed <= room)
        return CP_OK;
    return cp_fail(error, CP_ERROR_IO,
                   "%s: the run's checkpoints need %s, and the disk has room for %s; free some, or choose "
                   "another --work-dir",
                   trainer->options.work_dir, cp_format_size(needed).text, cp_format_size(room).text);
}

static cp_status holds_weights(const cd_trainer *trainer, bool *holds, cp_error *error)
{
    static const char *const patterns[] = {CD_RESUME_FILE, CD_LAST_FILE, CD_BEST_FILE, NUMBERED_FILES};
    size_t bytes = 0;
    for (size_t p = 0; p < CP_COUNT(patterns); p++)
        CP_TRY(add_file_sizes(trainer, patterns[p], &bytes, error));
    *holds = bytes > 0;
    return CP_OK;
}

/* A new run never destroys an old one. */
static cp_status set_aside_earlier_run(cd_trainer *trainer, cp_error *error)
{
    bool held;
    CP_TRY(holds_weights(trainer, &held, error));
    if (!held)
        return CP_OK;
    char name[32];
    int number = 0;
    do
        snprintf(name, sizeof name, "earlier-%d", ++number);
    while (cp_path_exists(cd_work_path(trainer, name).text));
    cp_path folder = cd_work_path(trainer, name);
    cp_status status = cp_make_folders(folder.text, error);
    for (size_t p = first_run_file(trainer); p < CP_COUNT(run_files) && status == CP_OK; p++) {
        glob_t found;
        status = find_files(trainer, run_files[p], &found, error);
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
    if (trainer->world.rank)
        return CP_OK;
    CP_TRY(protect_inputs(trainer, error));
    CP_TRY(require_disk(trainer, error));
    CP_TRY(cp_make_folders(trainer->options.work_dir, error));
    CP_TRY(cp_lock_folder(trainer->options.work_dir, &trainer->lock, error));
    CP_TRY(remove_all_but_last(trainer, ".*.safetensors.*.partial", 0, error)); /* of a run that was killed */
    CP_TRY(remove_all_but_last(trainer, "." CD_REPORT_FILE ".*.partial", 0, error));
    if (!trainer->resuming)
        CP_TRY(set_aside_earlier_run(trainer, error));
    cp_path log = cd_work_path(trainer, CD_STEP_LOG);
    CP_TRY(trim_log(log.text, trainer->state.step, error));
    CP_TRY(trim_log(cd_work_path(trainer, CD_SCORE_LOG).text,
                    trainer->state.step - trainer->state.validation_due, error));
    CP_TRY(trim_log(cd_work_path(trainer, CD_MEMORY_LOG).text, trainer->state.step, error));
    if (trainer->recipe.length && !trainer->resuming) {
        cp_path recipe = cd_work_path(trainer, CD_RECIPE_FILE);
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

cp_status cd_save_sections(cd_trainer *trainer, const char *name, const cd_section *sections, size_t count,
                           cp_buffer *header, cp_error *error)
{
    cd_metadata_write(&trainer->metadata, header);
    cd_add_header_entry(header, "step", "%" PRId64, trainer->state.step);
    cp_status status = trainer->world.rank
                           ? CP_OK
                           : cd_checkpoint_write(cd_work_path(trainer, name).text, &trainer->engine, sections,
                                                 count, header, trainer->state.step, error);
    cp_buffer_free(header);
    return status;
}

cp_status cd_save_weights(cd_trainer *trainer, const char *name, cp_error *error)
{
    return cd_save_sections(trainer, name,
                            &(cd_section){"", .floats = cd_engine_best_weights(&trainer->engine)}, 1,
                            &(cp_buffer){0}, error);
}

cp_status cd_save_numbered(cd_trainer *trainer, cp_error *error)
{
    if (!trainer->config.kept_checkpoints || trainer->world.rank)
        return CP_OK;
    char name[64];
    snprintf(name, sizeof name, "epoch-%06" PRId64 ".safetensors",
             trainer->state.step / trainer->steps_per_epoch);
    CP_TRY(cd_save_weights(trainer, name, error));
    return remove_all_but_last(trainer, NUMBERED_FILES, (size_t)trainer->config.kept_checkpoints, error);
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
        return cp_fail_errno(error, cd_work_path(trainer, name).text, "write it");
    return CP_OK;
}

cp_status cd_log_step(cd_trainer *trainer, const cd_step *step, cp_error *error)
{
    if (trainer->world.rank)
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
    FILE *file = fopen(cd_work_path(trainer, name).text, "ae");
    cp_status status = end_line(trainer, file, name, error);
    if (file)
        fclose(file);
    return status;
}

cp_status cd_log_scores(cd_trainer *trainer, const cd_scores *scores, cp_error *error)
{
    if (trainer->world.rank)
        return CP_OK;
    cp_put_scores(begin_line(trainer), scores->bbox, scores->segm, scores->max_detections);
    return append_line(trainer, CD_SCORE_LOG, error);
}

/* Apart from the step log, which is the same in every run but for its times. */
cp_status cd_log_memory(cd_trainer *trainer, bool even_if_steady, cp_error *error)
{
    size_t resident = cp_resident_bytes();
    bool steady = resident / CP_MIB == trainer->logged_bytes / CP_MIB && trainer->state.step % 100;
    if (trainer->world.rank || (steady && !even_if_steady))
        return CP_OK;
    cp_buffer *line = begin_line(trainer);
    cp_put_int(line, "rss_bytes", (int64_t)(trainer->logged_bytes = resident));
    cp_put_int(line, "peak_rss_bytes", (int64_t)CP_MAX(cp_peak_resident_bytes(), resident));
    if (trainer->plan.device_bytes)
        cp_put_int(line, "device_bytes", (int64_t)cd_device_bytes_taken(&trainer->choice));
    return append_line(trainer, CD_MEMORY_LOG, error);
}
