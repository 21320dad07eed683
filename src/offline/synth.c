#include "offline/synth.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/staging.h"
#include "coco/polygon_export.h"
#include "coco/raster.h"
#include "coco/writer.h"
#include "image/encode.h"

enum { MOST_VERTICES = 48, SMALLEST = 18, LARGEST = 64 };

static const struct {
    const char *name;
    uint8_t rgb[3];
    int lobes;
    double lobe_depth, aspect;
} kinds[] = {
    {"berry", {190, 55, 80}, 0, 0, 0.9},      {"grain", {220, 195, 90}, 0, 0, 0.45},
    {"clover", {70, 170, 85}, 3, 0.28, 1},    {"pebble", {85, 120, 205}, 4, 0.12, 0.8},
    {"blossom", {200, 120, 210}, 5, 0.22, 1},
};

typedef struct {
    int kind;
    uint8_t rgb[3];
    double xy[2 * MOST_VERTICES];
    size_t vertices;
    cp_box box;
} object;

/* The same objects come again from the same image number, once for the picture and once for the labels. */
typedef struct {
    const cp_synth_options *options;
    cp_random random;
    cp_bitmap taken;
    cp_buffer code;
    uint64_t words[2 * 2 * (LARGEST + 3)];
} placer;

static object random_outline(cp_random *random, double largest)
{
    object made = {.kind = cp_random_int(random, 0, CP_COUNT(kinds) - 1),
                   .box = {INFINITY, INFINITY, -INFINITY, -INFINITY}};
    made.vertices = (size_t)cp_random_int(random, MOST_VERTICES / 2, MOST_VERTICES);
    double turn = cp_random_between(random, 0, 2 * CP_PI), depth = kinds[made.kind].lobe_depth;
    double radius = cp_random_between(random, CP_MIN(SMALLEST, largest), largest) / (2 * (1.03 + depth));
    for (size_t i = 0; i < made.vertices; i++) {
        double angle = 2 * CP_PI * (double)i / (double)made.vertices;
        double reach = radius * (1 + depth * cos(kinds[made.kind].lobes * angle) +
                                 cp_random_between(random, -0.03, 0.03));
        double along = reach * cos(angle), across = reach * sin(angle) * kinds[made.kind].aspect;
        double x = along * cos(turn) - across * sin(turn), y = along * sin(turn) + across * cos(turn);
        x = round(x * 100) / 100;
        y = round(y * 100) / 100;
        made.xy[2 * i] = x;
        made.xy[2 * i + 1] = y;
        made.box =
            (cp_box){fmin(made.box.x1, x), fmin(made.box.y1, y), fmax(made.box.x2, x), fmax(made.box.y2, y)};
    }
    for (int c = 0; c < 3; c++)
        made.rgb[c] = (uint8_t)(kinds[made.kind].rgb[c] + cp_random_int(random, -25, 25));
    return made;
}

/* Objects touch and overlap, but a few tries keep most of them from lying right on top of one another. */
static object next_object(placer *p, cp_bitmap *mask)
{
    int width = p->options->width, height = p->options->height;
    double room = 1.3 * sqrt((double)width * height / p->options->instances);
    object made =
        random_outline(&p->random, CP_MIN(CP_CLAMP(room, SMALLEST, LARGEST), CP_MIN(width, height) - 2));
    cp_rect around = cp_box_cover(made.box);
    int x = 0, y = 0;
    for (int tries = 0; tries < 20; tries++) {
        x = cp_random_int(&p->random, -around.x1, width - around.x2);
        y = cp_random_int(&p->random, -around.y1, height - around.y2);
        int crowded = 0;
        for (int i = 0; i < 9; i++)
            crowded += cp_bitmap_get(&p->taken, x + (i % 3 - 1) * cp_rect_width(around) / 4,
                                     y + (i / 3 - 1) * cp_rect_height(around) / 4);
        if (!crowded)
            break;
    }
    for (size_t i = 0; i < 2 * made.vertices; i++)
        made.xy[i] += i % 2 ? y : x;
    made.box = cp_map_box(cp_map_shift(x, y), made.box);
    cp_buffer_cut(&p->code, 0);
    cp_code_write(&p->code, 1);
    cp_code_write_polygon(&p->code, made.xy, made.vertices);
    cp_shape shape = {p->code.failed ? CP_SHAPE_NONE : CP_SHAPE_POLYGONS, (const uint8_t *)p->code.data};
    *mask = cp_rasterize(shape, CP_IDENTITY_MAP, cp_rect_shift(around, x, y), p->words);
    cp_bitmap_paint(&p->taken, mask, true);
    return made;
}

/* Calls `use` on each object of an image. */
static cp_status place_objects(const cp_synth_options *options, size_t image,
                               void (*use)(void *, const placer *, const object *, const cp_bitmap *),
                               void *context, cp_error *error)
{
    uint64_t *taken = cp_alloc(cp_bitmap_words(options->width, options->height), sizeof *taken);
    if (!taken)
        return cp_fail_memory(error, "a picture");
    placer p = {.options = options,
                .random = cp_random_fork((cp_random){options->seed}, image),
                .taken = cp_bitmap_clear(taken, (cp_rect){0, 0, options->width, options->height})};
    for (int i = 0; i < options->instances && !p.code.failed; i++) {
        cp_bitmap mask;
        object made = next_object(&p, &mask);
        if (!p.code.failed)
            use(context, &p, &made, &mask);
    }
    cp_status status = p.code.failed ? cp_fail_memory(error, "a polygon") : CP_OK;
    cp_buffer_free(&p.code);
    free(taken);
    return status;
}

/* ---- Pictures ---- */

typedef struct {
    const cp_synth_options *options;
    cp_path folder;
} picture_job;

static void paint_object(void *picture, const placer *p, const object *made, const cp_bitmap *mask)
{
    (void)p;
    cp_box box = made->box;
    for (int y = mask->rect.y1; y < mask->rect.y2; y++) {
        for (int x = mask->rect.x1; x < mask->rect.x2; x++) {
            if (!cp_bitmap_get(mask, x, y))
                continue;
            double u = (x + 0.5 - box.x1) / (box.x2 - box.x1) - 0.4,
                   v = (y + 0.5 - box.y1) / (box.y2 - box.y1) - 0.4;
            for (int c = 0; c < 3; c++) /* shaded, so that neighbours of one class can be told apart */
                cp_picture_at(picture, x, y)[c] = (uint8_t)(made->rgb[c] * (1 - 0.9 * (u * u + v * v)));
        }
    }
}

static void paint_ground(const cp_picture *picture, cp_random *random)
{
    double phase = cp_random_between(random, 0, 2 * CP_PI), level = cp_random_between(random, 45, 85);
    for (int y = 0; y < picture->height; y++) {
        double down = sin(y / 61.0 + phase);
        for (int x = 0; x < picture->width; x++) {
            int across = abs((x + y / 2) % 256 - 128) - 64;
            memset(cp_picture_at(picture, x, y), (int)(level + 10 * down + across / 6.0), 3);
        }
    }
}

static cp_status make_picture(void *context, size_t image, int thread, cp_error *error)
{
    (void)thread;
    const picture_job *job = context;
    cp_picture picture;
    CP_TRY(cp_picture_alloc(&picture, job->options->width, job->options->height, 3, 1, error));
    cp_random random = cp_random_fork((cp_random){~job->options->seed}, image);
    paint_ground(&picture, &random);
    cp_status status = place_objects(job->options, image, paint_object, &picture, error);
    for (size_t i = 0; i < picture.stride * (size_t)picture.height; i += 3) {
        int grain = cp_random_int(&random, -5, 5);
        for (size_t c = 0; c < 3; c++)
            picture.pixels[i + c] = (uint8_t)CP_CLAMP(picture.pixels[i + c] + grain, 0, 255);
    }
    char name[32];
    snprintf(name, sizeof name, "%06zu.jpg", image + 1);
    if (status == CP_OK)
        status = cp_write_jpeg(cp_path_join(job->folder.text, name).text, &picture, 90, error);
    free(picture.pixels);
    return status;
}

/* ---- Labels ---- */

typedef struct {
    cp_coco_writer writer;
    cp_buffer members;
    size_t image;
} label_job;

static void label_object(void *context, const placer *p, const object *made, const cp_bitmap *mask)
{
    label_job *job = context;
    cp_buffer *out = &job->members;
    cp_buffer_cut(out, 0);
    cp_buffer_printf(out, "\"id\":%zu,\"image_id\":%zu,\"category_id\":%d,\"iscrowd\":0",
                     job->writer.annotation_count + 1, job->image + 1, made->kind + 1);
    cp_put_int(out, "area", cp_bitmap_measure(mask).area);
    cp_put_box(out, "bbox", made->box);
    cp_put_polygons(out, (cp_shape){CP_SHAPE_POLYGONS, (const uint8_t *)p->code.data}, CP_IDENTITY_MAP, NULL);
    cp_coco_write_annotation(&job->writer, out);
}

static cp_status write_labels(const cp_synth_options *options, const char *path, size_t first, size_t end,
                              cp_error *error)
{
    label_job job = {0};
    cp_buffer_text(&job.members, "\"info\":{\"description\":\"made by cocoprep synth\"},\"categories\":[");
    for (size_t i = 0; i < CP_COUNT(kinds); i++)
        cp_buffer_printf(&job.members, "%s{\"id\":%zu,\"name\":\"%s\"}", i ? "," : "", i + 1, kinds[i].name);
    cp_put_close(&job.members, ']');
    cp_status status = cp_coco_writer_open(&job.writer, path, &job.members, error);
    for (job.image = first; job.image < end && status == CP_OK; job.image++) {
        cp_buffer_cut(&job.members, 0);
        cp_buffer_printf(&job.members, "\"id\":%zu,\"file_name\":\"%06zu.jpg\",\"width\":%d,\"height\":%d",
                         job.image + 1, job.image + 1, options->width, options->height);
        cp_coco_write_image(&job.writer, &job.members);
        status = place_objects(options, job.image, label_object, &job, error);
        if (status == CP_OK)
            status =
                cp_progress_report(options->progress, "labelling", job.image + 1 - first, end - first, error);
    }
    if (status == CP_OK && job.members.failed)
        status = cp_fail_memory(error, path);
    cp_buffer_free(&job.members);
    return cp_coco_writer_finish(&job.writer, status, error);
}

cp_status cp_synth(const cp_synth_options *options, cp_error *error)
{
    if (CP_MIN(options->width, options->height) < 16)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%dx%d is too small to hold a shape; use at least 16x16",
                       options->width, options->height);
    cp_staging staging = {.folder = options->folder,
                          .names = (const char *const[]){"images", "val.json", "train.json", NULL},
                          .force = options->force,
                          .progress = options->progress};
    CP_TRY(cp_staging_open(&staging, error));
    picture_job job = {options, cp_path_join(staging.work.text, "images")};
    size_t train = (size_t)options->train_images, all = train + (size_t)options->val_images;
    cp_tasks tasks = {.run = make_picture,
                      .context = &job,
                      .count = all,
                      .threads = cp_thread_count(options->threads),
                      .progress = options->progress,
                      .what = "painting"};
    cp_status status = cp_make_folders(job.folder.text, error);
    if (status == CP_OK)
        status = cp_tasks_run(&tasks, error);
    if (status == CP_OK)
        status = write_labels(options, cp_path_join(staging.work.text, "train.json").text, 0, train, error);
    if (status == CP_OK)
        status = write_labels(options, cp_path_join(staging.work.text, "val.json").text, train, all, error);
    return cp_staging_finish(&staging, status, error);
}
