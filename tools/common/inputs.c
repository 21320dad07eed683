#include "common/inputs.h"

#include <stdlib.h>

#include "formats/open.h"
#include "loader/counts.h"
#include "loader/data_config.h"
#include "loader/loader.h"

const cli_flag dataset_flags[] = {
    {"--images", FLAG_TEXT, "DIR",
     .help = "Look for the images in this folder. By default they are sought beside the labels.",
     .heading = "Reading the dataset"},
    FORMAT_FLAG,
    SPLIT_FLAG,
    {"--wrong-size", FLAG_CHOICE, "skip|scale|keep",
     "If an image is not the size that its labels state, skip it, scale the labels, or keep them as they "
     "are.",
     .fallback = "skip"},
    CROWDS_FLAG,
    {"--bit-depth", FLAG_INT, "N",
     "16-bit images use only N of their bits. By default this is found for each image.", .min = 8, .max = 16},
    {"--channels", FLAG_TEXT, "LIST",
     .help = "Show the network one to three of the images' channels, counted from 0, such as 2,0."},
    {"--intensity", FLAG_TEXT, "HOW",
     .help =
         "Choose which pixel values become 0 to 255, with bits:N, range:LOW,HIGH or percentile:LOW,HIGH."},
    STRICT_FLAG,
    THREADS_FLAG,
    {0},
};

const cli_flag loader_flags[] = {
    {"--config", FLAG_TEXT, "FILE",
     .help = "Read settings from this JSON file. Its \"pipeline\" is a list of MMDetection's transforms.",
     .heading = "The loader"},
    SEED_FLAG,
    {"--no-shuffle", FLAG_SWITCH, .help = "Take the images in the dataset's order."},
    {"--filter-empty-gt", FLAG_SWITCH, .help = "Leave out images that have no annotations."},
    {"--min-size", FLAG_INT, "PIXELS", "Leave out images that have a side shorter than this.",
     .max = CP_MAX_SIDE},
    {"--group-by-aspect-ratio", FLAG_SWITCH, .help = "Make each batch all landscape or all portrait."},
    {"--oversample-thr", FLAG_NUMBER, "SHARE",
     "Repeat the images of any class that occurs in less than this share of the images.", .max = 1},
    {"--sample-by", FLAG_CHOICE, "image|area|objects",
     .help =
         "Draw each image equally often, or in proportion to its area or its objects. The default is image."},
    {"--no-cache", FLAG_SWITCH, .help = "Keep no decoded images in memory."},
    {"--cache-dir", FLAG_TEXT, "DIR",
     .help = "Keep decoded images in this folder, where other processes and later runs find them."},
    {"--cache-dir-limit", FLAG_BYTES, "SIZE",
     .help = "Keep that folder within this size. The default is half of the disk's free space."},
    EXACT_FLAG,
    MEMORY_BUDGET_FLAG,
    {0},
};

const cli_flag batch_flags[] = {
    {"--batch-size", FLAG_INT, "N", "Put N samples in a batch.", "2", .min = 1, .max = 65536,
     .heading = "What a batch holds"},
    {"--mask-stride", FLAG_INT, "S", "Keep every S-th pixel of a mask, across and down.", "1", .min = 1,
     .max = 256},
    {"--mask-format", FLAG_CHOICE, "packed|dense",
     "Hold masks as bits within their boxes, or as bytes over the whole sample.", .fallback = "packed"},
    {0},
};

const cli_flag label_flags[] = {
    CLASSES_FLAG,
    SEG_MAPS_FLAG,
    SEG_CLASSES_FLAG,
    {"--rotated-boxes", FLAG_SWITCH, .help = "Also give each instance's rotated box."},
    {"--keep-angles", FLAG_SWITCH,
     .help = "Give rotated boxes, and let an instance that a crop cuts keep its angle."},
    {0},
};

cp_reading reading_of(const cli_call *call)
{
    return (cp_reading){.crowds_as_instances = cli_given(call, "--crowds-as-instances"),
                        .bit_depth = (uint8_t)cli_int(call, "--bit-depth"),
                        .wrong_size = (cp_wrong_size)cli_int(call, "--wrong-size"),
                        .channels = cli_text(call, "--channels"),
                        .intensity = cli_text(call, "--intensity")};
}

static void show_note(void *call, const char *message)
{
    cli_note(call, "note: %s", message);
}

cp_dataset_request dataset_request_of(cli_call *call)
{
    return (cp_dataset_request){
        cli_text(call, "--images"),
        cli_int(call, "--threads"),
        cli_given(call, "--no-images") ? CP_IMAGES_UNSEEN : CP_IMAGES_PROBED,
        &call->progress,
        .class_file = cli_text(call, "--classes"),
        .seg_maps = cli_text(call, "--seg-maps"),
        .seg_classes = cli_int(call, "--seg-classes"),
        .reading = reading_of(call),
        .source = {.format = cli_text(call, "--format"), .split = cli_text(call, "--split")},
        .keep_records = true,
        .note = show_note};
}

static cp_status open_dataset(cli_call *call, cp_dataset_request request, cp_dataset **dataset,
                              cp_error *error)
{
    return cp_dataset_load_and_warn(call->operands[0], &request, cli_given(call, "--strict"), cli_warn, call,
                                    dataset, error);
}

cp_status with_dataset(cli_call *call, cp_status (*use)(cli_call *, const cp_dataset *, cp_error *),
                       cp_error *error)
{
    cp_dataset *dataset;
    cp_status status = open_dataset(call, dataset_request_of(call), &dataset, error);
    if (status == CP_OK)
        status = use(call, dataset, error);
    cp_dataset_close(dataset);
    return status;
}

cp_loader_options loader_options_of(cli_call *call)
{
    bool keep_angles = cli_given(call, "--keep-angles");
    return (cp_loader_options){.struct_size = sizeof(cp_loader_options),
                               .batch_size = cli_int(call, "--batch-size"),
                               .threads = cli_int(call, "--threads"),
                               .mask_stride = cli_int(call, "--mask-stride"),
                               .seed = cli_seed(call),
                               .memory_budget = cli_bytes(call, "--memory-budget"),
                               .mask_format = (cp_mask_format)cli_int(call, "--mask-format"),
                               .no_shuffle = cli_given(call, "--no-shuffle"),
                               .no_cache = cli_given(call, "--no-cache"),
                               .cache_dir = cli_text(call, "--cache-dir"),
                               .cache_dir_limit = cli_bytes(call, "--cache-dir-limit"),
                               .exact = cli_given(call, "--exact"),
                               .strict = cli_given(call, "--strict"),
                               .warn = cli_warn,
                               .warn_user = call,
                               .rotated_boxes = keep_angles || cli_given(call, "--rotated-boxes"),
                               .keep_angles = keep_angles};
}

void note_pipeline(cli_call *call, const cp_pipeline *pipeline)
{
    if (pipeline && pipeline->note)
        cli_note(call, "note: %s: %s", cli_text(call, "--config"), pipeline->note);
}

/* What with_loader opens. */
typedef struct {
    cJSON *tree;
    cp_data_config data;
    const char **class_names;
    cp_pipeline *pipeline;
    cp_dataset *dataset;
    cp_loader *loader;
} inputs;

static cp_status read_config(const char *path, inputs *in, cp_error *error)
{
    CP_TRY(cp_json_tree_read(path, &in->tree, error));
    CP_TRY(cp_pipeline_from_tree(in->tree, path, NULL, &in->pipeline, error));
    CP_TRY(cp_data_config_read(in->tree, path, &in->data, error));
    if (!in->data.classes)
        return CP_OK;
    const char **next = in->class_names =
        cp_alloc((size_t)cJSON_GetArraySize(in->data.classes) + 1, sizeof *next);
    if (!next)
        return cp_fail_memory(error, "the classes");
    for (const cJSON *name = in->data.classes->child; name; name = name->next)
        *next++ = name->valuestring;
    return CP_OK;
}

/* Flags come before the config. */
static cp_dataset_request request_with_config(cli_call *call, const inputs *in)
{
    cp_dataset_request request = dataset_request_of(call);
    if (!request.class_file) {
        request.classes = in->class_names;
        request.class_file = *in->data.class_file.text ? in->data.class_file.text : NULL;
    }
    if (!request.seg_maps && *in->data.seg_maps.text)
        request.seg_maps = in->data.seg_maps.text;
    if (!request.seg_classes)
        request.seg_classes = in->data.seg_classes;
    return request;
}

static void override_sampling(const cli_call *call, cp_data_config *data)
{
    data->filter_empty_gt |= cli_given(call, "--filter-empty-gt");
    data->group_by_aspect_ratio |= cli_given(call, "--group-by-aspect-ratio");
    if (cli_given(call, "--sample-by"))
        data->sample_by = (cp_sample_by)cli_int(call, "--sample-by");
    if (cli_given(call, "--min-size"))
        data->min_size = cli_int(call, "--min-size");
    if (cli_given(call, "--oversample-thr"))
        data->oversample_thr = cli_number(call, "--oversample-thr");
}

static void note_sampling(cli_call *call, const cp_batch_format *format)
{
    const cp_epoch_list *list = &format->list;
    size_t images = format->sampler.dataset->usable_count;
    if (list->filtered_images)
        cli_note(call, "note: the filters leave out %zu of %zu images, which have %zu instances",
                 list->filtered_images, images, list->filtered_instances);
    if (list->samples != images - list->filtered_images)
        cli_note(call, "note: an epoch has %zu samples of %zu images", list->samples,
                 images - list->filtered_images);
}

static cp_status open_inputs(cli_call *call, cp_loader_options options, inputs *in, cp_error *error)
{
    if (cli_given(call, "--config"))
        CP_TRY(read_config(cli_text(call, "--config"), in, error));
    note_pipeline(call, in->pipeline);
    cp_dataset_request request = request_with_config(call, in);
    if (request.seg_maps && !(in->pipeline && in->pipeline->with_semantic))
        cp_warn(cli_warn, call,
                "%s: its semantic maps are not loaded; set with_seg in the pipeline's LoadAnnotations",
                request.seg_maps);
    CP_TRY(open_dataset(call, request, &in->dataset, error));
    override_sampling(call, &in->data);
    cp_data_config_apply(&in->data, &options);
    CP_TRY(cp_loader_open(in->dataset, in->pipeline, &options, &in->loader, error));
    note_sampling(call, &in->loader->format);
    return CP_OK;
}

cp_status with_loader(cli_call *call, const cp_loader_options *options,
                      cp_status (*use)(cli_call *, const cp_dataset *, cp_loader *, cp_error *),
                      cp_error *error)
{
    inputs in = {0};
    cp_status status = open_inputs(call, *options, &in, error);
    if (status == CP_OK)
        status = use(call, in.dataset, in.loader, error);
    cp_loader_close(in.loader);
    cp_dataset_close(in.dataset);
    cp_pipeline_free(in.pipeline);
    free(in.class_names);
    cJSON_Delete(in.tree);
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
