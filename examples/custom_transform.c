/* A transform of your own: by chance, inverts the picture and ignores instances that touch its edge.
 *
 *   cc custom_transform.c $(pkg-config --cflags --libs cocoprep) -o custom_transform
 *   ./custom_transform annotations.json
 */
#include <cocoprep.h>
#include <stdio.h>

static void invert(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    (void)values;
    for (int i = 0; i < count; i++) {
        red[i] ^= 255;
        green[i] ^= 255;
        blue[i] ^= 255;
    }
}

static bool apply(cp_sample *sample, const double *args, void *user)
{
    (void)user;
    if (cp_sample_random(sample) >= args[0])
        return true;
    cp_sample_recolor(sample, invert, NULL, 0);
    for (int i = 0; i < cp_sample_instance_count(sample); i++) {
        float box[4];
        cp_sample_box(sample, i, box);
        if (box[0] <= 0 || box[1] <= 0 || box[2] >= (float)cp_sample_width(sample) ||
            box[3] >= (float)cp_sample_height(sample))
            cp_sample_drop(sample, i, CP_FATE_IGNORE);
    }
    return true;
}

static const cp_number_arg args[] = {{"prob", .default_value = 0.5, .min = 0, .max = 1}, {0}};
static const cp_transform transform = {sizeof(cp_transform), "Negative", args, .apply = apply};

int main(int argc, char **argv)
{
    const char *config =
        "[{\"type\": \"RandomCrop\", \"crop_size\": [128, 128]}, {\"type\": \"Negative\", \"prob\": 1}]";
    cp_pipeline_options options = CP_PIPELINE_OPTIONS_INIT;
    options.transforms = (const cp_transform *const[]){&transform, NULL};

    cp_error error;
    cp_dataset *dataset = NULL;
    cp_pipeline *pipeline = NULL;
    cp_loader *loader = NULL;
    const cp_batch *batch;
    bool loaded = cp_dataset_open(argc > 1 ? argv[1] : "annotations.json", NULL, &dataset, &error) == CP_OK &&
                  cp_pipeline_parse(config, &options, &pipeline, &error) == CP_OK &&
                  cp_loader_open(dataset, pipeline, NULL, &loader, &error) == CP_OK &&
                  cp_loader_next(loader, &batch, &error) == CP_OK;
    if (loaded)
        printf("%d instances kept, %d ignored\n", batch->instance_count,
               (int)cp_loader_counts(loader)->ignored);
    else
        fprintf(stderr, "error: %s\n", error.message);

    cp_loader_close(loader);
    cp_pipeline_free(pipeline);
    cp_dataset_close(dataset);
    return !loaded;
}
