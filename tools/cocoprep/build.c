#include "offline/build.h"
#include "common/inputs.h"
#include "loader/counts.h"

static void print_report(cli_call *call, const cp_build_report *report, const char *folder)
{
    cp_put_build_report(&call->json, report);
    cli_print(call, "%zu images became %zu (%zu copied as they were), with %.2f times the pixels\n",
              report->source_images, report->images, report->copied_images,
              (double)report->pixels / (double)report->source_pixels);
    cli_print(call,
              "%zu of %zu instances are whole in some image; %zu annotations in all, at most %zu in one\n",
              report->whole_instances, report->instances, report->annotations, report->most_annotations);
    if (report->baked.samples) {
        cp_buffer text = {0};
        cp_counts_describe(&text, &report->baked);
        cli_print(call, "the pipeline made %s\n", cp_buffer_string(&text));
        cp_buffer_free(&text);
    }
    cli_print(call, "wrote %s\n", cp_path_join(folder, "annotations.json").text);
    if (report->unfit.length)
        cp_warn(cli_warn, call,
                "%zu instances fit whole in no tile, and %s lists them; raise --max-instances or --tile",
                report->instances - report->whole_instances, cp_path_join(folder, "report.json").text);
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
                                .repeat = cli_int(call, "--repeat"),
                                .seed = cli_seed(call),
                                .exact = cli_given(call, "--exact"),
                                .strict = cli_given(call, "--strict"),
                                .jpeg_quality = cli_int(call, "--quality"),
                                .threads = cli_int(call, "--threads"),
                                .progress = &call->progress,
                                .warn = cli_warn,
                                .warn_user = call};
    cli_size(call, "--tile", &options.tile.width, &options.tile.height);
    cp_build_report report;
    cp_status status = cp_build(dataset, &options, &report, error);
    if (status == CP_OK)
        print_report(call, &report, options.folder);
    cp_buffer_free(&report.unfit);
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
    return with_dataset(call, build, error);
}

const cli_command build_command = {
    .name = "build",
    .operands = "ANN",
    .summary = "Write a COCO set with a bound on annotations per image, without losing a label",
    .details = "Crowded images are cut into overlapping tiles, so that every instance is whole in at least "
               "one and all "
               "that a tile shows is labelled. The folder gets annotations.json, images/ and report.json.",
    .example = "data/train.json -o bounded --max-instances 100",
    .flags = {(const cli_flag[]){
                  {"--output", FLAG_TEXT, "DIR", "the folder to write", .required = true},
                  {"--max-instances", FLAG_INT, "N",
                   "the most annotations in an image, pieces and crowds included", .min = 1},
                  {"--tile", FLAG_SIZE, "WxH", .help = "the largest an image may be"},
                  {"--max-side", FLAG_INT, "PIXELS", "first shrink images with a longer side", .min = 1},
                  {"--config", FLAG_TEXT, "FILE",
                   .help = "write samples of this pipeline instead; those over a bound are still cut"},
                  {"--repeat", FLAG_INT, "N", "samples for each image, with --config", "1", .min = 1,
                   .max = 1e6},
                  SEED_FLAG,
                  EXACT_FLAG,
                  {"--quality", FLAG_INT, "Q", "of the JPEGs that are written", "95", .min = 1, .max = 100},
                  FORCE_FLAG,
                  {0}},
              dataset_flags},
    .run = run,
};
