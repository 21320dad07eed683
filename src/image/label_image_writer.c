#include "image/label_image_writer.h"

#ifdef CP_HAVE_TIFF
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#include "base/files.h"
#include "base/memory.h"

struct cp_label_image_writer {
    cp_output output;
    TIFF *tiff;
    uint32_t width, next_row;
    bool wide, failed;
    void *row;
};

static int stay_silent(TIFF *tiff, void *user, const char *module, const char *format, va_list arguments)
{
    (void)tiff, (void)user, (void)module, (void)format, (void)arguments;
    return 1;
}

static TIFF *open_tiff(const cp_output *output, bool big)
{
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, stay_silent, NULL);
    TIFFOpenOptionsSetWarningHandlerExtR(options, stay_silent, NULL);
    TIFF *tiff = TIFFFdOpenExt(fileno(output->file), output->path.text, big ? "w8" : "w", options);
    TIFFOpenOptionsFree(options);
    return tiff;
}

static bool describe(const cp_label_image_writer *writer, int height)
{
    enum { STRIP_PIXELS = 1 << 16 };
    TIFF *tiff = writer->tiff;
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, writer->width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, height) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, writer->wide ? 32 : 16) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, STRIP_PIXELS / writer->width + 1);
}

cp_status cp_label_image_begin(const char *path, int width, int height, uint32_t largest_number,
                               cp_label_image_writer **writer, cp_error *error)
{
    cp_label_image_writer *w = *writer = cp_alloc(1, sizeof *w);
    if (!w)
        return cp_fail_memory(error, path);
    w->width = (uint32_t)width;
    w->wide = largest_number > UINT16_MAX;
    w->row = cp_alloc(w->width, sizeof(uint32_t));
    cp_status status = w->row ? cp_output_open(&w->output, path, error) : cp_fail_memory(error, path);
    if (status != CP_OK)
        return cp_label_image_finish(w, status, error);
    w->tiff = open_tiff(&w->output, (int64_t)width * height > (int64_t)1 << 29);
    w->failed = !w->tiff || !describe(w, height);
    return CP_OK;
}

void cp_label_image_add_row(cp_label_image_writer *writer, const uint32_t *numbers)
{
    if (writer->wide)
        memcpy(writer->row, numbers, writer->width * sizeof *numbers);
    for (size_t x = 0; !writer->wide && x < writer->width; x++)
        ((uint16_t *)writer->row)[x] = (uint16_t)numbers[x];
    writer->failed =
        writer->failed || TIFFWriteScanline(writer->tiff, writer->row, writer->next_row++, 0) < 0;
}

cp_status cp_label_image_finish(cp_label_image_writer *writer, cp_status status, cp_error *error)
{
    if (status == CP_OK && (writer->failed || !TIFFFlush(writer->tiff)))
        status = cp_fail_errno(error, writer->output.path.text, "write it");
    if (writer->tiff)
        TIFFCleanup(writer->tiff); /* which leaves the descriptor open */
    status = cp_output_finish(&writer->output, status, error);
    free(writer->row);
    free(writer);
    return status;
}

#else

cp_status cp_label_image_begin(const char *path, int width, int height, uint32_t largest_number,
                               cp_label_image_writer **writer, cp_error *error)
{
    (void)path, (void)width, (void)height, (void)largest_number, (void)writer;
    return cp_fail(
        error, CP_ERROR_ARGUMENT,
        "label images are written as TIFF, and this build lacks libtiff; run `make deps`, and build again");
}

void cp_label_image_add_row(cp_label_image_writer *writer, const uint32_t *numbers)
{
    (void)writer, (void)numbers;
}

cp_status cp_label_image_finish(cp_label_image_writer *writer, cp_status status, cp_error *error)
{
    (void)writer, (void)error;
    return status;
}

#endif
