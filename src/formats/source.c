#include "formats/source.h"

#include <string.h>

#include "coco/folder.h"
#include "formats/import.h"
#include "formats/json_values.h"
#include "formats/pairing.h"

/* These two have no reader here: the draft reads them itself. */
static const cp_label_format coco_format = {.name = "coco"}, images_format = {.name = "images"};

static const cp_label_format *const formats[] = {&coco_format,       &cp_labels_format, &cp_yolo_format,
                                                 &cp_dota_format,    &cp_voc_format,    &cp_labelme_format,
                                                 &cp_geojson_format, &cp_concat_format, &images_format};

typedef struct {
    const cp_source_choice *choice;
    const cp_label_format *given; /* by --format; may be NULL */
    cp_splits splits;

    const cp_label_format *format;
    bool skips_label_images;
    cp_path path;
    cp_folder folder; /* that is being looked into */
} source;

static cp_status read_choice(source *s, cp_error *error)
{
    const cp_source_choice *choice = s->choice;
    for (size_t i = 0; choice->format && i < CP_COUNT(formats); i++)
        if (strcmp(choice->format, formats[i]->name) == 0)
            s->given = formats[i];
    if (choice->format && !s->given)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "format is \"%s\", and must be coco, labels, yolo, dota, voc, labelme, geojson or images",
            choice->format);
    s->splits.wanted = choice->split           ? choice->split
                       : choice->default_split ? choice->default_split
                                               : "train";
    if (!cp_split_spellings(s->splits.wanted))
        return cp_fail(error, CP_ERROR_ARGUMENT, "split is \"%s\", and must be train, val or test",
                       s->splits.wanted);
    return CP_OK;
}

/* ---- COCO files in a folder ---- */

static bool is_coco_file(source *s, const char *name)
{
    const char *folder = "annotations/";
    const char *within = strncmp(name, folder, strlen(folder)) == 0 ? name + strlen(folder) : name;
    return !strchr(within, '/') && cp_has_ending(name, ".json") &&
           cp_sniff_json(cp_path_join(s->path.text, name).text, &s->folder.out_of_memory) == CP_JSON_COCO;
}

/* The caller frees the names. False if memory runs out. */
static bool list_coco_files(source *s, cp_name_table *names)
{
    for (uint32_t i = 0; i < s->folder.files.count; i++)
        if (is_coco_file(s, cp_name_text(&s->folder.files, i)) &&
            cp_name_add(names, cp_name_text(&s->folder.files, i)) == CP_NO_NAME)
            return false;
    return true;
}

/* The one file with that split in its name, as instances_val2017.json has; NULL if there are none or several.
 */
static const char *find_named_split(const cp_name_table *names, const char *split)
{
    const char *found = NULL;
    for (uint32_t i = 0; i < names->count; i++) {
        const char *name = cp_name_text(names, i);
        if (strstr(name, "trainval") || !strstr(cp_path_name(name), split))
            continue;
        if (found)
            return NULL;
        found = name;
    }
    return found;
}

static cp_status choose_coco_file(source *s, const cp_name_table *names, cp_error *error)
{
    if (!names->count)
        return cp_fail(error, CP_ERROR_DATA, "%s: it holds no COCO file; name the file itself", s->path.text);
    const char *name = cp_name_text(names, 0);
    if (names->count > 1) {
        s->splits.found = true;
        s->splits.has_val = find_named_split(names, "val");
        name = find_named_split(names, s->splits.wanted);
    }
    if (!name)
        return cp_fail(error, CP_ERROR_DATA, "%s: it holds %zu COCO files, such as %s and %s; name one",
                       s->path.text, names->count, cp_name_text(names, 0), cp_name_text(names, 1));
    s->path = cp_path_join(s->path.text, name);
    return CP_OK;
}

/* ---- Folders ---- */

static bool add_file(void *files, const char *relative)
{
    return cp_name_add(files, relative) != CP_NO_NAME;
}

static cp_status list_folder(source *s, cp_path folder, cp_error *error)
{
    s->path = s->folder.path = folder;
    cp_name_table_free(&s->folder.files);
    return cp_list_files(s->path.text, add_file, &s->folder.files, error);
}

static bool holds(source *s, const cp_label_format *format)
{
    if (format != &coco_format)
        return format->is_in_folder && format->is_in_folder(&s->folder);
    for (uint32_t i = 0; i < s->folder.files.count; i++)
        if (is_coco_file(s, cp_name_text(&s->folder.files, i)))
            return true;
    return false;
}

/* Leaves `format` NULL if the folder holds none. */
static cp_status detect_format(source *s, cp_error *error)
{
    s->format = s->given && holds(s, s->given) ? s->given : NULL;
    if (s->format || (s->given && !s->choice->format_is_hint))
        return CP_OK;
    for (size_t i = 0; i < CP_COUNT(formats); i++) {
        if (!holds(s, formats[i]))
            continue;
        if (s->format)
            return cp_fail(
                error, CP_ERROR_DATA,
                "%s: it holds labels in more than one format; choose with --format %s or --format %s",
                s->path.text, s->format->name, formats[i]->name);
        s->format = formats[i];
    }
    return CP_OK;
}

/* Roboflow's exports, and others, have a whole dataset in each of train/, valid/ and test/. */
static cp_status enter_split(source *s, cp_error *error)
{
    cp_path top = s->path, train = cp_find_split(top.text, "train", "");
    bool yaml_rules = (!s->given || s->given == &cp_yolo_format) && *cp_find_data_yaml(&s->folder).text;
    if (!*train.text || yaml_rules || holds(s, &coco_format))
        return CP_OK;
    CP_TRY(list_folder(s, train, error));
    CP_TRY(detect_format(s, error));
    cp_path chosen = top;
    if (s->format)
        CP_TRY(cp_choose_split(&s->splits, top.text, "", &chosen, error));
    return strcmp(chosen.text, train.text) == 0 ? CP_OK : list_folder(s, chosen, error);
}

static cp_status identify_folder(source *s, cp_error *error)
{
    const cp_source_choice *choice = s->choice;
    s->format = &images_format;
    if (s->given == &images_format && !choice->format_is_hint)
        return CP_OK;
    if (choice->images_suffice && !choice->format && !choice->split) {
        s->skips_label_images = true;
        return CP_OK;
    }
    CP_TRY(list_folder(s, s->path, error));
    CP_TRY(enter_split(s, error));
    CP_TRY(detect_format(s, error));
    if (!s->format)
        s->format = s->given && !choice->format_is_hint ? s->given : &images_format;
    cp_path yaml = s->format == &cp_yolo_format ? cp_find_data_yaml(&s->folder) : (cp_path){""};
    if (*yaml.text)
        s->path = yaml;
    if (s->format != &coco_format)
        return CP_OK;
    cp_name_table names = {0};
    cp_status status =
        list_coco_files(s, &names) ? choose_coco_file(s, &names, error) : cp_fail_memory(error, s->path.text);
    cp_name_table_free(&names);
    return status;
}

/* What is no other format is taken for COCO, whose reader says what else it looks like. */
static cp_status identify_file(source *s, cp_error *error)
{
    const char *path = s->path.text;
    s->format = cp_starts_like_an_image(path) ? &images_format : &coco_format;
    for (size_t i = 0; i < CP_COUNT(formats); i++)
        if (formats[i]->is_file && cp_is_file(path) && formats[i]->is_file(path, &s->folder.out_of_memory))
            s->format = formats[i];
    if (!s->given || s->given == s->format || s->choice->format_is_hint || !cp_path_exists(path))
        return CP_OK;
    if (s->given != &coco_format && !s->given->is_file)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s is a file, and --format %s needs a folder; name the one that holds the images",
                       path, s->given->name);
    s->format = s->given;
    return CP_OK;
}

static cp_status identify(source *s, cp_error *error)
{
    cp_status status = read_choice(s, error);
    if (status == CP_OK)
        status = cp_is_folder(s->path.text) ? identify_folder(s, error) : identify_file(s, error);
    cp_name_table_free(&s->folder.files);
    return s->folder.out_of_memory ? cp_fail_memory(error, s->path.text) : status;
}

static cp_status require_splits(const source *s, const char *path, cp_error *error)
{
    if (s->choice->split && !s->splits.found)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: it has no splits to choose from; leave out --split",
                       path);
    return CP_OK;
}

cp_status cp_find_coco_file(const char *path, const cp_source_choice *choice, cp_path *file, cp_error *error)
{
    source s = {.choice = choice, .path = cp_path_join("", path)};
    CP_TRY(identify(&s, error));
    bool is_coco = s.format == &coco_format;
    *file = is_coco ? s.path : (cp_path){""};
    return is_coco ? require_splits(&s, path, error) : CP_OK;
}

cp_status cp_read_source(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const cp_path given_path = dataset->path;
    source s = {.choice = &draft->request->source, .path = given_path};
    CP_TRY(identify(&s, error));
    dataset->path = s.path;
    dataset->is_folder = s.format == &images_format;
    draft->is_label_image = s.skips_label_images ? cp_is_label_image : NULL;
    if (s.format->list)
        CP_TRY(cp_import_source(draft, s.format, s.path.text, &s.splits, error));
    else
        CP_TRY(dataset->is_folder ? cp_draft_read_images(draft, error) : cp_draft_read_file(draft, error));

    dataset->has_val_split = s.splits.has_val && strcmp(s.splits.wanted, "val") != 0;
    if (s.splits.found && !s.choice->split && !s.choice->default_split)
        cp_problem_add(&dataset->notes, CP_NOTE_CHOSEN_SOURCE, given_path.text, NULL,
                       "its train split is read");
    if (draft->label_images)
        CP_DRAFT_ADVISE(draft, notes, CP_NOTE_CHOSEN_SOURCE, "--format images takes them too",
                        "label images are passed over (%zu here)", draft->label_images);
    return require_splits(&s, given_path.text, error);
}
