/* A few RoIs at a time. The transposed convolution's filters are those of a 1x1 convolution from 4 C channels
 * to C, so the hidden map is that one's backward pass. Its channel 4 o + 2 dy + dx is then hidden[o] at one
 * of a pixel's four places, and every fourth lane of a vector belongs to the same place. */
#include "model/ops/mask_logits.h"

#include "model/cpu/ops/conv/kernels.h"

enum { ROIS_AT_ONCE = 16, PLACES = 4 };

typedef struct {
    const cd_call *call;
    int first; /* the number of the first of the present RoIs */
    cd_tensor hidden;
    size_t row_floats; /* the hidden map's channels, in whole vectors */

    /* Rows of that length. */
    float *shift;
    float *weights; /* these three are for each of the present RoIs */
    float *weight_gradients, *bias_gradients;

    void *rest; /* of the scratch, for the products */
} work;

static size_t carve(work *w, const cd_call *call, void *scratch)
{
    cp_carver carver = {.base = scratch, .shared = true};
    *w = (work){.call = call, .hidden = call->in[1]};
    w->hidden.batch = CP_MIN(w->hidden.batch, ROIS_AT_ONCE);
    w->hidden.channels *= PLACES;
    w->row_floats = (size_t)vectors_for(w->hidden.channels) * CD_LANES;
    CP_CARVE(&carver, w->hidden.data, cd_tensor_bytes(w->hidden) / sizeof(float));
    CP_CARVE(&carver, w->shift, w->row_floats);
    CP_CARVE(&carver, w->weights, ROIS_AT_ONCE * w->row_floats);
    CP_CARVE(&carver, w->weight_gradients, ROIS_AT_ONCE * w->row_floats);
    CP_CARVE(&carver, w->bias_gradients, ROIS_AT_ONCE * w->row_floats);
    w->rest = cp_carve(&carver, 0, 1);
    return carver.used;
}

/* ---- The products ---- */

static cd_tensor present_rows(const work *w, cd_tensor map)
{
    if (map.data)
        map.data = (float *)pixel_at(map, pixel_number(map, w->first, 0, 0));
    map.batch = w->hidden.batch;
    return map;
}

static cd_conv_pass to_hidden(const work *w)
{
    return (cd_conv_pass){.in = present_rows(w, w->call->in[1]),
                          .out = w->hidden,
                          .weight = w->call->parameters[CD_UPSAMPLE_WEIGHT],
                          .kernel = 1,
                          .stride = 1,
                          .backward = true,
                          .epilogue = {.shift = w->shift, .activation = {.kind = CD_RELU}}};
}

static cd_conv_pass from_hidden(const work *w)
{
    return (cd_conv_pass){.in = w->hidden,
                          .out = present_rows(w, w->call->in_gradient[1]),
                          .weight = w->call->parameters[CD_UPSAMPLE_WEIGHT],
                          .kernel = 1,
                          .stride = 1};
}

/* For the filters' gradient, once the hidden map has become its own gradient. */
static cd_call call_from_hidden(const work *w)
{
    static cd_conv_settings pointwise = {.kernel = 1, .stride = 1};
    static const cd_node node = {.settings = &pointwise};
    cd_tensor features = present_rows(w, w->call->in[1]);
    return (cd_call){.capacity = w->call->capacity,
                     .node = &node,
                     .in = {w->hidden},
                     .out = features,
                     .out_gradient = features,
                     .parameter_gradients = {w->call->parameter_gradients[CD_UPSAMPLE_WEIGHT]}};
}

static size_t scratch_bytes(const cd_call *call)
{
    const cd_conv_method *method = &TWIN(cd_direct_conv);
    work w;
    size_t own = carve(&w, call, NULL);
    cd_conv_pass passes[] = {to_hidden(&w), from_hidden(&w)};
    cd_call filters = call_from_hidden(&w);
    size_t most = call->training ? method->filter_gradient_bytes(&filters) : 0;
    for (size_t i = 0; i < CP_COUNT(passes); i++)
        most = CP_MAX(most, method->convolve_bytes(&passes[i], call->capacity->threads));
    return own + most;
}

/* ---- Each RoI's class ---- */

static void repeat_for_places(const work *w, const float *values, float *row)
{
    for (size_t i = 0; i < w->row_floats; i++)
        row[i] = i < (size_t)w->hidden.channels ? values[i / PLACES] : 0;
}

static void add_over_places(const work *w, const float *row, float *sums)
{
    for (int i = 0; i < w->hidden.channels; i++)
        sums[i / PLACES] += row[i];
}

static int label_of(const work *w, int roi)
{
    return cd_label_of_row(w->call->in[0], w->first + roi);
}

static const f32v *weights_of(const work *w, int roi)
{
    float *row = w->weights + (size_t)roi * w->row_floats;
    const float *all = w->call->parameters[CD_LOGITS_WEIGHT];
    repeat_for_places(w, all + (ptrdiff_t)label_of(w, roi) * w->call->in[1].channels, row);
    return (const f32v *)row;
}

/* The output's pixel for one of a hidden pixel's four places. */
static int pixel_of_place(const work *w, int pixel, int place)
{
    int side = w->hidden.width;
    return (pixel / side * 2 + place / 2) * 2 * side + pixel % side * 2 + place % 2;
}

static void make_logits(const work *w, int roi)
{
    cd_tensor out = w->call->out;
    ptrdiff_t step = pixel_step(w->hidden);
    const f32v *weights = weights_of(w, roi);
    float bias = w->call->parameters[CD_LOGITS_BIAS][label_of(w, roi)];
    size_t elements = cd_tensor_pixels(out) * (size_t)pixel_step(out);
    memset(pixel_at(out, pixel_number(out, w->first + roi, 0, 0)), 0, elements * sizeof(element));
    for (int pixel = 0; pixel < (int)cd_tensor_pixels(w->hidden); pixel++) {
        const element *hidden = pixel_at(w->hidden, pixel_number(w->hidden, roi, 0, pixel));
        f32v sums = {0};
        for (ptrdiff_t c = 0; c < step; c += CD_LANES)
            sums += weights[c / CD_LANES] * load_elements(hidden + c, step - c);
        for (int place = 0; place < PLACES; place++) {
            float logit = bias;
            for (int lane = place; lane < CD_LANES; lane += PLACES)
                logit += sums[lane];
            cd_set(out, w->first + roi, pixel_of_place(w, pixel, place), 0, logit);
        }
    }
}

/* Replaces the RoI's hidden map with its gradient before the ReLU. */
static void take_back_logits(const work *w, int roi)
{
    ptrdiff_t step = pixel_step(w->hidden);
    const f32v *weights = weights_of(w, roi);
    size_t row = (size_t)roi * w->row_floats;
    f32v *weight_gradients = memset(w->weight_gradients + row, 0, w->row_floats * sizeof(float));
    f32v *bias_gradients = memset(w->bias_gradients + row, 0, w->row_floats * sizeof(float));
    for (int pixel = 0; pixel < (int)cd_tensor_pixels(w->hidden); pixel++) {
        element *hidden = pixel_at(w->hidden, pixel_number(w->hidden, roi, 0, pixel));
        float of_places[PLACES];
        for (int place = 0; place < PLACES; place++)
            of_places[place] =
                cd_get(w->call->out_gradient, w->first + roi, pixel_of_place(w, pixel, place), 0);
        f32v of_logits = {0};
        for (int lane = 0; lane < CD_LANES; lane++)
            of_logits[lane] = of_places[lane % PLACES];
        for (ptrdiff_t c = 0; c < step; c += CD_LANES) {
            f32v value = load_elements(hidden + c, step - c);
            f32v gradient = only_where(value > splat(0), of_logits * weights[c / CD_LANES]);
            weight_gradients[c / CD_LANES] += of_logits * value;
            bias_gradients[c / CD_LANES] += gradient;
            store_elements(hidden + c, step - c, gradient);
        }
    }
}

static void add_small_gradients(const work *w, int roi)
{
    const cd_call *call = w->call;
    float *const *gradients = call->parameter_gradients;
    ptrdiff_t label = label_of(w, roi);
    size_t row = (size_t)roi * w->row_floats;
    add_over_places(w, w->weight_gradients + row, gradients[CD_LOGITS_WEIGHT] + label * call->in[1].channels);
    add_over_places(w, w->bias_gradients + row, gradients[CD_UPSAMPLE_BIAS]);
    float sum = 0;
    for (int pixel = 0; pixel < (int)cd_tensor_pixels(call->out); pixel++)
        sum += cd_get(call->out_gradient, w->first + roi, pixel, 0);
    gradients[CD_LOGITS_BIAS][label] += sum;
}

/* ---- The passes ---- */

static void make_hidden(const cd_device *device, work *w)
{
    w->hidden.batch = CP_MIN(w->call->in[1].batch - w->first, ROIS_AT_ONCE);
    repeat_for_places(w, w->call->parameters[CD_UPSAMPLE_BIAS], w->shift);
    cd_conv_pass pass = to_hidden(w);
    TWIN(cd_direct_conv).convolve(device, &pass, w->rest);
}

static void forward(cd_device *device, const cd_call *call)
{
    work w;
    for (carve(&w, call, device->scratch); w.first < call->in[1].batch; w.first += ROIS_AT_ONCE) {
        make_hidden(device, &w);
        PARALLEL_FOR(device)
        for (int roi = 0; roi < w.hidden.batch; roi++)
            make_logits(&w, roi);
    }
}

static void backward(cd_device *device, const cd_call *call)
{
    work w;
    for (carve(&w, call, device->scratch); w.first < call->in[1].batch; w.first += ROIS_AT_ONCE) {
        make_hidden(device, &w);
        PARALLEL_FOR(device)
        for (int roi = 0; roi < w.hidden.batch; roi++)
            take_back_logits(&w, roi);
        cd_conv_pass pass = from_hidden(&w);
        TWIN(cd_direct_conv).convolve(device, &pass, w.rest);
        if (call->node->frozen)
            continue;
        cd_call filters = call_from_hidden(&w);
        TWIN(cd_direct_conv).add_filter_gradient(device, &filters, w.rest);
        for (int roi = 0; roi < w.hidden.batch; roi++)
            add_small_gradients(&w, roi);
    }
}

const cd_kernel TWIN(cd_cpu_mask_logits) = {
    .operation = "mask_logits", .forward = forward, .backward = backward, .scratch_bytes = scratch_bytes};
