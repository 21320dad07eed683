#include <stdlib.h>

#include "base/memory.h"
#include "base/safetensors.h"
#include "common/inputs.h"
#include "common/protect.h"

static cp_status write_tensors(FILE *file, const cp_batch *batch, uint8_t *dense, cp_error *error)
{
    int64_t b = batch->size, n = batch->instance_count;
    /* Four-byte types come first, so that each stays aligned. */
    const struct {
        cp_tensor_info info;
        const void *data; /* NULL for an output that is not asked for */
    } fields[] = {
        {{"offsets", CP_TENSOR_I32, 1, {b + 1}}, batch->offsets},
        {{"boxes", CP_TENSOR_F32, 2, {n, 4}}, batch->boxes},
        {{"rotated_boxes", CP_TENSOR_F32, 2, {n, 5}}, batch->rotated_boxes},
        {{"keypoints", CP_TENSOR_F32, 3, {n, batch->keypoint_count, 3}}, batch->keypoints},
        {{"labels", CP_TENSOR_I32, 1, {n}}, batch->labels},
        {{"centers", CP_TENSOR_F32, 2, {n, 2}}, batch->centers},
        {{"areas", CP_TENSOR_F32, 1, {n}}, batch->areas},
        {{"sizes", CP_TENSOR_I32, 2, {b, 2}}, batch->sizes},
        {{"to_source", CP_TENSOR_F32, 3, {b, 2, 3}}, batch->to_source},
        {{"image_index", CP_TENSOR_I32, 1, {b}}, batch->image_index},
        {{"annotation_index", CP_TENSOR_I32, 1, {n}}, batch->annotation_index},
        {{"images",
          batch->pixel_type == CP_FLOAT32 ? CP_TENSOR_F32 : CP_TENSOR_U8,
          4,
          {b, 3, batch->height, batch->width}},
         batch->images},
        {{"has_mask", CP_TENSOR_U8, 1, {n}}, batch->has_mask},
        {{"ignore", CP_TENSOR_U8, 3, {b, batch->mask_height, batch->mask_width}}, batch->ignore},
        {{"semantic", CP_TENSOR_U8, 3, {b, batch->semantic_height, batch->semantic_width}}, batch->semantic},
    };
    cp_tensor_info tensors[CP_COUNT(fields) + 1];
    size_t count = 0;
    for (size_t i = 0; i < CP_COUNT(fields); i++)
        if (fields[i].data)
            tensors[count++] = fields[i].info;
    tensors[count++] = (cp_tensor_info){"masks", CP_TENSOR_U8, 3, {n, batch->mask_height, batch->mask_width}};
    const char *const metadata[] = {"format", "cocoprep-batch", "format_version", "1", NULL};
    CP_TRY(cp_safetensors_begin(file, tensors, count, metadata, error));
    for (size_t i = 0; i < CP_COUNT(fields); i++)
        if (fields[i].data)
            fwrite(fields[i].data, 1, cp_tensor_bytes(&fields[i].info), file);
    for (int i = 0; i < n; i++) {
        cp_batch_expand_mask(batch, i, dense);
        fwrite(dense, (size_t)batch->mask_width, (size_t)batch->mask_height, file);
    }
    return CP_OK;
}

static cp_status dump(cli_call *call, const cp_dataset *dataset, cp_loader *loader, cp_error *error)
{
    const char *path = cli_text(call, "--output");
    CP_TRY(protect_inputs(call, path, dataset, error));
    const cp_batch *batch;
    cp_loader_seek(loader, 0, (uint64_t)cli_int(call, "--skip"));
    CP_TRY(cp_loader_next(loader, &batch, error));
    cp_output output;
    CP_TRY(cp_output_open(&output, path, error));
    uint8_t *dense = cp_alloc((size_t)batch->mask_width, (size_t)batch->mask_height);
    cp_status status =
        dense ? write_tensors(output.file, batch, dense, error) : cp_fail_memory(error, "a mask");
    free(dense);
    CP_TRY(cp_output_finish(&output, status, error));
    cp_put_string(&call->json, "output", path);
    cp_put_int(&call->json, "epoch", (int64_t)batch->epoch);
    cli_print(call, "wrote %s: %dx%d, ", path, batch->width, batch->height);
    report_counts(call, cp_loader_counts(loader));
    return CP_OK;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_loader_options options = loader_options_of(call);
    options.prefetch = 1;
    return with_loader(call, &options, dump, error);
}

const cli_command dump_command = {
    .name = "dump",
    .operands = "ANN",
    .summary = "Write one batch as safetensors",
    .details = "Images are RGB and NCHW, and masks are dense.",
    .example = "data/train.json --config configs/crop-and-limit.json -o batch.safetensors",
    .flags = {(const cli_flag[]){
                  {"--output", FLAG_TEXT, "FILE", "Write the batch to this file.", .required = true},
                  {"--skip", FLAG_INT, "K", "Skip K batches first, going on into later epochs if need be.",
                   .fallback = "0"},
                  {0}},
              loader_flags, batch_flags, label_flags, dataset_flags},
    .run = run,
};
