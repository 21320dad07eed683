/* Maps that are not affine. As with OpenCV's remap, each says where every pixel of its output comes from. */
#ifndef CP_TRANSFORMS_REMAP_H
#define CP_TRANSFORMS_REMAP_H

#include "base/region.h"

enum { CP_MOST_GRID_STEPS = 24, CP_REMAP_CHUNK = 256 };

typedef enum { CP_REMAP_PERSPECTIVE, CP_REMAP_GRID, CP_REMAP_ELASTIC, CP_REMAP_HOLES } cp_remap_kind;

/* (x, y) goes to (m[0] . p, m[1] . p) / (m[2] . p), where p is (x, y, 1). */
typedef struct {
    double m[3][3];
} cp_homography;

/* Each cell's first and last pixel come from two neighbouring knots. The last cell takes the remainder. */
typedef struct {
    int cell, steps;
    float knots[CP_MOST_GRID_STEPS + 2]; /* ascending, as pixel numbers */
} cp_grid_axis;

/* A cubic B-spline through a lattice of random shifts. The source has `margin` more pixels all round. */
typedef struct {
    uint64_t seed;
    double spacing, amplitude;
    int margin;
    bool same_both_ways;
} cp_elastic_field;

typedef struct {
    cp_remap_kind kind;
    int width, height; /* of the output */
    cp_affine affine;  /* an approximation, from the source to the output */
    union {
        cp_homography back;
        cp_grid_axis grid[2];
        cp_elastic_field field;
        struct {
            const struct cp_node *patches; /* whose pixels come from nowhere; the rest stay where they are */
            int count;
        } holes;
    };
} cp_remap;

/* Where the centres of up to CP_REMAP_CHUNK pixels of a row come from. One in a hole gets a negative x. */
void cp_remap_row(const cp_remap *remap, int x, int y, int count, float *xs, float *ys);

/* Where a point of the source goes. False if it is not in the output. */
bool cp_remap_point(const cp_remap *remap, cp_point *point);

/* The part of a box of the source that is in the output, as far as that is quick to tell. */
cp_box cp_remap_seen(const cp_remap *remap, cp_box box);

/* The box around where that part goes. */
cp_box cp_remap_box(const cp_remap *remap, cp_box box);

/* No pixel outside this comes from within the box. */
cp_rect cp_remap_reach(const cp_remap *remap, cp_box box);

cp_point cp_homography_apply(const cp_homography *map, cp_point point);
cp_homography cp_homography_inverse(const cp_homography *map);

#endif
