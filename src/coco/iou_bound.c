#include "coco/iou_bound.h"

#include "base/hull.h"

cp_envelope cp_box_envelope(const double box[4], bool crowd)
{
    double area = box[2] * box[3];
    return (cp_envelope){.reach = {{box[0], box[2] + box[0]}, {box[1], box[3] + box[1]}},
                         .area = {area, area},
                         .crowds = crowd,
                         .instances = !crowd};
}

cp_envelope cp_rotated_envelope(const float box[5], bool crowd)
{
    cp_box reach = crowd ? cp_rotated_bounds(box) : (cp_box){box[0], box[1], box[0], box[1]};
    double area = (double)box[2] * box[3];
    return (cp_envelope){.reach = {{reach.x1, reach.x2}, {reach.y1, reach.y2}},
                         .area = {area, area},
                         .crowds = crowd,
                         .instances = !crowd};
}

static int64_t pixels_of(const cp_mask_profile *profile)
{
    return profile->before[0][profile->length[0]];
}

cp_envelope cp_mask_envelope(const cp_mask_profile *profile, bool crowd)
{
    int64_t pixels = pixels_of(profile);
    cp_envelope envelope = {.area = {(double)pixels, (double)pixels},
                            .crowds = crowd,
                            .instances = !crowd,
                            .band = profile->band};
    for (int axis = 0; axis < 2; axis++) {
        int median = cp_mask_median(profile, axis);
        envelope.reach[axis] =
            (cp_interval){profile->origin[axis], profile->origin[axis] + profile->length[axis]};
        envelope.first_median[axis] = envelope.last_median[axis] = median;
        envelope.most_before[axis] = cp_pixels_before(profile, axis, median);
        envelope.most_after[axis] = pixels - envelope.most_before[axis];
    }
    return envelope;
}

static cp_interval hull(cp_interval a, cp_interval b)
{
    return (cp_interval){CP_MIN(a.low, b.low), CP_MAX(a.high, b.high)};
}

static double line_at(cp_line line, double x)
{
    return line.intercept + line.slope * x;
}

/* A line that is above both within `columns`, for a `sign` of -1, or below both, for 1. */
static cp_line outer_line(cp_line a, cp_line b, cp_interval columns, double sign)
{
    double left = sign * CP_MAX(sign * line_at(a, columns.low), sign * line_at(b, columns.low));
    double right = sign * CP_MAX(sign * line_at(a, columns.high), sign * line_at(b, columns.high));
    double slope = (right - left) / CP_MAX(columns.high - columns.low, 1);
    return (cp_line){.intercept = left - slope * columns.low, .slope = slope};
}

cp_envelope cp_join_envelopes(const cp_envelope *a, const cp_envelope *b)
{
    cp_envelope both = {.area = hull(a->area, b->area),
                        .crowds = a->crowds || b->crowds,
                        .instances = a->instances || b->instances};
    for (int axis = 0; axis < 2; axis++) {
        both.reach[axis] = hull(a->reach[axis], b->reach[axis]);
        both.first_median[axis] = CP_MIN(a->first_median[axis], b->first_median[axis]);
        both.last_median[axis] = CP_MAX(a->last_median[axis], b->last_median[axis]);
        both.most_before[axis] = CP_MAX(a->most_before[axis], b->most_before[axis]);
        both.most_after[axis] = CP_MAX(a->most_after[axis], b->most_after[axis]);
    }
    both.band.top = outer_line(a->band.top, b->band.top, both.reach[0], -1);
    both.band.bottom = outer_line(a->band.bottom, b->band.bottom, both.reach[0], 1);
    return both;
}

static double shared_box_area(const double box[4], const cp_envelope *group)
{
    double width = CP_MIN(box[2] + box[0], group->reach[0].high) - CP_MAX(box[0], group->reach[0].low);
    double height = CP_MIN(box[3] + box[1], group->reach[1].high) - CP_MAX(box[1], group->reach[1].low);
    return width > 0 && height > 0 ? width * height : 0;
}

double cp_box_iou(const double box[4], const cp_envelope *other)
{
    double shared = shared_box_area(box, other), area = box[2] * box[3];
    if (shared <= 0)
        return 0;
    return shared / (other->crowds ? area : area + other->area.low - shared);
}

/* IoU = shared / (area + other - shared) is highest for the most that is shared, and then for the least other
 * area that holds it. With a crowd, COCO divides by the detection's area alone. */
static double iou_bound(double shared, double area, const cp_envelope *group)
{
    if (group->crowds)
        return shared / area;
    shared = CP_MIN(shared, group->area.high);
    return shared / (area + CP_MAX(group->area.low, shared) - shared);
}

double cp_box_iou_bound(const double box[4], const cp_envelope *group)
{
    double shared = shared_box_area(box, group);
    if (shared <= 0)
        return 0;
    /* Rounding can make the shared area exceed a box's own, which only the IoU with an instance heeds. */
    return iou_bound(shared, box[2] * box[3], group) * (group->instances ? 1 + 1e-6 : 1);
}

/* On each side of its median, a mask shares no more than it has there, nor than the detection has. Unlike the
 * overlap of the extents, this falls as fast as the IoU when two round masks move apart. */
static int64_t shared_along(const cp_mask_profile *profile, const cp_envelope *group, int axis)
{
    int64_t start = cp_pixels_before(profile, axis, (int)group->reach[axis].low);
    int64_t end = cp_pixels_before(profile, axis, (int)group->reach[axis].high);
    int64_t before = cp_pixels_before(profile, axis, group->last_median[axis]) - start;
    int64_t after = end - cp_pixels_before(profile, axis, group->first_median[axis]);
    int64_t both_sides = CP_MIN(before, group->most_before[axis]) + CP_MIN(after, group->most_after[axis]);
    return CP_MIN(both_sides, end - start);
}

/* Narrows `columns` to where `top` is above `bottom`, and returns the widest gap between them there. */
static double narrow_to_gap(cp_line top, cp_line bottom, cp_interval *columns)
{
    const double rounding = 0.01;
    cp_line gap = {.intercept = bottom.intercept - top.intercept + rounding,
                   .slope = bottom.slope - top.slope};
    double left = line_at(gap, columns->low), right = line_at(gap, columns->high);
    if (left < 0 && right > 0)
        columns->low = -gap.intercept / gap.slope;
    if (left > 0 && right < 0)
        columns->high = -gap.intercept / gap.slope;
    return CP_MAX(left, right);
}

/* Long thin masks have large extents, but share pixels only in the columns where their bands cross. */
static double shared_in_bands(const cp_mask_profile *profile, const cp_envelope *group)
{
    cp_interval columns = {CP_MAX(group->reach[0].low, profile->origin[0]),
                           CP_MIN(group->reach[0].high, profile->origin[0] + profile->length[0])};
    double above = narrow_to_gap(profile->band.top, group->band.bottom, &columns);
    double below = narrow_to_gap(group->band.top, profile->band.bottom, &columns);
    if (above <= 0 || below <= 0)
        return 0;
    int first = cp_floor(columns.low), end = cp_floor(columns.high) + 1;
    double pixels = (double)(cp_pixels_before(profile, 0, end) - cp_pixels_before(profile, 0, first));
    return CP_MIN(pixels, CP_MIN(above, below) * (end - first));
}

static bool is_thin(const cp_mask_profile *profile)
{
    return 2 * (profile->band.bottom.intercept - profile->band.top.intercept) < profile->length[1];
}

double cp_mask_iou_bound(const cp_mask_profile *profile, const cp_envelope *group)
{
    const double extent[4] = {profile->origin[0], profile->origin[1], profile->length[0], profile->length[1]};
    double pixels = (double)pixels_of(profile), shared = shared_box_area(extent, group);
    if (shared <= 0 || shared < CP_LOWEST_THRESHOLD * pixels)
        return 0;
    for (int axis = 0; axis < 2; axis++) {
        double along = (double)shared_along(profile, group, axis);
        shared = CP_MIN(shared, along);
    }
    if (shared >= CP_LOWEST_THRESHOLD * pixels && is_thin(profile)) {
        double in_bands = ceil(shared_in_bands(profile, group)); /* whole numbers keep the bound exact */
        shared = CP_MIN(shared, in_bands);
    }
    return iou_bound(shared, pixels, group);
}

/* The separating axis test, of a rotated box and an upright one. */
static bool meets_reach(const float box[5], cp_point along, const cp_interval reach[2])
{
    const double rounding = 1e-3;
    double dx = (reach[0].low + reach[0].high) / 2 - box[0];
    double dy = (reach[1].low + reach[1].high) / 2 - box[1];
    double width = reach[0].high - reach[0].low + rounding;
    double height = reach[1].high - reach[1].low + rounding;
    double cosine = fabs(along.x);
    double sine = fabs(along.y);
    return 2 * fabs(dx) <= width + cosine * box[2] + sine * box[3] &&
           2 * fabs(dy) <= height + sine * box[2] + cosine * box[3] &&
           2 * fabs(dx * along.x + dy * along.y) <= box[2] + cosine * width + sine * height &&
           2 * fabs(dy * along.x - dx * along.y) <= box[3] + sine * width + cosine * height;
}

/* A box that covers half of another holds its centre. So of many thin boxes side by side, whose upright boxes
 * all overlap, only the nearest are compared. */
double cp_rotated_iou_bound(const float box[5], cp_point along, const cp_envelope *group)
{
    double area = (double)box[2] * box[3];
    if (!(area > 0) || !meets_reach(box, along, group->reach))
        return 0;
    return iou_bound(area, area, group) * (1 + 1e-6); /* the IoU is rounded to a float */
}
