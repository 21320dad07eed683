/* Ground truth and detections for evaluation. Unlike the loader's index, this keeps boxes and areas exactly
 * as the file states them, as COCOeval does. */
#ifndef CP_COCO_TRUTH_H
#define CP_COCO_TRUTH_H

#include "coco/dataset.h"

typedef struct {
    uint32_t image, category; /* numbers in the truth's tables of ids */
    double box[4];            /* x, y, width, height */
    double area, score;
    size_t shape; /* within `shapes` */
    cp_shape_kind shape_kind;
    bool has_box, crowd;
} cp_object;

/* Start from zeros. A failed allocation shows in `shapes.failed`. */
typedef struct {
    cp_object *items;
    size_t count, capacity;
    cp_buffer shapes;
    size_t *image_starts; /* once grouped: an image's objects run up to the next one's start */
} cp_objects;

/* The object's shape is what the caller appends to `shapes` next. */
void cp_objects_add(cp_objects *objects, cp_object object);
void cp_objects_free(cp_objects *objects);

typedef struct {
    int width, height; /* 0 if not stated */
    uint32_t order;    /* by id, which settles ties between scores */
} cp_truth_image;

typedef struct {
    cp_name_table image_ids, category_ids;
    cp_truth_image *images;
    size_t image_capacity;
    cp_objects objects;
    size_t most_instances; /* in one image */
} cp_truth;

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

/* The dataset's file again, read with its choices and on its images' real sizes. */
cp_status cp_truth_of_dataset(const cp_dataset *dataset, const cp_listener *listener, cp_truth *truth,
                              cp_error *error);
void cp_truth_free(cp_truth *truth);

#endif
