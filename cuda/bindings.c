/* For each recent shape of batch: cuDNN's descriptors and algorithms, and the step as a CUDA graph. */
#include "device.h"

static void drop_graph(cd_device *device, cd_binding *binding)
{
    if (binding->graph)
        cd_cuda_ok(device, cudaGraphExecDestroy(binding->graph), "cudaGraphExecDestroy");
    binding->graph = NULL;
}

void cd_cuda_unbind(cd_device *device, cd_binding *binding)
{
    drop_graph(device, binding);
    cd_cuda_convolutions_free(device, binding->convolutions);
    *binding = (cd_binding){0};
}

void cd_cuda_bind(cd_device *device, cd_shape shape, bool training)
{
    cd_cuda_enter(device);
    cd_binding *chosen = NULL, *oldest = device->bindings;
    for (cd_binding *binding = device->bindings; binding < device->bindings + CD_BINDINGS; binding++) {
        if (binding->training == training && memcmp(&binding->shape, &shape, sizeof shape) == 0)
            chosen = binding;
        if (binding->last_used < oldest->last_used)
            oldest = binding;
    }
    if (!chosen) {
        cd_cuda_unbind(device, chosen = oldest);
        *chosen = (cd_binding){shape, training, .convolutions = cd_cuda_convolutions_create(device)};
    }
    if (!chosen->convolutions)
        cd_cuda_fail(device, CP_ERROR_MEMORY, "the host is out of memory");
    chosen->last_used = ++device->bind_count;
    device->bound = chosen;
}

/* A shape's first step runs directly: cuDNN loads code and allocates then, which a capture forbids. */
void cd_cuda_begin_step(cd_device *device, int kind)
{
    cd_binding *binding = device->bound;
    if (binding->graph_kind != kind)
        drop_graph(device, binding);
    binding->graph_kind = kind;
    if (binding->graph)
        device->mode = CD_REPLAYING;
    else if (binding->has_run && !device->capacity.no_graph &&
             CD_CUDA(device, cudaStreamBeginCapture, device->stream, cudaStreamCaptureModeThreadLocal))
        device->mode = CD_CAPTURING;
    binding->has_run = true;
}

void cd_cuda_end_step(cd_device *device)
{
    cd_binding *binding = device->bound;
    if (device->mode == CD_CAPTURING) {
        cudaGraph_t captured = NULL;
        if (cd_cuda_ok(device, cudaStreamEndCapture(device->stream, &captured),
                       "capturing the step (--no-graph avoids that)"))
            (void)CD_CUDA(device, cudaGraphInstantiateWithFlags, &binding->graph, captured, 0);
        if (captured)
            cd_cuda_ok(device, cudaGraphDestroy(captured), "cudaGraphDestroy");
    }
    if (device->mode != CD_DIRECT)
        (void)CD_CUDA(device, cudaGraphLaunch, binding->graph, device->stream);
    device->mode = CD_DIRECT;
}
