/* Random convolutions on every twin, against their definition in double precision. */
#include "../unit/support.h"
#include "cpu_twins.h"
#include "model/ops/operations.h"
#include "model/parts/layers.h"

enum { TRIALS = 40 };

typedef struct {
    cd_graph graph;
    cd_capacity capacity;
    const cd_backend *backend;
    cd_device *device;
    cd_call conv, norm;
    cp_random random;
    void *owned[16];
    int owned_count;
} trial;

/* Exactly as large as asked, so that AddressSanitizer sees any overrun. */
static float *own(trial *t, size_t bytes)
{
    return t->owned[t->owned_count++] = must_alloc(bytes, 1);
}

static float *random_parameter(trial *t, const cd_node *node, int number, double mean, double spread)
{
    const cd_parameter *parameter = &t->graph.parameters[node->parameters[number]];
    float *values = own(t, cp_size_align(parameter->count, CD_BLOCK) * sizeof(float));
    for (size_t i = 0; i < parameter->count; i++)
        values[i] = (float)(mean + spread * (cp_random_int(&t->random, -1000, 1000) / 1000.0));
    return values;
}

/* An output starts as NaN, padding included, so that whatever is left unwritten shows. */
static float *new_map(trial *t, cd_tensor map, bool is_output)
{
    map.data = own(t, cd_tensor_bytes(map));
    memset(map.data, is_output ? 0xff : 0, cd_tensor_bytes(map));
    for (int pixel = 0; !is_output && pixel < map.batch * map.height * map.width; pixel++)
        for (int c = 0; c < map.channels; c++)
            cd_set(map, 0, pixel, c, (float)cp_random_normal(&t->random));
    return map.data;
}

static int one_of(trial *t, const int *choices, size_t count)
{
    return choices[cp_random_int(&t->random, 0, (int)count - 1)];
}

/* A third are 3x3 on maps that are large enough for Winograd's method. Some maps are a row or two high. */
static cd_conv_settings draw_conv(trial *t, int number, int *inputs, cd_shape *shape)
{
    static const int channels[] = {1, 3, 8, 12, 17, 24, 40, 64, 100}, kernels[] = {1, 1, 3, 3, 5, 7};
    bool winograd = number % 3 == 0;
    cd_conv_settings conv = {.channels = one_of(t, channels, CP_COUNT(channels)),
                             .kernel = winograd ? 3 : one_of(t, kernels, CP_COUNT(kernels)),
                             .depthwise = !winograd && number % 5 == 0,
                             .biased = number % 2};
    conv.stride = winograd || conv.depthwise ? 1 : cp_random_int(&t->random, 1, 3);
    *inputs = conv.depthwise ? conv.channels : one_of(t, channels, CP_COUNT(channels) - 2);
    shape->batch = cp_random_int(&t->random, 1, 3);
    shape->height = cp_random_int(&t->random, 1, number % 4 ? 13 : 2);
    shape->width = cp_random_int(&t->random, 1, 14) + (winograd ? 256 / (shape->batch * shape->height) : 0);
    return conv;
}

static void open_trial(trial *t, int number, const cd_backend *backend, cd_precision precision)
{
    *t = (trial){.graph = CD_EMPTY_GRAPH, .backend = backend, .random = {(uint64_t)number}};
    int inputs;
    cd_shape shape;
    cd_conv_settings conv = draw_conv(t, number, &inputs, &shape);
    cd_builder builder = {.graph = &t->graph};
    int image = cd_graph_add_value(&t->graph, cd_feature_map(inputs, 1));
    int residual = cd_graph_add_value(&t->graph, cd_feature_map(conv.channels, conv.stride));
    cd_norm_settings norm = {
        .activation = (cd_activation)(number / 3 % 3), .residual_first = number / 2 % 2, .updates = 1};
    int convolved = cd_conv(&builder, cd_name_of("conv"), image, conv, NULL);
    cd_batch_norm(&builder, cd_name_of("norm"), convolved, residual, norm);
    assert_ok(cd_graph_finish(&t->graph, &error));

    t->capacity = (cd_capacity){.graph = &t->graph,
                                .training = shape,
                                .threads = test_threads() > 1 ? 1 + number % 4 : 1,
                                .precision = precision};
    void *block;
    assert_ok(backend->open(backend, &t->capacity, backend->workspace_bytes(backend, &t->capacity),
                            &t->device, &block, &error));
    t->conv = cd_shaped_call(&t->capacity, 0, shape, true);
    t->norm = cd_shaped_call(&t->capacity, 1, shape, true);
}

static void make_operands(trial *t)
{
    cd_call *conv = &t->conv;
    conv->in[0].data = new_map(t, conv->in[0], false);
    conv->out_gradient.data = new_map(t, conv->out, false);
    conv->out.data = new_map(t, conv->out, true);
    conv->in_gradient[0].data = new_map(t, conv->in[0], true);
    for (int i = 0; i < conv->node->parameter_count; i++) {
        conv->parameters[i] = random_parameter(t, conv->node, i, 0, 1);
        conv->parameter_gradients[i] = random_parameter(t, conv->node, i, 1, 0); /* it must be added to */
    }
    t->norm.in[1].data = new_map(t, conv->out, false);
    for (int i = 0; i < t->norm.node->parameter_count; i++)
        t->norm.parameters[i] = random_parameter(t, t->norm.node, i, i == CD_NORM_VARIANCE ? 2 : 0, 1);
}

static void close_trial(trial *t)
{
    while (t->owned_count)
        free(t->owned[--t->owned_count]);
    t->backend->close(t->device);
    cd_graph_free(&t->graph);
}

/* Maps are laid out as the tensors are. */
typedef struct {
    double *out, *in_gradient, *weight_gradient, *bias_gradient;
} expected;

static void add_tap(const cd_call *call, int in_pixel, int out_pixel, int tap, const expected *e)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    int inputs = conv->depthwise ? 1 : call->in[0].channels;
    for (int o = 0; o < conv->channels; o++) {
        double gradient = cd_get(call->out_gradient, 0, out_pixel, o);
        for (int k = 0; k < inputs; k++) {
            int i = conv->depthwise ? o : k;
            int weight = (o * inputs + k) * conv->kernel * conv->kernel + tap;
            double input = cd_get(call->in[0], 0, in_pixel, i);
            e->out[cd_element_index(call->out, 0, out_pixel, o)] +=
                input * call->parameters[CD_CONV_WEIGHT][weight];
            e->in_gradient[cd_element_index(call->in[0], 0, in_pixel, i)] +=
                gradient * call->parameters[CD_CONV_WEIGHT][weight];
            e->weight_gradient[weight] += gradient * input;
        }
    }
}

static void convolve_plainly(const cd_call *call, const expected *e)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    cd_tensor in = call->in[0];
    cd_tensor out = call->out;
    for (int pixel = 0; pixel < out.batch * out.height * out.width; pixel++) {
        int image = pixel / out.width / out.height;
        for (int tap = 0; tap < conv->kernel * conv->kernel; tap++) {
            int y = pixel / out.width % out.height * conv->stride + tap / conv->kernel - conv->kernel / 2;
            int x = pixel % out.width * conv->stride + tap % conv->kernel - conv->kernel / 2;
            if (y >= 0 && y < in.height && x >= 0 && x < in.width)
                add_tap(call, (image * in.height + y) * in.width + x, pixel, tap, e);
        }
        for (int o = 0; conv->biased && o < conv->channels; o++) {
            e->out[cd_element_index(out, 0, pixel, o)] += call->parameters[CD_CONV_BIAS][o];
            e->bias_gradient[o] += cd_get(call->out_gradient, 0, pixel, o);
        }
    }
}

static void normalize_plainly(const cd_call *norm, double *values)
{
    const cd_norm_settings *settings = cd_norm_of(norm);
    float *const *p = norm->parameters;
    for (int pixel = 0; pixel < norm->out.batch * norm->out.height * norm->out.width; pixel++) {
        for (int c = 0; c < norm->out.channels; c++) {
            double *value = &values[cd_element_index(norm->out, 0, pixel, c)];
            double residual = cd_get(norm->in[1], 0, pixel, c);
            double z =
                (*value - p[CD_NORM_MEAN][c]) / sqrt(p[CD_NORM_VARIANCE][c] + 1e-5) * p[CD_NORM_WEIGHT][c];
            z += p[CD_NORM_BIAS][c] + (settings->residual_first ? residual : 0);
            z = settings->activation == CD_SILU   ? z / (1 + exp(-z))
                : settings->activation == CD_RELU ? fmax(z, 0)
                                                  : z;
            *value = z + (settings->residual_first ? 0 : residual);
        }
    }
}

/* Relative to the largest value. `got` is compared less `offset`. */
static void assert_near(const double *wanted, cd_tensor got, size_t count, double offset, double tolerance,
                        const char *what)
{
    double largest = 1;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(wanted[i]));
    for (size_t i = 0; i < count; i++) {
        double value = cd_get(got, 0, 0, (int)i) - offset;
        if (!(fabs(value - wanted[i]) <= tolerance * largest))
            fail_msg("%s: number %zu is %g, and should be %g", what, i, value, wanted[i]);
    }
}

static void check_trial(int number, const cd_backend *backend, cd_precision precision, double tolerance)
{
    trial t;
    open_trial(&t, number, backend, precision);
    make_operands(&t);
    const cd_call *call = &t.conv;
    size_t inputs = cd_tensor_elements(call->in[0]);
    size_t outputs = cd_tensor_elements(call->out);
    size_t weights = t.graph.parameters[0].count;
    double *all = must_alloc(outputs + inputs + weights + (size_t)call->out.channels, sizeof *all);
    expected e = {all, all + outputs, all + outputs + inputs, all + outputs + inputs + weights};
    convolve_plainly(call, &e);

    const cd_kernel *kernel = cd_find_kernel(backend->kernels, &cd_conv_op);
    kernel->forward(t.device, call);
    kernel->backward(t.device, call);
    assert_near(e.out, call->out, outputs, 0, tolerance, "the output");
    assert_near(e.in_gradient, call->in_gradient[0], inputs, 0, tolerance, "the input's gradient");
    for (int i = 0; i < call->node->parameter_count; i++)
        assert_near(i ? e.bias_gradient : e.weight_gradient,
                    (cd_tensor){.data = call->parameter_gradients[i]}, t.graph.parameters[i].count, 1, 1e-5,
                    "a parameter's gradient");

    normalize_plainly(&t.norm, e.out);
    kernel->forward_fused(t.device, call, &t.norm);
    assert_near(e.out, call->out, outputs, 0, 2 * tolerance, "the output of the folded norm");
    free(all);
    close_trial(&t);
}

static void every_twin_follows_the_definition(void **state)
{
    (void)state;
    unsigned twins[3];
    int count = list_twins(twins);
    for (int twin = 0; twin < count; twin++)
        for (int number = 0; number < TRIALS; number++)
            check_trial(number, cd_cpu_backend(twins[twin]), CD_FLOAT32, 1e-5);
}

/* The filters and the outputs are each rounded to eight bits. The filters' gradient rounds nothing. */
static void bfloat16_follows_it_within_its_roundings(void **state)
{
    (void)state;
    const cd_backend *backend = cd_cpu_backend_for(cp_cpu_features(), CD_BFLOAT16);
    skip_unless(backend, "this processor has no bfloat16");
    for (int number = 0; number < TRIALS; number++)
        check_trial(number, backend, CD_BFLOAT16, 2 * 0x1p-8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_twin_follows_the_definition),
        cmocka_unit_test(bfloat16_follows_it_within_its_roundings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
