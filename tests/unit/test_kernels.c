/* Each SIMD kernel against its portable twin. */
#include "support.h"

#include "coco/polygon_edges.h"
#include "image/clahe.h"
#include "image/kernels.h"

enum { LONGEST = 300 };

static const cp_image_kernels *const portable = &cp_image_kernels_portable;

static const cp_image_kernels *simd_or_skip(void)
{
    const cp_image_kernels *best = cp_image_kernels_for(cp_cpu_features());
    skip_unless(best != portable, "no SIMD kernels for this processor");
    return best;
}

static void fill_randomly(cp_random *random, uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) /* extremes are where arithmetic overflows */
        bytes[i] = (uint8_t)(cp_random_int(random, 0, 3) ? cp_random_int(random, 0, 255)
                                                         : 255 * cp_random_int(random, 0, 1));
}

/* Taps are close up to a step of 2, in either direction. */
static void resampling_agrees(void **state)
{
    (void)state;
    const cp_image_kernels *twins[] = {portable, simd_or_skip()};
    cp_random random = {1};
    int close_trials = 0;
    for (int trial = 0; trial < 4 * LONGEST; trial++) {
        uint8_t rows[2][3 * LONGEST], planes[2][3][LONGEST] = {0}, picks[LONGEST][4];
        int16_t blended[2][3][LONGEST + CP_PLANE_SLACK] = {0}, weights[LONGEST][2];
        int32_t starts[LONGEST];
        int count = 1 + trial / 4;
        double step = cp_random_between(&random, 0.1, 3);
        int width = CP_MIN((int)(count * step) + 1, LONGEST);
        fill_randomly(&random, (uint8_t *)rows, sizeof rows);
        for (int i = 0; i < count; i++) {
            starts[i] = CP_MIN((int)((trial % 2 ? i : count - 1 - i) * step), width - 1);
            weights[i][1] = (int16_t)cp_random_int(&random, 0, CP_COLUMN_WEIGHT_ONE - 1);
            weights[i][0] = (int16_t)(CP_COLUMN_WEIGHT_ONE - weights[i][1]);
        }
        cp_column_taps taps = {.starts = starts, .weights = weights, .picks = picks};
        cp_column_taps_finish(&taps, count);
        assert_true(taps.close || step > 2);
        close_trials += taps.close;
        int weight = trial % 10 ? cp_random_int(&random, 0, CP_ROW_WEIGHT_ONE - 1) : CP_ROW_WEIGHT_ONE - 1;
        for (int t = 0; t < 2; t++) {
            cp_blended_row row = {.planes = {blended[t][0], blended[t][1], blended[t][2]}};
            twins[t]->blend_rows(rows[0], rows[1], weight, &row, width);
            twins[t]->blend_columns(&row, &taps, (uint8_t *[]){planes[t][0], planes[t][1], planes[t][2]}, 0,
                                    count);
        }
        assert_memory_equal(blended[0], blended[1], sizeof blended[0]);
        assert_memory_equal(planes[0], planes[1], sizeof planes[0]);
    }
    assert_in_range(close_trials, LONGEST, 3 * LONGEST);
}

#if CP_HAVE_AVX2
/* Whole and fifth pixels make ties, and far vertices make edges that are too long for a float. */
static cp_buffer random_polygon(cp_random *random, int trial)
{
    const double reaches[] = {20, 100, 100, 3000, 30000, 900000}, grids[] = {100, 100, 5, 1, 2};
    double xy[2 * 140], grid = grids[trial % 5];
    size_t vertices = (size_t)cp_random_int(random, 3, trial % 11 ? 12 : 140);
    for (size_t i = 0; i < 2 * vertices; i++) {
        double reach = cp_random_int(random, 0, 2) ? CP_MIN(reaches[trial % 6], 100) : reaches[trial % 6];
        xy[i] = floor(cp_random_between(random, -reach / 4, reach) * grid) / grid;
    }
    cp_buffer code = {0};
    cp_code_write_polygon(&code, xy, vertices);
    return code;
}

/* Its frame's pixels from 5 to 105 are those of the bitmap, from 10 to 110. */
static cp_split_axis random_axis(cp_random *random)
{
    bool scaled = cp_random_int(random, 0, 2), mirrored = cp_random_int(random, 0, 1);
    return (cp_split_axis){.scale = scaled ? cp_random_between(random, 0.3, 3) : 1,
                           .fraction = scaled ? cp_random_unit(random) : 0,
                           .shift = mirrored ? -115 : 5,
                           .sign = mirrored ? -1 : 1,
                           .first = 5,
                           .end = 105};
}

static void polygons_agree(void **state)
{
    (void)state;
    simd_or_skip();
    cp_random random = {5};
    int marked = 0;
    for (int trial = 0; trial < 30000; trial++) {
        cp_buffer code = random_polygon(&random, trial);
        double slant = trial % 7 ? 0 : 0.3;
        cp_polygon_frame frame = {.by_y = slant, .by_x = -slant};
        frame.across = random_axis(&random);
        frame.down = random_axis(&random);
        uint64_t words[2][2 * 101];
        cp_rect window = {10, 10, 110, 110};
        cp_bitmap plain = cp_bitmap_clear(words[0], window), simd = cp_bitmap_clear(words[1], window);
        const uint8_t *start = (const uint8_t *)code.data;
        assert_ptr_equal(cp_mark_polygon_portable(&plain, &frame, start), start + code.length);
        assert_ptr_equal(cp_mark_polygon_avx2(&simd, &frame, start), start + code.length);
        assert_memory_equal(words[0], words[1], sizeof words[0]);
        marked += cp_bitmap_measure(&plain).area > 0;
        cp_buffer_free(&code);
    }
    assert_true(marked > 25000);
}
#endif

static void hsv_agrees_on_every_colour(void **state)
{
    (void)state;
    const cp_image_kernels *twins[] = {portable, simd_or_skip()};
    cp_random random = {2};
    for (int pair = 0; pair < 65536; pair++) {
        enum { COUNT = 320 + 32 + 7 }; /* a full pass, a short one, and the last pixels */
        uint8_t planes[2][3][COUNT];
        double shifts[] = {cp_random_int(&random, -180, 180), cp_random_int(&random, -255, 255) >> pair % 7,
                           cp_random_int(&random, -255, 255) >> pair % 5};
        for (int t = 0; t < 2; t++) {
            memset(planes[t][0], pair >> 8, COUNT);
            memset(planes[t][1], pair & 255, COUNT);
            for (int i = 0; i < COUNT; i++)
                planes[t][2][i] = (uint8_t)i;
            twins[t]->shift_hsv(planes[t][0], planes[t][1], planes[t][2], COUNT, shifts);
        }
        assert_int_equal(memcmp(planes[0], planes[1], sizeof planes[0]), 0);
    }
}

static void normalizing_agrees(void **state)
{
    (void)state;
    const cp_image_kernels *simd = simd_or_skip();
    cp_random random = {3};
    for (int count = 1; count < LONGEST; count++) {
        uint8_t in[LONGEST];
        float out[2][LONGEST] = {0}, mean = (float)cp_random_between(&random, 0, 255),
              scale = (float)cp_random_unit(&random);
        fill_randomly(&random, in, sizeof in);
        portable->normalize(in, mean, scale, out[0], count);
        simd->normalize(in, mean, scale, out[1], count);
        assert_memory_equal(out[0], out[1], sizeof out[0]);
    }
}

static void unfiltering_agrees(void **state)
{
    (void)state;
    const cp_image_kernels *simd = simd_or_skip();
    cp_random random = {4};
    for (int trial = 0; trial < 4000; trial++) {
        enum { SLACK = 8 };
        uint8_t rows[2][LONGEST + SLACK], out[2][LONGEST + SLACK];
        cp_png_filter filter = (cp_png_filter)(trial % 5);
        int pixel_bytes = 1 + trial / 5 % 8, count = pixel_bytes * cp_random_int(&random, 1, LONGEST / 8);
        fill_randomly(&random, (uint8_t *)rows, sizeof rows);
        portable->unfilter_png(filter, rows[0], rows[1], out[0], count, pixel_bytes);
        simd->unfilter_png(filter, rows[0], rows[1], out[1], count, pixel_bytes);
        assert_memory_equal(out[0], out[1], (size_t)count);
    }
}

/* As the PNG specification has it. */
static int paeth_predictor(int left, int above, int corner)
{
    int guess = left + above - corner;
    int to_left = abs(guess - left), to_above = abs(guess - above), to_corner = abs(guess - corner);
    return to_left <= to_above && to_left <= to_corner ? left : to_above <= to_corner ? above : corner;
}

static void paeth_is_right_for_all_neighbours(void **state)
{
    (void)state;
    const cp_image_kernels *twins[] = {portable, cp_image_kernels_for(cp_cpu_features())};
    for (int first = 0; first < 1 << 24; first += 8) {
        uint8_t in[24] = {0}, above[24] = {0}, expected[8], out[24];
        for (int i = 0; i < 8; i++) {
            int left = (first + i) & 255, up = first >> 8 & 255, corner = first >> 16;
            above[i] = (uint8_t)corner;
            above[8 + i] = (uint8_t)up;
            in[i] = (uint8_t)(left - corner); /* the first pixel's guess is the one above it */
            expected[i] = (uint8_t)paeth_predictor(left, up, corner);
        }
        for (int t = 0; t < 2; t++) {
            twins[t]->unfilter_png(CP_PNG_PAETH, in, above, out, 16, 8);
            if (memcmp(out + 8, expected, sizeof expected) != 0)
                fail_msg("twin %d is wrong near %06x", t, first);
        }
    }
}

static void clahe_agrees(void **state)
{
    (void)state;
    enum { ROWS = 37 };
    simd_or_skip();
    for (int width = 1; width < LONGEST; width += 23) {
        uint8_t pixels[2][ROWS * 3 * LONGEST] = {0};
        for (int t = 0; t < 2; t++) {
            cp_carver measuring = {0};
            cp_clahe_carve(&measuring, LONGEST, 0);
            cp_carver carver = {.base = cp_pages_alloc(measuring.used)};
            cp_clahe_scratch *scratch = cp_clahe_carve(&carver, LONGEST, t ? cp_cpu_features() : 0);
            cp_picture picture = {.pixels = pixels[t],
                                  .width = width,
                                  .height = ROWS,
                                  .channels = 3,
                                  .channel_bytes = 1,
                                  .stride = 3 * LONGEST};
            fill_randomly(&(cp_random){.state = (uint64_t)width}, pixels[t], sizeof pixels[t]);
            cp_clahe_apply(scratch, (cp_clahe){.clip_limit = 3, .columns = 8, .rows = 3}, &picture);
            cp_pages_free(carver.base, measuring.used);
        }
        assert_memory_equal(pixels[0], pixels[1], sizeof pixels[0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resampling_agrees),
        cmocka_unit_test(clahe_agrees),
        cmocka_unit_test(hsv_agrees_on_every_colour),
        cmocka_unit_test(normalizing_agrees),
        cmocka_unit_test(unfiltering_agrees),
        cmocka_unit_test(paeth_is_right_for_all_neighbours),
#if CP_HAVE_AVX2
        cmocka_unit_test(polygons_agree),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
