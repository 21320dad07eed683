/* Joins the detections of an image's tiles. An object that two tiles report comes out once, and one that no
 * tile shows whole is put together from its pieces. */
#ifndef CD_MODEL_PREDICT_TILE_MERGE_H
#define CD_MODEL_PREDICT_TILE_MERGE_H

#include "base/sort.h"
#include "base/spool.h"
#include "coco/rle.h"
#include "model/predict/tile_grid.h"

/* Boxes are in the coordinates of the tiles, and masks in those of the image. */
typedef struct {
    cp_box box;
    float score;
    int label;
    bool rotated;  /* `box` is then the upright one around it, and its mask says nothing */
    float rbox[5]; /* in le90 */
} cd_tile_object;

typedef struct cd_piece cd_piece;

/* Start from zeros, and free it whatever happens. */
typedef struct {
    cd_piece *pieces; /* by tile */
    cp_keyed *order;
    size_t count, capacity, wanted, taken;
    float least_score; /* that can still be among the wanted */
    cp_spool masks;
    cp_rle scratch[4];

    cd_tile_grid grid;
    cp_map to_image;
    cp_rect image;
    float iou_threshold;
} cd_tile_merge;

/* For so many objects of one image. */
size_t cd_tile_merge_bytes(size_t most_wanted);
cp_status cd_tile_merge_open(cd_tile_merge *merge, size_t most_wanted, float iou_threshold, cp_error *error);
void cd_tile_merge_free(cd_tile_merge *merge);

void cd_tile_merge_begin(cd_tile_merge *merge, cd_tile_grid grid, cp_map to_image, cp_rect image,
                         size_t wanted);

/* Ask first, since most detections that are not needed can do without their masks. Add tiles in order. */
bool cd_tile_merge_needs(const cd_tile_merge *merge, int tile, cd_tile_object object);
cp_status cd_tile_merge_add(cd_tile_merge *merge, int tile, cd_tile_object object, const cp_rle *mask,
                            cp_error *error);

/* The number of objects that can be added before a pruning changes which are needed. */
static inline size_t cd_tile_merge_room(const cd_tile_merge *merge)
{
    return merge->capacity - merge->count + 1;
}

/* After the last tile, gives the objects, best first. `*mask` lasts until the next call, and is NULL when
 * none is left. */
cp_status cd_tile_merge_next(cd_tile_merge *merge, cd_tile_object *object, const cp_rle **mask,
                             cp_error *error);

#endif
