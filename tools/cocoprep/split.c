#include "offline/split.h"
#include "common/inputs.h"

static const char *const part_names[] = {"train", "val"};

/* The classes whose instances all lie on the other side. */
static void report_missing_classes(cli_call *call, const cp_dataset *dataset, const cp_split_report *report,
                                   int side)
{
    cp_buffer names = {0};
    size_t missing = 0;
    cp_put_open(&call->json, "missing_classes", '[');
    for (size_t label = 0; label < dataset->category_count; label++) {
        if (report->parts[side].instances[label] || !report->parts[!side].instances[label])
            continue;
        const char *name = cp_dataset_class_name(dataset, label);
        cp_put_string(&call->json, NULL, name);
        if (missing++ < CP_PROBLEM_EXAMPLES)
            cp_buffer_printf(&names, "%s\"%.60s\"", names.length ? ", " : "", name);
    }
    cp_put_close(&call->json, ']');
    if (missing > CP_PROBLEM_EXAMPLES)
        cp_buffer_printf(&names, " and %zu more (--json lists them)", missing - CP_PROBLEM_EXAMPLES);
    if (missing)
        cp_warn(cli_warn, call,
                "%s.json has no instance of %s, so %s cannot be %s; try another --seed or --val, or label "
                "more images",
                cp_path_join(cli_text(call, "--output"), part_names[side]).text, cp_buffer_string(&names),
                missing == 1 ? "that class" : "those classes", side ? "scored" : "learnt");
    call->json.failed |= names.failed;
    cp_buffer_free(&names);
}

static void report_part(cli_call *call, const cp_dataset *dataset, const cp_split_report *report, int side)
{
    const cp_split_part *part = &report->parts[side];
    cli_print(call, "wrote %s.json: %zu images from %zu sources, with %zu annotations\n",
              cp_path_join(cli_text(call, "--output"), part_names[side]).text, part->images, part->sources,
              part->annotations);
    cp_put_open(&call->json, part_names[side], '{');
    cp_put_int(&call->json, "sources", (int64_t)part->sources);
    cp_put_int(&call->json, "images", (int64_t)part->images);
    cp_put_int(&call->json, "annotations", (int64_t)part->annotations);
    report_missing_classes(call, dataset, report, side);
    cp_put_close(&call->json, '}');
}

static cp_status split(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    cp_split_options options = {.folder = cli_text(call, "--output"),
                                .force = cli_given(call, "--force"),
                                .val_share = cli_number(call, "--val"),
                                .seed = cli_seed(call),
                                .progress = &call->progress};
    cp_split_report report;
    cp_status status = cp_split(dataset, &options, &report, error);
    if (status == CP_OK && report.sources.copies)
        cli_note(
            call,
            "note: by their content or names, %zu images are copies of others; each stays with its original",
            report.sources.copies);
    if (status == CP_OK && report.sources.all_equal)
        cli_note(call,
                 "note: all the image files have the same content, so only their names tell them apart");
    for (int side = 0; side < 2 && status == CP_OK; side++)
        report_part(call, dataset, &report, side);
    cp_split_report_free(&report);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    return with_dataset(call, split, error);
}

const cli_command split_command = {
    .name = "split",
    .operands = "ANN",
    .summary = "Divide a dataset into train.json and val.json",
    .details = "The tiles and copies of a photo stay on one side. The folder also gets a link to the images.",
    .example = "bounded/annotations.json -o bounded --val 0.2",
    .flags = {(const cli_flag[]){
                  {"--output", FLAG_TEXT, "DIR", "Write the two files into this folder.", .required = true},
                  {"--val", FLAG_NUMBER, "SHARE", "Put this share of the photos in val.json.", "0.2",
                   .min = 0.0001, .max = 0.9999},
                  SEED_FLAG,
                  FORCE_FLAG,
                  NO_IMAGES_FLAG,
                  {0}},
              dataset_flags},
    .run = run,
};
