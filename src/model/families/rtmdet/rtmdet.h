/* RTMDet-Ins as MMDetection builds it, under its parameter names. */
#ifndef CD_MODEL_FAMILIES_RTMDET_RTMDET_H
#define CD_MODEL_FAMILIES_RTMDET_RTMDET_H

#include "model/graph/graph.h"

typedef struct {
    const char *name;
    double depth, width;
} cd_model;

/* Ended by a NULL name. */
extern const cd_model cd_models[];

/* The prefix "rtmdet-ins-" may be left out. */
cp_status cd_find_model(const char *name, const cd_model **model, cp_error *error);

/* Tensors whose first dimension tells the model, and the number of classes. */
#define CD_TENSOR_OF_WIDTH "backbone.stem.2.conv.weight"
#define CD_TENSOR_OF_CLASSES "bbox_head.rtm_cls.0.weight"
#define CD_FINE_HEAD "bbox_head.fine_mask_head." /* starts the names that fine masks add */
const cd_model *cd_model_of_width(int64_t channels);

/* The name that a tensor has when a backbone is saved alone. */
const char *cd_without_backbone(const char *tensor);

/* The graph is zeros but for `fine_masks`. Free it whether or not this succeeds. */
cp_status cd_build_rtmdet(cd_graph *graph, const cd_model *model, int classes, cp_error *error);

#endif
