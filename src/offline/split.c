#include "offline/split.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/staging.h"
#include "coco/writer.h"

/* Fills `part_of` for each usable image. */
static cp_status assign(const cp_dataset *dataset, const cp_split_options *options, uint32_t *part_of,
                        cp_split_report *report, cp_error *error)
{
    cp_sources sources;
    CP_TRY(cp_find_sources(dataset, options->progress, part_of, &sources, error));
    size_t count = sources.count, wanted = (size_t)llround(options->val_share * (double)count);
    if (count < 2)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: all of it comes from one source image%s, and a split needs two; add more",
                       dataset->path.text,
                       sources.copies ? ", to judge by the files' names and content" : "");
    report->sources = sources;
    cp_split_part *parts = report->parts;
    parts[1].sources = CP_CLAMP(wanted, 1, count - 1);
    parts[0].sources = count - parts[1].sources;
    for (size_t i = 0; i < dataset->usable_count; i++)
        part_of[i] =
            cp_random_permute((cp_random){options->seed}, part_of[i], (uint32_t)count) < parts[1].sources;
    return CP_OK;
}

static void count_instances(const cp_dataset *dataset, const cp_image *image, size_t *instances)
{
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        instances[annotation->label] += !annotation->crowd;
    }
}

static cp_status copy_image(cp_record_source *source, const cp_image *image, cp_coco_writer *writer,
                            cp_buffer *members, cp_error *error)
{
    const cp_dataset *dataset = source->dataset;
    const char *const nothing[] = {NULL};
    cp_buffer_cut(members, 0);
    CP_TRY(cp_copy_members(source, image->record, nothing, members, error));
    cp_coco_write_image(writer, members);
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_buffer_cut(members, 0);
        CP_TRY(cp_copy_members(source, (cp_file_span){annotation->record_offset, annotation->record_length},
                               nothing, members, error));
        cp_coco_write_annotation(writer, members);
    }
    return CP_OK;
}

static cp_status write_part(const cp_dataset *dataset, const uint32_t *part_of, uint32_t part,
                            const char *path, cp_split_part *counts, cp_error *error)
{
    counts->instances = cp_alloc(dataset->category_count, sizeof *counts->instances);
    if (!counts->instances)
        return cp_fail_memory(error, "the classes");
    cp_record_source source;
    cp_coco_writer writer = {0};
    cp_buffer text = {0};
    cp_status status = cp_record_source_open(&source, dataset, error);
    if (status == CP_OK)
        status = cp_put_dataset_header(&source, &text, error);
    if (status == CP_OK)
        status = cp_coco_writer_open(&writer, path, &text, error);
    for (size_t i = 0; i < dataset->usable_count && status == CP_OK; i++) {
        if (part_of[i] != part)
            continue;
        const cp_image *image = &dataset->images[dataset->usable[i]];
        count_instances(dataset, image, counts->instances);
        status = copy_image(&source, image, &writer, &text, error);
    }
    counts->images = writer.image_count;
    counts->annotations = writer.annotation_count;
    cp_buffer_free(&text);
    cp_record_source_close(&source);
    return cp_coco_writer_finish(&writer, status, error);
}

/* The link is relative to where it will end up, so that both folders can move together. */
static cp_status link_images(const char *images, const cp_staging *staging, cp_error *error)
{
    cp_path to, from, way = {""};
    if (!realpath(images, to.text) || !realpath(staging->folder, from.text))
        return cp_fail_errno(error, images, "find it");
    for (; !cp_path_within(to.text, from.text); from = cp_path_folder(from.text))
        way = cp_path_join(way.text, "..");
    const char *rest = to.text + strlen(from.text);
    way = cp_path_join(way.text, *rest ? rest + (*rest == '/') : ".");
    if (symlink(way.text, cp_path_join(staging->work.text, "images").text) != 0)
        return cp_fail_errno(error, staging->folder, "link to the images (--no-images makes no link)");
    return CP_OK;
}

cp_status cp_split(const cp_dataset *dataset, const cp_split_options *options, cp_split_report *report,
                   cp_error *error)
{
    *report = (cp_split_report){0};
    if (dataset->is_folder)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: holds no labels to split; name a labelled dataset",
                       dataset->path.text);
    CP_TRY(cp_require_image_files(dataset, error));
    static const char *const names[] = {"images", "val.json", "train.json", NULL};
    const char *images = dataset->image_folder.text;
    cp_path place = cp_path_join(options->folder, "images");
    bool link = *images && !(cp_path_within(images, place.text) && cp_path_within(place.text, images));
    if (link && options->force && cp_is_folder(place.text) && readlink(place.text, (char[1]){0}, 1) < 0)
        return cp_fail(error, CP_ERROR_IO,
                       "%s holds other images, which a link would replace; choose another folder",
                       place.text);
    cp_staging staging = {.folder = options->folder,
                          .names = names + !link,
                          .inputs = (const char *const[]){dataset->path.text, link ? images : NULL, NULL},
                          .force = options->force};
    CP_TRY(cp_staging_open(&staging, error));
    uint32_t *part_of = cp_alloc(dataset->usable_count, sizeof *part_of);
    cp_status status = part_of ? assign(dataset, options, part_of, report, error)
                               : cp_fail_memory(error, "the list of images");
    for (uint32_t part = 0; part < 2 && status == CP_OK; part++)
        status = write_part(dataset, part_of, part, cp_path_join(staging.work.text, names[2 - part]).text,
                            &report->parts[part], error);
    if (status == CP_OK && link)
        status = link_images(images, &staging, error);
    free(part_of);
    return cp_staging_finish(&staging, status, error);
}

void cp_split_report_free(cp_split_report *report)
{
    free(report->parts[0].instances);
    free(report->parts[1].instances);
}
