#include "model/cpu/onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define DNNL_TRY(call)                 \
    do {                               \
        dnnl_status_t tried_ = (call); \
        if (tried_ != dnnl_success)    \
            return tried_;             \
    } while (0)

struct cd_onednn {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
};

/* ---- Descriptions, in whose calls oneDNN 2 and 3 differ ---- */

enum { INPUT, FILTERS, BIAS, OUTPUT, LAYOUTS };

typedef struct {
    dnnl_memory_desc_t layouts[LAYOUTS];
    dnnl_dims_t strides, padding;
    dnnl_primitive_attr_t attributes;
} request;

#if DNNL_VERSION_MAJOR >= 3

#define make_layout dnnl_memory_desc_create_with_tag
typedef const_dnnl_memory_desc_t layout_handle;

static void free_layouts(request *r)
{
    for (int i = 0; i < LAYOUTS; i++)
        dnnl_memory_desc_destroy(r->layouts[i]);
}

static dnnl_status_t create(dnnl_engine_t engine, const request *r, bool biased, cd_pass pass,
                            const_dnnl_primitive_desc_t hint, dnnl_primitive_desc_t *description)
{
    const dnnl_memory_desc_t *l = r->layouts;
    const dnnl_dims_t undilated = {0, 0};
    const_dnnl_memory_desc_t bias = biased ? l[BIAS] : NULL;
    if (pass == CD_PASS_FORWARD)
        return dnnl_convolution_forward_primitive_desc_create(
            description, engine, dnnl_forward_training, dnnl_convolution_direct, l[INPUT], l[FILTERS], bias,
            l[OUTPUT], r->strides, undilated, r->padding, r->padding, r->attributes);
    return dnnl_convolution_backward_data_primitive_desc_create(
        description, engine, dnnl_convolution_direct, l[INPUT], l[FILTERS], l[OUTPUT], r->strides, undilated,
        r->padding, r->padding, hint, r->attributes);
}

#else

#define make_layout dnnl_memory_desc_init_by_tag
typedef const dnnl_memory_desc_t *layout_handle;

static void free_layouts(request *r)
{
    (void)r;
}

static dnnl_status_t create(dnnl_engine_t engine, const request *r, bool biased, cd_pass pass,
                            const_dnnl_primitive_desc_t hint, dnnl_primitive_desc_t *description)
{
    const dnnl_memory_desc_t *l = r->layouts, *bias = biased ? &l[BIAS] : NULL;
    dnnl_convolution_desc_t operation;
    if (pass == CD_PASS_FORWARD)
        DNNL_TRY(dnnl_convolution_forward_desc_init(&operation, dnnl_forward_training,
                                                    dnnl_convolution_direct, &l[INPUT], &l[FILTERS], bias,
                                                    &l[OUTPUT], r->strides, r->padding, r->padding));
    else
        DNNL_TRY(dnnl_convolution_backward_data_desc_init(&operation, dnnl_convolution_direct, &l[INPUT],
                                                          &l[FILTERS], &l[OUTPUT], r->strides, r->padding,
                                                          r->padding));
    return dnnl_primitive_desc_create(description, &operation, r->attributes, engine, hint);
}

#endif

static dnnl_status_t prepare(request *r, const cd_conv_shape *s, cd_pass pass)
{
    DNNL_TRY(make_layout(&r->layouts[INPUT], 4, (dnnl_dims_t){s->batch, s->inputs, s->height, s->width},
                         dnnl_f32, dnnl_nChw8c));
    DNNL_TRY(make_layout(&r->layouts[OUTPUT], 4,
                         (dnnl_dims_t){s->batch, s->outputs, cp_divide_up(s->height, s->stride),
                                       cp_divide_up(s->width, s->stride)},
                         dnnl_f32, dnnl_nChw8c));
    DNNL_TRY(make_layout(&r->layouts[BIAS], 1, (dnnl_dims_t){s->outputs}, dnnl_f32, dnnl_x));
    if (s->depthwise)
        DNNL_TRY(make_layout(&r->layouts[FILTERS], 5, (dnnl_dims_t){s->outputs, 1, 1, s->kernel, s->kernel},
                             dnnl_f32, dnnl_Goihw8g));
    else
        DNNL_TRY(make_layout(&r->layouts[FILTERS], 4,
                             (dnnl_dims_t){s->outputs, s->inputs, s->kernel, s->kernel}, dnnl_f32,
                             pass == CD_PASS_DATA ? dnnl_OIhw8o8i : dnnl_OIhw8i8o));
    DNNL_TRY(dnnl_primitive_attr_create(&r->attributes));
    return dnnl_primitive_attr_set_scratchpad_mode(r->attributes, dnnl_scratchpad_mode_user);
}

/* The data pass takes the forward one as `hint`. */
static dnnl_status_t describe(dnnl_engine_t engine, const cd_conv_shape *shape, cd_pass pass,
                              const_dnnl_primitive_desc_t hint, dnnl_primitive_desc_t *description)
{
    request r = {.strides = {shape->stride, shape->stride},
                 .padding = {shape->kernel / 2, shape->kernel / 2}};
    dnnl_status_t status = prepare(&r, shape, pass);
    if (status == dnnl_success)
        status = create(engine, &r, shape->biased, pass, hint, description);
    dnnl_primitive_attr_destroy(r.attributes);
    free_layouts(&r);
    return status;
}

/* ---- Primitives ---- */

/* Each operand's argument in each pass; 0 for none. */
static const int arguments[CD_PASSES][CD_DNNL_OPERANDS] = {
    [CD_PASS_FORWARD] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS, DNNL_ARG_SCRATCHPAD},
    [CD_PASS_DATA] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST, 0, DNNL_ARG_SCRATCHPAD},
};

static cp_status check(dnnl_status_t status, cp_error *error)
{
    if (status == dnnl_success)
        return CP_OK;
    return cp_fail(error, CP_ERROR_MEMORY, "oneDNN failed at a convolution: %s", dnnl_status2str(status));
}

cp_status cd_onednn_start(cd_onednn **onednn, cp_error *error)
{
    cd_onednn *made = *onednn = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, "the convolutions");
    dnnl_status_t status = dnnl_engine_create(&made->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&made->stream, made->engine, dnnl_stream_default_flags);
    if (status != dnnl_success)
        return cp_fail(error, CP_ERROR_MEMORY, "oneDNN cannot start: %s", dnnl_status2str(status));
    return CP_OK;
}

void cd_onednn_free(cd_onednn *onednn)
{
    if (onednn && onednn->stream)
        dnnl_stream_destroy(onednn->stream);
    if (onednn && onednn->engine)
        dnnl_engine_destroy(onednn->engine);
    free(onednn);
}

void cd_primitive_free(cd_primitive *primitive)
{
    dnnl_primitive_destroy(primitive->primitive);
    for (int i = 0; i < CD_DNNL_OPERANDS; i++)
        dnnl_memory_destroy(primitive->memories[i]);
    *primitive = (cd_primitive){0};
}

static cp_status make_primitive(cd_primitive *primitive, dnnl_engine_t engine, cd_pass pass,
                                const_dnnl_primitive_desc_t description, size_t scratch_bytes,
                                cp_error *error)
{
    CP_TRY(check(dnnl_primitive_create(&primitive->primitive, description), error));
    for (int i = 0; i < CD_DNNL_OPERANDS; i++) {
        if (!arguments[pass][i])
            continue;
        layout_handle layout =
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, arguments[pass][i]);
        size_t bytes = dnnl_memory_desc_get_size(layout);
        if (i == CD_DNNL_SCRATCH && bytes > scratch_bytes)
            return cp_fail(error, CP_ERROR_MEMORY,
                           "oneDNN wants %s of scratch memory, more than was planned; try fewer threads",
                           cp_format_size(bytes).text);
        if (bytes)
            CP_TRY(
                check(dnnl_memory_create(&primitive->memories[i], layout, engine, DNNL_MEMORY_NONE), error));
    }
    return CP_OK;
}

cp_status cd_primitive_prepare(cd_primitive *primitive, const cd_onednn *onednn, const cd_conv_shape *shape,
                               cd_pass pass, size_t scratch_bytes, cp_error *error)
{
    if (memcmp(&primitive->shape, shape, sizeof *shape) == 0)
        return CP_OK;
    cd_primitive_free(primitive);
    dnnl_primitive_desc_t forward = NULL;
    dnnl_primitive_desc_t data = NULL;
    cp_status status = check(describe(onednn->engine, shape, CD_PASS_FORWARD, NULL, &forward), error);
    if (status == CP_OK && pass == CD_PASS_DATA)
        status = check(describe(onednn->engine, shape, CD_PASS_DATA, forward, &data), error);
    if (status == CP_OK)
        status = make_primitive(primitive, onednn->engine, pass, data ? data : forward, scratch_bytes, error);
    if (status == CP_OK)
        primitive->shape = *shape;
    dnnl_primitive_desc_destroy(forward);
    dnnl_primitive_desc_destroy(data);
    return status;
}

cp_status cd_primitive_run(const cd_primitive *primitive, const cd_onednn *onednn, cd_pass pass,
                           void *const operands[CD_DNNL_OPERANDS], cp_error *error)
{
    dnnl_exec_arg_t given[CD_DNNL_OPERANDS];
    int count = 0;
    for (int i = 0; i < CD_DNNL_OPERANDS; i++) {
        if (!primitive->memories[i])
            continue;
        CP_TRY(check(dnnl_memory_set_data_handle(primitive->memories[i], operands[i]), error));
        given[count++] = (dnnl_exec_arg_t){.arg = arguments[pass][i], .memory = primitive->memories[i]};
    }
    CP_TRY(check(dnnl_primitive_execute(primitive->primitive, onednn->stream, count, given), error));
    return check(dnnl_stream_wait(onednn->stream), error);
}
