#include "common/inputs.h"
#include "common/scores.h"

static cp_status run(cli_call *call, cp_error *error)
{
    cp_listener listener = {cli_warn, call, &call->progress};
    cp_truth truth;
    cp_objects results = {0};
    cp_scores scores;
    int cap = cli_int(call, "--max-dets");
    cp_status status =
        cp_truth_read(call->operands[0], cli_given(call, "--crowds-as-instances"), &listener, &truth, error);
    if (status == CP_OK && truth.flagged_ignore)
        cli_note(call,
                 "note: %s: annotations with \"ignore\": 1 count as crowd regions (%zu here), where COCOeval "
                 "passes over that field",
                 call->operands[0], truth.flagged_ignore);
    if (status == CP_OK)
        status = cp_results_read(call->operands[1], &truth, &listener, &results, error);
    if (status == CP_OK)
        status =
            cp_evaluate(&truth, &results, (size_t)cap, cli_int(call, "--threads"), &listener, &scores, error);
    if (status == CP_OK)
        report_scores(call, scores.figures[CP_BOXES], scores.figures[CP_MASKS], cap);
    cp_objects_free(&results);
    cp_truth_free(&truth);
    return status;
}

const cli_command eval_command = {
    .name = "eval",
    .operands = "ANN RESULTS",
    .summary = "Score COCO results as COCOeval does, for boxes and masks",
    .details = "A detection with a file_name or a category_name goes by that, whatever its ids are.",
    .example = "data/val.json results.json --max-dets 500",
    .flags = {(const cli_flag[]){
        {"--max-dets", FLAG_INT, "N", "detections that count for each image and class", "100", .min = 1},
        CROWDS_FLAG,
        THREADS_FLAG,
        STRICT_FLAG,
        {0}}},
    .run = run,
};
