/* Each kernel leaves the last few pixels to its portable twin. */
#include "image/kernels.h"

#if CP_HAVE_AVX2

#include <immintrin.h>

#include "base/numbers.h"

CP_AVX2 static __m256i load_bytes(const uint8_t *bytes)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)bytes));
}

CP_AVX2 static void store_bytes(uint8_t *bytes, __m256i words)
{
    _mm_storeu_si128((__m128i *)bytes,
                     _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

CP_AVX2 static __m256i words_of(int value)
{
    return _mm256_set1_epi16((short)value);
}

CP_AVX2 static void blend_rows(const uint8_t *upper, const uint8_t *lower, int weight, int16_t *out,
                               int count)
{
    int i = 0;
    for (; i + 16 <= count; i += 16) {
        __m256i a = _mm256_slli_epi16(load_bytes(upper + i), 7),
                b = _mm256_slli_epi16(load_bytes(lower + i), 7);
        __m256i step = _mm256_mulhrs_epi16(_mm256_sub_epi16(b, a), words_of(weight));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_add_epi16(a, step));
    }
    cp_image_kernels_portable.blend_rows(upper + i, lower + i, weight, out + i, count - i);
}

/* The neighbours of pixels i and i + 4, one in each half, as the pairs (r r)(g g)(b b). */
CP_AVX2 static __m256i load_neighbours(const int16_t *row, const int32_t *starts)
{
    const __m256i pairs =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, -1, -1, -1, -1));
    return _mm256_shuffle_epi8(
        _mm256_loadu2_m128i((const __m128i *)(row + starts[4]), (const __m128i *)(row + starts[0])), pairs);
}

CP_AVX2 static __m256i weigh(__m256i pairs, __m256i weights)
{
    return _mm256_srai_epi32(_mm256_add_epi32(_mm256_madd_epi16(pairs, weights), _mm256_set1_epi32(1 << 20)),
                             21);
}

CP_AVX2 static void blend_columns(const int16_t *row, cp_column_taps taps, uint8_t *red, uint8_t *green,
                                  uint8_t *blue, int count)
{
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        const int32_t *starts = taps.starts + i;
        __m256i p0 = load_neighbours(row, starts), p1 = load_neighbours(row, starts + 1);
        __m256i p2 = load_neighbours(row, starts + 2), p3 = load_neighbours(row, starts + 3);
        __m256i rg01 = _mm256_unpacklo_epi32(p0, p1), rg23 = _mm256_unpacklo_epi32(p2, p3);
        __m256i b01 = _mm256_unpackhi_epi32(p0, p1), b23 = _mm256_unpackhi_epi32(p2, p3);
        __m256i weights = _mm256_loadu_si256((const __m256i *)(taps.weights + i));
        __m256i r = weigh(_mm256_unpacklo_epi64(rg01, rg23), weights);
        __m256i g = weigh(_mm256_unpackhi_epi64(rg01, rg23), weights);
        __m256i b = weigh(_mm256_unpacklo_epi64(b01, b23), weights);
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(r, g), _mm256_packs_epi32(b, b));
        __m128i first = _mm256_castsi256_si128(bytes), second = _mm256_extracti128_si256(bytes, 1);
        __m128i red_green = _mm_unpacklo_epi32(first, second);
        _mm_storel_epi64((__m128i *)(red + i), red_green);
        _mm_storel_epi64((__m128i *)(green + i), _mm_srli_si128(red_green, 8));
        _mm_storel_epi64((__m128i *)(blue + i), _mm_unpackhi_epi32(first, second));
    }
    cp_column_taps rest = {taps.starts + i, taps.weights + i};
    cp_image_kernels_portable.blend_columns(row, rest, red + i, green + i, blue + i, count - i);
}

CP_AVX2 static __m256i divide_half(__m256i dividend, float unit, __m256i divisor)
{
    __m256i inverse = _mm256_cvtps_epi32(_mm256_div_ps(_mm256_set1_ps(unit), _mm256_cvtepi32_ps(divisor)));
    __m256i product = _mm256_mullo_epi32(dividend, inverse);
    return _mm256_srai_epi32(_mm256_add_epi32(product, _mm256_set1_epi32(1 << 11)), 12);
}

/* Where the divisor is zero, so is the dividend. */
CP_AVX2 static inline __m256i divide_like_opencv(__m256i dividend, float unit, __m256i divisor)
{
    __m256i sign = _mm256_srai_epi16(dividend, 15), zero = _mm256_setzero_si256();
    divisor = _mm256_max_epi16(divisor, words_of(1));
    return _mm256_packs_epi32(
        divide_half(_mm256_unpacklo_epi16(dividend, sign), unit, _mm256_unpacklo_epi16(divisor, zero)),
        divide_half(_mm256_unpackhi_epi16(dividend, sign), unit, _mm256_unpackhi_epi16(divisor, zero)));
}

/* A negative difference is huge when unsigned, so the minimum subtracts 180 only where it fits. */
CP_AVX2 static __m256i wrap_hue(__m256i hue)
{
    return _mm256_min_epu16(hue, _mm256_sub_epi16(hue, words_of(180)));
}

CP_AVX2 static __m256i add_clamped(__m256i words, __m256i shift)
{
    return _mm256_min_epi16(_mm256_max_epi16(_mm256_add_epi16(words, shift), _mm256_setzero_si256()),
                            words_of(255));
}

CP_AVX2 static __m256i channel_of(int own_hue, __m256i hue, __m256i saturation_times_8, __m256i value)
{
    __m256i distance = _mm256_abs_epi16(_mm256_sub_epi16(hue, words_of(own_hue)));
    distance = _mm256_min_epi16(distance, _mm256_sub_epi16(words_of(180), distance));
    distance = _mm256_min_epi16(_mm256_subs_epu16(distance, words_of(30)), words_of(30));
    __m256i fraction =
        _mm256_mulhi_epu16(_mm256_mullo_epi16(saturation_times_8, distance), words_of(CP_HSV_FRACTION));
    return _mm256_sub_epi16(value, _mm256_mulhrs_epi16(value, fraction));
}

enum { HSV_GROUPS = 16 };

/* Sixteen pixels on their way through HSV. */
typedef struct {
    __m256i hue, saturation, value;
} hsv_group;

/* Leaves the hue times the range, and the range, for the division. */
CP_AVX2 static inline hsv_group split_colors(__m256i r, __m256i g, __m256i b)
{
    __m256i value = _mm256_max_epi16(r, _mm256_max_epi16(g, b));
    __m256i range = _mm256_sub_epi16(value, _mm256_min_epi16(r, _mm256_min_epi16(g, b)));
    __m256i sector = _mm256_add_epi16(_mm256_sub_epi16(r, g), _mm256_slli_epi16(range, 2));
    sector =
        _mm256_blendv_epi8(sector, _mm256_add_epi16(_mm256_sub_epi16(b, r), _mm256_add_epi16(range, range)),
                           _mm256_cmpeq_epi16(value, g));
    sector = _mm256_blendv_epi8(sector, _mm256_sub_epi16(g, b), _mm256_cmpeq_epi16(value, r));
    return (hsv_group){sector, range, value};
}

/* In three passes: as one, its chain of dependent instructions is too long to overlap with the next. */
CP_AVX2 static void shift_hsv(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *shifts)
{
    __m256i hue_shift = words_of(((int)shifts[0] + 180) % 180 + 180);
    __m256i saturation_shift = words_of((int)shifts[1]), value_shift = words_of((int)shifts[2]);
    hsv_group groups[HSV_GROUPS];
    int i = 0;
    while (i + 16 <= count) {
        hsv_group *end = groups + CP_MIN((count - i) / 16, HSV_GROUPS);
        int from = i;
        for (hsv_group *each = groups; each < end; each++, from += 16)
            *each = split_colors(load_bytes(red + from), load_bytes(green + from), load_bytes(blue + from));
        for (hsv_group *each = groups; each < end; each++) {
            each->hue = divide_like_opencv(each->hue, CP_HUE_UNIT, each->saturation);
            each->saturation = divide_like_opencv(each->saturation, CP_SATURATION_UNIT, each->value);
        }
        for (hsv_group *each = groups; each < end; each++, i += 16) {
            __m256i hue = wrap_hue(wrap_hue(_mm256_add_epi16(each->hue, hue_shift)));
            __m256i saturation = _mm256_slli_epi16(add_clamped(each->saturation, saturation_shift), 3);
            __m256i value = add_clamped(each->value, value_shift);
            store_bytes(red + i, channel_of(0, hue, saturation, value));
            store_bytes(green + i, channel_of(60, hue, saturation, value));
            store_bytes(blue + i, channel_of(120, hue, saturation, value));
        }
    }
    cp_image_kernels_portable.shift_hsv(red + i, green + i, blue + i, count - i, shifts);
}

CP_AVX2 static void normalize(const uint8_t *in, float mean, float scale, float *out, int count)
{
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(in + i))));
        _mm256_storeu_ps(out + i,
                         _mm256_mul_ps(_mm256_sub_ps(values, _mm256_set1_ps(mean)), _mm256_set1_ps(scale)));
    }
    cp_image_kernels_portable.normalize(in + i, mean, scale, out + i, count - i);
}

CP_AVX2 static __m128i load_pixel(const uint8_t *bytes)
{
    return _mm_cvtepu8_epi16(_mm_loadl_epi64((const __m128i *)bytes));
}

CP_AVX2 static __m128i paeth(__m128i left, __m128i above, __m128i corner)
{
    __m128i threshold = _mm_sub_epi16(_mm_sub_epi16(_mm_mullo_epi16(corner, _mm_set1_epi16(3)), above), left);
    __m128i low = _mm_min_epi16(left, above), high = _mm_max_epi16(left, above);
    __m128i unless_high = _mm_blendv_epi8(low, corner, _mm_cmpgt_epi16(high, threshold));
    return _mm_blendv_epi8(high, unless_high, _mm_cmpgt_epi16(threshold, low));
}

/* Each pixel waits for the last, so a vector holds just one. The next store overwrites its unused lanes. */
CP_AVX2 static void unfilter_png(cp_png_filter filter, const uint8_t *in, const uint8_t *above, uint8_t *out,
                                 int count, int pixel_bytes)
{
    if (filter == CP_PNG_NONE || filter == CP_PNG_UP) {
        cp_image_kernels_portable.unfilter_png(filter, in, above, out, count, pixel_bytes);
        return;
    }
    __m128i left = _mm_setzero_si128(), corner = left;
    for (int i = 0; i < count; i += pixel_bytes) {
        __m128i up = load_pixel(above + i);
        __m128i guess = filter == CP_PNG_SUB       ? left
                        : filter == CP_PNG_AVERAGE ? _mm_srli_epi16(_mm_add_epi16(left, up), 1)
                                                   : paeth(left, up, corner);
        left = _mm_add_epi8(load_pixel(in + i), guess);
        corner = up;
        _mm_storel_epi64((__m128i *)(out + i), _mm_packus_epi16(left, left));
    }
}

const cp_image_kernels cp_image_kernels_avx2 = {.blend_rows = blend_rows,
                                                .blend_columns = blend_columns,
                                                .shift_hsv = shift_hsv,
                                                .normalize = normalize,
                                                .unfilter_png = unfilter_png};

#endif
