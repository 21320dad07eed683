/* Laying a config that has no pipeline over the recipe, which fills in the rest. */
#ifndef CD_MODEL_CONFIG_RECIPE_OVERLAY_H
#define CD_MODEL_CONFIG_RECIPE_OVERLAY_H

#include "model/config/config.h"

/* Replaces the recipe's text with that of both together. */
cp_status cd_overlay_recipe(cp_buffer *recipe, const cd_config *given, cp_error *error);

#endif
