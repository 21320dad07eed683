#include "offline/tile_writer.h"

#include <stdlib.h>
#include <unistd.h>

#include "image/encoder.h"
#include "offline/copy_image.h"

typedef struct open_tile {
    struct open_tile *next;
    cp_rect rect;
    cp_output output;
    cp_encoder *encoder;
} open_tile;

typedef struct {
    const cp_tile_writer *writer;
    cp_scene *scene;
    cp_keyed *waiting; /* tiles, by their first row */
    size_t waiting_count;
    cp_rect part; /* of the picture, that a pass reads */
    open_tile *open;
    size_t open_count, open_bytes;
} tile_job;

size_t cp_open_tile_bytes(cp_image_format format, int width)
{
    return cp_encoder_bytes(format, width) + sizeof(open_tile) + BUFSIZ;
}

cp_file_name cp_tile_name(const cp_tile_writer *writer, const cp_scene *scene, cp_rect tile)
{
    const cp_origin *origin = &scene->sample.origin;
    char tag[72] = "";
    int length = scene->options->pipeline ? snprintf(tag, sizeof tag, "@s%zu", scene->number) : 0;
    if (!cp_rect_contains(tile, scene->tiling.canvas))
        snprintf(tag + length, sizeof tag - (size_t)length, "@%d_%d_%dx%d", tile.x1, tile.y1,
                 cp_rect_width(tile), cp_rect_height(tile));
    cp_image_format format = cp_tile_is_copy(scene, tile) ? origin->image->info.format : scene->format;
    return cp_file_name_for(origin->dataset, origin->image, writer->distinct_names, tag, format);
}

bool cp_tile_is_copy(const cp_scene *scene, cp_rect tile)
{
    return scene->untouched && scene->native && cp_rect_contains(tile, scene->tiling.canvas);
}

static cp_path tile_path(const tile_job *job, cp_rect tile)
{
    return cp_path_join(job->writer->folder.text, cp_tile_name(job->writer, job->scene, tile).text);
}

static size_t bytes_of(const tile_job *job, cp_rect tile)
{
    return cp_open_tile_bytes(job->scene->format, cp_rect_width(tile));
}

static bool has_room(const tile_job *job, cp_rect tile)
{
    return !job->open || (job->open_count < job->writer->most_open &&
                          job->open_bytes + bytes_of(job, tile) <= job->writer->encoder_room);
}

static cp_status begin_tile(tile_job *job, cp_rect rect, cp_error *error)
{
    const cp_scene *scene = job->scene;
    open_tile *tile = cp_alloc(1, sizeof *tile);
    if (!tile)
        return cp_fail_memory(error, "a tile");
    tile->rect = rect;
    tile->next = job->open;
    job->open = tile;
    job->open_count++;
    job->open_bytes += bytes_of(job, rect);
    CP_TRY(cp_output_open(&tile->output, tile_path(job, rect).text, error));
    cp_encoding_options options = {.format = scene->format,
                                   .width = cp_rect_width(rect),
                                   .height = cp_rect_height(rect),
                                   .channels = scene->picture.channels,
                                   .channel_bytes = scene->picture.channel_bytes,
                                   .quality = scene->options->jpeg_quality};
    tile->encoder = cp_encoder_begin(tile->output.file, &options);
    return tile->encoder ? CP_OK : cp_fail_memory(error, "a tile");
}

/* Takes the tile that `link` points to out of the list. It is discarded unless `status` is CP_OK. */
static cp_status end_tile(tile_job *job, open_tile **link, cp_status status, cp_error *error)
{
    open_tile *tile = *link;
    if (!cp_encoder_end(tile->encoder) && status == CP_OK)
        status = cp_fail_errno(error, tile->output.path.text, "write it");
    status = cp_output_finish(&tile->output, status, error);
    job->open_count--;
    job->open_bytes -= bytes_of(job, tile->rect);
    *link = tile->next;
    free(tile);
    return status;
}

/* The row begins at the job's part. */
static cp_status add_row(tile_job *job, int y, const uint8_t *row, cp_error *error)
{
    const cp_picture *picture = &job->scene->picture;
    size_t pixel_bytes = (size_t)picture->channels * (size_t)picture->channel_bytes;
    for (open_tile **link = &job->open; *link;) {
        open_tile *tile = *link;
        cp_encoder_add_row(tile->encoder, row + (size_t)(tile->rect.x1 - job->part.x1) * pixel_bytes);
        if (y + 1 == tile->rect.y2)
            CP_TRY(end_tile(job, link, CP_OK, error));
        else
            link = &tile->next;
    }
    return CP_OK;
}

/* The first pass reads every row, so that damage shows wherever it lies. A decoding failure only ends the
 * pass, and cp_scene_end_rows reports it. */
static cp_status stream_rows(tile_job *job, bool first_pass, cp_error *error)
{
    cp_scene *scene = job->scene;
    size_t next = 0, count = job->waiting_count;
    job->waiting_count = 0;
    for (int y = job->part.y1; y < job->part.y2 && (first_pass || job->open || next < count); y++) {
        const uint8_t *row = cp_scene_row(scene, y);
        if (!row)
            break;
        CP_TRY(cp_progress_poll(scene->options->progress, error));
        for (; next < count && job->waiting[next].key == y; next++) {
            cp_rect tile = scene->tiling.tiles[job->waiting[next].index];
            if (has_room(job, tile))
                CP_TRY(begin_tile(job, tile, error));
            else
                job->waiting[job->waiting_count++] = job->waiting[next];
        }
        CP_TRY(add_row(job, y, row, error));
    }
    return CP_OK;
}

static cp_status run_pass(tile_job *job, bool first_pass, cp_error *error)
{
    cp_scene_begin_rows(job->scene, job->part);
    cp_status status = stream_rows(job, first_pass, error);
    cp_status decoded = cp_scene_end_rows(job->scene, status == CP_OK ? error : NULL);
    if (status == CP_OK)
        status = decoded;
    while (job->open)
        status = end_tile(job, &job->open, status, error);
    return status;
}

static cp_status write_in_passes(tile_job *job, cp_error *error)
{
    job->part = job->scene->tiling.canvas;
    CP_TRY(run_pass(job, true, error));
    while (job->waiting_count)
        CP_TRY(run_pass(job, false, error));
    return CP_OK;
}

static cp_status write_one_by_one(const tile_job *job, cp_error *error)
{
    for (size_t i = 0; i < job->waiting_count; i++) {
        tile_job one = *job;
        one.waiting += i;
        one.waiting_count = 1;
        one.part = job->scene->tiling.tiles[one.waiting->index];
        CP_TRY(run_pass(&one, false, error));
    }
    return CP_OK;
}

static cp_status copy_source(const tile_job *job, cp_error *error)
{
    const cp_origin *origin = &job->scene->sample.origin;
    return cp_copy_image(origin->dataset, origin->image, tile_path(job, job->scene->tiling.canvas).text,
                         error);
}

cp_status cp_write_tiles(const cp_tile_writer *writer, cp_scene *scene, cp_error *error)
{
    const cp_tiling *tiling = &scene->tiling;
    tile_job job = {
        .writer = writer, .scene = scene, .waiting = cp_alloc(tiling->tile_count, sizeof(cp_keyed))};
    if (!job.waiting)
        return cp_fail_memory(error, "an image's tiles");
    for (uint32_t i = 0; i < tiling->tile_count; i++)
        if (!cp_tile_is_copy(scene, tiling->tiles[i]))
            job.waiting[job.waiting_count++] = (cp_keyed){.key = tiling->tiles[i].y1, .index = i};
    bool has_copy = job.waiting_count < tiling->tile_count;
    cp_sort_keyed(job.waiting, job.waiting_count);

    /* A row of a slide's tiles would not fit in memory. */
    bool one_by_one = scene->untouched && cp_image_is_slide(&scene->sample.origin.image->info);
    cp_status status = one_by_one ? write_one_by_one(&job, error) : write_in_passes(&job, error);
    free(job.waiting);
    if (status == CP_OK && has_copy)
        status = copy_source(&job, error);
    for (size_t i = 0; status == CP_ERROR_DATA && i < tiling->tile_count; i++)
        unlink(tile_path(&job, tiling->tiles[i]).text);
    return status;
}
