/* The calls in which oneDNN 2 and 3 differ, for float convolutions on blocks of eight channels. */
#ifndef CD_MODEL_CPU_ONEDNN_H
#define CD_MODEL_CPU_ONEDNN_H

#include <dnnl.h>
#include <stdbool.h>

typedef enum { CD_PASS_FORWARD, CD_PASS_DATA, CD_PASSES } cd_pass;

/* Channels are padded. Filters are OIhw8i8o, but OIhw8o8i for the data pass and Goihw8g if depthwise. */
typedef struct {
    int batch, inputs, outputs, height, width, kernel, stride;
    bool depthwise, biased;
} cd_conv_shape;

/* The data pass takes the forward one as `hint`. Scratch memory is the caller's to give. */
dnnl_status_t cd_describe_convolution(dnnl_engine_t engine, const cd_conv_shape *shape, cd_pass pass,
                                      const_dnnl_primitive_desc_t hint, dnnl_primitive_desc_t *description);

#endif
