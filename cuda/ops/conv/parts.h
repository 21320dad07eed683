/* What convolutions need besides cuDNN. */
#ifndef CD_CUDA_OPS_CONV_PARTS_H
#define CD_CUDA_OPS_CONV_PARTS_H

#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "model/ops/conv.h"

/* The packed filters. cuDNN writes their gradient over them, once the input's is done. */
static inline cd_tensor cd_cuda_filters(const cd_device *device, const cd_call *call)
{
    cd_tensor filters = cd_gpu_filters(call);
    filters.data = (float *)device->own[call->node_number];
    return filters;
}

/* cuDNN's part of the scratch, which comes first. The rest is for the gradient before a ReLU. */
static inline size_t cd_cuda_workspace_bytes(const cd_device *device, const cd_call *call)
{
    return device->layout.scratch_bytes - cd_gpu_relu_gradient_bytes(call);
}

/* filters.cu. Within a step, adding a gradient is put off until cd_cuda_unpack_gradients. */
void cd_cuda_pack_filters(cd_device *device, const cd_call *call);
void cd_cuda_add_filter_gradient(cd_device *device, const cd_call *call);

/* epilogue.cu. The backward pass returns the gradient of the bare convolution's output. */
void cd_cuda_epilogue_forward(cd_device *device, const cd_call *call);
cd_tensor cd_cuda_epilogue_backward(cd_device *device, const cd_call *call);

/* depthwise.cu, for 3x3 and 5x5 at a stride of 1. */
void cd_cuda_depthwise_forward(cd_device *device, const cd_call *call);
void cd_cuda_depthwise_backward(cd_device *device, const cd_call *call);

#ifdef __cplusplus
}
#endif

#endif
