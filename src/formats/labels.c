/* Label images, in which the pixels of each object have a number of their own. */
#include <stdlib.h>
#include <string.h>

#include "formats/label_file.h"
#include "formats/label_runs.h"
#include "formats/pairing.h"
#include "image/decoder.h"

/* ---- The files ---- */

/* Whether the path is NAME`suffix`.png or the like, beside an image NAME. */
static bool is_beside_image(const char *path, const char *suffix)
{
    static const char *const endings[] = {".tif", ".tiff", ".png", ".jpg",     ".jpeg",   ".bmp",
                                          ".TIF", ".JPG",  ".PNG", "_img.tif", "_img.png"};
    cp_path stem = cp_path_stem(path);
    if (!cp_has_image_ending(path) || !cp_has_ending(stem.text, suffix))
        return false;
    int length = (int)(strlen(stem.text) - strlen(suffix));
    for (size_t i = 0; i < CP_COUNT(endings); i++) {
        char name[CP_PATH_MAX + 16];
        snprintf(name, sizeof name, "%.*s%s", length, stem.text, endings[i]);
        if (cp_is_file(cp_path_join(cp_path_folder(path).text, name).text))
            return true;
    }
    return false;
}

static bool is_cellpose_mask(const char *path)
{
    return is_beside_image(path, "_masks");
}

bool cp_is_label_image(const char *folder, const char *relative)
{
    for (const char *part = relative, *slash; (slash = strchr(part, '/')); part = slash + 1) {
        if (strncmp(part, "masks/", strlen("masks/")) != 0 &&
            strncmp(part, "labels/", strlen("labels/")) != 0)
            continue;
        char beside[CP_PATH_MAX + 8];
        snprintf(beside, sizeof beside, "%.*simages", (int)(part - relative), relative);
        if (cp_is_folder(cp_path_join(folder, beside).text))
            return true;
    }
    cp_path path = cp_path_join(folder, relative);
    return is_cellpose_mask(path.text) || is_beside_image(path.text, "_cp_masks") ||
           is_beside_image(path.text, "_flows");
}

static bool is_in_folder(cp_folder *folder)
{
    for (uint32_t i = 0; i < folder->files.count; i++)
        if (is_cellpose_mask(cp_path_join(folder->path.text, cp_name_text(&folder->files, i)).text))
            return true;
    bool has_masks = cp_folder_has(folder, "masks/", cp_has_image_ending, NULL) ||
                     cp_folder_has(folder, "labels/", cp_has_image_ending, NULL);
    return has_masks && cp_is_folder(cp_path_join(folder->path.text, "images").text);
}

static cp_status list(cp_import *import, cp_error *error)
{
    static const char *const folders[] = {"masks", "labels"};
    static const char *const suffixes[] = {"_masks", "_mask", "_labels", "_label", "_seg", NULL};
    cp_pairing pairing = {.is_label = cp_has_image_ending, .suffixes = suffixes};
    for (size_t i = 0; i < CP_COUNT(folders); i++)
        if (cp_is_folder(cp_path_join(import->source, folders[i]).text))
            return cp_pair_folders(import, folders[i], pairing, error);
    pairing.is_label = is_cellpose_mask;
    return cp_pair_loose_files(import, pairing, error);
}

/* ---- The objects ---- */

static void add_objects(cp_label_file *file, const cp_label_runs *labels)
{
    int64_t height = file->item->height;
    for (const cp_label_run *run = labels->runs, *end = run + labels->count; run < end;) {
        uint32_t value = run->value;
        cp_rect extent = {0};
        cp_rle_begin(&file->rle);
        for (; run < end && run->value == value && !file->rle.failed; run++) {
            cp_rle_add_run(&file->rle, run->x * height + run->y1, run->y2 - run->y1);
            extent = cp_rect_union(extent, (cp_rect){run->x, run->y1, run->x + 1, run->y2});
        }
        cp_rle_end(&file->rle, file->item->width * height);
        cp_label_file_add(file, &(cp_label){.number = value,
                                            .class_name = CP_DEFAULT_CLASS,
                                            .box = cp_box_of_rect(extent),
                                            .rle = &file->rle});
        if (file->rle.failed)
            return;
    }
}

/* In a file of one bit a pixel, or with a palette of black and white, the number of white is 1. */
static cp_status find_whether_white(const char *path, const cp_image_info *info, cp_label_run run,
                                    bool *white, cp_error *error)
{
    *white = run.value == (info->indexed ? UINT8_MAX : 0xffffff) ||
             (run.value == UINT16_MAX && info->channel_bytes == 2);
    if (run.value != 1 || !info->indexed || info->channel_bytes > 1)
        return CP_OK;
    cp_picture pixel;
    CP_TRY(cp_decode_new(
        &(cp_decode_request){
            .path = path, .info = info, .reduction = 1, .window = {run.x, run.y1, run.x + 1, run.y1 + 1}},
        &pixel, error));
    *white = memcmp(pixel.pixels, "\xff\xff\xff", 3) == 0;
    free(pixel.pixels);
    return CP_OK;
}

/* Black and white says where objects are, but not which is which. Zeros and ones may be either that, or one
 * object in several parts. */
static cp_status split_binary_mask(cp_label_file *file, const cp_image_info *info, cp_label_runs *labels,
                                   cp_error *error)
{
    if (!labels->count || labels->runs[0].value != labels->runs[labels->count - 1].value)
        return CP_OK;
    uint32_t value = labels->runs[0].value;
    bool white;
    CP_TRY(find_whether_white(file->path, info, labels->runs[0], &white, error));
    size_t parts = cp_label_runs_number_parts(labels);
    if (!parts)
        return cp_fail_memory(error, file->path);
    if (white) {
        cp_problem_add(&file->item->notes, CP_NOTE_BINARY_MASK, file->path, NULL,
                       "it is only black and white, so its connected parts are the objects (%zu here)",
                       parts);
        return CP_OK;
    }
    cp_label_runs_renumber(labels, value);
    if (parts > 1)
        cp_problem_add(&file->item->notes, CP_NOTE_BINARY_MASK, file->path,
                       "if each part is an object, save it as 0 and 255",
                       "its only number is %u, so it is read as one object in %zu parts", value, parts);
    return CP_OK;
}

static cp_status read_file(cp_label_file *file, cp_error *error)
{
    CP_TRY(cp_label_file_probe(file, error));
    cp_image_info info;
    CP_TRY(cp_image_probe(file->path, &info, error));
    if (info.format == CP_FORMAT_JPEG)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: a JPEG, which does not keep a label image's numbers; export it as PNG or TIFF",
                       file->path);
    if (!info.indexed && (info.channel_bytes > 1 || info.channels > 4))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it has %d channels, and a label image has one; save that one alone", file->path,
                       info.channels);
    if ((int64_t)info.width * info.height > INT32_MAX)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: a label image must have under 2^31 pixels; export its objects as GeoJSON",
                       file->path);
    file->item->width = info.width;
    file->item->height = info.height;
    cp_label_runs labels = {0};
    cp_status status = cp_label_runs_read(&labels, file->path, &info, error);
    if (status == CP_OK)
        status = split_binary_mask(file, &info, &labels, error);
    if (status == CP_OK)
        add_objects(file, &labels);
    free(labels.runs);
    return status;
}

const cp_label_format cp_labels_format = {
    .name = "labels",
    .unit = "label",
    .is_in_folder = is_in_folder,
    .list = list,
    .read = read_file,
};
