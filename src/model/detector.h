/* Runs a model over the images of a dataset, and hands on one detection at a time. */
#ifndef CD_MODEL_DETECTOR_H
#define CD_MODEL_DETECTOR_H

#include "coco/evaluate.h"
#include "coco/rle.h"
#include "model/card.h"
#include "model/engine.h"
#include "model/events.h"

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const cp_dataset *dataset;
    const cd_card *card;
    cd_test_settings test;
    cd_events *events;
    const cd_team *team; /* whose ranks share out the images; may be NULL */

    cp_pipeline *pipeline;
    cp_loader *loader;
    cd_shape shape;
    int *label_of_class; /* the dataset's, or CD_NONE */
    size_t bytes;        /* all that it takes besides the engine and the dataset */

    cd_found *found;
    cp_rle rle;
} cd_detector;

/* `pipeline` is a JSON list, whose faults are reported under `name`. Free the detector whatever happens. */
cp_status cd_detector_open(cd_detector *detector, const char *pipeline, const char *name, int threads,
                           bool exact, bool strict, cp_error *error);
void cd_detector_free(cd_detector *detector);

enum { CD_MAX_SINKS = 3 };

/* Any of the functions may be NULL. */
typedef struct {
    cp_status (*begin_image)(void *context, const cp_image *image, cp_error *error);
    cp_status (*detection)(void *context, const cp_image *image, const cd_detection *detection,
                           const cp_rle *mask, cp_error *error);
    cp_status (*end_image)(void *context, const cp_image *image, cp_error *error);
    void *context;
    cp_status (*end_round)(void *context,
                           cp_error *error); /* each rank has had its turn, with an image or none */
} cd_sink;

cp_status cd_detector_run(cd_detector *detector, cd_engine *engine, const cd_sink *sinks, size_t sink_count,
                          cp_error *error);

/* The same, and scores the detections against `truth`, which is of the detector's dataset. */
cp_status cd_detector_score(cd_detector *detector, cd_engine *engine, const cd_sink *sinks, size_t sink_count,
                            const cp_truth *truth, const cp_listener *listener, cd_scores *scores,
                            cp_error *error);

/* An allowance for scoring. */
size_t cd_scoring_bytes(const cd_detector *detector, const cp_truth *truth);

/* Refuses a dataset whose instances are of classes that the model does not have. */
cp_status cd_detector_require_classes(const cd_detector *detector, cp_error *error);

/* Refuses steps that are random or depend on labels. */
cp_status cd_parse_test_pipeline(const char *text, const char *name, cp_pipeline **pipeline, cp_error *error);

/* Appends the steps that end every test pipeline that we make, and the closing bracket. */
void cd_end_test_pipeline(cp_buffer *pipeline);

/* Larger images are shrunk to this when nothing else says how they should be run. */
enum { CD_USUAL_LONGEST_SIDE = 1344 };

#endif
