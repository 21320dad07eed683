/* The cache holds whole images and the uncached path decodes windows, so the two must agree exactly. */
#include "support.h"

#include <jpeglib.h>
#include <unistd.h>

#include "image/decoder.h"
#include "image/encode.h"

enum { WIDTH = 203, HEIGHT = 141 };

typedef struct {
    int across, down; /* luminance samples to one of colour */
    bool progressive;
    unsigned restart_interval;
    uint8_t orientation;
} jpeg_kind;

static cp_picture noise(int channels, int channel_bytes)
{
    cp_picture picture;
    cp_random random = {5};
    assert_ok(cp_picture_alloc(&picture, WIDTH, HEIGHT, channels, channel_bytes, &error));
    for (size_t i = 0; i < picture.stride * HEIGHT; i++)
        picture.pixels[i] = (uint8_t)cp_random_bits(&random);
    return picture;
}

static void write_jpeg(const char *path, jpeg_kind kind)
{
    const uint8_t exif[] = {'E', 'x', 'i', 'f', 0,    0, 'M', 'M', 0, 42, 0, 0, 0,
                            8,   0,   1,   1,   0x12, 0, 3,   0,   0, 0,  1, 0, kind.orientation,
                            0,   0};
    cp_picture picture = noise(3, 1);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    FILE *file = fopen(path, "wbe");
    assert_non_null(file);
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = WIDTH;
    jpeg.image_height = HEIGHT;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg.comp_info[0].h_samp_factor = kind.across;
    jpeg.comp_info[0].v_samp_factor = kind.down;
    jpeg.restart_interval = kind.restart_interval;
    if (kind.progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    for (int y = 0; y < HEIGHT; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){cp_picture_at(&picture, 0, y)}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
    free(picture.pixels);
}

static void compare_windows(const char *path, int reduction, cp_random *random)
{
    cp_image_info info;
    cp_picture whole;
    assert_ok(cp_image_probe(path, &info, &error));
    cp_decode_request request = {path, &info, .reduction = reduction};
    assert_ok(cp_decode_new(&request, &whole, &error));
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(&info));
    for (int trial = 0; trial < 25; trial++) {
        int x = cp_random_int(random, 0, whole.width - 1), y = cp_random_int(random, 0, whole.height - 1);
        request.window = (cp_rect){x, y, cp_random_int(random, x + 1, whole.width),
                                   cp_random_int(random, y + 1, whole.height)};
        atomic_bool verified = trial % 2;
        request.verified = &verified;
        cp_decoder_begin(decoder, &request);
        for (; y < request.window.y2; y += cp_random_int(random, 1, 3)) {
            const uint8_t *row = cp_decoder_row(decoder, y);
            assert_non_null(row);
            assert_memory_equal(row, cp_picture_at(&whole, x, y), 3 * (size_t)cp_rect_width(request.window));
        }
        assert_ok(cp_decoder_end(decoder, &error));
        assert_true(verified);
    }
    cp_decoder_free(decoder);
    free(whole.pixels);
}

static void jpeg_windows_equal_the_whole(void **state)
{
    const int samplings[][2] = {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}, {2, 4}};
    cp_path path = cp_path_join(*state, "a.jpg");
    cp_random random = {1};
    for (size_t i = 0; i < 4 * CP_COUNT(samplings); i++) {
        uint8_t orientation = (uint8_t)(i % 4 == 3 ? 2 + i / 4 : 1);
        write_jpeg(path.text, (jpeg_kind){samplings[i / 4][0], samplings[i / 4][1], i % 4 == 1,
                                          i % 4 == 2 ? 3 : 0, orientation});
        for (int reduction = 1; reduction <= 4; reduction *= 2)
            compare_windows(path.text, reduction, &random);
    }
}

static void png_keeps_its_channels_and_depth(void **state)
{
    cp_path path = cp_path_join(*state, "a.png");
    cp_random random = {2};
    for (int kind = 0; kind < 8; kind++) {
        cp_picture written = noise(kind / 2 + 1, kind % 2 + 1), read;
        cp_image_info info;
        assert_ok(cp_write_png(path.text, &written, &error));
        assert_ok(cp_image_probe(path.text, &info, &error));
        assert_ok(cp_decode_new(&(cp_decode_request){path.text, &info, 1, .native = true}, &read, &error));
        assert_int_equal(read.stride, written.stride);
        assert_memory_equal(read.pixels, written.pixels, written.stride * HEIGHT);
        compare_windows(path.text, 1, &random);
        free(written.pixels);
        free(read.pixels);
    }
}

static void a_cut_file_is_refused_by_its_header_and_when_decoded(void **state)
{
    cp_path path = cp_path_join(*state, "cut.jpg");
    cp_image_info info, again;
    cp_picture picture;
    write_jpeg(path.text, (jpeg_kind){2, 2, .orientation = 1});
    assert_ok(cp_image_probe(path.text, &info, &error));
    assert_int_equal(truncate(path.text, 5000), 0);
    assert_fails(cp_image_probe(path.text, &again, &error), CP_ERROR_DATA, "cut.jpg: the JPEG ends part-way");
    assert_fails(cp_decode_new(&(cp_decode_request){path.text, &info, .reduction = 1}, &picture, &error),
                 CP_ERROR_DATA, "cut.jpg");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jpeg_windows_equal_the_whole),
        cmocka_unit_test(png_keeps_its_channels_and_depth),
        cmocka_unit_test(a_cut_file_is_refused_by_its_header_and_when_decoded),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
