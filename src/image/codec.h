/* The table of file formats, and what the decoder asks of each. */
#ifndef CP_IMAGE_CODEC_H
#define CP_IMAGE_CODEC_H

#include <setjmp.h>
#include <stdnoreturn.h>

#include "base/rect.h"
#include "image/image_file.h"
#include "image/kernels.h"
#include "image/probe.h"

enum { CP_INPUT_BYTES = 256 * 1024 };

/* The most that is kept of a row of tiles. Of a wider one only a part is, and its tiles are then decoded
 * again for the next part. */
#define CP_BAND_BYTES (16 * CP_MIB)

typedef struct cp_jpeg_codec cp_jpeg_codec;

typedef struct {
    int descriptor;
    uint64_t bytes_left; /* that may still be read */
    uint8_t *input;      /* CP_INPUT_BYTES */
    char *arena;         /* all that the codec allocates for one image, except its `heap_bytes` */
    size_t arena_size, arena_used;
    size_t arena_touched; /* at most this much of it is resident, beside what is used now */
    jmp_buf escape;       /* where failures go */
    char failure[200];
    void *state;         /* the codec's, for this image */
    cp_jpeg_codec *jpeg; /* these three are kept from one image to the next */
    struct libdeflate_decompressor *inflater;
    const cp_image_kernels *kernels;

    const cp_image_info *info;
    int width, height; /* as stored; a file that now says otherwise has changed */
    int reduction;
    cp_rect window; /* the pixels wanted, as stored and reduced */
    int channel_count, pixel_bytes;
    const uint8_t *picked; /* which of the file's channels those are; NULL for all */
    bool native;           /* the file's own channels instead of RGB */
    bool indices;          /* its own numbers, without palette or scaling */
} cp_codec_job;

typedef struct {
    const char *name;
    const char *endings[2]; /* the usual one, and perhaps another */
    const char *library;    /* an optional one; without it, only `recognizes` is set */
    bool (*recognizes)(const uint8_t *start);
    cp_status (*probe)(cp_image_file *file, cp_image_info *info);

    /* Rows are asked for in ascending order. `row` returns the window's first pixel, in or beside `buffer`,
     * which holds a whole row of native pixels, or of 8-byte ones if that is more. */
    void (*start)(cp_codec_job *job);
    const uint8_t *(*row)(cp_codec_job *job, int y, uint8_t *buffer);

    /* Optional: frees what is not in the arena. It is called if `state` was set, also after a failure. */
    void (*finish)(cp_codec_job *job);

    bool sequential;      /* a row can be reached only through those above it */
    bool converts_to_rgb; /* it heeds `native`; other codecs always give native rows */
    bool picks_channels;  /* it heeds `picked` */
} cp_codec;

extern const cp_codec cp_codecs[CP_FORMAT_COUNT], cp_memory_codec;

noreturn void cp_codec_fail(cp_codec_job *job, const char *reason);
noreturn void cp_codec_fail_cut_short(cp_codec_job *job);

/* Aligned for SIMD. Fails the job rather than return NULL. */
void *cp_codec_alloc(cp_codec_job *job, size_t bytes);

/* Fills `input` from the file, and returns how much; 0 at its end. */
size_t cp_codec_read(cp_codec_job *job);

void cp_codec_check_size(cp_codec_job *job, uint32_t width, uint32_t height);

cp_jpeg_codec *cp_jpeg_create(void);
void cp_jpeg_free(cp_jpeg_codec *codec);
cp_status cp_jpeg_probe(cp_image_file *file, cp_image_info *info);
void cp_jpeg_start(cp_codec_job *job);
const uint8_t *cp_jpeg_row(cp_codec_job *job, int y, uint8_t *buffer);

cp_status cp_png_probe(cp_image_file *file, cp_image_info *info);
void cp_png_start(cp_codec_job *job);
const uint8_t *cp_png_row(cp_codec_job *job, int y, uint8_t *buffer);

cp_status cp_tiff_probe(cp_image_file *file, cp_image_info *info);
void cp_tiff_start(cp_codec_job *job);
const uint8_t *cp_tiff_row(cp_codec_job *job, int y, uint8_t *buffer);
void cp_tiff_finish(cp_codec_job *job);

cp_status cp_webp_probe(cp_image_file *file, cp_image_info *info);
void cp_webp_start(cp_codec_job *job);

cp_status cp_bmp_probe(cp_image_file *file, cp_image_info *info);
void cp_bmp_start(cp_codec_job *job);
void cp_bmp_finish(cp_codec_job *job);

#endif
