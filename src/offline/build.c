#include "offline/build.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/staging.h"
#include "coco/protect.h"
#include "image/encode.h"
#include "offline/file_names.h"
#include "offline/records.h"
#include "offline/scene.h"

/* What one scene adds. Ids are dealt in order, so it waits here until the scenes before it are written. */
typedef struct {
    cp_buffer records;
    cp_build_report report;
    cp_buffer warning;
} outcome;

typedef struct {
    const cp_dataset *dataset;
    const cp_build_options *options;
    cp_path image_folder;
    bool *distinct_names;
    cp_scene *scenes; /* for each thread */

    pthread_mutex_t lock;
    outcome **waiting; /* for each scene */
    size_t first_scene, scene_count, written;
    cp_coco_writer writer;
    cp_output shard; /* takes the records instead, in a shard */
    cp_build_report *report;
    cp_buffer warnings; /* each ended by a NUL */
} builder;

static void free_outcome(outcome *done)
{
    if (!done)
        return;
    cp_buffer_free(&done->records);
    cp_buffer_free(&done->report.unfit);
    cp_buffer_free(&done->warning);
    free(done);
}

static void add_record(outcome *done, char mark, cp_buffer *members)
{
    cp_buffer_add(&done->records, &mark, 1);
    cp_buffer_add(&done->records, cp_buffer_string(members), members->length + 1);
    done->records.failed |= members->failed;
    cp_buffer_cut(members, 0);
}

static cp_status write_pixels(const builder *b, const cp_scene *scene, size_t number, cp_rect tile,
                              cp_file_name *name, outcome *done, cp_error *error)
{
    const cp_image *image = scene->sample.origin.image;
    bool uncut = cp_rect_contains(tile, scene->tiling.canvas);
    char tag[72] = "";
    int length = b->options->pipeline ? snprintf(tag, sizeof tag, "@s%zu", number) : 0;
    if (!uncut)
        snprintf(tag + length, sizeof tag - (size_t)length, "@%d_%d_%dx%d", tile.x1, tile.y1,
                 cp_rect_width(tile), cp_rect_height(tile));
    *name = cp_file_name_for(b->dataset, image, b->distinct_names, tag, image->info.format);
    cp_path path = cp_path_join(b->image_folder.text, name->text);
    done->report.images++;
    done->report.pixels += cp_rect_area(tile);
    if (uncut && scene->untouched) {
        done->report.copied_images++;
        return cp_copy_file(cp_dataset_text(b->dataset, image->path), path.text, error);
    }
    cp_picture view = cp_picture_view(&scene->picture, tile);
    return image->info.format == CP_FORMAT_PNG
               ? cp_write_png(path.text, &view, error)
               : cp_write_jpeg(path.text, &view, b->options->jpeg_quality, error);
}

static cp_status write_tile(const builder *b, cp_scene *scene, size_t number, cp_rect tile, size_t *pieces,
                            outcome *done, cp_error *error)
{
    cp_file_name name;
    CP_TRY(write_pixels(b, scene, number, tile, &name, done, error));
    cp_buffer members = {0};
    cp_status status = cp_scene_put_image(scene, tile, name.text, &members, error);
    add_record(done, CP_IMAGE_MARK, &members);
    size_t count = 0;
    for (size_t item = 0; item < scene->tiling.item_count && status == CP_OK; item++) {
        if (!cp_tile_shows(&scene->tiling, item, tile))
            continue;
        status = cp_scene_put_annotation(scene, tile, item, &members, error);
        add_record(done, CP_ANNOTATION_MARK, &members);
        pieces[item]++;
        count++;
    }
    done->report.annotations += count;
    done->report.most_annotations = CP_MAX(done->report.most_annotations, count);
    cp_buffer_free(&members);
    return status;
}

static void report_instances(const cp_scene *scene, const size_t *pieces, cp_build_report *report)
{
    const cp_sample *sample = &scene->sample;
    for (size_t item = 0; item < scene->tiling.item_count; item++) {
        const cp_annotation *annotation = cp_scene_instance(scene, item)->annotation;
        cp_fit fit = scene->tiling.items[item].fit;
        if (scene->tiling.items[item].crowd)
            continue;
        report->instances++;
        report->whole_instances += fit == CP_FITS;
        if (fit == CP_FITS)
            continue;
        cp_put_open(&report->unfit, NULL, '{');
        cp_put_id(&report->unfit, "source_id", sample->origin.dataset, annotation->id, annotation->id_quoted);
        const cp_image *image = &sample->origin.dataset->images[annotation->image];
        cp_put_id(&report->unfit, "source_image_id", sample->origin.dataset, image->id, image->id_quoted);
        cp_put_string(&report->unfit, "reason",
                      fit == CP_UNFIT_TOO_LARGE ? "larger than --tile"
                                                : "its box shows more than --max-instances");
        cp_put_int(&report->unfit, "pieces", (int64_t)pieces[item]);
        cp_put_close(&report->unfit, '}');
    }
}

static cp_status make_scene(const builder *b, cp_scene *scene, size_t number, outcome *done, cp_error *error)
{
    CP_TRY(cp_scene_plan(scene, b->options, number, error));
    cp_status status = cp_scene_paint(scene, b->options, error);
    if (status == CP_ERROR_DATA && !b->options->strict) {
        done->report.skipped_images = 1;
        cp_buffer_printf(&done->warning, "%s; it is skipped with its annotations, so replace the file",
                         error->message);
        return CP_OK;
    }
    CP_TRY(status);
    CP_TRY(cp_scene_choose_tiles(scene, b->options, error));
    const cp_tiling *tiling = &scene->tiling;
    size_t *pieces = cp_alloc(tiling->item_count, sizeof *pieces);
    if (!pieces)
        return cp_fail_memory(error, "an image's instances");
    for (size_t i = 0; i < tiling->tile_count && status == CP_OK; i++)
        status = write_tile(b, scene, number, tiling->tiles[i], pieces, done, error);
    report_instances(scene, pieces, &done->report);
    free(pieces);
    done->report.source_pixels = cp_rect_area(tiling->canvas);
    done->report.uncovered_pixels = tiling->uncovered_pixels;
    done->report.baked = scene->sample.counts;
    return status;
}

static bool write_outcome(builder *b, const outcome *done)
{
    cp_buffer members = {0};
    if (b->options->shards)
        fwrite(cp_buffer_string(&done->records), 1, done->records.length, b->shard.file);
    for (size_t at = 0; !b->options->shards && at < done->records.length;
         at += strlen(done->records.data + at) + 1)
        cp_write_record(&b->writer, done->records.data + at, &members);
    cp_add_build_report(b->report, &done->report);
    if (done->warning.length)
        cp_buffer_add(&b->warnings, done->warning.data, done->warning.length + 1);
    bool written = !members.failed && !b->report->unfit.failed && !b->warnings.failed;
    cp_buffer_free(&members);
    return written;
}

static cp_status run_scene(void *context, size_t number, int thread, cp_error *error)
{
    builder *b = context;
    outcome *done = cp_alloc(1, sizeof *done);
    if (!done)
        return cp_fail_memory(error, "an image's records");
    cp_status status = make_scene(b, &b->scenes[thread], b->first_scene + number, done, error);
    if (status == CP_OK && (done->records.failed || done->report.unfit.failed || done->warning.failed))
        status = cp_fail_memory(error, "an image's records");
    if (status != CP_OK) {
        free_outcome(done);
        return status;
    }
    pthread_mutex_lock(&b->lock);
    b->waiting[number] = done;
    for (; b->written < b->scene_count && b->waiting[b->written]; b->written++) {
        if (!write_outcome(b, b->waiting[b->written]))
            status = cp_fail_memory(error, "an image's records");
        free_outcome(b->waiting[b->written]);
    }
    pthread_mutex_unlock(&b->lock);
    return status;
}

/* Shards belong together if their stamps are the same. */
static cp_status open_shard(builder *b, const char *folder, const cp_buffer *header, cp_error *error)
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
    CP_TRY(cp_output_open(&b->shard, cp_path_join(folder, CP_SHARD_FILE).text, error));
    fprintf(b->shard.file, CP_SHARD_STAMP "%016llx%c%c%s%c", (unsigned long long)hash, 0, CP_HEADER_MARK,
            cp_buffer_string(header), 0);
    return CP_OK;
}

static cp_status finish_shard(builder *b, cp_status status, cp_error *error)
{
    cp_build_report totals = *b->report;
    cp_buffer text = totals.unfit = (cp_buffer){0};
    cp_put_build_report(&text, &totals);
    if (status == CP_OK && text.failed)
        status = cp_fail_memory(error, "the shard");
    if (status == CP_OK)
        fprintf(b->shard.file, "%c%s%c%c{%s}%c", CP_UNFIT_MARK, cp_buffer_string(&b->report->unfit), 0,
                CP_REPORT_MARK, text.data, 0);
    cp_buffer_free(&text);
    return cp_output_finish(&b->shard, status, error);
}

static cp_status prepare(builder *b, int threads, const char *folder, cp_error *error)
{
    const cp_dataset *dataset = b->dataset;
    if (!b->distinct_names || !b->scenes || !b->waiting)
        return cp_fail_memory(error, "the list of images");
    cp_worst_case worst;
    CP_TRY(cp_pipeline_worst_case(b->options->pipeline ? b->options->pipeline : &cp_empty_pipeline, dataset,
                                  1, NULL, NULL, &worst, error));
    for (int i = 0; i < threads; i++)
        CP_TRY(cp_scene_init(&b->scenes[i], dataset, b->options, &worst, error));
    CP_TRY(cp_make_folders(b->image_folder.text, error));
    cp_buffer header = {0};
    cp_status status = cp_put_dataset_header(&b->scenes[0].records, &header, error);
    if (status == CP_OK)
        status = b->options->shards
                     ? open_shard(b, folder, &header, error)
                     : cp_coco_writer_open(&b->writer, cp_path_join(folder, "annotations.json").text, &header,
                                           error);
    cp_buffer_free(&header);
    return status;
}

static cp_status write_set(const cp_dataset *dataset, const cp_build_options *options, const char *folder,
                           cp_build_report *report, cp_error *error)
{
    size_t all = cp_size_mul(dataset->usable_count, (size_t)CP_MAX(options->repeat, 1)),
           shards = (size_t)CP_MAX(options->shards, 1), shard = (size_t)options->shard,
           first = all / shards * shard + CP_MIN(all % shards, shard),
           count = all / shards + (shard < all % shards);
    int threads = (int)CP_MIN((size_t)cp_thread_count(options->threads), CP_MAX(count, 1));
    builder b = {.dataset = dataset,
                 .options = options,
                 .image_folder = cp_path_join(folder, "images"),
                 .distinct_names = cp_find_distinct_names(dataset),
                 .scenes = cp_alloc((size_t)threads, sizeof(cp_scene)),
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .waiting = cp_alloc(count + 1, sizeof(outcome *)),
                 .first_scene = first,
                 .scene_count = count,
                 .report = report};
    cp_status status = prepare(&b, threads, folder, error);
    if (status == CP_OK && count)
        status =
            cp_tasks_run(&(cp_tasks){run_scene, &b, count, threads, options->progress, "building"}, error);
    for (size_t at = 0; at < b.warnings.length; at += strlen(b.warnings.data + at) + 1)
        cp_warn(options->warn, options->warn_user, "%s", b.warnings.data + at);
    if (status == CP_OK && !report->images && !options->shards)
        status = cp_fail(error, CP_ERROR_DATA,
                         "%s: no image could be written; check the images and raise --max-instances",
                         dataset->path.text);
    status =
        options->shards ? finish_shard(&b, status, error) : cp_coco_writer_finish(&b.writer, status, error);

    for (size_t i = b.written; b.waiting && i < count; i++)
        free_outcome(b.waiting[i]);
    for (int i = 0; b.scenes && i < threads; i++)
        cp_scene_free(&b.scenes[i]);
    cp_buffer_free(&b.warnings);
    free(b.waiting);
    free(b.scenes);
    free(b.distinct_names);
    return status;
}

static cp_status protect_dataset(const void *dataset, const char *path, cp_error *error)
{
    return cp_protect_dataset(path, dataset, error);
}

cp_status cp_build(const cp_dataset *dataset, const cp_build_options *options, cp_build_report *report,
                   cp_error *error)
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
    cp_status status = write_set(dataset, options, staging.work.text, report, error);
    if (status == CP_OK && options->strict && report->unfit.length)
        status =
            cp_fail(error, CP_ERROR_DATA,
                    "%s: %zu instances fit whole in no tile, such as %.200s; raise --max-instances or --tile",
                    dataset->path.text, report->instances - report->whole_instances, report->unfit.data);
    if (status == CP_OK)
        status = cp_write_build_report(staging.work.text, report, error);
    return cp_staging_finish(&staging, status, error);
}
