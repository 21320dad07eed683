#include "coco/seg_maps.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Where the image was found, which need not be where its record says. */
static const char *relative_name(const cp_dataset *dataset, const cp_image *image)
{
    const char *name = cp_dataset_text(dataset, image->name), *path = cp_dataset_text(dataset, image->path);
    const char *relative = cp_path_after(path, dataset->image_folder.text);
    if (relative && *dataset->image_folder.text)
        return relative;
    return name[0] == '/' ? cp_path_name(name) : name;
}

static cp_path map_path(const cp_dataset *dataset, const cp_image *image)
{
    cp_path name = cp_path_join("", relative_name(dataset, image));
    for (char *c = name.text; (c = strchr(c, '\\'));)
        *c = '/';
    const char *dot = strrchr(cp_path_name(name.text), '.');
    size_t length = dot ? (size_t)(dot - name.text) : strlen(name.text);
    snprintf(name.text + length, sizeof name.text - length, ".png");
    return cp_path_join(cp_dataset_text(dataset, dataset->seg_maps), name.text);
}

static cp_status probe_map(const cp_dataset *dataset, const cp_image *image, const char *path,
                           cp_image_info *info, cp_error *error)
{
    const char *id = cp_dataset_text(dataset, image->id);
    int width = image->info.width, height = image->info.height;
    if (!cp_is_file(path))
        return cp_fail(error, CP_ERROR_IO,
                       "%s: the semantic map of image %s is not found; add it, or correct the folder of maps",
                       path, id);
    CP_TRY(cp_image_probe(path, info, error));
    if (!info->indexed || info->channel_bytes > 2)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: a semantic map holds class numbers, not colours; save it as a grey or palette "
                       "PNG without alpha",
                       path);
    if (image->orientation_forgotten || (cp_image_is_turned(info) && info->width != width))
        cp_image_forget_orientation(info); /* the map follows the labels */
    if (width && height && (info->width != width || info->height != height))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: the semantic map is %dx%d, and image %s is %dx%d; make it at the image's size",
                       path, info->width, info->height, id, width, height);
    return CP_OK;
}

static cp_status read_rows(const cp_decode_request *request, int classes, cp_decoder *decoder,
                           uint8_t *values, cp_error *error)
{
    const cp_image_info *info = request->info;
    const uint8_t *row;
    for (int y = 0; y < info->height && (row = cp_decoder_row(decoder, y)); y++) {
        for (int x = 0; x < info->width; x++) {
            int value = info->channel_bytes == 1 ? row[x] : row[2 * x] << 8 | row[2 * x + 1];
            if (value >= classes && value != CP_SEG_IGNORED)
                return cp_fail(
                    error, CP_ERROR_DATA,
                    "%s: the value %d at x %d, y %d is outside the %d classes (0 to %d, and 255 to "
                    "ignore); correct the map, or set seg_classes",
                    request->path, value, x, y, classes, classes - 1);
            if (values)
                *values++ = (uint8_t)value;
        }
    }
    return CP_OK;
}

cp_status cp_seg_map_read(const cp_dataset *dataset, const cp_image *image, cp_decoder *decoder,
                          uint8_t *values, cp_error *error)
{
    cp_path path = map_path(dataset, image);
    cp_image_info info;
    CP_TRY(probe_map(dataset, image, path.text, &info, error));
    cp_decode_request request = {.path = path.text, .info = &info, .reduction = 1, .indices = true};
    cp_decoder_begin(decoder, &request);
    cp_status status = read_rows(&request, dataset->seg_classes, decoder, values, error);
    CP_TRY(cp_decoder_end(decoder, error));
    return status;
}

/* ---- Many maps ---- */

typedef struct {
    const cp_dataset *dataset;
    const uint32_t *images;
    size_t *decoder_bytes; /* for each thread */
    char **messages;       /* for each image */
} survey;

static cp_status probe_one(void *context, size_t index, int thread, cp_error *error)
{
    const survey *work = context;
    if (index && work->images[index] == work->images[index - 1])
        return CP_OK;
    const cp_image *image = &work->dataset->images[work->images[index]];
    cp_image_info info;
    CP_TRY(probe_map(work->dataset, image, map_path(work->dataset, image).text, &info, error));
    work->decoder_bytes[thread] = CP_MAX(work->decoder_bytes[thread], cp_decoder_bytes(&info));
    return CP_OK;
}

cp_status cp_seg_maps_probe(const cp_dataset *dataset, const uint32_t *images, size_t count, int threads,
                            size_t *decoder_bytes, cp_error *error)
{
    size_t most[CP_MAX_THREADS] = {0};
    survey work = {dataset, images, .decoder_bytes = most};
    cp_tasks tasks = {.run = probe_one, .context = &work, .count = count, .threads = threads};
    CP_TRY(cp_tasks_run(&tasks, error));
    *decoder_bytes = 0;
    for (int thread = 0; thread < threads; thread++)
        *decoder_bytes = CP_MAX(*decoder_bytes, most[thread]);
    return CP_OK;
}

static cp_status read_alone(const cp_dataset *dataset, const cp_image *image, cp_error *error)
{
    cp_image_info info;
    CP_TRY(probe_map(dataset, image, map_path(dataset, image).text, &info, error));
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(&info));
    cp_status status = decoder ? cp_seg_map_read(dataset, image, decoder, NULL, error)
                               : cp_fail_memory(error, "a semantic map");
    cp_decoder_free(decoder);
    return status;
}

static cp_status check_one(void *context, size_t index, int thread, cp_error *error)
{
    (void)thread;
    const survey *work = context;
    cp_status status = read_alone(work->dataset, &work->dataset->images[work->images[index]], error);
    if (status == CP_OK || status == CP_ERROR_MEMORY)
        return status;
    work->messages[index] = strdup(error->message);
    return work->messages[index] ? CP_OK : cp_fail_memory(error, "a message");
}

cp_status cp_seg_maps_check(const cp_dataset *dataset, int threads, const cp_progress *progress,
                            cp_problems *faults, cp_error *error)
{
    survey work = {dataset, dataset->usable, .messages = cp_alloc(dataset->usable_count, sizeof(char *))};
    if (!work.messages)
        return cp_fail_memory(error, "checking semantic maps");
    cp_tasks tasks = {.run = check_one,
                      .context = &work,
                      .count = dataset->usable_count,
                      .threads = cp_thread_count(threads),
                      .progress = progress,
                      .what = "checking semantic maps"};
    cp_status status = cp_tasks_run(&tasks, error);
    for (size_t i = 0; i < dataset->usable_count; i++) {
        if (work.messages[i])
            cp_problem_add_whole(faults, CP_PROBLEM_BAD_SEG_MAP, work.messages[i]);
        free(work.messages[i]);
    }
    free(work.messages);
    return faults->text.failed ? cp_fail_memory(error, "checking semantic maps") : status;
}
