/* The table of detector families. A family is a graph builder and a few facts, and has no device code. What
 * it yields (masks, rotated boxes, named losses) follows from the operations that it builds with. */
#ifndef CD_MODEL_FAMILIES_FAMILIES_H
#define CD_MODEL_FAMILIES_FAMILIES_H

#include <string.h>

#include "model/parts/resnet.h"
#include "model/runtime/backend.h"
#include "model/runtime/batch_fields.h"
#include "transforms/args.h"

typedef struct cd_family cd_family;

typedef struct {
    const char *name; /* FAMILY-SIZE */
    const cd_family *family;
    const void *size;             /* of a type that the family knows */
    const cd_resnet_size *resnet; /* NULL if the backbone is the family's own */
} cd_model;

/* With the model, these fix its graph. */
typedef struct {
    int classes;
    bool fine_masks;      /* a config's mask_stride of 4 */
    int initial_box_size; /* of the coarsest level's boxes before training, in pixels; 0 for the stock size */
    const cJSON *settings; /* with the keys of a config's model section; may be NULL */
} cd_model_options;

/* The same, as far as the shapes of a file's tensors tell. Start from zeros, and free the buffer. */
typedef struct {
    int classes;
    bool fine_masks;
    cp_buffer settings; /* the members of a JSON object */
} cd_recognized;

#define CD_MAX_IOU_ASSIGNER "MaxIoUAssigner"
#define CD_SOFT_LABEL_ASSIGNER "DynamicSoftLabelAssigner"

enum { CD_MOST_MODEL_KEYS = 48 };

struct cd_family {
    const char *name;
    const cd_model *models; /* ended by one with no name */
    unsigned batch_fields;  /* bits of cd_field: what its losses take from the loader */
    const char *assigner;
    bool has_proposals;         /* it is a two-stage detector */
    bool has_semantic_head;     /* unless its settings leave that out */
    bool has_norms_in_head;     /* batch norms, which the recipe freezes early */
    double rate_factor;         /* on the default learning rates */
    const char *small_settings; /* JSON that makes its first model small enough for the self-test */

    /* MMDetection's defaults for it. */
    double score_threshold, iou_threshold;

    /* Declares the keys of its model section, and ends them with one that has no name. */
    void (*list_keys)(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS]);

    /* Adds the network on the image, then its losses, then its detections, and then their masks if it has
     * any. It refuses wrong settings, with the reason alone. */
    cp_status (*build)(cd_builder *builder, const cd_model *model, const cd_model_options *options, int image,
                       cp_error *error);

    /* Returns NULL if the file's tensors are not this family's. */
    const cd_model *(*recognize)(const cd_family *family, const cp_safetensors *file, cd_recognized *found);

    /* A rough and cautious estimate of the box AP on the training images, from the recent losses of its first
     * head. */
    double (*implied_box_ap)(double loss_cls, double loss_bbox);
};

static inline bool cd_family_has_masks(const cd_family *family)
{
    return family->batch_fields >> CD_FIELD_MASKS & 1;
}

static inline bool cd_family_is_rotated(const cd_family *family)
{
    return family->batch_fields >> CD_FIELD_ROTATED_BOXES & 1;
}

static inline bool cd_has_anchors(const cd_family *family)
{
    return strcmp(family->assigner, CD_MAX_IOU_ASSIGNER) == 0;
}

/* RTMDet's masks, which a config's mask_stride and mask_loss are about. */
static inline bool cd_has_dynamic_masks(const cd_family *family)
{
    return cd_family_has_masks(family) && !family->has_proposals;
}

/* Ended by NULL. */
extern const cd_family *const cd_families[];

const cd_model *cd_default_model(void);
const cd_model *cd_default_pretrained_model(void);

/* ImageNet's mean and deviation, in the order of channels that the backbone's published weights take. */
cp_channel_order cd_order_of_model(const cd_model *model);
cd_normalization cd_normalization_of_model(const cd_model *model);

/* A size alone is one of the default model's family. */
cp_status cd_find_model(const char *name, const cd_model **model, cp_error *error);

/* The model that `name` names or, if that is NULL, the one that some weights hold, or else the default. */
cp_status cd_choose_model(const char *name, const cd_model *held, const cd_model **model, cp_error *error);

/* Free the graph whether or not this succeeds. */
cp_status cd_build_model(cd_graph *graph, const cd_model *model, const cd_model_options *options,
                         cp_error *error);

/* The name that a tensor has when other tools save a backbone alone. */
const char *cd_without_backbone(const char *tensor);

/* ---- For the families ---- */

/* The first keys of every family's settings. */
enum { CD_FROZEN_STAGES, CD_NORM_EVAL, CD_BASE_CHANNELS, CD_BACKBONE_KEY_COUNT };
void cd_list_backbone_keys(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS]);
cd_backbone_settings cd_backbone_settings_of(const cp_value *values);

/* The family's model on the file's ResNet, or NULL. */
const cd_model *cd_recognize_on_resnet(const cd_family *family, const cp_safetensors *file,
                                       cd_recognized *found);

#endif
