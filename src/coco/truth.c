#include "coco/truth.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "coco/mask_faults.h"
#include "coco/references.h"
#include "coco/refit.h"
#include "coco/truth_review.h"

void cp_objects_add(cp_objects *objects, cp_object object)
{
    objects->shapes.failed |= !CP_GROW(objects->items, objects->capacity, objects->count + 1);
    object.shape = objects->shapes.length;
    if (!objects->shapes.failed)
        objects->items[objects->count++] = object;
}

void cp_objects_free(cp_objects *objects)
{
    free(objects->items);
    free(objects->image_starts);
    cp_buffer_free(&objects->shapes);
}

bool cp_object_rbox(const cp_objects *objects, const cp_object *object, cp_rectangle_fitter *fitter,
                    float rbox[5])
{
    if (object->has_rbox) {
        memcpy(rbox, object->rbox, sizeof object->rbox);
        return true;
    }
    cp_box upright = object->has_box ? cp_box_of_xywh(object->box) : (cp_box){0};
    return cp_fit_rectangle(fitter, cp_object_shape(objects, object), upright, rbox);
}

void cp_truth_free(cp_truth *truth)
{
    cp_name_table_free(&truth->image_ids);
    cp_name_table_free(&truth->category_ids);
    cp_objects_free(&truth->objects);
    cp_name_table_free(&truth->texts);
    free(truth->images);
    free(truth->categories);
}

typedef struct {
    const char *path;
    const cp_listener *listener;
    cp_truth *filling; /* NULL when reading results */
    const cp_truth *truth;
    cp_objects *objects;
    cp_references images, categories;  /* as annotations name them, since the lists may come later */
    cp_buffer scratch, annotation_ids; /* each id ends with a NUL */
    bool federated;
    size_t faults;
    bool crowds_as_instances;
    const cp_dataset *dataset; /* may be NULL */
} reader;

static void complain(reader *r, size_t index, const char *what, const char *why, const char *subject)
{
    if (r->faults++ < CP_PROBLEM_EXAMPLES)
        cp_warn(r->listener->warn, r->listener->warn_user, "%s: %s[%zu] %s: %s%s; correct or remove it",
                r->path, r->filling ? "annotations" : "results", index, what, why, subject);
}

static const char *as_utf8(reader *r, const cp_buffer *text)
{
    cp_buffer_cut(&r->scratch, 0);
    cp_add_as_utf8(&r->scratch, cp_buffer_string(text));
    return cp_buffer_string(&r->scratch);
}

static void add_shape(reader *r, const cp_record *record, size_t position)
{
    cp_shape shape = cp_record_shape(record);
    if (r->filling && record->has_bbox && shape.kind == CP_SHAPE_RUNS &&
        cp_runs_follow_rows(shape, cp_box_of_xywh(record->bbox), cp_shape_bounds(shape))) {
        complain(r, position, "is read along the rows", "its RLE fits its box only in row-major order", "");
        cp_runs_turn_to_columns(&r->objects->shapes, shape);
    } else {
        cp_buffer_add(&r->objects->shapes, record->shape.data, record->shape.length);
    }
}

/* A result with nothing else takes the upright box around it. */
static void take_rbox(reader *r, const cp_record *record, cp_object *object)
{
    if (record->rbox_broken)
        complain(r, object->position, "goes without its rbox",
                 "that is not five numbers, cx, cy, w, h and an angle, with no side below 0", "");
    if (!record->has_rbox)
        return;
    object->has_rbox = true;
    for (size_t i = 0; i < CP_COUNT(object->rbox); i++)
        object->rbox[i] = (float)record->rbox[i];
    if (object->has_box || object->shape_kind != CP_SHAPE_NONE)
        return;
    cp_box bounds = cp_rotated_bounds(object->rbox);
    const double box[4] = {bounds.x1, bounds.y1, bounds.x2 - bounds.x1, bounds.y2 - bounds.y1};
    memcpy(object->box, box, sizeof box);
    object->has_box = true;
}

/* Every record is kept for now, so that positions stay those of the file. */
static bool add_object(reader *r, const cp_record *record)
{
    bool is_result = !r->filling, crowd = record->crowd && !r->crowds_as_instances;
    bool flagged_ignore = record->ignore && !is_result;
    const char *file_name = is_result && record->name_is_file ? cp_buffer_string(&record->name) : "";
    const char *class_name = is_result ? as_utf8(r, &record->category_name) : "";
    cp_object object = {
        .image = cp_references_add(&r->images, cp_buffer_string(&record->image_id), file_name),
        .category = cp_references_add(&r->categories, cp_buffer_string(&record->category_id), class_name),
        .position = (uint32_t)r->objects->count,
        .area = record->area,
        .score = record->score,
        .shape_kind = record->shape_kind,
        .has_box = record->has_bbox,
        .crowd = crowd || flagged_ignore,
        .flagged_ignore = flagged_ignore,
        .cut = record->cut};
    memcpy(object.box, record->bbox, sizeof object.box);
    if (record->shape_fault)
        complain(r, object.position, "counts as a box alone", "its segmentation ", record->shape_fault);
    if (record->bbox_broken && (record->shape_kind != CP_SHAPE_NONE || record->bbox_hint))
        complain(r, object.position,
                 record->shape_kind != CP_SHAPE_NONE ? "takes the box of its mask" : "has no box",
                 "its bbox ", record->bbox_hint ? record->bbox_hint : "is not four numbers");
    if (is_result)
        take_rbox(r, record, &object);
    cp_objects_add(r->objects, object);
    add_shape(r, record, object.position);
    if (r->filling) {
        r->filling->flagged_ignore += flagged_ignore && !crowd;
        cp_buffer_add(&r->annotation_ids, cp_buffer_string(&record->id),
                      strlen(cp_buffer_string(&record->id)) + 1);
    }
    return object.image != CP_NO_NAME && object.category != CP_NO_NAME && !r->objects->shapes.failed;
}

static bool add_image(reader *r, const cp_record *record)
{
    cp_truth *truth = r->filling;
    uint32_t number = cp_name_add(&truth->image_ids, cp_buffer_string(&record->id));
    uint32_t name = cp_name_add(&truth->texts, cp_buffer_string(&record->name));
    if (number == CP_NO_NAME || name == CP_NO_NAME ||
        !CP_GROW(truth->images, truth->image_capacity, truth->image_ids.count))
        return false;
    truth->images[number] = (cp_truth_image){
        .width = cp_stated_side(record->width), .height = cp_stated_side(record->height), .name = name};
    r->federated |= record->federated;
    return true;
}

/* Of two categories under one id, the first gives the name. */
static bool add_category(reader *r, const cp_record *record)
{
    cp_truth *truth = r->filling;
    size_t known = truth->category_ids.count;
    uint32_t number = cp_name_add(&truth->category_ids, cp_buffer_string(&record->id));
    uint32_t name = cp_name_add(&truth->texts, as_utf8(r, &record->name));
    if (number == CP_NO_NAME || name == CP_NO_NAME ||
        !CP_GROW(truth->categories, truth->category_capacity, truth->category_ids.count))
        return false;
    if (number == known)
        truth->categories[number] = (cp_truth_category){.name = name};
    return true;
}

static cp_status on_record(void *context, cp_section section, const cp_record *record, uint64_t offset,
                           cp_error *error)
{
    (void)offset;
    reader *r = context;
    bool stored = section == CP_ANNOTATIONS ? add_object(r, record)
                  : section == CP_IMAGES    ? add_image(r, record)
                                            : add_category(r, record);
    return stored && !r->scratch.failed && !r->annotation_ids.failed ? CP_OK : cp_fail_memory(error, r->path);
}

static bool link_object(reader *r, size_t index)
{
    cp_object *object = &r->objects->items[index];
    const cp_reference *to_image = &r->images.items[object->image];
    const cp_reference *to_category = &r->categories.items[object->category];
    const cp_reference *lost = to_image->target == CP_NO_NAME ? to_image : to_category;
    if (lost->target == CP_NO_NAME) {
        complain(r, index, "is skipped", lost->fault, lost->subject);
        return false;
    }
    object->image = to_image->target;
    object->category = to_category->target;
    const cp_truth_image *image = &r->truth->images[object->image];
    if (object->shape_kind == CP_SHAPE_RUNS) {
        cp_run_reader runs = cp_runs_begin(cp_object_shape(r->objects, object).code);
        if (CP_MAX(runs.width, runs.height) > CP_MAX_SLIDE_SIDE ||
            (image->width &&
             (runs.width != (uint32_t)image->width || runs.height != (uint32_t)image->height))) {
            complain(r, index, "counts as a box alone", "its RLE has not the size of image ",
                     cp_name_text(&r->truth->image_ids, object->image));
            object->shape_kind = CP_SHAPE_NONE;
        }
    }
    if ((!object->has_box && object->shape_kind == CP_SHAPE_NONE) ||
        (!r->filling && !isfinite(object->score))) {
        complain(r, index, "is skipped",
                 r->filling ? "it has neither a box nor a mask" : "it needs a score, and a box or a mask",
                 "");
        return false;
    }
    return true;
}

/* A counting sort, which keeps the file's order within an image. */
static bool group_by_image(reader *r)
{
    cp_objects *objects = r->objects;
    size_t images = r->truth->image_ids.count, kept = 0;
    size_t *starts = cp_alloc(images + 2, sizeof *starts);
    objects->image_starts = starts;
    cp_object *grouped = cp_alloc(objects->count, sizeof *grouped);
    if (!starts || !grouped) {
        free(grouped);
        return false;
    }
    for (size_t i = 0; i < objects->count; i++) {
        if (link_object(r, i)) {
            starts[objects->items[i].image + 2]++;
            objects->items[kept++] = objects->items[i];
        }
    }
    for (size_t image = 0; image < images; image++)
        starts[image + 2] += starts[image + 1];
    for (size_t i = 0; i < kept; i++)
        grouped[starts[objects->items[i].image + 1]++] = objects->items[i];
    free(objects->items);
    objects->items = grouped;
    objects->records = objects->count;
    objects->capacity = objects->count;
    objects->count = kept;
    return true;
}

static void refit_object(const cp_dataset *dataset, const cp_image *image, cp_object *object,
                         cp_buffer *shapes)
{
    cp_map map = cp_image_label_map(dataset, image);
    for (int i = 0; i < 4; i++)
        object->box[i] *= i % 2 ? map.y.scale : map.x.scale;
    object->area *= map.x.scale * map.y.scale;
    if (object->shape_kind == CP_SHAPE_NONE)
        return;
    cp_shape shape = {.kind = object->shape_kind, .code = (const uint8_t *)shapes->data + object->shape};
    if (!cp_image_takes_shape(image, shape))
        return;
    cp_buffer code = {0};
    cp_shape_refit(&code, shape, map, cp_image_canvas(image));
    object->shape = shapes->length;
    shapes->failed |= code.failed;
    cp_buffer_add(shapes, code.data, code.length);
    cp_buffer_free(&code);
}

/* Before linking, which compares each RLE with its image. */
static bool take_real_sizes(reader *r)
{
    const cp_dataset *dataset = r->dataset;
    const cp_image **resized = cp_alloc(r->truth->image_ids.count, sizeof(const cp_image *));
    for (size_t i = 0; resized && i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        uint32_t listed = cp_name_find(&r->truth->image_ids, cp_dataset_text(dataset, image->id));
        if (listed == CP_NO_NAME)
            continue;
        r->filling->images[listed].width = image->info.width;
        r->filling->images[listed].height = image->info.height;
        if (image->stated_width)
            resized[listed] = image;
    }
    cp_objects *objects = r->objects;
    for (size_t i = 0; resized && i < objects->count && !objects->shapes.failed; i++) {
        uint32_t listed = r->images.items[objects->items[i].image].target;
        if (listed != CP_NO_NAME && resized[listed])
            refit_object(dataset, resized[listed], &objects->items[i], &objects->shapes);
    }
    bool done = resized && !objects->shapes.failed;
    free(resized);
    return done;
}

static bool link_objects(reader *r)
{
    cp_resolve_categories(&r->categories, r->truth);
    if (!cp_resolve_images(&r->images, r->truth, r->path, r->listener) ||
        (r->dataset && !take_real_sizes(r)) || !group_by_image(r))
        return false;
    cp_truth_source source = {.path = r->path,
                              .listener = r->listener,
                              .annotation_ids = cp_buffer_string(&r->annotation_ids),
                              .federated = r->federated};
    return !r->filling || cp_truth_review(r->filling, &source);
}

static void free_reader(reader *r)
{
    cp_references_free(&r->images);
    cp_references_free(&r->categories);
    cp_buffer_free(&r->scratch);
    cp_buffer_free(&r->annotation_ids);
}

cp_status cp_objects_require_usable(const cp_objects *objects, const char *path, cp_error *error)
{
    if (!objects->records || objects->count)
        return CP_OK;
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: none of its %zu records is usable; do the two files belong together?", path,
                   objects->records);
}

static cp_status read_objects(reader *r, cp_error *error)
{
    cp_scan scan = {
        .record = on_record, .context = r, .progress = r->listener->progress, .results = !r->filling};
    cp_status status = cp_scan_file(r->path, &scan, error);
    if (status == CP_OK && !link_objects(r))
        status = cp_fail_memory(error, r->path);
    free_reader(r);
    if (r->faults > CP_PROBLEM_EXAMPLES)
        cp_warn(r->listener->warn, r->listener->warn_user, "%s: %zu records in all have such faults", r->path,
                r->faults);
    CP_TRY(status);
    return cp_objects_require_usable(r->objects, r->path, error);
}

typedef struct {
    const char *id;
    cp_truth_image *image;
} named_image;

static int compare_named(const void *a, const void *b)
{
    return cp_compare_ids(((const named_image *)a)->id, ((const named_image *)b)->id);
}

/* Finds the order of the images, the categories in use and the most instances in an image. */
static cp_status survey_truth(cp_truth *truth, const char *path, cp_error *error)
{
    size_t count = truth->image_ids.count;
    named_image *named = cp_alloc(count, sizeof *named);
    if (!named)
        return cp_fail_memory(error, path);
    for (uint32_t i = 0; i < count; i++) {
        size_t instances = 0;
        for (size_t k = truth->objects.image_starts[i]; k < truth->objects.image_starts[i + 1]; k++) {
            instances += !truth->objects.items[k].crowd;
            truth->categories[truth->objects.items[k].category].used = true;
        }
        truth->most_instances = CP_MAX(truth->most_instances, instances);
        named[i] = (named_image){cp_name_text(&truth->image_ids, i), &truth->images[i]};
    }
    qsort(named, count, sizeof *named, compare_named);
    for (uint32_t i = 0; i < count; i++)
        named[i].image->order = i;
    free(named);
    return CP_OK;
}

static reader start_truth(const char *path, bool crowds_as_instances, const cp_listener *listener,
                          cp_truth *truth)
{
    *truth = (cp_truth){0};
    return (reader){.path = path,
                    .listener = listener,
                    .filling = truth,
                    .truth = truth,
                    .objects = &truth->objects,
                    .crowds_as_instances = crowds_as_instances};
}

cp_status cp_truth_read(const char *path, bool crowds_as_instances, const cp_listener *listener,
                        cp_truth *truth, cp_error *error)
{
    reader r = start_truth(path, crowds_as_instances, listener, truth);
    CP_TRY(read_objects(&r, error));
    return survey_truth(truth, path, error);
}

cp_status cp_truth_observe(const char *path, bool crowds_as_instances, cp_truth *truth, cp_scan *observer,
                           cp_error *error)
{
    static const cp_listener silent = {0}; /* the dataset warns of the file's faults */
    *truth = (cp_truth){0};
    reader *r = cp_alloc(1, sizeof *r);
    if (!r)
        return cp_fail_memory(error, path);
    *r = start_truth(path, crowds_as_instances, &silent, truth);
    *observer = (cp_scan){.record = on_record, .context = r};
    return CP_OK;
}

cp_status cp_truth_finish(cp_scan *observer, const cp_dataset *dataset, cp_status status, cp_error *error)
{
    reader *r = observer->context;
    r->dataset = dataset;
    if (status == CP_OK && !dataset->is_folder)
        status = link_objects(r) ? survey_truth(r->filling, r->path, error) : cp_fail_memory(error, r->path);
    free_reader(r);
    free(r);
    return status;
}

cp_status cp_results_read(const char *path, const cp_truth *truth, const cp_listener *listener,
                          cp_objects *results, cp_error *error)
{
    *results = (cp_objects){0};
    reader r = {.path = path, .listener = listener, .truth = truth, .objects = results};
    return read_objects(&r, error);
}
