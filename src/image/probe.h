/* What an image's header says, told by content. */
#ifndef CP_IMAGE_PROBE_H
#define CP_IMAGE_PROBE_H

#include "base/error.h"

enum { CP_MAX_SIDE = 65500 };
#define CP_MAX_PIXELS ((int64_t)1 << 30)

typedef enum { CP_FORMAT_JPEG, CP_FORMAT_PNG } cp_image_format;

typedef struct {
    int width, height;        /* upright */
    uint8_t format;           /* cp_image_format */
    uint8_t orientation;      /* EXIF's, 1 to 8 */
    uint8_t channels;         /* of a PNG, with its palette expanded */
    uint8_t channel_bytes;    /* of a PNG */
    bool indexed;             /* a PNG with one number a pixel: grey, or a place in its palette */
    uint8_t significant_bits; /* of a 16-bit PNG: its 8-bit colours are the highest of these; 0 for all */
    size_t codec_bytes;       /* the most that the codec takes to decode it */
} cp_image_info;

/* Also refuses a file that ends part-way, so that this does not depend on which part a crop needs. Only a
 * file without its end mark is decoded for that. */
cp_status cp_image_probe(const char *path, cp_image_info *info, cp_error *error);

/* Whether this is a file that begins as an image does, in any format that we can name. */
bool cp_starts_like_an_image(const char *path);

/* The same for the formats that we read, whose marks no text file or video has. */
bool cp_is_jpeg_or_png(const char *path);

/* Takes the pixels as they are stored, whatever EXIF says. */
void cp_image_forget_orientation(cp_image_info *info);

static inline bool cp_image_is_turned(const cp_image_info *info)
{
    return info->orientation >= 5;
}

#endif
