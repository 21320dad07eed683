/* COCO's keypoints, and which of them change places in a mirror. */
#ifndef CP_COCO_KEYPOINTS_H
#define CP_COCO_KEYPOINTS_H

#include "base/affine.h"
#include "base/json_cursor.h"

enum { CP_MOST_KEYPOINTS = 1000 }; /* of one annotation */

/* All three are 0 for one that is not labelled. */
typedef struct {
    float x, y, visibility;
} cp_keypoint;

/* Those of all annotations. Start from zeros; a set without any takes no memory. */
typedef struct {
    cp_keypoint *points;
    size_t count, capacity;
    size_t *ends; /* for each annotation up to the last that has any */
    size_t end_count, end_capacity;
    size_t most; /* of one annotation */
} cp_keypoint_table;

/* Adds those of the latest annotation from their JSON list. CP_ERROR_DATA if that is anything else. */
cp_status cp_keypoints_add(cp_keypoint_table *table, size_t annotation, cp_span list);

/* Returns their count. */
size_t cp_keypoints_of(const cp_keypoint_table *table, size_t annotation, cp_keypoint **points);

void cp_keypoint_table_free(cp_keypoint_table *table);

/* Appends a uint16_t for each keypoint of a category's record: the one that takes its place in a mirror. They
 * come from its `flip_idx`, or else from names such as left_eye and right_eye. Returns their count. */
size_t cp_add_flip_indices(cp_buffer *out, const char *record);

/* Maps them, and makes those that leave `shown` unlabelled. */
void cp_keypoints_move(cp_keypoint *points, size_t count, cp_affine map, cp_box shown);

/* Writes the members "keypoints" and "num_keypoints", if there are any. */
void cp_put_keypoints(cp_buffer *out, const cp_keypoint *points, size_t count);

#endif
