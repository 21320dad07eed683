#include "coco/overlay.h"

static cp_rect scaled(cp_box box, double scale)
{
    return cp_box_cover(cp_map_box((cp_map){{scale, 0}, {scale, 0}}, box));
}

static bool covers(const cp_bitmap *mask, double scale, int x, int y)
{
    int column = cp_floor((x + 0.5) / scale), row = cp_floor((y + 0.5) / scale);
    return cp_rect_contains(mask->rect, (cp_rect){column, row, column + 1, row + 1}) &&
           cp_bitmap_get(mask, column, row);
}

void cp_overlay_mask(const cp_picture *picture, const cp_bitmap *mask, double scale, const uint8_t rgb[3])
{
    cp_rect rect = scaled(cp_box_of_rect(mask->rect), scale);
    for (int y = rect.y1; y < rect.y2; y++) {
        for (int x = rect.x1; x < rect.x2; x++) {
            if (!covers(mask, scale, x, y))
                continue;
            bool inner = covers(mask, scale, x - 1, y) && covers(mask, scale, x + 1, y) &&
                         covers(mask, scale, x, y - 1) && covers(mask, scale, x, y + 1);
            cp_picture_blend(picture, x, y, rgb, inner ? 64 : 256);
        }
    }
}

void cp_overlay_hatch(const cp_picture *picture, const cp_bitmap *mask, double scale)
{
    static const uint8_t white[3] = {255, 255, 255}, black[3] = {0, 0, 0};
    cp_rect rect = scaled(cp_box_of_rect(mask->rect), scale);
    for (int y = rect.y1; y < rect.y2; y++)
        for (int x = rect.x1; x < rect.x2; x++)
            if (covers(mask, scale, x, y))
                cp_picture_blend(picture, x, y, (x + y) % 6 < 2 ? white : black, 140);
}

void cp_overlay_box(const cp_picture *picture, cp_box box, double scale, const uint8_t rgb[3], int opacity)
{
    cp_picture_outline(picture, scaled(box, scale), rgb, opacity);
}
