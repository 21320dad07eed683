/* Compares the lists that operations of prediction make. */
#include <stdlib.h>

#include "model/ops/rois/rois.h"
#include "model/selftest/harness.h"

static double distance_between(const cd_scored_box *a, const cd_scored_box *b)
{
    if (a->prior != b->prior || a->label != b->label || a->level != b->level)
        return INFINITY;
    double distance = fabsf(a->score - b->score) + fabsf(a->angle - b->angle);
    /* A rotated box is not clipped to the image, so its rounding grows with its length. */
    double unit = a->angle == 0 ? 1 : fmaxf(a->box[2] - a->box[0], 1);
    for (int side = 0; side < 4; side++)
        distance += fabsf(a->box[side] - b->box[side]) / unit;
    return distance;
}

void cd_test_detections(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape)
{
    cd_harness_run(harness, calls, shape, false);
    if (!cd_harness_wait(harness, NULL))
        return;
    cd_tensor wanted_list =
        cd_fetch_list(harness, CD_REFERENCE, calls[CD_REFERENCE].out, sizeof(cd_scored_box));
    cd_tensor got_list = cd_fetch_list(harness, CD_TESTED, calls[CD_TESTED].out, sizeof(cd_scored_box));
    const cd_scored_box *wanted = cd_list_items(wanted_list);
    const cd_scored_box *got = cd_list_items(got_list);
    int count = *cd_list_count(wanted_list);
    bool as_many = *cd_list_count(got_list) == count;
    double worst = count && as_many ? 0 : INFINITY;
    for (int i = 0; as_many && i < count; i++) {
        double distance = distance_between(&wanted[i], &got[i]);
        if (distance > worst || isnan(distance))
            worst = distance;
    }
    cd_harness_report(harness, "detections", worst, 1e-4);
}

/* Adds the pixels that only one has, and those of the first. */
static void compare_runs(const cp_rle rles[CD_SIDES], double *differing, double *area)
{
    size_t at[CD_SIDES] = {0};
    uint64_t ends[CD_SIDES] = {0};
    uint64_t done = 0;
    for (;;) {
        for (int side = 0; side < CD_SIDES; side++)
            while (ends[side] == done && at[side] < rles[side].count)
                ends[side] += rles[side].lengths[at[side]++];
        uint64_t next = CP_MIN(ends[0], ends[1]);
        if (next == done)
            return;
        if (at[0] % 2 != at[1] % 2)
            *differing += (double)(next - done);
        if (at[0] % 2 == 0)
            *area += (double)(next - done);
        done = next;
    }
}

/* The pixels in which masks differ, as a share of the reference's. */
typedef struct {
    cd_tensor lists[CD_SIDES];
    int masks; /* in each list */
    cp_rle rles[CD_SIDES];
    double differing, area;
} mask_comparison;

static bool make_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape,
                       const cd_mask_request *requests, mask_comparison *c)
{
    for (int side = 0; side < CD_SIDES; side++) {
        calls[side].mask_requests = requests;
        calls[side].mask_count = c->masks;
    }
    cd_harness_run(harness, calls, shape, false);
    bool ran = cd_harness_wait(harness, NULL);
    for (int side = 0; side < CD_SIDES; side++) {
        calls[side].mask_requests = NULL;
        calls[side].recomputing = true;
        c->lists[side] = cd_fetch_list(harness, side, calls[side].out, sizeof(cd_run));
    }
    return ran;
}

static void compare_masks(mask_comparison *c, const cd_mask_frame *frame, const int numbers[CD_SIDES])
{
    for (int side = 0; side < CD_SIDES; side++) {
        cp_rle_begin(&c->rles[side]);
        cd_add_mask(&c->rles[side], frame, c->lists[side], numbers[side], c->masks);
        cp_rle_end(&c->rles[side], (int64_t)frame->width * frame->height);
    }
    compare_runs(c->rles, &c->differing, &c->area);
}

static void report_masks(cd_harness *harness, const char *name, mask_comparison *c)
{
    bool failed = c->rles[CD_REFERENCE].failed || c->rles[CD_TESTED].failed;
    cd_harness_report(harness, name, failed ? NAN : c->differing / c->area, 1e-4);
    for (int side = 0; side < CD_SIDES; side++)
        free(c->rles[side].lengths);
}

static cd_mask_frame whole_frame(double pixels_across_a_cell)
{
    cp_map to_image = {.x = {.scale = pixels_across_a_cell, .offset = -7.5},
                       .y = {.scale = 9.1, .offset = 3}};
    int width = (int)(pixels_across_a_cell * 19);
    return (cd_mask_frame){.width = width,
                           .height = 140,
                           .to_image = to_image,
                           .to_cells = cp_map_inverse(to_image).x,
                           .threshold = 0.1F,
                           .within = {0, 0, width, 140}};
}

/* Every second one is cropped, one to nothing, and the last has more columns than a block of a GPU has
 * threads. Returns the prior of a mask with many runs, or CD_NONE if a device has failed. */
static int test_different_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape, int priors)
{
    enum { MASKS = 12 };
    cd_mask_request requests[MASKS];
    for (int i = 0; i < MASKS; i++) {
        requests[i] = (cd_mask_request){.detection = {.prior = (priors - 1) * i / (MASKS - 1)},
                                        .frame = whole_frame(i == MASKS - 1 ? 150 : 11.3)};
        if (i % 2 == 0)
            requests[i].frame.within = i == 2 ? (cp_rect){0} : (cp_rect){9 + 7 * i, 33, 120, 71};
    }
    mask_comparison c = {.masks = MASKS};
    if (!make_masks(harness, calls, shape, requests, &c))
        return CD_NONE;
    const cd_mask_place *places = cd_mask_places(c.lists[CD_REFERENCE]);
    int busiest = 0;
    for (int i = 0; i < MASKS; i++) {
        compare_masks(&c, &requests[i].frame, (int[]){i, i});
        if (i < MASKS - 1 && places[i].count > places[busiest].count)
            busiest = i;
    }
    report_masks(harness, "mask pixels", &c);
    return requests[busiest].detection.prior;
}

static int first_listed(const mask_comparison *c, int side)
{
    int number = 0;
    while (number < c->masks - 1 && !cd_is_listed(cd_mask_places(c->lists[side])[number]))
        number++;
    return number;
}

/* One mask many times over: more than a GPU has blocks, and with more runs than the list holds. The two sides
 * may list different copies. */
static void test_overflow(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape, int prior)
{
    enum { MASKS = 520 };
    cd_mask_request *requests = cd_harness_alloc(harness, MASKS, sizeof *requests);
    if (!requests)
        return;
    for (int i = 0; i < MASKS; i++)
        requests[i] = (cd_mask_request){.detection = {.prior = prior}, .frame = whole_frame(11.3)};
    mask_comparison c = {.masks = MASKS};
    if (make_masks(harness, calls, shape, requests, &c)) {
        int wanted = first_listed(&c, CD_REFERENCE);
        for (int i = 0; i < MASKS; i++)
            if (cd_is_listed(cd_mask_places(c.lists[CD_TESTED])[i]))
                compare_masks(&c, &requests[i].frame, (int[]){wanted, i});
        report_masks(harness, "mask pixels in a full list", &c);
        double runs = *cd_list_count(c.lists[CD_REFERENCE]);
        double gap = fabs(*cd_list_count(c.lists[CD_TESTED]) - runs) / runs;
        cd_harness_report(harness, "runs of a full list", runs > CD_MOST_RUNS ? gap : NAN, 0.01);
    }
    free(requests);
}

void cd_test_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape, int priors)
{
    int busiest_prior = test_different_masks(harness, calls, shape, priors);
    if (busiest_prior != CD_NONE)
        test_overflow(harness, calls, shape, busiest_prior);
}

/* ---- The masks of RoIs ---- */

/* The frame is over twice as large as the network's input, so some masks are wider than a block of a GPU has
 * threads. Some boxes cross its edges, and every fifth mask is cropped. */
void cd_draw_mask_requests(cd_harness *harness, cd_shape shape, cd_mask_request *requests, int count)
{
    cp_map to_image = {.x = {.scale = 2.7, .offset = -7.5}, .y = {.scale = 2.1, .offset = 3}};
    cd_mask_frame frame = {.width = 5 * shape.width / 2,
                           .height = 2 * shape.height,
                           .to_image = to_image,
                           .to_cells = cp_map_inverse(to_image).x,
                           .threshold = 0.1F};
    for (int i = 0; i < count; i++) {
        cd_scored_box detection = {.label = i % CD_TEST_ROI_CLASSES};
        for (int axis = 0; axis < 2; axis++) {
            double limit = axis ? shape.height : shape.width;
            double center = cp_random_unit(&harness->random) * limit;
            double half = limit * exp2(cp_random_between(&harness->random, -7, -1));
            detection.box[axis] = (float)(center - half);
            detection.box[axis + 2] = (float)(center + half);
        }
        frame.within = i % 5 == 4 ? (cp_rect){90, 33, 250, 171} : (cp_rect){0, 0, frame.width, frame.height};
        requests[i] = (cd_mask_request){.detection = detection, .frame = frame};
    }
}

void cd_test_pasted_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape)
{
    cd_mask_request requests[CD_TEST_ROIS - 1];
    mask_comparison c = {.masks = CP_COUNT(requests)};
    cd_draw_mask_requests(harness, shape, requests, c.masks);
    if (!make_masks(harness, calls, shape, requests, &c))
        return;
    for (int i = 0; i < c.masks; i++)
        compare_masks(&c, &requests[i].frame, (int[]){i, i});
    report_masks(harness, "mask pixels", &c);
}
