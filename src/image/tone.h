/* From a file's own samples to the three 8-bit channels that the network sees. */
#ifndef CP_IMAGE_TONE_H
#define CP_IMAGE_TONE_H

#include <string.h>

#include "image/probe.h"

enum { CP_NO_CHANNEL = 255 };

/* Output c is floor(sample * scale[c] + offset[c]), clamped to 0..255, of the sample in `channels[c]`. */
typedef struct {
    uint8_t channels[3]; /* CP_NO_CHANNEL for black */
    double scale[3], offset[3];
    int channel_bytes;
    cp_sample_type sample_type;
} cp_tone_map;

/* The file's channels that become red, green and blue. One channel is grey, and two leave blue black. */
void cp_tone_channels(const cp_image_info *info, uint8_t channels[3]);

/* Whether the image takes its first channels, and the highest 8 bits of each. */
bool cp_tone_is_plain(const cp_image_info *info);

void cp_tone_map_init(cp_tone_map *map, const cp_image_info *info);

/* Lists the distinct channels that the map reads, and makes it expect rows of those alone. Returns their
 * number. */
int cp_tone_map_compact(cp_tone_map *map, uint8_t picked[3]);

void cp_tone_map_row(const cp_tone_map *map, const uint8_t *row, int row_channels, int width, uint8_t *rgb);

/* The bits of one sample of a native row. */
static inline uint32_t cp_sample_bits(const uint8_t *sample, int bytes)
{
    if (bytes == 4)
        return (uint32_t)sample[0] << 24 | (uint32_t)sample[1] << 16 | (uint32_t)sample[2] << 8 | sample[3];
    return bytes == 2 ? (uint32_t)sample[0] << 8 | sample[1] : sample[0];
}

static inline double cp_sample_value(uint32_t bits, int bytes, cp_sample_type type)
{
    if (type == CP_SAMPLE_UNSIGNED)
        return bits;
    if (type == CP_SAMPLE_SIGNED)
        return bytes == 4 ? (int32_t)bits : bytes == 2 ? (int16_t)bits : (int8_t)bits;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
