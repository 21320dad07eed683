/* Most kernels leave the last few pixels to their portable twins. */
#include "image/kernels.h"

#if CP_HAVE_AVX2

#include <immintrin.h>
#include <string.h>

#include "base/numbers.h"

CP_AVX2 static inline __m256i words_of(int value)
{
    return _mm256_set1_epi16((short)value);
}

CP_AVX2 static inline __m256i load_vector(const void *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

CP_AVX2 static inline __m256i load_halves(const void *low, const void *high)
{
    return _mm256_loadu2_m128i((const __m128i *)high, (const __m128i *)low);
}

typedef struct {
    __m256i red, green, blue;
} rgb_vectors;

/* ---- Resampling ---- */

/* Splits 32 pixels. At each place of the three parts of 16 pixels, just one part has a byte of a given
 * channel, so blending gathers that channel, and a shuffle puts it in order. */
CP_AVX2 static inline rgb_vectors load_pixels(const uint8_t *rgb)
{
    const __m256i places =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0));
    const __m256i order =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14, 1, 4, 7, 10, 13));
    const __m256i one = _mm256_set1_epi8(1), two = _mm256_set1_epi8(2);
    const __m256i at_0 = _mm256_cmpeq_epi8(places, _mm256_setzero_si256()),
                  at_1 = _mm256_cmpeq_epi8(places, one), at_2 = _mm256_cmpeq_epi8(places, two);
    __m256i a = load_halves(rgb, rgb + 48), b = load_halves(rgb + 16, rgb + 64),
            c = load_halves(rgb + 32, rgb + 80);
    __m256i red = _mm256_blendv_epi8(_mm256_blendv_epi8(a, b, at_2), c, at_1);
    __m256i green = _mm256_blendv_epi8(_mm256_blendv_epi8(a, b, at_0), c, at_2);
    __m256i blue = _mm256_blendv_epi8(_mm256_blendv_epi8(a, b, at_1), c, at_0);
    return (rgb_vectors){.red = _mm256_shuffle_epi8(red, order),
                         .green = _mm256_shuffle_epi8(green, _mm256_add_epi8(order, one)),
                         .blue = _mm256_shuffle_epi8(blue, _mm256_add_epi8(order, two))};
}

/* From pairs of an upper and a lower byte. A factor of 128 fits a signed byte only when it is negative. */
CP_AVX2 static inline __m256i blend_pairs(__m256i pairs, __m256i weight)
{
    __m256i minus_upper = _mm256_maddubs_epi16(pairs, words_of(0x0080));
    __m256i minus_lower = _mm256_maddubs_epi16(pairs, words_of(0x8000));
    return _mm256_sub_epi16(_mm256_mulhrs_epi16(_mm256_sub_epi16(minus_upper, minus_lower), weight),
                            minus_upper);
}

CP_AVX2 static inline void blend_channel(__m256i upper, __m256i lower, __m256i weight, int16_t *out)
{
    _mm256_storeu2_m128i((__m128i *)(out + 16), (__m128i *)out,
                         blend_pairs(_mm256_unpacklo_epi8(upper, lower), weight));
    _mm256_storeu2_m128i((__m128i *)(out + 24), (__m128i *)(out + 8),
                         blend_pairs(_mm256_unpackhi_epi8(upper, lower), weight));
}

CP_AVX2 static void blend_rows(const uint8_t *upper, const uint8_t *lower, int weight,
                               const cp_blended_row *out, int count)
{
    if (count < 32) {
        cp_image_kernels_portable.blend_rows(upper, lower, weight, out, count);
        return;
    }
    const cp_blended_row to = *out;
    for (size_t next = 0, last = (size_t)count - 32; next < (size_t)count; next += 32) {
        size_t i = CP_MIN(next, last); /* the last group overlaps the one before */
        rgb_vectors above = load_pixels(upper + 3 * i), below = load_pixels(lower + 3 * i);
        blend_channel(above.red, below.red, words_of(weight), to.planes[0] + i);
        blend_channel(above.green, below.green, words_of(weight), to.planes[1] + i);
        blend_channel(above.blue, below.blue, words_of(weight), to.planes[2] + i);
    }
}

/* The taps of eight pixels. */
typedef struct {
    __m256i weights, places; /* the latter are the picks if the taps are close, and otherwise the starts */
    int32_t low_start, high_start;
} tap_vectors;

CP_AVX2 static inline tap_vectors load_taps(const cp_column_taps *taps, int i, bool close)
{
    return (tap_vectors){.weights = load_vector(taps->weights + i),
                         .places = close ? load_vector(taps->picks + i) : load_vector(taps->starts + i),
                         .low_start = taps->starts[i + taps->leftmost],
                         .high_start = taps->starts[i + 4 + taps->leftmost]};
}

/* Eight pixels of a plane, with five bits of fraction. */
CP_AVX2 static inline __m256i blend_eight(const int16_t *plane, tap_vectors taps, bool close)
{
    __m256i pairs =
        close ? _mm256_shuffle_epi8(load_halves(plane + taps.low_start, plane + taps.high_start), taps.places)
              : _mm256_i32gather_epi32((const int *)plane, taps.places, sizeof *plane);
    return _mm256_srli_epi32(_mm256_madd_epi16(pairs, taps.weights), 16);
}

/* In the order 0-3, 8-11, 4-7 and 12-15. */
CP_AVX2 static inline __m256i blend_sixteen(const int16_t *plane, tap_vectors first, tap_vectors second,
                                            bool close)
{
    __m256i words = _mm256_packs_epi32(blend_eight(plane, first, close), blend_eight(plane, second, close));
    return _mm256_mulhrs_epi16(words, words_of(1 << 10));
}

/* Returns where it stopped. It is inlined, so that `close` is a constant. */
__attribute__((always_inline)) CP_AVX2 static inline int
blend_groups(cp_blended_row row, cp_column_taps taps, uint8_t *const planes[3], int i, int end, bool close)
{
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    uint8_t *red = planes[0], *green = planes[1], *blue = planes[2];
    for (; i + 16 <= end; i += 16) {
        tap_vectors first = load_taps(&taps, i, close), second = load_taps(&taps, i + 8, close);
        __m256i r = blend_sixteen(row.planes[0], first, second, close);
        __m256i g = blend_sixteen(row.planes[1], first, second, close);
        __m256i b = blend_sixteen(row.planes[2], first, second, close);
        _mm256_storeu2_m128i((__m128i *)(green + i), (__m128i *)(red + i),
                             _mm256_permutevar8x32_epi32(_mm256_packus_epi16(r, g), order));
        _mm_storeu_si128((__m128i *)(blue + i), _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(
                                                    _mm256_packus_epi16(b, b), order)));
    }
    return i;
}

CP_AVX2 static void blend_columns(const cp_blended_row *row, const cp_column_taps *taps,
                                  uint8_t *const planes[3], int first, int end)
{
    int done = taps->close ? blend_groups(*row, *taps, planes, first, end, true)
                           : blend_groups(*row, *taps, planes, first, end, false);
    if (done < end)
        cp_image_kernels_portable.blend_columns(row, taps, planes, done, end);
}

/* ---- HSV, on 32 pixels at a time. What fits is done in bytes, and the rest in two vectors of words. ---- */

typedef struct {
    __m256i low, high;
} word_vectors;

CP_AVX2 static inline __m256i bytes_of(int value)
{
    return _mm256_set1_epi8((char)value);
}

CP_AVX2 static inline word_vectors widen(__m256i bytes)
{
    return (word_vectors){.low = _mm256_unpacklo_epi8(bytes, _mm256_setzero_si256()),
                          .high = _mm256_unpackhi_epi8(bytes, _mm256_setzero_si256())};
}

/* `unit` over each divisor, rounded, as OpenCV's tables have it. */
CP_AVX2 static inline __m256i invert(float unit, __m256i divisors)
{
    return _mm256_cvtps_epi32(_mm256_div_ps(_mm256_set1_ps(unit), _mm256_cvtepi32_ps(divisors)));
}

CP_AVX2 static inline __m256i saturation_of(__m256i range, __m256i value)
{
    __m256i zero = _mm256_setzero_si256();
    __m256i low = _mm256_mullo_epi32(_mm256_unpacklo_epi16(range, zero),
                                     invert(CP_SATURATION_UNIT, _mm256_unpacklo_epi16(value, zero)));
    __m256i high = _mm256_mullo_epi32(_mm256_unpackhi_epi16(range, zero),
                                      invert(CP_SATURATION_UNIT, _mm256_unpackhi_epi16(value, zero)));
    return _mm256_avg_epu16(_mm256_packs_epi32(_mm256_srli_epi32(low, 11), _mm256_srli_epi32(high, 11)),
                            zero);
}

/* The hue plus 30, from 0 to 180. The range is at least 4, so that its inverse fits a word. */
CP_AVX2 static inline __m256i hue_of(__m256i sector_times_8, __m256i range)
{
    __m256i zero = _mm256_setzero_si256();
    __m256i inverse = _mm256_packs_epi32(invert(CP_HUE_UNIT, _mm256_unpacklo_epi16(range, zero)),
                                         invert(CP_HUE_UNIT, _mm256_unpackhi_epi16(range, zero)));
    return _mm256_add_epi16(_mm256_mulhrs_epi16(sector_times_8, inverse), words_of(30));
}

typedef struct {
    __m256i value, range;
    word_vectors sector_times_8, hue_divisor;
    __m256i hue, saturation; /* from the second pass */
} hsv_group;

/* The sector is plus - minus + offset * range, where the largest channel chooses all three. A range below 4
 * divides 30 without a remainder, so it and its sector can be multiplied by 4. */
CP_AVX2 static inline void split_colors(__m256i r, __m256i g, __m256i b, hsv_group *group)
{
    __m256i value = _mm256_max_epu8(r, _mm256_max_epu8(g, b));
    __m256i range = _mm256_sub_epi8(value, _mm256_min_epu8(r, _mm256_min_epu8(g, b)));
    __m256i is_red = _mm256_cmpeq_epi8(value, r), is_green = _mm256_cmpeq_epi8(value, g);
    __m256i plus = _mm256_blendv_epi8(_mm256_blendv_epi8(r, b, is_green), g, is_red);
    __m256i minus = _mm256_blendv_epi8(_mm256_blendv_epi8(g, r, is_green), b, is_red);
    __m256i up_to_4 = _mm256_min_epu8(range, bytes_of(4));
    __m256i factor = _mm256_shuffle_epi8(_mm256_set1_epi64x(0x0820202020), up_to_4); /* 8, or 32 below 4 */
    __m256i raise = _mm256_shuffle_epi8(_mm256_set1_epi64x(0x0009060304), up_to_4);  /* to 4, 4, 8 and 12 */
    __m256i divisor = _mm256_add_epi8(range, raise);
    __m256i offset = _mm256_andnot_si256(is_red, _mm256_blendv_epi8(bytes_of(32), bytes_of(16), is_green));
    __m256i negated = _mm256_sub_epi8(_mm256_setzero_si256(), factor);
    word_vectors divisors = widen(divisor), offsets = widen(offset);
    group->sector_times_8.low = _mm256_add_epi16(
        _mm256_maddubs_epi16(_mm256_unpacklo_epi8(plus, minus), _mm256_unpacklo_epi8(factor, negated)),
        _mm256_mullo_epi16(divisors.low, offsets.low));
    group->sector_times_8.high = _mm256_add_epi16(
        _mm256_maddubs_epi16(_mm256_unpackhi_epi8(plus, minus), _mm256_unpackhi_epi8(factor, negated)),
        _mm256_mullo_epi16(divisors.high, offsets.high));
    group->hue_divisor = divisors;
    group->value = value;
    group->range = range;
}

CP_AVX2 static inline void divide(hsv_group *group)
{
    word_vectors range = widen(group->range), value = widen(_mm256_max_epu8(group->value, bytes_of(1)));
    group->saturation =
        _mm256_packus_epi16(saturation_of(range.low, value.low), saturation_of(range.high, value.high));
    group->hue = _mm256_packus_epi16(hue_of(group->sector_times_8.low, group->hue_divisor.low),
                                     hue_of(group->sector_times_8.high, group->hue_divisor.high));
}

/* A negative difference wraps round to a large byte, so the minimum subtracts only where that fits. */
CP_AVX2 static inline __m256i subtract_if_possible(__m256i bytes, int amount)
{
    return _mm256_min_epu8(bytes, _mm256_sub_epi8(bytes, bytes_of(amount)));
}

typedef struct {
    __m256i up, down;
} byte_shift;

CP_AVX2 static inline byte_shift byte_shift_of(int shift)
{
    return (byte_shift){.up = bytes_of(CP_MAX(shift, 0)), .down = bytes_of(CP_MAX(-shift, 0))};
}

CP_AVX2 static inline __m256i add_clamped(__m256i bytes, byte_shift shift)
{
    return _mm256_subs_epu8(_mm256_adds_epu8(bytes, shift.up), shift.down);
}

/* How far below the value a channel lies, from 8 times the saturation times its distance beyond 30 in hue. */
CP_AVX2 static inline __m256i drop_of(word_vectors value, __m256i low, __m256i high)
{
    return _mm256_packus_epi16(
        _mm256_mulhrs_epi16(value.low, _mm256_mulhi_epu16(low, words_of(CP_HSV_FRACTION))),
        _mm256_mulhrs_epi16(value.high, _mm256_mulhi_epu16(high, words_of(CP_HSV_FRACTION))));
}

CP_AVX2 static inline __m256i choose_by_hue(__m256i hue, int center, __m256i near, __m256i middle,
                                            __m256i far)
{
    __m256i distance = _mm256_abs_epi8(_mm256_sub_epi8(hue, bytes_of(center)));
    __m256i unless_far = _mm256_blendv_epi8(near, middle, _mm256_cmpgt_epi8(distance, bytes_of(30)));
    return _mm256_blendv_epi8(unless_far, far, _mm256_cmpgt_epi8(distance, bytes_of(60)));
}

/* One channel is at the value and one at its least, so only the third needs its distance. */
CP_AVX2 static inline rgb_vectors join_colors(__m256i hue, __m256i saturation, __m256i value)
{
    __m256i within_60 = subtract_if_possible(subtract_if_possible(hue, 120), 60);
    __m256i distance = _mm256_abs_epi8(_mm256_sub_epi8(within_60, bytes_of(30)));
    word_vectors distances = widen(_mm256_slli_epi16(distance, 3)), s = widen(saturation), v = widen(value);
    __m256i middle = _mm256_sub_epi8(value, drop_of(v, _mm256_mullo_epi16(s.low, distances.low),
                                                    _mm256_mullo_epi16(s.high, distances.high)));
    __m256i least = _mm256_sub_epi8(value, drop_of(v, _mm256_mullo_epi16(s.low, words_of(8 * 30)),
                                                   _mm256_mullo_epi16(s.high, words_of(8 * 30))));
    return (rgb_vectors){.red = choose_by_hue(hue, 90, least, middle, value),
                         .green = choose_by_hue(hue, 60, value, middle, least),
                         .blue = choose_by_hue(hue, 120, value, middle, least)};
}

enum { HSV_GROUPS = 10 };

/* In three passes: as one, its chain of dependent instructions is too long to overlap with the next. */
CP_AVX2 static void shift_groups(uint8_t *red, uint8_t *green, uint8_t *blue, size_t count,
                                 const double *shifts)
{
    int hue_shift = ((int)shifts[0] + 330) % 180; /* less the 30 that hue_of adds */
    byte_shift saturation_shift = byte_shift_of((int)shifts[1]), value_shift = byte_shift_of((int)shifts[2]);
    hsv_group groups[HSV_GROUPS];
    for (size_t i = 0; i < count; i++)
        split_colors(load_vector(red + 32 * i), load_vector(green + 32 * i), load_vector(blue + 32 * i),
                     &groups[i]);
    for (size_t i = 0; i < count; i++)
        divide(&groups[i]);
    for (size_t i = 0; i < count; i++) {
        __m256i hue = _mm256_min_epu8(_mm256_adds_epu8(groups[i].hue, bytes_of(hue_shift)),
                                      _mm256_sub_epi8(groups[i].hue, bytes_of(180 - hue_shift)));
        rgb_vectors colors = join_colors(hue, add_clamped(groups[i].saturation, saturation_shift),
                                         add_clamped(groups[i].value, value_shift));
        _mm256_storeu_si256((__m256i *)(red + 32 * i), colors.red);
        _mm256_storeu_si256((__m256i *)(green + 32 * i), colors.green);
        _mm256_storeu_si256((__m256i *)(blue + 32 * i), colors.blue);
    }
}

/* The portable twin divides for each pixel, so the last ones make a group of their own instead. */
CP_AVX2 static void shift_hsv(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *shifts)
{
    size_t whole = (size_t)count / 32, rest = (size_t)count % 32;
    for (size_t i = 0; i < whole; i += HSV_GROUPS)
        shift_groups(red + 32 * i, green + 32 * i, blue + 32 * i, CP_MIN(whole - i, HSV_GROUPS), shifts);
    if (!rest)
        return;
    uint8_t *planes[3] = {red + 32 * whole, green + 32 * whole, blue + 32 * whole}, last[3][32] = {0};
    for (int c = 0; c < 3; c++)
        memcpy(last[c], planes[c], rest);
    shift_groups(last[0], last[1], last[2], 1, shifts);
    for (int c = 0; c < 3; c++)
        memcpy(planes[c], last[c], rest);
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
