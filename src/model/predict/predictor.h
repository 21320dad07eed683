/* Runs a model over the images of a dataset, in tiles where they are large, and hands on one detection at a
 * time. */
#ifndef CD_MODEL_PREDICT_PREDICTOR_H
#define CD_MODEL_PREDICT_PREDICTOR_H

#include "coco/evaluate.h"
#include "coco/object_set.h"
#include "model/predict/tile_detections.h"
#include "model/predict/tile_merge.h"
#include "model/predict/tile_reader.h"
#include "model/runtime/events.h"

/* The images whose lists of detections were as long as the cap allows. */
typedef struct {
    size_t images;
    size_t losing_objects;   /* those whose last detection still reached the object threshold */
    const cp_image *example; /* one of the latter, if there are any */
    int cap;                 /* of the example */
} cd_capped_images;

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const cp_dataset *dataset;
    const cd_metadata *metadata;
    const cd_graph *graph;
    cd_test_settings test;
    cd_events *events;
    const cd_ranks *world; /* whose ranks share out the images; may be NULL */
    bool exact, strict;
    bool cap_grows;          /* with the size of an image */
    double object_threshold; /* the least score of an object; it may change between runs */
    bool objects_only;       /* nobody wants the detections below that, so they need no masks */
    bool fits_rectangles;    /* each mask gives a rotated box */

    cd_tile_reader reader;
    cd_shape shape;     /* of the largest tile */
    bool tiled;         /* some image has several */
    size_t widest_tile; /* in pixels of its image */
    double most_shrinking;
    double all_pixels;   /* of all tiles */
    int most_detections; /* of an image */
    int *label_of_class; /* the dataset's, or CD_NONE */
    size_t bytes;        /* all that it takes besides the engine and the dataset */

    cd_scored_box *found;
    cd_mask_request *requests; /* CD_MOST_MASKS, or one for each of `found` if those are fewer */
    cp_rle rle;
    cp_buffer mask_code; /* these two are for fitting rectangles */
    cp_rectangle_fitter fitter;
    cd_tile_merge merge;
    cp_object_set objects;
    bool *unreadable; /* for each usable image, once it has been warned of */
    size_t failures;  /* these two are of the latest run */
    cd_capped_images capped;
} cd_predictor;

static inline cd_ranks cd_predictor_ranks(const cd_predictor *predictor)
{
    return predictor->world ? *predictor->world : CD_ALONE;
}

static inline bool cd_predicts_rotated(const cd_predictor *predictor)
{
    return predictor->graph->rotated || predictor->fits_rectangles;
}

/* `pipeline` is a JSON list, whose faults are reported under `name`. Free the predictor whatever happens. */
cp_status cd_predictor_open(cd_predictor *predictor, const cJSON *pipeline, const char *name,
                            cp_error *error);
void cd_predictor_free(cd_predictor *predictor);

/* Goes on with a dataset whose images have the sizes and the kind of samples that the last one's had. */
void cd_predictor_replace_dataset(cd_predictor *predictor, const cp_dataset *dataset);

/* Says so if the cap ended the list of any image in the latest run. */
void cd_report_capped_images(const cd_predictor *predictor);

enum { CD_MAX_WRITERS = 4 };

/* Its functions are called in this order, and any may be NULL. */
typedef struct {
    /* `mask` is NULL if the model has no masks. */
    cp_status (*detection)(void *context, const cp_image *image, const cd_detection *detection,
                           const cp_rle *mask, cp_error *error);
    /* These two are called once for each image that could be read. */
    cp_status (*objects)(void *context, const cp_image *image, const cp_object_set *objects, cp_error *error);
    cp_status (*end_image)(void *context, const cp_image *image, cp_error *error);
    /* Called when every rank has had its turn, with an image or without. */
    cp_status (*end_round)(void *context, cp_error *error);
    void *context;
} cd_writer;

cp_status cd_predictor_run(cd_predictor *predictor, cd_engine *engine, const cd_writer *writers,
                           size_t writer_count, cp_error *error);

/* Gives the tile's size and overlap their defaults, and checks them. A grid needs such settings. */
cp_status cd_resolve_tile_size(const cd_metadata *metadata, cd_test_settings *test, cp_error *error);
cd_tile_grid cd_grid_of_image(const cd_tile_reader *reader, const cd_test_settings *test);

/* The most detections that the image may have. */
int cd_cap_of_image(const cd_predictor *predictor, const cp_image *image, const cd_tile_grid *grid);
/* The candidates that each level passes to NMS. */
int cd_candidates_for(const cd_graph *graph, const cd_test_settings *test, int detections, cd_shape tile,
                      int classes);

#endif
