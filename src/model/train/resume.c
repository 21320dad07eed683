#include "model/train/resume.h"

#include <string.h>

#include "model/train/work_dir.h"

static cp_status inherit_options(cd_saved_run *saved, cd_train_options *options, cp_error *error)
{
    const char *path = saved->path.text;
    const char *record = saved->texts.record;
    CP_TRY(cp_json_tree_parse(record, strlen(record), path, &saved->record_tree, error));
    CP_TRY(cd_read_run_record(saved->record_tree, path, &saved->record, error));
    return cd_inherit_options(options, &saved->record, path, error);
}

/* An older file has no record of its options, so the user must repeat them. */
static cp_status check_repeated_options(const cd_saved_run *saved, const cd_train_options *options,
                                        cd_events *events, cp_error *error)
{
    const char *path = saved->path.text;
    if (!options->annotations)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s is from an older cocodet, and does not name the run's data; repeat the original "
                       "command with --resume, and with its --config if it had one",
                       path);
    cd_note(events,
            "%s is from an older cocodet, and does not hold the run's flags, such as --max-masks, so only "
            "those given now apply",
            path);
    if (saved->state.best_score >= 0 && !options->val_annotations)
        cd_warning(events, "%s: the run had a validation set; without --val, " CD_BEST_FILE " stays as it is",
                   path);
    return CP_OK;
}

static cp_status start_without_file(const char *folder, const char *path, cd_events *events, cp_error *error)
{
    if (cp_path_exists(cp_path_join(folder, CD_LAST_FILE).text))
        return cp_fail(
            error, CP_ERROR_IO,
            "%s is not there, so the run cannot be resumed; start anew with --load-from its " CD_LAST_FILE,
            path);
    cd_note(events, "%s has no checkpoint yet, so the run starts from the beginning", folder);
    return CP_OK;
}

cp_status cd_find_saved_run(cd_saved_run *saved, cd_train_options *options, cd_start_file *start,
                            cd_events *events, cp_error *error)
{
    if (!options->resume || !options->work_dir)
        return CP_OK;
    cp_path path = cp_path_join(options->work_dir, CD_RESUME_FILE);
    if (!cp_path_exists(path.text))
        return start_without_file(options->work_dir, path.text, events, error);
    saved->found = true;
    saved->path = path;
    CP_TRY(cd_start_file_open(start, saved->path.text, error));
    CP_TRY(cd_read_resume_file(&start->file, &saved->state, &saved->texts, error));
    if (saved->texts.record)
        return inherit_options(saved, options, error);
    return check_repeated_options(saved, options, events, error);
}

void cd_saved_run_free(cd_saved_run *saved)
{
    cJSON_Delete(saved->record_tree);
}

/* With another number of ranks, a run keeps the images of a whole step, and so its schedule. */
static cp_status share_batch(cd_run_state *state, int ranks, const char *path, cd_events *events,
                             cp_error *error)
{
    int64_t images = (int64_t)state->batch_size * state->ranks;
    if (images % ranks || images > INT32_MAX)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s: the run had %lld images a step, which %d ranks cannot share evenly; use a number "
                       "of ranks that divides it, or start anew with --load-from",
                       path, (long long)images, ranks);
    state->batch_size = (int)(images / ranks);
    state->ranks = ranks;
    cd_note(events, "the run keeps its %lld images a step, so each rank now takes %d", (long long)images,
            state->batch_size);
    return CP_OK;
}

cp_status cd_resume_state(const cd_saved_run *saved, int ranks, int batch_size, uint64_t seed,
                          cd_events *events, cd_run_state *state, cp_error *error)
{
    const char *path = saved->path.text;
    *state = saved->state;
    if (ranks != state->ranks)
        CP_TRY(share_batch(state, ranks, path, events, error));
    if (batch_size && batch_size != saved->state.batch_size && batch_size != state->batch_size)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s: the run had batches of %d; keep to that, or start anew with --load-from", path,
                       state->batch_size);
    if (seed && seed != state->seed)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: the run had --seed %llu; leave that out to go on as before, or start anew with --load-from",
            path, (unsigned long long)state->seed);
    return CP_OK;
}
