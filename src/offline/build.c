#include "offline/build.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/staging.h"
#include "coco/dataset_pixels.h"
#include "coco/protect.h"
#include "offline/records.h"
#include "offline/tile_writer.h"

/* Ids follow the order of the scenes. Each thread therefore keeps its records in an unlinked file, and
 * the files are read in turn at the end. No thread waits for another, and no record waits in memory. */
typedef struct {
    cp_scene scene;
    FILE *records;
    cp_buffer members; /* of the record that is being made */
    cp_build_report totals;
} worker;

typedef struct {
    const cp_dataset *dataset;
    const cp_build_options *options;
    const cp_build_plan *plan;
    const char *folder;
    cp_tile_writer tiles;
    worker *workers;
    uint16_t *worker_of_scene;

    cp_coco_writer writer;
    cp_output shard; /* takes the records instead, in a shard */
    cp_build_report *report;
} builder;

static void add_record(worker *w, char mark)
{
    putc(mark, w->records);
    fwrite(cp_buffer_string(&w->members), 1, w->members.length + 1, w->records);
    cp_buffer_cut(&w->members, 0);
}

/* Lists the items near a run of tiles. Consecutive tiles lie close together, so a slide's thousands of tiles
 * need not each test every item. */
static size_t list_nearby(cp_scene *scene, size_t first_tile, size_t end_tile)
{
    const cp_tiling *tiling = &scene->tiling;
    cp_rect around = {0};
    for (size_t i = first_tile; i < end_tile; i++)
        around = cp_rect_union(around, tiling->tiles[i]);
    size_t count = 0;
    for (uint32_t item = 0; item < tiling->item_count; item++)
        if (cp_rect_overlaps(around, tiling->items[item].pixels))
            scene->nearby[count++] = item;
    return count;
}

static cp_status record_tile(const builder *b, worker *w, cp_rect tile, size_t nearby_count, cp_error *error)
{
    cp_scene *scene = &w->scene;
    CP_TRY(cp_progress_poll(b->options->progress, error));
    CP_TRY(cp_scene_put_image(scene, tile, cp_tile_name(&b->tiles, scene, tile).text, &w->members, error));
    add_record(w, CP_IMAGE_MARK);
    size_t count = 0;
    for (size_t i = 0; i < nearby_count; i++) {
        size_t item = scene->nearby[i];
        if (!cp_tile_shows(&scene->tiling, item, tile))
            continue;
        CP_TRY(cp_scene_put_annotation(scene, tile, item, &w->members, error));
        add_record(w, CP_ANNOTATION_MARK);
        scene->pieces[item]++;
        count++;
    }
    w->totals.images++;
    w->totals.copied_images += cp_tile_is_copy(scene, tile);
    w->totals.pixels += cp_rect_area(tile);
    w->totals.annotations += count;
    w->totals.most_annotations = CP_MAX(w->totals.most_annotations, count);
    return CP_OK;
}

static void record_unfit(worker *w, size_t item)
{
    const cp_scene *scene = &w->scene;
    const cp_dataset *dataset = scene->sample.origin.dataset;
    const cp_annotation *annotation = cp_scene_instance(scene, item)->annotation;
    const cp_image *image = &dataset->images[annotation->image];
    bool too_large = scene->tiling.items[item].fit == CP_UNFIT_TOO_LARGE;
    cp_buffer *out = &w->members;
    cp_put_open(out, NULL, '{');
    cp_put_id(out, "source_id", dataset, annotation->id, annotation->id_quoted);
    cp_put_id(out, "source_image_id", dataset, image->id, image->id_quoted);
    cp_put_string(out, "reason",
                  too_large ? "larger than --tile" : "its box shows more than --max-instances");
    cp_put_int(out, "pieces", (int64_t)scene->pieces[item]);
    cp_put_close(out, '}');
    add_record(w, CP_UNFIT_MARK);
}

static cp_status record_scene(const builder *b, worker *w, cp_error *error)
{
    const cp_tiling *tiling = &w->scene.tiling;
    enum { TILES_TOGETHER = 64 };
    for (size_t first = 0; first < tiling->tile_count; first += TILES_TOGETHER) {
        size_t end = CP_MIN(first + TILES_TOGETHER, tiling->tile_count);
        size_t nearby_count = list_nearby(&w->scene, first, end);
        for (size_t i = first; i < end; i++)
            CP_TRY(record_tile(b, w, tiling->tiles[i], nearby_count, error));
    }
    for (size_t item = 0; item < tiling->item_count; item++) {
        if (tiling->items[item].crowd)
            continue;
        w->totals.instances++;
        if (tiling->items[item].fit == CP_FITS)
            w->totals.whole_instances++;
        else
            record_unfit(w, item);
    }
    w->totals.source_pixels += cp_rect_area(tiling->canvas);
    w->totals.uncovered_pixels += tiling->uncovered_pixels;
    cp_counts_add(&w->totals.baked, &w->scene.sample.counts);
    return CP_OK;
}

static cp_status write_images(const builder *b, cp_scene *scene, cp_error *error)
{
    CP_TRY(cp_scene_paint(scene, error));
    CP_TRY(cp_scene_choose_tiles(scene, error));
    return cp_write_tiles(&b->tiles, scene, error);
}

static cp_status run_scene(void *context, size_t task, int thread, cp_error *error)
{
    const builder *b = context;
    worker *w = &b->workers[thread];
    b->worker_of_scene[task] = (uint16_t)thread;
    CP_TRY(cp_scene_plan(&w->scene, b->plan->first_scene + task, error));
    cp_status status = write_images(b, &w->scene, error);
    if (status == CP_ERROR_DATA && !b->options->strict) {
        w->totals.skipped_images++;
        cp_buffer_printf(&w->members, "%s; it is skipped with its annotations, so replace the file",
                         error->message);
        add_record(w, CP_WARNING_MARK);
    } else {
        CP_TRY(status);
        CP_TRY(record_scene(b, w, error));
    }
    add_record(w, CP_END_OF_SCENE_MARK);
    if (w->members.failed)
        return cp_fail_memory(error, "an image's records");
    if (fflush(w->records) != 0 || ferror(w->records))
        return cp_fail_errno(error, b->folder, "write the annotations there");
    return CP_OK;
}

static void take_record(builder *b, const char *record, cp_buffer *scratch)
{
    if (*record == CP_WARNING_MARK)
        cp_warn(b->options->warn, b->options->warn_user, "%s", record + 1);
    else if (*record == CP_UNFIT_MARK)
        cp_put_raw(&b->report->unfit, NULL, record + 1);
    else if (b->options->shards)
        fwrite(record, 1, strlen(record) + 1, b->shard.file);
    else
        cp_write_record(&b->writer, record, scratch);
}

static cp_status gather_records(builder *b, cp_error *error)
{
    for (int i = 0; i < b->plan->threads; i++) {
        cp_add_build_report(b->report, &b->workers[i].totals);
        if (fseek(b->workers[i].records, 0, SEEK_SET) != 0)
            return cp_fail_errno(error, b->folder, "read the annotations there");
    }
    char *record = NULL;
    size_t capacity = 0;
    cp_buffer scratch = {0};
    cp_status status = CP_OK;
    for (size_t scene = 0; scene < b->plan->scene_count && status == CP_OK;) {
        if (!cp_read_record(&record, &capacity, b->workers[b->worker_of_scene[scene]].records))
            status = cp_fail_errno(error, b->folder, "read the annotations there");
        else if (*record != CP_END_OF_SCENE_MARK)
            take_record(b, record, &scratch);
        else
            status = cp_progress_report(b->options->progress, "writing annotations", ++scene,
                                        b->plan->scene_count, error);
    }
    if (status == CP_OK && (scratch.failed || b->report->unfit.failed))
        status = cp_fail_memory(error, "an image's records");
    free(record);
    cp_buffer_free(&scratch);
    return status;
}

/* Shards belong together if their stamps are the same. */
static cp_status open_shard(builder *b, const cp_buffer *header, cp_error *error)
{
    const cp_build_options *o = b->options;
    const cp_dataset *dataset = b->dataset;
    cp_buffer recipe = {0};
    cp_buffer_printf(&recipe, "%zu %d %d %d %d %llu %d %d %zu", o->max_instances, o->tile.width,
                     o->tile.height, o->max_side, o->repeat, (unsigned long long)o->seed, o->exact,
                     o->jpeg_quality, dataset->instance_count);
    if (o->pipeline)
        cp_put_tree(&recipe, o->pipeline->list);
    uint64_t hash =
        cp_hash_text(cp_hash_text(CP_HASH_START, cp_buffer_string(&recipe)), cp_buffer_string(header));
    for (size_t i = 0; i < dataset->usable_count; i++)
        hash = cp_hash_text(hash, cp_dataset_image_id(dataset, dataset->usable[i]));
    bool failed = recipe.failed || header->failed;
    cp_buffer_free(&recipe);
    if (failed)
        return cp_fail_memory(error, "the shard");
    CP_TRY(cp_output_open(&b->shard, cp_path_join(b->folder, CP_SHARD_FILE).text, error));
    fprintf(b->shard.file, CP_SHARD_STAMP "%016llx%c%c%s%c", (unsigned long long)hash, 0, CP_HEADER_MARK,
            cp_buffer_string(header), 0);
    return CP_OK;
}

static cp_status finish_shard(builder *b, cp_status status, cp_error *error)
{
    cp_build_report totals = *b->report;
    totals.unfit = (cp_buffer){0}; /* it has a record of its own */
    cp_buffer text = {0};
    cp_put_build_report(&text, &totals);
    if (status == CP_OK && text.failed)
        status = cp_fail_memory(error, "the shard");
    if (status == CP_OK)
        fprintf(b->shard.file, "%c%s%c%c{%s}%c", CP_UNFIT_MARK, cp_buffer_string(&b->report->unfit), 0,
                CP_REPORT_MARK, text.data, 0);
    cp_buffer_free(&text);
    return cp_output_finish(&b->shard, status, error);
}

static cp_status open_worker(const builder *b, worker *w, cp_error *error)
{
    CP_TRY(cp_scene_init(&w->scene, b->dataset, b->options, &b->plan->worst, error));
    /* Beside the output, since the usual place for temporary files may be small or in memory. */
    cp_path path = cp_path_join(b->folder, ".records");
    w->records = fopen(path.text, "w+be");
    if (!w->records || unlink(path.text) != 0)
        return cp_fail_errno(error, path.text, "write it");
    return CP_OK;
}

static cp_status prepare(builder *b, cp_error *error)
{
    if (!b->tiles.distinct_names || !b->workers || !b->worker_of_scene)
        return cp_fail_memory(error, "the list of images");
    for (int i = 0; i < b->plan->threads; i++)
        CP_TRY(open_worker(b, &b->workers[i], error));
    CP_TRY(cp_make_folders(b->tiles.folder.text, error));
    cp_buffer header = {0};
    cp_status status = cp_put_dataset_header(&b->workers[0].scene.records, &header, error);
    cp_put_baked_pixels(b->dataset, &header);
    cp_path annotations = cp_path_join(b->folder, "annotations.json");
    if (status == CP_OK)
        status = b->options->shards ? open_shard(b, &header, error)
                                    : cp_coco_writer_open(&b->writer, annotations.text, &header, error);
    cp_buffer_free(&header);
    return status;
}

static cp_status make_scenes(builder *b, cp_error *error)
{
    cp_tasks tasks = {.run = run_scene,
                      .context = b,
                      .count = b->plan->scene_count,
                      .threads = b->plan->threads,
                      .progress = b->options->progress,
                      .what = "building"};
    cp_status status = prepare(b, error);
    if (status == CP_OK)
        status = cp_tasks_run(&tasks, error);
    for (int i = 0; b->workers && i < b->plan->threads; i++) {
        cp_scene_free(&b->workers[i].scene);
        cp_buffer_free(&b->workers[i].members);
    }
    return status;
}

static cp_status write_set(const cp_dataset *dataset, const cp_build_options *options,
                           const cp_build_plan *plan, const char *folder, cp_build_report *report,
                           cp_error *error)
{
    bool *distinct_names = cp_find_distinct_names(dataset);
    builder b = {.dataset = dataset,
                 .options = options,
                 .plan = plan,
                 .folder = folder,
                 .tiles = {.folder = cp_path_join(folder, "images"),
                           .distinct_names = distinct_names,
                           .encoder_room = plan->encoder_room,
                           .most_open = plan->most_open_tiles},
                 .workers = cp_alloc((size_t)plan->threads, sizeof(worker)),
                 .worker_of_scene = cp_alloc(plan->scene_count, sizeof(uint16_t)),
                 .report = report};
    cp_status status = make_scenes(&b, error);
    if (status == CP_OK)
        status = gather_records(&b, error);
    for (int i = 0; b.workers && i < plan->threads; i++)
        if (b.workers[i].records)
            fclose(b.workers[i].records);
    free(b.worker_of_scene);
    free(b.workers);
    free(distinct_names);
    if (status == CP_OK && !report->images && !options->shards)
        status = cp_fail(error, CP_ERROR_DATA,
                         "%s: no image could be written; check the images and raise --max-instances",
                         dataset->path.text);
    return options->shards ? finish_shard(&b, status, error)
                           : cp_coco_writer_finish(&b.writer, status, error);
}

static cp_status protect_dataset(const void *dataset, const char *path, cp_error *error)
{
    return cp_protect_dataset(path, dataset, error);
}

cp_status cp_build(const cp_dataset *dataset, const cp_build_options *options, const cp_build_plan *plan,
                   cp_build_report *report, cp_error *error)
{
    *report = (cp_build_report){.source_images = dataset->usable_count};
    cp_staging staging = {.folder = options->folder,
                          .names = (const char *const[]){"images", "report.json",
                                                         options->shards ? CP_SHARD_FILE : "annotations.json",
                                                         NULL},
                          .inputs = (const char *const[]){options->config_path, NULL},
                          .force = options->force,
                          .progress = options->progress,
                          .protect = protect_dataset,
                          .protect_user = dataset};
    CP_TRY(cp_staging_open(&staging, error));
    cp_status status = write_set(dataset, options, plan, staging.work.text, report, error);
    if (status == CP_OK && options->strict && report->unfit.length)
        status =
            cp_fail(error, CP_ERROR_DATA,
                    "%s: %zu instances fit whole in no tile, such as %.200s; raise --max-instances or --tile",
                    dataset->path.text, report->instances - report->whole_instances, report->unfit.data);
    if (status == CP_OK)
        status = cp_write_build_report(staging.work.text, report, error);
    return cp_staging_finish(&staging, status, error);
}
