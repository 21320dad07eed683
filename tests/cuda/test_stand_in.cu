/* Tests of the stand-in itself: correct code passes, and each planted mistake is caught. Every case runs in a
 * process of its own, because the stand-in reads its GPUs once and aborts on some mistakes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

extern "C" {
#include <cmocka.h>
}

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cudnn.h>

#define EXPECT(condition)                                                     \
    do {                                                                      \
        if (!(condition)) {                                                   \
            fprintf(stderr, "line %d: not true: %s\n", __LINE__, #condition); \
            _exit(1);                                                         \
        }                                                                     \
    } while (0)
#define OK(call) EXPECT((call) == 0)

#ifdef __SANITIZE_ADDRESS__
#define NEEDS_ASAN
#else
#define NEEDS_ASAN skip()
#endif

static const char *const orders[] = {"forward", "reverse", "1", "2"};
static const unsigned ALL_LANES = 0xffffffff;
static cudaStream_t stream;

/* ---- The parent's side */

static char output[1 << 14];

static bool succeeds(void (*body)(), const char *variable, const char *value)
{
    FILE *log = tmpfile();
    assert_non_null(log);
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        rlimit no_core = {};
        setrlimit(RLIMIT_CORE, &no_core);
        signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on with the next test */
        dup2(fileno(log), STDERR_FILENO);
        setenv(variable, value, 1);
        OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        body();
        OK(cudaStreamDestroy(stream));
        exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    rewind(log);
    size_t length = fread(output, 1, sizeof output - 64, log);
    strcpy(output + length, WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV ? "SEGV" : "");
    fclose(log);
    return status == 0;
}

static void assert_passes(void (*body)(), const char *variable = "STAND_IN_ORDER", const char *value = "1")
{
    if (!succeeds(body, variable, value))
        fail_msg("with %s=%s: %s", variable, value, output);
}

static void assert_caught(const char *message, void (*body)(), const char *variable = "STAND_IN_ORDER",
                          const char *value = "1")
{
    if (succeeds(body, variable, value) || !strstr(output, message))
        fail_msg("with %s=%s, expected a failure with `%s`, not: %s", variable, value, message, output);
}

/* ---- The child's side */

template <typename T> struct on_device {
    T *data;
    size_t count;

    explicit on_device(size_t length) : count(length)
    {
        OK(cudaMalloc((void **)&data, count * sizeof(T)));
    }
    explicit on_device(const std::vector<T> &values) : on_device(values.size())
    {
        OK(cudaMemcpyAsync(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice, stream));
    }
    ~on_device()
    {
        OK(cudaFree(data));
    }
    std::vector<T> read() const
    {
        std::vector<T> values(count);
        OK(cudaMemcpyAsync(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost, stream));
        return values;
    }
};

template <typename Kernel, typename... Arguments>
static cudaError_t launch(Kernel kernel, dim3 grid, dim3 block, Arguments... arguments)
{
    cudaLaunchConfig_t config = {grid, block, 0, stream, NULL, 0};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/* ---- Kernels */

template <typename T, bool with_barrier> static __device__ __forceinline__ T block_sum(T value)
{
    __shared__ T sums[32];
    for (int flip = 16; flip; flip /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, flip);
    if (threadIdx.x % 32 == 0)
        sums[threadIdx.x / 32] = value;
    if (with_barrier)
        __syncthreads();
    value = threadIdx.x % 32 < blockDim.x / 32 ? sums[threadIdx.x % 32] : 0;
    for (int flip = 16; flip; flip /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, flip);
    return value;
}

template <bool with_barrier> static __global__ void sum_indices(double *sums)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    sums[i] = block_sum<double, with_barrier>(i);
}

template <bool with_barrier> static void check_sums()
{
    on_device<double> sums(3 * 1024);
    OK(launch(sum_indices<with_barrier>, 3, 1024, sums.data));
    std::vector<double> result = sums.read();
    for (int i = 0; i < 3 * 1024; i++)
        EXPECT(result[i] == 1024 * (i / 1024 * 1024 + 511.5));
}

static __global__ void scan_and_vote(int *totals)
{
    int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32, rank = 1;
    for (int delta = 1; delta < 32; delta *= 2) {
        int below = __shfl_up_sync(ALL_LANES, rank, delta);
        rank += lane >= delta ? below : 0;
    }
    atomicAdd(&totals[0], rank);
    atomicMax(&totals[1], int(blockIdx.x + 10 * blockIdx.y + 100 * blockIdx.z));
    if (threadIdx.z == 0)
        return;
    atomicAdd(&totals[2], __syncthreads_or(lane == 5 && blockIdx.x == 0));
}

static void check_scan_and_vote()
{
    on_device<int> totals(std::vector<int>(3));
    OK(launch(scan_and_vote, dim3(2, 3, 4), dim3(4, 5, 2), totals.data));
    EXPECT(totals.read() == std::vector<int>({24 * (32 * 33 / 2 + 8 * 9 / 2), 321, 12 * 20}));
}

static __global__ void peek_then_write(float *seen, int index)
{
    __shared__ __align__(16) float tile[8];
    seen[blockIdx.x] = tile[blockIdx.x % 8];
    __syncthreads();
    float *volatile unbounded = tile; /* hides the size from UBSan */
    for (int i = 0; i <= index; i++)
        unbounded[i] = 1;
}

static __global__ void add_one(int *values)
{
    values[threadIdx.x]++;
}

static __global__ void split_barrier()
{
    if (threadIdx.x < 32)
        __syncthreads();
    else
        __syncthreads();
}

static __global__ void partial_shuffle()
{
    if (threadIdx.x < 16)
        __shfl_xor_sync(ALL_LANES, 1, 1);
    __syncthreads();
}

template <typename T> static __global__ void ignore(T)
{
}

static void correct_kernels_pass_in_every_order(void **)
{
    for (const char *order : orders) {
        assert_passes(check_sums<true>, "STAND_IN_ORDER", order);
        assert_passes(check_scan_and_vote, "STAND_IN_ORDER", order);
    }
}

static void a_missing_barrier_spoils_the_result(void **)
{
    for (const char *order : orders)
        assert_caught("not true: result[i]", check_sums<false>, "STAND_IN_ORDER", order);
}

static void fresh_memory_is_nan(void **)
{
    assert_passes([] {
        on_device<float> seen(21);
        for (int repeat = 0; repeat < 2; repeat++)
            OK(launch(peek_then_write, 20, 1, seen.data, 7));
        for (float value : seen.read())
            EXPECT(isnan(value));
    });
}

static void overruns_are_caught(void **)
{
    assert_caught("SEGV", [] { launch(add_one, 1, 65, on_device<int>(64).data); });
    assert_caught("overrun", [] { OK(cudaMemsetAsync(on_device<int>(3).data, 0, 13, stream)); });
    NEEDS_ASAN;
    assert_caught("use-after-poison", [] { launch(add_one, 1, 4, on_device<int>(3).data); });
    assert_caught("global-buffer-overflow",
                  [] { launch(peek_then_write, 1, 1, on_device<float>(1).data, 8); });
}

static void divergence_is_caught(void **)
{
    assert_caught("split_barrier", [] { launch(split_barrier, 1, 64); });
    assert_caught("at the shuffle", [] { launch(partial_shuffle, 1, 32); });
}

static void bad_launches_are_refused(void **)
{
    assert_passes([] {
        struct too_large {
            char bytes[4097];
        };
        EXPECT(launch(ignore<int>, 0, 1, 0) == cudaErrorInvalidConfiguration);
        EXPECT(launch(ignore<int>, dim3(1, 65536), 1, 0) == cudaErrorInvalidConfiguration);
        EXPECT(launch(ignore<int>, 1, dim3(32, 33), 0) == cudaErrorInvalidConfiguration);
        EXPECT(launch(ignore<too_large>, 1, 1, too_large{}) == cudaErrorInvalidValue);
        cudaLaunchConfig_t null_stream = {};
        EXPECT(cudaLaunchKernelEx(&null_stream, ignore<int>, 0) == cudaErrorInvalidResourceHandle);
        EXPECT(cudaGetLastError() == cudaErrorInvalidResourceHandle && cudaGetLastError() == cudaSuccess);
    });
}

static void host_and_device_memory_are_apart(void **)
{
    assert_caught("SEGV", [] { EXPECT(*on_device<int>(1).data); });
    assert_caught("wrong direction", [] {
        int value = 0;
        OK(cudaMemcpyAsync(on_device<int>(1).data, &value, sizeof value, cudaMemcpyDeviceToHost, stream));
    });
    assert_caught("argument 1", [] { launch(add_one, 1, 1, new int); });
    NEEDS_ASAN;
    struct view {
        int count, *values;
    };
    assert_caught("at byte 8", [] { launch(ignore<view>, 1, 1, view{1, new int}); });
    assert_caught("at byte 8", [] {
        int local = 0;
        launch(ignore<view>, 1, 1, view{1, &local});
    });
}

static void padding_is_not_taken_for_a_pointer(void **)
{
    NEEDS_ASAN;
    struct padded {
        struct {
            int *values, count;
        } views[8];
        int *first;
        alignas(16) int *second;
    };
    static padded argument;
    assert_passes([] {
        int local = 0;
        int *stale = &local;
        memcpy((char *)&argument + offsetof(padded, second) - sizeof stale, &stale, sizeof stale);
        launch(ignore<padded>, 1, 1, argument);
    });
    assert_caught("at byte 16", [] { launch(ignore<padded>, 1, 1, padded{{{}, {new int}}}); });
}

/* ---- Streams and graphs */

/* Two steps share one input buffer, which a second stream fills. */
template <bool step_waits, bool upload_waits> static void check_pipeline()
{
    cudaStream_t uploads;
    cudaEvent_t uploaded, consumed;
    int *pinned;
    OK(cudaStreamCreateWithFlags(&uploads, cudaStreamNonBlocking));
    OK(cudaEventCreateWithFlags(&uploaded, cudaEventDisableTiming));
    OK(cudaEventCreateWithFlags(&consumed, cudaEventDisableTiming));
    OK(cudaMallocHost((void **)&pinned, 2 * sizeof(int)));
    on_device<int> input(1), results(2);
    for (int step = 0; step < 2; step++) {
        pinned[step] = 10 + step;
        if (upload_waits)
            OK(cudaStreamWaitEvent(uploads, consumed));
        OK(cudaMemcpyAsync(input.data, pinned + step, sizeof(int), cudaMemcpyHostToDevice, uploads));
        OK(cudaEventRecord(uploaded, uploads));
        if (step_waits)
            OK(cudaStreamWaitEvent(stream, uploaded));
        OK(cudaMemcpyAsync(results.data + step, input.data, sizeof(int), cudaMemcpyDeviceToDevice, stream));
        OK(cudaEventRecord(consumed, stream));
    }
    EXPECT(results.read() == std::vector<int>({10, 11}));
    OK(cudaFreeHost(pinned) || cudaEventDestroy(uploaded) || cudaEventDestroy(consumed) ||
       cudaStreamDestroy(uploads));
}

static void a_missing_stream_wait_spoils_the_result(void **)
{
    assert_passes(check_pipeline<true, true>);
    assert_caught("not true: results", check_pipeline<false, true>);
    assert_caught("not true: results", check_pipeline<true, false>);
}

static void a_graph_reads_pinned_memory_at_each_replay(void **)
{
    assert_passes([] {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        on_device<int> value(1);
        int registered = 0;
        OK(cudaHostRegister(&registered, sizeof registered, cudaHostRegisterDefault));
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        OK(cudaMemcpyAsync(value.data, &registered, sizeof(int), cudaMemcpyHostToDevice, stream));
        OK(launch(add_one, 1, 1, value.data));
        OK(cudaStreamEndCapture(stream, &graph));
        OK(cudaGraphInstantiateWithFlags(&executable, graph) || cudaGraphDestroy(graph));
        EXPECT(value.read()[0] == -1);
        for (int replay = 0; replay < 2; replay++) {
            OK(cudaGraphLaunch(executable, stream));
            registered += 10;
            EXPECT(value.read()[0] == registered + 1);
        }
        OK(cudaGraphExecDestroy(executable) || cudaHostUnregister(&registered));
    });
}

static void a_wait_invalidates_a_capture(void **)
{
    assert_passes([] {
        on_device<int> value(1);
        for (int mistake = 0; mistake < 3; mistake++) {
            cudaGraph_t graph;
            void *host;
            OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
            cudaError_t error = mistake == 0 ? cudaStreamSynchronize(stream)
                                : mistake == 1
                                    ? cudaMalloc(&host, 1)
                                    : cudaMemcpyAsync(&host, value.data, 1, cudaMemcpyDeviceToHost, stream);
            EXPECT(error == cudaErrorStreamCaptureUnsupported);
            EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated && !graph);
        }
    });
}

/* ---- GPUs, planted failures and leaks */

static void gpus_are_kept_apart(void **)
{
    auto body = [] {
        EXPECT(cudaSetDevice(3) == cudaErrorInvalidDevice && cudaSetDevice(2) == cudaErrorMemoryAllocation);
        OK(cudaSetDevice(1));
        void *memory;
        EXPECT(cudaMalloc(&memory, 101 << 20) == cudaErrorMemoryAllocation);
        EXPECT(cudaStreamSynchronize(stream) == cudaErrorInvalidResourceHandle);
        OK(cudaSetDevice(0));
    };
    assert_passes(body, "STAND_IN_GPUS", "8.6:100:100,7.5:200:100,7.5:200:63");
    assert_caught("cudaStreamCreate", body, "STAND_IN_GPUS", "");
    assert_caught("cudaStreamCreate", body, "STAND_IN_GPUS", "old-driver");
}

static void a_planted_failure_happens_once(void **)
{
    assert_passes([] { EXPECT(cudaStreamSynchronize(stream) && !cudaStreamSynchronize(stream)); },
                  "STAND_IN_FAIL", "2");
}

static void the_report_counts_overlap(void **)
{
    assert_passes(check_pipeline<true, true>, "STAND_IN_REPORT", "/dev/stderr");
    assert_non_null(strstr(output, "{\"touched\": [0], "));
    assert_non_null(strstr(output, "\"pageable_upload_bytes\": 0, \"overlapped_upload_bytes\": 4}"));
}

static void leaks_fail_the_process(void **)
{
    assert_caught("leaked 1 stream", [] { cudaStreamCreateWithFlags(&stream, 0); });
}

/* ---- Numbers */

static bool same(float a, float b)
{
    return __float_as_uint(a) == __float_as_uint(b) || (isnan(a) && isnan(b));
}

static void halves_round_like_the_compiler_and_libm(void **)
{
    /* Every tie of either format, and its neighbours. */
    for (uint64_t tie = 0; tie <= UINT32_MAX; tie += 1 << 12) {
        for (unsigned bits : {unsigned(tie) - 1, unsigned(tie), unsigned(tie) + 1}) {
            float value = __uint_as_float(bits);
            double step = ldexp(1, max(min(ilogbf(value), 127), -126) - 7);
            assert_true(same(__nv_bfloat16(value), float(nearbyint(value / step) * step)));
#ifdef __FLT16_MAX__
            assert_true(same(__half(value), _Float16(value)));
#endif
        }
    }
}

/* Small integers keep every sum exact, even in bfloat16. */
template <typename T> static std::vector<T> small_integers(size_t count)
{
    std::vector<T> values(count);
    for (T &value : values)
        value = float(rand() % 3 - 1);
    return values;
}

template <typename T> static float dot(const on_device<T> &a, const on_device<T> &b)
{
    std::vector<T> left = a.read(), right = b.read();
    float sum = 0;
    for (size_t i = 0; i < left.size(); i++)
        sum += left[i] * right[i];
    return sum;
}

/* The forward pass is held to its definition, and the other two are its adjoints. */
template <typename T, cudnnDataType_t type> static void check_convolution()
{
    const int N = 2, C = 5, H = 7, W = 6, K = 4, R = 3, S = 2, P = 4, Q = 5;
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t in, out;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t conv;
    OK(cudnnCreate(&handle) || cudnnSetStream(handle, stream));
    OK(cudnnCreateTensorDescriptor(&in) ||
       cudnnSetTensor4dDescriptor(in, CUDNN_TENSOR_NHWC, type, N, C, H, W));
    OK(cudnnCreateTensorDescriptor(&out) ||
       cudnnSetTensor4dDescriptor(out, CUDNN_TENSOR_NHWC, type, N, K, P, Q));
    OK(cudnnCreateFilterDescriptor(&filter) ||
       cudnnSetFilter4dDescriptor(filter, type, CUDNN_TENSOR_NHWC, K, C, R, S));
    OK(cudnnCreateConvolutionDescriptor(&conv) ||
       cudnnSetConvolution2dDescriptor(conv, 1, 0, 2, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    cudnnConvolutionFwdAlgoPerf_t offers[CUDNN_CONVOLUTION_FWD_ALGO_COUNT];
    int count;
    OK(cudnnGetConvolutionForwardAlgorithm_v7(handle, in, filter, conv, out, CUDNN_CONVOLUTION_FWD_ALGO_COUNT,
                                              &count, offers));
    cudnnConvolutionFwdAlgo_t good = offers[count - 1].algo;
    size_t size = offers[count - 1].memory;

    on_device<T> x(small_integers<T>(N * H * W * C)), w(small_integers<T>(K * R * S * C));
    on_device<T> dy(small_integers<T>(N * P * Q * K)), y(dy.count), dx(x.count), dw(w.count);
    on_device<char> workspace(size);
    const float one = 1, zero = 0;
    auto forward = [&](cudnnConvolutionFwdAlgo_t algorithm, size_t bytes) {
        return cudnnConvolutionForward(handle, &one, in, x.data, filter, w.data, conv, algorithm,
                                       workspace.data, bytes, &zero, out, y.data);
    };
    EXPECT(type == CUDNN_DATA_FLOAT || forward(good, size)); /* without the offer's math type */
    OK(cudnnSetConvolutionMathType(conv, offers[count - 1].mathType));
    EXPECT(forward(offers[0].algo, size) && forward(good, size - 1) && forward(good, size + 1));
    OK(forward(good, size));
    OK(cudnnConvolutionBackwardData(handle, &one, filter, w.data, out, dy.data, conv,
                                    CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, workspace.data, size, &zero, in,
                                    dx.data));
    OK(cudnnSetConvolutionMathType(conv, CUDNN_DEFAULT_MATH));
    for (const float *beta : {&zero, &one})
        OK(cudnnConvolutionBackwardFilter(handle, &one, in, x.data, out, dy.data, conv,
                                          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, workspace.data, size, beta,
                                          filter, dw.data));
    OK(cudnnDestroyTensorDescriptor(in) || cudnnDestroyTensorDescriptor(out) ||
       cudnnDestroyFilterDescriptor(filter) || cudnnDestroyConvolutionDescriptor(conv));

    std::vector<T> xs = x.read(), ws = w.read(), ys = y.read();
    for (int i = 0; i < N * P * Q * K; i++) {
        int k = i % K, q = i / K % Q, p = i / K / Q % P, n = i / K / Q / P;
        float sum = 0;
        for (int j = 0; j < R * S * C; j++) {
            int row = 2 * p - 1 + j / C / S, column = q + j / C % S;
            if (row >= 0 && row < H)
                sum += xs[((n * H + row) * W + column) * C + j % C] * ws[k * R * S * C + j];
        }
        EXPECT(ys[i] == sum);
    }
    EXPECT(dot(y, dy) != 0 && dot(x, dx) == dot(y, dy) && dot(w, dw) == 2 * dot(y, dy));
    OK(cudnnDestroy(handle));
}

static void the_three_passes_agree(void **)
{
    assert_passes(check_convolution<float, CUDNN_DATA_FLOAT>);
    assert_passes(check_convolution<__half, CUDNN_DATA_HALF>);
    auto bfloat16 = check_convolution<__nv_bfloat16, CUDNN_DATA_BFLOAT16>;
    assert_passes(bfloat16);
    assert_caught("bfloat16 needs", bfloat16, "STAND_IN_GPUS", "7.5:100:100");
}

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(correct_kernels_pass_in_every_order),
        cmocka_unit_test(a_missing_barrier_spoils_the_result),
        cmocka_unit_test(fresh_memory_is_nan),
        cmocka_unit_test(overruns_are_caught),
        cmocka_unit_test(divergence_is_caught),
        cmocka_unit_test(bad_launches_are_refused),
        cmocka_unit_test(host_and_device_memory_are_apart),
        cmocka_unit_test(padding_is_not_taken_for_a_pointer),
        cmocka_unit_test(a_missing_stream_wait_spoils_the_result),
        cmocka_unit_test(a_graph_reads_pinned_memory_at_each_replay),
        cmocka_unit_test(a_wait_invalidates_a_capture),
        cmocka_unit_test(gpus_are_kept_apart),
        cmocka_unit_test(a_planted_failure_happens_once),
        cmocka_unit_test(the_report_counts_overlap),
        cmocka_unit_test(leaks_fail_the_process),
        cmocka_unit_test(halves_round_like_the_compiler_and_libm),
        cmocka_unit_test(the_three_passes_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
