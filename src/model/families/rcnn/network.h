/* Builds a two-stage detector's graph. */
#ifndef CD_MODEL_FAMILIES_RCNN_NETWORK_H
#define CD_MODEL_FAMILIES_RCNN_NETWORK_H

#include "model/families/rcnn/settings.h"

void cd_add_rcnn(cd_builder *b, const cd_resnet_size *resnet, const cd_rcnn_settings *settings, int image);

#endif
