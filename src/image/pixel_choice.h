/* The user's `channels` and `intensity`: which of an image's channels are shown, and over what range. */
#ifndef CP_IMAGE_PIXEL_CHOICE_H
#define CP_IMAGE_PIXEL_CHOICE_H

#include "image/probe.h"

typedef enum {
    CP_INTENSITY_AUTO,
    CP_INTENSITY_BITS, /* `high` of them */
    CP_INTENSITY_RANGE,
    CP_INTENSITY_PERCENTILE
} cp_intensity_kind;

/* Zeros are the defaults. */
typedef struct {
    char channels_text[16], intensity_text[80]; /* as they were given; empty for "auto" */
    uint8_t channel_count, channels[3];
    cp_intensity_kind kind;
    double low, high;
} cp_pixel_choice;

/* Either text may be NULL or "auto", for the default. */
cp_status cp_pixel_choice_parse(const char *channels, const char *intensity, cp_pixel_choice *choice,
                                cp_error *error);

static inline bool cp_pixel_choice_is_default(const cp_pixel_choice *choice)
{
    return !choice->channel_count && choice->kind == CP_INTENSITY_AUTO;
}

/* The texts that parse to it, or NULL for a default. */
static inline const char *cp_chosen_channels(const cp_pixel_choice *choice)
{
    return choice->channel_count ? choice->channels_text : NULL;
}

static inline const char *cp_chosen_intensity(const cp_pixel_choice *choice)
{
    return choice->kind != CP_INTENSITY_AUTO ? choice->intensity_text : NULL;
}

bool cp_same_channels(const cp_pixel_choice *a, const cp_pixel_choice *b);
bool cp_same_intensity(const cp_pixel_choice *a, const cp_pixel_choice *b);

/* Sets the `tone` or the `significant_bits` of a probed image, reading its pixels where they decide. By
 * default a 16-bit image keeps a depth that is known; if it has to be guessed, `*guessed_bits` is set. */
cp_status cp_pixel_choice_apply(const cp_pixel_choice *choice, const char *path, cp_image_info *info,
                                bool *guessed_bits, cp_error *error);

#endif
