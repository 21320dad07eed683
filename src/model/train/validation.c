#include "model/train/validation.h"

#include <string.h>

#include "model/config/dataset.h"

cp_status cd_open_validation_set(cd_validation *validation, const cd_train_options *options,
                                 cd_events *events, cp_error *error)
{
    if (!options->val_annotations)
        return CP_OK;
    bool is_training_source = strcmp(options->val_annotations, options->annotations) == 0;

    /* Images that are not in the usual places may share the folder that was named for training. */
    cp_dataset_request request = {
        .images = options->val_images,
        .fallback_images = options->val_images ? NULL : options->images,
        .threads = options->threads,
        .reading = CP_READING_OF(options),
        .source = {.format = options->format, .format_is_hint = !is_training_source, .default_split = "val"},
    };
    CP_TRY(cd_open_dataset(events, options->val_annotations, request, options->strict, &validation->dataset,
                           &validation->truth, error));
    if (!validation->dataset->instance_count)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: it has no instances to validate on; name a labelled dataset",
                       options->val_annotations);
    return cp_objects_require_usable(&validation->truth.objects, options->val_annotations, error);
}

cp_status cd_open_validator(cd_validation *validation, const cd_train_options *options,
                            const cd_metadata *metadata, const cd_graph *graph, const char *name,
                            const cd_ranks *world, cd_events *events, cp_error *error)
{
    if (!validation->dataset)
        return CP_OK;
    validation->predictor = (cd_predictor){
        .dataset = validation->dataset,
        .metadata = metadata,
        .graph = graph,
        .test = metadata->test,
        .events = events,
        .world = world,
        .exact = options->exact,
        .strict = options->strict,
    };
    CP_TRY(cd_predictor_open(&validation->predictor, metadata->test_pipeline, name, error));
    return cd_fit_truth_to_classes(&validation->predictor, &validation->truth, error);
}

cp_status cd_validate(cd_validation *validation, cd_engine *engine, cd_scores *scores, cp_error *error)
{
    cd_predictor *predictor = &validation->predictor;
    return cd_predictor_score(predictor, engine, NULL, 0, &validation->truth, &predictor->events->listener,
                              scores, error);
}

void cd_validation_free(cd_validation *validation)
{
    cd_predictor_free(&validation->predictor);
    cp_truth_free(&validation->truth);
    cp_dataset_close(validation->dataset);
}
