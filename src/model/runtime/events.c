#include "model/runtime/events.h"

#include <stdarg.h>

void cd_emit(cd_events *events, cd_event event)
{
    bool muted = events->muted >> event.kind & 1;
    if (!events->on_event || muted)
        return;
    if (!events->on_event(events->user, &event))
        events->stop_asked = true;
}

static void on_warning(void *events, const char *message)
{
    cd_emit(events, (cd_event){.kind = CD_EVENT_WARNING, .message = message});
}

static bool on_progress(void *user, const char *what, size_t done, size_t total)
{
    cd_events *events = user;
    cd_emit(events, (cd_event){.kind = CD_EVENT_PROGRESS, .message = what, .done = done, .total = total});
    return !events->stop_asked;
}

void cd_events_init(cd_events *events, cd_event_fn on_event, void *user)
{
    *events = (cd_events){
        .on_event = on_event,
        .user = user,
        .progress = {.report = on_progress, .user = events},
        .listener = {.warn = on_warning, .warn_user = events, .progress = &events->progress},
    };
}

void cd_note(cd_events *events, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cp_make_printable(text);
    cd_emit(events, (cd_event){.kind = CD_EVENT_NOTE, .message = text});
}
