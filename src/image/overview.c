#include "image/overview.h"

#include <string.h>

#include "image/decoder.h"

static void keep_every(int step, const uint8_t *row, const cp_picture *picture, int y)
{
    uint8_t *to = cp_picture_at(picture, 0, y);
    for (size_t x = 0; x < (size_t)picture->width; x++)
        memcpy(to + 3 * x, row + 3 * x * (size_t)step, 3);
}

cp_status cp_decode_overview(const char *path, const cp_image_info *info, int shrinking, cp_picture *picture,
                             cp_error *error)
{
    cp_decode_request request = {
        .path = path, .info = info, .reduction = cp_image_reduction(info, 1.0 / shrinking)};
    int step = shrinking / request.reduction;
    if (step == 1)
        return cp_decode_new(&request, picture, error);
    cp_rect size = cp_reduced_rect(info, shrinking);
    CP_TRY(cp_picture_alloc(picture, size.x2, size.y2, 3, 1, error));
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(info));
    if (!decoder)
        return cp_fail_memory(error, path);
    cp_rect whole = cp_reduced_rect(info, request.reduction);
    int columns = cp_divide_up(cp_decoder_best_width(info), step);
    cp_status status = CP_OK;
    for (int x = 0; x < size.x2 && status == CP_OK; x += columns) {
        cp_picture strip = cp_picture_view(picture, (cp_rect){x, 0, CP_MIN(x + columns, size.x2), size.y2});
        request.window = cp_rect_intersect((cp_rect){x * step, 0, (x + columns) * step, whole.y2}, whole);
        cp_decoder_begin(decoder, &request);
        const uint8_t *row;
        for (int y = 0; y < size.y2 && (row = cp_decoder_row(decoder, y * step)); y++)
            keep_every(step, row, &strip, y);
        status = cp_decoder_end(decoder, error);
    }
    cp_decoder_free(decoder);
    return status;
}
