/* Gives a new run that has no pipeline its recipe, and a timed one that names no model the model too. */
#include "model/train/model_choice.h"
#include "model/train/step_time.h"
#include "model/train/trainer.h"

/* A larger model only pays if it gets this many steps. */
enum { STEPS_FOR_A_LARGER_MODEL = 10000, MOST_LARGER_MODELS = 2 };

int cd_detection_cap_of_run(const cd_trainer *trainer)
{
    size_t in_training = cd_most_image_instances(trainer->data.dataset);
    return cd_detection_cap_for(CP_MAX(in_training, trainer->validation.truth.most_instances));
}

/* The run's own network is built only after the recipe, which may change its settings. */
static cp_status estimate_time(cd_trainer *trainer, const cd_model *model, cd_recipe_request *request,
                               cp_error *error)
{
    cd_metadata trial = trainer->metadata;
    trial.model = model;
    trial.settings = NULL;
    cd_graph graph = CD_EMPTY_GRAPH;
    cp_status status = cd_build_trained_network(&trainer->config.given, &trainer->start, &trial, &graph,
                                                &(cd_events){0}, error);
    if (status == CP_OK)
        request->step_time = cd_estimate_step_time(&graph, &trainer->planner.workload.device,
                                                   trainer->options.threads, &trainer->world);
    cd_graph_free(&graph);
    cJSON_Delete(trial.settings);
    return status;
}

static cp_status expect_steps(cd_trainer *trainer, const cd_model *model, cd_recipe_request request,
                              double *steps, cp_error *error)
{
    CP_TRY(estimate_time(trainer, model, &request, error));
    *steps = cd_choose_recipe(trainer->data.dataset, request).expected_steps;
    return CP_OK;
}

/* The default model's family lists its sizes from the smallest up. */
static cp_status choose_model(cd_trainer *trainer, cd_recipe_request *request, cp_error *error)
{
    const cd_model *usual = cd_default_model();
    const cd_model *chosen = usual;
    double steps;
    CP_TRY(expect_steps(trainer, usual, *request, &steps, error));
    if (steps < CD_AMPLE_STEPS / 2.0)
        chosen = usual->family->models;
    for (int larger = 1; larger <= MOST_LARGER_MODELS && steps >= STEPS_FOR_A_LARGER_MODEL; larger++) {
        CP_TRY(expect_steps(trainer, usual + larger, *request, &steps, error));
        if (steps >= STEPS_FOR_A_LARGER_MODEL)
            chosen = usual + larger;
    }
    if (chosen != trainer->metadata.model)
        cd_metadata_set_model(&trainer->metadata, chosen);
    request->chosen_model = chosen == usual ? NULL : chosen->name;
    return CP_OK;
}

/* With steps or epochs, the time is only a limit. */
static bool leaves_model_to_time(const cd_trainer *trainer, cd_run_length length)
{
    bool names_one =
        trainer->options.model || trainer->config.given.model || trainer->start.kind != CD_FROM_SCRATCH;
    return !names_one && !length.steps && !length.epochs;
}

cp_status cd_take_recipe_of_run(cd_trainer *trainer, int usual_batch_size, cd_events *events, cp_error *error)
{
    const cd_config *given = &trainer->config.given;
    if (trainer->saved.found || given->pipeline || given->stage2_pipeline)
        return CP_OK;
    cd_run_length length = cd_length_of_options(&trainer->options);
    bool starts_from_same_model = trainer->start.metadata.model == trainer->metadata.model;
    cd_recipe_request request = {
        .length = cd_length_is_given(length) ? length : given->schedule.length,
        .learning_rate = trainer->options.learning_rate,
        .batch_size = trainer->state.batch_size,
        .batch_size_is_free =
            !trainer->options.batch_size && !given->schedule.batch_size && !usual_batch_size,
        .ranks = trainer->state.ranks,
        .usual_batch_size = usual_batch_size,
        .max_detections = cd_detection_cap_of_run(trainer),
        .family = trainer->metadata.model->family,
        .keeps_anchors = starts_from_same_model,
        .keeps_mask_stride = starts_from_same_model || given->mask_stride || trainer->metadata.boxes_only,
    };
    CP_TRY(cd_measure_dataset(trainer->data.dataset, &request.statistics, error));
    if (request.length.minutes > 0) {
        if (leaves_model_to_time(trainer, request.length))
            CP_TRY(choose_model(trainer, &request, error));
        CP_TRY(estimate_time(trainer, trainer->metadata.model, &request, error));
    }
    CP_TRY(cd_take_recipe(&trainer->config, trainer->data.dataset, request, events, error));
    trainer->state.batch_size = trainer->config.effective.schedule.batch_size;
    return CP_OK;
}
