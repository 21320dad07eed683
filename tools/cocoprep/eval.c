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

/* Training and cocodet eval choose a cap from the data, so their AP can be several times as high. */
static void explain_cap(cli_call *call, const cp_scores *scores, size_t detections, int cap)
{
    if (scores->scored_detections < detections)
        cli_print(
            call,
            "%sAP and AR leave out %zu of the %zu detections, past the cap of %d for an image and class; "
            "--max-dets %zu scores them all, as training does\n",
            scores->details.rotated ? "COCO's " : "", detections - scores->scored_detections, detections, cap,
            scores->most_detections);
}

static bool has_rotated_boxes(const cp_objects *results)
{
    for (size_t i = 0; i < results->count; i++)
        if (results->items[i].has_rbox)
            return true;
    return false;
}

static cp_status evaluate(cli_call *call, const cp_truth *truth, const cp_objects *results,
                          const cp_listener *listener, cp_error *error)
{
    int cap = cli_int(call, "--max-dets");
    cp_evaluation_settings settings = {
        .max_detections = (size_t)cap,
        .threshold_source = cli_given(call, "--score-thr") ? CP_THRESHOLD_GIVEN : CP_THRESHOLD_OF_BEST_F1,
        .threshold = cli_number(call, "--score-thr"),
        .rotated = cli_given(call, "--rotated-boxes") || has_rotated_boxes(results),
    };
    cp_scores scores;
    cp_status status =
        cp_evaluate(truth, results, settings, cli_int(call, "--threads"), listener, &scores, error);
    if (status == CP_OK) {
        score_report report = {0};
        explain_cap(call, &scores, results->count, cap);
        format_scores(&report, scores.figures[CP_BOXES], scores.figures[CP_MASKS], cap, &scores.details);
        report_scores(call, &report, true);
        free_score_report(&report);
    }
    cp_scores_free(&scores);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cp_listener listener = {cli_warn, call, &call->progress};
    cp_truth truth = {0};
    cp_objects results = {0};
    cp_status status = read_truth(call, &listener, &truth, error);
    if (status == CP_OK && truth.flagged_ignore)
        cli_note(call,
                 "note: %s: annotations with \"ignore\": 1 count as crowd regions (%zu here), where COCOeval "
                 "passes over that field",
                 call->operands[0], truth.flagged_ignore);
    if (status == CP_OK)
        status = cp_results_read(call->operands[1], &truth, &listener, &results, error);
    if (status == CP_OK)
        status = evaluate(call, &truth, &results, &listener, error);
    cp_objects_free(&results);
    cp_truth_free(&truth);
    return status;
}

const cli_command eval_command = {
    .name = "eval",
    .operands = "ANN RESULTS",
    .summary = "Score COCO results as COCOeval does, for boxes and masks, and count their objects",
    .details = "A detection that has a file_name or a category_name is matched by that name, whatever its "
               "ids are. Results that have an rbox also get DOTA's AP of rotated boxes.",
    .example = "data/val.json results.json --max-dets 500",
    .flags = {(const cli_flag[]){
        {"--max-dets", FLAG_INT, "N", "Score the best N detections of each image and class for AP and AR.",
         "100", .min = 1},
        {"--score-thr", FLAG_NUMBER, "T",
         "Count the detections with at least this score. By default the score with the best F1 is taken.",
         .max = 1},
        {"--rotated-boxes", FLAG_SWITCH,
         .help = "Score rotated boxes even if no result has an rbox, by the minimum-area rectangle around "
                 "each mask."},
        FORMAT_FLAG,
        SPLIT_FLAG,
        CROWDS_FLAG,
        THREADS_FLAG,
        STRICT_FLAG,
        {0}}},
    .run = run,
};
