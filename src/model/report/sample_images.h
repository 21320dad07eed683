/* Pictures of how a run is doing: a part of an image with its labels, and with what the model finds there. */
#ifndef CD_MODEL_REPORT_SAMPLE_IMAGES_H
#define CD_MODEL_REPORT_SAMPLE_IMAGES_H

#include "coco/object_set.h"
#include "coco/shape_hull.h"
#include "model/predict/tile_detections.h"
#include "model/predict/tile_reader.h"
#include "model/report/marks.h"

enum { CD_SAMPLE_IMAGE_CANDIDATES = 1000 };

/* Start from zeros, and free it whatever happens. */
typedef struct {
    const cd_metadata *metadata;
    cd_tile_reader reader;
    cd_shape shape;
    size_t bytes; /* all that it takes besides the engine */

    cp_picture labels, predictions;
    size_t labelled, predicted; /* objects in them */
    cd_mark *marks;             /* of the labels, and then of each predicted object */
    size_t label_marks;
    cp_object_set objects;
    cd_scored_box *found;
    cd_mask_request *requests;
    uint64_t *words;
    cp_rle rle;
    cp_buffer code;
    cp_rectangle_fitter fitter;
    const cd_graph *graph; /* of the engine that is drawing */
} cd_sample_images;

/* No larger than a training sample, so that it needs no more of the engine. */
cp_status cd_sample_images_open(cd_sample_images *sample_images, const cp_dataset *dataset,
                                const cd_metadata *metadata, cp_error *error);
void cd_sample_images_free(cd_sample_images *sample_images);

/* The image has annotations. The pictures last until the next call. */
cp_status cd_sample_images_draw(cd_sample_images *sample_images, cd_engine *engine, const cp_image *image,
                                cp_error *error);

#endif
