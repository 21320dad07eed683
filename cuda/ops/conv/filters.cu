/* Filters between the weights' layout and cuDNN's. A node's own memory holds its packed filters, and then
 * their gradient. Within a step, one launch packs or unpacks those of many nodes.
 *
 * A fixed norm's scale goes into the packed filters. The convolution's result is then of the size of the
 * norm's output, so float16 holds it whatever the running variance is. */
#include "ops/conv/fixed_norm.cuh"
#include "reduce.cuh"

enum { USUAL_BLOCKS_FOR_A_NODE = 32 };
enum { MOST_PACKED_AT_ONCE = 84 };

struct filter_list {
    cd_filter_copy copies[MOST_PACKED_AT_ONCE];
    size_t count;
};

static_assert(sizeof(filter_list) + sizeof(cd_precision) <= CD_MOST_ARGUMENT_BYTES);
static_assert(sizeof(cd_filter_gradient_list) + sizeof(cd_precision) <= CD_MOST_ARGUMENT_BYTES);

static __device__ cd_tensor packed_tensor(const cd_filter_copy &copy, cd_precision precision)
{
    return {copy.packed, copy.packed_outputs, copy.inputs, copy.side, copy.side, precision};
}

/* Where a packed element lies among the weights, which are [outputs, inputs, height, width]. Narrow groups
 * share a block of channels, and each has zeros for the others' inputs. */
static __device__ int weight_at(const cd_filter_copy &copy, place at, int lane)
{
    int first_of_group = copy.grouped ? at.image % CD_BLOCK / copy.inputs * copy.inputs : 0;
    int input = at.block * CD_BLOCK + lane - first_of_group;
    return at.image < copy.outputs && input >= 0 && input < copy.inputs
               ? ((at.image * copy.inputs + input) * copy.side + at.y) * copy.side + at.x
               : (int)CD_NONE;
}

/* A norm's parameters are padded as the outputs are. */
static __device__ float scale_of(const cd_filter_copy &copy, int output)
{
    return copy.norm_weight ? copy.norm_weight[output] * inverse_deviation(copy.variance[output]) : 1;
}

/* In both kernels, the grid's y is the node. */
static __global__ void pack_filters(IN_PLACE filter_list list, cd_precision precision)
{
    cd_filter_copy copy = list.copies[blockIdx.y];
    cd_tensor packed = packed_tensor(copy, precision);
    FOR_EACH (i, vectors_of(packed)) {
        place at = place_of(packed, i);
        float scale = scale_of(copy, at.image);
        float8 values;
        FOR_LANES (lane) {
            int weight = weight_at(copy, at, lane);
            values.at[lane] = weight == CD_NONE ? 0 : scale * copy.weights[weight];
        }
        store(packed, i, values);
    }
}

/* d weight[o] += scale[o] G[o], by a warp. With a norm, it returns the thread's part of weight[o] . G[o]. */
static __device__ float unpack_output(const cd_filter_gradient &gradient, const cd_tensor &packed, int output)
{
    const cd_filter_copy &copy = gradient.copy;
    int vectors = vectors_of(packed) / packed.batch;
    float scale = scale_of(copy, output);
    float product = 0;
    for (int i = output * vectors + threadIdx.x % WARP; i < (output + 1) * vectors; i += WARP) {
        place at = place_of(packed, i);
        float8 values = load(packed, i);
        FOR_LANES (lane) {
            int weight = weight_at(copy, at, lane);
            if (weight == CD_NONE)
                continue;
            gradient.of_weights[weight] += scale * values.at[lane];
            if (copy.norm_weight)
                product += copy.weights[weight] * values.at[lane];
        }
    }
    return product;
}

static __global__ void unpack_gradients(IN_PLACE cd_filter_gradient_list list, cd_precision precision)
{
    cd_filter_gradient gradient = list.gradients[blockIdx.y];
    cd_tensor packed = packed_tensor(gradient.copy, precision);
    FOR_EACH_BY_WARP (output, gradient.copy.outputs) {
        float product = unpack_output(gradient, packed, output);
        if (!gradient.of_norm_weight)
            continue;
        product = warp_sum(product);
        if (threadIdx.x % WARP == 0)
            gradient.of_norm_weight[output] += product * inverse_deviation(gradient.copy.variance[output]);
    }
}

static cd_filter_copy copy_of(const cd_device *device, const cd_call *call)
{
    cd_tensor packed = cd_cuda_filters(device, call);
    cd_filter_copy copy = {};
    copy.weights = call->parameters[CD_CONV_WEIGHT];
    copy.norm_weight = call->parameters[CD_CONV_NORM_WEIGHT];
    copy.variance = call->parameters[CD_CONV_VARIANCE];
    copy.packed = packed.data;
    copy.outputs = cd_conv_of(call)->channels;
    copy.packed_outputs = packed.batch;
    copy.inputs = packed.channels;
    copy.side = (short)packed.height;
    copy.grouped = cd_conv_of(call)->groups != 0;
    return copy;
}

/* A few nodes get more blocks each, to fill the GPU. */
static dim3 grid_for(const cd_device *device, size_t nodes)
{
    int usual = CP_MIN(device->multiprocessors, (int)USUAL_BLOCKS_FOR_A_NODE);
    return dim3(CP_MAX(usual, device->multiprocessors / (int)nodes), (unsigned)nodes);
}

static void pack_list(cd_device *device, filter_list *list)
{
    if (list->count)
        LAUNCH(device, pack_filters, grid_for(device, list->count), THREADS, *list,
               device->capacity.precision);
    list->count = 0;
}

void cd_cuda_pack_all_filters(cd_device *device, float *weights)
{
    const cd_graph *graph = device->capacity.graph;
    const cd_cached_shape *bound = device->bound;
    filter_list list = {};
    for (size_t number = 0; cd_issuing(device) && number < graph->node_count; number++) {
        const cd_node *node = &graph->nodes[number];
        if (strcmp(node->operation->name, cd_cuda_conv.operation) != 0 ||
            !cd_node_runs(node, bound->training))
            continue;
        cd_call call = cd_shaped_call(&device->capacity, number, bound->shape, bound->training);
        for (int i = 0; i < node->parameter_count; i++)
            call.parameters[i] = weights + graph->parameters[node->parameters[i]].offset;
        list.copies[list.count++] = copy_of(device, &call);
        if (list.count == MOST_PACKED_AT_ONCE)
            pack_list(device, &list);
    }
    pack_list(device, &list);
}

void cd_cuda_pack_filters(cd_device *device, const cd_call *call)
{
    filter_list list = {};
    list.copies[list.count++] = copy_of(device, call);
    pack_list(device, &list);
}

void cd_cuda_unpack_gradients(cd_device *device)
{
    cd_filter_gradient_list *list = &device->packed_gradients;
    if (list->count)
        LAUNCH(device, unpack_gradients, grid_for(device, list->count), THREADS, *list,
               device->capacity.precision);
    list->count = 0;
}

static bool is_listed(const cd_filter_gradient_list *list, const float *of_weights)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->gradients[i].of_weights == of_weights)
            return true;
    return false;
}

/* Nodes that share their filters must add in launches of their own. */
void cd_cuda_add_filter_gradient(cd_device *device, const cd_call *call)
{
    cd_filter_gradient_list *list = &device->packed_gradients;
    cd_filter_gradient gradient = {};
    gradient.copy = copy_of(device, call);
    gradient.of_weights = call->parameter_gradients[CD_CONV_WEIGHT];
    gradient.of_norm_weight = call->parameter_gradients[CD_CONV_NORM_WEIGHT];
    if (list->count == CD_MOST_FILTER_GRADIENTS || is_listed(list, gradient.of_weights))
        cd_cuda_unpack_gradients(device);
    list->gradients[list->count++] = gradient;
    if (!device->in_step)
        cd_cuda_unpack_gradients(device);
}
