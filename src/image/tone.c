#include "image/tone.h"

#include <math.h>

#include "base/numbers.h"

void cp_tone_channels(const cp_image_info *info, uint8_t channels[3])
{
    const cp_tone *tone = &info->tone;
    int count = tone->channel_count ? tone->channel_count : info->channels - info->has_alpha;
    for (int c = 0; c < 3; c++) {
        int place = count == 1 ? 0 : c;
        if (place >= count)
            channels[c] = CP_NO_CHANNEL;
        else
            channels[c] = tone->channel_count ? tone->channels[place] : (uint8_t)place;
    }
}

static int used_bits(const cp_image_info *info)
{
    bool stated = info->channel_bytes > 1 && info->significant_bits;
    return stated ? info->significant_bits : 8 * info->channel_bytes;
}

bool cp_tone_is_plain(const cp_image_info *info)
{
    return !info->tone.channel_count && !info->tone.ranged && info->sample_type == CP_SAMPLE_UNSIGNED &&
           used_bits(info) == 8 * info->channel_bytes && info->channels - info->has_alpha != 2;
}

void cp_tone_map_init(cp_tone_map *map, const cp_image_info *info)
{
    const cp_tone *tone = &info->tone;
    *map = (cp_tone_map){.channel_bytes = info->channel_bytes, .sample_type = info->sample_type};
    cp_tone_channels(info, map->channels);
    for (int c = 0; c < 3; c++) {
        if (!tone->ranged) {
            map->scale[c] = ldexp(1, 8 - used_bits(info));
        } else if (tone->high[c] > tone->low[c]) { /* a channel of one value stays black */
            map->scale[c] = 255 / ((double)tone->high[c] - tone->low[c]);
            map->offset[c] = 0.5 - tone->low[c] * map->scale[c];
        }
    }
}

int cp_tone_map_compact(cp_tone_map *map, uint8_t picked[3])
{
    int count = 0;
    for (int c = 0; c < 3 && map->channels[c] != CP_NO_CHANNEL; c++) {
        int place = 0;
        while (place < count && picked[place] != map->channels[c])
            place++;
        picked[place] = map->channels[c];
        map->channels[c] = (uint8_t)place;
        count = CP_MAX(count, place + 1);
    }
    return count;
}

/* Inlined with constants for the common kinds of sample. NaN becomes black. */
static inline void map_samples(const uint8_t *from, size_t step, int bytes, cp_sample_type type, double scale,
                               double offset, int width, uint8_t *to)
{
    for (int x = 0; x < width; x++, from += step, to += 3) {
        double level = cp_sample_value(cp_sample_bits(from, bytes), bytes, type) * scale + offset;
        level = level > 0 ? level : 0;
        *to = (uint8_t)(level < 255 ? level : 255);
    }
}

static void copy_samples(const uint8_t *from, size_t step, int width, uint8_t *to)
{
    for (int x = 0; x < width; x++, from += step, to += 3)
        *to = *from;
}

static void map_channel(const cp_tone_map *map, int c, const uint8_t *from, size_t step, int width,
                        uint8_t *to)
{
    double scale = map->scale[c], offset = map->offset[c];
    int bytes = map->channel_bytes;
    bool is_unsigned = map->sample_type == CP_SAMPLE_UNSIGNED;
    if (is_unsigned && bytes == 1 && scale == 1 && offset == 0)
        copy_samples(from, step, width, to);
    else if (is_unsigned && bytes == 2)
        map_samples(from, step, 2, CP_SAMPLE_UNSIGNED, scale, offset, width, to);
    else
        map_samples(from, step, bytes, map->sample_type, scale, offset, width, to);
}

void cp_tone_map_row(const cp_tone_map *map, const uint8_t *row, int row_channels, int width, uint8_t *rgb)
{
    const uint8_t black = 0;
    size_t step = (size_t)row_channels * (size_t)map->channel_bytes;
    for (int c = 0; c < 3; c++) {
        if (map->channels[c] == CP_NO_CHANNEL)
            copy_samples(&black, 0, width, rgb + c);
        else if (c && map->channels[c] == map->channels[0])
            copy_samples(rgb, 3, width, rgb + c);
        else
            map_channel(map, c, row + map->channels[c] * map->channel_bytes, step, width, rgb + c);
    }
}
