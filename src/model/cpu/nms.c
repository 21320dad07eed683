#include "model/cpu/nms.h"

#include <string.h>

enum { CANDIDATES_IN_A_CELL = 4, NO_CANDIDATE = -1 };

void cd_carve_nms(cd_nms_work *work, cp_carver *carver, size_t most_candidates)
{
    CP_CARVE(carver, work->heap, most_candidates);
    CP_CARVE(carver, work->first_in_cell, most_candidates);
    CP_CARVE(carver, work->next_in_cell, most_candidates);
    CP_CARVE(carver, work->gone, most_candidates);
}

/* ---- The heap ---- */

static bool comes_before(cd_ranked a, cd_ranked b)
{
    return a.score > b.score || (a.score == b.score && a.index < b.index);
}

static void sift_down(cd_ranked *heap, int count, int at)
{
    cd_ranked moving = heap[at];
    while (at < count / 2) {
        int child = 2 * at + 1;
        if (child + 1 < count && comes_before(heap[child + 1], heap[child]))
            child++;
        if (!comes_before(heap[child], moving))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moving;
}

/* ---- The grid. Its arrays are for x and then y. ---- */

typedef struct {
    int cells[2];
    double cells_per_pixel[2];
    double longest_side[2]; /* of any candidate */
    bool has_angles;
} grid;

static int cell_at(const grid *g, int axis, double position)
{
    return (int)CP_CLAMP(position * g->cells_per_pixel[axis], 0, g->cells[axis] - 1);
}

static double center_of(const cd_scored_box *found, int axis)
{
    return ((double)found->box[axis] + found->box[axis + 2]) / 2;
}

/* Of the upright box around it. */
static double side_of(const cd_scored_box *found, int axis)
{
    double own = (double)found->box[axis + 2] - found->box[axis];
    if (found->angle == 0)
        return own;
    double other = (double)found->box[!axis + 2] - found->box[!axis];
    return own * fabsf(cosf(found->angle)) + other * fabsf(sinf(found->angle));
}

static grid fill_grid(const cd_nms_work *work, const cd_scored_box *candidates, int count,
                      const cd_detect_options *options)
{
    int cells = cp_divide_up(count, CANDIDATES_IN_A_CELL);
    grid g = {0};
    g.cells[0] = (int)CP_CLAMP(sqrt((double)cells * options->width / options->height), 1, cells);
    g.cells[1] = cells / g.cells[0];
    g.cells_per_pixel[0] = (double)g.cells[0] / options->width;
    g.cells_per_pixel[1] = (double)g.cells[1] / options->height;
    for (int cell = 0; cell < cells; cell++)
        work->first_in_cell[cell] = NO_CANDIDATE;
    for (int i = 0; i < count; i++) {
        const cd_scored_box *found = &candidates[i];
        int cell = cell_at(&g, 1, center_of(found, 1)) * g.cells[0] + cell_at(&g, 0, center_of(found, 0));
        work->next_in_cell[i] = work->first_in_cell[cell];
        work->first_in_cell[cell] = i;
        g.has_angles |= found->angle != 0;
        for (int axis = 0; axis < 2; axis++)
            g.longest_side[axis] = fmax(g.longest_side[axis], side_of(found, axis));
    }
    return g;
}

/* A box whose IoU with the winner is over t touches it, and has no side over 1 / t times the winner's. For a
 * rotated one that is 2 / t, since its middle may hold twice its share of the area. The extra pixel covers
 * rounding. */
static double reach_of(const grid *g, const cd_scored_box *winner, int axis, double iou_threshold)
{
    double own = side_of(winner, axis);
    double other = g->longest_side[axis];
    double least_ratio = g->has_angles ? iou_threshold / 2 : iou_threshold;
    if (other * least_ratio > own)
        other = own / least_ratio;
    return (own + other) / 2 + 1;
}

/* It also unlinks those that are gone, so that a pile is not walked again. */
static void suppress_in_cell(const cd_nms_work *work, int cell, cd_scored_box *candidates,
                             const cd_scored_box *winner, const cd_detect_options *options)
{
    int *link = &work->first_in_cell[cell];
    while (*link != NO_CANDIDATE) {
        int i = *link;
        work->gone[i] = work->gone[i] || !cd_survives(&candidates[i], winner, options);
        if (work->gone[i])
            *link = work->next_in_cell[i];
        else
            link = &work->next_in_cell[i];
    }
}

static void suppress_around(const cd_nms_work *work, const grid *g, cd_scored_box *candidates,
                            const cd_scored_box *winner, const cd_detect_options *options)
{
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        double reach = reach_of(g, winner, axis, options->iou_threshold);
        first[axis] = cell_at(g, axis, center_of(winner, axis) - reach);
        last[axis] = cell_at(g, axis, center_of(winner, axis) + reach);
    }
    for (int y = first[1]; y <= last[1]; y++)
        for (int x = first[0]; x <= last[0]; x++)
            suppress_in_cell(work, y * g->cells[0] + x, candidates, winner, options);
}

int cd_nms(const cd_nms_work *work, cd_scored_box *candidates, int count, const cd_detect_options *options,
           cd_scored_box *found)
{
    if (count <= 0)
        return 0;
    grid g = fill_grid(work, candidates, count, options);
    cd_ranked *heap = work->heap;
    memset(work->gone, false, (size_t)count);
    for (int i = 0; i < count; i++)
        heap[i] = (cd_ranked){.score = candidates[i].score, .index = i};
    for (int i = count / 2; i-- > 0;)
        sift_down(heap, count, i);

    int winners = 0;
    while (count && winners < options->max_detections) {
        int best = heap[0].index;
        bool lowered = !work->gone[best] && candidates[best].score < heap[0].score;
        if (lowered)
            heap[0].score = candidates[best].score;
        else
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
        if (lowered || work->gone[best])
            continue;
        work->gone[best] = true;
        found[winners] = candidates[best];
        suppress_around(work, &g, candidates, &found[winners++], options);
    }
    return winners;
}
