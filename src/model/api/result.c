#include "model/api/result.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "model/outputs/measure.h"
#include "model/outputs/object_pixels.h"

struct cd_result {
    cp_object_set set;
    cd_object *objects;
    double pixel_size[2];
    size_t shape_columns, channels;
    cd_column_name *intensity_columns;
    double *intensities; /* [objects, channels] */
};

static cd_object public_object(const cp_found_object *found)
{
    cp_box box = found->box;
    return (cd_object){.box = {(float)box.x1, (float)box.y1, (float)box.x2, (float)box.y2},
                       .score = (float)found->score,
                       .label = found->label,
                       .rbox = found->rotated ? found->rbox : NULL};
}

cp_status cd_make_result(const cp_object_set *objects, const char *path, const cp_image_info *info,
                         double pixel_size, bool rotated, cd_result **result, cp_error *error)
{
    cd_result *made = *result = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, "a result");
    CP_TRY(cp_object_set_copy(&made->set, objects, error));
    int channels = cd_intensity_channels(info);
    made->channels = (size_t)channels;
    made->objects = cp_alloc(objects->count, sizeof *made->objects);
    made->intensity_columns = cp_alloc(made->channels, sizeof *made->intensity_columns);
    made->intensities = cp_alloc(objects->count, made->channels * sizeof *made->intensities);
    if (!made->objects || !made->intensity_columns || !made->intensities)
        return cp_fail_memory(error, "a result");
    for (size_t i = 0; i < objects->count; i++)
        made->objects[i] = public_object(&made->set.items[i]);
    made->shape_columns = cd_shape_column_count(rotated);
    for (int channel = 0; channel < channels; channel++)
        made->intensity_columns[channel] = cd_intensity_column(channel, channels);
    made->pixel_size[0] = made->pixel_size[1] = pixel_size > 0 ? pixel_size : 1;
    if (!(pixel_size > 0) && !info->memory)
        cd_stated_pixel_size(path, info, made->pixel_size);
    return cd_mean_intensities(objects, path, info, made->intensities, error);
}

void cd_result_free(cd_result *result)
{
    if (!result)
        return;
    cp_object_set_free(&result->set);
    free(result->objects);
    free(result->intensity_columns);
    free(result->intensities);
    free(result);
}

size_t cd_result_count(const cd_result *result)
{
    return result->set.count;
}

const cd_object *cd_result_object(const cd_result *result, size_t index)
{
    return index < result->set.count ? &result->objects[index] : NULL;
}

void cd_result_size(const cd_result *result, int *width, int *height)
{
    *width = result->set.image.width;
    *height = result->set.image.height;
}

static cp_status check_index(const cd_result *result, size_t index, cp_error *error)
{
    if (index < result->set.count)
        return CP_OK;
    return cp_fail(error, CP_ERROR_ARGUMENT, "the result has %zu objects, so none has the index %zu",
                   result->set.count, index);
}

cp_status cd_result_mask(const cd_result *result, size_t index, uint8_t *mask, cp_error *error)
{
    CP_TRY(check_index(result, index, error));
    size_t width = (size_t)result->set.image.width;
    memset(mask, 0, width * (size_t)result->set.image.height);
    cd_object_pixels pixels = {0};
    cp_status status = cd_load_whole(&result->set, index, &pixels, error);
    for (size_t i = 0; status == CP_OK && i < pixels.runs.count; i++) {
        cp_run run = pixels.runs.items[i];
        for (int y = run.y1; y < run.y2; y++)
            mask[(size_t)y * width + (size_t)run.x] = 1;
    }
    cd_object_pixels_free(&pixels);
    return status;
}

cp_status cd_result_label_image(const cd_result *result, uint32_t *labels, cp_error *error)
{
    cp_size size = result->set.image;
    return cd_paint_labels(&result->set, (cp_rect){0, 0, size.width, size.height}, labels, error);
}

const char *cd_result_column(const cd_result *result, size_t column)
{
    if (column < result->shape_columns)
        return cd_shape_columns[column];
    size_t channel = column - result->shape_columns;
    return channel < result->channels ? result->intensity_columns[channel].text : NULL;
}

cp_status cd_result_measure(const cd_result *result, size_t index, double *values, cp_error *error)
{
    CP_TRY(check_index(result, index, error));
    memcpy(values + result->shape_columns, result->intensities + index * result->channels,
           result->channels * sizeof *values);
    return cd_measure_shape(&result->set, index, result->pixel_size, values, error);
}
