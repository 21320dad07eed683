#include "offline/synth.h"
#include "common/inputs.h"

static cp_status run(cli_call *call, cp_error *error)
{
    cp_synth_options options = {.folder = call->operands[0],
                                .force = cli_given(call, "--force"),
                                .train_images = cli_int(call, "--images"),
                                .val_images = cp_divide_up(cli_int(call, "--images"), 5),
                                .instances = cli_int(call, "--instances"),
                                .seed = cli_seed(call),
                                .threads = cli_int(call, "--threads"),
                                .progress = &call->progress};
    cli_size(call, "--size", &options.width, &options.height);
    CP_TRY(cp_synth(&options, error));
    cli_print(call, "wrote %s: %d training and %d validation images of %dx%d, with %d instances each\n",
              options.folder, options.train_images, options.val_images, options.width, options.height,
              options.instances);
    cp_put_int(&call->json, "train_images", options.train_images);
    cp_put_int(&call->json, "val_images", options.val_images);
    return CP_OK;
}

const cli_command synth_command = {
    .name = "synth",
    .operands = "DIR",
    .summary = "Make a crowded dataset of coloured shapes",
    .details = "The folder gets train.json, val.json with a fifth as many other images, and images/.",
    .example = "data --images 20 --instances 250 --size 1280x720",
    .flags = {(const cli_flag[]){
        {"--images", FLAG_INT, "N", "Make N training images.", "100", .min = 1, .max = 1e7},
        {"--instances", FLAG_INT, "K", "Put K shapes in each image.", "250", .max = 1e6},
        {"--size", FLAG_SIZE, "WxH", "Make the images this size.", .fallback = "1280x720"},
        SEED_FLAG,
        THREADS_FLAG,
        FORCE_FLAG,
        {0}}},
    .run = run,
    .stops_promptly = true,
};
