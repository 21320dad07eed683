/* The keys of a config's model section for RetinaNet. */
#ifndef CD_MODEL_FAMILIES_RETINANET_SETTINGS_H
#define CD_MODEL_FAMILIES_RETINANET_SETTINGS_H

#include "model/families/families.h"
#include "model/ops/retina_loss.h"
#include "model/parts/fpn.h"

typedef struct {
    cd_backbone_settings backbone;
    cd_fpn_settings neck;
    int start_level;  /* the backbone's stage that is the finest level, from 0 */
    int bifpn_layers; /* 0 for an FPN */
    int stacked_convs, feat_channels;
    cd_retina_loss_settings loss;
} cd_retinanet_settings;

void cd_list_retinanet_keys(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS]);

/* Its errors give the reason alone. */
cp_status cd_read_retinanet_settings(const cd_family *family, const cJSON *section,
                                     cd_retinanet_settings *settings, cp_error *error);

#endif
