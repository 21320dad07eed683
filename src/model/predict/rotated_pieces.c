#include "model/predict/rotated_pieces.h"

#include "base/hull.h"
#include "base/region.h"

#define QUARTER_TURN (CP_PI / 2)

static cp_region part_within(const float box[5], cp_box window)
{
    cp_region part;
    cp_region_set(&part, (cp_box){-box[2] / 2, -box[3] / 2, box[2] / 2, box[3] / 2});
    cp_region_move(&part,
                   cp_affine_then(cp_affine_turn(box[4] * 180 / CP_PI, 1), cp_affine_shift(box[0], box[1])));
    cp_region_crop(&part, window);
    return part;
}

static double area_of(const cp_region *region)
{
    if (cp_box_empty(region->bounds))
        return 0;
    cp_point corners[CP_REGION_CORNERS];
    int count = cp_region_corners(region, corners);
    double twice = 0;
    for (int i = 2; i < count; i++)
        twice += cp_side_of(corners[0], corners[i - 1], corners[i]);
    return fabs(twice) / 2;
}

double cd_rotated_iou_within(const float a[5], const float b[5], cp_box window)
{
    cp_region first = part_within(a, window);
    cp_region second = part_within(b, window);
    double first_area = area_of(&first);
    double second_area = area_of(&second);
    if (first_area == 0 || second_area == 0)
        return 0;
    cp_region_intersect(&first, &second);
    double shared = area_of(&first);
    return shared / (first_area + second_area - shared);
}

/* Angles are taken modulo a quarter turn, since the long side of a short piece lies across its object. */
static double common_angle(const float a[5], const float b[5])
{
    const double most_correction = 0.1; /* in radians */

    /* The longer a piece is, the better it shows its angle. */
    double first_weight = (double)a[2] * a[2];
    double second_weight = (double)b[2] * b[2];
    double turn = remainder((double)b[4] - a[4], QUARTER_TURN);
    double angle = a[4] + turn * second_weight / (first_weight + second_weight);

    /* An error of a degree would make a long thin object much wider. Its pieces' centres show it better. */
    double dx = (double)b[0] - a[0];
    double dy = (double)b[1] - a[1];
    double correction = remainder(atan2(dy, dx) - angle, QUARTER_TURN);
    bool far_apart = hypot(dx, dy) > 2 * fmaxf(a[3], b[3]);
    return far_apart && fabs(correction) < most_correction ? angle + correction : angle;
}

/* Its extent along the angle and across it, once it is turned about its centre to lie square with that. */
static cp_box extent_at(const float box[5], double angle)
{
    bool lies_across = fabs(remainder(box[4] - angle, CP_PI)) > QUARTER_TURN / 2;
    double length = box[lies_across ? 3 : 2];
    double breadth = box[lies_across ? 2 : 3];
    cp_box unturned = {box[0] - length / 2, box[1] - breadth / 2, box[0] + length / 2, box[1] + breadth / 2};
    return cp_turn_box(unturned, angle).extent;
}

void cd_join_rotated_piece(float whole[5], const float piece[5])
{
    double angle = common_angle(whole, piece);
    cp_box a = extent_at(whole, angle);
    cp_box b = extent_at(piece, angle);
    cp_box both = {fmin(a.x1, b.x1), fmin(a.y1, b.y1), fmax(a.x2, b.x2), fmax(a.y2, b.y2)};
    cp_le90_of_turned((cp_turned_box){.along = {cos(angle), sin(angle)}, .extent = both}, whole);
}
