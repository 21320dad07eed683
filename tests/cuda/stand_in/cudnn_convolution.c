/* cuDNN's convolution calls: the algorithms on offer, and the checks before a pass is queued. */
#include <unistd.h>

#include "convolution.h"

enum { ALIGNMENT = 16 };

/* The numbers are valid for all three passes. */
enum { NONDETERMINISTIC = 0, GOOD = 1, GREEDY = 2, UNSUPPORTED = 4 };
static const int offered[] = {UNSUPPORTED, NONDETERMINISTIC, GREEDY, GOOD};

typedef struct {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x;
    cudnnFilterDescriptor_t w;
    cudnnTensorDescriptor_t y;
    cudnnConvolutionDescriptor_t conv;
} descriptors;

static bool sizes_agree(int in, int filter, int out, int pad, int stride, int dilation)
{
    int travel = in + 2 * pad - (filter - 1) * dilation - 1;
    return travel >= 0 && out == travel / stride + 1;
}

static cudnnStatus_t check_descriptors(descriptors d)
{
    if (check_resource(CUDNN_HANDLE, d.handle) || check_resource(TENSOR_DESCRIPTOR, d.x) ||
        check_resource(FILTER_DESCRIPTOR, d.w) || check_resource(TENSOR_DESCRIPTOR, d.y) ||
        check_resource(CONVOLUTION_DESCRIPTOR, d.conv))
        return CUDNN_STATUS_BAD_PARAM;
    shape x = d.x->shape, w = d.w->shape, y = d.y->shape;
    REQUIRE(x.n && w.n && y.n && d.conv->stride_h, CUDNN_STATUS_BAD_PARAM, "a descriptor was never set");
    REQUIRE(x.type == w.type && x.type == y.type, CUDNN_STATUS_BAD_PARAM, "the data types differ");
    REQUIRE(x.n == y.n && x.c == w.c * groups_of(d.conv) && y.c == w.n && w.n % groups_of(d.conv) == 0 &&
                sizes_agree(x.h, w.h, y.h, d.conv->pad_h, d.conv->stride_h, d.conv->dilation_h) &&
                sizes_agree(x.w, w.w, y.w, d.conv->pad_w, d.conv->stride_w, d.conv->dilation_w),
            CUDNN_STATUS_BAD_PARAM, "the shapes disagree: x is %dx%dx%dx%d, w %dx%dx%dx%d and y %dx%dx%dx%d",
            x.n, x.c, x.h, x.w, w.n, w.c, w.h, w.w, y.n, y.c, y.h, y.w);
    REQUIRE(x.type != CUDNN_DATA_BFLOAT16 || gpus[current_gpu].major >= 8, CUDNN_STATUS_NOT_SUPPORTED,
            "bfloat16 needs compute capability 8.0");
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_algorithm(descriptors d, int algorithm)
{
    cudnnStatus_t status = check_descriptors(d);
    return status || (algorithm >= NONDETERMINISTIC && algorithm <= GREEDY) ? status
                                                                            : CUDNN_STATUS_NOT_SUPPORTED;
}

static size_t workspace_needed(descriptors d, int algorithm)
{
    if (algorithm == GREEDY)
        return (size_t)16 << 30;
    return algorithm == GOOD ? 64 * (size_t)(d.w->shape.n + d.w->shape.c) : 0;
}

static bool is_in_mode(const char *mode)
{
    const char *setting = getenv("STAND_IN_CUDNN");
    return setting && strcmp(setting, mode) == 0;
}

/* As with cuDNN, an offer need not have the math type that it was asked with. */
static cudnnMathType_t offered_math(descriptors d, convolution_pass pass)
{
    if (d.x->shape.type == CUDNN_DATA_FLOAT)
        return pass == BACKWARD_FILTER ? CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION : CUDNN_DEFAULT_MATH;
    return pass == BACKWARD_FILTER ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

static bool has_right_math(descriptors d, convolution_pass pass)
{
    if (d.x->shape.type == CUDNN_DATA_FLOAT)
        return d.conv->math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION; /* that would round to float16 */
    return is_in_mode("no-offers") || d.conv->math == offered_math(d, pass);
}

/* The results of the three passes have one layout. */
static cudnnStatus_t list_algorithms(const char *name, convolution_pass pass, descriptors d, int requested,
                                     int *returned, void *results)
{
    BEGIN_CUDNN_CALL(name, CAN_FAIL | NEEDS_CONTEXT);
    cudnnStatus_t status = check_descriptors(d);
    if (status)
        return status;
    REQUIRE(requested > 0, CUDNN_STATUS_BAD_PARAM, "no algorithm is requested");
    if (counters.algorithm_queries++ == 0 && is_in_mode("slow"))
        usleep(600000);
    if (is_in_mode("no-offers"))
        return CUDNN_STATUS_NOT_SUPPORTED;
    int count = sizeof offered / sizeof *offered;
    *returned = requested < count ? requested : count;
    for (int i = 0; i < *returned; i++) {
        cudnnConvolutionFwdAlgoPerf_t result = {
            .algo = (cudnnConvolutionFwdAlgo_t)offered[i],
            .status = offered[i] == UNSUPPORTED ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS,
            .time = -1,
            .memory = workspace_needed(d, offered[i]),
            .determinism = offered[i] == NONDETERMINISTIC ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC,
            .mathType = offered_math(d, pass),
        };
        memcpy((char *)results + (size_t)i * sizeof result, &result, sizeof result);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t measure_workspace(const char *name, descriptors d, int algorithm, size_t *size)
{
    BEGIN_CUDNN_CALL(name, CAN_FAIL | NEEDS_CONTEXT);
    cudnnStatus_t status = check_algorithm(d, algorithm);
    if (!status)
        *size = workspace_needed(d, algorithm);
    return status;
}

static cudnnStatus_t check_memory(const convolution *job)
{
    enum { WORKSPACE = OPERANDS };
    static const char *const names[] = {"x", "w", "y", "the workspace"};
    const char *starts[] = {job->data[X], job->data[W], job->data[Y], job->workspace};
    size_t sizes[] = {byte_count(job->shapes[X]), byte_count(job->shapes[W]), byte_count(job->shapes[Y]),
                      job->workspace_size};
    for (unsigned i = 0; i <= WORKSPACE && sizes[i]; i++) {
        REQUIRE(!check_device_range(starts[i], sizes[i]), CUDNN_STATUS_BAD_PARAM, "%s is unusable", names[i]);
        REQUIRE((uintptr_t)starts[i] % ALIGNMENT == 0, CUDNN_STATUS_BAD_PARAM, "%s is misaligned", names[i]);
        for (unsigned j = 0; j < i; j++) {
            bool written = i == WORKSPACE || i == job->pass || j == job->pass;
            bool apart = starts[i] + sizes[i] <= starts[j] || starts[j] + sizes[j] <= starts[i];
            REQUIRE(apart || !written, CUDNN_STATUS_BAD_PARAM, "%s overlaps %s", names[i], names[j]);
        }
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t queue_pass(const char *name, descriptors d, int algorithm, const float *alpha,
                                const float *beta, convolution job)
{
    BEGIN_CUDNN_CALL(name, CAN_FAIL | NEEDS_CONTEXT);
    cudnnStatus_t status = check_algorithm(d, algorithm);
    REQUIRE(!status, status, "cannot run algorithm %d", algorithm);
    REQUIRE(job.workspace_size >= workspace_needed(d, algorithm), CUDNN_STATUS_BAD_PARAM,
            "the workspace has %zu bytes of %zu", job.workspace_size, workspace_needed(d, algorithm));
    REQUIRE(has_right_math(d, job.pass), CUDNN_STATUS_BAD_PARAM, "math type %d does not suit the algorithm",
            d.conv->math);
    if (check_stream(d.handle->stream))
        return CUDNN_STATUS_EXECUTION_FAILED;
    job.shapes[X] = d.x->shape;
    job.shapes[W] = d.w->shape;
    job.shapes[Y] = d.y->shape;
    job.window = *d.conv;
    job.tf32 =
        d.x->shape.type == CUDNN_DATA_FLOAT && d.conv->math != CUDNN_FMA_MATH && gpus[current_gpu].major >= 8;
    job.alpha = *alpha;
    job.beta = *beta;
    status = check_memory(&job);
    if (status)
        return status;
    work *item = new_work(run_convolution, sizeof job);
    memcpy(item->payload, &job, sizeof job);
    item->is_launch = true;
    submit(d.handle->stream, item);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t x_shape,
                                                     cudnnFilterDescriptor_t w_shape,
                                                     cudnnConvolutionDescriptor_t conv,
                                                     cudnnTensorDescriptor_t y_shape, int requested,
                                                     int *returned, cudnnConvolutionFwdAlgoPerf_t *results)
{
    return list_algorithms(__func__, FORWARD, (descriptors){handle, x_shape, w_shape, y_shape, conv},
                           requested, returned, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x_shape,
                                                      cudnnFilterDescriptor_t w_shape,
                                                      cudnnConvolutionDescriptor_t conv,
                                                      cudnnTensorDescriptor_t y_shape,
                                                      cudnnConvolutionFwdAlgo_t algorithm, size_t *size)
{
    return measure_workspace(__func__, (descriptors){handle, x_shape, w_shape, y_shape, conv}, (int)algorithm,
                             size);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x_shape, const void *x,
                                      cudnnFilterDescriptor_t w_shape, const void *w,
                                      cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t algorithm,
                                      void *workspace, size_t workspace_size, const void *beta,
                                      cudnnTensorDescriptor_t y_shape, void *y)
{
    return queue_pass(
        __func__, (descriptors){handle, x_shape, w_shape, y_shape, conv}, (int)algorithm, alpha, beta,
        (convolution){FORWARD, {(void *)x, (void *)w, y}, workspace, .workspace_size = workspace_size});
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w_shape, cudnnTensorDescriptor_t y_shape,
    cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t x_shape, int requested, int *returned,
    cudnnConvolutionBwdDataAlgoPerf_t *results)
{
    return list_algorithms(__func__, BACKWARD_DATA, (descriptors){handle, x_shape, w_shape, y_shape, conv},
                           requested, returned, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w_shape, cudnnTensorDescriptor_t y_shape,
    cudnnConvolutionDescriptor_t conv, cudnnTensorDescriptor_t x_shape,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t *size)
{
    return measure_workspace(__func__, (descriptors){handle, x_shape, w_shape, y_shape, conv}, (int)algorithm,
                             size);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t w_shape, const void *w,
                                           cudnnTensorDescriptor_t y_shape, const void *y,
                                           cudnnConvolutionDescriptor_t conv,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
                                           size_t workspace_size, const void *beta,
                                           cudnnTensorDescriptor_t x_shape, void *x)
{
    return queue_pass(
        __func__, (descriptors){handle, x_shape, w_shape, y_shape, conv}, (int)algorithm, alpha, beta,
        (convolution){BACKWARD_DATA, {x, (void *)w, (void *)y}, workspace, .workspace_size = workspace_size});
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x_shape, cudnnTensorDescriptor_t y_shape,
    cudnnConvolutionDescriptor_t conv, cudnnFilterDescriptor_t w_shape, int requested, int *returned,
    cudnnConvolutionBwdFilterAlgoPerf_t *results)
{
    return list_algorithms(__func__, BACKWARD_FILTER, (descriptors){handle, x_shape, w_shape, y_shape, conv},
                           requested, returned, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x_shape, cudnnTensorDescriptor_t y_shape,
    cudnnConvolutionDescriptor_t conv, cudnnFilterDescriptor_t w_shape,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t *size)
{
    return measure_workspace(__func__, (descriptors){handle, x_shape, w_shape, y_shape, conv}, (int)algorithm,
                             size);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t x_shape, const void *x,
                                             cudnnTensorDescriptor_t y_shape, const void *y,
                                             cudnnConvolutionDescriptor_t conv,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace,
                                             size_t workspace_size, const void *beta,
                                             cudnnFilterDescriptor_t w_shape, void *w)
{
    return queue_pass(
        __func__, (descriptors){handle, x_shape, w_shape, y_shape, conv}, (int)algorithm, alpha, beta,
        (convolution){
            BACKWARD_FILTER, {(void *)x, w, (void *)y}, workspace, .workspace_size = workspace_size});
}
