#include "formats/import.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/folder.h"
#include "formats/label_file.h"

bool cp_import_add_item(cp_import *import, const char *label_path, const char *image_path)
{
    if (!CP_GROW(import->items, import->item_capacity, import->item_count + 1))
        return false;
    cp_import_item *item = &import->items[import->item_count++];
    *item = (cp_import_item){.label_file = CP_NO_NAME};
    if (label_path)
        item->label_file = cp_name_add(&import->draft->dataset->imported.label_files, label_path);
    if (image_path)
        item->image = strdup(image_path);
    return (!label_path || item->label_file != CP_NO_NAME) && (!image_path || item->image);
}

bool cp_import_add_class(cp_import *import, const char *key, const char *name, const char *members)
{
    size_t count = import->class_keys.count;
    if (cp_name_find(&import->class_keys, key) != CP_NO_NAME)
        return true;
    cp_import_class added = {.name = cp_name_add(&import->texts, name)};
    added.members = cp_name_add(&import->texts, members);
    if (added.name == CP_NO_NAME || added.members == CP_NO_NAME ||
        !CP_GROW(import->classes, import->class_capacity, count + 1))
        return false;
    import->classes[count] = added;
    return cp_name_add(&import->class_keys, key) != CP_NO_NAME;
}

bool cp_import_number_class(cp_import *import, uint32_t number, const char *name)
{
    char key[16];
    snprintf(key, sizeof key, "%u", number);
    return cp_import_add_class(import, key, name ? name : key, "");
}

typedef struct {
    cp_import *import;
    size_t first;
} item_range;

static cp_status read_item(void *context, size_t task, int thread, cp_error *error)
{
    (void)thread;
    const item_range *range = context;
    return cp_label_file_read(range->import, &range->import->items[range->first + task], error);
}

static cp_status read_items(cp_import *import, size_t first, cp_error *error)
{
    const cp_dataset_request *request = import->draft->request;
    cp_tasks tasks = {.run = read_item,
                      .context = &(item_range){import, first},
                      .count = import->item_count - first,
                      .threads = cp_thread_count(request->threads),
                      .progress = request->progress,
                      .what = "reading labels"};
    return tasks.count ? cp_tasks_run(&tasks, error) : CP_OK;
}

/* A label file may name its image by another path, so files are compared by identity. */
static bool list_labelled_images(const cp_import *import, cp_name_table *labelled)
{
    for (size_t i = 0; i < import->item_count; i++) {
        const cp_import_item *item = &import->items[i];
        if (item->image && !item->is_other &&
            cp_name_add(labelled, cp_identify_file(item->image).text) == CP_NO_NAME)
            return false;
    }
    return true;
}

static cp_status add_unlabelled_images(cp_import *import, cp_error *error)
{
    cp_draft *draft = import->draft;
    cp_name_table labelled = {0};
    bool stored = list_labelled_images(import, &labelled);
    size_t first = import->item_count;
    for (uint32_t i = 0; stored && i < import->images.count; i++) {
        const char *path = cp_name_text(&import->images, i);
        if (cp_name_find(&labelled, cp_identify_file(path).text) != CP_NO_NAME)
            continue;
        if (import->format->unlabelled_is_background)
            stored = cp_import_add_item(import, NULL, path);
        else
            CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MISSING_LABELS, "%s has no label file, so it is skipped",
                             cp_shown_label_path(draft->dataset, path));
    }
    cp_name_table_free(&labelled);
    if (!stored)
        return cp_fail_memory(error, "the list of images");
    if (import->item_count > first)
        CP_DRAFT_NOTE(draft, CP_NOTE_BACKGROUND,
                      "images without a label file are background (%zu of %zu; the first is %s)",
                      import->item_count - first, import->images.count,
                      cp_shown_label_path(draft->dataset, import->items[first].image));
    return read_items(import, first, error);
}

static cp_status run(cp_import *import, cp_error *error)
{
    CP_TRY(import->format->list(import, error));
    CP_TRY(read_items(import, 0, error));
    CP_TRY(add_unlabelled_images(import, error));
    return cp_import_records(import, error);
}

static void free_item(cp_import_item *item)
{
    free(item->image);
    free(item->name);
    free(item->members);
    free(item->blocks);
    cp_problems_free(&item->problems);
    cp_problems_free(&item->notes);
}

cp_status cp_import_source(cp_draft *draft, const cp_label_format *format, const char *source,
                           cp_splits *splits, cp_error *error)
{
    draft->dataset->is_imported = true;
    draft->dataset->imported.unit = format->unit;
    draft->dataset->imported.records.room = CP_MIB;
    cp_import import = {.draft = draft,
                        .format = format,
                        .source = source,
                        .splits = splits,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .objects = {.room = 8 * CP_MIB}};
    cp_status status = run(&import, error);
    for (size_t i = 0; i < import.item_count; i++)
        free_item(&import.items[i]);
    free(import.items);
    for (size_t i = 0; i < import.part_count; i++)
        cp_dataset_close(import.parts[i]);
    free(import.parts);
    free(import.classes);
    cp_buffer_free(&import.class_members);
    cp_name_table_free(&import.images);
    cp_name_table_free(&import.class_keys);
    cp_name_table_free(&import.texts);
    cp_spool_free(&import.objects);
    pthread_mutex_destroy(&import.lock);
    return status;
}
