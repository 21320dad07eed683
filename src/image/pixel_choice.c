#include "image/pixel_choice.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/json_cursor.h"
#include "image/depth.h"
#include "image/tone.h"

/* Signed, 32-bit and floating-point samples have no natural range. This one passes over hot pixels. */
#define DEFAULT_LOW_PERCENTILE 0.1
#define DEFAULT_HIGH_PERCENTILE 99.9

/* Numbers between commas, whatever the locale. Returns their count, or 0 if the text is anything else. */
static int read_numbers(const char *text, double *numbers, int most)
{
    cp_json json = {.at = text};
    for (int count = 0; count < most && cp_json_at_number(&json); json.at++) {
        double number = cp_json_number(&json);
        if (json.fault_at || !(fabs(number) <= FLT_MAX))
            return 0;
        numbers[count++] = number;
        if (cp_json_peek(&json) != ',')
            return *json.at ? 0 : count;
    }
    return 0;
}

static bool is_whole_within(double number, int least, int most)
{
    return number >= least && number <= most && number == floor(number);
}

static bool parse_channels(const char *text, cp_pixel_choice *choice)
{
    double numbers[3];
    choice->channel_count = (uint8_t)read_numbers(text, numbers, 3);
    for (int c = 0; c < choice->channel_count; c++) {
        if (!is_whole_within(numbers[c], 0, CP_NO_CHANNEL - 1))
            return false;
        choice->channels[c] = (uint8_t)numbers[c];
    }
    size_t room = sizeof choice->channels_text;
    return choice->channel_count && (size_t)snprintf(choice->channels_text, room, "%s", text) < room;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool parse_intensity(const char *text, cp_pixel_choice *choice)
{
    size_t room = sizeof choice->intensity_text;
    if ((size_t)snprintf(choice->intensity_text, room, "%s", text) >= room)
        return false;
    const char *bits = after(text, "bits:"), *range = after(text, "range:");
    if (bits) {
        choice->kind = CP_INTENSITY_BITS;
        return read_numbers(bits, &choice->high, 1) && is_whole_within(choice->high, 8, 32);
    }
    const char *pair = range ? range : after(text, "percentile:");
    double numbers[2];
    if (!pair || read_numbers(pair, numbers, 2) != 2)
        return false;
    choice->kind = range ? CP_INTENSITY_RANGE : CP_INTENSITY_PERCENTILE;
    choice->low = numbers[0];
    choice->high = numbers[1];
    return (float)choice->low < (float)choice->high && (range || (choice->low >= 0 && choice->high <= 100));
}

static bool is_auto(const char *text)
{
    return !text || strcmp(text, "auto") == 0;
}

cp_status cp_pixel_choice_parse(const char *channels, const char *intensity, cp_pixel_choice *choice,
                                cp_error *error)
{
    *choice = (cp_pixel_choice){0};
    if (!is_auto(channels) && !parse_channels(channels, choice))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "--channels takes one to three channels, counted from 0, such as 2,0; not '%.80s'",
                       channels);
    if (!is_auto(intensity) && !parse_intensity(intensity, choice))
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "--intensity takes bits:N (8 to 32), range:LOW,HIGH or percentile:LOW,HIGH (0 to 100), "
            "with LOW below HIGH; not '%.80s'",
            intensity);
    return CP_OK;
}

bool cp_same_channels(const cp_pixel_choice *a, const cp_pixel_choice *b)
{
    return a->channel_count == b->channel_count && memcmp(a->channels, b->channels, a->channel_count) == 0;
}

bool cp_same_intensity(const cp_pixel_choice *a, const cp_pixel_choice *b)
{
    return a->kind == b->kind && a->low == b->low && a->high == b->high;
}

static cp_status apply_default_intensity(const char *path, cp_image_info *info, bool *guessed_bits,
                                         cp_error *error)
{
    if (info->sample_type != CP_SAMPLE_UNSIGNED || info->channel_bytes > 2)
        return cp_find_percentiles(path, info, DEFAULT_LOW_PERCENTILE, DEFAULT_HIGH_PERCENTILE, error);
    *guessed_bits = info->channel_bytes == 2 && !info->significant_bits;
    return *guessed_bits ? cp_find_significant_bits(path, info, error) : CP_OK;
}

cp_status cp_pixel_choice_apply(const cp_pixel_choice *choice, const char *path, cp_image_info *info,
                                bool *guessed_bits, cp_error *error)
{
    cp_tone *tone = &info->tone;
    *guessed_bits = false;
    *tone = (cp_tone){.channel_count = choice->channel_count};
    for (int c = 0; c < choice->channel_count; c++) {
        tone->channels[c] = choice->channels[c];
        if (tone->channels[c] >= info->channels)
            return cp_fail(error, CP_ERROR_DATA,
                           "%s has no channel %d for --channels %s, since its last is %d", path,
                           tone->channels[c], choice->channels_text, info->channels - 1);
    }
    switch (choice->kind) {
    case CP_INTENSITY_BITS:
        if (info->channel_bytes > 1)
            info->significant_bits = (uint8_t)choice->high;
        return CP_OK;
    case CP_INTENSITY_RANGE:
        tone->ranged = true;
        for (int c = 0; c < 3; c++) {
            tone->low[c] = (float)choice->low;
            tone->high[c] = (float)choice->high;
        }
        return CP_OK;
    case CP_INTENSITY_PERCENTILE:
        return cp_find_percentiles(path, info, choice->low, choice->high, error);
    default:
        return apply_default_intensity(path, info, guessed_bits, error);
    }
}
