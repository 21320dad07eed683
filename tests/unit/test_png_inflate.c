/* The faster way through a PNG against libpng's, on sound files and damaged ones. */
#include "support.h"

#include <png.h>
#include <zlib.h>

#include "image/decoder.h"
#include "image/png_inflate.h"

enum { WIDTH = 67, HEIGHT = 45, CHUNK_BYTES = 500 };

static const int color_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                  PNG_COLOR_TYPE_RGB_ALPHA};

static void add_chunk(cp_buffer *file, const char *type, const uint8_t *data, size_t length)
{
    uint8_t number[4];
    png_save_uint_32(number, (png_uint_32)length);
    cp_buffer_add(file, number, 4);
    size_t start = file->length;
    cp_buffer_text(file, type);
    cp_buffer_add(file, data, length);
    png_save_uint_32(number, (png_uint_32)crc32(0, (const uint8_t *)file->data + start, (uInt)length + 4));
    cp_buffer_add(file, number, 4);
}

typedef enum {
    SOUND,
    UNKNOWN_FILTER,
    A_ROW_TOO_FEW,
    A_ROW_TOO_MANY,
    SMALL_WINDOW,
    WRONG_ADLER,
    STREAM_BIT,
    CHUNK_AMONG_PIXELS,
    FILE_BIT,
    CUT_SHORT,
    FAULT_COUNT
} fault;

/* Rows repeat, so that the stream has matches which reach far back. Any bytes are valid under any filter. */
static size_t make_stream(uint8_t *stream, size_t capacity, size_t row_bytes, fault kind, cp_random *random)
{
    static uint8_t rows[(HEIGHT + 1) * (8 * WIDTH + 1)];
    size_t stride = row_bytes + 1;
    size_t count = kind == A_ROW_TOO_MANY ? HEIGHT + 1 : kind == A_ROW_TOO_FEW ? HEIGHT - 1 : HEIGHT;
    for (size_t i = 0; i < count * stride; i++)
        rows[i] = i >= 20 * stride ? rows[i - 20 * stride] : (uint8_t)cp_random_int(random, 0, 40);
    for (size_t y = 0; y < count; y++)
        rows[y * stride] = (uint8_t)cp_random_int(random, 0, 4);
    if (kind == UNKNOWN_FILTER)
        rows[(size_t)cp_random_int(random, 0, HEIGHT - 1) * stride] = 5;
    uLongf length = capacity;
    assert_int_equal(compress(stream, &length, rows, count * stride), Z_OK);
    if (kind == SMALL_WINDOW)
        memcpy(stream, (uint8_t[]){0x08, 0x1d}, 2);
    if (kind == WRONG_ADLER)
        stream[length - 1] ^= 1;
    if (kind == STREAM_BIT)
        stream[cp_random_int(random, 0, (int)length - 1)] ^= (uint8_t)(1 << cp_random_int(random, 0, 7));
    return length;
}

static cp_buffer make_png(int channels, int channel_bytes, fault kind, cp_random *random)
{
    static uint8_t stream[2 * HEIGHT * 8 * WIDTH];
    size_t length =
        make_stream(stream, sizeof stream, (size_t)WIDTH * (size_t)(channels * channel_bytes), kind, random);
    const uint8_t header[13] = {[3] = WIDTH,
                                [7] = HEIGHT,
                                [8] = (uint8_t)(8 * channel_bytes),
                                [9] = (uint8_t)color_types[channels - 1]};
    cp_buffer file = {0};
    cp_buffer_text(&file, "\x89PNG\r\n\x1a\n");
    add_chunk(&file, "IHDR", header, sizeof header);
    if (channels % 2) /* a transparent colour, which both must ignore */
        add_chunk(&file, "tRNS", (const uint8_t[6]){0}, 2 * (size_t)channels);
    size_t pixels_start = file.length;
    for (size_t at = 0; at < length; at += CHUNK_BYTES) {
        if (kind == CHUNK_AMONG_PIXELS && at == CHUNK_BYTES)
            add_chunk(&file, "tEXt", (const uint8_t *)"a\0b", 3);
        add_chunk(&file, "IDAT", stream + at, CP_MIN(length - at, CHUNK_BYTES));
    }
    size_t place = (size_t)cp_random_int(random, (int)pixels_start, (int)file.length - 1);
    if (kind == FILE_BIT)
        ((uint8_t *)file.data)[place] ^= 4;
    if (kind == CUT_SHORT)
        cp_buffer_cut(&file, place);
    add_chunk(&file, "IEND", header, 0);
    return file;
}

/* Returns whether they could decode it. */
static bool decode_both_ways(cp_decode_request request)
{
    cp_image_info without_room = *request.info;
    without_room.codec_bytes = cp_libpng_bytes(WIDTH);
    assert_true(without_room.codec_bytes < request.info->codec_bytes);
    cp_picture pictures[2] = {0};
    cp_error errors[2] = {0};
    cp_status status = cp_decode_new(&request, &pictures[0], &errors[0]);
    request.info = &without_room;
    assert_int_equal(cp_decode_new(&request, &pictures[1], &errors[1]), status);
    assert_string_equal(errors[0].message, errors[1].message);
    if (status == CP_OK)
        assert_memory_equal(pictures[0].pixels, pictures[1].pixels,
                            pictures[0].stride * (size_t)pictures[0].height);
    free(pictures[0].pixels);
    free(pictures[1].pixels);
    return status == CP_OK;
}

static void pixels_and_failures_are_those_of_libpng(void **state)
{
    skip_unless(cp_png_inflate_bytes(WIDTH, HEIGHT, 1, 1), "the build lacks libdeflate");
    cp_path path = cp_path_join(*state, "a.png");
    cp_random random = {7};
    int failures[FAULT_COUNT] = {0};
    for (int trial = 0; trial < 6 * 8 * FAULT_COUNT; trial++) {
        int channels = 1 + trial % 4, channel_bytes = 1 + trial / 4 % 2;
        fault kind = (fault)(trial / 8 % FAULT_COUNT);
        cp_buffer content = make_png(channels, channel_bytes, kind, &random);
        FILE *file = fopen(path.text, "wbe");
        assert_int_equal(fwrite(content.data, 1, content.length, file), content.length);
        fclose(file);
        cp_buffer_free(&content);
        cp_image_info info;
        assert_ok(cp_image_probe(path.text, &info, &error));
        int x = cp_random_int(&random, 0, WIDTH - 1), y = cp_random_int(&random, 0, HEIGHT - 1);
        cp_rect part = {x, y, cp_random_int(&random, x + 1, WIDTH), cp_random_int(&random, y + 1, HEIGHT)};
        for (int form = 0; form < (channels == 1 ? 6 : 4); form++)
            failures[kind] += !decode_both_ways((cp_decode_request){.path = path.text,
                                                                    .info = &info,
                                                                    .reduction = 1,
                                                                    .window = form % 2 ? part : (cp_rect){0},
                                                                    .native = form / 2 == 1,
                                                                    .indices = form / 2 == 2});
    }
    for (fault kind = SOUND; kind < FAULT_COUNT; kind++)
        if (kind != WRONG_ADLER) /* that depends on the version of libpng */
            assert_int_equal(failures[kind] == 0, kind == SOUND || kind == A_ROW_TOO_MANY);
}

static void a_large_image_is_not_held_whole(void **state)
{
    (void)state;
    assert_int_equal(cp_png_inflate_bytes(2048, 2048, 4, 1000), 0);
    assert_int_equal(cp_png_inflate_bytes(INT32_MAX, INT32_MAX, 8, INT64_MAX), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pixels_and_failures_are_those_of_libpng),
        cmocka_unit_test(a_large_image_is_not_held_whole),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
