/* The config of a run that was given no pipeline, chosen from its dataset. docs/trainer.md has the rules. */
#ifndef CD_MODEL_CONFIG_RECIPE_H
#define CD_MODEL_CONFIG_RECIPE_H

#include "model/config/config.h"
#include "model/runtime/events.h"

/* What is settled already. Zeros are for the recipe to choose. */
typedef struct {
    const cd_train_options *options;
    const cd_config *given; /* whose keys replace the recipe's */
    int batch_size, ranks;
    int usual_batch_size; /* if the batch is as large as fits: the one whose amount of work the run keeps */
    int max_detections;
} cd_recipe_terms;

/* Writes it as JSON that is laid out for editing, and notes the choices. */
cp_status cd_write_recipe(const cp_dataset *dataset, cd_recipe_terms terms, cd_events *events,
                          cp_buffer *text, cp_error *error);

/* The steps that show as many images as `steps` of the usual batch, but enough to warm up and learn. */
int64_t cd_steps_of_equal_work(int64_t steps, int usual_batch_size, int batch_size);

int64_t cd_most_image_pixels(const cp_dataset *dataset);

#endif
