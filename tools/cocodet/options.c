#include "cocodet/options.h"

#include <stdio.h>
#include <string.h>

#include "cocodet/profile.h"

static char model_help[1024];

/* "-s" for "family-s" after "family-tiny". */
static const char *shortened(const char *name, const char *previous)
{
    const char *size = strrchr(name, '-');
    bool same_family = size && strncmp(name, previous, (size_t)(size - name) + 1) == 0;
    return same_family ? size : name;
}

static void add_to_model_help(const char *before, const char *text)
{
    size_t length = strlen(model_help);
    snprintf(model_help + length, sizeof model_help - length, "%s%s", before, text);
}

void write_model_help(void)
{
    const char *previous = cd_model_name(0);
    add_to_model_help("Train this model: ", previous);
    for (size_t i = 1; cd_model_name(i); i++) {
        add_to_model_help(cd_model_name(i + 1) ? ", " : " or ", shortened(cd_model_name(i), previous));
        previous = cd_model_name(i);
    }
    add_to_model_help(". The default is that of --load-from, or one that suits --minutes, or else ",
                      cd_default_model_name());
    add_to_model_help("", ".");
}

const cli_flag device_flags[] = {
    {"--device", FLAG_TEXT, "DEVICE", "Run on cpu or on cuda:N. With auto, a GPU is taken if there is one.",
     .fallback = "auto", .heading = "The device"},
    {"--device-memory", FLAG_BYTES, "SIZE",
     .help = "Take at most this much of the GPU's memory. The default is what it has free."},
    {"--amp", FLAG_SWITCH,
     .help = "Use mixed precision: bfloat16 if the device has it, or else float16 on a GPU."},
    {"--precision", FLAG_CHOICE, "float32|bfloat16|float16",
     .help = "Use exactly this precision. With float32, a GPU does not use TF32 either."},
    {"--nondeterministic", FLAG_SWITCH,
     .help = "Take cuDNN's fastest algorithms, even if two runs then differ in rounding."},
    {"--no-graph", FLAG_SWITCH, .help = "Launch GPU kernels one by one, instead of replaying a CUDA graph."},
    {0},
};

const cli_flag train_flags[] = {
    {"--model", FLAG_TEXT, "NAME", .help = model_help, .heading = "The model and its training"},
    {"--val", FLAG_TEXT, "ANN",
     .help = "Validate on this dataset. The default is the val split of ANN, if it has one."},
    {"--val-images", FLAG_TEXT, "DIR",
     .help =
         "Look for its images in this folder. By default they are sought beside it, and then in --images."},
    CLASSES_FLAG,
    {"--batch-size", FLAG_INT, "N|auto",
     "Each process trains on N images in a step, and auto takes the most that fit. The default is 4, or "
     "fewer to suit --minutes.",
     .min = 1, .max = 65536},
    {"--epochs", FLAG_INT, "N",
     "Train for N epochs. By default the length of the run is chosen from the data.", .min = 1},
    {"--steps", FLAG_INT, "N", "Train for N steps.", .min = 1},
    {"--minutes", FLAG_NUMBER, "N", "Train for N minutes. The schedule is fitted to end on time.",
     .min = 0.001, .max = 1e7},
    {"--lr", FLAG_NUMBER, "RATE",
     "Use this learning rate. The default suits the model, and is scaled to the batch size.", .max = 1e38},
    {"--load-from", FLAG_TEXT, "WEIGHTS",
     .help = "Start from these weights, which may have other classes or be only a backbone."},
    {"--pretrained", FLAG_SWITCH,
     .help = "Start a ResNet backbone from ImageNet weights, which are downloaded once. Otherwise a run "
             "starts from scratch."},
    {"--max-masks", FLAG_INT, "N",
     "Put at most N of a batch's positives into the mask loss. The default is all of them.", .min = 1},
    {0},
};

const cli_flag predict_flags[] = {
    {"--model", FLAG_TEXT, "NAME", .help = "Fail unless the weights are of this model.",
     .heading = "Prediction"},
    {"--max-dets", FLAG_INT, "N",
     "Keep at most N detections in an image. By default this follows the most crowded labelled image.",
     .min = 1, .max = 1e6},
    {"--score-thr", FLAG_NUMBER, "T",
     "Keep detections with at least this score. By default objects are counted from the weights' operating "
     "threshold, and AP and -o go down to 0.05.",
     .max = 1},
    {"--soft-nms", FLAG_SWITCH, .help = "Lower the scores of overlapping boxes, instead of dropping them."},
    {"--rotated-boxes", FLAG_SWITCH,
     .help = "Give each mask a rotated box, which is its minimum-area rectangle."},
    {"--scale", FLAG_NUMBER, "F", "Resize images by this factor. By default they have the scale of training.",
     .min = 0.001, .max = 1000},
    {"--tile", FLAG_INT, "N",
     "Cut images that are larger than N pixels after scaling into tiles, or never with 0. The weights hold "
     "the default.",
     .max = CP_MAX_SIDE},
    {"--tile-overlap", FLAG_INT, "N",
     "Let neighbouring tiles overlap by N pixels. The default is that of the weights, or an eighth of a "
     "tile.",
     .min = 1, .max = CP_MAX_SIDE},
    {"--config", FLAG_TEXT, "FILE",
     .help =
         "Use the model, val_pipeline and test sections of this config in place of those in the weights."},
    {"--draw", FLAG_TEXT, "DIR", .help = "Write each image into this folder, with its objects drawn on it."},
    MEMORY_BUDGET_FLAG,
    EXACT_FLAG,
    PROFILE_FLAG,
    {0},
};

/* In options zero means the default, and a negative number stands for a real zero. */
static double number_or_negative(const cli_call *call, const char *name)
{
    double number = cli_number(call, name);
    return cli_given(call, name) && number == 0 ? -1 : number;
}

cd_train_options train_options_of(display *shown)
{
    cli_call *call = shown->call;
    cp_reading reading = reading_of(call);
    bool largest = cli_given(call, "--batch-size") && strcmp(cli_text(call, "--batch-size"), "auto") == 0;
    return (cd_train_options){.struct_size = sizeof(cd_train_options),
                              .annotations = call->operands[0],
                              .images = cli_text(call, "--images"),
                              .val_annotations = cli_text(call, "--val"),
                              .val_images = cli_text(call, "--val-images"),
                              .model = cli_text(call, "--model"),
                              .config = cli_text(call, "--config"),
                              .work_dir = cli_text(call, "--work-dir"),
                              .load_from = cli_text(call, "--load-from"),
                              .pretrained = cli_given(call, "--pretrained"),
                              .device = cli_text(call, "--device"),
                              .learning_rate = number_or_negative(call, "--lr"),
                              .steps = cli_int(call, "--steps"),
                              .epochs = cli_int(call, "--epochs"),
                              .batch_size = largest ? 0 : cli_int(call, "--batch-size"),
                              .largest_batch = largest,
                              .threads = cli_int(call, "--threads"),
                              .max_masks = cli_int(call, "--max-masks"),
                              .seed = cli_seed(call),
                              .memory_budget = cli_bytes(call, "--memory-budget"),
                              .resume = cli_given(call, "--resume"),
                              .no_shuffle = cli_given(call, "--no-shuffle"),
                              .no_cache = cli_given(call, "--no-cache"),
                              .cache_dir = cli_text(call, "--cache-dir"),
                              .cache_dir_limit = cli_bytes(call, "--cache-dir-limit"),
                              .exact = cli_given(call, "--exact"),
                              .strict = cli_given(call, "--strict"),
                              .on_event = show_event,
                              .user = shown,
                              .amp = cli_given(call, "--amp"),
                              .no_graph = cli_given(call, "--no-graph"),
                              .nondeterministic = cli_given(call, "--nondeterministic"),
                              .precision = cli_text(call, "--precision"),
                              .device_memory = cli_bytes(call, "--device-memory"),
                              .filter_empty_gt = cli_given(call, "--filter-empty-gt"),
                              .group_by_aspect_ratio = cli_given(call, "--group-by-aspect-ratio"),
                              .min_size = (int)number_or_negative(call, "--min-size"),
                              .oversample_thr = number_or_negative(call, "--oversample-thr"),
                              .crowds_as_instances = reading.crowds_as_instances,
                              .bit_depth = reading.bit_depth,
                              .wrong_size = reading.wrong_size,
                              .channels = reading.channels,
                              .intensity = reading.intensity,
                              .sample_by = (int)number_or_negative(call, "--sample-by"),
                              .minutes = cli_number(call, "--minutes"),
                              .class_file = cli_text(call, "--classes"),
                              .format = cli_text(call, "--format"),
                              .split = cli_text(call, "--split")};
}

cd_predict_options predict_options_of(display *shown)
{
    const cli_call *call = shown->call;
    cp_reading reading = reading_of(call);
    return (cd_predict_options){.struct_size = sizeof(cd_predict_options),
                                .weights = call->operands[0],
                                .input = call->operands[1],
                                .images = cli_text(call, "--images"),
                                .output = cli_text(call, "--output"),
                                .draw = cli_text(call, "--draw"),
                                .model = cli_text(call, "--model"),
                                .config = cli_text(call, "--config"),
                                .device = cli_text(call, "--device"),
                                .scale = cli_number(call, "--scale"),
                                .score_threshold = number_or_negative(call, "--score-thr"),
                                .max_detections = cli_int(call, "--max-dets"),
                                .threads = cli_int(call, "--threads"),
                                .memory_budget = cli_bytes(call, "--memory-budget"),
                                .soft_nms = cli_given(call, "--soft-nms"),
                                .exact = cli_given(call, "--exact"),
                                .strict = cli_given(call, "--strict"),
                                .on_event = show_event,
                                .user = shown,
                                .amp = cli_given(call, "--amp"),
                                .no_graph = cli_given(call, "--no-graph"),
                                .nondeterministic = cli_given(call, "--nondeterministic"),
                                .precision = cli_text(call, "--precision"),
                                .device_memory = cli_bytes(call, "--device-memory"),
                                .crowds_as_instances = reading.crowds_as_instances,
                                .bit_depth = reading.bit_depth,
                                .wrong_size = reading.wrong_size,
                                .channels = reading.channels,
                                .intensity = reading.intensity,
                                .tile_size = (int)number_or_negative(call, "--tile"),
                                .tile_overlap = cli_int(call, "--tile-overlap"),
                                .format = cli_text(call, "--format"),
                                .split = cli_text(call, "--split"),
                                .profile = cli_given(call, "--profile"),
                                .rotated_boxes = cli_given(call, "--rotated-boxes")};
}
