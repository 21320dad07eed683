/* Joins the detections of an image's tiles. An object that two tiles report comes out once, and one that no
 * tile shows whole is put together from its pieces. */
#ifndef CD_MODEL_SEAMS_H
#define CD_MODEL_SEAMS_H

#include "base/sort.h"
#include "base/spool.h"
#include "coco/rle.h"
#include "model/tile_grid.h"

/* Boxes are in the coordinates of the tiles, and masks in those of the image. */
typedef struct {
    cp_box box;
    float score;
    int label;
} cd_object;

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
} cd_seams;

/* For so many objects of one image. */
size_t cd_seams_bytes(size_t most_wanted);
cp_status cd_seams_open(cd_seams *seams, size_t most_wanted, float iou_threshold, cp_error *error);
void cd_seams_free(cd_seams *seams);

void cd_seams_begin(cd_seams *seams, cd_tile_grid grid, cp_map to_image, cp_rect image, size_t wanted);

/* Ask first, since most detections that are not needed can do without their masks. Add tiles in order. */
bool cd_seams_needs(const cd_seams *seams, int tile, cd_object object);
cp_status cd_seams_add(cd_seams *seams, int tile, cd_object object, const cp_rle *mask, cp_error *error);

/* After the last tile, gives the objects, best first. `*mask` lasts until the next call, and is NULL when
 * none is left. */
cp_status cd_seams_next(cd_seams *seams, cd_object *object, const cp_rle **mask, cp_error *error);

#endif
