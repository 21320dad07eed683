/* WebP, through libwebp. It is decoded whole, and alpha is dropped. */
#include "image/codec.h"

#ifdef CP_HAVE_WEBP

#include <unistd.h>
#include <webp/decode.h>

#include "base/files.h"

cp_status cp_webp_probe(cp_image_file *file, cp_image_info *info)
{
    enum { RIFF_HEADER_BYTES = 8 };
    uint8_t start[64] = {0};
    size_t length = CP_MIN(sizeof start, (size_t)file->size);
    WebPBitstreamFeatures features;
    if (!cp_image_file_read(file, 0, start, length) ||
        WebPGetFeatures(start, length, &features) != VP8_STATUS_OK)
        return cp_refuse_image(file, "the WebP's header is damaged; save it again, or convert it");
    if (features.has_animation)
        return cp_refuse_image_format(file, "animated WebP");
    if (file->size < RIFF_HEADER_BYTES + (off_t)cp_read_uint(start + 4, 4, false))
        return cp_refuse_image(file, "the WebP ends part-way");
    info->width = features.width;
    info->height = features.height;
    /* A lossless image, or a lossy one's alpha, is first decoded whole as ARGB. */
    size_t pixels = (size_t)features.width * (size_t)features.height;
    info->heap_bytes = 2 * CP_MIB + 5 * pixels;
    info->codec_bytes = info->heap_bytes + (size_t)file->size + 3 * pixels + CP_KIB;
    return CP_OK;
}

void cp_webp_start(cp_codec_job *job)
{
    size_t length = (size_t)lseek(job->descriptor, 0, SEEK_END);
    uint8_t *content = cp_codec_alloc(job, length);
    int width, height;
    if (cp_read_bytes(job->descriptor, content, length, 0) != (ssize_t)length ||
        !WebPGetInfo(content, length, &width, &height))
        cp_codec_fail_cut_short(job);
    cp_codec_check_size(job, (uint32_t)width, (uint32_t)height);
    size_t bytes = 3 * (size_t)width * (size_t)height;
    job->state = cp_codec_alloc(job, bytes);
    if (!WebPDecodeRGBInto(content, length, job->state, bytes, 3 * width))
        cp_codec_fail(job, "the WebP is damaged");
}

#endif
