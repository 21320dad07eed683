#include "model/events.h"

#include <stdarg.h>

#include "base/memory.h"

void cd_emit(cd_events *events, cd_event event)
{
    if (events->on_event && !(events->muted >> event.kind & 1) && !events->on_event(events->user, &event))
        events->stop_asked = true;
}

static void on_warning(void *events, const char *message)
{
    cd_emit(events, (cd_event){CD_EVENT_WARNING, .message = message});
}

static void on_note(void *events, const char *message)
{
    cd_emit(events, (cd_event){CD_EVENT_NOTE, .message = message});
}

static bool on_progress(void *user, const char *what, size_t done, size_t total)
{
    cd_events *events = user;
    cd_emit(events, (cd_event){CD_EVENT_PROGRESS, what, done, .total = total});
    return !events->stop_asked;
}

void cd_events_init(cd_events *events, cd_event_fn on_event, void *user)
{
    *events = (cd_events){on_event, user, .progress = {on_progress, events},
                          .listener = {on_warning, events, &events->progress}};
}

void cd_note(cd_events *events, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cp_make_printable(text);
    cd_emit(events, (cd_event){CD_EVENT_NOTE, .message = text});
}

cp_status cd_open_dataset(cd_events *events, const char *path, cp_dataset_request request, bool strict,
                          cp_dataset **dataset, cp_error *error)
{
    request.checking = CP_IMAGES_PROBED;
    request.progress = &events->progress;
    request.note = on_note;
    return cp_dataset_load_and_warn(path, &request, strict, on_warning, events, dataset, error);
}

size_t cd_host_room(size_t budget, int sharers)
{
    return budget ? budget : cp_size_add(cp_resident_bytes(), cp_available_bytes() / (size_t)sharers);
}

cp_status cd_check_fit(size_t planned, size_t room, bool is_budget, const char *remedy, cp_error *error)
{
    if (planned <= room)
        return CP_OK;
    return cp_fail(error, CP_ERROR_MEMORY, "the plan needs %s, and %s is %s; %s",
                   cp_format_size(planned).text, is_budget ? "the memory budget" : "the free memory",
                   cp_format_size(room).text, remedy);
}
