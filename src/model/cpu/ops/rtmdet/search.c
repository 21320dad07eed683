/* The assigner's two scans over all candidates. */
#include "model/cpu/ops/rtmdet/assigner.h"
#include "model/cpu/simd.h"

float TWIN(cd_best_overlaps)(const cd_candidates *candidates, const float box[4], int top_k)
{
    float best[CD_MAX_TOP_K] = {0}, sum = 0; /* descending */
    f32x8 x1 = splat(box[0]);
    f32x8 y1 = splat(box[1]);
    f32x8 x2 = splat(box[2]);
    f32x8 y2 = splat(box[3]);
    f32x8 zero = {0};
    for (int i = 0; i < candidates->count; i += CD_BLOCK) {
        f32x8 left = *(f32x8 *)(candidates->sides[0] + i);
        f32x8 top = *(f32x8 *)(candidates->sides[1] + i);
        f32x8 right = *(f32x8 *)(candidates->sides[2] + i);
        f32x8 bottom = *(f32x8 *)(candidates->sides[3] + i);
        f32x8 overlap = larger(smaller(right, x2) - larger(left, x1), zero) *
                        larger(smaller(bottom, y2) - larger(top, y1), zero);
        if (!lane_bits(overlap > zero))
            continue;
        f32x8 iou = overlap /
                    larger((right - left) * (bottom - top) + cd_area(box) - overlap, splat(CD_AREA_EPSILON));
        for (int lane = 0; lane < CD_BLOCK; lane++) {
            int at = top_k;
            for (; at > 0 && iou[lane] > best[at - 1]; at--)
                if (at < top_k)
                    best[at] = best[at - 1];
            if (at < top_k)
                best[at] = iou[lane];
        }
    }
    for (int i = 0; i < top_k; i++)
        sum += best[i];
    return sum;
}

int TWIN(cd_next_near)(const cd_candidates *candidates, int start, const float center[2], float reach)
{
    for (int i = start / CD_BLOCK * CD_BLOCK; i < candidates->count; i += CD_BLOCK) {
        f32x8 dx = *(f32x8 *)(candidates->x + i) - center[0];
        f32x8 dy = *(f32x8 *)(candidates->y + i) - center[1];
        f32x8 per_stride = *(f32x8 *)(candidates->per_stride + i);
        unsigned near = lane_bits((dx * dx + dy * dy) * per_stride * per_stride <= splat(reach * reach));
        if (i < start)
            near &= ~0U << (start - i);
        if (near)
            return CP_MIN(i + __builtin_ctz(near), candidates->count);
    }
    return candidates->count;
}
