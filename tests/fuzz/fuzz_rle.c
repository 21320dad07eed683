/* A height, and then an RLE's text. Runs that can be read survive being written, read as a record, and drawn.
 */
#include "support.h"

#include "base/memory.h"
#include "coco/raster.h"
#include "coco/record.h"

enum { MOST_PIXELS_DRAWN = 1 << 14 };

static void check_drawing(const cp_record *record, const cp_rle *rle, cp_rect canvas)
{
    uint64_t *words = cp_alloc(cp_raster_words(canvas.x2, canvas.y2), sizeof *words);
    REQUIRE(words);
    cp_bitmap mask = cp_rasterize(cp_record_shape(record), CP_IDENTITY_MAP, canvas, words);
    int pixel = 0;
    for (size_t i = 0; i < rle->count; i++)
        for (uint32_t left = rle->lengths[i]; left; left--, pixel++)
            REQUIRE(cp_bitmap_get(&mask, pixel / canvas.y2, pixel % canvas.y2) == i % 2);
    free(words);
}

/* A last run fills the last column. */
static void check_round_trip(cp_rle *rle, int height)
{
    int64_t pixels = 0;
    for (size_t i = 0; i < rle->count; i++)
        pixels += rle->lengths[i];
    if (pixels / height >= UINT16_MAX / 2)
        return;
    int width = (int)(pixels / height) + 1;
    cp_rle_add(rle, (uint32_t)(width * height - pixels));
    cp_buffer text = {0};
    cp_buffer_text(&text, "{");
    cp_put_rle(&text, rle, width, height);
    cp_buffer_text(&text, "}");
    cp_record record = {0};
    cp_json json = {.at = text.data};
    cp_record_read(&json, &record);
    REQUIRE(!json.fault_at && record.shape_kind == CP_SHAPE_RUNS && record.runs.count == rle->count);
    REQUIRE(memcmp(record.runs.lengths, rle->lengths, rle->count * sizeof *rle->lengths) == 0);
    if (width * height <= MOST_PIXELS_DRAWN)
        check_drawing(&record, rle, (cp_rect){0, 0, width, height});
    cp_record_free(&record);
    cp_buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cp_rle rle = {0};
    if (size && cp_rle_from_text(&rle, (const char *)data + 1, size - 1))
        check_round_trip(&rle, data[0] + 1);
    free(rle.lengths);
    return 0;
}
