#include "objects.h"

#include "image/encode.h"

/* Object i is an L, so that a wrong mirror shows. Larger numbers are larger, and the first few are rare. */
cp_rect object_box(int i)
{
    return cp_rect_shift((cp_rect){0, 0, 20 + i / 2, 20 + (i + 1) / 2}, i % COLUMNS * CELL,
                         i / COLUMNS * CELL);
}

bool object_covers(int i, int x, int y)
{
    cp_rect box = object_box(i);
    return cp_rect_contains(box, (cp_rect){x, y, x + 1, y + 1}) && (x < box.x1 + 12 || y >= box.y2 - 12);
}

int red_of(int i)
{
    return 130 + 5 * i;
}

static void put_segmentation(cp_buffer *text, int i)
{
    cp_rect b = object_box(i);
    if (i % 2) {
        cp_buffer_printf(text, "[[%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d,%d]]", b.x1, b.y1, b.x1 + 12, b.y1,
                         b.x1 + 12, b.y2 - 12, b.x2, b.y2 - 12, b.x2, b.y2, b.x1, b.y2);
        return;
    }
    cp_buffer_printf(text, "{\"size\":[%d,%d],\"counts\":[", HEIGHT, WIDTH);
    int run = 0;
    for (int at = 0, inside = 0; at < WIDTH * HEIGHT; at++, run++) {
        if (object_covers(i, at / HEIGHT, at % HEIGHT) != inside) {
            cp_buffer_printf(text, "%d,", run);
            inside = !inside;
            run = 0;
        }
    }
    cp_buffer_printf(text, "%d]}", run);
}

cp_path make_set(void **state)
{
    cp_picture picture;
    cp_buffer text = {0};
    assert_ok(cp_picture_alloc(&picture, WIDTH, HEIGHT, 3, 1, &error));
    cp_buffer_text(&text, "{\"images\":[{\"id\":1,\"file_name\":\"a.png\"}],\"categories\":[{\"id\":10},{"
                          "\"id\":9}],\"annotations\":[");
    for (int i = 0; i < OBJECTS; i++) {
        cp_rect box = object_box(i);
        for (int y = box.y1; y < box.y2; y++)
            for (int x = box.x1; x < box.x2; x++)
                if (object_covers(i, x, y))
                    memcpy(cp_picture_at(&picture, x, y), (uint8_t[]){(uint8_t)red_of(i), 255}, 2);
        cp_buffer_printf(&text, "%s{\"id\":\"object %d\",\"image_id\":1,\"category_id\":%d,\"segmentation\":",
                         i ? "," : "", i, i < RARE ? 10 : 9);
        put_segmentation(&text, i);
        cp_buffer_printf(&text, ",\"keypoints\":[%d,%d,2]}", box.x1 + 6, box.y2 - 6);
    }
    cp_buffer_text(&text, "]}");
    assert_ok(cp_write_png(cp_path_join(*state, "a.png").text, &picture, &error));
    cp_path path = write_text(*state, "set.json", text.data);
    cp_buffer_free(&text);
    free(picture.pixels);
    return path;
}
