#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/staging.h"
#include "offline/build.h"
#include "offline/records.h"

typedef struct {
    const char *folder;
    const cp_progress *progress;
    cp_path work;
    int shards;
    char stamp[80];
    cp_coco_writer writer;
    cp_build_report *report;
    char *record;
    size_t record_capacity;
    cp_buffer scratch;
} merger;

static cp_path shard_path(const merger *m, int shard, const char *name)
{
    char folder[48];
    snprintf(folder, sizeof folder, CP_SHARD_FOLDER, shard, m->shards);
    return cp_path_join(cp_path_join(m->folder, folder).text, name);
}

/* The N of a folder that is named shard-I-of-N, or 0. */
static long shards_named(const char *name)
{
    const char *of = strncmp(name, "shard-", strlen("shard-")) == 0 ? strstr(name, "-of-") : NULL;
    char *end;
    long count = of ? strtol(of + strlen("-of-"), &end, 10) : 0;
    return count > 0 && count <= INT32_MAX && !*end ? count : 0;
}

static cp_status find_shards(merger *m, cp_error *error)
{
    DIR *listing = opendir(m->folder);
    if (!listing)
        return cp_fail_errno(error, m->folder, "list it");
    long other = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        long count = shards_named(entry->d_name);
        other = count && m->shards && count != m->shards ? count : other;
        m->shards = m->shards ? m->shards : (int)count;
    }
    closedir(listing);
    if (!m->shards)
        return cp_fail(error, CP_ERROR_DATA, "%s: it holds no shards; name the folder of `build --shard I/N`",
                       m->folder);
    if (other)
        return cp_fail(error, CP_ERROR_DATA, "%s: it holds shards of %d and of %ld; remove the older ones",
                       m->folder, m->shards, other);
    for (int shard = 0; shard < m->shards; shard++)
        if (!cp_is_file(shard_path(m, shard, CP_SHARD_FILE).text))
            return cp_fail(error, CP_ERROR_DATA,
                           "%s: shard %d is missing or unfinished; run `build --shard %d/%d`", m->folder,
                           shard, shard, m->shards);
    return CP_OK;
}

/* Linked, so that the shards stay whole at no cost in space. */
static cp_status take_images(const merger *m, int shard, size_t expected, cp_error *error)
{
    cp_path folder = shard_path(m, shard, "images");
    DIR *listing = opendir(folder.text);
    if (!listing)
        return cp_fail_errno(error, folder.text, "list it");
    cp_status status = CP_OK;
    size_t count = 0;
    for (const struct dirent *entry; status == CP_OK && (entry = readdir(listing));) {
        cp_path from = cp_path_join(folder.text, entry->d_name),
                to = cp_path_join(cp_path_join(m->work.text, "images").text, entry->d_name);
        if (!cp_is_file(from.text))
            continue;
        count++;
        if (link(from.text, to.text) != 0)
            status = cp_path_exists(to.text) ? CP_OK : cp_copy_file(from.text, to.text, error);
    }
    closedir(listing);
    if (status == CP_OK && count < expected)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it has %zu of its %zu images; build that shard again, with --force", folder.text,
                       count, expected);
    return status;
}

static cp_status take_report(merger *m, int shard, const char *path, cp_error *error)
{
    cJSON *tree;
    CP_TRY(cp_json_tree_parse(m->record + 1, strlen(m->record + 1), path, &tree, error));
    cp_build_report report = cp_build_report_from_tree(tree);
    cJSON_Delete(tree);
    cp_add_build_report(m->report, &report);
    m->report->source_images = report.source_images;
    return take_images(m, shard, report.images, error);
}

static bool read_record(merger *m, FILE *file)
{
    return cp_read_record(&m->record, &m->record_capacity, file);
}

static cp_status take_records(merger *m, int shard, FILE *file, const char *path, cp_error *error)
{
    if (!read_record(m, file) || strncmp(m->record, CP_SHARD_STAMP, strlen(CP_SHARD_STAMP)) != 0)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it is damaged, or from a newer cocoprep; build that shard again, with --force",
                       path);
    if (shard == 0)
        snprintf(m->stamp, sizeof m->stamp, "%s", m->record);
    if (strcmp(m->stamp, m->record) != 0)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it was built from other images or options than shard 0; build one of them again, "
                       "with --force",
                       path);
    if (read_record(m, file) && *m->record == CP_HEADER_MARK) {
        cp_buffer header = {m->record + 1, .length = strlen(m->record + 1)};
        if (shard == 0)
            CP_TRY(cp_coco_writer_open(&m->writer, cp_path_join(m->work.text, "annotations.json").text,
                                       &header, error));
        while (read_record(m, file)) {
            if (*m->record == CP_REPORT_MARK)
                return take_report(m, shard, path, error);
            if (*m->record != CP_UNFIT_MARK)
                cp_write_record(&m->writer, m->record, &m->scratch);
            else if (m->record[1])
                cp_put_raw(&m->report->unfit, NULL, m->record + 1);
        }
    }
    return cp_fail(error, CP_ERROR_DATA, "%s: it is cut short; build that shard again, with --force", path);
}

static cp_status take_shards(merger *m, cp_error *error)
{
    CP_TRY(cp_make_folders(cp_path_join(m->work.text, "images").text, error));
    for (int shard = 0; shard < m->shards; shard++) {
        CP_TRY(cp_progress_report(m->progress, "merging", (size_t)shard, (size_t)m->shards, error));
        cp_path path = shard_path(m, shard, CP_SHARD_FILE);
        FILE *file = fopen(path.text, "rbe");
        if (!file)
            return cp_fail_errno(error, path.text, "read it");
        cp_status status = take_records(m, shard, file, path.text, error);
        fclose(file);
        CP_TRY(status);
    }
    if (m->scratch.failed || m->report->unfit.failed)
        return cp_fail_memory(error, "the shards' records");
    if (!m->report->images)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: no shard has an image; check the images and raise --max-instances", m->folder);
    return cp_write_build_report(m->work.text, m->report, error);
}

cp_status cp_merge_shards(const char *folder, bool force, const cp_progress *progress,
                          cp_build_report *report, cp_error *error)
{
    *report = (cp_build_report){0};
    merger m = {.folder = folder, .progress = progress, .report = report};
    CP_TRY(find_shards(&m, error));
    cp_staging staging = {.folder = folder,
                          .names = (const char *const[]){"images", "report.json", "annotations.json", NULL},
                          .force = force,
                          .progress = progress};
    CP_TRY(cp_staging_open(&staging, error));
    m.work = staging.work;
    cp_status status = cp_coco_writer_finish(&m.writer, take_shards(&m, error), error);
    free(m.record);
    cp_buffer_free(&m.scratch);
    return cp_staging_finish(&staging, status, error);
}
