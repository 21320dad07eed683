/* The last stage of an import: classes, images and objects get their ids, and go to the draft as records. */
#include <stdlib.h>
#include <string.h>

#include "base/fold.h"
#include "base/json_write.h"
#include "base/memory.h"
#include "coco/file_index.h"
#include "formats/import.h"

typedef struct {
    cp_import *import;
    cp_dataset *dataset;
    cp_record record;
    cp_buffer text;    /* of the record being made */
    cp_buffer unsaved; /* records on their way to the dataset's spool */
    cp_buffer block;
    int64_t *category_ids; /* by class number */
    int64_t first_category_id;
    size_t place_capacity;
} emitter;

static cp_status save_records(emitter *e, cp_error *error)
{
    if (e->unsaved.failed)
        return cp_fail_memory(error, e->dataset->path.text);
    if (e->import->draft->request->keep_records && e->unsaved.length)
        CP_TRY(cp_spool_add(&e->dataset->imported.records, e->unsaved.data, e->unsaved.length, error));
    cp_buffer_cut(&e->unsaved, 0);
    return CP_OK;
}

static void begin_record(emitter *e, int64_t id)
{
    cp_buffer_cut(&e->text, 0);
    cp_put_open(&e->text, NULL, '{');
    cp_put_int(&e->text, "id", id);
}

static void put_members(emitter *e, const char *members)
{
    if (members && *members)
        cp_buffer_printf(&e->text, ",%s", members);
}

static cp_status end_record(emitter *e, cp_section section, cp_error *error)
{
    cp_put_close(&e->text, '}');
    cp_record_read(&(cp_json){.at = cp_buffer_string(&e->text)}, &e->record);
    if (e->text.failed || cp_record_out_of_memory(&e->record))
        return cp_fail_memory(error, e->dataset->path.text);
    uint64_t offset = e->dataset->imported.records.length + e->unsaved.length;
    CP_TRY(cp_draft_add_record(e->import->draft, section, &e->record, offset, error));
    cp_buffer_add(&e->unsaved, e->text.data, e->text.length);

    /* The categories come first, and stay together so that their offsets give their order. */
    return section == CP_CATEGORIES || e->unsaved.length < 64 * CP_KIB ? CP_OK : save_records(e, error);
}

/* ---- Classes ---- */

typedef struct {
    const char *name;
    int64_t id; /* 0 until they are sorted, unless the source gives their order */
    uint32_t class_number;
} category;

static int compare_categories(const void *left, const void *right)
{
    const category *a = left, *b = right;
    return a->id != b->id ? CP_ORDER(a->id, b->id) : cp_compare_ids(a->name, b->name);
}

static category category_of(const cp_import *import, uint32_t class_number)
{
    category found = {.name = cp_name_text(&import->texts, import->classes[class_number].name),
                      .class_number = class_number};
    if (import->numbers_classes)
        found.id = strtoll(cp_name_text(&import->class_keys, class_number), NULL, 10) + 1;
    if (import->format->keeps_order)
        found.id = class_number + 1;
    return found;
}

/* Names that are typed for each object come in several spellings. False if memory runs out. */
static bool note_similar_classes(const cp_import *import, const category *sorted)
{
    cp_owner_table seen = {0};
    bool stored = true;
    for (uint32_t i = 0; stored && i < import->class_keys.count; i++) {
        cp_path folded = cp_path_join("", sorted[i].name);
        cp_fold_text(folded.text);
        uint32_t earlier = cp_sole_owner(&seen, folded.text);
        if (earlier == CP_NO_NAME)
            stored = cp_owner_claim(&seen, folded.text, i);
        else
            CP_DRAFT_NOTE(
                import->draft, CP_NOTE_SIMILAR_CLASSES,
                "\"%.80s\" and \"%.80s\" differ only in case or accents, and are read as two classes",
                sorted[earlier].name, sorted[i].name);
    }
    cp_owner_table_free(&seen);
    return stored;
}

static cp_status emit_categories(emitter *e, cp_error *error)
{
    size_t count = e->import->class_keys.count;
    category *sorted = cp_alloc(count, sizeof *sorted);
    e->category_ids = cp_alloc(count, sizeof *e->category_ids);
    if (!sorted || !e->category_ids) {
        free(sorted);
        return cp_fail_memory(error, "the classes");
    }
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = category_of(e->import, i);
    qsort(sorted, count, sizeof *sorted, compare_categories);
    cp_status status = e->import->numbers_classes || note_similar_classes(e->import, sorted)
                           ? CP_OK
                           : cp_fail_memory(error, "the classes");
    for (size_t i = 0; i < count && status == CP_OK; i++) {
        int64_t id = sorted[i].id ? sorted[i].id : (int64_t)i + 1;
        e->category_ids[sorted[i].class_number] = id;
        if (i == 0)
            e->first_category_id = id;
        begin_record(e, id);
        cp_put_string(&e->text, "name", sorted[i].name);
        put_members(e, cp_name_text(&e->import->texts, e->import->classes[sorted[i].class_number].members));
        put_members(e, cp_buffer_string(&e->import->class_members));
        status = end_record(e, CP_CATEGORIES, error);
    }
    free(sorted);
    return status;
}

/* ---- Images and their objects ---- */

static cp_status emit_object(emitter *e, const cp_import_item *item, cp_stored_object object,
                             const char *members, cp_error *error)
{
    cp_dataset *dataset = e->dataset;
    if (dataset->annotation_count >= INT32_MAX)
        return cp_fail(error, CP_ERROR_DATA, "%s: more than 2^31 objects; split the set", dataset->path.text);
    if (!CP_GROW(dataset->imported.places, e->place_capacity, dataset->annotation_count + 1))
        return cp_fail_memory(error, dataset->path.text);
    dataset->imported.places[dataset->annotation_count] = (cp_label_place){item->label_file, object.number};
    begin_record(e, (int64_t)dataset->annotation_count + 1);
    cp_put_int(&e->text, "image_id", (int64_t)dataset->image_count);
    bool has_class = object.class_number != CP_NO_NAME;
    cp_put_int(&e->text, "category_id",
               has_class ? e->category_ids[object.class_number] : e->first_category_id);
    cp_put_int(&e->text, "iscrowd", object.ignore);
    if (object.ignore && !item->part) /* a part's record says so itself */
        cp_put_int(&e->text, "ignore", 1);
    cp_buffer_add(&e->text, ",", 1);
    cp_buffer_add(&e->text, members, object.length);
    return end_record(e, CP_ANNOTATIONS, error);
}

static cp_status emit_block(emitter *e, const cp_import_item *item, cp_file_span block, cp_error *error)
{
    char *bytes = cp_buffer_reserve(&e->block, block.length);
    if (!bytes)
        return cp_fail_memory(error, e->dataset->path.text);
    CP_TRY(cp_spool_read(&e->import->objects, block.offset, bytes, block.length, error));
    for (size_t at = 0; at < block.length;) {
        cp_stored_object object;
        memcpy(&object, bytes + at, sizeof object);
        at += sizeof object;
        CP_TRY(emit_object(e, item, object, bytes + at, error));
        at += object.length;
    }
    return cp_progress_poll(e->import->draft->request->progress, error);
}

static cp_status emit_item(emitter *e, const cp_import_item *item, cp_error *error)
{
    cp_dataset *dataset = e->dataset;
    begin_record(e, (int64_t)dataset->image_count + 1);
    cp_put_string(&e->text, "file_name", item->name);
    cp_put_int(&e->text, "width", item->width);
    cp_put_int(&e->text, "height", item->height);
    put_members(e, item->members);
    CP_TRY(end_record(e, CP_IMAGES, error));
    dataset->images[dataset->image_count - 1].path = cp_draft_keep_text(e->import->draft, item->image);
    dataset->imported.has_extracted_images |= item->is_extracted;
    for (size_t i = 0; i < item->block_count; i++)
        CP_TRY(emit_block(e, item, item->blocks[i], error));
    return CP_OK;
}

static int compare_items(const void *left, const void *right)
{
    const cp_import_item *a = left, *b = right;
    int order = strcmp(a->name ? a->name : "", b->name ? b->name : "");
    return order ? order : CP_ORDER(a->label_file, b->label_file);
}

static cp_status emit_all(emitter *e, cp_error *error)
{
    cp_import *import = e->import;
    CP_TRY(emit_categories(e, error));
    if (import->item_count && !import->format->keeps_order)
        qsort(import->items, import->item_count, sizeof *import->items, compare_items);
    for (size_t i = 0; i < import->item_count; i++) {
        const cp_import_item *item = &import->items[i];
        cp_problems_append(&e->dataset->problems, &item->problems);
        cp_problems_append(&e->dataset->notes, &item->notes);
        if (!item->skipped)
            CP_TRY(emit_item(e, item, error));
    }
    return save_records(e, error);
}

cp_status cp_import_records(cp_import *import, cp_error *error)
{
    emitter e = {.import = import, .dataset = import->draft->dataset};
    cp_status status = emit_all(&e, error);
    cp_record_free(&e.record);
    cp_buffer_free(&e.text);
    cp_buffer_free(&e.unsaved);
    cp_buffer_free(&e.block);
    free(e.category_ids);
    return status;
}
