#include "common/inputs.h"

#include "loader/counts.h"

const cli_flag dataset_flags[] = {
    {"--images", FLAG_TEXT, "DIR",
     .help = "the folder of images (default: the usual places beside the annotations)"},
    THREADS_FLAG,
    STRICT_FLAG,
    {0},
};

const cli_flag loader_flags[] = {
    {"--config", FLAG_TEXT, "FILE", .help = "JSON with an MMDetection transform list as \"pipeline\""},
    SEED_FLAG,
    {"--no-shuffle", FLAG_SWITCH, .help = "take images in the file's order"},
    {"--no-cache", FLAG_SWITCH, .help = "keep no decoded images"},
    EXACT_FLAG,
    {"--memory-budget", FLAG_BYTES, "SIZE",
     .help = "for the whole process, as 512M or 12G (default: what is free)"},
    {0},
};

const cli_flag batch_flags[] = {
    {"--batch-size", FLAG_INT, "N", "samples in a batch", "2", .min = 1, .max = 65536},
    {"--mask-stride", FLAG_INT, "S", "sample masks at every S-th pixel", "1", .min = 1, .max = 256},
    {"--mask-format", FLAG_CHOICE, "packed|dense", "how the loader holds masks", .fallback = "packed"},
    {0},
};

static cp_status open_dataset(cli_call *call, cp_dataset **dataset, cp_error *error)
{
    cp_dataset_request request = {cli_text(call, "--images"), cli_int(call, "--threads"),
                                  cli_given(call, "--no-images") ? CP_IMAGES_UNSEEN : CP_IMAGES_PROBED,
                                  &call->progress};
    return cp_dataset_load_and_warn(call->operands[0], &request, cli_given(call, "--strict"), cli_warn, call,
                                    dataset, error);
}

cp_status with_dataset(cli_call *call, cp_status (*use)(cli_call *, const cp_dataset *, cp_error *),
                       cp_error *error)
{
    cp_dataset *dataset;
    cp_status status = open_dataset(call, &dataset, error);
    if (status == CP_OK)
        status = use(call, dataset, error);
    cp_dataset_close(dataset);
    return status;
}

cp_loader_options loader_options_of(cli_call *call)
{
    return (cp_loader_options){.struct_size = sizeof(cp_loader_options),
                               .batch_size = cli_int(call, "--batch-size"),
                               .threads = cli_int(call, "--threads"),
                               .mask_stride = cli_int(call, "--mask-stride"),
                               .seed = cli_seed(call),
                               .memory_budget = cli_bytes(call, "--memory-budget"),
                               .mask_format = (cp_mask_format)cli_int(call, "--mask-format"),
                               .no_shuffle = cli_given(call, "--no-shuffle"),
                               .no_cache = cli_given(call, "--no-cache"),
                               .exact = cli_given(call, "--exact"),
                               .strict = cli_given(call, "--strict"),
                               .warn = cli_warn,
                               .warn_user = call};
}

cp_status with_loader(cli_call *call, const cp_loader_options *options,
                      cp_status (*use)(cli_call *, const cp_dataset *, cp_loader *, cp_error *),
                      cp_error *error)
{
    cp_pipeline *pipeline = NULL;
    cp_dataset *dataset = NULL;
    cp_loader *loader = NULL;
    if (cli_given(call, "--config"))
        CP_TRY(cp_pipeline_read(cli_text(call, "--config"), NULL, &pipeline, error));
    cp_status status = open_dataset(call, &dataset, error);
    if (status == CP_OK)
        status = cp_loader_open(dataset, pipeline, options, &loader, error);
    if (status == CP_OK)
        status = use(call, dataset, loader, error);
    cp_loader_close(loader);
    cp_dataset_close(dataset);
    cp_pipeline_free(pipeline);
    return status;
}

void report_counts(cli_call *call, const cp_counts *counts)
{
    cp_buffer text = {0};
    cp_counts_describe(&text, counts);
    cli_print(call, "%s\n", cp_buffer_string(&text));
    cp_buffer_free(&text);
    cp_put_counts(&call->json, "counts", counts);
}
