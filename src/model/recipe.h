/* The config of a run that was given none, chosen from its dataset. docs/trainer.md has the rules. */
#ifndef CD_MODEL_RECIPE_H
#define CD_MODEL_RECIPE_H

#include "model/events.h"

/* What is settled already. Zeros are for the recipe to choose. */
typedef struct {
    const cd_train_options *options;
    int batch_size, ranks;
    int max_detections;
} cd_recipe_terms;

/* Writes it as JSON that is laid out for editing, and notes the choices. */
cp_status cd_write_recipe(const cp_dataset *dataset, cd_recipe_terms terms, cd_events *events,
                          cp_buffer *text, cp_error *error);

int64_t cd_most_image_pixels(const cp_dataset *dataset);

#endif
