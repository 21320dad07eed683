/* Several datasets as one, from a JSON file in the spelling of MMDetection's ConcatDataset. Each is opened by
 * itself, and what is usable of it comes in as repaired records. */

#include "base/json_tree.h"
#include "base/memory.h"
#include "coco/repair.h"
#include "formats/json_values.h"
#include "formats/label_file.h"
#include "formats/open.h"

static bool is_file(const char *path, bool *out_of_memory)
{
    return cp_sniff_json(path, out_of_memory) == CP_JSON_CONCAT;
}

static const char *text_member(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cp_json_get(object, key));
}

static cp_status open_part(const cp_import *import, const cJSON *entry, size_t index, cp_dataset **part,
                           cp_error *error)
{
    const cp_dataset_request *outer = import->draft->request;
    const char *name = cJSON_IsString(entry) ? entry->valuestring : text_member(entry, "ann_file");
    if (!name)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: datasets[%zu] is neither a path nor an object with ann_file; correct it",
                       import->source, index);
    const char *data_root = text_member(entry, "data_root");
    const char *prefix = text_member(cp_json_get(entry, "data_prefix"), "img");
    cp_path root = cp_path_join(cp_path_folder(import->source).text, data_root ? data_root : "");
    cp_path images = cp_path_join(root.text, prefix ? prefix : "");
    const char *split = text_member(entry, "split");
    cp_dataset_request request = {
        .images = prefix ? images.text : NULL,
        .threads = outer->threads,
        .checking = CP_IMAGES_PROBED,
        .progress = outer->progress,
        .reading = outer->reading,
        .source = {.format = text_member(entry, "format"),
                   .split = split ? split : outer->source.split,
                   .default_split = outer->source.default_split,
                   .is_part = true},
        .keep_records = true,
    };
    CP_TRY(cp_dataset_load(cp_path_join(root.text, name).text, &request, part, error));
    CP_TRY(cp_dataset_require_images(*part, error));
    if ((*part)->pixels_baked && !cp_pixel_choice_is_default(&(*part)->pixels))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it was built with --channels or --intensity, which a list cannot keep; list its "
                       "source, and build the list",
                       (*part)->path.text);
    return cp_require_image_files(*part, error);
}

static cp_status add_classes(cp_import *import, cp_record_source *records, cp_error *error)
{
    const cp_dataset *part = records->dataset;
    cp_buffer members = {0};
    cp_status status = CP_OK;
    for (size_t label = 0; status == CP_OK && label < part->category_count; label++) {
        cp_buffer_cut(&members, 0);
        status = cp_copy_members(records, part->categories[label].record,
                                 (const char *const[]){"id", "name", NULL}, &members, error);
        const char *name = cp_dataset_class_name(part, label);
        if (status == CP_OK &&
            (members.failed || !cp_import_add_class(import, name, name, cp_buffer_string(&members))))
            status = cp_fail_memory(error, "the classes");
    }
    cp_buffer_free(&members);
    return status;
}

static cp_status add_part(cp_import *import, const cp_dataset *part, cp_error *error)
{
    cp_dataset *dataset = import->draft->dataset;
    cp_problems_append(&dataset->problems, &part->problems);
    cp_problems_append(&dataset->notes, &part->notes);
    for (size_t i = 0; i < part->usable_count; i++) {
        if (!cp_import_add_item(import, part->path.text, cp_dataset_image_path(part, part->usable[i])))
            return cp_fail_memory(error, "the list of images");
        import->items[import->item_count - 1].part = part;
        import->items[import->item_count - 1].part_image = &part->images[part->usable[i]];
    }
    for (uint32_t i = 0; i < part->imported.label_files.count; i++) /* so that no output replaces them */
        if (cp_name_add(&dataset->imported.label_files, cp_name_text(&part->imported.label_files, i)) ==
            CP_NO_NAME)
            return cp_fail_memory(error, "the list of files");
    cp_record_source records;
    cp_status status = cp_record_source_open(&records, part, error);
    if (status == CP_OK)
        status = add_classes(import, &records, error);
    cp_record_source_close(&records);
    return status;
}

static cp_status add_parts(cp_import *import, const cJSON *entries, cp_error *error)
{
    import->parts = cp_alloc((size_t)cJSON_GetArraySize(entries), sizeof(cp_dataset *));
    if (!import->parts)
        return cp_fail_memory(error, import->source);
    const cJSON *entry;
    cJSON_ArrayForEach(entry, entries)
    {
        size_t index = import->part_count++;
        CP_TRY(open_part(import, entry, index, &import->parts[index], error));
        CP_TRY(add_part(import, import->parts[index], error));
    }
    return CP_OK;
}

static cp_status list(cp_import *import, cp_error *error)
{
    const cp_dataset_request *request = import->draft->request;
    if (request->source.is_part)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: a list of datasets within another; name its datasets there instead",
                       import->source);
    if (request->images)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s: each of its datasets has its own images; give data_prefix there, not --images",
                       import->source);
    import->splits->found = request->source.split; /* each part has refused it otherwise */
    import->draft->dataset->image_folder = cp_path_folder(import->source);
    cJSON *tree;
    CP_TRY(cp_json_tree_read(import->source, &tree, error));
    cp_status status = add_parts(import, cp_json_get(tree, "datasets"), error);
    cJSON_Delete(tree);
    return status;
}

static cp_status copy_records(cp_label_file *file, cp_record_source *records, cp_error *error)
{
    const cp_dataset *part = file->item->part;
    const cp_image *image = file->item->part_image;
    cp_buffer *members = &file->text;
    CP_TRY(cp_put_repaired_image(records, image, members, error));
    file->item->members = members->failed ? NULL : strdup(cp_buffer_string(members));
    for (uint32_t i = 0; i < image->count && !members->failed; i++) {
        const cp_annotation *annotation = cp_image_annotation(part, image, i);
        cp_buffer_cut(members, 0);
        CP_TRY(cp_put_repaired_annotation(records, annotation, &file->rle, members, error));
        cp_label_file_add(file, &(cp_label){.number = (uint32_t)(annotation - part->annotations) + 1,
                                            .class_name = cp_dataset_class_name(part, annotation->label),
                                            .ignore = annotation->crowd,
                                            .members = cp_buffer_string(members),
                                            .members_have_shape = true});
    }
    return file->item->members && !members->failed ? CP_OK : cp_fail_memory(error, file->path);
}

static cp_status read_image(cp_label_file *file, cp_error *error)
{
    file->image = file->item->part_image->info;
    cp_record_source records;
    cp_status status = cp_record_source_open(&records, file->item->part, error);
    if (status == CP_OK)
        status = copy_records(file, &records, error);
    cp_record_source_close(&records);
    return status;
}

const cp_label_format cp_concat_format = {
    .name = "concat",
    .unit = "annotation",
    .is_file = is_file,
    .list = list,
    .read = read_image,
    .keeps_order = true,
};
