/* Tells real crowd regions from an export that marks plain objects as crowds, as CVAT does with its masks. */
#ifndef CP_COCO_CROWDS_H
#define CP_COCO_CROWDS_H

#include "coco/shape.h"

/* Start from zeros. */
typedef struct {
    size_t crowds, crowd_rles, instances, instance_masks;
} cp_crowd_tally;

static inline void cp_tally_crowd(cp_crowd_tally *tally, bool crowd, cp_shape_kind shape_kind)
{
    tally->crowds += crowd;
    tally->crowd_rles += crowd && shape_kind == CP_SHAPE_RUNS;
    tally->instances += !crowd;
    tally->instance_masks += !crowd && shape_kind != CP_SHAPE_NONE;
}

/* A handful of crowds in various forms, beside some masks, are what they claim to be. */
static inline bool cp_mostly_crowds(const cp_crowd_tally *tally)
{
    enum { HANDFUL = 4 };
    return tally->crowds > tally->instances &&
           (tally->crowds > HANDFUL || tally->crowd_rles == tally->crowds || !tally->instance_masks);
}

#endif
