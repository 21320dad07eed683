/* PyTorch's `interpolate` to the size of a finer stride, in mode "nearest" or "bilinear" (without
 * align_corners). Along each axis, with r = small / large:
 *
 *   nearest:   out[i] = in[floor(r i)]
 *   bilinear:  out[i] = (1 - t) in[k] + t in[k + 1],  where k + t = max(r (i + 0.5) - 0.5, 0) */
#ifndef CD_MODEL_OPS_UPSAMPLE_H
#define CD_MODEL_OPS_UPSAMPLE_H

#include <stdbool.h>

#include "base/numbers.h"

typedef struct {
    int stride; /* of the output */
    bool bilinear;
} cd_upsample_settings;

/* The two input positions that one output position is taken from, along one axis. */
typedef struct {
    int at[2];
    float weight[2];
} cd_taps;

CP_ANYWHERE cd_taps cd_taps_for(bool bilinear, int position, int small, int large)
{
    float ratio = (float)small / (float)large;
    float source = bilinear ? ((float)position + 0.5F) * ratio - 0.5F : (float)position * ratio;
    source = CP_MAX(source, 0);
    int first = CP_MIN((int)source, small - 1);
    float rest = bilinear ? source - (float)first : 0;
    cd_taps taps = {{first, CP_MIN(first + 1, small - 1)}, {1 - rest, rest}};
    return taps;
}

#endif
