#include "model/config/dataset.h"

#include "formats/open.h"

static void on_note(void *events, const char *message)
{
    cd_emit(events, (cd_event){.kind = CD_EVENT_NOTE, .message = message});
}

cp_status cd_open_dataset(cd_events *events, const char *path, cp_dataset_request request, bool strict,
                          cp_dataset **dataset, cp_truth *truth, cp_error *error)
{
    request.checking = CP_IMAGES_PROBED;
    request.progress = &events->progress;
    request.note = on_note;
    cp_warn_fn warn = events->listener.warn;
    if (truth)
        return cp_dataset_load_with_truth(path, &request, strict, warn, events, dataset, truth, error);
    return cp_dataset_load_and_warn(path, &request, strict, warn, events, dataset, error);
}
