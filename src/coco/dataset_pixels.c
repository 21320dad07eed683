#include "coco/dataset_pixels.h"

#include "base/json_cursor.h"
#include "base/json_tree.h"
#include "base/json_write.h"
#include "image/encoder.h"

#define BAKED_KEY "baked_pixels"

cp_status cp_dataset_choose_pixels(cp_dataset *dataset, const cp_reading *reading, cp_error *error)
{
    dataset->reading.channels = dataset->reading.intensity = NULL; /* the caller's texts may not last */
    CP_TRY(cp_pixel_choice_parse(reading->channels, reading->intensity, &dataset->pixels, error));
    if (reading->bit_depth && cp_chosen_intensity(&dataset->pixels))
        return cp_fail(error, CP_ERROR_ARGUMENT, "give either --bit-depth or --intensity");
    return CP_OK;
}

/* `members` is the inside of a JSON object. The span is empty if the key is not there. */
static cp_span find_member(const char *members, const char *key)
{
    for (cp_json json = {.at = members}; cp_json_peek(&json) == '"' && !json.fault_at;) {
        cp_span quoted = cp_json_skip(&json);
        json.at += cp_json_peek(&json) == ':';
        cp_span value = cp_json_skip(&json);
        if (!json.fault_at && cp_span_is((cp_span){quoted.start + 1, quoted.length - 2}, key))
            return value;
        json.at += cp_json_peek(&json) == ',';
    }
    return (cp_span){0};
}

static cp_status read_baked(const cp_dataset *dataset, cp_span value, cp_pixel_choice *baked, cp_error *error)
{
    cp_buffer text = {0};
    cp_buffer_add(&text, value.start, value.length);
    cJSON *tree = NULL;
    cp_status status = text.failed ? cp_fail_memory(error, BAKED_KEY)
                                   : cp_json_tree_parse(text.data, text.length, BAKED_KEY, &tree, error);
    if (status == CP_OK &&
        cp_pixel_choice_parse(cJSON_GetStringValue(cp_json_get(tree, "channels")),
                              cJSON_GetStringValue(cp_json_get(tree, "intensity")), baked, NULL) != CP_OK)
        status = cp_fail(error, CP_ERROR_DATA, "%s: its " BAKED_KEY " cannot be read; build the set again",
                         dataset->path.text);
    cJSON_Delete(tree);
    cp_buffer_free(&text);
    return status;
}

static cp_status refuse_other(const cp_dataset *dataset, const char *flag, const char *built,
                              const char *asked, cp_error *error)
{
    return cp_fail(
        error, CP_ERROR_ARGUMENT,
        "%s: its images were built with %s %s, so they cannot be read with %s; give the former, or "
        "build the set again with the latter",
        dataset->path.text, flag, built ? built : "auto", asked);
}

cp_status cp_dataset_find_baked_pixels(cp_dataset *dataset, const cp_reading *reading, cp_error *error)
{
    cp_span value = find_member(cp_buffer_string(&dataset->other_members), BAKED_KEY);
    if (!value.length)
        return CP_OK;
    cp_pixel_choice baked;
    CP_TRY(read_baked(dataset, value, &baked, error));
    if (reading->channels && !cp_same_channels(&dataset->pixels, &baked))
        return refuse_other(dataset, "--channels", cp_chosen_channels(&baked), reading->channels, error);
    if (reading->intensity && !cp_same_intensity(&dataset->pixels, &baked))
        return refuse_other(dataset, "--intensity", cp_chosen_intensity(&baked), reading->intensity, error);
    dataset->pixels = baked;
    dataset->pixels_baked = true;
    return CP_OK;
}

bool cp_must_bake_pixels(const cp_dataset *dataset, const cp_image *image)
{
    bool has_choice = !dataset->pixels_baked && !cp_pixel_choice_is_default(&dataset->pixels);
    return has_choice || !cp_can_write_native(&image->info);
}

void cp_put_baked_pixels(const cp_dataset *dataset, cp_buffer *header)
{
    bool bakes = false;
    for (size_t i = 0; i < dataset->usable_count && !bakes; i++)
        bakes = cp_must_bake_pixels(dataset, &dataset->images[dataset->usable[i]]);
    if (!bakes || dataset->pixels_baked) /* then it is among the members that are carried over */
        return;
    const char *channels = cp_chosen_channels(&dataset->pixels);
    const char *intensity = cp_chosen_intensity(&dataset->pixels);
    cp_put_open(header, BAKED_KEY, '{');
    cp_put_string(header, "channels", channels ? channels : "auto");
    cp_put_string(header, "intensity", intensity ? intensity : "auto");
    cp_put_close(header, '}');
}
