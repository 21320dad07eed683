/* Tiles and their joining, with a predictor that is never wrong: it reports whatever a tile shows of each
 * object. */
#include "../unit/support.h"

#include "base/hull.h"
#include "base/region.h"
#include "base/rotated_box.h"
#include "model/predict/tile_merge.h"
#include "model/runtime/engine.h"

enum { WIDTH = 450, HEIGHT = 330, WINDOW = 128, OVERLAP = 40, MOST_OBJECTS = 400 };

static const cp_rect image = {0, 0, WIDTH, HEIGHT};

typedef struct {
    uint16_t owners[WIDTH][HEIGHT]; /* objects count from 1 */
    cp_rect extents[MOST_OBJECTS + 1];
    int count;
} scene;

static void tiles_cover_an_axis_with_their_overlap(void **state)
{
    (void)state;
    cp_random random = {1};
    for (int trial = 0; trial < 3000; trial++) {
        int window = CD_SIZE_DIVISOR * cp_random_int(&random, 2, 50),
            overlap = cp_random_int(&random, 1, window / 3),
            length = cp_random_int(&random, 1, trial % 2 ? 65500 : 2 * window);
        cd_tile_grid grid = {cd_cut_axis(length, length + 7, window, overlap), {1, 1, 1}};
        int reached = 0;
        for (int tile = 0; tile < cd_tile_count(&grid); tile++) {
            cp_rect rect = cd_tile_rect(&grid, tile);
            assert_in_range(cp_rect_width(rect), 1, window);
            assert_true(tile ? reached - rect.x1 >= overlap : rect.x1 == 0);
            reached = rect.x2;
        }
        assert_int_equal(reached, length > window ? length : CP_MIN(length + 7, window));
    }
}

/* A turned ellipse, unless it would touch another object. */
static void try_object(scene *s, cp_random *random, double longest)
{
    double x0 = cp_random_between(random, 0, WIDTH), y0 = cp_random_between(random, 0, HEIGHT),
           along = cp_random_between(random, 5, longest), across = cp_random_between(random, 5, 12),
           angle = cp_random_between(random, 0, CP_PI);
    cp_rect reach = cp_rect_intersect(
        image, cp_box_cover((cp_box){x0 - along - 12, y0 - along - 12, x0 + along + 12, y0 + along + 12}));
    double c = cos(angle), n = sin(angle);
    for (int painting = 0; painting < 2; painting++) {
        s->count += painting;
        for (int x = reach.x1; x < reach.x2; x++) {
            for (int y = reach.y1; y < reach.y2; y++) {
                if (hypot(((x - x0) * c + (y - y0) * n) / along, ((y - y0) * c - (x - x0) * n) / across) > 1)
                    continue;
                if (s->owners[x][y])
                    return;
                if (painting) {
                    s->owners[x][y] = (uint16_t)s->count;
                    s->extents[s->count] = cp_rect_union(s->extents[s->count], (cp_rect){x, y, x + 1, y + 1});
                }
            }
        }
    }
}

static cp_rect trace(const scene *s, int number, cp_rect within, cp_rle *mask)
{
    cp_rect extent = {0}, part = cp_rect_intersect(within, s->extents[number]);
    cp_rle_begin(mask);
    for (int x = part.x1; x < part.x2; x++) {
        for (int y = part.y1; y < part.y2; y++) {
            if (s->owners[x][y] == number) {
                cp_rle_add_run(mask, x * HEIGHT + y, 1);
                extent = cp_rect_union(extent, (cp_rect){x, y, x + 1, y + 1});
            }
        }
    }
    cp_rle_end(mask, cp_rect_area(image));
    return extent;
}

/* Scores fall with the object's number, and differ a little from tile to tile. */
static void detect(const scene *s, cd_tile_merge *merge, size_t wanted, cp_random *random)
{
    cd_tile_grid grid = {cd_cut_axis(WIDTH, WIDTH, WINDOW, OVERLAP),
                         cd_cut_axis(HEIGHT, HEIGHT, WINDOW, OVERLAP)};
    cp_rle mask = {0};
    cd_tile_merge_begin(merge, grid, CP_IDENTITY_MAP, image, wanted);
    for (int tile = 0; tile < cd_tile_count(&grid); tile++) {
        for (int number = s->count; number > 0; number--) {
            cp_rect seen = trace(s, number, cd_tile_rect(&grid, tile), &mask);
            cd_tile_object object = {.box = cp_box_of_rect(seen),
                                     .score = 1 - (float)(number + cp_random_unit(random) / 2) / 1000};
            if (!cp_rect_empty(seen) && cd_tile_merge_needs(merge, tile, object))
                assert_ok(cd_tile_merge_add(merge, tile, object, &mask, &error));
        }
    }
    free(mask.lengths);
}

static void expect_objects(const scene *s, cd_tile_merge *merge, int count)
{
    cp_rle whole = {0};
    cd_tile_object object;
    const cp_rle *mask;
    for (int number = 1; number <= count; number++) {
        assert_ok(cd_tile_merge_next(merge, &object, &mask, &error));
        assert_non_null(mask);
        cp_box box = cp_box_of_rect(trace(s, number, image, &whole));
        assert_memory_equal(&object.box, &box, sizeof box);
        assert_int_equal(mask->count, whole.count);
        assert_memory_equal(mask->lengths, whole.lengths, whole.count * sizeof *whole.lengths);
    }
    assert_ok(cd_tile_merge_next(merge, &object, &mask, &error));
    assert_null(mask);
    free(whole.lengths);
}

static void each_object_comes_out_once_and_whole(void **state)
{
    (void)state;
    cp_random random = {2};
    int longer_than_a_tile = 0;
    for (int trial = 0; trial < 12; trial++) {
        scene *s = must_alloc(1, sizeof *s);
        for (int i = 0; i < MOST_OBJECTS; i++)
            try_object(s, &random, i < 8 ? 170 : 16);
        for (int number = 1; number <= s->count; number++)
            longer_than_a_tile += cp_rect_width(s->extents[number]) > WINDOW;
        cd_tile_merge merge = {0};
        assert_ok(cd_tile_merge_open(&merge, MOST_OBJECTS, 0.6F, &error));
        if (trial % 2)
            merge.masks.room = 1001; /* so that most masks go through the file */
        for (int again = 0; again < 2; again++) {
            detect(s, &merge, MOST_OBJECTS, &random);
            expect_objects(s, &merge, s->count);
        }
        cd_tile_merge_free(&merge);
        free(s);
    }
    assert_true(longer_than_a_tile > 10);
}

static void a_cap_keeps_the_best_of_the_whole_image(void **state)
{
    (void)state;
    cp_random random = {3};
    scene *s = must_alloc(1, sizeof *s);
    for (int i = 0; i < MOST_OBJECTS; i++)
        try_object(s, &random, 6);
    cd_tile_merge merge = {0};
    assert_ok(cd_tile_merge_open(&merge, 10, 0.6F, &error));
    detect(s, &merge, 10, &random);
    assert_true(merge.least_score > 0); /* it has had to prune */
    expect_objects(s, &merge, 10);
    cd_tile_merge_free(&merge);
    free(s);
}

/* ---- Rotated boxes ---- */

typedef struct {
    float ships[MOST_OBJECTS][5];
    int count;
} harbour;

/* Up to five ships side by side, a pixel apart. Those that would touch another or leave the image are left
 * out. */
static void try_mooring(harbour *h, cp_random *random, double longest, double angle)
{
    float ship[5] = {(float)cp_random_between(random, 0, WIDTH), (float)cp_random_between(random, 0, HEIGHT),
                     (float)cp_random_between(random, 24, longest), (float)cp_random_between(random, 8, 16),
                     (float)angle};
    for (int i = 0; i < 5 && h->count < MOST_OBJECTS; i++) {
        ship[0] -= (ship[3] + 1) * sinf(ship[4]);
        ship[1] += (ship[3] + 1) * cosf(ship[4]);
        bool fits = cp_rect_contains(image, cp_box_cover(cp_rotated_bounds(ship)));
        for (int other = 0; other < h->count; other++)
            fits &= cp_rotated_overlap(ship, h->ships[other]) == 0;
        if (fits)
            memcpy(h->ships[h->count++], ship, sizeof ship);
    }
}

/* As the loader's `keep_angles` teaches it. False if the tile shows nothing of it. */
static bool see_ship(const float ship[5], cp_rect tile, float seen[5])
{
    cp_turned_box whole = cp_turned_box_of(ship);
    cp_region region = {.bounds = cp_rotated_bounds(ship), .count = 4};
    cp_turned_box_corners(whole, region.corners);
    cp_region_crop(&region, cp_box_of_rect(tile));
    if (cp_box_empty(region.bounds))
        return false;
    cp_le90_of_turned(cp_rectangle_along(region.corners, (size_t)region.count, whole.along), seen);
    return true;
}

/* A piece may score higher than a whole, and each box is a little off. */
static void detect_ships(const harbour *h, cd_tile_merge *merge, cp_random *random)
{
    cd_tile_grid grid = {cd_cut_axis(WIDTH, WIDTH, WINDOW, OVERLAP),
                         cd_cut_axis(HEIGHT, HEIGHT, WINDOW, OVERLAP)};
    const cp_rle mask = {.lengths = (uint32_t[]){WIDTH * HEIGHT}, .count = 1};
    cd_tile_merge_begin(merge, grid, CP_IDENTITY_MAP, image, MOST_OBJECTS);
    for (int tile = 0; tile < cd_tile_count(&grid); tile++) {
        for (int i = 0; i < h->count; i++) {
            cd_tile_object object = {.score = (float)cp_random_unit(random), .rotated = true};
            if (!see_ship(h->ships[i], cd_tile_rect(&grid, tile), object.rbox))
                continue;
            object.rbox[0] += (float)cp_random_between(random, -0.3, 0.3);
            object.rbox[1] += (float)cp_random_between(random, -0.3, 0.3);
            object.rbox[4] += (float)cp_random_between(random, -0.02, 0.02);
            object.box = cp_rotated_bounds(object.rbox);
            if (cd_tile_merge_needs(merge, tile, object))
                assert_ok(cd_tile_merge_add(merge, tile, object, &mask, &error));
        }
    }
}

static void expect_ships(const harbour *h, cd_tile_merge *merge)
{
    bool found[MOST_OBJECTS] = {0};
    cd_tile_object object;
    const cp_rle *mask;
    for (int i = 0; i < h->count; i++) {
        assert_ok(cd_tile_merge_next(merge, &object, &mask, &error));
        assert_non_null(mask);
        int ship = 0;
        while (ship < h->count && cp_rotated_iou(object.rbox, h->ships[ship]) < 0.75)
            ship++;
        assert_true(ship < h->count && !found[ship]);
        found[ship] = true;
    }
    assert_ok(cd_tile_merge_next(merge, &object, &mask, &error));
    assert_null(mask);
}

static void ships_side_by_side_come_out_once_and_whole(void **state)
{
    (void)state;
    cp_random random = {4};
    int longer_than_a_tile = 0;
    cd_tile_merge merge = {0};
    assert_ok(cd_tile_merge_open(&merge, MOST_OBJECTS, 0.1F, &error));
    for (int trial = 0; trial < 100; trial++) {
        harbour h = {0};
        for (int i = 0; i < 100; i++) {
            double angle = trial % 2 ? CP_PI / 4 : cp_random_between(&random, -CP_PI / 2, CP_PI / 2);
            try_mooring(&h, &random, i < 8 ? 350 : 70, angle);
        }
        for (int i = 0; i < h.count; i++)
            longer_than_a_tile += h.ships[i][2] > 1.5 * WINDOW;
        detect_ships(&h, &merge, &random);
        expect_ships(&h, &merge);
    }
    cd_tile_merge_free(&merge);
    assert_true(longer_than_a_tile > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_cover_an_axis_with_their_overlap),
        cmocka_unit_test(each_object_comes_out_once_and_whole),
        cmocka_unit_test(a_cap_keeps_the_best_of_the_whole_image),
        cmocka_unit_test(ships_side_by_side_come_out_once_and_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
