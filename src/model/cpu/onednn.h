/* Float convolutions on blocks of eight channels, through oneDNN 2 or 3. */
#ifndef CD_MODEL_CPU_ONEDNN_H
#define CD_MODEL_CPU_ONEDNN_H

#include <stdbool.h>

#include "base/error.h"

typedef struct cd_onednn cd_onednn;

/* Free it whatever happens. */
cp_status cd_onednn_start(cd_onednn **onednn, cp_error *error);
void cd_onednn_free(cd_onednn *onednn);

/* The data pass gives the gradient of the input. */
typedef enum { CD_PASS_FORWARD, CD_PASS_DATA, CD_PASSES } cd_pass;

/* Channels are padded, and the sides are the input's. Filters are OIhw8i8o, but OIhw8o8i for the data pass
 * and Goihw8g if depthwise. */
typedef struct {
    int batch, inputs, outputs, height, width, kernel, stride;
    int depthwise, biased;
    int threads;
} cd_conv_shape;

/* In the data pass, the input and the output are their gradients. */
enum { CD_DNNL_INPUT, CD_DNNL_FILTERS, CD_DNNL_OUTPUT, CD_DNNL_BIAS, CD_DNNL_SCRATCH, CD_DNNL_OPERANDS };

/* One pass of one convolution. Start from zeros. */
typedef struct {
    cd_conv_shape shape; /* that it was made for */
    struct dnnl_primitive *primitive;
    struct dnnl_memory *memories[CD_DNNL_OPERANDS];
} cd_primitive;

/* Makes the primitive again, from oneDNN's own bounded cache, unless it is for this shape already. */
cp_status cd_primitive_prepare(cd_primitive *primitive, const cd_onednn *onednn, const cd_conv_shape *shape,
                               cd_pass pass, size_t scratch_bytes, cp_error *error);
cp_status cd_primitive_run(const cd_primitive *primitive, const cd_onednn *onednn, cd_pass pass,
                           void *const operands[CD_DNNL_OPERANDS], cp_error *error);
void cd_primitive_free(cd_primitive *primitive);

#endif
