/* The table of detector families. A family is a graph builder and a few facts, and has no device code. What
 * it yields (masks, rotated boxes, named losses) follows from the operations that it builds with. */
#ifndef CD_MODEL_FAMILIES_FAMILIES_H
#define CD_MODEL_FAMILIES_FAMILIES_H

#include "base/safetensors.h"
#include "model/graph/builder.h"
#include "model/runtime/backend.h"

typedef struct cd_family cd_family;

typedef struct {
    const char *name; /* FAMILY-SIZE */
    const cd_family *family;
    const void *size; /* of a type that the family knows */
} cd_model;

/* With the model, these fix the shapes of its weights. */
typedef struct {
    int classes;
    bool fine_masks; /* a config's mask_stride of 4 */
} cd_model_options;

struct cd_family {
    const char *name;
    const cd_model *models; /* ended by one with no name */
    unsigned batch_fields;  /* bits of cd_field: what its losses take from the loader */

    /* MMDetection's defaults for it. */
    cd_normalization normalization;
    cp_channel_order order;
    double score_threshold, iou_threshold;

    /* Adds the network on the image, then its losses, then its detections, and then their masks if it has
     * any. */
    void (*build)(cd_builder *builder, const cd_model *model, const cd_model_options *options, int image);

    /* Reads what it can from the shapes of a file's tensors. Returns NULL if they are not this family's. */
    const cd_model *(*recognize)(const cp_safetensors *file, cd_model_options *options);

    /* A rough and cautious estimate of the box AP on the training images, from recent losses. */
    double (*implied_box_ap)(double loss_cls, double loss_bbox);
};

/* Ended by NULL. */
extern const cd_family *const cd_families[];

const cd_model *cd_default_model(void);

/* A size alone is one of the default model's family. */
cp_status cd_find_model(const char *name, const cd_model **model, cp_error *error);

/* The model that `name` names or, if that is NULL, the one that some weights hold, or else the default. */
cp_status cd_choose_model(const char *name, const cd_model *held, const cd_model **model, cp_error *error);

/* Free the graph whether or not this succeeds. */
cp_status cd_build_model(cd_graph *graph, const cd_model *model, const cd_model_options *options,
                         cp_error *error);

/* The name that a tensor has when other tools save a backbone alone. */
const char *cd_without_backbone(const char *tensor);

#endif
