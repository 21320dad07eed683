#include "coco/truth.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/refit.h"
#include "coco/scan.h"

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

void cp_truth_free(cp_truth *truth)
{
    cp_name_table_free(&truth->image_ids);
    cp_name_table_free(&truth->category_ids);
    cp_objects_free(&truth->objects);
    free(truth->images);
}

typedef struct {
    const char *path;
    const cp_listener *listener;
    cp_truth *filling; /* NULL when reading results */
    const cp_truth *truth;
    cp_objects *objects;
    cp_name_table image_ids, category_ids; /* as annotations name them, since the lists may come later */
    size_t records, faults;
    bool crowds_as_instances;
    const cp_dataset *dataset; /* may be NULL */
} reader;

static void complain(reader *r, size_t index, const char *fault, const char *id)
{
    if (r->faults++ < CP_PROBLEM_EXAMPLES)
        cp_warn(r->listener->warn, r->listener->warn_user, "%s: %s[%zu] %s%s; correct or remove it", r->path,
                r->filling ? "annotations" : "results", index, fault, id);
}

/* Every record is kept for now, so that positions stay those of the file. */
static bool add_object(reader *r, const cp_record *record)
{
    cp_object object = {.image = cp_name_add(&r->image_ids, cp_buffer_string(&record->image_id)),
                        .category = cp_name_add(&r->category_ids, cp_buffer_string(&record->category_id)),
                        .area = record->area,
                        .score = record->score,
                        .shape_kind = record->shape_kind,
                        .has_box = record->has_bbox,
                        .crowd = record->crowd && !r->crowds_as_instances};
    memcpy(object.box, record->bbox, sizeof object.box);
    if (record->shape_fault)
        complain(r, r->objects->count, "counts as a box alone: its segmentation ", record->shape_fault);
    if (record->bbox_broken && record->shape_kind != CP_SHAPE_NONE)
        complain(r, r->objects->count, "takes the box of its mask: its bbox is not four numbers", "");
    cp_objects_add(r->objects, object);
    cp_buffer_add(&r->objects->shapes, record->shape.data, record->shape.length);
    return object.image != CP_NO_NAME && object.category != CP_NO_NAME && !r->objects->shapes.failed;
}

static bool add_image(cp_truth *truth, const cp_record *record)
{
    uint32_t number = cp_name_add(&truth->image_ids, cp_buffer_string(&record->id));
    if (number == CP_NO_NAME || !CP_GROW(truth->images, truth->image_capacity, truth->image_ids.count))
        return false;
    truth->images[number] =
        (cp_truth_image){.width = cp_stated_side(record->width), .height = cp_stated_side(record->height)};
    return true;
}

static cp_status on_record(void *context, cp_section section, const cp_record *record, uint64_t offset,
                           cp_error *error)
{
    (void)offset;
    reader *r = context;
    bool stored = section == CP_ANNOTATIONS ? add_object(r, record)
                  : section == CP_IMAGES
                      ? add_image(r->filling, record)
                      : cp_name_add(&r->filling->category_ids, cp_buffer_string(&record->id)) != CP_NO_NAME;
    return stored ? CP_OK : cp_fail_memory(error, r->path);
}

static bool link_object(reader *r, size_t index)
{
    cp_object *object = &r->objects->items[index];
    const char *image_id = cp_name_text(&r->image_ids, object->image),
               *category_id = cp_name_text(&r->category_ids, object->category);
    object->image = cp_name_find(&r->truth->image_ids, image_id);
    object->category = cp_name_find(&r->truth->category_ids, category_id);
    if (object->image == CP_NO_NAME || object->category == CP_NO_NAME) {
        bool no_image = object->image == CP_NO_NAME;
        complain(r, index,
                 no_image ? "is skipped: the dataset has no image "
                          : "is skipped: the dataset has no category ",
                 no_image ? image_id : category_id);
        return false;
    }
    const cp_truth_image *image = &r->truth->images[object->image];
    if (object->shape_kind == CP_SHAPE_RUNS) {
        cp_run_reader runs = cp_runs_begin((const uint8_t *)r->objects->shapes.data + object->shape);
        if (CP_MAX(runs.width, runs.height) > CP_MAX_SIDE ||
            (image->width &&
             (runs.width != (uint32_t)image->width || runs.height != (uint32_t)image->height))) {
            complain(r, index, "counts as a box alone: its RLE has not the size of image ", image_id);
            object->shape_kind = CP_SHAPE_NONE;
        }
    }
    if ((!object->has_box && object->shape_kind == CP_SHAPE_NONE) ||
        (!r->filling && !isfinite(object->score))) {
        complain(r, index,
                 r->filling ? "is skipped: it has neither a box nor a mask"
                            : "is skipped: it needs a score, and a box or a mask",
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
    size_t *starts = objects->image_starts = cp_alloc(images + 2, sizeof *starts);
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
    r->records = objects->capacity = objects->count;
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
    cp_shape shape = {object->shape_kind, (const uint8_t *)shapes->data + object->shape};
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
    const cp_image **resized = cp_alloc(r->image_ids.count, sizeof(const cp_image *));
    for (size_t i = 0; resized && i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        const char *id = cp_dataset_text(dataset, image->id);
        uint32_t listed = cp_name_find(&r->truth->image_ids, id), named = cp_name_find(&r->image_ids, id);
        if (listed != CP_NO_NAME)
            r->filling->images[listed] =
                (cp_truth_image){.width = image->info.width, .height = image->info.height};
        if (named != CP_NO_NAME && image->stated_width)
            resized[named] = image;
    }
    cp_objects *objects = r->objects;
    for (size_t i = 0; resized && i < objects->count && !objects->shapes.failed; i++)
        if (resized[objects->items[i].image])
            refit_object(dataset, resized[objects->items[i].image], &objects->items[i], &objects->shapes);
    bool done = resized && !objects->shapes.failed;
    free(resized);
    return done;
}

static cp_status read_objects(reader *r, cp_error *error)
{
    cp_scan scan = {
        .record = on_record, .context = r, .progress = r->listener->progress, .results = !r->filling};
    cp_status status = cp_scan_file(r->path, &scan, error);
    if (status == CP_OK && ((r->dataset && !take_real_sizes(r)) || !group_by_image(r)))
        status = cp_fail_memory(error, r->path);
    cp_name_table_free(&r->image_ids);
    cp_name_table_free(&r->category_ids);
    if (r->faults > CP_PROBLEM_EXAMPLES)
        cp_warn(r->listener->warn, r->listener->warn_user, "%s: %zu records in all have such faults", r->path,
                r->faults);
    if (status == CP_OK && r->records && !r->objects->count)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: none of its %zu records is usable; do the two files belong together?", r->path,
                       r->records);
    return status;
}

typedef struct {
    const char *id;
    cp_truth_image *image;
} named_image;

static int compare_named(const void *a, const void *b)
{
    return cp_compare_ids(((const named_image *)a)->id, ((const named_image *)b)->id);
}

static cp_status read_truth(reader r, cp_truth *truth, cp_error *error)
{
    const char *path = r.path;
    *truth = (cp_truth){0};
    r.truth = r.filling = truth;
    r.objects = &truth->objects;
    CP_TRY(read_objects(&r, error));
    size_t count = truth->image_ids.count;
    named_image *named = cp_alloc(count, sizeof *named);
    if (!named)
        return cp_fail_memory(error, path);
    for (uint32_t i = 0; i < count; i++) {
        size_t instances = 0;
        for (size_t k = truth->objects.image_starts[i]; k < truth->objects.image_starts[i + 1]; k++)
            instances += !truth->objects.items[k].crowd;
        truth->most_instances = CP_MAX(truth->most_instances, instances);
        named[i] = (named_image){cp_name_text(&truth->image_ids, i), &truth->images[i]};
    }
    qsort(named, count, sizeof *named, compare_named);
    for (uint32_t i = 0; i < count; i++)
        named[i].image->order = i;
    free(named);
    return CP_OK;
}

cp_status cp_truth_read(const char *path, bool crowds_as_instances, const cp_listener *listener,
                        cp_truth *truth, cp_error *error)
{
    return read_truth((reader){path, listener, .crowds_as_instances = crowds_as_instances}, truth, error);
}

cp_status cp_truth_of_dataset(const cp_dataset *dataset, const cp_listener *listener, cp_truth *truth,
                              cp_error *error)
{
    return read_truth((reader){dataset->path.text, listener,
                               .crowds_as_instances = dataset->reading.crowds_as_instances,
                               .dataset = dataset},
                      truth, error);
}

cp_status cp_results_read(const char *path, const cp_truth *truth, const cp_listener *listener,
                          cp_objects *results, cp_error *error)
{
    *results = (cp_objects){0};
    return read_objects(&(reader){path, listener, NULL, truth, .objects = results}, error);
}
