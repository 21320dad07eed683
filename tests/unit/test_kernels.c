/* Each SIMD kernel against its portable twin. */
#include "support.h"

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

static void resampling_agrees(void **state)
{
    (void)state;
    const cp_image_kernels *twins[] = {portable, simd_or_skip()};
    cp_random random = {1};
    for (int count = 1; count < LONGEST; count++) {
        uint8_t rows[2][3 * LONGEST], planes[2][3][LONGEST] = {0};
        int16_t blended[2][3 * LONGEST + 8] = {0}, weights[LONGEST][2];
        int32_t starts[LONGEST];
        fill_randomly(&random, (uint8_t *)rows, sizeof rows);
        for (int i = 0; i < count; i++) {
            starts[i] = 3 * cp_random_int(&random, 0, count - 1);
            weights[i][1] = (int16_t)cp_random_int(&random, 0, CP_COLUMN_WEIGHT_ONE - 1);
            weights[i][0] = (int16_t)(CP_COLUMN_WEIGHT_ONE - weights[i][1]);
        }
        int weight = count % 10 ? cp_random_int(&random, 0, CP_ROW_WEIGHT_ONE - 1) : CP_ROW_WEIGHT_ONE - 1;
        for (int t = 0; t < 2; t++) {
            twins[t]->blend_rows(rows[0], rows[1], weight, blended[t], 3 * count);
            twins[t]->blend_columns(blended[t], (cp_column_taps){starts, weights}, planes[t][0], planes[t][1],
                                    planes[t][2], count);
        }
        assert_memory_equal(blended[0], blended[1], sizeof blended[0]);
        assert_memory_equal(planes[0], planes[1], sizeof planes[0]);
    }
}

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resampling_agrees),
        cmocka_unit_test(hsv_agrees_on_every_colour),
        cmocka_unit_test(normalizing_agrees),
        cmocka_unit_test(unfiltering_agrees),
        cmocka_unit_test(paeth_is_right_for_all_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
