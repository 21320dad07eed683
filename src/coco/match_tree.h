/* A k-d tree of an image's true objects of one category, which finds a detection's best match by branch and
 * bound. It gives what a comparison with every object would, without the square of their number in time. */
#ifndef CP_COCO_MATCH_TREE_H
#define CP_COCO_MATCH_TREE_H

#include "coco/iou_bound.h"

/* COCOeval matches at each IoU threshold within each range of area. A set of those settings has the bits
 * range * CP_THRESHOLDS + threshold. */
enum { CP_THRESHOLDS = 10, CP_RANGES = 4 /* all, small, medium, large */ };
#define CP_ALL_SETTINGS (((uint64_t)1 << CP_RANGES * CP_THRESHOLDS) - 1)

/* An object that counts beats one that is ignored. */
enum { CP_COUNTED, CP_IGNORED_TRUTH, CP_STANDINGS };

typedef struct {
    /* The settings at which any object below is unmatched, and of that standing. */
    uint64_t open[CP_STANDINGS];
    uint32_t last;     /* the highest number of an object below; a leaf's own */
    uint32_t children; /* the first of two in a row; 0 in a leaf */
    uint32_t parent;
    cp_envelope envelope;
} cp_match_node;

typedef struct {
    cp_match_node *objects; /* in the file's order */
    cp_match_node *nodes;   /* room for twice as many */
    uint32_t node_count;
} cp_match_tree;

/* Fill in `objects` first: the envelope and `open` of each. `scratch` holds a number for each. */
void cp_match_tree_build(cp_match_tree *tree, uint32_t object_count, uint32_t *scratch);

typedef struct {
    double (*bound)(const void *context, const cp_envelope *group);
    double (*iou)(const void *context, const cp_match_node *leaf);
    const void *context;
} cp_detection_query;

/* Matches the detection at every setting, to the open object of the best standing, then of the highest IoU,
 * then the latest in the file. That one is closed, unless it is a crowd. `matched` gets the settings at which
 * it found one of each standing. */
void cp_match_tree_take(cp_match_tree *tree, const cp_detection_query *query, uint64_t matched[CP_STANDINGS]);

typedef struct {
    int standing; /* CP_STANDINGS if there is no match */
    uint32_t object;
    double iou;
} cp_match;

/* The same at one setting. */
cp_match cp_match_tree_take_at(cp_match_tree *tree, const cp_detection_query *query, int setting);

/* The object that counts and has the highest IoU, if that is 0.5 or more. It stays open. */
cp_match cp_match_tree_find(const cp_match_tree *tree, const cp_detection_query *query);

#endif
