/* Compares the lists that operations of prediction make. */
#include <stdlib.h>

#include "model/selftest/harness.h"

/* Copies a side's list to the host, where it lasts until the harness's next use. Returns its count. */
static int fetch_list(cd_harness *harness, int side, const cd_call *call, const void **items)
{
    const cd_engine *engine = &harness->engines[side];
    cd_tensor host = {.data = harness->host[side]};
    size_t bytes = cd_value_bytes(call->capacity, call->node->output, (cd_shape){0});
    engine->backend->read(engine->device, host.data, call->out.data, bytes / sizeof(float));
    int count;
    memcpy(&count, cd_list_count(host), sizeof count);
    *items = cd_list_items(host);
    return CP_CLAMP(count, 0, call->out.height);
}

static double distance_between(const cd_scored_box *a, const cd_scored_box *b)
{
    if (a->prior != b->prior || a->label != b->label || a->level != b->level)
        return INFINITY;
    double distance = fabsf(a->score - b->score) + fabsf(a->angle - b->angle);
    for (int side = 0; side < 4; side++)
        distance += fabsf(a->box[side] - b->box[side]);
    return distance;
}

void cd_test_detections(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape)
{
    cd_harness_run(harness, calls, shape);
    if (!cd_harness_wait(harness, NULL))
        return;
    const void *wanted, *got;
    int count = fetch_list(harness, CD_REFERENCE, &calls[CD_REFERENCE], &wanted);
    bool as_many = fetch_list(harness, CD_TESTED, &calls[CD_TESTED], &got) == count;
    double worst = count && as_many ? 0 : INFINITY;
    for (int i = 0; as_many && i < count; i++) {
        double distance = distance_between((const cd_scored_box *)wanted + i, (const cd_scored_box *)got + i);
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

/* Every second one is cropped, and the last has more columns than a block of a GPU has threads. */
static cd_mask_frame frame_of(int number, bool last)
{
    cp_map to_image = {.x = {.scale = last ? 150 : 11.3, .offset = -7.5}, .y = {.scale = 9.1, .offset = 3}};
    cd_mask_frame frame = {.width = (int)(to_image.x.scale * 19),
                           .height = 140,
                           .to_image = to_image,
                           .to_cells = cp_map_inverse(to_image).x,
                           .threshold = 0.1F,
                           .within = {9, 33, 120, 71}};
    if (number % 2 || last)
        frame.within = (cp_rect){0, 0, frame.width, frame.height};
    return frame;
}

void cd_test_masks(cd_harness *harness, cd_call calls[CD_SIDES], cd_shape shape, int priors)
{
    enum { MASKS = 8 };
    cp_rle rles[CD_SIDES] = {{0}};
    double differing = 0, area = 0;
    for (int i = 0; i < MASKS; i++) {
        cd_mask_request request = {.detection = {.prior = (priors - 1) * i / (MASKS - 1)},
                                   .frame = frame_of(i, i == MASKS - 1)};
        for (int side = 0; side < CD_SIDES; side++) {
            calls[side].mask_request = &request;
            calls[side].recomputing = i > 0;
        }
        cd_harness_run(harness, calls, shape);
        if (!cd_harness_wait(harness, NULL))
            break;
        for (int side = 0; side < CD_SIDES; side++) {
            const void *runs;
            int count = fetch_list(harness, side, &calls[side], &runs);
            cp_rle_begin(&rles[side]);
            cd_add_runs(&rles[side], &request.frame, runs, count);
            cp_rle_end(&rles[side], (int64_t)request.frame.width * request.frame.height);
            calls[side].mask_request = NULL;
        }
        compare_runs(rles, &differing, &area);
    }
    if (cd_harness_wait(harness, NULL))
        cd_harness_report(harness, "mask pixels", rles[0].failed || rles[1].failed ? NAN : differing / area,
                          1e-4);
    free(rles[0].lengths);
    free(rles[1].lengths);
}
