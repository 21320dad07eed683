/* Finds the covers of an instance: those that CopyPaste or InstaBoost put on top of it. */
#ifndef CP_TRANSFORMS_COVERS_H
#define CP_TRANSFORMS_COVERS_H

#include "transforms/sample.h"

/* For plans of up to so many instances. A sweep works on canvases of up to this size. */
cp_cover_index *cp_cover_index_carve(cp_carver *carver, size_t instances, cp_size canvas);

/* Indexes the covers now rather than at the next search. */
void cp_sample_index_covers(cp_sample *sample);

/* Call it after setting the covers' ranges. Flags the instances under those that have all these bits in
 * `pasted_by`. */
void cp_sample_mark_covered(cp_sample *sample, uint8_t pasted_by);

/* Gives this bit of `pasted_by` to each instance that InstaBoost left lying on one that has it. */
void cp_sample_mark_nudged_covers(cp_sample *sample, uint8_t bit);

/* Says that instances will now be drawn from the last to the first. Each cover is then drawn once, rather
 * than once for each instance under it. Any other order gives the same pixels. */
void cp_sample_begin_sweep(cp_sample *sample);

/* Clears the pixels of an instance's bitmap that its covers hide. */
void cp_cut_out_covers(cp_sample *sample, int under, const cp_bitmap *bitmap);

#endif
