#include "offline/convert.h"
#include "common/inputs.h"
#include "formats/open.h"

static void report_conversion(cli_call *call, const cp_convert_report *report)
{
    cp_put_string(&call->json, "dataset", report->source.text);
    cp_put_int(&call->json, "images", (int64_t)report->images);
    cp_put_int(&call->json, "objects", (int64_t)report->objects);
    cp_put_open(&call->json, "losses", '{');
    for (cp_loss kind = 0; kind < CP_LOSS_KINDS; kind++) {
        cp_put_int(&call->json, cp_loss_texts[kind].key, (int64_t)report->losses[kind]);
        if (report->losses[kind])
            cp_warn(cli_warn, call, "%s: %s (%s, %zu in all)", report->source.text, cp_loss_texts[kind].what,
                    cp_loss_texts[kind].key, report->losses[kind]);
    }
    cp_put_close(&call->json, '}');
    cli_print(call, "wrote %s: %zu images with %zu objects\n", report->source.text, report->images,
              report->objects);
}

static cp_status open_val(cli_call *call, cp_dataset **val, cp_error *error)
{
    cp_dataset_request request = dataset_request_of(call);
    request.fallback_images = request.images;
    request.images = NULL;
    request.source =
        (cp_source_choice){.format = request.source.format, .format_is_hint = true, .default_split = "val"};
    return cp_dataset_load_and_warn(cli_text(call, "--val"), &request, cli_given(call, "--strict"), cli_warn,
                                    call, val, error);
}

static cp_status convert(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    cp_dataset *val = NULL;
    cp_status status = cli_given(call, "--val") ? open_val(call, &val, error) : CP_OK;
    cp_convert_options options = {.folder = cli_text(call, "--output"),
                                  .target = (cp_convert_target)cli_int(call, "--to"),
                                  .val = val,
                                  .class_file = cli_text(call, "--classes"),
                                  .threads = cli_int(call, "--threads"),
                                  .force = cli_given(call, "--force"),
                                  .strict = cli_given(call, "--strict"),
                                  .progress = &call->progress};
    cp_convert_report report;
    if (status == CP_OK)
        status = cp_convert(dataset, &options, &report, error);
    if (status == CP_OK && options.target == CP_TO_YOLO && !val)
        cli_note(call, "note: %s names the training images as its val split; --val adds a real one",
                 report.source.text);
    if (status == CP_OK)
        report_conversion(call, &report);
    cp_dataset_close(val);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    if (cli_given(call, "--val") && cli_int(call, "--to") != CP_TO_YOLO)
        return cli_wrong_call(call, error,
                              "--val needs --to yolo; for another format, convert each set by itself");
    if (cli_given(call, "--channels") || cli_given(call, "--intensity"))
        return cli_wrong_call(
            call, error,
            "convert copies images as they are; `cocoprep build` applies --channels and --intensity");
    return with_dataset(call, convert, error);
}

const cli_command convert_command = {
    .name = "convert",
    .operands = "ANN",
    .summary = "Write a dataset as COCO, YOLO, label images or DOTA",
    .details =
        "The folder gets copies of the images. Whatever the format cannot hold is counted in a warning.",
    .example = "bounded/train.json --val bounded/val.json -o for-yolo --to yolo",
    .flags = {(const cli_flag[]){
                  {"--output", FLAG_TEXT, "DIR", "Write the dataset into this folder.", .required = true},
                  {"--to", FLAG_CHOICE, "coco|yolo|labels|dota|cellpose",
                   "Write this format. Both labels and cellpose are label images, and the second puts them "
                   "beside their images.",
                   .required = true},
                  {"--val", FLAG_TEXT, "ANN", .help = "With --to yolo, write this dataset as the val split."},
                  CLASSES_FLAG,
                  FORCE_FLAG,
                  {0}},
              dataset_flags},
    .run = run,
    .stops_promptly = true,
};
