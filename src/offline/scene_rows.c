/* A scene's pixels, a row at a time. Only a pipeline's sample is ever in memory whole. */
#include <string.h>

#include "coco/dataset_pixels.h"
#include "image/encoder.h"
#include "offline/scene.h"

/* JPEG would mix channels that were picked apart. */
cp_image_format cp_tile_format(const cp_dataset *dataset, const cp_image *image)
{
    return cp_must_bake_pixels(dataset, image) ? CP_FORMAT_PNG : cp_written_format(&image->info);
}

cp_status cp_scene_paint(cp_scene *scene, cp_error *error)
{
    cp_sample *sample = &scene->sample;
    const cp_image_info *info = &sample->origin.image->info;
    bool baked = scene->options->pipeline != NULL;
    bool toned = cp_must_bake_pixels(sample->origin.dataset, sample->origin.image);
    scene->native = !baked && !toned;
    scene->format = cp_tile_format(sample->origin.dataset, sample->origin.image);
    cp_picture *picture = &scene->picture;
    *picture = (cp_picture){.pixels = scene->pixels,
                            .width = sample->width,
                            .height = sample->height,
                            .channels = scene->native ? info->channels : 3,
                            .channel_bytes = scene->native ? info->channel_bytes : 1};
    picture->stride = (size_t)picture->width * (size_t)(picture->channels * picture->channel_bytes);
    if (!baked)
        return CP_OK;
    cp_render_target target = {.pixels = picture->pixels,
                               .width = picture->width,
                               .height = picture->height,
                               .type = CP_UINT8,
                               .layout = CP_NHWC,
                               .order = CP_RGB};
    return cp_render(&scene->renderer, sample, &target, error);
}

void cp_scene_begin_rows(cp_scene *scene, cp_rect part)
{
    if (scene->options->pipeline)
        return;
    const cp_origin *origin = &scene->sample.origin;
    const cp_image_info *info = &origin->image->info;
    double scale =
        fmax((double)scene->picture.width / info->width, (double)scene->picture.height / info->height);
    bool has_levels = cp_image_is_slide(info) && !scene->options->exact;
    scene->reduction = has_levels ? cp_image_reduction(info, scale) : 1;
    cp_decode_request request = {.path = cp_dataset_text(origin->dataset, origin->image->path),
                                 .info = info,
                                 .reduction = scene->reduction,
                                 .window = scene->untouched ? part : (cp_rect){0},
                                 .native = scene->native};
    cp_decoder_begin(scene->renderer.decoder, &request);
}

cp_status cp_scene_end_rows(cp_scene *scene, cp_error *error)
{
    return scene->options->pipeline ? CP_OK : cp_decoder_end(scene->renderer.decoder, error);
}

/* Adds to each sum the pixels of a source row that its own pixel covers, weighted by area. */
static void add_to_sums(const cp_scene *scene, const uint8_t *row, double row_share)
{
    const cp_picture *to = &scene->picture;
    const cp_image_info *source = &scene->sample.origin.image->info;
    int source_width = cp_divide_up(source->width, scene->reduction);
    double across = (double)source->width / scene->reduction / to->width, *sums = scene->sums;
    bool wide = to->channel_bytes == 2;
    for (int column = 0; column < to->width; column++, sums += to->channels) {
        double x1 = column * across, x2 = (column + 1) * across;
        const uint8_t *in = row + (size_t)x1 * (size_t)(to->channels * to->channel_bytes);
        for (int x = (int)x1; x < x2 && x < source_width; x++) {
            double weight = row_share * (CP_MIN(x + 1, x2) - CP_MAX(x, x1));
            for (int c = 0; c < to->channels; c++, in += to->channel_bytes)
                sums[c] += weight * (wide ? in[0] << 8 | in[1] : in[0]);
        }
    }
}

/* Each pixel is the mean of the area that it covers. */
static const uint8_t *shrunk_row(const cp_scene *scene, int row)
{
    const cp_picture *to = &scene->picture;
    const cp_image_info *source = &scene->sample.origin.image->info;
    double across = (double)source->width / scene->reduction / to->width;
    double down = (double)source->height / scene->reduction / to->height;
    double y1 = row * down, y2 = (row + 1) * down;
    memset(scene->sums, 0, (size_t)to->width * (size_t)to->channels * sizeof *scene->sums);
    for (int y = (int)y1; y < y2 && y < cp_divide_up(source->height, scene->reduction); y++) {
        const uint8_t *pixels = cp_decoder_row(scene->renderer.decoder, y);
        if (!pixels)
            return NULL;
        add_to_sums(scene, pixels, CP_MIN(y + 1, y2) - CP_MAX(y, y1));
    }
    uint8_t *out = to->pixels;
    const double *sum = scene->sums;
    for (int column = 0; column < to->width; column++) {
        double area = ((column + 1) * across - column * across) * (y2 - y1);
        for (int c = 0; c < to->channels; c++) {
            int mean = cp_floor(*sum++ / area + 0.5);
            if (to->channel_bytes == 2)
                *out++ = (uint8_t)(mean >> 8);
            *out++ = (uint8_t)mean;
        }
    }
    return to->pixels;
}

const uint8_t *cp_scene_row(cp_scene *scene, int y)
{
    if (scene->options->pipeline)
        return cp_picture_at(&scene->picture, 0, y);
    return scene->untouched ? cp_decoder_row(scene->renderer.decoder, y) : shrunk_row(scene, y);
}
