/* BMP, through stb_image. It is decoded whole, and alpha is dropped. */
#include "image/codec.h"

#ifdef CP_HAVE_STB

#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

/* stb_image asks for 128 bytes at a time, and makes up zeros past the end of a file. */
typedef struct {
    int descriptor;
    off_t position;
    bool ran_out;
    uint8_t *chunk;
    size_t capacity;
    off_t chunk_start, chunk_end;
} bmp_input;

static int read_input(void *user, char *to, int wanted)
{
    bmp_input *input = user;
    if (input->position < input->chunk_start || input->position + wanted > input->chunk_end) {
        ssize_t got = cp_read_bytes(input->descriptor, input->chunk, input->capacity, input->position);
        input->chunk_start = input->position;
        input->chunk_end = input->position + CP_MAX(got, 0);
    }
    int count = (int)CP_MIN(wanted, input->chunk_end - input->position);
    memcpy(to, input->chunk + (input->position - input->chunk_start), (size_t)count);
    input->position += count;
    input->ran_out |= count == 0;
    return count;
}

static void skip_input(void *user, int count)
{
    ((bmp_input *)user)->position += count;
}

static int input_ran_out(void *user)
{
    return ((bmp_input *)user)->ran_out;
}

static const stbi_io_callbacks callbacks = {.read = read_input, .skip = skip_input, .eof = input_ran_out};

static bool read_size(int descriptor, int *width, int *height)
{
    uint8_t chunk[512];
    bmp_input input = {.descriptor = descriptor, .chunk = chunk, .capacity = sizeof chunk};
    if (!stbi_info_from_callbacks(&callbacks, &input, width, height, NULL) || *height == INT32_MIN)
        return false;
    *height = abs(*height); /* it is negative if the rows run from the top */
    return *width > 0;
}

cp_status cp_bmp_probe(cp_image_file *file, cp_image_info *info)
{
    enum { OS2_HEADER_BYTES = 12, RLE8 = 1, RLE4 = 2 };
    uint8_t start[34] = {0};
    cp_image_file_read(file, 0, start, CP_MIN(sizeof start, (size_t)file->size));
    bool is_os2 = start[14] == OS2_HEADER_BYTES;
    uint32_t bits = cp_read_uint(start + (is_os2 ? 24 : 28), 2, false);
    uint32_t compression = is_os2 ? 0 : cp_read_uint(start + 30, 4, false);
    if (compression == RLE8 || compression == RLE4)
        return cp_refuse_image_format(file, "run-length BMP");
    if (bits == 16) /* stb_image widens five bits to other colours than Pillow and OpenCV do */
        return cp_refuse_image_format(file, "16-bit BMP");
    if (!read_size(file->descriptor, &info->width, &info->height))
        return cp_refuse_image(file, "the BMP's header is damaged or unusual; save it again, or convert it");
    size_t pixels = (size_t)info->width * (size_t)info->height;
    if (pixels > INT32_MAX / 4)
        return cp_refuse_image_format(file, "BMP of over 2^29 pixels");
    if ((size_t)file->size < pixels / 8 * bits)
        return cp_refuse_image(file, "the BMP ends part-way");
    file->may_be_cut = file->size < (off_t)cp_read_uint(start + 2, 4, false);
    info->heap_bytes = 3 * pixels + 8 * CP_KIB;
    info->codec_bytes = info->heap_bytes;
    return CP_OK;
}

void cp_bmp_start(cp_codec_job *job)
{
    int width, height, channels;
    if (!read_size(job->descriptor, &width, &height))
        cp_codec_fail(job, "the BMP's header is damaged");
    cp_codec_check_size(job, (uint32_t)width, (uint32_t)height);
    bmp_input input = {.descriptor = job->descriptor, .chunk = job->input, .capacity = CP_INPUT_BYTES};
    job->state = stbi_load_from_callbacks(&callbacks, &input, &width, &height, &channels, 3);
    if (input.ran_out)
        cp_codec_fail_cut_short(job);
    if (!job->state)
        cp_codec_fail(job, stbi_failure_reason());
    cp_codec_check_size(job, (uint32_t)width, (uint32_t)height);
}

void cp_bmp_finish(cp_codec_job *job)
{
    stbi_image_free(job->state);
}

#endif
