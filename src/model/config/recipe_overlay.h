/* Laying a config that has no pipeline over the recipe, which fills in the rest. */
#ifndef CD_MODEL_CONFIG_RECIPE_OVERLAY_H
#define CD_MODEL_CONFIG_RECIPE_OVERLAY_H

#include "model/config/config.h"

/* Changes the recipe's tree in place. */
cp_status cd_overlay_recipe(cJSON *recipe, const cd_config *given, cp_error *error);

#endif
