/* The memory that a build takes, from the annotations and the image headers alone. */
#include <string.h>
#include <sys/resource.h>

#include "offline/tile_writer.h"

/* For code that has not run yet, stdio and the report; and for a thread's stack and its small buffers. */
#define PROCESS_ALLOWANCE (4 * CP_MIB)
#define THREAD_ALLOWANCE CP_MIB

/* The maxima over the usable images. */
typedef struct {
    const cp_image *hardest; /* to decode */
    cp_image_format format;  /* the one whose encoder takes more */
    size_t record_bytes;
    int row_width; /* of the rows that go to several tiles at once, which a slide's do only if it is shrunk */
} extremes;

static extremes find_extremes(const cp_dataset *dataset, const cp_build_options *options)
{
    extremes most = {.hardest = &dataset->images[dataset->usable[0]], .format = CP_FORMAT_JPEG};
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        if (cp_decoder_bytes(&image->info) > cp_decoder_bytes(&most.hardest->info))
            most.hardest = image;
        if (cp_tile_format(dataset, image) == CP_FORMAT_PNG)
            most.format = CP_FORMAT_PNG;
        int width = cp_image_is_slide(&image->info) ? CP_MIN(image->info.width, options->max_side)
                                                    : image->info.width;
        most.row_width = CP_MAX(most.row_width, width);
        most.record_bytes = CP_MAX(most.record_bytes, image->record.length);
        for (uint32_t k = 0; k < image->count; k++)
            most.record_bytes =
                CP_MAX(most.record_bytes, cp_image_annotation(dataset, image, k)->record_length);
    }
    return most;
}

/* The tiles are not chosen yet, so this allows four for each instance and each --tile of the image. */
static size_t tile_list_bytes(const cp_build_options *options, const cp_worst_case *worst)
{
    enum { TILES_FOR_EACH = 4, BYTES_A_TILE = 64 };
    size_t tiles = worst->room.instances;
    if (options->tile.width)
        tiles += (size_t)cp_divide_up(worst->size.width, options->tile.width) *
                 (size_t)cp_divide_up(worst->size.height, options->tile.height);
    return cp_size_mul(tiles, (size_t)TILES_FOR_EACH * BYTES_A_TILE);
}

/* All but the encoders. */
static size_t thread_bytes(const cp_build_options *options, const cp_worst_case *worst, const extremes *most)
{
    enum { RECORD_GROWTH = 24 }; /* from a polygon's text to its vertices, their cut copy, and the new text */
    size_t bytes = cp_size_add(cp_scene_bytes(options, worst), cp_tiling_bytes(worst->room.instances));
    bytes = cp_size_add(bytes, tile_list_bytes(options, worst));
    bytes = cp_size_add(bytes, cp_size_mul(most->record_bytes, RECORD_GROWTH));
    return cp_size_add(bytes, THREAD_ALLOWANCE);
}

/* Enough that one pass writes tiles of 128 pixels or more, which overlap up to four deep. */
static size_t ample_encoder_room(cp_image_format format, int width)
{
    int tiles = CP_CLAMP(width / 128, 32, 128);
    return (size_t)tiles * cp_open_tile_bytes(format, 4 * width / tiles);
}

/* Each thread also has its image, the annotation file and its records open. */
static size_t most_open_tiles(int threads)
{
    enum { FOR_THE_PROCESS = 32, FOR_A_THREAD = 4, ENOUGH = 1 << 20 };
    struct rlimit files = {.rlim_cur = ENOUGH};
    getrlimit(RLIMIT_NOFILE, &files);
    long share = ((long)CP_MIN(files.rlim_cur, ENOUGH) - FOR_THE_PROCESS) / threads - FOR_A_THREAD;
    return (size_t)CP_MAX(share, 1);
}

static void add_up(cp_build_plan *plan, size_t per_thread)
{
    plan->worker_bytes = cp_size_mul(cp_size_add(per_thread, plan->encoder_room), (size_t)plan->threads);
    plan->planned_bytes = cp_size_add(plan->process_bytes, plan->worker_bytes);
}

static cp_status refuse(const cp_dataset *dataset, const cp_build_options *options, const cp_build_plan *plan,
                        const cp_image *hardest, size_t budget, cp_error *error)
{
    cp_error_set(error, CP_ERROR_MEMORY,
                 "the build needs at least %s, and %s is %s: %s for the process and the dataset, and %s for "
                 "one thread; %s",
                 cp_format_need(plan->planned_bytes).text,
                 options->memory_budget ? "the memory budget" : "the free memory",
                 cp_format_size(budget).text, cp_format_size(plan->process_bytes).text,
                 cp_format_size(plan->worker_bytes).text,
                 options->memory_budget ? "raise --memory-budget" : "free some");
    if (error && plan->worst.decoder_bytes > plan->worker_bytes / 2)
        cp_error_set(error, CP_ERROR_MEMORY,
                     "%s, or save %s without progressive scans, interlacing or EXIF rotation, so that it "
                     "can be read row by row",
                     error->message, cp_dataset_text(dataset, hardest->path));
    else if (error && options->pipeline)
        cp_error_set(error, CP_ERROR_MEMORY,
                     "%s, or resize or crop the pipeline's samples to less than %dx%d", error->message,
                     plan->worst.size.width, plan->worst.size.height);
    return CP_ERROR_MEMORY;
}

static void choose_scenes(const cp_dataset *dataset, const cp_build_options *options, cp_build_plan *plan)
{
    size_t all = cp_size_mul(dataset->usable_count, (size_t)CP_MAX(options->repeat, 1));
    size_t shards = (size_t)CP_MAX(options->shards, 1), shard = (size_t)options->shard;
    plan->first_scene = all / shards * shard + CP_MIN(all % shards, shard);
    plan->scene_count = all / shards + (shard < all % shards);
}

/* The names of the images are compared in a table, and each scene notes the thread that made it. */
static size_t list_bytes(const cp_dataset *dataset, const cp_build_plan *plan)
{
    size_t bytes = cp_size_mul(plan->scene_count, sizeof(uint16_t));
    for (size_t i = 0; i < dataset->usable_count; i++)
        bytes = cp_size_add(
            bytes, 64 + 2 * strlen(cp_path_name(cp_dataset_image_path(dataset, dataset->usable[i]))));
    return bytes;
}

cp_status cp_plan_build(const cp_dataset *dataset, const cp_build_options *options, cp_build_plan *plan,
                        cp_error *error)
{
    *plan = (cp_build_plan){0};
    cp_worst_case *worst = &plan->worst;
    if (options->pipeline) {
        CP_TRY(cp_pipeline_worst_case(options->pipeline, dataset, 1, NULL, NULL, worst, error));
    } else {
        CP_TRY(cp_pipeline_worst_case_in_parts(&cp_empty_pipeline, dataset, worst, error));
        worst->target = (cp_size){0, 0}; /* nothing is rendered */
    }
    choose_scenes(dataset, options, plan);
    extremes most = find_extremes(dataset, options);

    size_t resident = cp_resident_bytes(), per_thread = thread_bytes(options, worst, &most);
    size_t process = cp_size_add(CP_MAX(resident, cp_peak_resident_bytes()), list_bytes(dataset, plan));
    plan->process_bytes = cp_size_add(cp_size_align(process, CP_MIB), PROCESS_ALLOWANCE);
    plan->threads = (int)CP_CLAMP(plan->scene_count, 1, (size_t)cp_thread_count(options->threads));
    size_t free_bytes = cp_plannable_bytes(resident, plan->threads);
    size_t budget = options->memory_budget ? options->memory_budget : free_bytes;
    size_t least_room = cp_open_tile_bytes(most.format, worst->size.width);
    int row_width = options->pipeline ? worst->size.width : most.row_width;
    plan->encoder_room = CP_MAX(ample_encoder_room(most.format, row_width), least_room);
    /* A budget may exceed the free memory. The plan shrinks for both, but only the budget refuses it. */
    size_t room = CP_MIN(budget, free_bytes);
    add_up(plan, per_thread);
    while (plan->planned_bytes > room) {
        if (plan->threads > 1)
            plan->threads--;
        else if (plan->encoder_room > least_room)
            plan->encoder_room = CP_MAX(plan->encoder_room / 2, least_room);
        else
            break;
        add_up(plan, per_thread);
    }
    if (plan->planned_bytes > budget)
        return refuse(dataset, options, plan, most.hardest, budget, error);
    plan->most_open_tiles = most_open_tiles(plan->threads);
    return CP_OK;
}
