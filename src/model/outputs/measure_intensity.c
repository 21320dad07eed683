/* An image is read in bands of rows, and a slide in blocks of tiles. Only those with objects are decoded. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "image/decoder.h"
#include "image/tone.h"
#include "model/outputs/measure.h"
#include "model/outputs/object_pixels.h"

int cd_intensity_channels(const cp_image_info *info)
{
    return info->channels - info->has_alpha;
}

cd_column_name cd_intensity_column(int channel, int channels)
{
    cd_column_name name = {"mean_intensity"};
    if (channels > 1)
        snprintf(name.text, sizeof name.text, "mean_intensity_%d", channel);
    return name;
}

static size_t pixel_bytes_of(const cp_image_info *info)
{
    return (size_t)info->channels * info->channel_bytes;
}

/* 8-bit pixels in memory are read where they lie, as one band. Deeper ones lack the decoder's byte order. */
static bool is_read_in_place(const cp_image_info *info)
{
    return info->memory && info->channel_bytes == 1;
}

/* What the decoder is asked for at a time. */
static cp_size block_of(const cp_image_info *info)
{
    enum { LEAST_SIDE = 512 };
    if (!cp_image_is_slide(info))
        return (cp_size){info->width, info->height};
    return (cp_size){cp_divide_up(LEAST_SIDE, info->tile_width) * info->tile_width,
                     cp_divide_up(LEAST_SIDE, info->tile_height) * info->tile_height};
}

/* A band stays in the processor's cache, unless it would then cut each object many times. */
static int band_rows_of(const cp_image_info *info)
{
    enum { BAND_BYTES = 256 * 1024, FEWEST_ROWS = 32 };
    if (is_read_in_place(info))
        return info->height;
    cp_size block = block_of(info);
    int rows = (int)(BAND_BYTES / ((size_t)block.width * pixel_bytes_of(info)));
    return CP_MIN(CP_MAX(rows, FEWEST_ROWS), block.height);
}

static size_t band_bytes_of(const cp_image_info *info)
{
    if (is_read_in_place(info))
        return 0;
    return (size_t)block_of(info).width * pixel_bytes_of(info) * (size_t)band_rows_of(info);
}

size_t cd_mean_intensities_bytes(const cp_image_info *info, size_t objects)
{
    size_t buffers = cp_size_add(cp_decoder_bytes(info), band_bytes_of(info));
    return cp_size_add(buffers, cp_size_mul(objects, sizeof(int64_t)));
}

typedef struct {
    const cp_object_set *objects;
    cp_decode_request request; /* its window is the block */
    cp_decoder *decoder;
    bool decoding;

    cp_rect band;
    uint8_t *samples; /* of the band */
    bool band_read, band_damaged;

    cd_object_pixels pixels;
    double *sums;
    int64_t *areas;
} intensity_pass;

static void read_band(intensity_pass *p)
{
    if (!p->decoding)
        cp_decoder_begin(p->decoder, &p->request);
    p->decoding = true;
    p->band_read = true;
    size_t stride = (size_t)cp_rect_width(p->band) * pixel_bytes_of(p->request.info);
    for (int y = p->band.y1; y < p->band.y2; y++) {
        const uint8_t *row = cp_decoder_row(p->decoder, y);
        p->band_damaged = !row;
        if (!row)
            return;
        memcpy(p->samples + (size_t)(y - p->band.y1) * stride, row, stride);
    }
}

static double sum_down(const uint8_t *sample, size_t stride, size_t count, const cp_image_info *info)
{
    if (info->channel_bytes == 1 && info->sample_type == CP_SAMPLE_UNSIGNED) {
        uint32_t whole = 0;
        for (size_t i = 0; i < count; i++)
            whole += sample[i * stride];
        return whole;
    }
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = cp_sample_bits(sample + i * stride, info->channel_bytes);
        sum += cp_sample_value(bits, info->channel_bytes, info->sample_type);
    }
    return sum;
}

static cp_status add_object(void *context, size_t index, cp_error *error)
{
    intensity_pass *p = context;
    const cp_image_info *info = p->request.info;
    if (!p->band_read && !is_read_in_place(info))
        read_band(p);
    CP_TRY(cd_load_visible(p->objects, index, &p->pixels, error));
    size_t channels = (size_t)cd_intensity_channels(info);
    size_t pixel_bytes = pixel_bytes_of(info);
    const uint8_t *samples = is_read_in_place(info) ? info->memory->data : p->samples;
    size_t stride =
        is_read_in_place(info) ? info->memory->row_bytes : (size_t)cp_rect_width(p->band) * pixel_bytes;
    double *sums = p->sums + index * channels;
    for (size_t i = 0; i < p->pixels.runs.count; i++) {
        cp_run run = p->pixels.runs.items[i];
        cp_rect part = cp_rect_intersect((cp_rect){run.x, run.y1, run.x + 1, run.y2}, p->band);
        if (cp_rect_empty(part))
            continue;
        const uint8_t *top =
            samples + (size_t)(part.y1 - p->band.y1) * stride + (size_t)(part.x1 - p->band.x1) * pixel_bytes;
        size_t count = (size_t)cp_rect_height(part);
        for (size_t c = 0; c < channels; c++)
            sums[c] += p->band_damaged ? NAN : sum_down(top + c * info->channel_bytes, stride, count, info);
        p->areas[index] += (int64_t)count;
    }
    return CP_OK;
}

static cp_status add_block(intensity_pass *p, cp_rect block, cp_error *error)
{
    const cp_image_info *info = p->request.info;
    int rows = band_rows_of(info);
    p->request.window = block;
    p->decoding = false;
    cp_status status = CP_OK;
    for (int y = block.y1; y < block.y2 && status == CP_OK; y += rows) {
        p->band = (cp_rect){block.x1, y, block.x2, CP_MIN(y + rows, block.y2)};
        p->band_read = false;
        status = cp_object_set_visit(p->objects, p->band, add_object, p, error);
    }
    cp_error failure;
    bool damaged = p->decoding && cp_decoder_end(p->decoder, &failure) != CP_OK;
    /* As in prediction, damage in a slide costs only what lies near it. */
    if (status == CP_OK && damaged && !cp_image_is_slide(info))
        return cp_fail(error, failure.status, "%s; replace the file", failure.message);
    return status;
}

static cp_status find_means(intensity_pass *p, cp_error *error)
{
    const cp_image_info *info = p->request.info;
    size_t channels = (size_t)cd_intensity_channels(info);
    memset(p->sums, 0, p->objects->count * channels * sizeof *p->sums);
    cp_size block = block_of(info);
    for (int y = 0; y < info->height; y += block.height) {
        for (int x = 0; x < info->width; x += block.width) {
            cp_rect rect = {x, y, CP_MIN(x + block.width, info->width),
                            CP_MIN(y + block.height, info->height)};
            CP_TRY(add_block(p, rect, error));
        }
    }
    for (size_t i = 0; i < p->objects->count; i++)
        for (size_t c = 0; c < channels; c++)
            p->sums[i * channels + c] /= (double)p->areas[i];
    return CP_OK;
}

cp_status cd_mean_intensities(const cp_object_set *objects, const char *path, const cp_image_info *info,
                              double *means, cp_error *error)
{
    if (!objects->count)
        return CP_OK;
    intensity_pass p = {
        .objects = objects,
        .request = {.path = path, .info = info, .reduction = 1, .native = true},
        .decoder = cp_decoder_create(cp_decoder_bytes(info)),
        .samples = cp_alloc(band_bytes_of(info), 1),
        .sums = means,
        .areas = cp_alloc(objects->count, sizeof(int64_t)),
    };
    cp_status status =
        p.decoder && p.samples && p.areas ? find_means(&p, error) : cp_fail_memory(error, path);
    cp_decoder_free(p.decoder);
    free(p.samples);
    free(p.areas);
    cd_object_pixels_free(&p.pixels);
    return status;
}
