/* Ground truth and detections for evaluation. Unlike the loader's index, this keeps boxes and areas exactly
 * as the file states them, as COCOeval does. */
#ifndef CP_COCO_TRUTH_H
#define CP_COCO_TRUTH_H

#include "coco/dataset.h"
#include "coco/scan.h"
#include "coco/shape_hull.h"

typedef struct {
    uint32_t image, category; /* numbers in the truth's tables of ids */
    uint32_t position;        /* in its file */
    float rbox[5];            /* if it has one: cx, cy, w, h and the angle */
    double box[4];            /* x, y, width, height */
    double area, score;
    size_t shape; /* within `shapes` */
    cp_shape_kind shape_kind;
    bool has_box, has_rbox, crowd;
    bool flagged_ignore, cut; /* as in cp_annotation */
} cp_object;

/* Start from zeros. A failed allocation shows in `shapes.failed`. */
typedef struct {
    cp_object *items;
    size_t count, capacity;
    size_t records; /* in the file that they were read from, usable or not */
    cp_buffer shapes;
    size_t *image_starts; /* once grouped: an image's objects run up to the next one's start */
} cp_objects;

/* The object's shape is what the caller appends to `shapes` next. */
void cp_objects_add(cp_objects *objects, cp_object object);
void cp_objects_free(cp_objects *objects);

/* Refuses a file that has records, none of which is usable. */
cp_status cp_objects_require_usable(const cp_objects *objects, const char *path, cp_error *error);

static inline cp_shape cp_object_shape(const cp_objects *objects, const cp_object *object)
{
    if (object->shape_kind == CP_SHAPE_NONE)
        return (cp_shape){.kind = CP_SHAPE_NONE};
    return (cp_shape){.kind = object->shape_kind,
                      .code = (const uint8_t *)objects->shapes.data + object->shape};
}

/* Its own, or else the least rectangle around its shape, or else its box. False if memory runs out. */
bool cp_object_rbox(const cp_objects *objects, const cp_object *object, cp_rectangle_fitter *fitter,
                    float rbox[5]);

typedef struct {
    int width, height; /* 0 if not stated */
    uint32_t order;    /* by id, which breaks ties between scores */
    uint32_t name;     /* in `texts` */
} cp_truth_image;

static inline cp_rect cp_truth_canvas(const cp_truth_image *image)
{
    return (cp_rect){0, 0, image->width ? image->width : CP_MAX_SIDE,
                     image->height ? image->height : CP_MAX_SIDE};
}

typedef struct {
    uint32_t name; /* in `texts` */
    bool used;     /* by any annotation */
} cp_truth_category;

typedef struct {
    cp_name_table image_ids, category_ids, texts;
    cp_truth_image *images;
    cp_truth_category *categories;
    size_t image_capacity, category_capacity;
    cp_objects objects;
    size_t most_instances; /* in one image */
    size_t flagged_ignore; /* the annotations that are crowds only because of "ignore": 1 */
} cp_truth;

static inline const char *cp_truth_text(const cp_truth *truth, uint32_t number)
{
    return cp_name_text(&truth->texts, number);
}

typedef struct {
    cp_warn_fn warn;
    void *warn_user;
    const cp_progress *progress;
} cp_listener;

/* Free what these fill whether or not they succeed. */
cp_status cp_truth_read(const char *path, bool crowds_as_instances, const cp_listener *listener,
                        cp_truth *truth, cp_error *error);
cp_status cp_results_read(const char *path, const cp_truth *truth, const cp_listener *listener,
                          cp_objects *results, cp_error *error);

/* Reads the truth from the records that a dataset is being loaded from. Once the first has succeeded, call
 * the second with the outcome of the loading. */
cp_status cp_truth_observe(const char *path, bool crowds_as_instances, cp_truth *truth, cp_scan *observer,
                           cp_error *error);
cp_status cp_truth_finish(cp_scan *observer, const cp_dataset *dataset, cp_status status, cp_error *error);

/* From the index of a dataset's usable images, so with its repairs, and with the areas of the masks. */
cp_status cp_truth_of_dataset(const cp_dataset *dataset, cp_truth *truth, cp_error *error);

void cp_truth_free(cp_truth *truth);

#endif
