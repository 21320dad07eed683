/* Any affine map of a plan, and what then lies beyond the picture's edges. */
#ifndef CP_TRANSFORMS_WARP_H
#define CP_TRANSFORMS_WARP_H

#include "transforms/bounds.h"

typedef struct {
    cp_affine map;
    cp_size size;
    cp_border border;
    float rgb[3];
    bool nearest, clip_boxes, ignore_repeats;
} cp_warp;

void cp_sample_warp(cp_sample *sample, const cp_warp *warp);

/* Bounds what a warp's border adds, if the canvas overlaps at most `tiles` copies of the picture. */
void cp_bound_warp_border(cp_bounds *bounds, cp_border border, double tiles, bool ignore_repeats);

/* For Albu's min_visibility: these record how much of one box, or of every box, stays in view. */
void cp_instance_note_box_share(cp_instance *instance, cp_box kept);
void cp_sample_note_box_shares(cp_sample *sample, cp_box view);

/* ---- Tiles: the copies of a picture that a repeating border lays around it ---- */

/* The columns and rows of those that meet a box in the picture's coordinates. The picture is tile 0, 0. */
cp_rect cp_tiles_within(cp_border border, cp_size picture, cp_box box);

/* From the picture to a tile. */
cp_affine cp_tile_map(cp_border border, cp_size picture, int column, int row);

/* The part of the picture that the tile shows. Under REFLECT_101 neighbours share a pixel: `halved` gives
 * each a half, and otherwise it goes to the one nearer the picture. */
cp_box cp_tile_part(cp_border border, cp_size picture, int column, int row, bool halved);

#endif
