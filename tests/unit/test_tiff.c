/* TIFFs that libtiff writes from known numbers, in every layout, must give those numbers back. */
#include "support.h"

#include <unistd.h>

#include "image/decoder.h"
#include "image/tone.h"

#ifdef CP_HAVE_TIFF

#include <tiffio.h>

enum { WIDTH = 75, HEIGHT = 53, TILE = 16, STRIP_ROWS = 7 };

typedef struct {
    const char *mode; /* TIFFOpen's */
    int bits, format, samples, pages, compression;
    bool tiled, planar;
    const char *description;
} layout;

/* Whole, and within the range of every type. */
static uint32_t number_at(const layout *kind, int x, int y, int channel, int reduction)
{
    uint32_t mixed = (uint32_t)(x * 7919 + y * 104729 + channel * 611953 + reduction * 31) * 2654435761u >> 9;
    int room = kind->format == SAMPLEFORMAT_UINT ? kind->bits : kind->bits - 1;
    return mixed & ((1u << CP_MIN(room, 23)) - 1);
}

static void put_sample(const layout *kind, uint8_t *row, size_t index, uint32_t number)
{
    bool is_float = kind->format == SAMPLEFORMAT_IEEEFP;
    if (is_float && kind->bits == 64) {
        ((double *)row)[index] = number;
    } else if (is_float) {
        ((float *)row)[index] = (float)number;
    } else if (kind->bits == 64) {
        ((uint64_t *)row)[index] = number;
    } else if (kind->bits == 32) {
        ((uint32_t *)row)[index] = number;
    } else if (kind->bits == 16) {
        memcpy(row + 2 * index, &(uint16_t){(uint16_t)number}, 2);
    } else {
        for (size_t bit = 0, at = index * (size_t)kind->bits; bit < (size_t)kind->bits; bit++, at++)
            row[at / 8] |= (uint8_t)((number >> ((size_t)kind->bits - 1 - bit) & 1) << (7 - at % 8));
    }
}

static void write_block(TIFF *tiff, const layout *kind, cp_rect block, int page, int plane, int reduction)
{
    int samples = kind->planar ? 1 : kind->samples;
    size_t stride = ((size_t)cp_rect_width(block) * (size_t)(samples * kind->bits) + 7) / 8;
    size_t bytes = stride * (size_t)cp_rect_height(block);
    uint8_t *data = must_alloc(bytes, 1);
    for (int y = block.y1; y < block.y2; y++)
        for (int i = 0; i < cp_rect_width(block) * samples; i++)
            put_sample(kind, data + (size_t)(y - block.y1) * stride, (size_t)i,
                       number_at(kind, block.x1 + i / samples, y, page + plane + i % samples, reduction));
    uint32_t x = (uint32_t)block.x1, y = (uint32_t)block.y1;
    tmsize_t written = kind->tiled ? TIFFWriteTile(tiff, data, x, y, 0, (uint16_t)plane)
                                   : TIFFWriteEncodedStrip(tiff, TIFFComputeStrip(tiff, y, (uint16_t)plane),
                                                           data, (tmsize_t)bytes);
    assert_true(written > 0);
    free(data);
}

/* A level's sides are rounded down. */
static void write_page(TIFF *tiff, const layout *kind, int page, int reduction)
{
    int width = WIDTH / reduction, height = HEIGHT / reduction;
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, height);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, kind->bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, kind->format);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, kind->samples);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, kind->compression);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, kind->samples == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, kind->planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    if (kind->description && !page && reduction == 1)
        TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, kind->description);
    if (kind->tiled)
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, TILE);
    TIFFSetField(tiff, kind->tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP,
                 kind->tiled ? TILE : STRIP_ROWS);
    int across = kind->tiled ? TILE : width, down = kind->tiled ? TILE : STRIP_ROWS;
    for (int plane = 0; plane < (kind->planar ? kind->samples : 1); plane++) {
        for (int y = 0; y < height; y += down) {
            int bottom = kind->tiled ? y + down : CP_MIN(y + down, height);
            for (int x = 0; x < width; x += across)
                write_block(tiff, kind, (cp_rect){x, y, x + across, bottom}, page, plane, reduction);
        }
    }
    assert_true(TIFFWriteDirectory(tiff));
}

static void write_tiff(const char *path, const layout *kind)
{
    TIFF *tiff = TIFFOpen(path, kind->mode);
    assert_non_null(tiff);
    for (int page = 0; page < kind->pages; page++)
        write_page(tiff, kind, page, 1);
    TIFFClose(tiff);
}

static void compare_window(cp_decode_request request, const layout *kind)
{
    const cp_image_info *info = request.info;
    int reduction = request.reduction;
    cp_picture read;
    assert_ok(cp_decode_new(&request, &read, &error));
    cp_sample_type type = request.indices ? CP_SAMPLE_UNSIGNED : info->sample_type;
    for (int y = 0; y < read.height; y++) {
        for (int i = 0; i < read.width * read.channels; i++) {
            int x = i / read.channels, c = i % read.channels;
            int channel = info->tone.channel_count ? info->tone.channels[c] : c;
            uint32_t number =
                number_at(kind, CP_MIN(request.window.x1 + x, WIDTH / reduction - 1),
                          CP_MIN(request.window.y1 + y, HEIGHT / reduction - 1), channel, reduction);
            if (kind->bits < 8 && !request.indices)
                number = number * 255 / ((1u << kind->bits) - 1);
            uint32_t bits =
                cp_sample_bits(cp_picture_at(&read, 0, y) + i * read.channel_bytes, read.channel_bytes);
            assert_int_equal((uint32_t)cp_sample_value(bits, read.channel_bytes, type), number);
        }
    }
    free(read.pixels);
}

static void compare_windows(cp_decode_request request, const layout *kind)
{
    cp_random random = {3};
    cp_rect whole = request.window = cp_reduced_rect(request.info, request.reduction);
    compare_window(request, kind);
    request.window = (cp_rect){whole.x2 - 1, whole.y2 - 1, whole.x2, whole.y2};
    compare_window(request, kind);
    for (int trial = 0; trial < 4; trial++) {
        int x = cp_random_int(&random, 0, whole.x2 - 1), y = cp_random_int(&random, 0, whole.y2 - 1);
        request.window =
            (cp_rect){x, y, cp_random_int(&random, x + 1, whole.x2), cp_random_int(&random, y + 1, whole.y2)};
        compare_window(request, kind);
    }
}

static void every_layout_gives_its_numbers(void **state)
{
    const int types[][2] = {{1, SAMPLEFORMAT_UINT},  {4, SAMPLEFORMAT_UINT},    {8, SAMPLEFORMAT_UINT},
                            {12, SAMPLEFORMAT_UINT}, {16, SAMPLEFORMAT_UINT},   {32, SAMPLEFORMAT_UINT},
                            {8, SAMPLEFORMAT_INT},   {16, SAMPLEFORMAT_INT},    {32, SAMPLEFORMAT_INT},
                            {64, SAMPLEFORMAT_INT},  {32, SAMPLEFORMAT_IEEEFP}, {64, SAMPLEFORMAT_IEEEFP}};
    const char *const modes[] = {"wl", "wb", "wl8", "wb8"};
    const int compressions[] = {COMPRESSION_NONE, COMPRESSION_LZW, COMPRESSION_ADOBE_DEFLATE,
                                COMPRESSION_PACKBITS};
    cp_path path = cp_path_join(*state, "a.tif");
    cp_random random = {1};
    for (size_t i = 0; i < 6 * CP_COUNT(types); i++) {
        layout kind = {.mode = modes[cp_random_int(&random, 0, 3)],
                       .bits = types[i / 6][0],
                       .format = types[i / 6][1],
                       .samples = i % 3 ? 3 : 1,
                       .pages = 1,
                       .compression = compressions[cp_random_int(&random, 0, 3)],
                       .tiled = i % 2,
                       .planar = i % 3 == 2};
        write_tiff(path.text, &kind);
        cp_image_info info;
        assert_ok(cp_image_probe(path.text, &info, &error));
        assert_int_equal(info.channels, kind.samples);
        assert_int_equal(info.indexed, kind.samples == 1);
        compare_windows((cp_decode_request){path.text, &info, 1, .native = true}, &kind);
        if (info.indexed)
            compare_windows((cp_decode_request){path.text, &info, 1, .indices = true}, &kind);
    }
}

static const layout four_pages = {"w",
                                  8,
                                  SAMPLEFORMAT_UINT,
                                  1,
                                  4,
                                  COMPRESSION_LZW,
                                  .tiled = true,
                                  .description = "ImageJ=1.53\nimages=4\nchannels=4\n"};

static void a_pyramid_of_channels_is_read_at_each_level(void **state)
{
    cp_path path = cp_path_join(*state, "pyramid.tif");
    for (int as_sub_pages = 0; as_sub_pages < 2; as_sub_pages++) {
        const int reductions[] = {1, 2, 8};
        TIFF *tiff = TIFFOpen(path.text, "w");
        for (int i = 0; i < 3 * four_pages.pages; i++) {
            if (as_sub_pages && i % 3 == 0)
                TIFFSetField(tiff, TIFFTAG_SUBIFD, 2, (uint64_t[2]){0});
            write_page(tiff, &four_pages, as_sub_pages ? i / 3 : i % 4,
                       reductions[as_sub_pages ? i % 3 : i / 4]);
        }
        TIFFClose(tiff);
        cp_image_info info;
        assert_ok(cp_image_probe(path.text, &info, &error));
        assert_int_equal(info.channels, 4);
        assert_int_equal(cp_image_reduction(&info, 0.51), 1);
        assert_int_equal(cp_image_reduction(&info, 0.2), 2);
        assert_int_equal(cp_image_reduction(&info, 0.01), 8);
        cp_image_info picked = info;
        picked.tone = (cp_tone){.channel_count = 3, .channels = {3, 1, 3}};
        for (int level = 0; level < 3; level++) {
            compare_windows((cp_decode_request){path.text, &info, reductions[level], .native = true},
                            &four_pages);
            compare_windows((cp_decode_request){path.text, &picked, .reduction = reductions[level]},
                            &four_pages);
        }
    }
}

static void stacks_are_refused_by_name(void **state)
{
    const char *const cases[][2] = {
        {"ImageJ=1.53\nimages=4\nslices=4\n", "z-stack of 4"},
        {"ImageJ=1.53\nimages=4\n", "z-stack of 4"},
        {"ImageJ=1.53\nimages=4\nchannels=2\nframes=2\n", "time series of 2"},
        {"ImageJ=1.53\nimages=5\nchannels=5\n", "fewer pages than channels"},
        {"ImageJ=1.53\nimages=3\nchannels=3\n", "a stack of several pages"},
        {"{\"shape\": [4, 53, 75], \"axes\": \"TYX\"}", "time series of 4"},
        {"{\"shape\": [4, 53, 75]}", "a stack of several pages"},
        {NULL, "a stack of several pages"},
#ifdef CP_HAVE_EXPAT
        {"<OME><Image><Pixels SizeC='2' SizeZ='2' SizeT='1'/></Image></OME>", "z-stack of 2"},
        {"<OME><Image><Pixels SizeC='4'><TiffData IFD='0' FirstC='1'/></Pixels></Image></OME>",
         "other files"},
#endif
    };
    cp_path path = cp_path_join(*state, "stack.tif");
    layout kind = four_pages;
    for (size_t i = 0; i < CP_COUNT(cases); i++) {
        kind.description = cases[i][0];
        write_tiff(path.text, &kind);
        assert_fails(cp_image_probe(path.text, &(cp_image_info){0}, &error), CP_ERROR_DATA, cases[i][1]);
    }
}

static void damage_fails_only_the_windows_that_touch_it(void **state)
{
    const layout kind = {"w", 8, SAMPLEFORMAT_UINT, 3, 1, COMPRESSION_ADOBE_DEFLATE, .tiled = true};
    cp_path path = cp_path_join(*state, "damaged.tif");
    write_tiff(path.text, &kind);
    FILE *file = fopen(path.text, "r+be");
    assert_non_null(file);
    fseek(file, 8, SEEK_SET); /* the first tile follows the header */
    fputs("not a zlib stream", file);
    fclose(file);
    cp_image_info info;
    cp_picture picture;
    assert_ok(cp_image_probe(path.text, &info, &error));
    atomic_bool verified = false;
    cp_decode_request request = {path.text, &info, 1, {TILE, 0, WIDTH, HEIGHT}, .verified = &verified};
    compare_window(request, &kind);
    request.window.x1--;
    assert_fails(cp_decode_new(&request, &picture, &error), CP_ERROR_DATA, "damaged.tif: cannot decode it");
    assert_int_equal(truncate(path.text, 3000), 0);
    assert_fails(cp_image_probe(path.text, &info, &error), CP_ERROR_DATA, "cut short");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_its_numbers),
        cmocka_unit_test(a_pyramid_of_channels_is_read_at_each_level),
        cmocka_unit_test(stacks_are_refused_by_name),
        cmocka_unit_test(damage_fails_only_the_windows_that_touch_it),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}

#else

static void a_tiff_is_refused_by_name(void **state)
{
    cp_path path = write_text(*state, "a.tif", "II*");
    assert_fails(cp_image_probe(path.text, &(cp_image_info){0}, &error), CP_ERROR_DATA, "lacks libtiff");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_tiff_is_refused_by_name)};
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}

#endif
