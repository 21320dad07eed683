#include "common/inputs.h"
#include "common/scores.h"
#include "formats/open.h"
#include "formats/source.h"

/* A COCO file is scored as it stands, without its images. The other formats need those for their sizes. */
static cp_status read_truth(cli_call *call, const cp_listener *listener, cp_truth *truth, cp_error *error)
{
    const char *path = call->operands[0];
    cp_dataset_request request = dataset_request_of(call);
    cp_path file;
    CP_TRY(cp_find_coco_file(path, &request.source, &file, error));
    if (*file.text)
        return cp_truth_read(file.text, request.reading.crowds_as_instances, listener, truth, error);
    cp_dataset *dataset;
    cp_status status =
        cp_dataset_load_with_truth(path, &request, false, cli_warn, call, &dataset, truth, error);
    if (status == CP_OK && dataset->is_folder)
        status = cp_fail(error, CP_ERROR_DATA, "%s: has no labels to score against; name a labelled dataset",
                         path);
    cp_dataset_close(dataset);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_listener listener = {cli_warn, call, &call->progress};
    cp_truth truth = {0};
    cp_objects results = {0};
    cp_scores scores;
    int cap = cli_int(call, "--max-dets");
    cp_status status = read_truth(call, &listener, &truth, error);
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
        FORMAT_FLAG,
        SPLIT_FLAG,
        CROWDS_FLAG,
        THREADS_FLAG,
        STRICT_FLAG,
        {0}}},
    .run = run,
};
