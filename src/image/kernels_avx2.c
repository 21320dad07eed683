/* Most kernels leave the last few pixels to their portable twins. */
#include "image/kernels.h"

#if CP_HAVE_AVX2

#include <immintrin.h>
#include <string.h>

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

/* The neighbours of pixels i and i + 8, one in each half, as the pairs (r r)(g g)(b b). */
CP_AVX2 static inline __m256i load_neighbours(const int16_t *row, const int32_t *starts)
{
    const __m256i pairs =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, -1, -1, -1, -1));
    return _mm256_shuffle_epi8(
        _mm256_loadu2_m128i((const __m128i *)(row + starts[8]), (const __m128i *)(row + starts[0])), pairs);
}

typedef struct {
    __m256i red, green, blue;
} rgb_vectors;

/* Pixels i to i + 3 and i + 8 to i + 11, with five bits of fraction. */
CP_AVX2 static inline rgb_vectors blend_eight(const int16_t *row, cp_column_taps taps, int i)
{
    const int32_t *starts = taps.starts + i;
    __m256i p0 = load_neighbours(row, starts), p1 = load_neighbours(row, starts + 1);
    __m256i p2 = load_neighbours(row, starts + 2), p3 = load_neighbours(row, starts + 3);
    __m256i rg01 = _mm256_unpacklo_epi32(p0, p1), rg23 = _mm256_unpacklo_epi32(p2, p3);
    __m256i b01 = _mm256_unpackhi_epi32(p0, p1), b23 = _mm256_unpackhi_epi32(p2, p3);
    __m256i weights =
        _mm256_loadu2_m128i((const __m128i *)(taps.weights + i + 8), (const __m128i *)(taps.weights + i));
    return (rgb_vectors){
        .red = _mm256_srli_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi64(rg01, rg23), weights), 16),
        .green = _mm256_srli_epi32(_mm256_madd_epi16(_mm256_unpackhi_epi64(rg01, rg23), weights), 16),
        .blue = _mm256_srli_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi64(b01, b23), weights), 16)};
}

CP_AVX2 static inline __m256i round_off_five_bits(__m256i first, __m256i second)
{
    return _mm256_mulhrs_epi16(_mm256_packs_epi32(first, second), words_of(1 << 10));
}

CP_AVX2 static void blend_columns(const int16_t *row, cp_column_taps taps, uint8_t *red, uint8_t *green,
                                  uint8_t *blue, int count)
{
    int i = 0;
    for (; i + 16 <= count; i += 16) {
        rgb_vectors first = blend_eight(row, taps, i), second = blend_eight(row, taps, i + 4);
        store_bytes(red + i, round_off_five_bits(first.red, second.red));
        store_bytes(green + i, round_off_five_bits(first.green, second.green));
        store_bytes(blue + i, round_off_five_bits(first.blue, second.blue));
    }
    cp_column_taps rest = {.starts = taps.starts + i, .weights = taps.weights + i};
    cp_image_kernels_portable.blend_columns(row, rest, red + i, green + i, blue + i, count - i);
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

CP_AVX2 static inline __m256i load_vector(const uint8_t *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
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
