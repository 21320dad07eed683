/* Batches, from the loader's buffers to the GPU. */
#include "device.h"

/* A system that refuses, as WSL2 may, still copies from the buffer, though not in the background. */
void cd_cuda_pin(cd_device *device, void *buffer, size_t bytes)
{
    if (device->pin_count == CD_MOST_PINS || !cd_cuda_enter(device))
        return;
    if (cudaHostRegister(buffer, bytes, cudaHostRegisterDefault) == cudaSuccess)
        device->pins[device->pin_count++] = buffer;
    else
        (void)cudaGetLastError();
}

void cd_cuda_unpin_all(cd_device *device)
{
    cd_cuda_enter(device);
    cd_cuda_ok(device, cudaStreamSynchronize(device->stream), "cudaStreamSynchronize");
    if (device->upload_stream)
        cd_cuda_ok(device, cudaStreamSynchronize(device->upload_stream), "cudaStreamSynchronize");
    while (device->pin_count)
        cd_cuda_ok(device, cudaHostUnregister(device->pins[--device->pin_count]), "cudaHostUnregister");
}

/* Prediction takes only the first two arrays. */
static void upload(cd_device *device, const cp_batch *from, cp_batch *to, bool labelled, cudaStream_t stream)
{
    size_t images = (size_t)from->size, instances = (size_t)from->instance_count,
           mask_bytes = from->mask_offsets[instances];
    if (labelled && (instances > device->capacity.instances || mask_bytes > device->capacity.mask_bytes))
        cd_cuda_fail(device, CP_ERROR_ARGUMENT, "a batch has more instances than were planned");
    const struct {
        const void *to, *from;
        size_t bytes;
    } arrays[] = {
        {to->images, from->images, images * 3 * (size_t)from->height * (size_t)from->width},
        {to->sizes, from->sizes, 2 * images * sizeof *to->sizes},
        {to->ignore, from->ignore, images * (size_t)from->mask_height * (size_t)from->mask_width},
        {to->offsets, from->offsets, (images + 1) * sizeof *to->offsets},
        {to->boxes, from->boxes, 4 * instances * sizeof *to->boxes},
        {to->labels, from->labels, instances * sizeof *to->labels},
        {to->has_mask, from->has_mask, instances},
        {to->centers, from->centers, 2 * instances * sizeof *to->centers},
        {to->mask_rects, from->mask_rects, 4 * instances * sizeof *to->mask_rects},
        {to->mask_offsets, from->mask_offsets, (instances + 1) * sizeof *to->mask_offsets},
        {to->masks, from->masks, mask_bytes},
    };
    for (size_t i = 0; i < (labelled ? CP_COUNT(arrays) : 2); i++)
        if (arrays[i].bytes)
            (void)CD_CUDA(device, cudaMemcpyAsync, (void *)arrays[i].to, arrays[i].from, arrays[i].bytes,
                          cudaMemcpyHostToDevice, stream);
    to->size = from->size;
    to->height = from->height;
    to->width = from->width;
    to->mask_height = from->mask_height;
    to->mask_width = from->mask_width;
    to->instance_count = from->instance_count;
}

/* The other batch on the GPU is free: the host has waited for the last step that used it. */
void cd_cuda_stage(cd_device *device, const cp_batch *batch)
{
    cd_cuda_enter(device);
    upload(device, batch, &device->layout.batches[!device->current], true, device->upload_stream);
    if (CD_CUDA(device, cudaEventRecord, device->uploaded, device->upload_stream))
        device->staged = batch;
}

void cd_cuda_load(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                  cd_tensor image)
{
    if (batch == device->staged) {
        device->current = !device->current;
        device->staged = NULL;
        (void)CD_CUDA(device, cudaStreamWaitEvent, device->stream, device->uploaded, 0);
    } else {
        upload(device, batch, &device->layout.batches[device->current], device->bound->training,
               device->stream);
    }
    device->host->step.batch = device->layout.batches[device->current];
    cd_cuda_send(device, &device->layout.step->batch, &device->host->step.batch, sizeof *batch);
    cd_cuda_normalize(device, normalization, image);
}
