/* A recipe as a config: the text of recipe.json. */
#ifndef CD_MODEL_CONFIG_RECIPE_CONFIG_H
#define CD_MODEL_CONFIG_RECIPE_CONFIG_H

#include "model/config/recipe.h"

/* Appends the recipe, laid out for editing. The keys of `given`, a config with no pipeline, replace the
 * recipe's own. */
cp_status cd_write_recipe(const cd_recipe *recipe, const cd_config *given, cp_buffer *text, cp_error *error);

#endif
