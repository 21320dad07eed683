#include "cocodet/shared.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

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
    add_to_model_help("", previous);
    for (size_t i = 1; cd_model_name(i); i++) {
        add_to_model_help(cd_model_name(i + 1) ? ", " : " or ", shortened(cd_model_name(i), previous));
        previous = cd_model_name(i);
    }
    add_to_model_help(" (default: that of the weights loaded, one that suits --minutes, or ",
                      shortened(cd_default_model_name(), previous));
    add_to_model_help("", ")");
}

const cli_flag device_flags[] = {
    {"--device", FLAG_TEXT, "DEVICE", "auto, cpu or cuda:N", .fallback = "auto"},
    {"--device-memory", FLAG_BYTES, "SIZE",
     .help = "the most to take on the GPU (default: what it has free)"},
    {"--amp", FLAG_SWITCH, .help = "half precision: bfloat16 if the device has it, else float16 on a GPU"},
    {"--precision", FLAG_CHOICE, "float32|bfloat16|float16",
     .help = "choose that yourself; float32 also forbids TF32"},
    {"--nondeterministic", FLAG_SWITCH,
     .help = "take cuDNN's fastest algorithms, even if runs then differ in rounding"},
    {"--no-graph", FLAG_SWITCH, .help = "launch GPU kernels one by one, instead of replaying a CUDA graph"},
    {0},
};

const cli_flag train_flags[] = {
    {"--model", FLAG_TEXT, "NAME", .help = model_help},
    {"--val", FLAG_TEXT, "ANN",
     .help = "a dataset to validate on (default: the val split of ANN, if it has one)"},
    {"--val-images", FLAG_TEXT, "DIR", .help = "its images (default: beside it, or else in --images)"},
    CLASSES_FLAG,
    {"--batch-size", FLAG_INT, "N|auto",
     "images in a step, for each rank; auto takes the most that fit (default: 4, or fewer to suit --minutes)",
     .min = 1, .max = 65536},
    {"--epochs", FLAG_INT, "N", "the length of the run (default: from the data)", .min = 1},
    {"--steps", FLAG_INT, "N", "its length in steps instead", .min = 1},
    {"--minutes", FLAG_NUMBER, "N", "or in time: the schedule is fitted to end by then", .min = 0.001,
     .max = 1e7},
    {"--lr", FLAG_NUMBER, "RATE",
     "the learning rate (default: one that suits the model, scaled to the batch)", .max = 1e38},
    {"--load-from", FLAG_TEXT, "WEIGHTS", .help = "start from a model, with any classes, or from a backbone"},
    {"--pretrained", FLAG_SWITCH,
     .help = "start a ResNet from its ImageNet weights, which are downloaded once (default: from scratch)"},
    {"--max-masks", FLAG_INT, "N", "the most positives in a batch's mask loss (default: all)", .min = 1},
    {0},
};

const cli_flag predict_flags[] = {
    {"--model", FLAG_TEXT, "NAME", .help = "what the weights must be"},
    {"--max-dets", FLAG_INT, "N", "the most detections in an image (default: from the data)", .min = 1,
     .max = 1e6},
    {"--score-thr", FLAG_NUMBER, "T",
     "the least score (default: the weights' operating threshold for objects, and 0.05 for AP and -o)",
     .max = 1},
    {"--soft-nms", FLAG_SWITCH, .help = "lower the scores of overlapping boxes, instead of dropping them"},
    {"--rotated-boxes", FLAG_SWITCH,
     .help = "give each mask the least rectangle around it, as a rotated box"},
    {"--scale", FLAG_NUMBER, "F", "run images at this factor of their size (default: as in training)",
     .min = 0.001, .max = 1000},
    {"--tile", FLAG_INT, "N",
     "run larger images in tiles of this side, after scaling; 0 for none (default: that of the weights)",
     .max = CP_MAX_SIDE},
    {"--tile-overlap", FLAG_INT, "N", "what neighbouring tiles share (default: an eighth)", .min = 1,
     .max = CP_MAX_SIDE},
    {"--config", FLAG_TEXT, "FILE", .help = "its model, val_pipeline and test replace those of the weights"},
    {"--draw", FLAG_TEXT, "DIR", .help = "also write each image with its detections"},
    {"--memory-budget", FLAG_BYTES, "SIZE", .help = "refuse to take more"},
    EXACT_FLAG,
    PROFILE_FLAG,
    {0},
};

static const char *without_prefix(const char *loss)
{
    const char *prefix = strstr(loss, "loss_");
    return prefix ? prefix + strlen("loss_") : loss;
}

typedef struct {
    const char *names[MOST_SHOWN_LOSSES];
    double values[MOST_SHOWN_LOSSES];
    size_t count;
} shown_losses;

/* A cascade's "s0.loss_cls", "s1.loss_cls" and so on are summed as "cls". */
static shown_losses losses_by_kind(const cd_step *step)
{
    shown_losses losses = {0};
    for (size_t i = 0; i < step->loss_count; i++) {
        const char *name = without_prefix(step->loss_names[i]);
        size_t kind = 0;
        while (kind < losses.count && strcmp(losses.names[kind], name) != 0)
            kind++;
        if (kind == MOST_SHOWN_LOSSES)
            continue;
        losses.names[kind] = name;
        losses.values[kind] += step->losses[i];
        losses.count = CP_MAX(losses.count, kind + 1);
    }
    return losses;
}

/* A terminal gets a line that is redrawn, and a log file one every ten seconds. */
static void show_step(display *shown, const cd_step *step)
{
    shown_losses losses = losses_by_kind(step);
    double weight = shown->step.step ? 0.1 : 1;
    double now = cp_seconds();
    shown->step = *step;
    shown->mean_seconds += weight * (step->seconds - shown->mean_seconds);
    for (size_t i = 0; i < losses.count; i++)
        shown->mean_losses[i] += weight * (losses.values[i] - shown->mean_losses[i]);
    bool lasting = step->step == step->steps || !isatty(STDERR_FILENO);
    if (step->step < step->steps && now - shown->last_printed < (lasting ? 10 : 0.2))
        return;
    shown->last_printed = now;
    long left = (long)(shown->mean_seconds * (double)(step->steps - step->step));
    cp_buffer line = {0};
    cp_buffer_printf(&line, "%lld/%lld", (long long)step->step, (long long)step->steps);
    for (size_t i = 0; i < losses.count; i++)
        cp_buffer_printf(&line, "  %s %.3f", losses.names[i], shown->mean_losses[i]);
    cp_buffer_printf(&line, "  %.2f s/step  %s  %ld:%02ld:%02ld left", shown->mean_seconds,
                     cp_format_size(cp_peak_resident_bytes()).text, left / 3600, left / 60 % 60, left % 60);
    const char *text = cp_buffer_string(&line);
    if (lasting)
        cli_note(shown->call, "%s", text);
    else
        cli_status_line(shown->call, text);
    cp_buffer_free(&line);
}

static void show_scores(display *shown, const cd_scores *scores)
{
    if (scores->images == scores->all_images) {
        format_scores(&shown->scores, scores->bbox, scores->segm, scores->max_detections, scores->details);
        shown->has_scores = true;
    }
    if (!shown->step.step)
        return;
    const cp_counting *counting = &scores->details->counting;
    cp_buffer line = {0};
    cp_buffer_printf(&line, "epoch %lld", (long long)shown->step.epoch);
    if (scores->images < scores->all_images)
        cp_buffer_printf(&line, ", on %zu of %zu images", scores->images, scores->all_images);
    const cp_rotated_scores *rotated = scores->details->rotated;
    if (rotated)
        cp_buffer_printf(&line, ": rotated AP50 %.3f, AP %.3f", rotated->ap50, rotated->ap);
    else
        cp_buffer_printf(&line, ": box AP %.3f", scores->bbox[0]);
    if (scores->segm[0] >= 0)
        cp_buffer_printf(&line, ", mask AP %.3f", scores->segm[0]);
    if (counting->f1 > 0)
        cp_buffer_printf(&line, "; from a score of %g, precision %.3f, recall %.3f, count error %.1f%%",
                         counting->threshold, counting->precision, counting->recall,
                         100 * counting->count_error);
    cli_note(shown->call, "%s", cp_buffer_string(&line));
    cp_buffer_free(&line);
}

static bool show(void *user, const cd_event *event)
{
    display *shown = user;
    cli_call *call = shown->call;
    if (event->kind == CD_EVENT_NOTE)
        cli_note(call, "%s", event->message);
    if (event->kind == CD_EVENT_WARNING)
        cli_warn(call, event->message);
    if (event->kind == CD_EVENT_PROGRESS)
        call->progress.report(call, event->message, event->done, event->total);
    if (event->kind == CD_EVENT_STEP)
        show_step(shown, event->step);
    if (event->kind == CD_EVENT_SCORES)
        show_scores(shown, event->scores);
    if (event->kind == CD_EVENT_SELF_CHECK)
        shown->self_check = *event->self_check;
    if (event->kind == CD_EVENT_PROFILE)
        put_profile(call, event->profile);
    shown->detections += event->kind == CD_EVENT_DETECTION;
    return !cli_interrupted();
}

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
                              .on_event = show,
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
                                .on_event = show,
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

static void put_bytes(cp_buffer *json, const char *part, size_t bytes)
{
    char key[32];
    char number[24];
    snprintf(key, sizeof key, "%s_bytes", part);
    snprintf(number, sizeof number, "%zu", bytes); /* a plan that overflows is SIZE_MAX */
    cp_put_raw(json, key, number);
}

void put_plan(cli_call *call, const cd_memory_plan *plan, bool print)
{
    enum { HOST, DEVICE };
    int model = plan->device_bytes ? DEVICE : HOST;
    const struct {
        const char *name;
        size_t bytes;
        int place;
    } parts[] = {
        {.name = "process", .bytes = plan->process_bytes, .place = HOST},
        {.name = "loader", .bytes = plan->loader_bytes, .place = HOST},
        {.name = "weight", .bytes = plan->weight_bytes, .place = model},
        {.name = "optimizer", .bytes = plan->optimizer_bytes, .place = model},
        {.name = "activation", .bytes = plan->activation_bytes, .place = model},
        {.name = "workspace", .bytes = plan->workspace_bytes, .place = model},
        {.name = "validation", .bytes = plan->validation_bytes, .place = HOST},
        {.name = "runtime", .bytes = plan->runtime_bytes, .place = HOST},
        {.name = "planned", .bytes = plan->planned_bytes, .place = HOST},
        {.name = "device_runtime", .bytes = plan->device_runtime_bytes, .place = DEVICE},
        {.name = "device", .bytes = plan->device_bytes, .place = DEVICE},
    };
    for (size_t i = 0; i < CP_COUNT(parts); i++)
        put_bytes(&call->json, parts[i].name, parts[i].bytes);
    cp_put_string(&call->json, "device", plan->device);
    cp_put_string(&call->json, "precision", plan->precision);
    cp_put_string(&call->json, "rung", plan->rung);
    for (int place = HOST; print && place <= model; place++) {
        if (place == DEVICE)
            cli_print(call, "\non %s, in %s:\n", plan->device, plan->precision);
        for (size_t i = 0; i < CP_COUNT(parts); i++)
            if (parts[i].place == place)
                cli_print(call, "%-16s%10s\n", parts[i].name, cp_format_size(parts[i].bytes).text);
    }
}
