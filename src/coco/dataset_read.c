/* The first stage: records go into the index, with the checks that need no other record. */
#include <string.h>

#include "base/json_write.h"
#include "base/memory.h"
#include "base/text.h"
#include "coco/class_list.h"
#include "coco/dataset_draft.h"
#include "coco/folder.h"

size_t cp_draft_keep_text(cp_draft *draft, const char *text)
{
    cp_buffer *kept = &draft->dataset->text;
    size_t offset = kept->length;
    cp_buffer_add(kept, text, strlen(text) + 1);
    return kept->failed ? 0 : offset;
}

static cp_record_name name_record(const cp_dataset *dataset, const char *kind, size_t id, size_t index)
{
    cp_record_name name;
    if (*cp_dataset_text(dataset, id))
        snprintf(name.text, sizeof name.text, "%s %s", kind, cp_dataset_text(dataset, id));
    else
        snprintf(name.text, sizeof name.text, "%ss[%zu]", kind, index);
    return name;
}

const char *cp_shown_label_path(const cp_dataset *dataset, const char *path)
{
    const char *source = dataset->path.text;
    const char *relative = cp_path_after(path, cp_is_folder(source) ? source : cp_path_folder(source).text);
    return relative ? relative : path;
}

cp_record_name cp_name_annotation(const cp_dataset *dataset, const cp_annotation *annotation)
{
    size_t index = (size_t)(annotation - dataset->annotations);
    if (!dataset->is_imported)
        return name_record(dataset, "annotation", annotation->id, index);
    cp_label_place place = dataset->imported.places[index];
    const char *path = cp_name_text(&dataset->imported.label_files, place.file);
    cp_record_name name;
    snprintf(name.text, sizeof name.text, "%.350s, %s %u", cp_shown_label_path(dataset, path),
             dataset->imported.unit, place.number);
    return name;
}

static size_t keep(cp_draft *draft, const cp_buffer *text)
{
    return cp_draft_keep_text(draft, cp_buffer_string(text));
}

/* Keeps the record's name as UTF-8. */
static size_t keep_name(cp_draft *draft, const char *kind, const cp_record *record)
{
    cp_buffer *kept = &draft->dataset->text;
    size_t offset = kept->length;
    cp_add_as_utf8(kept, cp_buffer_string(&record->name));
    cp_buffer_add(kept, "", 1);
    if (kept->failed)
        return 0;
    if (!cp_is_utf8(cp_buffer_string(&record->name)))
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_ENCODING,
                         "%s %s: its name is not UTF-8, so it is read as Windows-1252, \"%s\"", kind,
                         cp_buffer_string(&record->id), kept->data + offset);
    return offset;
}

static bool add_image(cp_draft *draft, const cp_record *record, uint64_t offset)
{
    cp_dataset *dataset = draft->dataset;
    if (!CP_GROW(dataset->images, draft->image_capacity, dataset->image_count + 1))
        return false;
    cp_image *image = &dataset->images[dataset->image_count++];
    *image = (cp_image){
        .info = {.width = cp_stated_side(record->width), .height = cp_stated_side(record->height)},
        .record = {offset, (uint32_t)record->text.length},
        .usable = record->id.length && (record->name.length || draft->request->checking == CP_IMAGES_UNSEEN),
        .id_quoted = record->id_quoted};
    image->id = keep(draft, &record->id);
    if (!dataset->is_folder && !cp_is_utf8(cp_buffer_string(&record->name)))
        keep_name(draft, "image", record);    /* only for its warning */
    image->name = keep(draft, &record->name); /* as it is, since the file may have the same bytes */
    if (record->significant_bits >= 8 && record->significant_bits <= 16)
        image->info.significant_bits = (uint8_t)record->significant_bits;
    image->source_id = record->source_image_id.length ? keep(draft, &record->source_image_id) : image->id;
    if (!image->usable)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_RECORD, "%s has no %s, so it is skipped",
                         name_record(dataset, "image", image->id, dataset->image_count - 1).text,
                         record->id.length ? "file_name" : "id");
    return cp_name_add(&draft->image_ids, cp_buffer_string(&record->id)) != CP_NO_NAME;
}

/* The name at `offset` without the spaces around it; `fallback` if nothing is left. */
static size_t keep_trimmed(cp_draft *draft, size_t offset, size_t fallback)
{
    const char *name = cp_dataset_text(draft->dataset, offset);
    cp_span trimmed = cp_trim_class_name(name);
    if (!trimmed.length || trimmed.length == strlen(name))
        return trimmed.length ? offset : fallback;
    cp_buffer copy = {0}; /* the dataset's text may move as it grows */
    cp_buffer_add(&copy, trimmed.start, trimmed.length);
    draft->dataset->text.failed |= copy.failed;
    offset = keep(draft, &copy);
    cp_buffer_free(&copy);
    return offset;
}

static bool add_category(cp_draft *draft, const cp_record *record, uint64_t offset)
{
    cp_dataset *dataset = draft->dataset;
    if (!record->id.length) {
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_RECORD, "category \"%s\" has no id, so it is skipped",
                         cp_buffer_string(&record->name));
        return true;
    }
    if (!CP_GROW(dataset->categories, draft->category_capacity, dataset->category_count + 1))
        return false;
    cp_category *category = &dataset->categories[dataset->category_count++];
    *category =
        (cp_category){.record = {offset, (uint32_t)record->text.length}, .id_quoted = record->id_quoted};
    category->id = keep(draft, &record->id);
    category->written_name = record->name.length ? keep_name(draft, "category", record) : category->id;
    category->name = keep_trimmed(draft, category->written_name, category->id);
    category->flips = dataset->text.length;
    category->flip_count = (uint16_t)cp_add_flip_indices(&dataset->text, record->text.start);
    return cp_name_add(&draft->category_ids, record->id.data) != CP_NO_NAME;
}

/* A box that is missing or empty is taken from the mask. */
static void set_box_and_extent(cp_draft *draft, const cp_record *record, cp_annotation *annotation)
{
    cp_box bounds = cp_shape_bounds(cp_record_shape(record));
    cp_box box = record->has_bbox ? cp_box_of_xywh(record->bbox) : (cp_box){0};
    const char *mask_fault = record->shape_fault;
    if (record->shape_kind != CP_SHAPE_NONE && cp_box_empty(bounds))
        mask_fault = "encloses nothing";
    bool has_mask = !cp_box_empty(bounds), has_box = !cp_box_empty(box);
    /* A box that was dragged up or to the left. */
    bool backwards = !has_mask && !has_box && !cp_box_empty(cp_map_box(CP_IDENTITY_MAP, box));
    annotation->usable = has_mask || has_box || backwards;
    annotation->repaired = mask_fault || backwards;
    annotation->shape_kind = (uint8_t)(has_mask ? record->shape_kind : CP_SHAPE_NONE);
    if (!has_box)
        box = backwards ? cp_map_box(CP_IDENTITY_MAP, box) : bounds;
    cp_annotation_set_box(annotation, box);
    cp_annotation_set_extent(annotation, bounds);
    if (has_box && !mask_fault && !record->lost_fragment)
        return;

    cp_record_name name = cp_name_annotation(draft->dataset, annotation);
    if (record->bbox_hint)
        CP_DRAFT_ADVISE(
            draft, problems, CP_PROBLEM_BAD_BOX,
            "set bbox to [x, y, width, height], and give a rotated box's corners as its segmentation",
            "%s: its bbox %s, so %s", name.text, record->bbox_hint,
            has_mask ? "the box of its mask is used" : "it is skipped");
    if (record->bbox_hint && !has_mask)
        return;
    if (!annotation->usable)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_EMPTY_OBJECT,
                         "%s has neither a box nor a mask with any area, so it is skipped", name.text);
    else if (mask_fault)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_MASK, "%s: its segmentation %s, so only its box is kept",
                         name.text, mask_fault);
    else if (record->lost_fragment)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_FRAGMENT,
                         "%s: a polygon with fewer than three vertices is left out", name.text);
    if (backwards)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_BOX,
                         "%s: its box has a negative side, so it is read from the opposite corner",
                         name.text);
    if (has_mask && !has_box && !record->bbox_hint && (record->has_bbox || record->bbox_broken))
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_BOX,
                         "%s: its box is empty or unreadable, so that of its mask is used", name.text);
}

/* False if memory runs out. */
static bool add_keypoints(cp_draft *draft, const cp_record *record, const cp_annotation *annotation)
{
    cp_dataset *dataset = draft->dataset;
    if (!record->keypoints.length)
        return true;
    cp_status status =
        cp_keypoints_add(&dataset->keypoints, dataset->annotation_count - 1, record->keypoints);
    if (status == CP_ERROR_DATA)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_BAD_KEYPOINTS,
                         "%s: its keypoints cannot be read, so they are left out",
                         cp_name_annotation(dataset, annotation).text);
    return status != CP_ERROR_MEMORY;
}

static bool add_annotation(cp_draft *draft, const cp_record *record, uint64_t offset)
{
    cp_dataset *dataset = draft->dataset;
    if (!CP_GROW(dataset->annotations, draft->annotation_capacity, dataset->annotation_count + 1))
        return false;
    cp_annotation *annotation = &dataset->annotations[dataset->annotation_count++];
    *annotation =
        (cp_annotation){.record_offset = offset,
                        .record_length = (uint32_t)record->text.length,
                        .id = keep(draft, &record->id),
                        .image = cp_name_add(&draft->image_ids, cp_buffer_string(&record->image_id)),
                        .label = cp_name_add(&draft->category_ids, cp_buffer_string(&record->category_id)),
                        .crowd = record->ignore || (record->crowd && !dataset->reading.crowds_as_instances),
                        .flagged_ignore = record->ignore,
                        .cut = record->cut,
                        .id_quoted = record->id_quoted};
    cp_buffer_add(&dataset->text, record->shape.data, record->shape.length);
    if (record->image_id.length && record->category_id.length)
        set_box_and_extent(draft, record, annotation);
    else
        CP_DRAFT_PROBLEM(
            draft, CP_PROBLEM_BAD_RECORD, "%s has no %s, so it is skipped",
            name_record(dataset, "annotation", annotation->id, dataset->annotation_count - 1).text,
            record->image_id.length ? "category_id" : "image_id");
    return annotation->image != CP_NO_NAME && annotation->label != CP_NO_NAME &&
           add_keypoints(draft, record, annotation);
}

cp_status cp_draft_add_record(cp_draft *draft, cp_section section, const cp_record *record, uint64_t offset,
                              cp_error *error)
{
    bool stored =
        !draft->dataset->text.failed && (section == CP_IMAGES        ? add_image(draft, record, offset)
                                         : section == CP_ANNOTATIONS ? add_annotation(draft, record, offset)
                                                                     : add_category(draft, record, offset));
    if (!stored)
        return cp_fail_memory(error, draft->dataset->path.text);
    const cp_scan *observer = draft->request->observer;
    return observer ? observer->record(observer->context, section, record, offset, error) : CP_OK;
}

static cp_status on_record(void *draft, cp_section section, const cp_record *record, uint64_t offset,
                           cp_error *error)
{
    return cp_draft_add_record(draft, section, record, offset, error);
}

static void on_other(void *context, cp_span key, cp_span value)
{
    cp_draft *draft = context;
    if (cp_span_is(value, "null") || cp_span_is(key, "cocoprep"))
        return;
    draft->dataset->has_info |= cp_span_is(key, "info");
    cp_put_copy(&draft->dataset->other_members, key, value);
}

cp_status cp_draft_read_file(cp_draft *draft, cp_error *error)
{
    cp_scan scan = {
        .record = on_record, .other = on_other, .context = draft, .progress = draft->request->progress};
    return cp_scan_file(draft->dataset->path.text, &scan, error);
}

/* Images are numbered from 1. */
static bool add_unlabelled_image(cp_draft *draft, const char *name)
{
    cp_record record = {0};
    cp_buffer_printf(&record.id, "%zu", draft->dataset->image_count + 1);
    cp_buffer_text(&record.name, name);
    bool stored = !cp_record_out_of_memory(&record) && add_image(draft, &record, 0);
    cp_record_free(&record);
    return stored;
}

/* Formats that we cannot read are listed too, so that they are refused by name rather than passed over. */
static bool on_file(void *context, const char *relative)
{
    cp_draft *draft = context;
    bool is_image = cp_has_image_ending(relative) ||
                    cp_has_image_content(cp_path_join(draft->dataset->image_folder.text, relative).text);
    if (is_image && draft->is_label_image &&
        draft->is_label_image(draft->dataset->image_folder.text, relative)) {
        draft->label_images++;
        return true;
    }
    return !is_image || add_unlabelled_image(draft, relative);
}

cp_status cp_draft_read_images(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *path = dataset->path.text;
    if (cp_is_folder(path)) {
        dataset->image_folder = dataset->path;
        return cp_list_files(path, on_file, draft, error);
    }
    dataset->image_folder = cp_path_folder(path);
    return add_unlabelled_image(draft, cp_path_name(path)) ? CP_OK : cp_fail_memory(error, path);
}

cp_status cp_draft_take_memory(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    dataset->is_folder = true;
    if (!add_unlabelled_image(draft, dataset->path.text))
        return cp_fail_memory(error, dataset->path.text);
    dataset->images[0].path = dataset->images[0].name;
    dataset->images[0].info = *draft->request->in_memory;
    return CP_OK;
}
