/* Convolutions through cuDNN, with algorithms that fit the planned workspace. Depthwise ones are our own
 * kernels: they are bound by memory, and cuDNN's support for them varies with the precision and version. */
#include <stdlib.h>

#include "base/memory.h"
#include "device.h"

typedef enum { FORWARD, BY_DATA, BY_FILTERS, PASSES } pass;

enum { MOST_OFFERS = 24 };

struct cd_convolution {
    cudnnTensorDescriptor_t in, out;
    cudnnFilterDescriptor_t filters;
    cudnnConvolutionDescriptor_t settings;
    bool chosen[PASSES];
    int algorithms[PASSES];
};

typedef struct {
    int algorithm;
    bool works, repeats;
} offer;

cd_convolution *cd_cuda_convolutions_create(const cd_device *device)
{
    return cp_alloc(device->capacity.graph->node_count, sizeof(cd_convolution));
}

void cd_cuda_convolutions_free(cd_device *device, cd_convolution *convolutions)
{
    const char *call = "freeing a cuDNN descriptor";
    for (cd_convolution *c = convolutions; c && c < convolutions + device->capacity.graph->node_count; c++) {
        if (c->in)
            cd_cudnn_ok(device, cudnnDestroyTensorDescriptor(c->in), call);
        if (c->out)
            cd_cudnn_ok(device, cudnnDestroyTensorDescriptor(c->out), call);
        if (c->filters)
            cd_cudnn_ok(device, cudnnDestroyFilterDescriptor(c->filters), call);
        if (c->settings)
            cd_cudnn_ok(device, cudnnDestroyConvolutionDescriptor(c->settings), call);
    }
    free(convolutions);
}

static cd_tensor filters_of(const cd_device *device, const cd_call *call)
{
    cd_tensor filters = cd_gpu_filters(&device->capacity, call->node);
    filters.data = (float *)(device->layout.filters + device->filter_offsets[call->node_number]);
    return filters;
}

static cudnnDataType_t type_of(cd_tensor tensor)
{
    static const cudnnDataType_t types[] = {CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16, CUDNN_DATA_HALF};
    return types[tensor.precision];
}

static bool describe_tensor(cd_device *device, cudnnTensorDescriptor_t *descriptor, cd_tensor tensor)
{
    return CD_CUDNN(device, cudnnCreateTensorDescriptor, descriptor) &&
           CD_CUDNN(device, cudnnSetTensor4dDescriptor, *descriptor, CUDNN_TENSOR_NHWC, type_of(tensor),
                    tensor.batch, cd_blocks(tensor.channels) * CD_BLOCK, tensor.height, tensor.width);
}

/* float32 means float32: cuDNN's default would round its operands to TF32 on newer GPUs. */
static bool describe(cd_device *device, cd_convolution *c, const cd_call *call)
{
    cd_tensor filters = filters_of(device, call);
    int kernel = call->node->kernel, stride = call->node->stride;
    return describe_tensor(device, &c->in, call->in[0]) && describe_tensor(device, &c->out, call->out) &&
           CD_CUDNN(device, cudnnCreateFilterDescriptor, &c->filters) &&
           CD_CUDNN(device, cudnnSetFilter4dDescriptor, c->filters, type_of(filters), CUDNN_TENSOR_NHWC,
                    filters.batch, cd_blocks(filters.channels) * CD_BLOCK, kernel, kernel) &&
           CD_CUDNN(device, cudnnCreateConvolutionDescriptor, &c->settings) &&
           CD_CUDNN(device, cudnnSetConvolution2dDescriptor, c->settings, kernel / 2, kernel / 2, stride,
                    stride, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT) &&
           CD_CUDNN(device, cudnnSetConvolutionMathType, c->settings,
                    filters.precision == CD_FLOAT32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH);
}

/* cuDNN's guesses, fastest first. Timing them instead would make runs differ. */
static int list_offers(cd_device *device, const cd_convolution *c, pass which, offer *offers)
{
    cudnnConvolutionFwdAlgoPerf_t forward[MOST_OFFERS];
    cudnnConvolutionBwdDataAlgoPerf_t by_data[MOST_OFFERS];
    cudnnConvolutionBwdFilterAlgoPerf_t by_filters[MOST_OFFERS];
    int count = 0;
    if (!(which == FORWARD ? CD_CUDNN(device, cudnnGetConvolutionForwardAlgorithm_v7, device->cudnn, c->in,
                                      c->filters, c->settings, c->out, MOST_OFFERS, &count, forward)
          : which == BY_DATA
              ? CD_CUDNN(device, cudnnGetConvolutionBackwardDataAlgorithm_v7, device->cudnn, c->filters,
                         c->out, c->settings, c->in, MOST_OFFERS, &count, by_data)
              : CD_CUDNN(device, cudnnGetConvolutionBackwardFilterAlgorithm_v7, device->cudnn, c->in, c->out,
                         c->settings, c->filters, MOST_OFFERS, &count, by_filters)))
        return 0;
#define OFFER(guess)                                               \
    (offer)                                                        \
    {                                                              \
        (int)(guess).algo, (guess).status == CUDNN_STATUS_SUCCESS, \
            (guess).determinism == CUDNN_DETERMINISTIC             \
    }
    for (int i = 0; i < count; i++)
        offers[i] = which == FORWARD   ? OFFER(forward[i])
                    : which == BY_DATA ? OFFER(by_data[i])
                                       : OFFER(by_filters[i]);
    return count;
}

/* An offer's own figure may be for another kind of arithmetic than ours, so ask again. */
static bool fits(const cd_device *device, const cd_convolution *c, pass which, int algorithm)
{
    size_t bytes = 0;
    cudnnStatus_t result =
        which == FORWARD
            ? cudnnGetConvolutionForwardWorkspaceSize(device->cudnn, c->in, c->filters, c->settings, c->out,
                                                      (cudnnConvolutionFwdAlgo_t)algorithm, &bytes)
        : which == BY_DATA
            ? cudnnGetConvolutionBackwardDataWorkspaceSize(device->cudnn, c->filters, c->out, c->settings,
                                                           c->in, (cudnnConvolutionBwdDataAlgo_t)algorithm,
                                                           &bytes)
            : cudnnGetConvolutionBackwardFilterWorkspaceSize(
                  device->cudnn, c->in, c->out, c->settings, c->filters,
                  (cudnnConvolutionBwdFilterAlgo_t)algorithm, &bytes);
    return result == CUDNN_STATUS_SUCCESS && bytes <= device->layout.scratch_bytes;
}

static cudnnStatus_t issue(const cd_device *device, const cd_convolution *c, pass which, int algorithm,
                           const cd_call *call)
{
    const float one = 1, zero = 0;
    const cd_gpu_layout *layout = &device->layout;
    const float *filters = filters_of(device, call).data;
    if (which == FORWARD)
        return cudnnConvolutionForward(device->cudnn, &one, c->in, call->in[0].data, c->filters, filters,
                                       c->settings, (cudnnConvolutionFwdAlgo_t)algorithm, layout->scratch,
                                       layout->scratch_bytes, &zero, c->out, call->out.data);
    if (which == BY_DATA)
        return cudnnConvolutionBackwardData(device->cudnn, &one, c->filters, filters, c->out,
                                            call->out_gradient.data, c->settings,
                                            (cudnnConvolutionBwdDataAlgo_t)algorithm, layout->scratch,
                                            layout->scratch_bytes, &zero, c->in, call->in_gradient[0].data);
    return cudnnConvolutionBackwardFilter(device->cudnn, &one, c->in, call->in[0].data, c->out,
                                          call->out_gradient.data, c->settings,
                                          (cudnnConvolutionBwdFilterAlgo_t)algorithm, layout->scratch,
                                          layout->scratch_bytes, &zero, c->filters, layout->filter_gradient);
}

/* cuDNN 9 numbers its reasons for that from the status itself on. */
static bool is_unsupported(cudnnStatus_t result)
{
    return result == CUDNN_STATUS_NOT_SUPPORTED ||
           (CUDNN_STATUS_NOT_SUPPORTED >= 1000 && result / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000);
}

static const char *const pass_names[PASSES] = {"cudnnConvolutionForward", "cudnnConvolutionBackwardData",
                                               "cudnnConvolutionBackwardFilter"};

/* Takes the first that fits and runs: of the offers whose sums repeat exactly, then of the others, and last
 * of algorithms 1 and 0, which are the most general in every pass. */
static void choose_and_issue(cd_device *device, cd_convolution *c, pass which, const cd_call *call)
{
    offer offers[MOST_OFFERS];
    int count = list_offers(device, c, which, offers);
    for (int i = 0; i < 2 * count + 2 && cd_issuing(device); i++) {
        offer next = i < 2 * count ? offers[i % count] : (offer){2 * count + 1 - i, true, false};
        if (!next.works || next.repeats != (i < count) || !fits(device, c, which, next.algorithm))
            continue;
        cudnnStatus_t result = issue(device, c, which, next.algorithm, call);
        if (is_unsupported(result))
            continue;
        c->chosen[which] = cd_cudnn_ok(device, result, pass_names[which]);
        c->algorithms[which] = next.algorithm;
        return;
    }
    cd_cuda_fail(device, CP_ERROR_MEMORY,
                 "cuDNN %zu has no algorithm within %s for a %dx%d convolution of %d channels at %dx%d; try "
                 "another --precision, or a newer cuDNN",
                 cudnnGetVersion(), cp_format_size(device->layout.scratch_bytes).text, call->node->kernel,
                 call->node->kernel, call->in[0].channels, call->in[0].width, call->in[0].height);
}

static void run_pass(cd_device *device, pass which, const cd_call *call)
{
    if (!cd_issuing(device))
        return;
    cd_convolution *c = &device->bound->convolutions[call->node_number];
    if (c->chosen[which])
        cd_cudnn_ok(device, issue(device, c, which, c->algorithms[which], call), pass_names[which]);
    else if (c->in || describe(device, c, call))
        choose_and_issue(device, c, which, call);
}

void cd_cuda_conv_forward(cd_device *device, const cd_call *call)
{
    cd_tensor filters = filters_of(device, call);
    cd_cuda_pack_filters(device, call, filters);
    if (call->node->depthwise)
        cd_cuda_depthwise_forward(device, call, filters);
    else
        run_pass(device, FORWARD, call);
    if (call->bias)
        cd_cuda_bias_forward(device, call);
}

/* The filters are still packed from the forward pass. */
void cd_cuda_conv_backward(cd_device *device, const cd_call *call)
{
    cd_tensor filters = filters_of(device, call), gradient = filters;
    gradient.data = device->layout.filter_gradient;
    if (call->bias)
        cd_cuda_bias_backward(device, call);
    if (call->node->depthwise) {
        cd_cuda_depthwise_backward(device, call, filters);
        return;
    }
    run_pass(device, BY_FILTERS, call);
    cd_cuda_add_filter_gradient(device, call, gradient);
    if (call->in_gradient[0].data)
        run_pass(device, BY_DATA, call);
}
