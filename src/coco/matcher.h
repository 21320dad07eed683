/* What the matchings of an image share: COCOeval's, DOTA's, and that of its objects. */
#ifndef CP_COCO_MATCHER_H
#define CP_COCO_MATCHER_H

#include "coco/matching.h"

/* An object, ready to be compared. */
typedef struct {
    double box[4], area[CP_KINDS];
    cp_column_mask mask;
} cp_match_item;

/* The arrays have room for all the image's true objects. */
typedef struct {
    const cp_match_request *request;
    cp_matching *matching;
    const cp_object **truths; /* by category */
    cp_column_mask *masks;    /* of those */
    size_t truth_count;
    cp_mask_pool pool;

    cp_match_tree trees[CP_KINDS];
    size_t first_in_trees; /* the truth that is their object 0 */
    uint32_t *scratch;
    cp_match_item found;     /* the detection at hand */
    cp_mask_profile profile; /* of the mask that was prepared last */

    /* If the request is for rotated boxes. They are compared in the tree of the upright ones. */
    float (*rboxes)[5];  /* of the truths */
    float found_rbox[5]; /* of the detection at hand */
    cp_point found_axis;
    cp_rectangle_fitter fitter;
} cp_matcher;

/* Free the matcher whatever happens. */
cp_status cp_matcher_open(cp_matcher *m, const cp_match_request *request, cp_matching *matching,
                          cp_error *error);
void cp_matcher_free(cp_matcher *m);

/* Pointers to `count` objects from `first` on, sorted; NULL if memory runs out. */
const cp_object **cp_sorted_objects(const cp_objects *objects, size_t first, size_t count,
                                    int (*compare)(const void *, const void *));

/* For that: by category, and then best first. */
int cp_compare_detections(const void *left, const void *right);

/* Makes an item of an object and a mask that was just added to the pool, and takes the mask's profile. */
cp_status cp_matcher_prepare(cp_matcher *m, const cp_object *object, bool is_truth, cp_column_mask mask,
                             cp_match_item *item, cp_error *error);

/* Sets `found_rbox`. */
cp_status cp_matcher_prepare_rotated(cp_matcher *m, const cp_object *detection, cp_error *error);

/* Of the item that was prepared last. */
cp_envelope cp_matcher_envelope(const cp_matcher *m, const cp_match_item *item, int kind, bool crowd);

/* Compares `found` or `found_rbox` with the objects of a tree. */
cp_detection_query cp_matcher_query(const cp_matcher *m, int kind);

#endif
