#include "model/outputs/destinations.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "coco/folder.h"
#include "coco/protect.h"
#include "formats/pairing.h"
#include "model/outputs/image_result.h"

/* ---- Single files ---- */

static const struct {
    const char *endings[5];
    const char *advice;
} other_outputs[] = {
    {{".csv", ".tsv", ".xlsx", ".xls"}, "for a spreadsheet, use --table FILE.csv or --counts FILE.csv"},
    {{".tif", ".tiff"}, "for label images, use --labels DIR"},
    {{".png", ".jpg", ".jpeg"}, "for pictures, use --draw DIR, and for label images --labels DIR"},
    {{".geojson"}, "for outlines, use --geojson DIR"},
    {{".zip", ".roi"}, "for ImageJ's ROIs, use --rois DIR"},
    {{".txt", ".yaml"}, "for labels to train on, use --yolo DIR or --dota DIR"},
};

static cp_status check_results_ending(const char *path, cp_error *error)
{
    for (size_t i = 0; path && i < CP_COUNT(other_outputs); i++)
        for (const char *const *ending = other_outputs[i].endings; *ending; ending++)
            if (cp_has_ending(path, *ending))
                return cp_fail(error, CP_ERROR_ARGUMENT,
                               "%s: -o writes COCO results as JSON, so name a .json file; %s", path,
                               other_outputs[i].advice);
    return CP_OK;
}

static cp_status check_csv_ending(const char *path, cp_error *error)
{
    static const char *const misleading[] = {".xlsx", ".xls", ".tsv", ".json"};
    for (size_t i = 0; path && i < CP_COUNT(misleading); i++)
        if (cp_has_ending(path, misleading[i]))
            return cp_fail(error, CP_ERROR_ARGUMENT, "%s: tables are written as CSV, so name a .csv file",
                           path);
    return CP_OK;
}

cp_status cd_protect_inputs(const char *output, const cd_predict_options *options, const cp_dataset *dataset,
                            cp_error *error)
{
    if (!output || cp_is_folder(output)) /* opening a folder fails with a better message */
        return CP_OK;
    CP_TRY(cp_protect_input(output, options->weights, error));
    CP_TRY(cp_protect_input(output, options->config, error));
    return cp_protect_dataset(output, dataset, error);
}

cp_status cd_check_output_files(const cd_predict_options *options, const cp_dataset *dataset, cp_error *error)
{
    CP_TRY(check_results_ending(options->output, error));
    CP_TRY(check_csv_ending(options->table, error));
    CP_TRY(check_csv_ending(options->counts, error));
    CP_TRY(cd_protect_inputs(options->output, options, dataset, error));
    CP_TRY(cd_protect_inputs(options->table, options, dataset, error));
    return cd_protect_inputs(options->counts, options, dataset, error);
}

/* ---- Files that another program wrote ---- */

static bool has_signature(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    char tail[1024];
    off_t start = lseek(descriptor, 0, SEEK_END) - (off_t)sizeof tail;
    ssize_t length = cp_read_bytes(descriptor, tail, sizeof tail, CP_MAX(start, 0));
    close(descriptor);
    return length > 0 && memmem(tail, (size_t)length, CD_SIGNATURE, strlen(CD_SIGNATURE));
}

cp_status cd_check_own_file(const char *path, cp_error *error)
{
    if (cp_path_exists(path) && !has_signature(path))
        return cp_fail(error, CP_ERROR_IO,
                       "%s is no earlier prediction, and this one would replace it; choose another folder",
                       path);
    return CP_OK;
}

/* ---- Folders ---- */

static bool is_beside_images(const char *folder)
{
    const char *name = cp_path_name(folder);
    bool holds_labels = strcmp(name, "masks") == 0 || strcmp(name, "labels") == 0;
    return holds_labels && cp_is_folder(cp_path_join(cp_path_folder(folder).text, "images").text);
}

typedef struct {
    const char *folder;
    cp_path found;
} label_search;

static bool note_foreign_label(void *context, const char *relative)
{
    label_search *search = context;
    cp_path path = cp_path_join(search->folder, relative);
    bool is_label = cp_has_image_ending(relative) || cp_has_ending(relative, ".txt");
    if (!*search->found.text && is_label && !has_signature(path.text))
        search->found = path;
    return true;
}

/* A folder of images is predicted without its labels, so the dataset does not list those. */
static cp_status check_not_label_folder(const char *folder, cp_error *error)
{
    cp_path real;
    if (!realpath(folder, real.text))
        return cp_fail_errno(error, folder, "open it");
    if (!is_beside_images(real.text) && !is_beside_images(cp_path_folder(real.text).text))
        return CP_OK;
    label_search search = {.folder = folder};
    CP_TRY(cp_list_files(folder, note_foreign_label, &search, error));
    if (*search.found.text)
        return cp_fail(
            error, CP_ERROR_IO,
            "%s holds a dataset's labels, such as %s, which predictions would replace or mix with; "
            "choose another folder",
            folder, search.found.text);
    return CP_OK;
}

cp_status cd_check_image_folder(const char *folder, const cp_dataset *dataset, cp_error *error)
{
    if (!cp_is_folder(folder))
        return CP_OK;
    cp_file_identity own = cp_identify_file(folder);
    for (size_t i = 0; i < dataset->usable_count; i++) {
        cp_path home = cp_path_folder(cp_dataset_text(dataset, dataset->images[dataset->usable[i]].path));
        if (strcmp(cp_identify_file(home.text).text, own.text) == 0)
            return cp_fail(error, CP_ERROR_ARGUMENT,
                           "%s holds the images themselves, which the outputs would replace or mix with; "
                           "choose another folder",
                           folder);
    }
    return check_not_label_folder(folder, error);
}

/* ---- Inputs under other names ---- */

static bool add_input(cp_name_table *inputs, const char *path)
{
    return !path || !cp_is_file(path) || cp_name_add(inputs, cp_identify_file(path).text) != CP_NO_NAME;
}

cp_status cd_list_inputs(const cd_predict_options *options, const cp_dataset *dataset, cp_name_table *inputs,
                         cp_error *error)
{
    const cp_name_table *label_files = &dataset->imported.label_files;
    bool listed = add_input(inputs, options->weights) && add_input(inputs, options->config) &&
                  add_input(inputs, dataset->path.text);
    for (size_t i = 0; listed && i < dataset->image_count; i++)
        listed = add_input(inputs, cp_dataset_text(dataset, dataset->images[i].path));
    for (uint32_t i = 0; listed && i < label_files->count; i++)
        listed = add_input(inputs, cp_name_text(label_files, i));
    return listed ? CP_OK : cp_fail_memory(error, "the list of inputs");
}

size_t cd_inputs_bytes(const cp_dataset *dataset)
{
    /* An identity and its places in the table, whose arrays double as they grow. */
    const size_t each = 2 * (sizeof(cp_file_identity) + 16);
    return cp_size_mul(dataset->image_count + dataset->imported.label_files.count, each);
}

cp_status cd_check_not_input(const char *path, const cp_name_table *inputs, cp_error *error)
{
    if (cp_name_find(inputs, cp_identify_file(path).text) != CP_NO_NAME)
        return cp_fail(error, CP_ERROR_IO,
                       "%s is an input, which the output would replace; choose another folder", path);
    return CP_OK;
}
