#include "offline/split.h"
#include "common/inputs.h"

static cp_status split(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    cp_split_options options = {cli_text(call, "--output"), cli_given(call, "--force"),
                                cli_number(call, "--val"), cli_seed(call)};
    cp_split_part parts[2];
    CP_TRY(cp_split(dataset, &options, parts, error));
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "val" : "train";
        cli_print(call, "wrote %s.json: %zu images from %zu sources, with %zu annotations\n",
                  cp_path_join(options.folder, name).text, parts[i].images, parts[i].sources,
                  parts[i].annotations);
        cp_put_open(&call->json, name, '{');
        cp_buffer_printf(&call->json, "\"sources\":%zu,\"images\":%zu,\"annotations\":%zu}", parts[i].sources,
                         parts[i].images, parts[i].annotations);
    }
    return CP_OK;
}

static cp_status run(cli_call *call, cp_error *error)
{
    return with_dataset(call, split, error);
}

const cli_command split_command = {
    .name = "split",
    .operands = "ANN",
    .summary = "Divide a dataset into train.json and val.json",
    .details = "Tiles of one source image stay on one side. The folder also gets a link to the images.",
    .example = "bounded/annotations.json -o bounded --val 0.2",
    .flags = {(const cli_flag[]){{"--output", FLAG_TEXT, "DIR", "the folder to write", .required = true},
                                 {"--val", FLAG_NUMBER, "SHARE", "of the source images", "0.2", .min = 0.0001,
                                  .max = 0.9999},
                                 SEED_FLAG,
                                 FORCE_FLAG,
                                 NO_IMAGES_FLAG,
                                 {0}},
              dataset_flags},
    .run = run,
};
