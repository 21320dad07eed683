/* The elastic kind of remap. Its field is worked out from a seed wherever it is needed, and never stored. */
#ifndef CP_TRANSFORMS_ELASTIC_H
#define CP_TRANSFORMS_ELASTIC_H

#include "transforms/remap.h"

/* As the functions of remap.h, except that the last three do not clip their results to the output. */
void cp_elastic_row(const cp_elastic_field *field, int x, int y, int count, float *xs, float *ys);
cp_point cp_elastic_forward(const cp_remap *remap, cp_point point);
cp_box cp_elastic_box(const cp_remap *remap, cp_box box);
cp_rect cp_elastic_reach(const cp_remap *remap, cp_box box);

#endif
