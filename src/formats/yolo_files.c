#include "formats/yolo_files.h"

#include <string.h>

#include "base/text.h"
#include "coco/class_list.h"
#include "formats/data_yaml.h"
#include "formats/pairing.h"
#include "formats/text_lines.h"

#define CLASS_FILE "classes.txt"

bool cp_is_yaml(const char *path)
{
    return cp_has_ending(path, ".yaml") || cp_has_ending(path, ".yml");
}

static bool is_label_file(const char *path)
{
    return cp_has_ending(path, ".txt") && strcmp(cp_path_name(path), CLASS_FILE) != 0;
}

static bool looks_like_data_yaml(const char *path, bool *out_of_memory)
{
    cp_buffer text = {0};
    *out_of_memory |= cp_read_text(path, 4 * CP_MIB, &text, NULL) == CP_ERROR_MEMORY;
    const char *content = cp_buffer_string(&text);
    bool has_split = strstr(content, "train:") || strstr(content, "val:") || strstr(content, "test:");
    bool has_classes = strstr(content, "names:") || strstr(content, "nc:");
    cp_buffer_free(&text);
    return has_split && has_classes;
}

cp_path cp_find_data_yaml(cp_folder *folder)
{
    if (cp_name_find(&folder->files, "data.yaml") != CP_NO_NAME)
        return cp_path_join(folder->path.text, "data.yaml");
    for (uint32_t i = 0; i < folder->files.count; i++) {
        const char *name = cp_name_text(&folder->files, i);
        if (!cp_is_yaml(name) || strchr(name, '/'))
            continue;
        cp_path path = cp_path_join(folder->path.text, name);
        if (looks_like_data_yaml(path.text, &folder->out_of_memory))
            return path;
    }
    return (cp_path){""};
}

bool cp_is_yolo_folder(cp_folder *folder)
{
    return *cp_find_data_yaml(folder).text || (cp_is_folder(cp_path_join(folder->path.text, "images").text) &&
                                               cp_folder_has(folder, "labels/", is_label_file, NULL));
}

/* The last images/ on the path becomes labels/. Without one, labels lie beside their images. */
static cp_path label_folder_of(const char *image_folder)
{
    char marked[CP_PATH_MAX + 2];
    snprintf(marked, sizeof marked, "/%s/", image_folder);
    const char *last = NULL;
    for (const char *at = marked; (at = strstr(at, "/images/")); at++)
        last = at;
    cp_path labels = cp_path_join("", image_folder);
    if (last)
        snprintf(labels.text, sizeof labels.text, "%.*slabels%s", (int)(last - marked), image_folder,
                 image_folder + (last - marked) + strlen("images"));
    return cp_is_folder(labels.text) ? labels : cp_path_join("", image_folder);
}

/* An entry is relative to `path` or to the file. Failing that, it is from another computer, or starts with
 * Roboflow's "../", and an end of it is sought. Empty if nothing is found. */
static cp_path find_entry(const char *folder, const char *root, const char *entry)
{
    cp_path name = cp_portable_name(entry);
    const cp_path bases[] = {cp_path_join(folder, root), cp_path_join("", folder),
                             cp_path_join(folder, cp_path_name(root)), cp_path_join("", root)};
    for (size_t i = 0; i < CP_COUNT(bases); i++) {
        cp_path path = cp_path_join(*root ? bases[i].text : folder, name.text);
        if (cp_path_exists(path.text))
            return path;
    }
    for (const char *rest = name.text; (rest = strchr(rest, '/'));) {
        rest += strspn(rest, "/");
        cp_path path = cp_path_join(folder, rest);
        bool may_be_every_split = strcmp(rest, "images") == 0 || strcmp(rest, "images/") == 0 || !*rest;
        if (!may_be_every_split && cp_path_exists(path.text))
            return path;
    }
    return (cp_path){""};
}

static bool add_listed_image(cp_import *import, const char *image)
{
    size_t known = import->images.count;
    uint32_t number = cp_name_add(&import->images, image);
    char name[CP_PATH_MAX + 8];
    snprintf(name, sizeof name, "%s.txt", cp_path_stem(image).text);
    cp_path label = cp_path_join(label_folder_of(cp_path_folder(image).text).text, name);
    if (number == known && cp_is_file(label.text))
        return cp_import_add_item(import, label.text, image);
    return number != CP_NO_NAME;
}

static cp_status add_image_list(cp_import *import, const char *list, cp_error *error)
{
    cp_draft *draft = import->draft;
    cp_buffer text = {0};
    cp_lines lines;
    cp_status status = cp_lines_read(&lines, list, &text, error);
    for (char *line; status == CP_OK && (line = cp_next_line(&lines));) {
        const char *name = line + (strncmp(line, "./", 2) == 0 ? 2 : 0);
        cp_path image = find_entry(cp_path_folder(list).text, "", name);
        if (!*image.text)
            image = find_entry(draft->dataset->image_folder.text, "", name);
        if (!*image.text)
            CP_DRAFT_ADVISE(draft, problems, CP_PROBLEM_MISSING_IMAGE,
                            "restore the file, or correct the line",
                            "%s, line %u: %s is not found, so it is skipped",
                            cp_shown_label_path(draft->dataset, list), lines.number, line);
        else if (!add_listed_image(import, image.text))
            status = cp_fail_memory(error, list);
    }
    cp_buffer_free(&text);
    return status;
}

static cp_status add_entries(cp_import *import, const cp_data_yaml *data, cp_error *error)
{
    cp_dataset *dataset = import->draft->dataset;
    const char *given = import->draft->request->images;
    cp_path folder = cp_path_folder(import->source);
    const char *root = given ? given : data->root.text;
    dataset->image_folder = folder;
    for (uint32_t i = 0; i < data->entries.count; i++) {
        const char *entry = cp_name_text(&data->entries, i);
        cp_path path = find_entry(given ? "" : folder.text, root, entry);
        if (!*path.text)
            return cp_fail(error, CP_ERROR_IO,
                           "%s: its %s split is %s, which is not found; correct that, or `path`",
                           import->source, import->splits->wanted, entry);
        if (!cp_is_folder(path.text)) {
            CP_TRY(add_image_list(import, path.text, error));
            continue;
        }
        if (data->entries.count == 1)
            dataset->image_folder = path;
        cp_path labels = label_folder_of(path.text);
        CP_TRY(cp_pair_files(
            import, &(cp_pairing){.images = path.text, .labels = labels.text, .is_label = is_label_file},
            error));
    }
    return CP_OK;
}

/* Label Studio writes the list beside labels/, and labelImg within it. Without one, classes are numbers. */
static cp_status read_class_file(cp_import *import, cp_error *error)
{
    cp_path path = cp_path_join(import->source, CLASS_FILE);
    if (!cp_is_file(path.text))
        path = cp_path_join(import->source, "labels/" CLASS_FILE);
    import->lists_classes = cp_is_file(path.text);
    cp_name_table names = {0};
    cp_status status = import->lists_classes ? cp_class_list_read(path.text, &names, error) : CP_OK;
    for (uint32_t i = 0; status == CP_OK && i < names.count; i++)
        if (!cp_import_number_class(import, i, cp_name_text(&names, i)))
            status = cp_fail_memory(error, path.text);
    cp_name_table_free(&names);
    return status;
}

cp_status cp_list_yolo_files(cp_import *import, cp_error *error)
{
    import->numbers_classes = true;
    if (cp_is_folder(import->source)) {
        CP_TRY(read_class_file(import, error));
        return cp_pair_folders(import, "labels", (cp_pairing){.is_label = is_label_file}, error);
    }
    cp_data_yaml data = {0};
    cp_status status = cp_data_yaml_read(import->source, import, &data, error);
    if (status == CP_OK)
        status = add_entries(import, &data, error);
    cp_name_table_free(&data.entries);
    return status;
}
