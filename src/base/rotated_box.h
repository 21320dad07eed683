/* Rotated boxes as five floats: cx, cy, w, h, and the clockwise angle of w in radians. */
#ifndef CP_BASE_ROTATED_BOX_H
#define CP_BASE_ROTATED_BOX_H

#include <math.h>

#include "base/numbers.h"

/* The same direction, from -pi/2 to below pi/2. */
CP_ANYWHERE float cp_fold_angle(float angle)
{
    const float half_turn = (float)CP_PI;
    float rest = fmodf(angle + half_turn / 2, half_turn);
    if (rest < 0)
        rest += half_turn;
    if (rest == half_turn) /* the sum has rounded up */
        rest = 0;
    return rest - half_turn / 2;
}

/* MMRotate's le90: the same box with w >= h, and a folded angle. */
CP_ANYWHERE void cp_to_le90(float box[5])
{
    if (!(box[2] > box[3])) {
        float longer = box[3];
        box[3] = box[2];
        box[2] = longer;
        box[4] += (float)CP_PI / 2;
    }
    box[4] = cp_fold_angle(box[4]);
}

/* The upright box around it, as x1, y1, x2, y2. Anchors tie by its last bits, and a GPU's float sine rounds
 * otherwise than the CPU's, so that is taken in double. */
CP_ANYWHERE void cp_enclosing_box(const float box[5], float upright[4])
{
    float along = (float)cos((double)box[4]);
    float across = (float)sin((double)box[4]);
    float reach_x = fabsf(box[2] / 2 * along) + fabsf(box[3] / 2 * across);
    float reach_y = fabsf(box[2] / 2 * across) + fabsf(box[3] / 2 * along);
    upright[0] = box[0] - reach_x;
    upright[1] = box[1] - reach_y;
    upright[2] = box[0] + reach_x;
    upright[3] = box[1] + reach_y;
}

/* ---- Overlap. In the frame of the first box, that box is two slabs, which cut the second in turn. ---- */

/* Each of four cuts adds a corner at most. Rounding can add more, and those are left out. */
enum { CP_MOST_CUT_CORNERS = 12 };

typedef struct {
    double corners[CP_MOST_CUT_CORNERS][2];
    int count;
} cp_cut_box;

/* Keeps the part in which `sign` times the coordinate on the axis is at most `limit`. */
CP_ANYWHERE void cp_cut_at(const cp_cut_box *whole, int axis, double sign, double limit, cp_cut_box *part)
{
    part->count = 0;
    for (int i = 0; i < whole->count && part->count + 2 <= CP_MOST_CUT_CORNERS; i++) {
        const double *from = whole->corners[i];
        const double *to = whole->corners[i + 1 < whole->count ? i + 1 : 0];
        double from_beyond = sign * from[axis] - limit;
        double to_beyond = sign * to[axis] - limit;
        if (from_beyond <= 0) {
            part->corners[part->count][0] = from[0];
            part->corners[part->count][1] = from[1];
            part->count++;
        }
        if (from_beyond * to_beyond < 0) {
            double share = from_beyond / (from_beyond - to_beyond);
            part->corners[part->count][axis] = sign * limit;
            part->corners[part->count][!axis] = from[!axis] + share * (to[!axis] - from[!axis]);
            part->count++;
        }
    }
}

CP_ANYWHERE void cp_place_in_frame(const float frame[5], const float box[5], cp_cut_box *placed)
{
    double dx = (double)box[0] - frame[0];
    double dy = (double)box[1] - frame[1];
    double frame_cos = cos((double)frame[4]);
    double frame_sin = sin((double)frame[4]);
    double turn_cos = cos((double)box[4] - frame[4]);
    double turn_sin = sin((double)box[4] - frame[4]);
    placed->count = 4;
    for (int i = 0; i < 4; i++) {
        double u = (i == 1 || i == 2 ? 0.5 : -0.5) * box[2];
        double v = (i < 2 ? -0.5 : 0.5) * box[3];
        placed->corners[i][0] = dx * frame_cos + dy * frame_sin + u * turn_cos - v * turn_sin;
        placed->corners[i][1] = dy * frame_cos - dx * frame_sin + u * turn_sin + v * turn_cos;
    }
}

/* The area that two boxes share. */
CP_ANYWHERE double cp_rotated_overlap(const float a[5], const float b[5])
{
    float reach = (a[2] + a[3] + b[2] + b[3]) / 2;
    if (!(fabsf(a[0] - b[0]) < reach && fabsf(a[1] - b[1]) < reach))
        return 0;
    cp_cut_box shared, half;
    cp_place_in_frame(a, b, &shared);
    for (int axis = 0; axis < 2; axis++) {
        cp_cut_at(&shared, axis, 1, a[2 + axis] / 2.0, &half);
        cp_cut_at(&half, axis, -1, a[2 + axis] / 2.0, &shared);
    }
    double twice = 0;
    const double *first = shared.corners[0];
    for (int i = 2; i < shared.count; i++) {
        const double *last = shared.corners[i - 1];
        const double *next = shared.corners[i];
        twice += (last[0] - first[0]) * (next[1] - first[1]) - (last[1] - first[1]) * (next[0] - first[0]);
    }
    return fabs(twice) / 2;
}

CP_ANYWHERE float cp_rotated_iou(const float a[5], const float b[5])
{
    double overlap = cp_rotated_overlap(a, b);
    double either = (double)a[2] * a[3] + (double)b[2] * b[3] - overlap;
    return overlap > 0 ? (float)CP_MIN(overlap / either, 1) : 0;
}

#endif
