/* A value of the graph at one batch shape, in a device's memory. */
#ifndef CD_MODEL_GRAPH_TENSOR_H
#define CD_MODEL_GRAPH_TENSOR_H

#include "base/numbers.h"

/* A feature map is [batch, height, width, channels]. Zeros pad its channels to a multiple of this. */
enum { CD_BLOCK = 8 };

/* Of a batch of images. */
typedef struct {
    int batch, height, width;
} cd_shape;

typedef enum { CD_FLOAT32, CD_BFLOAT16, CD_FLOAT16, CD_PRECISIONS } cd_precision;

/* A list has its capacity as its height, and no other size. */
typedef struct {
    float *data; /* NULL if it is not wanted; in half precision, two elements to a float */
    int batch, channels, height, width;
    cd_precision precision;
} cd_tensor;

CP_ANYWHERE int cd_blocks(int channels)
{
    return cp_divide_up(channels, CD_BLOCK);
}

CP_ANYWHERE int cd_padded_channels(int channels)
{
    return cd_blocks(channels) * CD_BLOCK;
}

CP_ANYWHERE size_t cd_tensor_pixels(cd_tensor tensor)
{
    return (size_t)tensor.height * (size_t)tensor.width;
}

static inline size_t cd_tensor_elements(cd_tensor tensor)
{
    size_t planes = (size_t)tensor.batch * (size_t)cd_padded_channels(tensor.channels);
    return cp_size_mul(cd_tensor_pixels(tensor), planes);
}

static inline size_t cd_tensor_bytes(cd_tensor tensor)
{
    return cp_size_mul(cd_tensor_elements(tensor), tensor.precision == CD_FLOAT32 ? 4 : 2);
}

/* A list is its count, and then its items. */
enum { CD_LIST_HEADER_FLOATS = 4 };

CP_ANYWHERE int *cd_list_count(cd_tensor list)
{
    return (int *)list.data;
}

CP_ANYWHERE void *cd_list_items(cd_tensor list)
{
    return list.data + CD_LIST_HEADER_FLOATS;
}

#endif
