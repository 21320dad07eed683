/* Finds the annotations near a window of a slide, so that a crop costs what it shows and not what the slide
 * holds. It is a grid of cells, each with the annotations whose top left corner lies in it. The few that are
 * larger than a cell are listed apart. */
#ifndef CP_COCO_SLIDE_INDEX_H
#define CP_COCO_SLIDE_INDEX_H

#include "base/sort.h"
#include "coco/dataset.h"

struct cp_slide_index {
    int cell_side, columns, rows;
    size_t instances;   /* annotations that are not crowds */
    size_t bytes;       /* of all of it */
    uint32_t *starts;   /* in `members`: of each cell, row by row; then of the large ones; then the end */
    uint32_t members[]; /* as cp_image_annotation counts them */
};

/* Gives each usable slide its index. */
cp_status cp_index_slides(cp_dataset *dataset, cp_error *error);

/* Lists the annotations whose box or mask reaches into the window, in the image's order, as the `index` of
 * each item. Returns their number. If that is over `capacity`, the list is of no use. */
size_t cp_slide_find(const cp_dataset *dataset, const cp_image *image, cp_rect window, cp_keyed *found,
                     size_t capacity);

/* At least as many as any square window with this side can find. */
size_t cp_slide_most_found(const cp_slide_index *index, double side);

#endif
