#include "image/label_image_writer.h"

enum { STRIP_PIXELS = 1 << 16 };

/* A piece is a tile or a row. */
static size_t piece_pixels(const cp_label_image_options *options)
{
    size_t side = (size_t)options->tile_side;
    return side ? side * side : (size_t)options->width;
}

/* The compressor's state and buffers, and two copies of 16 bytes of offset and length for each piece. */
size_t cp_label_image_bytes(const cp_label_image_options *options)
{
    size_t piece = piece_pixels(options);
    size_t pieces = (size_t)options->width * (size_t)options->height / piece + 1;
    return 2 * CP_MIB + 3 * (piece + STRIP_PIXELS) * sizeof(uint32_t) + 32 * pieces;
}

#ifdef CP_HAVE_TIFF
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#include "base/files.h"
#include "base/memory.h"
#include "image/geotiff.h"

struct cp_label_image_writer {
    cp_output output;
    TIFF *tiff;
    uint32_t next_piece;
    bool wide, failed;
    void *piece;
    size_t piece_pixels;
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

static bool describe_pixels(TIFF *tiff, const cp_label_image_options *options, bool wide)
{
    bool described = TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, options->width) &&
                     TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, options->height) &&
                     TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
                     TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, wide ? 32 : 16) &&
                     TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
                     TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
                     TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    if (!options->tile_side)
        return described && TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, STRIP_PIXELS / options->width + 1);
    /* A slide has billions of pixels, so it gets the quickest compression. */
    return described && TIFFSetField(tiff, TIFFTAG_TILEWIDTH, options->tile_side) &&
           TIFFSetField(tiff, TIFFTAG_TILELENGTH, options->tile_side) &&
           TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
}

static bool describe_calibration(TIFF *tiff, const cp_calibration *calibration)
{
    const double centimetre = 10000;
    if (calibration->georeference.stated)
        return cp_geotiff_write(tiff, &calibration->georeference);
    if (strcmp(calibration->unit.text, "um") != 0)
        return true;
    return TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER) &&
           TIFFSetField(tiff, TIFFTAG_XRESOLUTION, centimetre / calibration->pixel_size[0]) &&
           TIFFSetField(tiff, TIFFTAG_YRESOLUTION, centimetre / calibration->pixel_size[1]);
}

static bool describe_source(TIFF *tiff, const cp_label_image_options *options)
{
    return (!options->document_name || TIFFSetField(tiff, TIFFTAG_DOCUMENTNAME, options->document_name)) &&
           (!options->software || TIFFSetField(tiff, TIFFTAG_SOFTWARE, options->software)) &&
           (!options->calibration || describe_calibration(tiff, options->calibration));
}

cp_status cp_label_image_require(cp_error *error)
{
    (void)error;
    return CP_OK;
}

cp_status cp_label_image_begin(const char *path, const cp_label_image_options *options,
                               cp_label_image_writer **writer, cp_error *error)
{
    cp_label_image_writer *w = cp_alloc(1, sizeof *w);
    if (!w)
        return cp_fail_memory(error, path);
    w->wide = options->largest_number > UINT16_MAX;
    w->piece_pixels = piece_pixels(options);
    w->piece = cp_alloc(w->piece_pixels, sizeof(uint32_t));
    cp_status status = w->piece ? cp_output_open(&w->output, path, error) : cp_fail_memory(error, path);
    if (status != CP_OK)
        return cp_label_image_finish(w, status, error);
    w->tiff = open_tiff(&w->output, (int64_t)options->width * options->height > (int64_t)1 << 29);
    w->failed = !w->tiff || !describe_pixels(w->tiff, options, w->wide) || !describe_source(w->tiff, options);
    *writer = w;
    return CP_OK;
}

static void take_piece(cp_label_image_writer *writer, const uint32_t *numbers)
{
    if (writer->wide) {
        memcpy(writer->piece, numbers, writer->piece_pixels * sizeof *numbers);
        return;
    }
    for (size_t i = 0; i < writer->piece_pixels; i++)
        ((uint16_t *)writer->piece)[i] = (uint16_t)numbers[i];
}

void cp_label_image_add_row(cp_label_image_writer *writer, const uint32_t *numbers)
{
    take_piece(writer, numbers);
    writer->failed =
        writer->failed || TIFFWriteScanline(writer->tiff, writer->piece, writer->next_piece++, 0) < 0;
}

void cp_label_image_add_tile(cp_label_image_writer *writer, const uint32_t *numbers)
{
    const tmsize_t whole_tile = -1;
    take_piece(writer, numbers);
    writer->failed = writer->failed ||
                     TIFFWriteEncodedTile(writer->tiff, writer->next_piece++, writer->piece, whole_tile) < 0;
}

cp_status cp_label_image_finish(cp_label_image_writer *writer, cp_status status, cp_error *error)
{
    if (status == CP_OK && (writer->failed || !TIFFFlush(writer->tiff)))
        status = cp_fail_errno(error, writer->output.path.text, "write it");
    if (writer->tiff)
        TIFFCleanup(writer->tiff); /* which leaves the descriptor open */
    status = cp_output_finish(&writer->output, status, error);
    free(writer->piece);
    free(writer);
    return status;
}

#else

cp_status cp_label_image_require(cp_error *error)
{
    return cp_fail(
        error, CP_ERROR_ARGUMENT,
        "label images are written as TIFF, and this build lacks libtiff; run `make deps`, and build again");
}

cp_status cp_label_image_begin(const char *path, const cp_label_image_options *options,
                               cp_label_image_writer **writer, cp_error *error)
{
    (void)path, (void)options, (void)writer;
    return cp_label_image_require(error);
}

void cp_label_image_add_tile(cp_label_image_writer *writer, const uint32_t *numbers)
{
    (void)writer, (void)numbers;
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
