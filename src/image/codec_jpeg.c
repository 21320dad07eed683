#include "image/codec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/memory.h"
#include "image/decoder.h"

struct cp_jpeg_codec {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    cp_codec_job *job;
    bool file_ended; /* and an end marker was made up */
    size_t margin;   /* decoded pixels to the left of the window */
};

uint32_t cp_decoder_version(void)
{
    return LIBJPEG_TURBO_VERSION_NUMBER;
}

static cp_codec_job *job_of(void *jpeg)
{
    return ((cp_jpeg_codec *)jpeg)->job;
}

static void on_error(j_common_ptr jpeg)
{
    if (((cp_jpeg_codec *)jpeg)->file_ended)
        cp_codec_fail_cut_short(job_of(jpeg));
    char text[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, text);
    cp_codec_fail(job_of(jpeg), text);
}

/* libjpeg only warns about lost pixel data, and makes up grey. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static void source_nothing(j_decompress_ptr jpeg)
{
    (void)jpeg;
}

/* libjpeg reads ahead, so a file without an end marker is given one. If blocks are then missing, the Huffman
 * decoder warns; the arithmetic decoder would make them up in silence. */
static boolean source_fill(j_decompress_ptr jpeg)
{
    static const JOCTET end_marker[] = {0xff, JPEG_EOI};
    cp_jpeg_codec *codec = (cp_jpeg_codec *)jpeg;
    jpeg->src->bytes_in_buffer = cp_codec_read(codec->job);
    jpeg->src->next_input_byte = codec->job->input;
    if (jpeg->src->bytes_in_buffer)
        return TRUE;
    if (codec->file_ended || jpeg->arith_code)
        cp_codec_fail_cut_short(codec->job);
    codec->file_ended = true;
    jpeg->src->bytes_in_buffer = sizeof end_marker;
    jpeg->src->next_input_byte = end_marker;
    return TRUE;
}

/* Whether the scans that have begun hold every bit of every coefficient. */
static bool has_all_scans(j_decompress_ptr jpeg)
{
    for (int c = 0; c < jpeg->num_components; c++) {
        if (!jpeg->comp_info[c].quant_table) /* it is set by the component's first scan */
            return false;
        for (int k = 0; jpeg->progressive_mode && k < DCTSIZE2; k++)
            if (jpeg->coef_bits[c][k] != 0)
                return false;
    }
    return true;
}

/* While it gathers a file's scans, libjpeg would search a camera's trailer for more, and trip over it. */
static void stop_after_last_scan(j_common_ptr common)
{
    j_decompress_ptr jpeg = (j_decompress_ptr)common;
    if (jpeg->input_iMCU_row == jpeg->total_iMCU_rows && has_all_scans(jpeg))
        jpeg->unread_marker = JPEG_EOI;
}

static void source_skip(j_decompress_ptr jpeg, long count)
{
    size_t left = (size_t)CP_MAX(count, 0);
    while (left > jpeg->src->bytes_in_buffer) {
        left -= jpeg->src->bytes_in_buffer;
        source_fill(jpeg);
    }
    jpeg->src->next_input_byte += left;
    jpeg->src->bytes_in_buffer -= left;
}

/* These replace libjpeg's allocator, which would call malloc for every image. */

static void *arena_bytes(j_common_ptr jpeg, int pool, size_t bytes)
{
    (void)pool;
    return cp_codec_alloc(job_of(jpeg), bytes);
}

static JSAMPARRAY arena_samples(j_common_ptr jpeg, int pool, JDIMENSION width, JDIMENSION height)
{
    JSAMPARRAY rows = arena_bytes(jpeg, pool, height * sizeof(JSAMPROW));
    for (JDIMENSION y = 0; y < height; y++)
        rows[y] = arena_bytes(jpeg, pool, (size_t)width + 64); /* its SIMD code writes past the end */
    return rows;
}

static jvirt_barray_ptr arena_blocks(j_common_ptr jpeg, int pool, boolean zeroed, JDIMENSION width,
                                     JDIMENSION height, JDIMENSION at_once)
{
    (void)zeroed, (void)at_once;
    JBLOCKARRAY rows = arena_bytes(jpeg, pool, height * sizeof(JBLOCKROW));
    for (JDIMENSION y = 0; y < height; y++)
        rows[y] = memset(arena_bytes(jpeg, pool, width * sizeof(JBLOCK)), 0, width * sizeof(JBLOCK));
    return (jvirt_barray_ptr)rows;
}

static JBLOCKARRAY access_blocks(j_common_ptr jpeg, jvirt_barray_ptr rows, JDIMENSION first, JDIMENSION count,
                                 boolean writable)
{
    (void)jpeg, (void)count, (void)writable;
    return (JBLOCKARRAY)rows + first;
}

static bool create_decompressor(cp_jpeg_codec *codec)
{
    cp_codec_job job;
    codec->job = &job;
    if (setjmp(job.escape)) {
        codec->job = NULL;
        return false;
    }
    jpeg_create_decompress(&codec->jpeg);
    codec->job = NULL;
    return true;
}

cp_jpeg_codec *cp_jpeg_create(void)
{
    cp_jpeg_codec *codec = cp_alloc(1, sizeof *codec);
    if (!codec)
        return NULL;
    codec->jpeg.err = jpeg_std_error(&codec->errors);
    codec->errors.error_exit = on_error;
    codec->errors.emit_message = on_message;
    if (!create_decompressor(codec)) {
        cp_jpeg_free(codec);
        return NULL;
    }
    struct jpeg_memory_mgr *memory = codec->jpeg.mem;
    memory->alloc_small = memory->alloc_large = arena_bytes;
    memory->alloc_sarray = arena_samples;
    memory->request_virt_barray = arena_blocks;
    memory->access_virt_barray = access_blocks;
    codec->jpeg.src = &codec->source;
    return codec;
}

void cp_jpeg_free(cp_jpeg_codec *codec)
{
    if (codec)
        jpeg_destroy_decompress(&codec->jpeg);
    free(codec);
}

void cp_jpeg_start(cp_codec_job *job)
{
    cp_jpeg_codec *codec = job->jpeg;
    struct jpeg_decompress_struct *jpeg = &codec->jpeg;
    codec->job = job;
    codec->file_ended = false;
    jpeg_abort_decompress(jpeg);
    /* The last image's tables lay in the arena. */
    memset(jpeg->quant_tbl_ptrs, 0, sizeof jpeg->quant_tbl_ptrs);
    memset(jpeg->dc_huff_tbl_ptrs, 0, sizeof jpeg->dc_huff_tbl_ptrs);
    memset(jpeg->ac_huff_tbl_ptrs, 0, sizeof jpeg->ac_huff_tbl_ptrs);
    codec->source = (struct jpeg_source_mgr){.init_source = source_nothing,
                                             .fill_input_buffer = source_fill,
                                             .skip_input_data = source_skip,
                                             .resync_to_restart = jpeg_resync_to_restart,
                                             .term_source = source_nothing};
    jpeg_read_header(jpeg, TRUE);
    cp_codec_check_size(job, jpeg->image_width, jpeg->image_height);
    jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_RGB;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)job->reduction;
    codec->progress = (struct jpeg_progress_mgr){.progress_monitor = stop_after_last_scan};
    jpeg->progress = &codec->progress;
    jpeg_start_decompress(jpeg);
    jpeg->progress = NULL;
    if (codec->file_ended && !has_all_scans(jpeg))
        cp_codec_fail_cut_short(job);

    /* Pixels at the edge of a crop differ from a whole decode, so the crop is wider than the window. Before
     * libjpeg-turbo 3.0, cropping misreads the rare samplings above two. */
    enum { MARGIN = 8 };
    JDIMENSION left = 0;
    if (jpeg->max_h_samp_factor <= 2 && jpeg->max_v_samp_factor <= 2) {
        left = (JDIMENSION)CP_MAX(job->window.x1 - MARGIN, 0);
        JDIMENSION width = CP_MIN((JDIMENSION)job->window.x2 + MARGIN, jpeg->output_width) - left;
        jpeg_crop_scanline(jpeg, &left, &width);
        if (job->window.y1 > MARGIN && !jpeg->arith_code)
            jpeg_skip_scanlines(jpeg, (JDIMENSION)job->window.y1);
    }
    codec->margin = (size_t)job->window.x1 - left;
}

/* The values are taken as inverted, as Photoshop writes them and Pillow and OpenCV read them. */
static void cmyk_to_rgb(uint8_t *pixels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int black = pixels[4 * i + 3];
        for (size_t c = 0; c < 3; c++)
            pixels[3 * i + c] = (uint8_t)((pixels[4 * i + c] * black + 127) / 255);
    }
}

const uint8_t *cp_jpeg_row(cp_codec_job *job, int y, uint8_t *buffer)
{
    cp_jpeg_codec *codec = job->jpeg;
    struct jpeg_decompress_struct *jpeg = &codec->jpeg;
    while (jpeg->output_scanline <= (JDIMENSION)y)
        if (!jpeg_read_scanlines(jpeg, &buffer, 1))
            cp_codec_fail(job, "it has fewer rows than its header says");
    if (jpeg->out_color_space == JCS_CMYK)
        cmyk_to_rgb(buffer, jpeg->output_width);
    return buffer + 3 * codec->margin;
}
