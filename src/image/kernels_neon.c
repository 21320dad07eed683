/* Each kernel leaves the last few pixels to its portable twin. */
#include "image/kernels.h"

#if CP_HAVE_NEON

#include <arm_neon.h>

static int16x8_t widen(uint8x8_t bytes)
{
    return vreinterpretq_s16_u16(vmovl_u8(bytes));
}

static int16x8_t blend_bytes(uint8x8_t upper, uint8x8_t lower, int16_t weight)
{
    int16x8_t a = vreinterpretq_s16_u16(vshll_n_u8(upper, 7)),
              b = vreinterpretq_s16_u16(vshll_n_u8(lower, 7));
    return vaddq_s16(a, vqrdmulhq_n_s16(vsubq_s16(b, a), weight));
}

static void blend_rows(const uint8_t *upper, const uint8_t *lower, int weight, const cp_blended_row *out,
                       int count)
{
    const cp_blended_row to = *out;
    int i = 0;
    for (; i + 16 <= count; i += 16, upper += 48, lower += 48) {
        uint8x16x3_t above = vld3q_u8(upper), below = vld3q_u8(lower);
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            uint8x16_t a = above.val[c], b = below.val[c];
            vst1q_s16(to.planes[c] + i, blend_bytes(vget_low_u8(a), vget_low_u8(b), (int16_t)weight));
            vst1q_s16(to.planes[c] + i + 8, blend_bytes(vget_high_u8(a), vget_high_u8(b), (int16_t)weight));
        }
    }
    cp_blended_row rest = {.planes = {to.planes[0] + i, to.planes[1] + i, to.planes[2] + i}};
    cp_image_kernels_portable.blend_rows(upper, lower, weight, &rest, count - i);
}

/* Four pixels of a plane, with five bits of fraction. */
static inline int16x4_t blend_four(const int16_t *plane, const cp_column_taps *taps, int i)
{
    uint8x16_t near = vreinterpretq_u8_s16(vld1q_s16(plane + taps->starts[i + taps->leftmost]));
    int16x8_t pairs = vreinterpretq_s16_u8(vqtbl1q_u8(near, vld1q_u8((const uint8_t *)(taps->picks + i))));
    int16x8_t weights = vld1q_s16((const int16_t *)(taps->weights + i));
    int32x4_t sums =
        vpaddq_s32(vmull_s16(vget_low_s16(pairs), vget_low_s16(weights)), vmull_high_s16(pairs, weights));
    return vshrn_n_s32(sums, 16);
}

/* NEON has no gather, so the twin takes taps that are not close. */
static void blend_columns(const cp_blended_row *row, const cp_column_taps *taps, uint8_t *const planes[3],
                          int first, int end)
{
    const cp_blended_row from = *row;
    const cp_column_taps own = *taps;
    uint8_t *const to[3] = {planes[0], planes[1], planes[2]};
    int i = first;
    for (; own.close && i + 8 <= end; i += 8) {
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            int16x8_t words =
                vcombine_s16(blend_four(from.planes[c], &own, i), blend_four(from.planes[c], &own, i + 4));
            vst1_u8(to[c] + i, vqrshrun_n_s16(words, 5));
        }
    }
    cp_image_kernels_portable.blend_columns(row, taps, planes, i, end);
}

static int16x4_t divide_half(int16x4_t dividend, float unit, int16x4_t divisor)
{
    int32x4_t inverse = vcvtnq_s32_f32(vdivq_f32(vdupq_n_f32(unit), vcvtq_f32_s32(vmovl_s16(divisor))));
    return vrshrn_n_s32(vmulq_s32(vmovl_s16(dividend), inverse), 12);
}

/* Where the divisor is zero, so is the dividend. */
static int16x8_t divide_like_opencv(int16x8_t dividend, float unit, int16x8_t divisor)
{
    divisor = vmaxq_s16(divisor, vdupq_n_s16(1));
    return vcombine_s16(divide_half(vget_low_s16(dividend), unit, vget_low_s16(divisor)),
                        divide_half(vget_high_s16(dividend), unit, vget_high_s16(divisor)));
}

/* A negative difference is huge when unsigned, so the minimum subtracts 180 only where it fits. */
static uint16x8_t wrap_hue(uint16x8_t hue)
{
    return vminq_u16(hue, vsubq_u16(hue, vdupq_n_u16(180)));
}

static uint8x8_t add_clamped(int16x8_t words, double shift)
{
    return vqmovun_s16(vaddq_s16(words, vdupq_n_s16((int16_t)shift)));
}

static uint8x8_t channel_of(uint16_t own_hue, uint16x8_t hue, uint16x8_t saturation_times_8, int16x8_t value)
{
    uint16x8_t distance = vabdq_u16(hue, vdupq_n_u16(own_hue));
    distance = vminq_u16(distance, vsubq_u16(vdupq_n_u16(180), distance));
    distance = vminq_u16(vqsubq_u16(distance, vdupq_n_u16(30)), vdupq_n_u16(30));
    uint16x8_t product = vmulq_u16(saturation_times_8, distance);
    uint16x8_t fraction = vcombine_u16(vshrn_n_u32(vmull_n_u16(vget_low_u16(product), CP_HSV_FRACTION), 16),
                                       vshrn_n_u32(vmull_high_n_u16(product, CP_HSV_FRACTION), 16));
    return vqmovun_s16(vsubq_s16(value, vqrdmulhq_s16(value, vreinterpretq_s16_u16(fraction))));
}

static void shift_hsv(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *shifts)
{
    int16x8_t hue_shift = vdupq_n_s16((int16_t)(((int)shifts[0] + 180) % 180 + 180));
    double saturation_shift = shifts[1], value_shift = shifts[2];
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        int16x8_t r = widen(vld1_u8(red + i)), g = widen(vld1_u8(green + i)), b = widen(vld1_u8(blue + i));
        int16x8_t value = vmaxq_s16(r, vmaxq_s16(g, b));
        int16x8_t range = vsubq_s16(value, vminq_s16(r, vminq_s16(g, b)));
        int16x8_t sector = vmlaq_n_s16(vsubq_s16(r, g), range, 4);
        sector = vbslq_s16(vceqq_s16(value, g), vmlaq_n_s16(vsubq_s16(b, r), range, 2), sector);
        sector = vbslq_s16(vceqq_s16(value, r), vsubq_s16(g, b), sector);
        int16x8_t turned = vaddq_s16(divide_like_opencv(sector, CP_HUE_UNIT, range), hue_shift);
        uint16x8_t hue = wrap_hue(wrap_hue(vreinterpretq_u16_s16(turned)));
        uint16x8_t saturation = vshll_n_u8(
            add_clamped(divide_like_opencv(range, CP_SATURATION_UNIT, value), saturation_shift), 3);
        value = widen(add_clamped(value, value_shift));
        vst1_u8(red + i, channel_of(0, hue, saturation, value));
        vst1_u8(green + i, channel_of(60, hue, saturation, value));
        vst1_u8(blue + i, channel_of(120, hue, saturation, value));
    }
    cp_image_kernels_portable.shift_hsv(red + i, green + i, blue + i, count - i, shifts);
}

static void normalize(const uint8_t *in, float mean, float scale, float *out, int count)
{
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        uint16x8_t words = vmovl_u8(vld1_u8(in + i));
        float32x4_t low = vcvtq_f32_u32(vmovl_u16(vget_low_u16(words)));
        float32x4_t high = vcvtq_f32_u32(vmovl_high_u16(words));
        vst1q_f32(out + i, vmulq_n_f32(vsubq_f32(low, vdupq_n_f32(mean)), scale));
        vst1q_f32(out + i + 4, vmulq_n_f32(vsubq_f32(high, vdupq_n_f32(mean)), scale));
    }
    cp_image_kernels_portable.normalize(in + i, mean, scale, out + i, count - i);
}

static uint8x8_t paeth(uint8x8_t left, uint8x8_t above, uint8x8_t corner)
{
    uint16x8_t without_left = vsubw_u8(vmull_u8(corner, vdup_n_u8(3)), above);
    /* Clamping it to a byte changes a comparison only where the choice makes no difference. */
    uint8x8_t threshold = vqmovun_s16(vreinterpretq_s16_u16(vsubw_u8(without_left, left)));
    uint8x8_t low = vmin_u8(left, above), high = vmax_u8(left, above);
    uint8x8_t unless_high = vbsl_u8(vcle_u8(high, threshold), low, corner);
    return vbsl_u8(vcle_u8(threshold, low), high, unless_high);
}

/* Each pixel waits for the last, so a vector holds just one. The next store overwrites its unused lanes. */
static void unfilter_png(cp_png_filter filter, const uint8_t *in, const uint8_t *above, uint8_t *out,
                         int count, int pixel_bytes)
{
    if (filter == CP_PNG_NONE || filter == CP_PNG_UP) {
        cp_image_kernels_portable.unfilter_png(filter, in, above, out, count, pixel_bytes);
        return;
    }
    uint8x8_t left = vdup_n_u8(0), corner = left;
    for (int i = 0; i < count; i += pixel_bytes) {
        uint8x8_t up = vld1_u8(above + i);
        uint8x8_t guess = filter == CP_PNG_SUB       ? left
                          : filter == CP_PNG_AVERAGE ? vhadd_u8(left, up)
                                                     : paeth(left, up, corner);
        left = vadd_u8(vld1_u8(in + i), guess);
        corner = up;
        vst1_u8(out + i, left);
    }
}

const cp_image_kernels cp_image_kernels_neon = {.blend_rows = blend_rows,
                                                .blend_columns = blend_columns,
                                                .shift_hsv = shift_hsv,
                                                .normalize = normalize,
                                                .unfilter_png = unfilter_png};

#endif
