/* What convolutions need besides cuDNN. `filters` are as cd_gpu_filters describes them. */
#ifndef CD_CUDA_OPS_CONV_FILTERS_H
#define CD_CUDA_OPS_CONV_FILTERS_H

#include "device.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "model/ops/conv.h"

/* filters.cu */
void cd_cuda_pack_filters(cd_device *device, const cd_call *call, cd_tensor filters);
void cd_cuda_add_filter_gradient(cd_device *device, const cd_call *call, cd_tensor gradient);
void cd_cuda_bias_forward(cd_device *device, const cd_call *call);
void cd_cuda_bias_backward(cd_device *device, const cd_call *call);

/* For this side alone, at a stride of 1. */
enum { CD_DEPTHWISE_SIDE = 5 };
void cd_cuda_depthwise_forward(cd_device *device, const cd_call *call, cd_tensor filters);
void cd_cuda_depthwise_backward(cd_device *device, const cd_call *call, cd_tensor filters);

#ifdef __cplusplus
}
#endif

#endif
