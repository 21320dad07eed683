#include "ops/losses/totals.cuh"

loss_totals cd_cuda_begin_loss(cd_device *device, const cd_call *call, const cd_gpu_loss_sums &sums,
                               float first_weight, float second_weight)
{
    const cd_gpu_layout &layout = device->layout;
    loss_totals totals = {};
    totals.sums = sums;
    totals.arrivals = layout.counters->arrivals;
    totals.options = &layout.step->loss_options;
    totals.losses = &layout.results->losses;
    totals.first_loss = call->node->first_loss;
    totals.terms = call->node->operation->loss_names[1] ? 2 : 1;
    totals.weights[0] = first_weight;
    totals.weights[1] = second_weight;
    cd_cuda_send_loss_options(device, call->loss_options);
    return totals;
}

void cd_cuda_share_normalizer(cd_device *device, const loss_totals &totals)
{
    if (cd_is_distributed(&device->capacity))
        cd_cuda_all_reduce(device, totals.sums.normalizer, 1, true);
}

static __global__ void count_for_normalizer(const int *items, double each, double *normalizer)
{
    *normalizer = items ? *items * each : each;
}

void cd_cuda_find_normalizer(cd_device *device, const loss_totals &totals, const int *items, double each)
{
    LAUNCH(device, count_for_normalizer, 1, 1, items, each, totals.sums.normalizer);
    cd_cuda_share_normalizer(device, totals);
}

void cd_cuda_clear_input_gradients(cd_device *device, const cd_call *call)
{
    for (int i = 0; i < call->node->input_count; i++)
        if (call->in_gradient[i].data)
            cd_cuda_zero(device, call->in_gradient[i].data, cd_tensor_bytes(call->in_gradient[i]));
}
