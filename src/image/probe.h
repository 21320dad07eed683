/* Reads an image's header. The format is told from the content, not from the name. */
#ifndef CP_IMAGE_PROBE_H
#define CP_IMAGE_PROBE_H

#include "base/error.h"

/* A tiled TIFF is limited only by CP_MAX_SLIDE_SIDE, and any other image by the other two. */
enum { CP_MAX_SIDE = 65500, CP_MAX_SLIDE_SIDE = 500000 };
#define CP_MAX_PIXELS ((int64_t)1 << 30)

typedef enum {
    CP_FORMAT_JPEG,
    CP_FORMAT_PNG,
    CP_FORMAT_TIFF,
    CP_FORMAT_WEBP,
    CP_FORMAT_BMP,
    CP_FORMAT_COUNT
} cp_image_format;

typedef enum { CP_SAMPLE_UNSIGNED, CP_SAMPLE_SIGNED, CP_SAMPLE_FLOAT } cp_sample_type;

/* How the file's samples become 8-bit RGB, where that is not the default. See tone.h. */
typedef struct {
    uint8_t channel_count; /* 0 for the default */
    uint8_t channels[3];
    bool ranged; /* `low` becomes 0 and `high` 255 */
    float low[3], high[3];
} cp_tone;

/* Rows of interleaved samples in the host's byte order, which stand in for a file. */
typedef struct {
    const uint8_t *data;
    size_t row_bytes;
} cp_image_memory;

/* A native row has `channels` big-endian samples a pixel, each of `channel_bytes`: 1, 2 or 4. */
typedef struct {
    int width, height;   /* upright */
    uint8_t format;      /* cp_image_format */
    uint8_t orientation; /* EXIF's, 1 to 8 */
    uint8_t channels;    /* with a palette expanded, and with alpha */
    uint8_t channel_bytes;
    uint8_t sample_type;      /* cp_sample_type */
    bool has_alpha;           /* as the last channel */
    bool indexed;             /* it has one number a pixel: grey, or a place in its palette */
    uint8_t significant_bits; /* of deeper samples: their 8-bit colours are the highest of these; 0 for all */
    uint8_t pages;            /* of a TIFF, that hold its channels */
    uint16_t reductions;      /* the powers of two by which it can be decoded smaller, as a set of bits */
    uint16_t tile_width, tile_height; /* 0 unless it is a tiled TIFF */
    cp_tone tone;
    size_t codec_bytes;            /* the most that the codec takes to decode it */
    size_t heap_bytes;             /* the part of that which its library allocates */
    const cp_image_memory *memory; /* NULL for a file; otherwise `format` means nothing */
} cp_image_info;

/* Also refuses a file that ends part-way, so that this does not depend on which part a crop needs. Only a
 * file without its end mark is decoded for that. */
cp_status cp_image_probe(const char *path, cp_image_info *info, cp_error *error);

/* Whether this is a file that begins as an image does, in any format that we can name. */
bool cp_starts_like_an_image(const char *path);

/* The same for the formats that we read, whose marks no text file or video has. */
bool cp_has_image_content(const char *path);

/* Takes the pixels as they are stored, whatever EXIF says. */
void cp_image_forget_orientation(cp_image_info *info);

/* A tiled TIFF that is too large to be worth holding whole. */
static inline bool cp_image_is_slide(const cp_image_info *info)
{
    bool is_long = info->width > CP_MAX_SIDE || info->height > CP_MAX_SIDE;
    return info->tile_width && (is_long || (int64_t)info->width * info->height > (int64_t)1 << 26);
}

static inline bool cp_image_is_turned(const cp_image_info *info)
{
    return info->orientation >= 5;
}

#endif
