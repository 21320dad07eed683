#include "cocodet/shared.h"

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_predict_options options = predict_options_of(&shown);
    if (!options.output && !options.draw)
        return cli_wrong_call(call, error, "give -o FILE, --draw DIR or both");
    CP_TRY(cd_predict(&options, error));
    cli_print(call, "%zu detections; wrote %s%s%s\n", shown.detections, options.output ? options.output : "",
              options.output && options.draw ? " and " : "", options.draw ? options.draw : "");
    cp_put_int(&call->json, "detections", (int64_t)shown.detections);
    cp_put_int(&call->json, "peak_rss_bytes", (int64_t)cp_peak_resident_bytes());
    return CP_OK;
}

const cli_command predict_command = {
    .name = "predict",
    .operands = "WEIGHTS INPUT",
    .summary = "Find objects, and write COCO results or pictures",
    .details = "INPUT is a COCO file, a folder or an image. Masks are RLE at the image's own size.",
    .example = "run/best.safetensors photos -o results.json --draw pictures",
    .flags = {(const cli_flag[]){{"--output", FLAG_TEXT, "FILE", .help = "the results to write"}, {0}},
              predict_flags, device_flags, dataset_flags},
    .run = run,
};
