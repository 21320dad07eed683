/* Prints a plan and the scores of some weights. It is compiled against a release's headers, and makes the
 * calls that the release's examples leave out. */
#include <cocodet.h>
#include <stdio.h>

static bool on_event(void *user, const cd_event *event)
{
    if (event->kind == CD_EVENT_SCORES)
        *(cd_scores *)user = *event->scores;
    return true;
}

static void print_figures(const char *name, const double figures[12])
{
    printf(", \"%s\": [%.17g", name, figures[0]);
    for (int i = 1; i < 12; i++)
        printf(", %.17g", figures[i]);
    printf("]");
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s WEIGHTS ANNOTATIONS\n", argv[0]);
        return 2;
    }
    cd_train_options training = CD_TRAIN_OPTIONS_INIT;
    training.load_from = argv[1];
    training.annotations = argv[2];

    cd_scores scores = {0};
    cd_predict_options evaluating = CD_PREDICT_OPTIONS_INIT;
    evaluating.weights = argv[1];
    evaluating.input = argv[2];
    evaluating.score_threshold = -1;
    evaluating.max_detections = 150;
    evaluating.on_event = on_event;
    evaluating.user = &scores;

    cp_error error;
    cd_trainer *trainer;
    if (cd_evaluate(&evaluating, &error) != CP_OK || cd_trainer_open(&training, &trainer, &error) != CP_OK) {
        fprintf(stderr, "error: %s\n", error.message);
        return 1;
    }
    const cd_memory_plan *plan = cd_trainer_plan(trainer);
    printf("{\"plan\": {\"weight_bytes\": %zu, \"optimizer_bytes\": %zu, \"device\": \"%s\", "
           "\"precision\": \"%s\", \"rung\": \"%s\"}",
           plan->weight_bytes, plan->optimizer_bytes, plan->device, plan->precision, plan->rung);
    printf(", \"scores\": {\"max_dets\": %d", scores.max_detections);
    print_figures("bbox", scores.bbox);
    print_figures("segm", scores.segm);
    printf("}}\n");
    cd_trainer_close(trainer);
    return 0;
}
