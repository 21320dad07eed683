/* Streams one epoch of batches.
 *
 *   cc stream.c $(pkg-config --cflags --libs cocoprep) -o stream
 *   ./stream annotations.json [config.json]
 */
#include <cocoprep.h>
#include <stdio.h>

static cp_status stream_epoch(const cp_dataset *dataset, cp_loader *loader, cp_error *error)
{
    printf("%zu images, in %zu MiB\n", cp_dataset_image_count(dataset),
           cp_loader_plan(loader)->planned_bytes >> 20);
    for (size_t i = 0; i < cp_loader_batches_per_epoch(loader); i++) {
        const cp_batch *batch;
        cp_status status = cp_loader_next(loader, &batch, error);
        if (status != CP_OK)
            return status;
        printf("batch %zu: %d images of %dx%d with %d instances\n", i, batch->size, batch->width,
               batch->height, batch->instance_count);
        cp_loader_release(loader, batch);
    }
    printf("%llu instances in all\n", (unsigned long long)cp_loader_counts(loader)->instances);
    return CP_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s ANNOTATIONS [CONFIG]\n", argv[0]);
        return 2;
    }
    cp_loader_options options = CP_LOADER_OPTIONS_INIT;
    options.batch_size = 8;
    options.mask_stride = 4;
    options.memory_budget = (size_t)512 << 20;

    cp_error error;
    cp_dataset *dataset = NULL;
    cp_pipeline *pipeline = NULL;
    cp_loader *loader = NULL;
    cp_status status = cp_dataset_open(argv[1], NULL, &dataset, &error);
    for (size_t i = 0; status == CP_OK && cp_dataset_problem(dataset, i); i++)
        fprintf(stderr, "warning: %s\n", cp_dataset_problem(dataset, i));
    if (status == CP_OK && argc > 2)
        status = cp_pipeline_read(argv[2], NULL, &pipeline, &error);
    if (status == CP_OK)
        status = cp_loader_open(dataset, pipeline, &options, &loader, &error);
    if (status == CP_OK)
        status = stream_epoch(dataset, loader, &error);
    if (status != CP_OK)
        fprintf(stderr, "error: %s\n", error.message);

    cp_loader_close(loader);
    cp_pipeline_free(pipeline);
    cp_dataset_close(dataset);
    return status != CP_OK;
}
