#ifndef CD_MODEL_GRAPH_TENSOR_H
#define CD_MODEL_GRAPH_TENSOR_H

#include "base/numbers.h"

/* Every back end pads channels with zeros to a multiple of this. Their order in memory is its own affair. */
enum { CD_BLOCK = 8 };

/* Of a batch of images. */
typedef struct {
    int batch, height, width;
} cd_shape;

typedef enum { CD_FLOAT32, CD_BFLOAT16, CD_FLOAT16, CD_PRECISIONS } cd_precision;

typedef struct {
    float *data; /* NULL if it is not wanted; in half precision, two elements to a float */
    int batch, channels, height, width;
    cd_precision precision;
} cd_tensor;

CP_ANYWHERE int cd_blocks(int channels)
{
    return cp_divide_up(channels, CD_BLOCK);
}

CP_ANYWHERE size_t cd_tensor_pixels(cd_tensor tensor)
{
    return (size_t)tensor.height * (size_t)tensor.width;
}

static inline size_t cd_tensor_elements(cd_tensor tensor)
{
    return cp_size_mul(cd_tensor_pixels(tensor),
                       (size_t)tensor.batch * (size_t)cd_blocks(tensor.channels) * CD_BLOCK);
}

static inline size_t cd_tensor_bytes(cd_tensor tensor)
{
    return cp_size_mul(cd_tensor_elements(tensor), tensor.precision == CD_FLOAT32 ? 4 : 2);
}

#endif
