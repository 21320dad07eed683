/* The caller's event function, in the forms that the lower layers take. */
#ifndef CD_MODEL_EVENTS_H
#define CD_MODEL_EVENTS_H

#include "coco/dataset.h"
#include "coco/truth.h"
#include "cocodet.h"

/* It points into itself, so must not move. */
typedef struct {
    cd_event_fn on_event;
    void *user;
    bool stop_asked;
    unsigned muted; /* a bit for each kind that is not passed on */
    cp_progress progress;
    cp_listener listener;
} cd_events;

void cd_events_init(cd_events *events, cd_event_fn on_event, void *user);
void cd_emit(cd_events *events, cd_event event);
void cd_note(cd_events *events, const char *format, ...) CP_PRINTF(2);
#define cd_warning(events, ...) cp_warn((events)->listener.warn, events, __VA_ARGS__)

/* It fills in the request's checking and reporting. Close the dataset whatever happens. */
cp_status cd_open_dataset(cd_events *events, const char *path, cp_dataset_request request, bool strict,
                          cp_dataset **dataset, cp_error *error);

/* The budget or, without one, what the process has already and its share of the free memory. */
size_t cd_host_room(size_t budget, int sharers);

/* Refuses a plan that is over the room. */
cp_status cd_check_fit(size_t planned, size_t room, bool is_budget, const char *remedy, cp_error *error);

#endif
