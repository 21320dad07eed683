#include <stdlib.h>

#include "common/inputs.h"
#include "offline/build.h"
#include "offline/records.h"

static void print_report(cli_call *call, const cp_build_report *report, const char *folder)
{
    if (cli_given(call, "--json"))
        cp_put_build_report(&call->json, report);
    cli_print(call, "%s%zu images became %zu (%zu copied as they were), with %.2f times the pixels\n",
              cli_given(call, "--shard") ? "this shard's part of " : "", report->source_images,
              report->images, report->copied_images,
              (double)report->pixels / (double)CP_MAX(report->source_pixels, 1));
    cli_print(call,
              "%zu of %zu instances are whole in some image; %zu annotations in all, at most %zu in one\n",
              report->whole_instances, report->instances, report->annotations, report->most_annotations);
    if (report->baked.samples) {
        cp_buffer text = {0};
        cp_counts_describe(&text, &report->baked);
        cli_print(call, "the pipeline made %s\n", cp_buffer_string(&text));
        cp_buffer_free(&text);
    }
    if (cli_given(call, "--shard"))
        cli_print(call, "wrote %s; when all shards are there, run `cocoprep merge %s`\n", folder,
                  cli_text(call, "--output"));
    else
        cli_print(call, "wrote %s\n", cp_path_join(folder, "annotations.json").text);
    if (report->unfit.length)
        cp_warn(cli_warn, call,
                "%zu instances fit whole in no tile, and %s lists them; raise --max-instances or --tile",
                report->instances - report->whole_instances, cp_path_join(folder, "report.json").text);
    size_t omitted = cp_count_omitted(report);
    if (omitted)
        cp_warn(cli_warn, call,
                "%zu of %zu instances are in no tile at all, not even as a piece, since more objects overlap "
                "there than a tile may show; raise --max-instances",
                omitted, report->instances);
    if (report->uncovered_pixels)
        cli_note(call,
                 "note: %lld pixels are left out, where even a 16-pixel tile shows more than --max-instances",
                 (long long)report->uncovered_pixels);
}

static cp_status plan_and_build(cli_call *call, const cp_dataset *dataset, const cp_build_options *options,
                                cp_error *error)
{
    cp_build_plan plan;
    CP_TRY(cp_plan_build(dataset, options, &plan, error));
    cli_print(call, "planned %s: process %s, %d %s %s\n", cp_format_size(plan.planned_bytes).text,
              cp_format_size(plan.process_bytes).text, plan.threads, plan.threads == 1 ? "thread" : "threads",
              cp_format_size(plan.worker_bytes).text);
    fflush(stdout);
    cp_build_report report;
    cp_status status = cp_build(dataset, options, &plan, &report, error);
    if (status == CP_OK)
        print_report(call, &report, options->folder);
    cp_buffer_free(&report.unfit);
    /* These differ from run to run, and without a budget the JSON is just report.json. */
    if (options->memory_budget) {
        cp_put_int(&call->json, "planned_bytes", (int64_t)plan.planned_bytes);
        cp_put_int(&call->json, "threads", plan.threads);
        cp_put_int(&call->json, "peak_rss_bytes", (int64_t)cp_peak_resident_bytes());
    }
    return status;
}

static bool parse_shard(const char *text, int *shard, int *shards)
{
    char *slash, *end;
    long index = strtol(text, &slash, 10);
    if (slash == text || *slash != '/')
        return false;
    long count = strtol(slash + 1, &end, 10);
    *shard = (int)index;
    *shards = (int)count;
    return !*end && index >= 0 && index < count && count <= 1000000;
}

static cp_status build(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    cp_pipeline *pipeline = NULL;
    if (cli_given(call, "--config"))
        CP_TRY(cp_pipeline_read(cli_text(call, "--config"), NULL, &pipeline, error));
    note_pipeline(call, pipeline);
    cp_build_options options = {.folder = cli_text(call, "--output"),
                                .force = cli_given(call, "--force"),
                                .max_instances = (size_t)cli_int(call, "--max-instances"),
                                .max_side = cli_int(call, "--max-side"),
                                .pipeline = pipeline,
                                .config_path = cli_text(call, "--config"),
                                .repeat = cli_int(call, "--repeat"),
                                .seed = cli_seed(call),
                                .exact = cli_given(call, "--exact"),
                                .strict = cli_given(call, "--strict"),
                                .jpeg_quality = cli_int(call, "--quality"),
                                .threads = cli_int(call, "--threads"),
                                .memory_budget = cli_bytes(call, "--memory-budget"),
                                .progress = &call->progress,
                                .warn = cli_warn,
                                .warn_user = call};
    cli_size(call, "--tile", &options.tile.width, &options.tile.height);
    cp_path shard_folder;
    if (cli_given(call, "--shard") &&
        parse_shard(cli_text(call, "--shard"), &options.shard, &options.shards)) {
        char name[48];
        snprintf(name, sizeof name, CP_SHARD_FOLDER, options.shard, options.shards);
        shard_folder = cp_path_join(options.folder, name);
        options.folder = shard_folder.text;
    }
    cp_status status = plan_and_build(call, dataset, &options, error);
    cp_pipeline_free(pipeline);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    bool bakes = cli_given(call, "--config");
    if (!bakes && !cli_given(call, "--max-instances") && !cli_given(call, "--tile") &&
        !cli_given(call, "--max-side"))
        return cli_wrong_call(call, error, "give --max-instances, --tile, --max-side or --config");
    if (!bakes && cli_given(call, "--repeat"))
        return cli_wrong_call(call, error, "--repeat needs --config");
    if (bakes && cli_given(call, "--max-side"))
        return cli_wrong_call(call, error,
                              "--max-side does not go with --config; put a Resize in the pipeline");
    if (cli_given(call, "--shard") && !parse_shard(cli_text(call, "--shard"), &(int){0}, &(int){0}))
        return cli_wrong_call(call, error, "--shard takes I/N with I from 0 to N-1, such as 0/8, not '%s'",
                              cli_text(call, "--shard"));
    return with_dataset(call, build, error);
}

const cli_command build_command = {
    .name = "build",
    .operands = "ANN",
    .summary = "Write a COCO set with a limit on the annotations in an image, without losing a label",
    .details = "Crowded images are cut into overlapping tiles, so that every instance is whole in at least "
               "one and all "
               "that a tile shows is labelled. The folder gets annotations.json, images/ and report.json.",
    .example = "data/train.json -o bounded --max-instances 100",
    .flags =
        {(const cli_flag[]){
             {"--output", FLAG_TEXT, "DIR", "Write the set into this folder.", .required = true},
             {"--max-instances", FLAG_INT, "N",
              "Allow at most N annotations in an image. Cut pieces and crowd regions count too.", .min = 1},
             {"--tile", FLAG_SIZE, "WxH", .help = "Cut images that are larger than this into tiles."},
             {"--max-side", FLAG_INT, "PIXELS", "First shrink any image that has a side longer than this.",
              .min = 1},
             {"--config", FLAG_TEXT, "FILE",
              .help = "Write augmented samples from this config's pipeline. Those over a limit are still cut "
                      "into tiles."},
             {"--repeat", FLAG_INT, "N", "With --config, write N samples of each image.", "1", .min = 1,
              .max = 1e6},
             {"--shard", FLAG_TEXT, "I/N",
              .help = "Build only part I of N, counted from 0. `cocoprep merge` joins the parts."},
             SEED_FLAG,
             EXACT_FLAG,
             {"--quality", FLAG_INT, "Q", "Encode JPEG tiles at this quality.", "95", .min = 1, .max = 100},
             MEMORY_BUDGET_FLAG,
             FORCE_FLAG,
             {0}},
         dataset_flags},
    .run = run,
    .stops_promptly = true,
};

static cp_status merge(cli_call *call, cp_error *error)
{
    cp_build_report report;
    cp_status status =
        cp_merge_shards(call->operands[0], cli_given(call, "--force"), &call->progress, &report, error);
    if (status == CP_OK)
        print_report(call, &report, call->operands[0]);
    cp_buffer_free(&report.unfit);
    return status;
}

const cli_command merge_command = {
    .name = "merge",
    .operands = "DIR",
    .summary = "Join the shards of a build",
    .details = "DIR gets the set that one build would have written. Its shard folders can then be removed.",
    .example = "bounded",
    .flags = {(const cli_flag[]){FORCE_FLAG, {0}}},
    .run = merge,
    .stops_promptly = true,
};
