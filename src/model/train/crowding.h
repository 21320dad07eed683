/* Warns of settings under which a model would miss objects of a crowded image. */
#ifndef CD_MODEL_TRAIN_CROWDING_H
#define CD_MODEL_TRAIN_CROWDING_H

#include "model/config/test_settings.h"
#include "model/runtime/events.h"

/* The most instances that were seen. */
typedef struct {
    size_t in_a_sample, in_a_tile, in_an_image;
} cd_crowding;

/* `name` is the config's. */
void cd_warn_of_crowding(cd_crowding most, const cd_graph *graph, const cd_test_settings *test,
                         const char *name, cd_events *events);

#endif
