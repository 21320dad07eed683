/* The second stage: checking each image's file against its record. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/dataset_draft.h"
#include "image/decoder.h"

typedef struct {
    char *message; /* NULL if the image is usable */
    cp_problem_kind kind;
    const char *remedy; /* NULL for the usual one of the kind */
    bool guessed_depth;
} finding;

typedef struct {
    const cp_draft *draft;
    finding *findings;
} inspection;

static void forget_orientation(cp_image *image)
{
    cp_image_forget_orientation(&image->info);
    image->orientation_forgotten = true;
}

static cp_status compare_sizes(const cp_dataset *dataset, cp_image *image, cp_image_info stated,
                               cp_error *error)
{
    cp_image_info *info = &image->info;
    if (!info->tile_width && CP_MAX(stated.width, stated.height) > CP_MAX_SIDE) /* it cannot be real */
        return CP_OK;
    if (!stated.width || !stated.height || (stated.width == info->width && stated.height == info->height))
        return CP_OK;
    if (cp_image_is_turned(info) && stated.width == info->height && stated.height == info->width) {
        forget_orientation(image); /* it was labelled in a tool that ignores EXIF */
        return CP_OK;
    }
    if (dataset->reading.wrong_size == CP_WRONG_SIZE_SKIP)
        return cp_fail(error, CP_ERROR_DATA, "%s is %dx%d, not the stated %dx%d",
                       cp_dataset_text(dataset, image->path), info->width, info->height, stated.width,
                       stated.height);
    if (cp_image_is_turned(info) && dataset->reading.wrong_size == CP_WRONG_SIZE_SCALE &&
        CP_ORDER(stated.width, stated.height) * CP_ORDER(info->width, info->height) < 0)
        forget_orientation(image); /* the same, and resized since */
    image->stated_width = stated.width;
    image->stated_height = stated.height;
    return CP_OK;
}

/* For the depth of 16-bit samples, the option comes before the record, and that before the file. */
static cp_status choose_tone(const cp_dataset *dataset, cp_image *image, uint8_t stated_bits, finding *found,
                             cp_error *error)
{
    cp_image_info *info = &image->info;
    uint8_t bits = dataset->reading.bit_depth ? dataset->reading.bit_depth : stated_bits;
    if (bits && info->channel_bytes == 2)
        info->significant_bits = bits;
    cp_pixel_choice choice = dataset->pixels_baked ? (cp_pixel_choice){0} : dataset->pixels;
    if (bits && info->channel_bytes == 2 && choice.kind == CP_INTENSITY_AUTO) { /* also if they are signed */
        choice.kind = CP_INTENSITY_BITS;
        choice.high = bits;
    }
    for (int c = 0; c < choice.channel_count; c++)
        if (choice.channels[c] >= info->channels)
            found->remedy = "choose among its channels with --channels, or give --channels auto";
    return cp_pixel_choice_apply(&choice, cp_dataset_text(dataset, image->path), info, &found->guessed_depth,
                                 error);
}

static cp_status decode_whole(const char *path, const cp_image_info *info, cp_error *error)
{
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(info));
    if (!decoder)
        return cp_fail_memory(error, path);
    cp_status status = CP_OK;
    int columns = cp_decoder_best_width(info);
    for (int x = 0; x < info->width && status == CP_OK; x += columns) {
        cp_rect window = {x, 0, CP_MIN(x + columns, info->width), info->height};
        cp_decode_request request = {.path = path, .info = info, .reduction = 1, .window = window};
        status = cp_decode(decoder, &request, NULL, error);
    }
    cp_decoder_free(decoder);
    return status;
}

static cp_status inspect(void *context, size_t index, int thread, cp_error *error)
{
    (void)thread;
    const inspection *work = context;
    const cp_dataset *dataset = work->draft->dataset;
    cp_image *image = &dataset->images[index];
    if (!image->usable)
        return CP_OK;
    const char *path = cp_dataset_text(dataset, image->path);
    finding *found = &work->findings[index];
    cp_image_info stated = image->info;
    cp_status status = stated.memory ? CP_OK : cp_image_probe(path, &image->info, error);
    found->kind = CP_PROBLEM_BAD_IMAGE;
    if (status == CP_OK) {
        status = compare_sizes(dataset, image, stated, error);
        if (status != CP_OK)
            found->kind = CP_PROBLEM_WRONG_SIZE;
    }
    if (status == CP_OK)
        status = choose_tone(dataset, image, stated.significant_bits, found, error);
    if (status == CP_OK && work->draft->request->checking == CP_IMAGES_DECODED)
        status = decode_whole(path, &image->info, error);
    if (status == CP_OK || status == CP_ERROR_MEMORY)
        return status;
    found->message = strdup(error->message);
    return found->message ? CP_OK : cp_fail_memory(error, path);
}

static void report(cp_draft *draft, cp_image *image, const finding *found)
{
    const cp_dataset *dataset = draft->dataset;
    const char *id = cp_dataset_text(dataset, image->id), *path = cp_dataset_text(dataset, image->path);
    if (found->message) {
        image->usable = false;
        CP_DRAFT_ADVISE(draft, problems, found->kind, found->remedy,
                        "image %s is skipped with its annotations: %s", id, found->message);
        return;
    }
    int colors = image->info.channels - image->info.has_alpha;
    if (colors > 3 && !image->info.tone.channel_count)
        CP_DRAFT_NOTE(draft, CP_NOTE_UNUSED_CHANNELS,
                      "image %s: %s has %d channels, and the first three are used", id, path, colors);
    if (found->guessed_depth && image->info.significant_bits < 16)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_NARROW_RANGE,
                         "image %s: %s uses only %d of its 16 bits, so it is read as a %d-bit image", id,
                         path, image->info.significant_bits, image->info.significant_bits);
    if (image->stated_width)
        CP_DRAFT_NOTE(draft, CP_NOTE_OTHER_SIZE,
                      "image %s: %s is %dx%d, not the stated %dx%d, and its labels are %s", id, path,
                      image->info.width, image->info.height, image->stated_width, image->stated_height,
                      dataset->reading.wrong_size == CP_WRONG_SIZE_SCALE ? "scaled" : "kept as they are");
}

cp_status cp_draft_find_images(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const cp_dataset_request *request = draft->request;
    if (!dataset->image_count || (request->checking == CP_IMAGES_UNSEEN && !dataset->is_folder))
        return CP_OK;
    CP_TRY(cp_draft_locate_images(draft, error));
    dataset->verified = cp_alloc(dataset->image_count, sizeof *dataset->verified);
    inspection work = {draft, dataset->verified ? cp_alloc(dataset->image_count, sizeof(finding)) : NULL};
    if (!work.findings)
        return cp_fail_memory(error, "checking images");
    cp_tasks tasks = {.run = inspect,
                      .context = &work,
                      .count = dataset->image_count,
                      .threads = cp_thread_count(request->threads),
                      .progress = request->progress,
                      .what = "checking images"};
    cp_status status = cp_tasks_run(&tasks, error);
    for (size_t i = 0; i < dataset->image_count; i++) {
        report(draft, &dataset->images[i], &work.findings[i]);
        free(work.findings[i].message);
    }
    free(work.findings);
    return status;
}
