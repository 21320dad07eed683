/* Lists of RoIs: random ones for an operation's inputs, and the comparison of those that it makes. */
#include "model/ops/rois/rois.h"

#include "model/selftest/cases.h"
#include "model/selftest/harness.h"

const int cd_test_classes[CD_SYNTHETIC_LABELS] = {9, 0, 4};

cd_tensor cd_fetch_list(cd_harness *harness, int side, cd_tensor list, size_t item_bytes)
{
    const cd_engine *engine = &harness->engines[side];
    cd_tensor host = {.data = harness->host[side], .height = list.height};
    size_t floats = CD_LIST_HEADER_FLOATS + (size_t)list.height * item_bytes / sizeof(float);
    engine->backend->read(engine->device, host.data, list.data, floats);
    return host;
}

static void send_rois(cd_harness *harness, int side, cd_tensor host, cd_tensor list)
{
    const cd_engine *engine = &harness->engines[side];
    size_t floats = CD_LIST_HEADER_FLOATS + (size_t)list.height * sizeof(cd_roi) / sizeof(float);
    engine->backend->write(engine->device, list.data, host.data, floats);
}

/* ---- Inputs ---- */

/* Gives the RoI a box near that of one of its image's instances. False if that image has none. */
static bool move_to_instance(cd_roi *roi, const cp_batch *batch, bool rotated, cp_random *random)
{
    const int32_t *offsets = batch->offsets + roi->image;
    if (offsets[0] == offsets[1])
        return false;
    roi->instance = cp_random_int(random, offsets[0], offsets[1] - 1);
    roi->label = cd_test_classes[batch->labels[roi->instance]];
    float *box = roi->box;
    cd_instance_box(batch, roi->instance, rotated, box);
    float sides[2] = {rotated ? box[2] : box[2] - box[0], rotated ? box[3] : box[3] - box[1]};
    for (int i = 0; i < 4; i++)
        box[i] += sides[i % 2] * (float)cp_random_between(random, -0.3, 0.3);
    if (rotated)
        box[4] += (float)cp_random_between(random, -1, 1);
    return true;
}

/* Every third becomes a positive, and some of those are marked as having been the instance's own box. */
static void add_positives(cd_tensor list, const cd_test_case *test_case, const cp_batch *batch,
                          cp_random *random)
{
    int kept = 0;
    for (int number = 0; number < *cd_list_count(list); number++) {
        cd_roi roi = cd_rois_of(list)[number];
        bool is_wanted = test_case->positives_only || number % 3 == 0;
        bool is_positive = is_wanted && move_to_instance(&roi, batch, test_case->rotated, random);
        roi.is_truth = is_positive && number % 4 == 0;
        if (!test_case->positives_only || (is_positive && batch->has_mask[roi.instance]))
            cd_rois_of(list)[kept++] = roi;
    }
    *cd_list_count(list) = kept;
}

void cd_fill_rois(cd_harness *harness, cd_pair list, const cd_test_case *test_case, cd_shape shape,
                  const cp_batch *batch)
{
    cd_tensor host = cd_fetch_list(harness, CD_REFERENCE, list.on[CD_REFERENCE], sizeof(cd_roi));
    cd_draw_test_rois(host, shape, test_case->rotated, &harness->random);
    if (test_case->instances || test_case->positives_only)
        add_positives(host, test_case, batch, &harness->random);
    for (int side = 0; side < CD_SIDES; side++)
        send_rois(harness, side, host, list.on[side]);
}

/* ---- Outputs ---- */

static double distance_between(const cd_roi *a, const cd_roi *b)
{
    if (a->image != b->image || a->instance != b->instance || a->label != b->label ||
        a->is_truth != b->is_truth)
        return INFINITY;
    double squares = 0;
    for (size_t i = 0; i < CP_COUNT(a->box); i++) {
        double gap = (b->box[i] - a->box[i]) / fmaxf(fabsf(a->box[i]), 1);
        squares += gap * gap;
    }
    return sqrt(squares);
}

double cd_rois_worst(cd_harness *harness, cd_pair list)
{
    cd_tensor wanted = cd_fetch_list(harness, CD_REFERENCE, list.on[CD_REFERENCE], sizeof(cd_roi));
    cd_tensor got = cd_fetch_list(harness, CD_TESTED, list.on[CD_TESTED], sizeof(cd_roi));
    if (*cd_list_count(got) != *cd_list_count(wanted))
        return INFINITY;
    double worst = 0;
    for (int i = 0; i < *cd_list_count(wanted) && !isnan(worst); i++) {
        double distance = distance_between(&cd_rois_of(wanted)[i], &cd_rois_of(got)[i]);
        worst = CP_MAX(worst, distance);
    }
    return worst;
}

void cd_copy_tested_rois(cd_harness *harness, cd_pair list)
{
    cd_tensor host = cd_fetch_list(harness, CD_TESTED, list.on[CD_TESTED], sizeof(cd_roi));
    send_rois(harness, CD_REFERENCE, host, list.on[CD_REFERENCE]);
}
