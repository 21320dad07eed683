#include "model/outputs/folders.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "image/encoder.h"
#include "image/label_image_writer.h"
#include "model/outputs/destinations.h"
#include "offline/copy_image.h"
#include "offline/file_names.h"

/* What a dataset has in its folder. */
enum { IMAGES, LABELS, DATA_YAML, PARTS };

typedef struct cd_folder_kind {
    size_t option;      /* its offset in cd_predict_options */
    const char *ending; /* NULL for a picture, whose format follows the image's */
    cd_write_fn write;
    size_t (*bytes)(const cp_image_info *info); /* may be NULL */
    bool writes_images;
    const char *parts[PARTS + 1]; /* if it is a dataset, with copies of the images */
} folder_kind;

/* Datasets come last, so that they find another output's folder in their way. */
static const folder_kind kinds[CD_FOLDER_KINDS] = {
    {.option = offsetof(cd_predict_options, labels),
     .ending = ".tif",
     .write = cd_write_label_image,
     .bytes = cd_label_image_bytes,
     .writes_images = true},
    {.option = offsetof(cd_predict_options, geojson), .ending = ".geojson", .write = cd_write_geojson},
    {.option = offsetof(cd_predict_options, rois),
     .ending = ".zip",
     .write = cd_write_rois,
     .bytes = cd_rois_bytes},
    {.option = offsetof(cd_predict_options, draw),
     .write = cd_write_picture,
     .bytes = cd_picture_bytes,
     .writes_images = true},
    {.option = offsetof(cd_predict_options, yolo),
     .ending = ".txt",
     .write = cd_write_yolo,
     .parts = {[IMAGES] = "images", [LABELS] = "labels", [DATA_YAML] = "data.yaml"}},
    {.option = offsetof(cd_predict_options, dota),
     .ending = ".txt",
     .write = cd_write_dota,
     .parts = {[IMAGES] = "images", [LABELS] = "labelTxt"}},
};

static const char *path_for(const folder_kind *kind, const cd_predict_options *options)
{
    return *(const char *const *)((const char *)options + kind->option);
}

static bool is_dataset(const cd_folder *folder)
{
    return folder->kind->parts[IMAGES] != NULL;
}

static cp_path staged_part(const cd_folder *folder, int part)
{
    return cp_path_join(folder->staging.work.text, folder->kind->parts[part]);
}

static cp_path file_for(const cd_folders *folders, const cd_folder *folder, const cp_image *image)
{
    const cp_dataset *dataset = folders->predictor->dataset;
    const char *ending = folder->kind->ending;
    cp_file_name name = ending ? cp_file_name_ending_in(dataset, image, folders->distinct_names, ending)
                               : cp_file_name_for(dataset, image, folders->distinct_names, "",
                                                  cp_written_format(&image->info));
    return cp_path_join(is_dataset(folder) ? staged_part(folder, LABELS).text : folder->path, name.text);
}

size_t cd_folders_bytes(const cd_predict_options *options, const cp_image_info *info)
{
    size_t bytes = 0;
    for (const folder_kind *kind = kinds; kind < kinds + CD_FOLDER_KINDS; kind++)
        if (path_for(kind, options) && kind->bytes)
            bytes = cp_size_add(bytes, kind->bytes(info));
    return bytes;
}

/* ---- Opening ---- */

/* The Task 1 files come first, since the last name marks a dataset as finished. */
static cp_status list_names(cd_folders *folders, cd_folder *folder, const cd_predict_options *options,
                            cp_error *error)
{
    size_t files = 0;
    if (folder->kind->write == cd_write_dota && cd_writes_task1(options, folders->predictor)) {
        CP_TRY(cd_task1_open(&folders->task1, folders->predictor->metadata, error));
        folders->task1_folder = folder;
        files = folders->task1.names.count;
    }
    folder->names = (const char **)cp_alloc(files + PARTS + 1, sizeof *folder->names);
    if (!folder->names)
        return cp_fail_memory(error, folder->path);
    for (uint32_t i = 0; i < files; i++)
        folder->names[i] = cp_name_text(&folders->task1.names, i);
    for (size_t part = 0; part < PARTS; part++)
        folder->names[files + part] = folder->kind->parts[part];
    return CP_OK;
}

/* A dataset is there to be corrected, so not even an earlier prediction's is replaced. */
static cp_status check_dataset_is_new(const cd_folder *folder, cp_error *error)
{
    for (const char *const *part = folder->names; *part; part++) {
        cp_path path = cp_path_join(folder->path, *part);
        if (cp_path_exists(path.text))
            return cp_fail(error, CP_ERROR_IO,
                           "%s exists, and a new dataset would replace it; choose another folder", path.text);
    }
    return CP_OK;
}

static cp_status check_folder(const cd_folders *folders, const cd_folder *folder, const cp_name_table *inputs,
                              cp_error *error)
{
    const cp_dataset *dataset = folders->predictor->dataset;
    if (is_dataset(folder))
        return check_dataset_is_new(folder, error);
    if (folder->kind->writes_images)
        CP_TRY(cd_check_image_folder(folder->path, dataset, error));
    for (size_t i = 0; i < dataset->usable_count; i++) {
        cp_path file = file_for(folders, folder, &dataset->images[dataset->usable[i]]);
        CP_TRY(cd_check_not_input(file.text, inputs, error));
        if (folder->kind->ending) /* a picture has no signature, and is nobody's labels */
            CP_TRY(cd_check_own_file(file.text, error));
    }
    return CP_OK;
}

static cp_status check_folders(const cd_folders *folders, const cd_predict_options *options, cp_error *error)
{
    if (options->labels)
        CP_TRY(cp_label_image_require(error));
    cp_name_table inputs = {0};
    cp_status status = cd_list_inputs(options, folders->predictor->dataset, &inputs, error);
    for (size_t i = 0; i < folders->count && status == CP_OK; i++)
        status = check_folder(folders, &folders->items[i], &inputs, error);
    cp_name_table_free(&inputs);
    return status;
}

static cp_status stage_dataset(const cd_folders *folders, cd_folder *folder, cp_error *error)
{
    for (const cd_folder *other = folders->items; other < folder; other++)
        if (other->staged && cp_path_within(other->path, folder->path) &&
            cp_path_within(folder->path, other->path))
            return cp_fail(error, CP_ERROR_ARGUMENT, "%s: --yolo and --dota each need a folder of their own",
                           folder->path);
    CP_TRY(check_dataset_is_new(folder, error));
    folder->staging = (cp_staging){.folder = folder->path, .names = folder->names};
    CP_TRY(cp_staging_open(&folder->staging, error));
    folder->staged = true;
    CP_TRY(cp_make_folders(staged_part(folder, IMAGES).text, error));
    CP_TRY(cp_make_folders(staged_part(folder, LABELS).text, error));
    if (!folder->kind->parts[DATA_YAML])
        return CP_OK;
    const cd_metadata *metadata = folders->predictor->metadata;
    return cd_write_data_yaml(metadata->classes, metadata->class_count, staged_part(folder, DATA_YAML).text,
                              error);
}

static cp_status make_folder(const char *path, cp_error *error)
{
    CP_TRY(cp_make_folders(path, error));
    return access(path, W_OK | X_OK) == 0 ? CP_OK : cp_fail_errno(error, path, "write in it");
}

static void note_shared_names(const cd_folders *folders)
{
    const cp_dataset *dataset = folders->predictor->dataset;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        if (folders->distinct_names[dataset->usable[i]])
            continue;
        cd_note(
            folders->predictor->events,
            "where names could clash, outputs get the image's place in the input: those of %s are named %s",
            cp_dataset_text(dataset, image->name),
            cp_file_name_ending_in(dataset, image, folders->distinct_names, "").text);
        return;
    }
}

cp_status cd_folders_open(cd_folders *folders, const cd_predict_options *options,
                          const cd_predictor *predictor, cp_error *error)
{
    folders->predictor = predictor;
    for (const folder_kind *kind = kinds; kind < kinds + CD_FOLDER_KINDS; kind++)
        if (path_for(kind, options))
            folders->items[folders->count++] = (cd_folder){.kind = kind, .path = path_for(kind, options)};
    if (!folders->count)
        return CP_OK;
    folders->distinct_names = cp_find_distinct_names(predictor->dataset);
    if (!folders->distinct_names)
        return cp_fail_memory(error, "the list of images");
    for (cd_folder *folder = folders->items; folder < folders->items + folders->count; folder++)
        CP_TRY(list_names(folders, folder, options, error));
    CP_TRY(check_folders(folders, options, error));
    for (cd_folder *folder = folders->items; folder < folders->items + folders->count; folder++)
        CP_TRY(is_dataset(folder) ? stage_dataset(folders, folder, error) : make_folder(folder->path, error));
    note_shared_names(folders);
    return CP_OK;
}

/* ---- Writing ---- */

static cp_status copy_image(const cd_folders *folders, const cd_folder *folder, const cp_image *image,
                            cp_error *error)
{
    const cp_dataset *dataset = folders->predictor->dataset;
    cp_file_name name = cp_file_name_for(dataset, image, folders->distinct_names, "", image->info.format);
    return cp_copy_image(dataset, image, cp_path_join(staged_part(folder, IMAGES).text, name.text).text,
                         error);
}

/* A damaged slide cannot be drawn, and that should not cost it its other outputs. */
static cp_status write_file(const cd_folders *folders, const cd_folder *folder, const cp_image *image,
                            const cd_image_result *result, cp_error *error)
{
    cp_error failure;
    if (folder->kind->write(result, file_for(folders, folder, image).text, &failure) == CP_OK)
        return CP_OK;
    bool is_picture = !folder->kind->ending;
    if (!is_picture || failure.status != CP_ERROR_DATA || folders->predictor->strict)
        return cp_fail(error, failure.status, "%s", failure.message);
    cd_warning(folders->predictor->events, "%s; it has no picture until you replace the file",
               failure.message);
    return CP_OK;
}

cp_status cd_folders_write(const cd_folders *folders, const cp_image *image, const cd_image_result *result,
                           cp_error *error)
{
    for (const cd_folder *folder = folders->items; folder < folders->items + folders->count; folder++) {
        CP_TRY(write_file(folders, folder, image, result, error));
        if (is_dataset(folder))
            CP_TRY(copy_image(folders, folder, image, error));
    }
    return CP_OK;
}

cp_status cd_folders_add_detection(cd_folders *folders, const cp_image *image, const cd_detection *detection,
                                   cp_error *error)
{
    if (!folders->task1_folder)
        return CP_OK;
    cp_file_name name =
        cp_file_name_ending_in(folders->predictor->dataset, image, folders->distinct_names, "");
    return cd_task1_add(&folders->task1, folders->task1_folder->staging.work.text, name.text, detection,
                        error);
}

cp_status cd_folders_finish(cd_folders *folders, cp_status status, cp_error *error)
{
    if (status == CP_OK && folders->task1_folder)
        status = cd_task1_finish(&folders->task1, folders->task1_folder->staging.work.text, error);
    for (cd_folder *folder = folders->items; folder < folders->items + folders->count; folder++) {
        if (folder->staged)
            status = cp_staging_finish(&folder->staging, status, error);
        free((void *)folder->names);
    }
    cd_task1_free(&folders->task1);
    free(folders->distinct_names);
    return status;
}
