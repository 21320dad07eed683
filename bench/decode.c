/* The rate at which libjpeg-turbo alone decodes whole files that are in memory. Usage: decode ROUNDS FILE...
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <jpeglib.h>

#include "base/files.h"

static void decode(j_decompress_ptr jpeg, const cp_buffer *file)
{
    jpeg_mem_src(jpeg, (const unsigned char *)file->data, file->length);
    jpeg_read_header(jpeg, TRUE);
    jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    enum { ROWS = 16 };
    JSAMPARRAY rows = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 3 * jpeg->output_width, ROWS);
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, rows, ROWS);
    jpeg_finish_decompress(jpeg);
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

int main(int count, char **words)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    long rounds = count > 2 ? strtol(words[1], NULL, 10) : 0;
    double seconds = 0;
    for (int i = 2; i < count * (rounds > 0); i++) {
        cp_buffer file = {0};
        cp_error error;
        if (cp_read_file(words[i], (size_t)1 << 30, &file, &error) != CP_OK) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        double start = cpu_seconds();
        for (long round = 0; round < rounds; round++)
            decode(&jpeg, &file);
        seconds += cpu_seconds() - start;
        cp_buffer_free(&file);
    }
    jpeg_destroy_decompress(&jpeg);
    printf("{\"samples_per_second\":%f}\n", (double)rounds * (count - 2) / seconds);
    return rounds <= 0;
}
