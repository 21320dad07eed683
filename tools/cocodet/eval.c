#include "cocodet/shared.h"
#include "common/scores.h"

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_predict_options options = predict_options_of(&shown);
    CP_TRY(cd_evaluate(&options, error));
    report_scores(call, shown.scores.bbox, shown.scores.segm, shown.scores.max_detections);
    return CP_OK;
}

const cli_command eval_command = {
    .name = "eval",
    .operands = "WEIGHTS ANN",
    .summary = "Predict on a labelled set, and score as COCOeval does",
    .example = "run/best.safetensors data/val.json",
    .flags = {predict_flags, device_flags, dataset_flags},
    .run = run,
};
