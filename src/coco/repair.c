#include "coco/repair.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/polygon_export.h"
#include "coco/protect.h"
#include "coco/refit.h"

typedef struct {
    const cp_dataset *dataset;
    const cp_name_table *file_names; /* may be NULL */
    cp_record_source source;
    cp_coco_writer writer;
    cp_buffer text;
    cp_rle rle;

    /* The numbers that replace ids, by position; 0 where the id stays. */
    size_t *image_numbers, *annotation_numbers;
    bool number_categories;
    cp_keyed *category_order;
} repair;

/* As JSON writes a whole number that is not negative. */
static bool is_standard(const char *id)
{
    return *id && !id[strspn(id, "0123456789")] && (*id != '0' || !id[1]);
}

/* NULL for a record that is left out. */
typedef const char *(*id_lookup)(const cp_dataset *dataset, size_t index);

static const char *image_id(const cp_dataset *dataset, size_t index)
{
    return dataset->images[index].usable ? cp_dataset_image_id(dataset, index) : NULL;
}

/* COCOeval takes a match with annotation 0 for no match. */
static const char *annotation_id(const cp_dataset *dataset, size_t index)
{
    const char *id = cp_dataset_annotation_id(dataset, index);
    return !dataset->annotations[index].usable ? NULL : strcmp(id, "0") == 0 ? "" : id;
}

/* Ids that are absent, repeated or not numbers get the lowest that are free. NULL if memory runs out. */
static size_t *choose_numbers(const cp_dataset *dataset, id_lookup id_of, size_t count)
{
    size_t *numbers = cp_alloc(count, sizeof *numbers);
    cp_name_table taken = {0};
    bool failed = !numbers;
    for (size_t i = 0; i < count && !failed; i++) {
        const char *id = id_of(dataset, i);
        size_t known = taken.count;
        failed = id && is_standard(id) && cp_name_add(&taken, id) == CP_NO_NAME;
        numbers[i] = id && taken.count == known;
    }
    for (size_t i = 0, last = 0; i < count && !failed; i++) {
        if (!numbers[i])
            continue;
        char text[24];
        do
            snprintf(text, sizeof text, "%zu", ++last);
        while (cp_name_find(&taken, text) != CP_NO_NAME);
        numbers[i] = last;
    }
    cp_name_table_free(&taken);
    if (failed)
        free(numbers);
    return failed ? NULL : numbers;
}

static void put_reference(repair *r, const char *key, size_t id, size_t number)
{
    if (number)
        cp_put_int(&r->text, key, (int64_t)number);
    else
        cp_put_raw(&r->text, key, cp_dataset_text(r->dataset, id));
}

static void put_own_id(repair *r, size_t id, bool quoted, size_t number)
{
    put_reference(r, "id", id, number);
    if (number && *cp_dataset_text(r->dataset, id))
        cp_put_id(&r->text, "original_id", r->dataset, id, quoted);
}

static size_t category_number(const repair *r, size_t label)
{
    return r->number_categories ? label + 1 : 0;
}

static cp_status put_header(repair *r, cp_error *error)
{
    const cp_dataset *dataset = r->dataset;
    /* All or none, so that their order, and with it the labels, stay the same. */
    for (size_t label = 0; label < dataset->category_count; label++)
        r->number_categories |= !is_standard(cp_dataset_class_id(dataset, label));
    cp_put_other_members(dataset, &r->text);
    cp_put_open(&r->text, "categories", '[');
    for (size_t i = 0; i < dataset->category_count; i++) {
        size_t label = r->category_order[i].index;
        const cp_category *category = &dataset->categories[label];
        cp_put_open(&r->text, NULL, '{');
        put_own_id(r, category->id, category->id_quoted, category_number(r, label));
        CP_TRY(cp_put_category_members(&r->source, category, &r->text, error));
        cp_put_close(&r->text, '}');
    }
    cp_put_close(&r->text, ']');
    return CP_OK;
}

static cp_path file_name_of(const cp_dataset *dataset, const cp_image *image)
{
    if (!image->path)
        return cp_portable_name(cp_dataset_text(dataset, image->name));
    const char *path = cp_dataset_text(dataset, image->path);
    const char *relative = cp_path_after(path, dataset->image_folder.text);
    return cp_path_join("", relative ? relative : path);
}

cp_status cp_put_repaired_image(cp_record_source *source, const cp_image *image, cp_buffer *out,
                                cp_error *error)
{
    static const char *const rewritten[] = {"id",     "file_name",        "filename", "width",
                                            "height", "significant_bits", NULL};
    if (image->info.significant_bits)
        cp_put_int(out, "significant_bits", image->info.significant_bits);
    return cp_copy_members(source, image->record, rewritten, out, error);
}

static cp_status write_image(repair *r, uint32_t position, cp_error *error)
{
    size_t index = r->dataset->usable[position];
    const cp_image *image = &r->dataset->images[index];
    cp_buffer_cut(&r->text, 0);
    put_own_id(r, image->id, image->id_quoted, r->image_numbers[index]);
    cp_put_string(&r->text, "file_name",
                  r->file_names ? cp_name_text(r->file_names, position)
                                : file_name_of(r->dataset, image).text);
    if (image->info.width && image->info.height) {
        cp_put_int(&r->text, "width", image->info.width);
        cp_put_int(&r->text, "height", image->info.height);
    }
    CP_TRY(cp_put_repaired_image(&r->source, image, &r->text, error));
    cp_coco_write_image(&r->writer, &r->text);
    return r->text.failed ? cp_fail_memory(error, "an image's record") : CP_OK;
}

static void put_segmentation(cp_shape shape, cp_rle *rle, cp_buffer *out)
{
    if (shape.kind == CP_SHAPE_NONE) {
        cp_put_raw(out, "segmentation", "[]");
    } else if (shape.kind == CP_SHAPE_POLYGONS) {
        cp_put_polygons(out, shape, CP_IDENTITY_MAP, NULL);
    } else {
        cp_run_reader runs = cp_runs_begin(shape.code);
        for (cp_rle_begin(rle); runs.remaining; runs.remaining--)
            cp_rle_add(rle, cp_code_read(&runs.code));
        cp_put_rle(out, rle, (int)runs.width, (int)runs.height);
    }
}

static void put_area(const cp_record_source *source, const cp_annotation *annotation, cp_buffer *out)
{
    double stated = cp_source_area(source);
    if (stated > 0 && !annotation->repaired) {
        cp_put_double(out, "area", stated);
        return;
    }
    cp_mask_measure mask;
    out->failed |= !cp_shape_measure(cp_annotation_shape(source->dataset, annotation),
                                     cp_annotation_extent(annotation), &mask);
    cp_put_fixed(out, "area", mask.area ? (double)mask.area : cp_box_area(cp_annotation_box(annotation)));
}

cp_status cp_put_repaired_annotation(cp_record_source *source, const cp_annotation *annotation, cp_rle *rle,
                                     cp_buffer *out, cp_error *error)
{
    const cp_dataset *dataset = source->dataset;
    cp_keypoint *keypoints;
    size_t keypoint_count = cp_annotation_keypoints(dataset, annotation, &keypoints);

    /* Keypoints stay as they are written, unless they have moved or cannot be read. */
    bool keeps_keypoints = keypoint_count && !dataset->images[annotation->image].stated_width;
    const char *const rewritten[] = {"id",
                                     "image_id",
                                     "category_id",
                                     "iscrowd",
                                     "bbox",
                                     "area",
                                     "segmentation",
                                     keeps_keypoints ? NULL : "keypoints",
                                     "num_keypoints",
                                     NULL};
    cp_put_box(out, "bbox", cp_annotation_box(annotation));
    CP_TRY(cp_copy_members(source, (cp_file_span){annotation->record_offset, annotation->record_length},
                           rewritten, out, error));
    put_area(source, annotation, out);
    if (!keeps_keypoints)
        cp_put_keypoints(out, keypoints, keypoint_count);
    put_segmentation(annotation->empty_mask ? (cp_shape){.kind = CP_SHAPE_NONE}
                                            : cp_annotation_shape(dataset, annotation),
                     rle, out);
    return CP_OK;
}

static cp_status write_annotation(repair *r, size_t index, cp_error *error)
{
    const cp_dataset *dataset = r->dataset;
    const cp_annotation *annotation = &dataset->annotations[index];
    cp_buffer_cut(&r->text, 0);
    put_own_id(r, annotation->id, annotation->id_quoted, r->annotation_numbers[index]);
    put_reference(r, "image_id", dataset->images[annotation->image].id, r->image_numbers[annotation->image]);
    put_reference(r, "category_id", dataset->categories[annotation->label].id,
                  category_number(r, annotation->label));
    cp_put_int(&r->text, "iscrowd", annotation->crowd);
    CP_TRY(cp_put_repaired_annotation(&r->source, annotation, &r->rle, &r->text, error));
    cp_coco_write_annotation(&r->writer, &r->text);
    return r->text.failed ? cp_fail_memory(error, "an annotation's record") : CP_OK;
}

/* Any image counts, since it may be a semantic map, or one of the dataset's that was not looked for. */
static bool is_input(const cp_dataset *dataset, const char *path)
{
    if (!cp_is_file(path))
        return false;
    if (cp_has_image_ending(path) || cp_starts_like_an_image(path))
        return true;
    return cp_protect_dataset(path, dataset, NULL) != CP_OK;
}

static cp_status write_all(repair *r, const char *path, const cp_progress *progress, cp_error *error)
{
    const cp_dataset *dataset = r->dataset;
    if (is_input(dataset, path))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s is an input; write the repaired file elsewhere", path);
    if (!r->file_names)
        CP_TRY(cp_require_image_files(dataset, error));
    CP_TRY(cp_record_source_open(&r->source, dataset, error));
    r->image_numbers = choose_numbers(dataset, image_id, dataset->image_count);
    r->annotation_numbers = choose_numbers(dataset, annotation_id, dataset->annotation_count);
    r->category_order = cp_category_order(dataset);
    if (!r->image_numbers || !r->annotation_numbers || !r->category_order)
        return cp_fail_memory(error, "the ids");
    CP_TRY(put_header(r, error));
    CP_TRY(cp_coco_writer_open(&r->writer, path, &r->text, error));
    for (uint32_t i = 0; i < dataset->usable_count; i++)
        CP_TRY(write_image(r, i, error));
    for (size_t i = 0; i < dataset->annotation_count; i++) {
        if (dataset->annotations[i].usable)
            CP_TRY(write_annotation(r, i, error));
        if (i % 1024 == 0 || i + 1 == dataset->annotation_count)
            CP_TRY(cp_progress_report(progress, "writing", i + 1, dataset->annotation_count, error));
    }
    return CP_OK;
}

cp_status cp_write_repaired(const cp_dataset *dataset, const char *path, const cp_name_table *file_names,
                            const cp_progress *progress, cp_error *error)
{
    repair r = {.dataset = dataset, .file_names = file_names};
    cp_status status = cp_coco_writer_finish(&r.writer, write_all(&r, path, progress, error), error);
    cp_record_source_close(&r.source);
    cp_buffer_free(&r.text);
    free(r.rle.lengths);
    free(r.image_numbers);
    free(r.annotation_numbers);
    free(r.category_order);
    return status;
}
