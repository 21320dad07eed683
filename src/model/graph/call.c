#include "model/graph/call.h"

cd_tensor cd_value_tensor(const cd_capacity *capacity, int value, cd_shape shape)
{
    const cd_value *v = &capacity->graph->values[value];
    int rois = v->capacity_per_image * shape.batch;
    if (v->domain == CD_LIST)
        return (cd_tensor){.height = v->capacity + v->capacity_per_candidate * capacity->candidates + rois};
    if (v->domain == CD_ROI_MAP)
        return (cd_tensor){.batch = rois,
                           .channels = v->channels,
                           .height = v->side,
                           .width = v->side,
                           .precision = capacity->precision};
    return (cd_tensor){.batch = shape.batch,
                       .channels = v->channels,
                       .height = cp_divide_up(shape.height, v->stride),
                       .width = cp_divide_up(shape.width, v->stride),
                       .precision = capacity->precision};
}

size_t cd_value_bytes(const cd_capacity *capacity, int value, cd_shape shape)
{
    const cd_value *v = &capacity->graph->values[value];
    cd_tensor tensor = cd_value_tensor(capacity, value, shape);
    if (v->domain == CD_LIST)
        return CD_LIST_HEADER_FLOATS * sizeof(float) + (size_t)tensor.height * v->item_bytes;
    return cd_tensor_bytes(tensor);
}

cd_call cd_shaped_call(const cd_capacity *capacity, size_t node, cd_shape shape, bool training)
{
    cd_call call = {.capacity = capacity,
                    .node = &capacity->graph->nodes[node],
                    .node_number = node,
                    .training = training};
    for (int i = 0; i < call.node->input_count; i++) {
        call.in[i] = cd_value_tensor(capacity, call.node->inputs[i], shape);
        call.in_gradient[i] = call.in[i];
    }
    if (call.node->output != CD_NONE) {
        call.out = cd_value_tensor(capacity, call.node->output, shape);
        call.out_gradient = call.out;
    }
    return call;
}

int cd_largest_calls(const cd_capacity *capacity, size_t node, cd_call calls[2])
{
    int count = 0;
    for (int training = 0; training < 2; training++) {
        cd_shape shape = training ? capacity->training : capacity->predicting;
        if (shape.batch && cd_node_runs(&capacity->graph->nodes[node], training))
            calls[count++] = cd_shaped_call(capacity, node, shape, training);
    }
    return count;
}
