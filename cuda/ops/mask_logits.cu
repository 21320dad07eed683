/* A chunk of RoIs at a time. The transposed convolution's filters are those of a 1x1 convolution from 4 C
 * channels to C, so that one's backward-data pass makes z [RoIs, side, side, 4 C], and its forward pass
 * turns z's gradient into the input's. With k the RoI's class, and p = 2 dy + dx a pixel's place in the
 * output:
 *
 *   hidden[4 o + p] = relu(z[4 o + p] + upsample_bias[o])
 *   out[p]          = bias[k] + sum over o of weight[k, o] hidden[4 o + p]
 *   d z[4 o + p]    = weight[k, o] d out[p] where hidden is above 0 */
#include "column_sums.cuh"
#include "ops/conv/passes.h"

extern "C" {
#include "model/ops/mask_logits.h"
}

enum { PLACES = CD_UPSAMPLED_PLACES };

struct chunk {
    int first; /* the number of its first RoI */
    int channels, classes;
    cd_gpu_mask_logits_work work;
    cd_tensor list, logits; /* of all the RoIs; backward, the latter is their gradient */
    const float *upsample_bias, *weight, *bias;
};

/* ---- What follows the transposed convolution ---- */

/* Of `channels` values, those that a vector of the hidden map goes with. */
static __device__ float8 repeat_for_places(const float *values, int channels, int block)
{
    float8 repeated;
    FOR_LANES (lane) {
        int o = block * (CD_BLOCK / PLACES) + lane / PLACES;
        repeated.at[lane] = o < channels ? values[o] : 0;
    }
    return repeated;
}

/* A NaN stays, so that an overflow shows. */
static __device__ float8 hidden_at(const chunk &c, place at)
{
    float8 values = load(c.work.hidden, index_of(c.work.hidden, at));
    float8 shift = repeat_for_places(c.upsample_bias, c.channels, at.block);
    FOR_LANES (lane) {
        float sum = values.at[lane] + shift.at[lane];
        values.at[lane] = sum <= 0 ? 0 : sum;
    }
    return values;
}

static __device__ int row_of_logit(const chunk &c, place at, int p)
{
    return row_at(c.logits, c.first + at.image, (2 * at.y + p / 2) * c.logits.width + 2 * at.x + p % 2);
}

/* A thread takes a pixel of the input. */
static __global__ void __launch_bounds__(THREADS) make_logits(IN_PLACE chunk c)
{
    int blocks = cd_blocks(c.work.hidden.channels);
    FOR_EACH (row, rows_of(c.work.hidden)) {
        place at = place_of(c.work.hidden, row * blocks);
        int label = cd_label_of_row(c.list, c.first + at.image);
        float8 sums = {};
#pragma unroll 4
        for (int block = 0; block < blocks; block++) {
            float8 hidden = hidden_at(c, {at.image, at.y, at.x, block});
            float8 weights = repeat_for_places(c.weight + label * c.channels, c.channels, block);
            FOR_LANES (lane)
                sums.at[lane] += weights.at[lane] * hidden.at[lane];
        }
#pragma unroll
        for (int p = 0; p < PLACES; p++) {
            float8 logit = {};
            logit.at[0] = c.bias[label] + sums.at[p] + sums.at[PLACES + p];
            store(c.logits, row_of_logit(c, at, p), logit);
        }
    }
}

static __device__ float *sums_of_roi(const chunk &c, int roi, int series)
{
    return c.work.sums + (roi * CD_MASK_LOGITS_SUMS + series) * cd_padded_channels(c.work.hidden.channels);
}

/* Replaces z with its gradient, and sums over each RoI's pixels for the small parameters. */
static __global__ void __launch_bounds__(THREADS) logits_backward(column_sums plan, IN_PLACE chunk c)
{
    column_task task = task_of(plan, blockIdx.x);
    int label = cd_label_of_row(c.list, c.first + task.group);
    float8 weights = repeat_for_places(c.weight + label * c.channels, c.channels, task.block);
    auto add = [&](int pixel, float8 *sums) {
        place at = {task.group, pixel / c.work.hidden.width, pixel % c.work.hidden.width, task.block};
        float8 hidden = hidden_at(c, at);
        float8 gradient;
#pragma unroll
        FOR_LANES (lane) {
            float of_logit = element(c.logits, row_of_logit(c, at, lane % PLACES), 0);
            gradient.at[lane] = hidden.at[lane] > 0 ? weights.at[lane] * of_logit : 0;
            sums[CD_FOR_LOGITS_WEIGHT].at[lane] += hidden.at[lane] * of_logit;
            sums[CD_FOR_UPSAMPLE_BIAS].at[lane] += gradient.at[lane];
            sums[CD_FOR_LOGITS_BIAS].at[lane] += of_logit;
        }
        store(c.work.hidden, index_of(c.work.hidden, at), gradient);
    };
    sum_columns<CD_MASK_LOGITS_SUMS>(plan, task, add, [&](int channel, const float *totals) {
#pragma unroll
        for (int series = 0; series < CD_MASK_LOGITS_SUMS; series++)
            sums_of_roi(c, task.group, series)[channel] = totals[series];
    });
}

/* Over the four places of channel o, in the RoIs of one class, or of all for CD_NONE. */
static __device__ float sum_over_rois(const chunk &c, int series, int o, int label)
{
    float sum = 0;
    for (int roi = 0; roi < c.work.hidden.batch; roi++) {
        if (label != CD_NONE && label != cd_label_of_row(c.list, c.first + roi))
            continue;
        float4 places = ((const float4 *)sums_of_roi(c, roi, series))[o];
        sum += places.x + places.y + places.z + places.w;
    }
    return sum;
}

static __global__ void add_small_gradients(IN_PLACE chunk c, float *of_upsample_bias, float *of_weight,
                                           float *of_bias)
{
    FOR_EACH (o, c.channels)
        of_upsample_bias[o] += sum_over_rois(c, CD_FOR_UPSAMPLE_BIAS, o, CD_NONE);
    FOR_EACH (i, c.classes * c.channels)
        of_weight[i] += sum_over_rois(c, CD_FOR_LOGITS_WEIGHT, i % c.channels, i / c.channels);
    FOR_EACH (label, c.classes)
        of_bias[label] += sum_over_rois(c, CD_FOR_LOGITS_BIAS, 0, label);
}

/* ---- The passes ---- */

/* cuDNN's part of the scratch, which comes before the chunk's work arrays. */
static size_t workspace_bytes(const cd_device *device, const cd_call *call)
{
    cd_gpu_mask_logits_work work;
    return device->layout.scratch_bytes - cd_carve_gpu_mask_logits(&work, call, NULL);
}

static chunk first_chunk(const cd_device *device, const cd_call *call, const cd_tensor &logits)
{
    chunk c = {};
    c.channels = call->in[1].channels;
    c.classes = ((const cd_mask_logits_settings *)call->node->settings)->classes;
    cd_carve_gpu_mask_logits(&c.work, call, (char *)device->layout.scratch + workspace_bytes(device, call));
    c.list = call->in[0];
    c.logits = logits;
    c.upsample_bias = call->parameters[CD_UPSAMPLE_BIAS];
    c.weight = call->parameters[CD_LOGITS_WEIGHT];
    c.bias = call->parameters[CD_LOGITS_BIAS];
    return c;
}

static cd_tensor rows_in_chunk(const chunk &c, cd_tensor map)
{
    map.batch = c.first;
    if (map.data)
        map.data += cd_tensor_bytes(map) / sizeof(float);
    map.batch = c.work.hidden.batch;
    return map;
}

/* A call of the 1x1 convolution on one chunk, which borrows the node's own memory and cuDNN state. */
struct pointwise {
    cd_conv_settings settings = {};
    cd_node node = {};
    cd_call call = {};
    size_t workspace;

    pointwise(const cd_device *device, const cd_call *whole, const chunk &c)
        : workspace(workspace_bytes(device, whole))
    {
        settings.channels = c.channels;
        settings.kernel = 1;
        settings.stride = 1;
        node.settings = &settings;
        call.capacity = whole->capacity;
        call.node = &node;
        call.node_number = whole->node_number;
        call.in[0] = c.work.hidden;
        call.in_gradient[0] = c.work.hidden;
        call.out = rows_in_chunk(c, whole->in_gradient[1]);
        call.out_gradient = rows_in_chunk(c, whole->in[1]);
        call.parameters[CD_CONV_WEIGHT] = whole->parameters[CD_UPSAMPLE_WEIGHT];
        call.parameter_gradients[CD_CONV_WEIGHT] = whole->parameter_gradients[CD_UPSAMPLE_WEIGHT];
    }

    pointwise(const pointwise &) = delete;

    void run(cd_device *device, cd_cudnn_pass pass) const
    {
        cd_cuda_run_pass(device, pass, &call, workspace);
    }
};

static void forward(cd_device *device, const cd_call *call)
{
    chunk c = first_chunk(device, call, call->out);
    for (; c.first < call->out.batch; c.first += c.work.hidden.batch) {
        pointwise conv(device, call, c);
        if (c.first == 0)
            cd_cuda_pack_filters(device, &conv.call);
        conv.run(device, CD_CONV_BACKWARD_DATA);
        LAUNCH_FOR_EACH(device, make_logits, rows_of(c.work.hidden), c);
    }
}

/* cuDNN writes the filters' gradient over the packed filters, so each chunk packs them anew. */
static void chunk_backward(cd_device *device, const cd_call *call, const chunk &c)
{
    const cd_tensor &hidden = c.work.hidden;
    pointwise conv(device, call, c);
    column_sums plan = plan_sums(device, hidden.height * hidden.width, hidden.channels, hidden.batch);
    cd_cuda_pack_filters(device, &conv.call);
    conv.run(device, CD_CONV_BACKWARD_DATA);
    LAUNCH(device, logits_backward, plan.tasks(), THREADS, plan, c);
    conv.run(device, CD_CONV_FORWARD);
    if (call->node->frozen)
        return;
    float *const *gradients = call->parameter_gradients;
    conv.run(device, CD_CONV_BACKWARD_FILTER);
    cd_cuda_add_filter_gradient(device, &conv.call);
    cd_cuda_unpack_gradients(device);
    LAUNCH_FOR_EACH(device, add_small_gradients, (size_t)c.classes * c.channels, c,
                    gradients[CD_UPSAMPLE_BIAS], gradients[CD_LOGITS_WEIGHT], gradients[CD_LOGITS_BIAS]);
}

static void backward(cd_device *device, const cd_call *call)
{
    chunk c = first_chunk(device, call, call->out_gradient);
    for (; c.first < call->out.batch; c.first += c.work.hidden.batch)
        chunk_backward(device, call, c);
}

/* Kernels count a tensor's elements in an int. */
static const char *refusal(const cd_call *call)
{
    cd_gpu_mask_logits_work work;
    cd_carve_gpu_mask_logits(&work, call, NULL);
    if (cd_tensor_elements(work.hidden) > INT32_MAX / 2)
        return "so many positives of an image must be a multiple of 32";
    return NULL;
}

const cd_kernel cd_cuda_mask_logits = {.operation = "mask_logits",
                                       .forward = forward,
                                       .backward = backward,
                                       .refusal = refusal,
                                       .state_bytes = sizeof(cd_conv_state),
                                       .release = cd_cuda_release_conv_state};
