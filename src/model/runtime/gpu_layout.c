#include "model/runtime/gpu_layout.h"

#include "base/memory.h"
#include "model/graph/program.h"

static size_t pixels_of(cd_shape shape, int stride)
{
    return (size_t)shape.batch * (size_t)(shape.height / stride) * (size_t)(shape.width / stride);
}

static void carve_batch(cp_carver *carver, cp_batch *batch, const cd_capacity *capacity)
{
    size_t images = (size_t)CP_MAX(capacity->training.batch, capacity->predicting.batch);
    batch->images =
        cp_carve(carver, CP_MAX(pixels_of(capacity->training, 1), pixels_of(capacity->predicting, 1)), 3);
    CP_CARVE(carver, batch->sizes, 2 * images);
    CP_CARVE(carver, batch->ignore, pixels_of(capacity->training, cd_target_stride(capacity->graph)));
    CP_CARVE(carver, batch->offsets, images + 1);
    CP_CARVE(carver, batch->boxes, 4 * capacity->instances);
    CP_CARVE(carver, batch->labels, capacity->instances);
    CP_CARVE(carver, batch->has_mask, capacity->instances);
    CP_CARVE(carver, batch->centers, 2 * capacity->instances);
    CP_CARVE(carver, batch->mask_rects, 4 * capacity->instances);
    CP_CARVE(carver, batch->mask_offsets, capacity->instances + 1);
    CP_CARVE(carver, batch->masks, capacity->mask_bytes);
}

cd_tensor cd_gpu_filters(const cd_capacity *capacity, const cd_node *node)
{
    const cd_value *values = capacity->graph->values;
    return (cd_tensor){NULL,
                       node->depthwise ? 1 : cd_blocks(values[node->output].channels) * CD_BLOCK,
                       values[node->inputs[0]].channels,
                       node->kernel,
                       node->kernel,
                       capacity->precision};
}

static size_t value_bytes(const cd_capacity *capacity, int value)
{
    cd_tensor training = cd_value_tensor(capacity->graph->values[value], capacity->training),
              predicting = cd_value_tensor(capacity->graph->values[value], capacity->predicting);
    training.precision = predicting.precision = capacity->precision;
    return CP_MAX(cd_tensor_bytes(training), cd_tensor_bytes(predicting));
}

static void carve_for_nodes(cp_carver *carver, cd_gpu_layout *layout, const cd_capacity *capacity)
{
    const cd_graph *graph = capacity->graph;
    size_t images = (size_t)CP_MAX(capacity->training.batch, 1), all_filters = 0, largest_filters = 0,
           widest = 0, scratch = CD_GPU_PARTS * sizeof(double);
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        size_t channels = (size_t)cd_blocks(graph->values[node->output].channels) * CD_BLOCK,
               sums = node->depthwise ? (size_t)(node->kernel * node->kernel) : 2,
               maps =
                   cp_size_add(value_bytes(capacity, node->inputs[0]), value_bytes(capacity, node->output));
        widest = CP_MAX(widest, channels);
        scratch = CP_MAX(scratch, sums * CP_MAX(images, CD_GPU_PARTS) * channels * sizeof(float));
        if (node->op == CD_OP_MAX_POOL)
            scratch = CP_MAX(scratch, maps);
        if (node->op != CD_OP_CONV)
            continue;
        size_t filters = cd_gpu_filter_room(cd_gpu_filters(capacity, node));
        all_filters += filters;
        largest_filters = CP_MAX(largest_filters, filters);
        /* Some of cuDNN's algorithms first copy all three operands into another layout. */
        scratch = CP_MAX(scratch, cp_size_add(maps, filters + 16 * CP_MIB));
    }
    /* These come first, in multiples of the alignment that cuDNN may want. */
    layout->scratch = cp_carve(carver, layout->scratch_bytes = cp_size_align(scratch, 256), 1);
    CP_CARVE(carver, layout->filters, all_filters);
    layout->filter_gradient = cp_carve(carver, capacity->training.batch ? largest_filters : 0, 1);
    CP_CARVE(carver, layout->shared, 2 * widest + 2);
    CP_CARVE(carver, layout->totals, 2 * images * widest);
}

static void carve_losses(cp_carver *carver, cd_gpu_loss_work *work, const cd_capacity *capacity)
{
    cd_shape shape = capacity->training;
    size_t priors = (size_t)shape.batch * (size_t)cd_prior_count(shape.height, shape.width), planes = 0;
    for (int batch = 1; batch <= shape.batch; batch++)
        planes = CP_MAX(planes, (size_t)(batch * cd_gpu_mask_shares(batch)));
    CP_CARVE(carver, work->boxes, 4 * priors);
    CP_CARVE(carver, work->background, priors);
    CP_CARVE(carver, work->candidate, priors);
    CP_CARVE(carver, work->claims, priors);
    CP_CARVE(carver, work->instance, priors);
    CP_CARVE(carver, work->iou, priors);
    CP_CARVE(carver, work->matched, capacity->instances);
    CP_CARVE(carver, work->positives, priors);
    CP_CARVE(carver, work->first_of, (size_t)shape.batch + 1);
    CP_CARVE(carver, work->dice, 3 * priors);
    CP_CARVE(carver, work->windows, priors);
    CP_CARVE(carver, work->partial, 2 * CD_GPU_PARTS);
    shape.batch = 1;
    CP_CARVE(carver, work->by_features,
             planes * pixels_of(shape, cd_mask_stride(capacity->graph)) * CD_PROTOTYPES);
}

static void carve_detection(cp_carver *carver, cd_gpu_detect_work *work, const cd_capacity *capacity)
{
    size_t columns = (size_t)(capacity->predicting.width / cd_mask_stride(capacity->graph));
    CP_CARVE(carver, work->pool, CD_LEVELS * (size_t)capacity->candidates);
    CP_CARVE(carver, work->found, CD_LEVELS * (size_t)capacity->candidates);
    CP_CARVE(carver, work->grid.logits, pixels_of(capacity->predicting, cd_mask_stride(capacity->graph)));
    CP_CARVE(carver, work->grid.firsts, columns);
    CP_CARVE(carver, work->grid.lasts, columns);
    CP_CARVE(carver, work->runs, columns ? CD_GPU_RUNS : 0);
}

size_t cd_gpu_lay_out(cd_gpu_layout *layout, const cd_capacity *capacity, void *block)
{
    cp_carver carver = {.base = block};
    carve_for_nodes(&carver, layout, capacity);
    CP_CARVE(&carver, layout->step, 1);
    CP_CARVE(&carver, layout->results, 1);
    CP_CARVE(&carver, layout->class_of_label, capacity->labels);
    for (int i = 0; i < (capacity->training.batch ? 2 : 1); i++)
        carve_batch(&carver, &layout->batches[i], capacity);
    carve_losses(&carver, &layout->loss, capacity);
    carve_detection(&carver, &layout->detect, capacity);
    return carver.used;
}

size_t cd_gpu_workspace_bytes(const cd_capacity *capacity)
{
    return cd_gpu_lay_out(&(cd_gpu_layout){0}, capacity, NULL);
}

/* An allowance for the driver, and for as much of cuDNN's code as is touched. */
size_t cd_gpu_host_bytes(const cd_capacity *capacity)
{
    return 1536 * CP_MIB + capacity->labels * sizeof(int);
}

const cd_backend cd_absent_gpu_backend = {
    .channels_last = true,
    .device_runtime_bytes = CD_GPU_RUNTIME_BYTES,
    .workspace_bytes = cd_gpu_workspace_bytes,
    .runtime_bytes = cd_gpu_host_bytes,
};
