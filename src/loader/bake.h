/* What a node does to the picture of its child, before that is used as an image is. */
#ifndef CP_LOADER_BAKE_H
#define CP_LOADER_BAKE_H

#include "loader/canvas.h"

/* The part of the node's picture that must be made for `window` of it to be known. */
cp_rect cp_bake_wanted(const cp_node *node, cp_rect window);

/* The part of the child's canvas that `wanted` is made from. A filter's may reach past the edges. */
cp_rect cp_bake_source(const cp_node *node, const cp_node *child, cp_rect wanted);

/* Makes `wanted` from `plain`, which covers that part and has been drawn where it lies within the child. The
 * result may be in the same pixels. */
cp_status cp_bake(cp_canvas *canvas, const cp_node *node, const cp_render_target *plain, cp_rect wanted,
                  cp_picture *baked);

#endif
