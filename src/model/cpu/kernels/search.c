/* The assigner's two scans over all candidates. */
#include "model/cpu/kernels/lanes.h"

float KERNEL(best_overlaps)(const cd_candidates *candidates, const float box[4], int top_k)
{
    float best[CD_MAX_TOP_K] = {0}, sum = 0; /* descending */
    lanes x1 = splat(box[0]), y1 = splat(box[1]), x2 = splat(box[2]), y2 = splat(box[3]), zero = {0};
    for (int i = 0; i < candidates->count; i += CD_BLOCK) {
        lanes left = *(lanes *)(candidates->sides[0] + i), top = *(lanes *)(candidates->sides[1] + i);
        lanes right = *(lanes *)(candidates->sides[2] + i), bottom = *(lanes *)(candidates->sides[3] + i);
        lanes overlap = larger(smaller(right, x2) - larger(left, x1), zero) *
                        larger(smaller(bottom, y2) - larger(top, y1), zero);
        if (!lane_bits(overlap > zero))
            continue;
        lanes iou = overlap /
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

int KERNEL(next_near)(const cd_candidates *candidates, int start, const float center[2], float reach)
{
    for (int i = start / CD_BLOCK * CD_BLOCK; i < candidates->count; i += CD_BLOCK) {
        lanes dx = *(lanes *)(candidates->x + i) - center[0], dy = *(lanes *)(candidates->y + i) - center[1];
        lanes per_stride = *(lanes *)(candidates->per_stride + i);
        unsigned near = lane_bits((dx * dx + dy * dy) * per_stride * per_stride <= splat(reach * reach));
        if (i < start)
            near &= ~0U << (start - i);
        if (near)
            return CP_MIN(i + __builtin_ctz(near), candidates->count);
    }
    return candidates->count;
}
