/* For outputs that follow an instance's shape even where the pipeline loads no masks. */
#ifndef CP_LOADER_OUTLINE_H
#define CP_LOADER_OUTLINE_H

#include "transforms/covers.h"

/* As cp_instance_draw, over the whole sample. An annotation without a shape gives its box. */
static inline cp_bitmap cp_outline_pixels(cp_sample *sample, const cp_instance *instance)
{
    cp_rect canvas = cp_sample_canvas(sample);
    if (instance->shaped || instance->annotation->shape_kind == CP_SHAPE_NONE)
        return cp_instance_draw(sample, instance, canvas);
    if (instance->covered) /* now, or the index would take this one's shape for its box */
        cp_sample_index_covers(sample);
    /* Covers are found by an instance's place in the plan, so a copy will not do. */
    cp_instance *own = &sample->instances[instance - sample->instances], saved = *own;
    own->shaped = true;
    own->measured = false;
    cp_bitmap pixels = cp_instance_draw(sample, own, canvas);
    *own = saved;
    return pixels;
}

#endif
