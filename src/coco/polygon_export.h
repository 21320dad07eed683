#ifndef CP_COCO_POLYGON_EXPORT_H
#define CP_COCO_POLYGON_EXPORT_H

#include "coco/shape.h"

/* Writes the member "segmentation" with the mapped polygons, cut to `clip` unless that is NULL. Without a
 * cut, a whole-pixel shift leaves pycocotools' mask exactly as it was. */
void cp_put_polygons(cp_buffer *out, cp_shape shape, cp_map map, const cp_box *clip);

#endif
