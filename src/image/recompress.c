#include "image/recompress.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* libjpeg keeps its tables from one picture to the next, and a few dozen rows while it works on one. */
enum { PERMANENT_BYTES = 32 << 10, FIXED_BYTES = 192 << 10, BYTES_PER_COLUMN = 192, ALIGNMENT = 64 };

typedef struct {
    uint8_t *bytes;
    size_t capacity, used;
} arena;

struct cp_recompressor {
    struct jpeg_compress_struct encoder;
    struct jpeg_decompress_struct decoder;
    struct jpeg_error_mgr errors;
    struct jpeg_destination_mgr destination;
    arena pools[JPOOL_NUMPOOLS];
    jmp_buf escape;
};

cp_recompressor *cp_recompressor_carve(cp_carver *carver, size_t widest)
{
    cp_recompressor *codec;
    arena permanent = {.capacity = PERMANENT_BYTES};
    arena working = {.capacity = cp_size_add(FIXED_BYTES, cp_size_mul(widest, BYTES_PER_COLUMN))};
    CP_CARVE(carver, codec, 1);
    CP_CARVE(carver, permanent.bytes, permanent.capacity);
    CP_CARVE(carver, working.bytes, working.capacity);
    if (codec)
        *codec = (cp_recompressor){.pools = {[JPOOL_PERMANENT] = permanent, [JPOOL_IMAGE] = working}};
    return codec;
}

_Noreturn static void on_error(j_common_ptr jpeg)
{
    longjmp(((cp_recompressor *)jpeg->client_data)->escape, 1);
}

static void on_message(j_common_ptr jpeg, int level)
{
    (void)jpeg, (void)level;
}

static void *take_bytes(j_common_ptr jpeg, int pool, size_t bytes)
{
    arena *from = &((cp_recompressor *)jpeg->client_data)->pools[pool];
    bytes = cp_size_align(bytes, ALIGNMENT);
    if (bytes > from->capacity - from->used)
        ERREXIT1(jpeg, JERR_OUT_OF_MEMORY, pool);
    from->used += bytes;
    return from->bytes + from->used - bytes;
}

static JSAMPARRAY take_rows(j_common_ptr jpeg, int pool, JDIMENSION width, JDIMENSION height)
{
    JSAMPARRAY rows = take_bytes(jpeg, pool, height * sizeof(JSAMPROW));
    for (JDIMENSION y = 0; y < height; y++)
        rows[y] = take_bytes(jpeg, pool, (size_t)width + ALIGNMENT); /* its SIMD code writes past the end */
    return rows;
}

static void use_arenas(struct jpeg_memory_mgr *memory)
{
    memory->alloc_small = memory->alloc_large = take_bytes;
    memory->alloc_sarray = take_rows;
}

static void leave_destination(j_compress_ptr jpeg)
{
    (void)jpeg;
}

static boolean refuse_more_room(j_compress_ptr jpeg)
{
    ERREXIT(jpeg, JERR_BUFFER_SIZE);
    return FALSE;
}

bool cp_recompressor_open(cp_recompressor *codec)
{
    codec->encoder.err = codec->decoder.err = jpeg_std_error(&codec->errors);
    codec->encoder.client_data = codec->decoder.client_data = codec;
    codec->errors.error_exit = on_error;
    codec->errors.emit_message = on_message;
    if (setjmp(codec->escape))
        return false;
    jpeg_create_compress(&codec->encoder);
    jpeg_create_decompress(&codec->decoder);
    use_arenas(codec->encoder.mem);
    use_arenas(codec->decoder.mem);
    codec->destination = (struct jpeg_destination_mgr){.init_destination = leave_destination,
                                                       .empty_output_buffer = refuse_more_room,
                                                       .term_destination = leave_destination};
    codec->encoder.dest = &codec->destination;
    return true;
}

void cp_recompressor_close(cp_recompressor *codec)
{
    if (!codec)
        return;
    jpeg_destroy_compress(&codec->encoder);
    jpeg_destroy_decompress(&codec->decoder);
}

/* Returns the file's length. */
static size_t encode(cp_recompressor *codec, const cp_picture *picture, int quality, const cp_picture *file)
{
    j_compress_ptr jpeg = &codec->encoder;
    codec->pools[JPOOL_IMAGE].used = 0;
    codec->destination.next_output_byte = file->pixels;
    codec->destination.free_in_buffer = file->stride * (size_t)file->height;
    jpeg->image_width = (JDIMENSION)picture->width;
    jpeg->image_height = (JDIMENSION)picture->height;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    for (int y = 0; y < picture->height; y++)
        jpeg_write_scanlines(jpeg, (JSAMPROW[]){cp_picture_at(picture, 0, y)}, 1);
    jpeg_finish_compress(jpeg);
    return (size_t)(codec->destination.next_output_byte - file->pixels);
}

static void decode(cp_recompressor *codec, const uint8_t *file, size_t length, const cp_picture *picture)
{
    j_decompress_ptr jpeg = &codec->decoder;
    codec->pools[JPOOL_IMAGE].used = 0;
    jpeg_mem_src(jpeg, file, length);
    jpeg_read_header(jpeg, TRUE);
    jpeg_start_decompress(jpeg);
    for (int y = 0; y < picture->height; y++)
        jpeg_read_scanlines(jpeg, (JSAMPROW[]){cp_picture_at(picture, 0, y)}, 1);
    jpeg_finish_decompress(jpeg);
}

cp_status cp_recompress(cp_recompressor *codec, const cp_picture *picture, int quality,
                        const cp_picture *file, cp_error *error)
{
    if (setjmp(codec->escape)) {
        char text[JMSG_LENGTH_MAX];
        codec->errors.format_message((j_common_ptr)&codec->encoder, text);
        jpeg_abort_compress(&codec->encoder);
        jpeg_abort_decompress(&codec->decoder);
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "ImageCompression failed on a sample of %dx%d (%s); lower its quality, or remove it",
                       picture->width, picture->height, text);
    }
    decode(codec, file->pixels, encode(codec, picture, quality, file), picture);
    return CP_OK;
}
