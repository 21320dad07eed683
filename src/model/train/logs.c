#include "model/train/logs.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json_write.h"
#include "base/memory.h"
#include "coco/score_json.h"
#include "model/train/losses.h"
#include "model/train/tensorboard.h"
#include "model/train/work_dir.h"

enum {
    BYTES_PER_STEP = 400,
    BYTES_PER_CLASS = 10000, /* in ten validations */
    STEPS_BETWEEN_MEMORY_LINES = 100
};

/* A line may be longer than the buffer, since it can hold the scores of every class. */
static int64_t lines_to_keep(FILE *file, int64_t last_step)
{
    const char opening[] = "{\"step\":";
    char part[2048];
    int64_t kept = 0, read = 0;
    while (fgets(part, sizeof part, file)) {
        bool begins_line = read == kept;
        if (begins_line && (strncmp(part, opening, strlen(opening)) != 0 ||
                            strtoll(part + strlen(opening), NULL, 10) > last_step))
            break;
        read += (int64_t)strlen(part);
        if (strchr(part, '\n'))
            kept = read;
    }
    return kept;
}

static cp_status trim_log(const char *folder, const char *name, int64_t last_step, int64_t last_scored_step,
                          cp_error *error)
{
    cp_path path = cp_path_join(folder, name);
    FILE *file = fopen(path.text, "re");
    if (!file)
        return errno == ENOENT ? CP_OK : cp_fail_errno(error, path.text, "read it");
    int64_t kept = strcmp(name, CD_EVENT_LOG) == 0   ? cd_records_to_keep(file, last_step, last_scored_step)
                   : strcmp(name, CD_SCORE_LOG) == 0 ? lines_to_keep(file, last_scored_step)
                                                     : lines_to_keep(file, last_step);
    fclose(file);
    return truncate(path.text, kept) == 0 ? CP_OK : cp_fail_errno(error, path.text, "shorten it");
}

static cp_status open_log(const char *folder, const char *name, FILE **file, cp_error *error)
{
    cp_path path = cp_path_join(folder, name);
    *file = fopen(path.text, "ae");
    return *file ? CP_OK : cp_fail_errno(error, path.text, "write it");
}

static cp_status write_record(const cd_logs *logs, cp_error *error)
{
    if (logs->line.failed)
        return cp_fail_memory(error, CD_EVENT_LOG);
    if (!fwrite(logs->line.data, logs->line.length, 1, logs->event_log) || fflush(logs->event_log) != 0)
        return cp_fail_errno(error, cp_path_join(logs->folder, CD_EVENT_LOG).text, "write it");
    return CP_OK;
}

cp_status cd_logs_open(cd_logs *logs, const char *folder, int64_t steps_per_epoch, int64_t steps_taken,
                       bool validation_due, cp_error *error)
{
    static const char *const names[] = {CD_STEP_LOG, CD_SCORE_LOG, CD_MEMORY_LOG, CD_EVENT_LOG};
    for (size_t i = 0; i < CP_COUNT(names); i++)
        CP_TRY(
            trim_log(folder, names[i], steps_taken, validation_due ? steps_taken - 1 : steps_taken, error));
    CP_TRY(open_log(folder, CD_STEP_LOG, &logs->step_log, error));
    CP_TRY(open_log(folder, CD_EVENT_LOG, &logs->event_log, error));
    logs->folder = folder;
    logs->steps_per_epoch = steps_per_epoch;
    if (ftello(logs->event_log) > 0)
        return CP_OK;
    cd_version_record(&logs->line);
    return write_record(logs, error);
}

void cd_logs_close(cd_logs *logs)
{
    if (logs->step_log)
        fclose(logs->step_log);
    if (logs->event_log)
        fclose(logs->event_log);
    cp_buffer_free(&logs->line);
}

static cp_buffer *begin_line(cd_logs *logs, int64_t step)
{
    cp_buffer_cut(&logs->line, 0);
    cp_put_open(&logs->line, NULL, '{');
    cp_put_int(&logs->line, "step", step);
    cp_put_int(&logs->line, "epoch", (step - 1) / logs->steps_per_epoch + 1);
    return &logs->line;
}

/* `file` is NULL if it could not be opened. */
static cp_status write_line(const cd_logs *logs, FILE *file, const char *name, cp_error *error)
{
    if (logs->line.failed)
        return cp_fail_memory(error, name);
    if (!file || fprintf(file, "%s}\n", logs->line.data) < 0 || fflush(file) != 0)
        return cp_fail_errno(error, cp_path_join(logs->folder, name).text, "write it");
    return CP_OK;
}

static cp_status append_line(const cd_logs *logs, const char *name, cp_error *error)
{
    FILE *file = fopen(cp_path_join(logs->folder, name).text, "ae");
    cp_status status = write_line(logs, file, name, error);
    if (file)
        fclose(file);
    return status;
}

cp_status cd_log_step(cd_logs *logs, const cd_step *step, cp_error *error)
{
    if (!logs->folder)
        return CP_OK;
    cp_buffer *line = begin_line(logs, step->step);
    cd_put_losses(line, step);
    cp_put_float(line, "grad_norm", (float)step->grad_norm);
    cp_put_int(line, "positives", step->positives);
    cp_put_int(line, "unmatched", step->unmatched);
    cp_put_float(line, "lr", (float)step->learning_rate);
    cp_put_float(line, "seconds", (float)step->seconds);
    CP_TRY(write_line(logs, logs->step_log, CD_STEP_LOG, error));
    cd_step_record(&logs->line, step);
    return write_record(logs, error);
}

cp_status cd_log_scores(cd_logs *logs, int64_t step, const cd_scores *scores, cp_error *error)
{
    if (!logs->folder)
        return CP_OK;
    cp_buffer *line = begin_line(logs, step);
    cp_put_int(line, "images", (int64_t)scores->images);
    cp_put_scores(line, scores->bbox, scores->segm, scores->max_detections, scores->details);
    CP_TRY(append_line(logs, CD_SCORE_LOG, error));
    cd_scores_record(&logs->line, step, scores);
    return write_record(logs, error);
}

cp_status cd_log_memory(cd_logs *logs, int64_t step, const cd_device_choice *device, bool always,
                        cp_error *error)
{
    if (!logs->folder)
        return CP_OK;
    size_t resident = cp_resident_bytes();
    bool changed = resident / CP_MIB != logs->logged_bytes / CP_MIB;
    if (!always && !changed && step % STEPS_BETWEEN_MEMORY_LINES)
        return CP_OK;
    logs->logged_bytes = resident;
    cp_buffer *line = begin_line(logs, step);
    cp_put_int(line, "rss_bytes", (int64_t)resident);
    cp_put_int(line, "peak_rss_bytes", (int64_t)CP_MAX(cp_peak_resident_bytes(), resident));
    if (device->gpu_index != CD_NONE)
        cp_put_int(line, "device_bytes", (int64_t)cd_device_bytes_taken(device));
    return append_line(logs, CD_MEMORY_LOG, error);
}

size_t cd_log_bytes(int64_t steps, size_t classes)
{
    return cp_size_add(cp_size_mul((size_t)CP_MAX(steps, 0), BYTES_PER_STEP),
                       cp_size_mul(classes, BYTES_PER_CLASS));
}
