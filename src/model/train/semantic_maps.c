#include "model/train/semantic_maps.h"

#include "coco/seg_maps.h"
#include "transforms/pipeline.h"

static cp_status check_files(const cp_dataset *dataset, int threads, cd_events *events, cp_error *error)
{
    cp_problems faults = {0};
    cp_status status = cp_seg_maps_check(dataset, threads, &events->progress, &faults, error);
    if (status == CP_OK && faults.count)
        status = cp_fail(error, CP_ERROR_DATA, "%s (%zu of the %zu semantic maps are unusable)",
                         cp_problem_message(&faults, 0), faults.count, dataset->usable_count);
    cp_problems_free(&faults);
    return status;
}

cp_status cd_connect_semantic_maps(cd_training_data *data, const cd_graph *graph, const char *config_name,
                                   const char *model_name, int threads, cd_events *events, cp_error *error)
{
    cp_dataset *dataset = data->dataset;
    bool asked = false;
    for (int stage = 0; stage < data->stages; stage++) {
        cp_pipeline *pipeline = data->pipelines[stage];
        asked |= pipeline->with_semantic;
        pipeline->with_semantic = graph->semantic_classes > 0;
        pipeline->semantic_scale = 1; /* the head shrinks the maps itself, so SegRescale must not */
    }
    if (!graph->semantic_classes) {
        if (asked)
            cd_note(events, "%s: %s has no use for semantic maps, so with_seg is passed over", config_name,
                    model_name);
        return CP_OK;
    }
    dataset->seg_classes = graph->semantic_classes;
    if (dataset->seg_maps)
        return check_files(dataset, threads, events, error);
    cd_note(events, "the semantic head learns the instances' classes; a config's seg_prefix names a folder "
                    "of maps instead");
    return CP_OK;
}
