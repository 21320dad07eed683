/* PyTorch's `interpolate` to the size of another stride, in mode "nearest" or "bilinear". Along each axis,
 * with r = the input's size / the output's:
 *
 *   nearest:   out[i] = in[floor(r i)]
 *   bilinear:  out[i] = (1 - t) in[k] + t in[k + 1],  where k + t = max(r (i + 0.5) - 0.5, 0)
 *
 * With align_corners, k + t = i (the input's size - 1) / (the output's - 1), and the stride may be coarser.
 */
#ifndef CD_MODEL_OPS_UPSAMPLE_H
#define CD_MODEL_OPS_UPSAMPLE_H

#include <stdbool.h>

#include "base/numbers.h"

typedef struct {
    int stride; /* of the output */
    bool bilinear, aligns_corners;
} cd_upsample_settings;

/* The two input positions that one output position is taken from, along one axis. */
typedef struct {
    int at[2];
    float weight[2];
} cd_taps;

CP_ANYWHERE cd_taps cd_taps_for(cd_upsample_settings mode, int position, int in_size, int out_size)
{
    bool bilinear = mode.bilinear;
    float ratio = (float)in_size / (float)out_size;
    float source = bilinear ? ((float)position + 0.5F) * ratio - 0.5F : (float)position * ratio;
    if (mode.aligns_corners)
        source = (float)position * ((float)(in_size - 1) / (float)CP_MAX(out_size - 1, 1));
    source = CP_MAX(source, 0);
    int first = CP_MIN((int)source, in_size - 1);
    float rest = bilinear ? source - (float)first : 0;
    cd_taps taps = {{first, CP_MIN(first + 1, in_size - 1)}, {1 - rest, rest}};
    return taps;
}

#endif
