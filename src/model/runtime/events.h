/* The caller's event function, in the forms that the lower layers take. */
#ifndef CD_MODEL_RUNTIME_EVENTS_H
#define CD_MODEL_RUNTIME_EVENTS_H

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

#endif
