/* Trains the smallest model for some steps, and lists what it then finds.
 *
 *   cc train.c $(pkg-config --cflags --libs cocodet) -o train
 *   ./train annotations.json 500
 */
#include <cocodet.h>
#include <stdio.h>
#include <stdlib.h>

static bool on_event(void *user, const cd_event *event)
{
    (void)user;
    if (event->kind == CD_EVENT_WARNING)
        fprintf(stderr, "warning: %s\n", event->message);
    if (event->kind == CD_EVENT_STEP)
        printf("step %lld: mask loss %.3f\n", (long long)event->step->step, event->step->loss_mask);
    if (event->kind == CD_EVENT_DETECTION)
        printf("%s: %s %.2f\n", event->detection->image_path, event->detection->class_name,
               event->detection->score);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s ANNOTATIONS STEPS\n", argv[0]);
        return 2;
    }
    cd_train_options training = CD_TRAIN_OPTIONS_INIT;
    training.annotations = argv[1];
    training.model = "rtmdet-ins-nano";
    training.work_dir = "run";
    training.steps = strtol(argv[2], NULL, 10);
    training.on_event = on_event;

    cd_predict_options predicting = CD_PREDICT_OPTIONS_INIT;
    predicting.weights = "run/last.safetensors";
    predicting.input = argv[1];
    predicting.max_detections = 3;
    predicting.score_threshold = -1;
    predicting.on_event = on_event;

    cp_error error;
    cd_trainer *trainer;
    cp_status status = cd_trainer_open(&training, &trainer, &error);
    if (status == CP_OK) {
        printf("planned: %zu MiB\n", cd_trainer_plan(trainer)->planned_bytes >> 20);
        status = cd_trainer_run(trainer, &error);
        cd_trainer_close(trainer);
    }
    if (status == CP_OK)
        status = cd_predict(&predicting, &error);
    if (status != CP_OK)
        fprintf(stderr, "error: %s\n", error.message);
    return status != CP_OK;
}
