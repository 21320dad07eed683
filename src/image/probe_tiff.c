/* Tells which of a TIFF's pages are its channels and its pyramid, and what decoding them takes. */
#include "image/codec.h"

#ifdef CP_HAVE_TIFF

#include "image/tiff_description.h"
#include "image/tiff_file.h"

enum { MOST_CHANNELS = 254, MOST_TILE_SIDE = 16384, REDUCTION_BITS = 16 };

typedef struct {
    const cp_image_file *file;
    cp_image_info *info;
    cp_tiff_file tiff;
    cp_tiff_page first;
    size_t tag_bytes;                /* of the first page, which every reader opens */
    size_t arena_bytes, heap_bytes;  /* the most for any page; the heap is for one page at a time */
    int level_pages[REDUCTION_BITS]; /* the pages found for each power of two */
} survey;

static const char *compression_name(uint16_t compression)
{
    enum { APERIO_YCBCR = 33003, APERIO_RGB = 33005, JPEG_XL = 50002, DNG_JPEG_XL = 52546 };
    if (compression == APERIO_YCBCR || compression == APERIO_RGB || compression == COMPRESSION_JP2000)
        return "JPEG 2000";
    if (compression == JPEG_XL || compression == DNG_JPEG_XL)
        return "JPEG XL";
    return compression == COMPRESSION_OJPEG ? "old-style JPEG" : "a method that this libtiff lacks";
}

/* NULL for the colours that are read. */
static const char *unread_colors(uint16_t photometric)
{
    switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_RGB:
    case PHOTOMETRIC_PALETTE:
        return NULL;
    case PHOTOMETRIC_SEPARATED:
        return "CMYK TIFF";
    case PHOTOMETRIC_YCBCR:
        return "YCbCr TIFF that is planar or not JPEG";
    default:
        return "TIFF with Lab, raw or other unusual colours";
    }
}

static cp_status check_page(const survey *s, const cp_tiff_page *page)
{
    const cp_image_file *file = s->file;
    uint32_t depth = 1;
    TIFFGetField(s->tiff.tiff, TIFFTAG_IMAGEDEPTH, &depth);
    if (page->compression == COMPRESSION_OJPEG || !TIFFIsCODECConfigured(page->compression))
        return cp_fail(
            file->error, CP_ERROR_DATA,
            "%s: the TIFF is compressed with %s (number %d), which is not read; convert it, as with "
            "`vips tiffsave --tile --pyramid --compression jpeg`",
            file->path, compression_name(page->compression), page->compression);
    if (unread_colors(page->photometric))
        return cp_refuse_image_format(file, unread_colors(page->photometric));
    if (!cp_tiff_sample_bytes(page))
        return cp_refuse_image_format(file, "TIFF with complex or otherwise unusual samples");
    if (depth > 1)
        return cp_refuse_image(file,
                               "the TIFF is a volume; save each plane, or a projection, as its own image");
    if (!page->block_width || !page->block_height || !page->samples ||
        (page->tiled && CP_MAX(page->block_width, page->block_height) > MOST_TILE_SIDE))
        return cp_refuse_image_format(file, "TIFF with empty or enormous tiles");
    return CP_OK;
}

/* What a compression keeps besides its input, in decoded blocks. */
static size_t working_blocks(uint16_t compression)
{
    switch (compression) {
    case COMPRESSION_NONE:
    case COMPRESSION_PACKBITS:
    case COMPRESSION_LZW:
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
        return 0;
    default:
        return 3;
    }
}

/* Checks the current page, and that all of its blocks lie within the file. */
static cp_status add_page(survey *s, const cp_tiff_page *page)
{
    CP_TRY(check_page(s, page));
    TIFF *tiff = s->tiff.tiff;
    uint32_t blocks = page->tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint64_t largest = 0;
    for (uint32_t i = 0; i < blocks; i++) {
        int no_offset = 0, no_length = 0;
        uint64_t offset = TIFFGetStrileOffsetWithErr(tiff, i, &no_offset);
        uint64_t length = TIFFGetStrileByteCountWithErr(tiff, i, &no_length);
        if (no_offset || no_length || length > s->tiff.size || offset > s->tiff.size - length)
            return cp_refuse_image(s->file, "the TIFF ends part-way");
        largest = CP_MAX(largest, length);
    }
    size_t stride = cp_tiff_block_stride(page), block_bytes = cp_size_mul(stride, page->block_height);
    size_t row_bytes = (size_t)page->width * s->info->channels * s->info->channel_bytes;
    size_t band_bytes = cp_size_mul(row_bytes, page->block_height);
    if (page->tiled)
        band_bytes = CP_MIN(band_bytes, CP_MAX(row_bytes, CP_BAND_BYTES));
    s->arena_bytes = CP_MAX(s->arena_bytes, cp_size_add(block_bytes, band_bytes));
    /* Tables and tags, an offset and a length for each block, one block as stored, and a predictor's row. */
    size_t heap = 512 * CP_KIB + 3 * s->tag_bytes + 16 * (size_t)blocks + (size_t)largest + stride;
    heap = cp_size_add(heap, cp_size_mul(block_bytes, working_blocks(page->compression)));
    s->heap_bytes = CP_MAX(s->heap_bytes, heap);
    return CP_OK;
}

static cp_status add_if_level(survey *s, const cp_tiff_page *page)
{
    int reduction = cp_tiff_level_reduction(&s->first, page);
    if (!reduction)
        return CP_OK;
    s->level_pages[__builtin_ctz((unsigned)reduction)]++;
    return add_page(s, page);
}

static cp_status add_sub_pages(survey *s, int number)
{
    uint64_t offsets[CP_TIFF_MOST_LEVELS];
    int count = s->first.tiled ? cp_tiff_sub_pages(&s->tiff, offsets) : 0;
    for (int i = 0; i < count && TIFFSetSubDirectory(s->tiff.tiff, offsets[i]); i++) {
        cp_tiff_page level = cp_tiff_read_page(&s->tiff);
        CP_TRY(add_if_level(s, &level));
    }
    if (count && !TIFFSetDirectory(s->tiff.tiff, (tdir_t)number))
        return cp_refuse_image(s->file, "the TIFF's list of pages is damaged");
    return CP_OK;
}

static cp_status refuse_stack(const survey *s, const char *kind, long planes)
{
    return cp_fail(s->file->error, CP_ERROR_DATA,
                   "%s: the TIFF is a %s of %ld planes; save each plane, or a projection, as its own image",
                   s->file->path, kind, planes);
}

static cp_status read_axes(survey *s)
{
    const char *description = "";
    TIFFGetField(s->tiff.tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    cp_tiff_axes axes = cp_tiff_read_description(description, s->first.samples);
    if (axes.slices > 1)
        return refuse_stack(s, "z-stack", axes.slices);
    if (axes.frames > 1)
        return refuse_stack(s, "time series", axes.frames);
    if (axes.fault)
        return cp_refuse_image(s->file, axes.fault);
    if (axes.channel_pages > MOST_CHANNELS / s->first.samples)
        return cp_refuse_image(s->file, "the TIFF has over 254 channels; save those that you need");
    s->info->pages = (uint8_t)axes.channel_pages;
    return CP_OK;
}

static void describe_samples(const cp_tiff_page *page, cp_image_info *info)
{
    /* ImageJ gives each page of a composite the colour map of its channel. */
    bool has_palette = page->photometric == PHOTOMETRIC_PALETTE && info->pages == 1;
    info->width = (int)CP_MIN(page->width, INT32_MAX);
    info->height = (int)CP_MIN(page->height, INT32_MAX);
    info->channels = (uint8_t)(has_palette ? 3 : page->samples * info->pages);
    info->has_alpha = page->has_alpha && info->pages == 1;
    info->indexed = page->samples * info->pages == 1;
    info->sample_type = (uint8_t)cp_tiff_sample_type(page);
    info->channel_bytes = (uint8_t)cp_tiff_sample_bytes(page);
    if (page->bits > 8 && page->bits < 8 * info->channel_bytes && info->sample_type == CP_SAMPLE_UNSIGNED)
        info->significant_bits = (uint8_t)page->bits;
    info->tile_width = (uint16_t)(page->tiled ? page->block_width : 0);
    info->tile_height = (uint16_t)(page->tiled ? page->block_height : 0);
}

static bool has_first_size(const survey *s, const cp_tiff_page *page)
{
    return page->width == s->first.width && page->height == s->first.height;
}

static cp_status add_channel_pages(survey *s)
{
    for (int number = 0; number < s->info->pages; number++) {
        if (number && !TIFFReadDirectory(s->tiff.tiff))
            return cp_refuse_image(s->file, "the TIFF has fewer pages than channels; save all of them in one "
                                            "file, as OME-TIFF if it is over 4 GB");
        cp_tiff_page page = cp_tiff_read_page(&s->tiff);
        if (!has_first_size(s, &page) || !cp_tiff_same_samples(&s->first, &page))
            return cp_refuse_image_format(s->file, "TIFF whose channels differ in size or type");
        CP_TRY(add_page(s, &page));
        CP_TRY(add_sub_pages(s, number));
    }
    return CP_OK;
}

/* Pages of other sizes are levels, or a slide's label and thumbnail. */
static cp_status add_later_pages(survey *s, bool may_be_levels)
{
    for (int read = 0; read < CP_TIFF_MOST_PAGES && TIFFReadDirectory(s->tiff.tiff); read++) {
        cp_tiff_page page = cp_tiff_read_page(&s->tiff);
        if (has_first_size(s, &page) && !page.is_mask && !page.is_reduced)
            return cp_refuse_image(
                s->file, "the TIFF is a stack of several pages, such as a z-stack or a time series; save "
                         "each as its own image or, if they are channels, as an ImageJ or OME TIFF");
        if (may_be_levels)
            CP_TRY(add_if_level(s, &page));
    }
    return CP_OK;
}

static cp_status survey_pages(survey *s)
{
    cp_image_info *info = s->info;
    uint64_t offsets[CP_TIFF_MOST_LEVELS];
    bool has_sub_pages = cp_tiff_sub_pages(&s->tiff, offsets) > 0;
    s->first = cp_tiff_read_page(&s->tiff);
    s->tag_bytes = (size_t)s->tiff.bytes_read;
    if (s->first.is_reduced && has_sub_pages)
        return cp_refuse_image_format(s->file, "camera raw, or another TIFF that begins with a thumbnail");
    CP_TRY(check_page(s, &s->first));
    CP_TRY(read_axes(s));
    describe_samples(&s->first, info);
    CP_TRY(add_channel_pages(s));
    CP_TRY(add_later_pages(s, !has_sub_pages));
    for (int bit = 1; bit < REDUCTION_BITS; bit++)
        if (s->level_pages[bit] == info->pages)
            info->reductions |= (uint16_t)(1 << bit);
    info->heap_bytes = cp_size_mul(s->heap_bytes, info->pages);
    size_t readers = 4 * CP_KIB * (size_t)(info->pages + 1);
    info->codec_bytes = cp_size_add(cp_size_add(s->arena_bytes, readers), info->heap_bytes);
    return CP_OK;
}

cp_status cp_tiff_probe(cp_image_file *file, cp_image_info *info)
{
    survey s = {.file = file, .info = info};
    /* No tag is larger than the file, but libtiff widens their numbers, and rounds lists of tiles up. */
    size_t allocation_limit = cp_size_add(cp_size_mul((size_t)file->size, 8), 16 * CP_MIB);
    cp_status status =
        cp_tiff_open(&s.tiff, file->descriptor, allocation_limit)
            ? survey_pages(&s)
            : cp_fail(file->error, CP_ERROR_DATA,
                      "%s: the TIFF is cut short or damaged (%s); save it again, or convert it", file->path,
                      s.tiff.failure);
    cp_tiff_close(&s.tiff);
    return status;
}

#endif
