/* A few tiles of the training images, cut as prediction will cut them, and a model's box AP on them. They are
 * what a run checks and calibrates its weights on, at a cost that does not follow the dataset. */
#ifndef CD_MODEL_TRAIN_SAMPLE_TILES_H
#define CD_MODEL_TRAIN_SAMPLE_TILES_H

#include "coco/truth.h"
#include "model/predict/tile_detections.h"
#include "model/predict/tile_reader.h"

enum { CD_MOST_SAMPLE_TILES = 8 };

typedef struct {
    const cp_image *image;
    cp_rect rect; /* after the test pipeline */
} cd_sample_tile;

typedef struct {
    /* The caller sets these, and zeroes the rest. Every rank must make the same calls. */
    const cp_dataset *dataset; /* whose labels are the model's classes */
    const cd_metadata *metadata;
    const cd_graph *graph;
    const cd_ranks *world;

    cd_tile_reader reader;
    cd_test_settings test;
    cd_sample_tile tiles[CD_MOST_SAMPLE_TILES];
    int count;
    cp_truth truth; /* in which each tile is an image */
    cp_rectangle_fitter fitter;
    cd_scored_box *found;
    cd_shape shape; /* of the largest tile */
    size_t bytes;   /* all that it takes besides the engine */

    /* For each level: the highest share of any class's objects that are over four of its strides across. */
    double large_share[CD_MAX_LEVELS];
} cd_sample_tiles;

typedef struct {
    double box_ap;                /* -1 if no tile shows a whole object */
    int confident[CD_MAX_LEVELS]; /* each level's detections with a score of 0.3 or more */
    cp_counting counting;         /* by boxes, rotated if the model's are, at the best F1 */
} cd_tile_scores;

/* Faults of the model's settings are reported under `name`. Free the tiles whatever happens. */
cp_status cd_sample_tiles_open(cd_sample_tiles *sample, const char *name, cp_error *error);
void cd_sample_tiles_free(cd_sample_tiles *sample);

/* Renders a tile as the reader's batch. False if its image cannot be read, which the loader reports. */
bool cd_read_sample_tile(cd_sample_tiles *sample, int number);

cp_status cd_score_sample_tiles(cd_sample_tiles *sample, cd_engine *engine, cd_tile_scores *scores,
                                cp_error *error);

#endif
