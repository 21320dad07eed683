#include "model/selftest/rig.h"

#include <stdlib.h>
#include <string.h>

#include "model/cpu/kernels.h"

enum { GUARD_FLOATS = 64, MOST_FLOATS = 4 << 20 };

bool cd_rig_begin(cd_rig *rig, const cd_selftest *test, const char *group, cd_precision precision)
{
    *rig = (cd_rig){test, group, precision, .random = {1}};
    return !test->only || strncmp(group, test->only, strlen(test->only)) == 0;
}

static cp_status open_side(cd_rig *rig, int side, size_t room)
{
    cd_engine *engine = &rig->engines[side];
    if (!room) {
        CP_TRY(cd_engine_plan(engine, &rig->failure));
        return cd_engine_open(engine, &rig->failure);
    }
    size_t workspace = cp_size_align(engine->backend->workspace_bytes(&engine->capacity), 256);
    void *block;
    CP_TRY(
        engine->backend->open(&engine->capacity, workspace + room, &engine->device, &block, &rig->failure));
    rig->room[side] = (cp_carver){block, .used = workspace};
    return CP_OK;
}

bool cd_rig_open(cd_rig *rig, cd_capacity capacity, size_t room)
{
    capacity.graph = &rig->graph;
    capacity.threads = rig->test->threads;
    for (cd_engine *side = rig->engines; side < rig->engines + CD_SIDES; side++)
        *side = (cd_engine){&cd_cpu_backend, capacity, .averages = true};
    cd_place_engine(rig->test->placement, &rig->engines[CD_TESTED]);
    rig->engines[CD_TESTED].capacity.precision = rig->precision;
    bool allocated = !rig->graph.failed;
    for (size_t i = 0; i < CP_COUNT(rig->host); i++)
        allocated &= (rig->host[i] = cp_pages_alloc(MOST_FLOATS * sizeof(float))) != NULL;
    if (!allocated)
        cp_error_set(&rig->failure, CP_ERROR_MEMORY, "the host is out of memory");
    if (!allocated || open_side(rig, CD_REFERENCE, room) != CP_OK || open_side(rig, CD_TESTED, room) != CP_OK)
        return false;
    rig->engines[CD_REFERENCE].device->kernels = &cd_kernels_portable;
    return true;
}

bool cd_rig_wait(cd_rig *rig, cd_losses losses[CD_SIDES])
{
    for (int side = CD_SIDES - 1; side >= 0 && rig->failure.status == CP_OK; side--)
        rig->engines[side].backend->wait(rig->engines[side].device, losses ? &losses[side] : NULL,
                                         &rig->failure);
    return rig->failure.status == CP_OK;
}

void cd_rig_end(cd_rig *rig)
{
    size_t touched = 0;
    for (size_t i = 0; i < rig->guard_count; i++) {
        const cd_engine *tested = &rig->engines[CD_TESTED];
        uint32_t guard[GUARD_FLOATS];
        tested->backend->read(tested->device, (float *)guard, rig->guards[i].on[CD_TESTED].data,
                              GUARD_FLOATS);
        for (int k = 0; k < GUARD_FLOATS; k++)
            touched += guard[k] != UINT32_MAX;
    }
    if (!cd_rig_wait(rig, NULL))
        rig->test->report(rig->test->user, &(cd_check){rig->group, "running", rig->precision,
                                                       .failure = rig->failure.message});
    else if (rig->guard_count)
        cd_rig_report(rig, "words written past a tensor", (double)touched, 0);
    for (cd_engine *side = rig->engines; side < rig->engines + CD_SIDES; side++)
        cd_engine_free(side);
    for (size_t i = 0; i < CP_COUNT(rig->host); i++)
        cp_pages_free(rig->host[i], MOST_FLOATS * sizeof(float));
    cd_graph_free(&rig->graph);
}

/* ---- Twins. On the host their values lie channels last, as float32. ---- */

static cd_twin allocate(cd_rig *rig, cd_tensor tensor, cd_precision precision)
{
    cd_twin twin = {{tensor, tensor}}, *guard = &rig->guards[rig->guard_count++];
    twin.on[CD_TESTED].precision = precision;
    for (int side = 0; side < CD_SIDES; side++) {
        size_t floats = cd_tensor_bytes(twin.on[side]) / sizeof(float);
        CP_CARVE(&rig->room[side], twin.on[side].data, floats + GUARD_FLOATS);
        guard->on[side].data = twin.on[side].data + floats;
        memset(rig->host[CD_SIDES], 0xff, (floats + GUARD_FLOATS) * sizeof(float));
        rig->engines[side].backend->write(rig->engines[side].device, twin.on[side].data, rig->host[CD_SIDES],
                                          floats + GUARD_FLOATS);
    }
    return twin;
}

cd_twin cd_twin_tensor(cd_rig *rig, cd_value value, cd_shape shape)
{
    return allocate(rig, cd_value_tensor(value, shape), rig->precision);
}

cd_twin cd_twin_of(float *reference, float *tested, size_t count)
{
    return (cd_twin){
        {{reference, 1, (int)count, 1, 1, CD_FLOAT32}, {tested, 1, (int)count, 1, 1, CD_FLOAT32}}};
}

cd_twin cd_twin_floats(cd_rig *rig, size_t count)
{
    return allocate(rig, cd_twin_of(NULL, NULL, count).on[0], CD_FLOAT32);
}

/* Rounds toward zero, and is for moderate numbers alone. */
static uint16_t to_half(float value, cd_precision precision)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (precision == CD_BFLOAT16)
        return (uint16_t)(bits >> 16);
    return fabsf(value) < 0x1p-14F
               ? 0
               : (uint16_t)((bits >> 16 & 0x8000) | (((bits & INT32_MAX) >> 13) - (112 << 10)));
}

static float from_half(uint16_t half, cd_precision precision)
{
    int digits = precision == CD_BFLOAT16 ? 7 : 10, top = INT16_MAX >> digits,
        exponent = half >> digits & top, fraction = half & ((1 << digits) - 1);
    float size = exponent == top ? NAN
                                 : ldexpf((float)(fraction + (exponent ? 1 << digits : 0)),
                                          CP_MAX(exponent, 1) - top / 2 - digits);
    return half >> 15 ? -size : size;
}

static size_t position_on(const cd_backend *backend, cd_tensor tensor, size_t i)
{
    size_t channels = (size_t)cd_blocks(tensor.channels) * CD_BLOCK, pixels = cd_tensor_pixels(tensor);
    if (backend->channels_last || pixels == 1)
        return i;
    size_t c = i % channels, pixel = i / channels % pixels, image = i / channels / pixels;
    return (image * channels + c - c % CD_BLOCK) * pixels + pixel * CD_BLOCK + c % CD_BLOCK;
}

static void send(cd_rig *rig, int side, cd_tensor tensor, const float *values)
{
    const cd_engine *engine = &rig->engines[side];
    float *raw = rig->host[CD_SIDES];
    for (size_t i = 0, count = cd_tensor_elements(tensor); i < count; i++) {
        size_t at = position_on(engine->backend, tensor, i);
        if (tensor.precision == CD_FLOAT32)
            raw[at] = values[i];
        else
            ((uint16_t *)raw)[at] = to_half(values[i], tensor.precision);
    }
    engine->backend->write(engine->device, tensor.data, raw, cd_tensor_bytes(tensor) / sizeof(float));
}

static const float *fetch(cd_rig *rig, int side, cd_tensor tensor)
{
    const cd_engine *engine = &rig->engines[side];
    float *raw = rig->host[CD_SIDES], *values = rig->host[side];
    engine->backend->read(engine->device, raw, tensor.data, cd_tensor_bytes(tensor) / sizeof(float));
    for (size_t i = 0, count = cd_tensor_elements(tensor); i < count; i++) {
        size_t at = position_on(engine->backend, tensor, i);
        values[i] =
            tensor.precision == CD_FLOAT32 ? raw[at] : from_half(((uint16_t *)raw)[at], tensor.precision);
    }
    return values;
}

void cd_twin_fill(cd_rig *rig, cd_twin twin, double middle, double spread)
{
    cd_tensor tested = twin.on[CD_TESTED];
    float *values = rig->host[CD_REFERENCE];
    size_t padded = (size_t)cd_blocks(tested.channels) * CD_BLOCK;
    for (size_t i = 0, count = cd_tensor_elements(tested); i < count; i++) {
        values[i] = i % padded < (size_t)tested.channels
                        ? (float)(middle + spread * cp_random_normal(&rig->random))
                        : 0;
        if (tested.precision != CD_FLOAT32)
            values[i] = from_half(to_half(values[i], tested.precision), tested.precision);
    }
    for (int side = 0; side < CD_SIDES; side++)
        send(rig, side, twin.on[side], values);
}

void cd_twin_copy_reference(cd_rig *rig, cd_twin twin)
{
    send(rig, CD_TESTED, twin.on[CD_TESTED], fetch(rig, CD_REFERENCE, twin.on[CD_REFERENCE]));
}

/* ---- Comparing. A NaN on either side makes the deviation NaN, which passes nothing. ---- */

static double deviation_of(cd_rig *rig, cd_twin twin, bool worst)
{
    const float *wanted = fetch(rig, CD_REFERENCE, twin.on[CD_REFERENCE]),
                *got = fetch(rig, CD_TESTED, twin.on[CD_TESTED]);
    double largest = 0, largest_gap = 0, squares = 0, squared_gaps = 0;
    for (size_t i = 0, count = cd_tensor_elements(twin.on[0]); i < count; i++) {
        double size = fabsf(wanted[i]), gap = fabs((double)got[i] - wanted[i]);
        largest = CP_MAX(largest, size);
        largest_gap = CP_MAX(largest_gap, gap);
        squares += size * size;
        squared_gaps += gap * gap;
    }
    return !(squared_gaps > 0) ? squared_gaps : worst ? largest_gap / largest : sqrt(squared_gaps / squares);
}

static double worst_difference(cd_rig *rig, cd_twin twin)
{
    return deviation_of(rig, twin, true);
}

double cd_twin_overall(cd_rig *rig, cd_twin twin)
{
    return deviation_of(rig, twin, false);
}

/* In float32, what long sums in another order come to; otherwise four roundings. */
double cd_rig_tolerance(const cd_rig *rig)
{
    static const double tolerances[CD_PRECISIONS] = {1e-4, 4 * 0x1p-8, 4 * 0x1p-11};
    return tolerances[rig->precision];
}

void cd_rig_report(const cd_rig *rig, const char *name, double deviation, double tolerance)
{
    rig->test->report(rig->test->user,
                      &(cd_check){rig->group, name, rig->precision, deviation, tolerance, NULL});
}

void cd_rig_compare(cd_rig *rig, const char *name, cd_twin twin)
{
    cd_rig_report(rig, name, worst_difference(rig, twin), cd_rig_tolerance(rig));
}

static double relative(double wanted, double got)
{
    return got == wanted ? 0 : fabs(got - wanted) / wanted;
}

void cd_rig_compare_losses(const cd_rig *rig, const cd_losses losses[CD_SIDES], double tolerance)
{
    const cd_losses *wanted = &losses[CD_REFERENCE], *got = &losses[CD_TESTED];
    cd_rig_report(rig, "loss_cls", relative(wanted->loss_cls, got->loss_cls), tolerance);
    cd_rig_report(rig, "loss_bbox", relative(wanted->loss_bbox, got->loss_bbox), tolerance);
    cd_rig_report(rig, "loss_mask", relative(wanted->loss_mask, got->loss_mask), tolerance);
    cd_rig_report(rig, "positives", relative(wanted->positives, got->positives), tolerance);
}
