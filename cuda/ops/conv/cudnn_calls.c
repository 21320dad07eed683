#include "ops/conv/cudnn_calls.h"

/* ---- Descriptors ---- */

static cudnnDataType_t type_of(cd_tensor tensor)
{
    static const cudnnDataType_t types[] = {CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16, CUDNN_DATA_HALF};
    return types[tensor.precision];
}

static bool describe_tensor(cd_device *device, cudnnTensorDescriptor_t *descriptor, cd_tensor tensor)
{
    return CD_CUDNN(device, cudnnCreateTensorDescriptor, descriptor) &&
           CD_CUDNN(device, cudnnSetTensor4dDescriptor, *descriptor, CUDNN_TENSOR_NHWC, type_of(tensor),
                    tensor.batch, cd_padded_channels(tensor.channels), tensor.height, tensor.width);
}

static bool is_strict(const cd_device *device)
{
    return device->capacity.precision == CD_FLOAT32 && !device->capacity.tf32;
}

/* For float32, cuDNN's default allows TF32. */
static cudnnMathType_t usual_math(const cd_device *device)
{
    if (device->capacity.precision != CD_FLOAT32)
        return CUDNN_TENSOR_OP_MATH;
    return is_strict(device) ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

static bool set_math(cd_device *device, cd_descriptors *d, cudnnMathType_t math)
{
    if (math != d->math && CD_CUDNN(device, cudnnSetConvolutionMathType, d->settings, math))
        d->math = math;
    return device->failure.status == CP_OK;
}

bool cd_make_descriptors(cd_device *device, cd_descriptors *d, const cd_call *call)
{
    cd_tensor filters = cd_gpu_filters(call);
    int kernel = cd_conv_of(call)->kernel;
    int stride = cd_conv_of(call)->stride;
    int groups = cd_blocks(call->in[0].channels) / cd_blocks(filters.channels); /* narrow ones are merged */
    d->math = CUDNN_DEFAULT_MATH;
    return describe_tensor(device, &d->in, call->in[0]) && describe_tensor(device, &d->out, call->out) &&
           CD_CUDNN(device, cudnnCreateFilterDescriptor, &d->filters) &&
           CD_CUDNN(device, cudnnSetFilter4dDescriptor, d->filters, type_of(filters), CUDNN_TENSOR_NHWC,
                    filters.batch, cd_padded_channels(filters.channels), kernel, kernel) &&
           CD_CUDNN(device, cudnnCreateConvolutionDescriptor, &d->settings) &&
           CD_CUDNN(device, cudnnSetConvolution2dDescriptor, d->settings, kernel / 2, kernel / 2, stride,
                    stride, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT) &&
           CD_CUDNN(device, cudnnSetConvolutionGroupCount, d->settings, groups);
}

void cd_free_descriptors(cd_device *device, const cd_descriptors *d)
{
    const char *call = "freeing a cuDNN descriptor";
    if (d->in)
        cd_cudnn_ok(device, cudnnDestroyTensorDescriptor(d->in), call);
    if (d->out)
        cd_cudnn_ok(device, cudnnDestroyTensorDescriptor(d->out), call);
    if (d->filters)
        cd_cudnn_ok(device, cudnnDestroyFilterDescriptor(d->filters), call);
    if (d->settings)
        cd_cudnn_ok(device, cudnnDestroyConvolutionDescriptor(d->settings), call);
}

/* ---- Algorithms ---- */

/* cuDNN 9 has a range of statuses for this, from CUDNN_STATUS_NOT_SUPPORTED (3000) up. */
static bool is_unsupported(cudnnStatus_t result)
{
    return result == CUDNN_STATUS_NOT_SUPPORTED ||
           (CUDNN_STATUS_NOT_SUPPORTED >= 1000 && result / 1000 == CUDNN_STATUS_NOT_SUPPORTED / 1000);
}

/* What cuDNN's three kinds of result have in common. */
typedef struct {
    int number;
    cudnnStatus_t status;
    cudnnDeterminism_t determinism;
    cudnnMathType_t math;
} offer;

#define OFFER_OF(result)                          \
    ((offer){.number = (int)(result).algo,        \
             .status = (result).status,           \
             .determinism = (result).determinism, \
             .math = (result).mathType})

enum { FALLBACKS = 2, MOST_OFFERS = CD_MOST_ALGORITHMS - FALLBACKS };

static cudnnStatus_t ask_for_offers(cudnnHandle_t cudnn, const cd_descriptors *d, cd_cudnn_pass pass,
                                    offer *offers, int *count)
{
    cudnnStatus_t status;
    if (pass == CD_CONV_FORWARD) {
        cudnnConvolutionFwdAlgoPerf_t results[MOST_OFFERS];
        status = cudnnGetConvolutionForwardAlgorithm_v7(cudnn, d->in, d->filters, d->settings, d->out,
                                                        MOST_OFFERS, count, results);
        for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < *count; i++)
            offers[i] = OFFER_OF(results[i]);
    } else if (pass == CD_CONV_BACKWARD_DATA) {
        cudnnConvolutionBwdDataAlgoPerf_t results[MOST_OFFERS];
        status = cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnn, d->filters, d->out, d->settings, d->in,
                                                             MOST_OFFERS, count, results);
        for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < *count; i++)
            offers[i] = OFFER_OF(results[i]);
    } else {
        cudnnConvolutionBwdFilterAlgoPerf_t results[MOST_OFFERS];
        status = cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnn, d->in, d->out, d->settings, d->filters,
                                                               MOST_OFFERS, count, results);
        for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < *count; i++)
            offers[i] = OFFER_OF(results[i]);
    }
    return status;
}

/* An offer may not round more than was asked for: strict float32 to TF32, or TF32 to float16. */
static cudnnMathType_t allowed_math(const cd_device *device, cudnnMathType_t offered)
{
    bool converts =
        device->capacity.precision == CD_FLOAT32 && offered == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
    return is_strict(device) || converts ? usual_math(device) : offered;
}

int cd_list_algorithms(cd_device *device, cd_descriptors *d, cd_cudnn_pass pass,
                       cd_algorithm algorithms[CD_MOST_ALGORITHMS])
{
    offer offers[MOST_OFFERS] = {0};
    int offer_count = 0;
    if (!set_math(device, d, usual_math(device)))
        return 0;
    cudnnStatus_t status = ask_for_offers(device->cudnn, d, pass, offers, &offer_count);
    if (is_unsupported(status))
        offer_count = 0;
    else if (!cd_cudnn_ok(device, status, "asking cuDNN for a convolution's algorithms"))
        return 0;
    int count = 0;
    for (const offer *next = offers; next < offers + offer_count; next++)
        if (next->status == CUDNN_STATUS_SUCCESS)
            algorithms[count++] = (cd_algorithm){.number = next->number,
                                                 .math = allowed_math(device, next->math),
                                                 .deterministic = next->determinism == CUDNN_DETERMINISTIC};
    algorithms[count++] = (cd_algorithm){.number = 1, .math = usual_math(device), .deterministic = true};
    algorithms[count++] =
        (cd_algorithm){.number = 0, .math = usual_math(device), .deterministic = pass == CD_CONV_FORWARD};
    return count;
}

/* An offer's own figure may be for another math type than ours, so this asks again. */
size_t cd_workspace_of(cd_device *device, cd_descriptors *d, cd_cudnn_pass pass, cd_algorithm algorithm)
{
    if (!set_math(device, d, algorithm.math))
        return SIZE_MAX;
    size_t bytes = 0;
    cudnnStatus_t status;
    if (pass == CD_CONV_FORWARD)
        status =
            cudnnGetConvolutionForwardWorkspaceSize(device->cudnn, d->in, d->filters, d->settings, d->out,
                                                    (cudnnConvolutionFwdAlgo_t)algorithm.number, &bytes);
    else if (pass == CD_CONV_BACKWARD_DATA)
        status = cudnnGetConvolutionBackwardDataWorkspaceSize(
            device->cudnn, d->filters, d->out, d->settings, d->in,
            (cudnnConvolutionBwdDataAlgo_t)algorithm.number, &bytes);
    else
        status = cudnnGetConvolutionBackwardFilterWorkspaceSize(
            device->cudnn, d->in, d->out, d->settings, d->filters,
            (cudnnConvolutionBwdFilterAlgo_t)algorithm.number, &bytes);
    return status == CUDNN_STATUS_SUCCESS ? bytes : SIZE_MAX;
}

const char *cd_algorithm_name(cd_cudnn_pass pass, cd_algorithm algorithm)
{
    enum { MOST = 8 };
    static const char *const names[CD_CONV_PASSES][MOST] = {
        [CD_CONV_FORWARD] = {"IMPLICIT_GEMM", "IMPLICIT_PRECOMP_GEMM", "GEMM", "DIRECT", "FFT", "FFT_TILING",
                             "WINOGRAD", "WINOGRAD_NONFUSED"},
        [CD_CONV_BACKWARD_DATA] = {"ALGO_0", "ALGO_1", "FFT", "FFT_TILING", "WINOGRAD", "WINOGRAD_NONFUSED"},
        [CD_CONV_BACKWARD_FILTER] = {"ALGO_0", "ALGO_1", "FFT", "ALGO_3", "WINOGRAD", "WINOGRAD_NONFUSED",
                                     "FFT_TILING"},
    };
    const char *name = (unsigned)algorithm.number < MOST ? names[pass][algorithm.number] : NULL;
    return name ? name : "unknown";
}

const char *cd_math_name(cd_algorithm algorithm)
{
    if (algorithm.math == CUDNN_FMA_MATH)
        return "FMA";
    return algorithm.math == CUDNN_DEFAULT_MATH ? "DEFAULT" : "TENSOR_OP";
}

/* ---- The passes ---- */

static cudnnStatus_t issue(const cd_device *device, const cd_descriptors *d, cd_cudnn_pass pass,
                           int algorithm, const cd_call *call)
{
    const float one = 1, zero = 0;
    void *workspace = device->layout.scratch;
    size_t room = d->workspace_bytes;
    float *filters = cd_cuda_filters(device, call).data;
    if (pass == CD_CONV_FORWARD)
        return cudnnConvolutionForward(device->cudnn, &one, d->in, call->in[0].data, d->filters, filters,
                                       d->settings, (cudnnConvolutionFwdAlgo_t)algorithm, workspace, room,
                                       &zero, d->out, call->out.data);
    if (pass == CD_CONV_BACKWARD_DATA)
        return cudnnConvolutionBackwardData(
            device->cudnn, &one, d->filters, filters, d->out, call->out_gradient.data, d->settings,
            (cudnnConvolutionBwdDataAlgo_t)algorithm, workspace, room,
            call->accumulated_inputs & 1 ? &one : &zero, d->in, call->in_gradient[0].data);
    return cudnnConvolutionBackwardFilter(
        device->cudnn, &one, d->in, call->in[0].data, d->out, call->out_gradient.data, d->settings,
        (cudnnConvolutionBwdFilterAlgo_t)algorithm, workspace, room, &zero, d->filters, filters);
}

bool cd_convolve(cd_device *device, cd_descriptors *d, cd_cudnn_pass pass, cd_algorithm algorithm,
                 const cd_call *call, bool trial)
{
    static const char *const names[CD_CONV_PASSES] = {
        "cudnnConvolutionForward", "cudnnConvolutionBackwardData", "cudnnConvolutionBackwardFilter"};
    if (!set_math(device, d, algorithm.math))
        return false;
    cudnnStatus_t status = issue(device, d, pass, algorithm.number, call);
    if (trial && is_unsupported(status))
        return false;
    return cd_cudnn_ok(device, status, names[pass]);
}
