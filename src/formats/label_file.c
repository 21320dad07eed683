#include "formats/label_file.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "coco/class_list.h"
#include "coco/writer.h"

/* ---- Objects ---- */

static void fail_for_memory(cp_label_file *file)
{
    if (file->failure.status == CP_OK)
        cp_error_set(&file->failure, CP_ERROR_MEMORY, "out of memory for %s", file->path);
}

static void store_block(cp_label_file *file)
{
    cp_import *import = file->import;
    cp_import_item *item = file->item;
    if (!file->block.length || file->failure.status != CP_OK)
        return;
    if (!CP_GROW(item->blocks, item->block_capacity, item->block_count + 1)) {
        fail_for_memory(file);
        return;
    }
    pthread_mutex_lock(&import->lock);
    item->blocks[item->block_count++] = (cp_file_span){import->objects.length, (uint32_t)file->block.length};
    cp_spool_add(&import->objects, file->block.data, file->block.length, &file->failure);
    pthread_mutex_unlock(&import->lock);
    cp_buffer_cut(&file->block, 0);
}

static uint32_t number_class(cp_label_file *file, const char *name)
{
    cp_import *import = file->import;
    cp_span trimmed = cp_trim_class_name(name);
    cp_buffer_cut(&file->members, 0);
    cp_buffer_add(&file->members, trimmed.start, trimmed.length);
    const char *text = trimmed.length ? cp_buffer_string(&file->members) : CP_DEFAULT_CLASS;
    pthread_mutex_lock(&import->lock);
    bool stored = cp_import_add_class(import, text, text, "");
    uint32_t number = stored ? cp_name_find(&import->class_keys, text) : CP_NO_NAME;
    pthread_mutex_unlock(&import->lock);
    if (number == CP_NO_NAME)
        fail_for_memory(file);
    return number;
}

static void put_polygons(cp_buffer *out, const cp_polygons *polygons)
{
    double area = 0;
    cp_put_open(out, "segmentation", '[');
    for (size_t ring = 0; ring < polygons->rings; ring++) {
        cp_put_open(out, NULL, '[');
        for (size_t i = cp_ring_start(polygons, ring); i < polygons->ends[ring]; i++) {
            cp_put_fixed(out, NULL, polygons->points[i].x);
            cp_put_fixed(out, NULL, polygons->points[i].y);
        }
        cp_put_close(out, ']');
        area += fabs(cp_ring_area(polygons, ring));
    }
    cp_put_close(out, ']');
    cp_put_box(out, "bbox", cp_polygons_bounds(polygons));
    cp_put_fixed(out, "area", area);
    out->failed |= polygons->failed;
}

static void put_members(cp_label_file *file, const cp_label *label)
{
    cp_buffer *out = &file->members;
    cp_buffer_cut(out, 0);
    cp_buffer_text(out, label->members ? label->members : "");
    if (label->members_have_shape)
        return;
    if (label->rle) {
        cp_put_rle(out, label->rle, file->item->width, file->item->height);
        cp_put_box(out, "bbox", label->box);
        cp_put_int(out, "area", cp_rle_area(label->rle));
        out->failed |= label->rle->failed;
    } else if (label->polygons) {
        put_polygons(out, label->polygons);
    } else {
        cp_put_raw(out, "segmentation", "[]");
        cp_put_box(out, "bbox", label->box);
        cp_put_fixed(out, "area", cp_box_area(label->box));
    }
}

void cp_label_file_add(cp_label_file *file, const cp_label *label)
{
    if (label->polygons && label->polygons->count > CP_MAX_VERTICES) {
        cp_label_file_skip(file, label->number, CP_PROBLEM_BAD_MASK, "simplify its outline",
                           "it has more than a million vertices");
        return;
    }
    cp_stored_object object = {.number = label->number, .class_number = CP_NO_NAME, .ignore = label->ignore};
    if (label->class_name)
        object.class_number = number_class(file, label->class_name);
    put_members(file, label);
    object.length = (uint32_t)file->members.length;
    cp_buffer_add(&file->block, &object, sizeof object);
    cp_buffer_add(&file->block, file->members.data, file->members.length);
    file->object_count++;
    if (file->members.failed || file->block.failed || file->block.length > INT32_MAX)
        fail_for_memory(file);
    if (file->block.length >= 64 * CP_KIB)
        store_block(file);
}

void cp_label_file_skip(cp_label_file *file, uint32_t number, cp_problem_kind kind, const char *remedy,
                        const char *format, ...)
{
    char what[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    const cp_dataset *dataset = file->import->draft->dataset;
    cp_problem_add(&file->item->problems, kind, dataset->path.text, remedy, "%s, %s %u: %s, so it is skipped",
                   cp_shown_label_path(dataset, file->path), file->import->format->unit, number, what);
    file->skipped_count += kind != CP_PROBLEM_EMPTY_OBJECT;
}

/* ---- The file and its image ---- */

cp_status cp_label_file_name_image(cp_label_file *file, const char *name, cp_error *error)
{
    cp_path portable = cp_portable_name(name);
    if (file->item->image && strcmp(cp_path_stem(portable.text).text, cp_path_stem(file->path).text) != 0)
        return CP_OK;
    const char *images = file->import->draft->dataset->image_folder.text;
    cp_path path = cp_path_join(cp_path_folder(file->path).text, portable.text);
    if (!cp_starts_like_an_image(path.text) || file->import->draft->request->images)
        path = cp_path_join(images, cp_path_name(portable.text));
    if (!cp_starts_like_an_image(path.text))
        return CP_OK;
    free(file->item->image);
    file->item->image = strdup(path.text);
    return file->item->image ? CP_OK : cp_fail_memory(error, file->path);
}

cp_status cp_label_file_probe(cp_label_file *file, cp_error *error)
{
    if (file->image.width)
        return CP_OK;
    if (!file->item->image) {
        file->failure_kind = CP_PROBLEM_MISSING_IMAGE;
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: %s has no image of that name, or several, so its labels are skipped; give one image "
            "that name",
            file->path, file->import->draft->dataset->image_folder.text);
    }
    cp_error cause;
    cp_status status = cp_image_probe(file->item->image, &file->image, &cause);
    if (status == CP_OK)
        return CP_OK;
    file->failure_kind = CP_PROBLEM_BAD_IMAGE;
    return cp_fail(error, status, "%s: an image is skipped with its annotations: %s; replace the file",
                   file->import->draft->dataset->path.text, cause.message);
}

static cp_status make_temporary_folder(cp_imported *imported, cp_error *error)
{
    if (imported->extracting_process)
        return CP_OK;
    imported->extracted = cp_path_join(cp_temporary_folder(), "cocoprep-XXXXXX");
    if (!mkdtemp(imported->extracted.text))
        return cp_fail_errno(error, cp_temporary_folder(),
                             "keep embedded images there (TMPDIR names the folder)");
    imported->extracting_process = getpid();
    return CP_OK;
}

cp_status cp_label_file_extract(cp_label_file *file, const cp_buffer *bytes, const char *ending,
                                cp_path *path, cp_error *error)
{
    cp_imported *imported = &file->import->draft->dataset->imported;
    pthread_mutex_lock(&file->import->lock);
    cp_status status = make_temporary_folder(imported, &file->failure);
    pthread_mutex_unlock(&file->import->lock);

    /* A folder for each label file, so that an image keeps its name. */
    char name[300];
    snprintf(name, sizeof name, "%u/%.200s%s", file->item->label_file, cp_path_stem(file->path).text, ending);
    if (status == CP_OK) {
        *path = cp_path_join(imported->extracted.text, name);
        status = cp_make_folders(cp_path_folder(path->text).text, &file->failure);
    }
    if (status == CP_OK)
        status = cp_write_file(path->text, bytes, &file->failure);
    return status == CP_OK ? CP_OK : cp_fail(error, status, "%s", file->failure.message);
}

/* Relative to the folder of images where it can be, as a COCO file_name is. */
static char *name_image(const cp_dataset *dataset, const char *path)
{
    const char *relative = cp_path_after(path, dataset->image_folder.text);
    if (relative)
        return strdup(relative);
    cp_path whole;
    return strdup(realpath(path, whole.text) ? whole.text : path);
}

static cp_status read_labels(cp_label_file *file, cp_error *error)
{
    cp_import_item *item = file->item;
    if (item->label_file != CP_NO_NAME)
        CP_TRY(file->import->format->read(file, error));
    if (item->is_other)
        return CP_OK;
    CP_TRY(cp_label_file_probe(file, error));
    if (file->skipped_count && !file->object_count)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: none of its objects can be read, so its image is skipped; mend them, or empty the file",
            file->path);
    if (!item->width || !item->height) {
        item->width = file->image.width;
        item->height = file->image.height;
    }
    if (!item->name)
        item->name = name_image(file->import->draft->dataset, item->image);
    store_block(file);
    return item->name ? CP_OK : cp_fail_memory(error, file->path);
}

cp_status cp_label_file_read(cp_import *import, cp_import_item *item, cp_error *error)
{
    const cp_name_table *label_files = &import->draft->dataset->imported.label_files;
    cp_label_file file = {
        .import = import,
        .item = item,
        .path = item->label_file == CP_NO_NAME ? item->image : cp_name_text(label_files, item->label_file),
        .failure_kind = CP_PROBLEM_BAD_LABEL_FILE};
    cp_error fault;
    cp_status status = read_labels(&file, &fault);
    if (file.name.failed || file.polygons.failed)
        fail_for_memory(&file);
    cp_buffer_free(&file.text);
    cp_buffer_free(&file.name);
    cp_buffer_free(&file.block);
    cp_buffer_free(&file.members);
    cp_polygons_free(&file.polygons);
    free(file.rle.lengths);
    item->skipped = status != CP_OK || item->is_other;
    if (file.failure.status != CP_OK)
        return cp_fail(error, file.failure.status, "%s", file.failure.message);
    if (status != CP_ERROR_DATA && status != CP_ERROR_IO)
        return status == CP_OK ? CP_OK : cp_fail(error, status, "%s", fault.message);
    cp_problem_add_whole(&item->problems, file.failure_kind, fault.message);
    return CP_OK;
}
