#include "model/train/inspection.h"

#include "base/sort.h"
#include "model/graph/graph.h"
#include "model/runtime/engine.h"
#include "transforms/sample.h"

enum { INSPECTED_SAMPLES = 32, SMALLEST_USEFUL_SIZE = 8, MOST_DOUBLINGS = 4 };

typedef struct {
    cp_keyed scales[INSPECTED_SAMPLES];
    size_t samples, objects, most_objects;
    size_t too_small[MOST_DOUBLINGS]; /* the objects that stay too small when doubled so many times */
    cp_size uneven;                   /* of a batch that the network's strides do not divide; else zeros */
} inspection;

/* `to_source` is a 2x3 affine map from the sample to its image, whose determinant is 1 / scale^2. */
static double scale_of(const float *to_source)
{
    double determinant = (double)to_source[0] * to_source[4] - (double)to_source[1] * to_source[3];
    return 1 / sqrt(fabs(determinant));
}

static void inspect_box(const float *box, inspection *seen)
{
    float size = sqrtf((box[2] - box[0]) * (box[3] - box[1]));
    seen->objects++;
    for (int doublings = 0; doublings < MOST_DOUBLINGS; doublings++)
        seen->too_small[doublings] += size < (float)(SMALLEST_USEFUL_SIZE >> doublings);
}

static void inspect_batch(const cp_batch *batch, inspection *seen)
{
    for (int i = 0; i < batch->size && seen->samples < INSPECTED_SAMPLES; i++)
        seen->scales[seen->samples++].key = scale_of(batch->to_source + 6 * i);
    for (int i = 0; i < batch->size; i++)
        seen->most_objects = CP_MAX(seen->most_objects, (size_t)(batch->offsets[i + 1] - batch->offsets[i]));
    for (int i = 0; i < batch->instance_count; i++)
        inspect_box(batch->boxes + 4 * i, seen);
    if (batch->width % CD_SIZE_DIVISOR || batch->height % CD_SIZE_DIVISOR)
        seen->uneven = (cp_size){.width = batch->width, .height = batch->height};
}

/* If over a quarter of them are. It suggests the factor that would bring that down to a quarter. */
static void warn_if_objects_are_small(const inspection *seen, const char *name, cd_events *events)
{
    int doublings = 0;
    while (doublings < MOST_DOUBLINGS && 4 * seen->too_small[doublings] > seen->objects)
        doublings++;
    if (doublings)
        cd_warning(events,
                   "%s: %.0f%% of the objects come out under %d pixels, too small for the network; enlarge "
                   "them, as with a Resize by a scale_factor of %d",
                   name, 100.0 * (double)seen->too_small[0] / (double)seen->objects, SMALLEST_USEFUL_SIZE,
                   1 << doublings);
}

cp_status cd_inspect_samples(cp_loader *loader, const char *name, cd_events *events, cd_inspection *found,
                             cp_error *error)
{
    inspection seen = {0};
    while (seen.samples < INSPECTED_SAMPLES) {
        const cp_batch *batch;
        CP_TRY(cp_loader_next(loader, &batch, error));
        inspect_batch(batch, &seen);
        cp_loader_release(loader, batch);
    }
    if (seen.uneven.width)
        cd_note(events,
                "the network's strides do not divide sizes such as %dx%d, so batches are padded to a "
                "multiple of 32; Pad with size_divisor 32 would choose the colour",
                seen.uneven.width, seen.uneven.height);
    warn_if_objects_are_small(&seen, name, events);
    cp_sort_keyed(seen.scales, seen.samples);
    *found = (cd_inspection){.typical_scale = seen.scales[seen.samples / 2].key,
                             .most_instances = seen.most_objects};
    return CP_OK;
}
