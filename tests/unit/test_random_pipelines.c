/* Seeded pipelines of every kind of transform. Borders and holes are blue, and objects alone are green. */
#include "objects.h"

#include <math.h>

#include "loader/loader.h"

typedef struct {
    cp_buffer text;
    cp_random random;
    int mixes, turns, blends;
    bool in_albu;  /* where Rotate is another transform */
    bool smears;   /* a replicated border leaves green without labels */
    bool recolors; /* so that colours say nothing of the labels */
    bool covers;   /* instances may lie on others */
} recipe;

static int draw(recipe *r, int low, int high)
{
    return cp_random_int(&r->random, low, high);
}

static const char *flag(recipe *r)
{
    return draw(r, 0, 1) ? "true" : "false";
}

#define ADD(r, type, format, ...) \
    cp_buffer_printf(&(r)->text, "{\"type\":\"" type "\"," format "}", ##__VA_ARGS__)
#define BLUE "[200,0,0]"

static void add_plain(recipe *r)
{
    int kind = draw(r, 0, 8), a = draw(r, 90, 200), b = draw(r, 90, 200), side = draw(r, 1, 2) * 2 - 1;
    const char *on = flag(r);
    if (kind == 0)
        ADD(r, "RandomResize", "\"scale\":[%d,%d],\"ratio_range\":[0.8,1.4],\"keep_ratio\":%s", a, b, on);
    else if (kind == 1)
        ADD(r, "RandomCrop", "\"crop_size\":[%d,%d],\"recompute_bbox\":%s,\"allow_negative_crop\":true", a, b,
            on);
    else if (kind == 2)
        ADD(r, "RandomFlip", "\"prob\":0.9,\"direction\":[\"horizontal\",\"vertical\",\"diagonal\"]");
    else if (kind == 3)
        ADD(r, "Pad", "\"size_divisor\":%d,\"pad_val\":" BLUE, a / 4);
    else if (kind == 4)
        ADD(r, "GaussianBlur", "\"p\":0.8,\"blur_limit\":3");
    else if (kind == 5)
        ADD(r, "MedianBlur", "\"p\":0.8,\"blur_limit\":[%d,3]", side);
    else if (kind == 6)
        ADD(r, "CutOut", "\"n_holes\":[0,3],\"cutout_shape\":[[9,14],[20,8]],\"fill_in\":" BLUE);
    else if (kind == 7)
        ADD(r, "ResizeToMultiple", "\"size_divisor\":%d", a / 6);
    else
        ADD(r, "LimitInstances", "\"max_instances\":%d,\"strategy\":\"nearest\"", a / 6);
}

static void add_turn(recipe *r)
{
    int kind = draw(r, 0, 5), border = draw(r, 0, 4), angle = draw(r, 0, 3) * 30;
    const char *on = flag(r);
    r->turns++;
    r->smears |= kind > 2 && border == 1;
    if (kind == 0)
        ADD(r, "RandomAffine",
            "\"max_rotate_degree\":15,\"scaling_ratio_range\":[0.8,1.3],\"max_shear_degree\":9,"
            "\"border\":[%d,7],\"recompute_bbox\":%s,\"border_val\":" BLUE,
            -border, on);
    else if (kind == 1 && !r->in_albu)
        ADD(r, "Rotate", "\"min_mag\":%d,\"max_mag\":90,\"recompute_bbox\":%s,\"img_border_value\":" BLUE,
            angle, on);
    else if (kind <= 2)
        ADD(r, "RandomRotate90", "\"p\":1");
    else
        ADD(r, "ShiftScaleRotate",
            "\"p\":0.9,\"rotate_limit\":%d,\"scale_limit\":%g,\"shift_limit\":0.2,\"border_mode\":%d,"
            "\"repeats\":\"%s\",\"value\":" BLUE,
            angle, angle ? 0.2 : 0, border, kind == 3 ? "ignore" : "label");
}

static void add_framing(recipe *r)
{
    int kind = draw(r, 0, 10), a = draw(r, 90, 200), b = draw(r, 90, 200), border = draw(r, 0, 4);
    const char *on = flag(r);
    if (kind == 0) {
        ADD(r, "Expand", "\"ratio_range\":[1,1.6],\"prob\":0.9,\"to_rgb\":false,\"mean\":" BLUE);
    } else if (kind == 1) {
        ADD(r, "MinIoURandomCrop", "\"min_ious\":[0.001],\"min_crop_size\":0.6");
    } else if (kind == 2) {
        ADD(r, "RandomShift", "\"prob\":0.9,\"max_shift_px\":%d,\"filter_thr_px\":3", a / 4);
    } else if (kind == 3) {
        ADD(r, "RandomCenterCropPad", "\"crop_size\":[%d,%d],\"border\":40,\"mean\":" BLUE, a, b);
    } else if (kind == 4) {
        ADD(r, "FixShapeResize", "\"width\":%d,\"height\":%d,\"keep_ratio\":%s,\"pad_val\":" BLUE, a, b, on);
    } else if (kind == 5) {
        ADD(r, "FixScaleResize", "\"scale\":[%d,%d],\"keep_ratio\":%s", a, b, on);
    } else if (kind == 6) {
        ADD(r, "RandomErasing",
            "\"n_patches\":[0,3],\"ratio\":[0.1,0.3],\"squared\":%s,\"img_border_value\":" BLUE, on);
    } else if (kind == 7) {
        ADD(r, "CoarseDropout", "\"p\":0.9,\"fill\":" BLUE "%s", border % 2 ? ",\"fill_mask\":0" : "");
    } else if (kind == 8) {
        ADD(r, "RandomResizedCrop", "\"size\":[%d,%d],\"scale\":[0.5,1]", a, b);
    } else if (kind == 9 && r->turns < 2) {
        r->turns++;
        r->smears |= border == 1;
        ADD(r, "PadIfNeeded",
            "\"min_height\":%d,\"pad_width_divisor\":%d,\"position\":\"random\",\"border_mode\":%d,"
            "\"value\":" BLUE,
            a, b / 3, border);
    } else {
        ADD(r, "RandomCenterCropPad",
            "\"test_mode\":true,\"test_pad_mode\":[\"logical_or\",31],\"mean\":" BLUE);
    }
}

static void add_warp(recipe *r)
{
    static const char *const members[] = {"ShearX", "ShearY", "TranslateX", "TranslateY"};
    int kind = draw(r, 0, 10), border = draw(r, 0, 4), sigma = draw(r, 5, 12);
    const char *on = flag(r);
    r->turns++;
    r->smears |= kind <= 5 && border == 1;
    if (kind <= 1)
        ADD(r, "ElasticTransform",
            "\"p\":0.9,\"alpha\":%d,\"sigma\":%d,\"alpha_affine\":%d,\"same_dxdy\":%s,\"border_mode\":%d,"
            "\"value\":" BLUE,
            sigma * sigma, sigma, 6 * kind, on, border);
    else if (kind <= 3)
        ADD(r, "GridDistortion",
            "\"p\":0.9,\"num_steps\":%d,\"normalized\":%s,\"border_mode\":%d,\"value\":" BLUE, sigma - 4, on,
            border);
    else if (kind <= 5)
        ADD(r, "Affine",
            "\"p\":0.9,\"scale\":{\"x\":[0.9,1.2]},\"rotate\":[-20,20],\"shear\":[-9,9],\"translate_px\":[-9,"
            "9],\"fit_output\":%s,\"mode\":%d,\"cval\":" BLUE,
            on, border);
    else if (kind <= 7)
        ADD(r, "Perspective", "\"p\":0.9,\"scale\":[0.02,0.1],\"keep_size\":%s", on);
    else if (kind == 8)
        ADD(r, "RandomRotate", "\"prob\":0.9,\"recompute_bbox\":%s,\"img_border_value\":" BLUE, on);
    else if (kind == 9)
        ADD(r, "%s", "\"p\":0.9", border % 2 ? "D4" : "Transpose");
    else
        ADD(r, "%s", "\"max_mag\":%g,\"img_border_value\":" BLUE, members[border % 4],
            border % 4 < 2 ? 20 : 0.3);
}

static void add_colors(recipe *r)
{
    static const char *const of_mmdet[] = {"Color",    "Brightness",  "Contrast",    "Sharpness",
                                           "Invert",   "Solarize",    "SolarizeAdd", "Posterize",
                                           "Equalize", "AutoContrast"};
    static const char *const of_albu[] = {
        "HueSaturationValue", "RGBShift", "ColorJitter", "RandomGamma",      "ToGray",
        "ChannelShuffle",     "CLAHE",    "GaussNoise",  "ImageCompression", "Blur",
        "MotionBlur"};
    int kind = draw(r, 0, 5);
    r->recolors = true;
    if (kind == 0 && !r->turns && !r->in_albu) {
        r->turns = 2;
        ADD(r, "%s", "\"prob\":null", draw(r, 0, 1) ? "AutoAugment" : "RandAugment");
    } else if (kind <= 2) {
        ADD(r, "%s", "\"prob\":0.9", of_mmdet[draw(r, 0, CP_COUNT(of_mmdet) - 1)]);
    } else {
        ADD(r, "%s", "\"p\":0.9", of_albu[draw(r, 0, CP_COUNT(of_albu) - 1)]);
    }
}

static void add_mix(recipe *r)
{
    int kind = draw(r, 0, 4), a = draw(r, 80, 150), b = draw(r, 80, 150);
    r->mixes++;
    r->covers |= kind == 4;
    r->blends += kind == 2 || kind == 3;
    if (kind == 0)
        ADD(r, "Mosaic", "\"img_scale\":[%d,%d],\"prob\":0.9,\"pad_val\":" BLUE, a, b);
    else if (kind == 1)
        ADD(r, "CachedMosaic", "\"img_scale\":[%d,%d],\"pad_val\":" BLUE, a, b);
    else if (kind == 2)
        ADD(r, "MixUp", "\"img_scale\":[%d,%d],\"ratio_range\":[1,1.7],\"pad_val\":0", a, b);
    else if (kind == 3)
        ADD(r, "CachedMixUp", "\"img_scale\":[%d,%d],\"ratio_range\":[1,1.7],\"prob\":0.8,\"pad_val\":0", a,
            b);
    else
        ADD(r, "CopyPaste", "\"max_num_pasted\":%d,\"selected\":%s", a / 8, flag(r));
}

static void add_steps(recipe *r, int count, bool may_nest)
{
    static const char *const wrappers[] = {"\"RandomChoice\"", "\"RandomApply\",\"prob\":0.7",
                                           "\"OneOf\",\"p\":0.9",
                                           "\"Albu\",\"bbox_params\":{\"min_visibility\":0.3}"};
    for (int i = 0; i < count; i++) {
        int kind = draw(r, 0, 15);
        cp_buffer_text(&r->text, i ? "," : "");
        if (kind == 0 && may_nest) {
            int wrapper = draw(r, 0, 3);
            r->in_albu = wrapper == 3;
            cp_buffer_printf(&r->text, "{\"type\":%s,\"transforms\":[[", wrappers[wrapper]);
            add_steps(r, 2, false);
            cp_buffer_text(&r->text, "],");
            add_steps(r, 1, false);
            cp_buffer_text(&r->text, "]}");
            r->in_albu = false;
        } else if (kind <= 3 && r->mixes < 2) {
            add_mix(r);
        } else if (kind <= 5 && r->turns < 2) {
            add_turn(r);
        } else if (kind <= 9 && r->turns < 2) {
            add_warp(r);
        } else if (kind == 10) {
            add_colors(r);
        } else if (kind <= 13) {
            add_framing(r);
        } else {
            add_plain(r);
        }
    }
}

/* Returns its limit on instances. */
static int write_recipe(recipe *r)
{
    int limit = draw(r, 0, 2) ? INT32_MAX / 4 : draw(r, 1, 40);
    r->covers = !draw(r, 0, 5);
    cp_buffer_text(&r->text,
                   r->covers ? "[{\"type\":\"InstaBoost\",\"aug_ratio\":1,\"dx\":4,\"dy\":4,\"theta\":20},"
                             : "[");
    add_steps(r, draw(r, 1, 5), true);
    cp_buffer_printf(&r->text, ",{\"type\":\"LimitInstances\",\"max_instances\":%d}]", limit);
    return limit;
}

typedef struct {
    const cp_batch *batch;
    const uint8_t *red, *green, *blue;
    size_t checked, wrong; /* pixels well inside or outside masks */
} picture;

static int neighbours_set(const picture *p, const uint8_t *plane, int x, int y)
{
    int count = 0;
    for (int i = 0; i < 9; i++)
        count += plane[CP_CLAMP(y + i / 3 - 1, 0, p->batch->height - 1) * p->batch->width +
                       CP_CLAMP(x + i % 3 - 1, 0, p->batch->width - 1)];
    return count;
}

static void check_instance(picture *p, const recipe *r, int n, uint8_t *mask, uint8_t *labelled)
{
    const cp_batch *batch = p->batch;
    const int32_t *rect = batch->mask_rects + 4 * n;
    const float *box = batch->boxes + 4 * n;
    cp_batch_expand_mask(batch, n, mask);
    double area = 0, sum_x = 0, sum_y = 0;
    for (int y = rect[1]; y < rect[1] + rect[3]; y++) {
        for (int x = rect[0]; x < rect[0] + rect[2]; x++) {
            int at = y * batch->width + x;
            if (!mask[at])
                continue;
            labelled[at] = 1;
            area++;
            sum_x += x + 0.5;
            sum_y += y + 0.5;
            if (r->recolors || p->blue[at] || neighbours_set(p, mask, x, y) < 9)
                continue;
            p->checked++;
            p->wrong += p->green[at] < 128 >> r->blends || (!r->blends && p->green[at] == 255 &&
                                                            p->red[at] != red_of(batch->annotation_index[n]));
        }
    }
    const double slack = 0.7; /* a box holds pixel centres, and vertices are rounded to fifths */
    if (!(area > 0 && area == batch->areas[n] && fabs(sum_x / area - batch->centers[2 * n]) < 1e-2 &&
          fabs(sum_y / area - batch->centers[2 * n + 1]) < 1e-2 && box[0] >= 0 && box[1] >= 0 &&
          box[2] <= (float)batch->width && box[3] <= (float)batch->height && box[0] < rect[0] + slack &&
          box[1] < rect[1] + slack && box[2] > rect[0] + rect[2] - slack &&
          box[3] > rect[1] + rect[3] - slack))
        fail_msg("%s: instance %d has area %g for %g, and box %g %g %g %g for %d %d %d %d", r->text.data, n,
                 batch->areas[n], area, box[0], box[1], box[2], box[3], rect[0], rect[1], rect[0] + rect[2],
                 rect[1] + rect[3]);
}

/* Unless something was put on it, a keypoint that shows lies on its own mask. */
static void check_keypoint(const picture *p, const recipe *r, int n, const uint8_t *mask)
{
    const cp_batch *batch = p->batch;
    const float *point = batch->keypoints + 3 * n;
    if (point[2] == 0)
        return;
    assert_true(point[0] >= 0 && point[0] <= (float)batch->width && point[1] >= 0 &&
                point[1] <= (float)batch->height);
    if (!r->covers && !neighbours_set(p, mask, (int)point[0], (int)point[1]))
        fail_msg("%s: instance %d has its keypoint at %g %g", r->text.data, n, point[0], point[1]);
}

static size_t check_sample(const cp_batch *batch, const recipe *r)
{
    size_t pixels = (size_t)batch->width * (size_t)batch->height;
    const uint8_t *red = batch->images;
    picture p = {batch, red, red + pixels, .blue = red + 2 * pixels};
    uint8_t *mask = must_alloc(pixels, 2), *labelled = memcpy(mask + pixels, batch->ignore, pixels);
    for (int n = 0; n < batch->instance_count; n++) {
        check_instance(&p, r, n, mask, labelled);
        check_keypoint(&p, r, n, mask);
    }
    for (int at = 0; !r->smears && !r->recolors && at < (int)pixels; at++)
        p.wrong += !labelled[at] && p.green[at] > (r->blends ? 110 : 200) &&
                   !neighbours_set(&p, labelled, at % batch->width, at / batch->width);
    free(mask);
    /* Blurs and enlargements blend a few pixels where objects touch. */
    if (p.wrong > 4 + p.checked / 50)
        fail_msg("%s: %zu pixels disagree with the masks, of %zu", r->text.data, p.wrong, p.checked);
    return p.checked;
}

/* Such a loader draws each mask again for the batch. */
static void keep_no_masks(cp_loader *loader)
{
    for (int i = 0; i < loader->plan.prefetch; i++)
        loader->slots[i].batch.samples[0].kept.capacity = 0;
}

static void labels_limits_and_the_plan_hold(void **state)
{
    cp_path path = make_set(state);
    size_t checked = 0;
    const char *more = getenv("COCOPREP_TRIALS");
    for (long trial = 0; trial < (more ? strtol(more, NULL, 10) : 200); trial++) {
        recipe r = {.random = {(uint64_t)trial}};
        int limit = write_recipe(&r);
        /* One buffer that is used again shows any pixel that is left unpainted, and a batch that exceeds its
         * plan is an error. */
        rig first = open_rig(path.text, r.text.data,
                             (cp_loader_options){.batch_size = 1, .threads = 1, .prefetch = 1}, NULL),
            second = open_rig(path.text, r.text.data,
                              (cp_loader_options){.batch_size = 1, .threads = 2, .no_cache = true}, NULL);
        keep_no_masks(second.loader);
        for (int i = 0; i < 2; i++)
            if (hash_next_batch(&first) != hash_next_batch(&second))
                fail_msg("%s: the threads, the cache or kept masks changed batch %d", r.text.data, i);
        const cp_batch *batch = next_batch(&first);
        assert_true(batch->instance_count <= limit);
        checked += check_sample(batch, &r);
        close_rig(&first);
        close_rig(&second);
        cp_buffer_free(&r.text);
    }
    assert_true(checked > 200000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(labels_limits_and_the_plan_hold)};
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
