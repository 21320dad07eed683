#include "cocodet/options.h"

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_predict_options options = predict_options_of(&shown);
    cp_status status = cd_evaluate(&options, error);
    if (status == CP_OK)
        report_scores(call, &shown.scores, true);
    free_score_report(&shown.scores);
    return status;
}

const cli_command eval_command = {
    .name = "eval",
    .operands = "WEIGHTS ANN",
    .summary = "Predict on a labelled set, score as COCOeval does, and count the objects",
    .example = "run/best.safetensors data/val.json",
    .flags = {NULL, predict_flags, device_flags, dataset_flags},
    .run = run,
};
