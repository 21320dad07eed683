#include "model/outputs/image_result.h"

#include "base/memory.h"
#include "image/picture.h"
#include "model/outputs/outline.h"

size_t *cd_count_classes(const cd_image_result *result)
{
    size_t *counts = cp_alloc((size_t)result->class_count, sizeof *counts);
    for (size_t i = 0; counts && i < result->objects->count; i++)
        counts[result->objects->items[i].label]++;
    return counts;
}

void cd_object_scratch_free(cd_object_scratch *scratch)
{
    cd_object_pixels_free(&scratch->pixels);
    cp_polygons_free(&scratch->outline);
    cp_buffer_free(&scratch->text);
}

cp_status cd_outline_visible(const cp_object_set *objects, size_t index, cd_object_scratch *scratch,
                             cp_error *error)
{
    const cp_found_object *object = &objects->items[index];
    if (object->rotated) {
        cd_outline_box(object, &scratch->outline);
    } else {
        CP_TRY(cd_load_visible(objects, index, &scratch->pixels, error));
        cd_trace_runs(&scratch->pixels.runs, &scratch->outline);
    }
    return scratch->outline.failed ? cp_fail_memory(error, "an outline") : CP_OK;
}

cp_status cd_flush_text(cp_buffer *text, const cp_output *output, cp_error *error)
{
    if (text->failed)
        return cp_fail_memory(error, output->path.text);
    if (fwrite(cp_buffer_string(text), 1, text->length, output->file) != text->length)
        return cp_fail_errno(error, output->path.text, "write it");
    cp_buffer_cut(text, 0);
    return CP_OK;
}

cp_status cd_stream_objects(const cp_object_set *objects, cd_put_object_fn put, const void *context,
                            const cp_output *output, cp_error *error)
{
    cd_object_scratch scratch = {0};
    cp_status status = CP_OK;
    for (size_t i = 0; i < objects->count && status == CP_OK; i++) {
        status = put(context, i, &scratch, error);
        scratch.text.failed |= scratch.outline.failed;
        if (status == CP_OK)
            status = cd_flush_text(&scratch.text, output, error);
    }
    cd_object_scratch_free(&scratch);
    return status;
}
