#include "model/selftest/harness.h"

#include <string.h>

enum { GUARD_FLOATS = 64, USUAL_HOST_FLOATS = 4 << 20, MOST_NORMAL_NUMBERS = 1 << 20 };

bool cd_harness_begin(cd_harness *harness, const cd_selftest *test, const char *group, cd_precision precision)
{
    *harness = (cd_harness){.test = test,
                            .group = group,
                            .precision = precision,
                            .graph = CD_EMPTY_GRAPH,
                            .host_floats = USUAL_HOST_FLOATS,
                            .random = {1}};
    return !test->only || strncmp(group, test->only, strlen(test->only)) == 0;
}

void cd_test_each_family(const cd_selftest *test, cd_precision precision, const char *what,
                         void (*run)(cd_harness *harness, const cd_model *model))
{
    for (const cd_family *const *family = cd_families; *family; family++) {
        char group[80];
        snprintf(group, sizeof group, "%s of %s", what, (*family)->models->name);
        cd_harness harness;
        if (cd_harness_begin(&harness, test, group, precision))
            run(&harness, (*family)->models);
    }
}

bool cd_harness_build(cd_harness *harness, const cd_model *model)
{
    const char *text = model->family->small_settings;
    cJSON *settings;
    if (cp_json_tree_parse(text, strlen(text), model->name, &settings, &harness->failure) != CP_OK)
        return false;
    cd_model_options options = {.classes = CD_SYNTHETIC_LABELS, .settings = settings};
    cp_status status = cd_build_model(&harness->graph, model, &options, &harness->failure);
    cJSON_Delete(settings);
    return status == CP_OK;
}

static size_t host_bytes(const cd_harness *harness)
{
    return (harness->host_floats + GUARD_FLOATS) * sizeof(float);
}

static cp_status open_side(cd_harness *harness, int side, size_t room)
{
    cd_engine *engine = &harness->engines[side];
    if (!room) {
        CP_TRY(cd_engine_plan(engine, &harness->failure));
        return cd_engine_open(engine, &harness->failure);
    }
    size_t workspace =
        cp_size_align(engine->backend->workspace_bytes(engine->backend, &engine->capacity), 256);
    void *block;
    CP_TRY(engine->backend->open(engine->backend, &engine->capacity, workspace + room, &engine->device,
                                 &block, &harness->failure));
    harness->room[side] = (cp_carver){.base = block, .used = workspace};
    return CP_OK;
}

bool cd_harness_open(cd_harness *harness, cd_capacity capacity, size_t room)
{
    capacity.graph = &harness->graph;
    capacity.threads = harness->test->threads;
    for (cd_engine *side = harness->engines; side < harness->engines + CD_SIDES; side++)
        *side = (cd_engine){.backend = cd_cpu_backend(0), .capacity = capacity, .ema = true};
    cd_device_choice choice = *harness->test->choice;
    choice.precision = harness->precision;
    cd_set_engine_device(&choice, &harness->engines[CD_TESTED]);
    harness->engines[CD_TESTED].capacity.tf32 = harness->test->tf32;
    bool allocated = true;
    for (size_t i = 0; i < CP_COUNT(harness->host); i++) {
        harness->host[i] = cp_pages_alloc(host_bytes(harness));
        allocated &= harness->host[i] != NULL;
    }
    if (!allocated)
        cp_error_set(&harness->failure, CP_ERROR_MEMORY, "the host is out of memory");
    return allocated && open_side(harness, CD_REFERENCE, room) == CP_OK &&
           open_side(harness, CD_TESTED, room) == CP_OK;
}

void *cd_harness_alloc(cd_harness *harness, size_t count, size_t size)
{
    void *memory = cp_alloc(count, size);
    if (!memory)
        cp_error_set(&harness->failure, CP_ERROR_MEMORY, "the host is out of memory");
    return memory;
}

void cd_harness_run(cd_harness *harness, const cd_call calls[CD_SIDES], cd_shape shape, bool backward)
{
    for (int side = 0; side < CD_SIDES; side++) {
        const cd_engine *engine = &harness->engines[side];
        const cd_kernel *kernel = cd_find_kernel(engine->backend->kernels, calls[side].node->operation);
        engine->backend->bind(engine->device, shape, calls[side].training);
        (backward ? kernel->backward : kernel->forward)(engine->device, &calls[side]);
    }
}

bool cd_harness_wait(cd_harness *harness, cd_losses losses[CD_SIDES])
{
    for (int side = CD_SIDES - 1; side >= 0 && harness->failure.status == CP_OK; side--)
        harness->engines[side].backend->wait(harness->engines[side].device, losses ? &losses[side] : NULL,
                                             &harness->failure);
    return harness->failure.status == CP_OK;
}

void cd_harness_end(cd_harness *harness)
{
    size_t touched = 0;
    for (size_t i = 0; i < harness->guard_count; i++) {
        const cd_engine *tested = &harness->engines[CD_TESTED];
        uint32_t guard[GUARD_FLOATS];
        tested->backend->read(tested->device, (float *)guard, harness->guards[i].on[CD_TESTED].data,
                              GUARD_FLOATS);
        for (int k = 0; k < GUARD_FLOATS; k++)
            touched += guard[k] != cd_guard_word(i);
    }
    if (!cd_harness_wait(harness, NULL))
        harness->test->report(harness->test->user,
                              &(cd_check){.group = harness->group,
                                          .name = "running",
                                          .precision = cd_tested_precision(harness->test, harness->precision),
                                          .failure = harness->failure.message});
    else if (harness->guard_count)
        cd_harness_report(harness, "words written past a tensor", (double)touched, 0);
    for (cd_engine *side = harness->engines; side < harness->engines + CD_SIDES; side++)
        cd_engine_free(side);
    for (size_t i = 0; i < CP_COUNT(harness->host); i++)
        cp_pages_free(harness->host[i], host_bytes(harness));
    cd_graph_free(&harness->graph);
}

/* ---- Pairs. On the host their values are float32. ---- */

static cd_pair allocate(cd_harness *harness, cd_tensor tensor, cd_precision precision)
{
    cd_pair pair = {{tensor, tensor}};
    uint32_t word = cd_guard_word(harness->guard_count);
    cd_pair *guard = &harness->guards[harness->guard_count++];
    pair.on[CD_TESTED].precision = precision;
    for (int side = 0; side < CD_SIDES; side++) {
        size_t floats = cd_tensor_bytes(pair.on[side]) / sizeof(float);
        CP_CARVE(&harness->room[side], pair.on[side].data, floats + GUARD_FLOATS);
        guard->on[side].data = pair.on[side].data + floats;
        for (size_t i = 0; i < floats + GUARD_FLOATS; i++)
            memcpy(harness->host[CD_SIDES] + i, &word, sizeof word);
        harness->engines[side].backend->write(harness->engines[side].device, pair.on[side].data,
                                              harness->host[CD_SIDES], floats + GUARD_FLOATS);
    }
    return pair;
}

cd_pair cd_pair_value(cd_harness *harness, int value, cd_shape shape)
{
    const cd_capacity *capacity = &harness->engines[CD_REFERENCE].capacity;
    cd_tensor tensor = cd_value_tensor(capacity, value, shape);
    if (harness->graph.values[value].domain != CD_LIST)
        return allocate(harness, tensor, harness->precision);
    cd_pair list = cd_pair_floats(harness, cd_value_bytes(capacity, value, shape) / sizeof(float));
    for (int side = 0; side < CD_SIDES; side++) {
        tensor.data = list.on[side].data;
        list.on[side] = tensor;
    }
    return list;
}

cd_pair cd_pair_image(cd_harness *harness, cd_shape shape)
{
    cd_tensor image = {.batch = shape.batch, .channels = 3, .height = shape.height, .width = shape.width};
    return allocate(harness, image, harness->precision);
}

cd_pair cd_pair_of(float *reference, float *tested, size_t count)
{
    return (cd_pair){
        {{reference, 1, (int)count, 1, 1, CD_FLOAT32}, {tested, 1, (int)count, 1, 1, CD_FLOAT32}}};
}

cd_pair cd_pair_weights(cd_harness *harness, size_t first, size_t end)
{
    return cd_pair_of(harness->engines[CD_REFERENCE].weights.weights + first,
                      harness->engines[CD_TESTED].weights.weights + first, end - first);
}

cd_pair cd_pair_floats(cd_harness *harness, size_t count)
{
    return allocate(harness, cd_pair_of(NULL, NULL, count).on[0], CD_FLOAT32);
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

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A float16 has a sign, 5 bits of exponent with a bias of 15, and 10 of fraction. */
static float from_half(uint16_t half, cd_precision precision)
{
    if (precision == CD_BFLOAT16)
        return from_bits((uint32_t)half << 16);
    uint32_t unsigned_half = half & INT16_MAX;
    uint32_t exponent = unsigned_half >> 10;
    if (exponent == 31)
        return NAN;
    float size = exponent ? from_bits((unsigned_half + (112 << 10)) << 13) : (float)unsigned_half * 0x1p-24F;
    return half >> 15 ? -size : size;
}

static void send(cd_harness *harness, int side, cd_tensor tensor, const float *values)
{
    const cd_engine *engine = &harness->engines[side];
    float *raw = harness->host[CD_SIDES];
    for (size_t i = 0, count = cd_tensor_elements(tensor); i < count; i++) {
        if (tensor.precision == CD_FLOAT32)
            raw[i] = values[i];
        else
            ((uint16_t *)raw)[i] = to_half(values[i], tensor.precision);
    }
    engine->backend->write(engine->device, tensor.data, raw, cd_tensor_bytes(tensor) / sizeof(float));
}

static float *fetch(cd_harness *harness, int side, cd_tensor tensor)
{
    const cd_engine *engine = &harness->engines[side];
    float *raw = harness->host[CD_SIDES];
    float *values = harness->host[side];
    engine->backend->read(engine->device, raw, tensor.data, cd_tensor_bytes(tensor) / sizeof(float));
    for (size_t i = 0, count = cd_tensor_elements(tensor); i < count; i++) {
        values[i] =
            tensor.precision == CD_FLOAT32 ? raw[i] : from_half(((uint16_t *)raw)[i], tensor.precision);
    }
    return values;
}

/* A number of mean 0 and variance 1. Large tensors get uniform ones, since normal ones are slow to draw. */
static double draw(cd_harness *harness, size_t count)
{
    if (count > MOST_NORMAL_NUMBERS)
        return sqrt(12) * (cp_random_unit(&harness->random) - 0.5);
    return cp_random_normal(&harness->random);
}

void cd_pair_fill(cd_harness *harness, cd_pair pair, double middle, double spread)
{
    cd_tensor tested = pair.on[CD_TESTED];
    float *values = harness->host[CD_REFERENCE];
    size_t padded = (size_t)cd_blocks(tested.channels) * CD_BLOCK;
    for (size_t i = 0, count = cd_tensor_elements(tested); i < count; i++) {
        values[i] =
            i % padded < (size_t)tested.channels ? (float)(middle + spread * draw(harness, count)) : 0;
        if (tested.precision != CD_FLOAT32)
            values[i] = from_half(to_half(values[i], tested.precision), tested.precision);
    }
    for (int side = 0; side < CD_SIDES; side++)
        send(harness, side, pair.on[side], values);
}

cd_pair cd_random_floats(cd_harness *harness, size_t count, double middle, double spread)
{
    cd_pair pair = cd_pair_floats(harness, count);
    cd_pair_fill(harness, pair, middle, spread);
    return pair;
}

void cd_pair_round(cd_harness *harness, cd_pair pair, float step)
{
    float *values = fetch(harness, CD_REFERENCE, pair.on[CD_REFERENCE]);
    for (size_t i = 0, count = cd_tensor_elements(pair.on[CD_REFERENCE]); i < count; i++)
        values[i] = step * roundf(values[i] / step);
    for (int side = 0; side < CD_SIDES; side++)
        send(harness, side, pair.on[side], values);
}

void cd_pair_copy_reference(cd_harness *harness, cd_pair pair)
{
    send(harness, CD_TESTED, pair.on[CD_TESTED], fetch(harness, CD_REFERENCE, pair.on[CD_REFERENCE]));
}

void cd_pair_copy_tested(cd_harness *harness, cd_pair pair)
{
    send(harness, CD_REFERENCE, pair.on[CD_REFERENCE], fetch(harness, CD_TESTED, pair.on[CD_TESTED]));
}

void cd_pair_double_reference(cd_harness *harness, cd_pair pair)
{
    cd_tensor reference = pair.on[CD_REFERENCE];
    float *values = fetch(harness, CD_REFERENCE, reference);
    for (size_t i = 0, count = cd_tensor_elements(reference); i < count; i++)
        values[i] *= 2;
    send(harness, CD_REFERENCE, reference, values);
}

/* ---- Comparing. A NaN on either side makes the deviation NaN, which passes nothing. ---- */

static double deviation_of(cd_harness *harness, cd_pair pair, bool worst)
{
    const float *wanted = fetch(harness, CD_REFERENCE, pair.on[CD_REFERENCE]);
    const float *got = fetch(harness, CD_TESTED, pair.on[CD_TESTED]);
    double largest = 0, largest_gap = 0, squares = 0, squared_gaps = 0;
    for (size_t i = 0, count = cd_tensor_elements(pair.on[0]); i < count; i++) {
        double size = fabsf(wanted[i]);
        double gap = fabs((double)got[i] - wanted[i]);
        largest = CP_MAX(largest, size);
        largest_gap = CP_MAX(largest_gap, gap);
        squares += size * size;
        squared_gaps += gap * gap;
    }
    if (!(squared_gaps > 0))
        return squared_gaps;
    return worst ? largest_gap / largest : sqrt(squared_gaps / squares);
}

double cd_pair_worst(cd_harness *harness, cd_pair pair)
{
    return deviation_of(harness, pair, true);
}

double cd_pair_overall(cd_harness *harness, cd_pair pair)
{
    return deviation_of(harness, pair, false);
}

/* In float32 it allows for long sums in another order, and otherwise for four roundings. TF32 has the 10
 * bits of fraction that float16 has. */
double cd_harness_tolerance(const cd_harness *harness)
{
    static const double tolerances[CD_PRECISIONS] = {1e-4, 4 * 0x1p-8, 4 * 0x1p-11};
    return tolerances[harness->test->tf32 ? CD_FLOAT16 : harness->precision];
}

void cd_harness_report(const cd_harness *harness, const char *name, double deviation, double tolerance)
{
    harness->test->report(harness->test->user,
                          &(cd_check){.group = harness->group,
                                      .name = name,
                                      .precision = cd_tested_precision(harness->test, harness->precision),
                                      .deviation = deviation,
                                      .tolerance = tolerance});
}

void cd_harness_compare(cd_harness *harness, const char *name, cd_pair pair)
{
    cd_harness_report(harness, name, cd_pair_worst(harness, pair), cd_harness_tolerance(harness));
}

static double relative(double wanted, double got)
{
    return got == wanted ? 0 : fabs(got - wanted) / wanted;
}

void cd_harness_compare_losses(const cd_harness *harness, const cd_losses losses[CD_SIDES], double tolerance)
{
    const cd_losses *wanted = &losses[CD_REFERENCE];
    const cd_losses *got = &losses[CD_TESTED];
    for (int i = 0; i < harness->graph.loss_count; i++)
        cd_harness_report(harness, harness->graph.loss_names[i], relative(wanted->values[i], got->values[i]),
                          tolerance);
    cd_harness_report(harness, "positives", relative(wanted->positives, got->positives), tolerance);
}
