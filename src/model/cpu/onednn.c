#include "model/cpu/onednn.h"

#define DNNL_TRY(call)                 \
    do {                               \
        dnnl_status_t tried_ = (call); \
        if (tried_ != dnnl_success)    \
            return tried_;             \
    } while (0)

enum { INPUT, FILTERS, BIAS, OUTPUT, LAYOUTS };

typedef struct {
    dnnl_memory_desc_t layouts[LAYOUTS];
    dnnl_dims_t strides, padding;
    dnnl_primitive_attr_t attributes;
} request;

#if DNNL_VERSION_MAJOR >= 3

#define make_layout dnnl_memory_desc_create_with_tag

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
                         (dnnl_dims_t){s->batch, s->outputs, s->height / s->stride, s->width / s->stride},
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

dnnl_status_t cd_describe_convolution(dnnl_engine_t engine, const cd_conv_shape *shape, cd_pass pass,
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
