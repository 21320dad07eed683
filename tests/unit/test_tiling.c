#include "support.h"

#include "offline/tiling.h"

enum { MOST_ITEMS = 600 };

static bool always_shows(void *context, size_t item, cp_rect tile)
{
    (void)context, (void)item, (void)tile;
    return true;
}

static size_t items_in(const cp_tiling *tiling, cp_rect tile)
{
    size_t count = 0;
    for (size_t i = 0; i < tiling->item_count; i++)
        count += cp_rect_overlaps(tile, tiling->items[i].pixels);
    return count;
}

static bool within_limits(const cp_tiling *tiling, cp_rect tile)
{
    return items_in(tiling, tile) <= tiling->max_items && cp_rect_width(tile) <= tiling->max_width &&
           cp_rect_height(tile) <= tiling->max_height;
}

/* Mostly small objects, with clusters, exact duplicates and a few that span much of the canvas. */
static void scatter(cp_random *random, cp_tiling *tiling)
{
    for (size_t i = 0; i < tiling->item_count; i++) {
        int kind = cp_random_int(random, 0, 99), most = kind < 2 ? 400 : 25, spread = kind < 40 ? 4 : 1;
        int x = cp_random_int(random, 0, (tiling->canvas.x2 - 1) / spread),
            y = cp_random_int(random, 0, (tiling->canvas.y2 - 1) / spread);
        cp_rect rect = cp_rect_intersect(tiling->canvas, (cp_rect){x, y, x + cp_random_int(random, 1, most),
                                                                   y + cp_random_int(random, 1, most)});
        if (kind > 95 && i)
            rect = tiling->items[i - 1].pixels;
        tiling->items[i] = (cp_tile_item){rect, rect, .crowd = kind == 1};
    }
}

static void tiles_keep_the_limits_and_hold_all_that_can_fit(void **state)
{
    (void)state;
    cp_random random = {1};
    for (int trial = 0; trial < 60; trial++) {
        cp_tile_item items[MOST_ITEMS];
        cp_tiling tiling = {.items = items,
                            .item_count = (size_t)cp_random_int(&random, 0, trial % 4 ? 120 : MOST_ITEMS),
                            .canvas = {0, 0, cp_random_int(&random, 1, 900), cp_random_int(&random, 1, 700)},
                            .max_items = (size_t)cp_random_int(&random, 1, trial % 2 ? 60 : 6),
                            .max_width = trial % 3 ? 1000 : cp_random_int(&random, 20, 300),
                            .max_height = trial % 3 ? 1000 : cp_random_int(&random, 20, 300),
                            .shows = always_shows};
        scatter(&random, &tiling);
        assert_ok(cp_tiling_run(&tiling, &error));
        int64_t pixels = tiling.uncovered_pixels;
        for (size_t t = 0; t < tiling.tile_count; t++) {
            assert_true(cp_rect_contains(tiling.canvas, tiling.tiles[t]) &&
                        within_limits(&tiling, tiling.tiles[t]));
            pixels += cp_rect_area(tiling.tiles[t]);
        }
        assert_true(pixels >= cp_rect_area(tiling.canvas));
        for (size_t i = 0; i < tiling.item_count; i++) {
            bool whole = false;
            for (size_t t = 0; t < tiling.tile_count; t++)
                whole |= cp_rect_contains(tiling.tiles[t], items[i].whole);
            if (!items[i].crowd) {
                assert_int_equal(whole, within_limits(&tiling, items[i].whole));
                assert_int_equal(whole, items[i].fit == CP_FITS);
            }
        }
        free(tiling.tiles);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(tiles_keep_the_limits_and_hold_all_that_can_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
