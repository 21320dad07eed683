/* What the decoder asks of each file format. */
#ifndef CP_IMAGE_CODEC_H
#define CP_IMAGE_CODEC_H

#include <setjmp.h>
#include <stdnoreturn.h>

#include "base/rect.h"
#include "image/probe.h"

enum { CP_INPUT_BYTES = 256 * 1024 };

typedef struct {
    int descriptor;
    uint64_t bytes_left; /* that may still be read */
    uint8_t *input;      /* CP_INPUT_BYTES */
    char *arena;         /* all that the codec allocates for one image */
    size_t arena_size, arena_used;
    jmp_buf escape; /* where failures go */
    char failure[200];

    int width, height; /* as stored; a file that now says otherwise has changed */
    int reduction;
    cp_rect window; /* the pixels wanted, as stored and reduced */
    int pixel_bytes;
    int narrow_bits; /* how many bits a 16-bit PNG uses, if not all, for 8-bit RGB; otherwise 0 */
    bool native;     /* the file's own channels instead of RGB */
    bool indices;    /* its own numbers, without palette or scaling */
} cp_codec_job;

noreturn void cp_codec_fail(cp_codec_job *job, const char *reason);

/* Aligned for SIMD. Fails the job rather than return NULL. */
void *cp_codec_alloc(cp_codec_job *job, size_t bytes);

noreturn void cp_codec_fail_cut_short(cp_codec_job *job);

/* Fills `input` from the file, and returns how much; 0 at its end. */
size_t cp_codec_read(cp_codec_job *job);

void cp_codec_check_size(cp_codec_job *job, uint32_t width, uint32_t height);

/* A codec keeps everything in the arena, so nothing needs to be undone after a failure or an early stop.
 * Rows are asked for in ascending order; `row` returns the window's first pixel, in or beside `buffer`,
 * which holds a whole row of 8-byte pixels. */
typedef struct cp_jpeg_codec cp_jpeg_codec;
cp_jpeg_codec *cp_jpeg_create(void);
void cp_jpeg_free(cp_jpeg_codec *codec);
void cp_jpeg_start(cp_jpeg_codec *codec, cp_codec_job *job);
const uint8_t *cp_jpeg_row(cp_jpeg_codec *codec, int y, uint8_t *buffer);

typedef struct cp_png_codec cp_png_codec;
cp_png_codec *cp_png_start(cp_codec_job *job);
const uint8_t *cp_png_row(cp_png_codec *codec, int y, uint8_t *buffer);

#endif
