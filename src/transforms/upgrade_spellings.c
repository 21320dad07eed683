#include "transforms/upgrade_spellings.h"

#include <string.h>

#include "transforms/policies.h"

/* ---- Reading and editing a step ---- */

const char *cp_step_type(const cJSON *step)
{
    const char *type = cJSON_GetStringValue(cp_json_get(step, "type"));
    if (!type)
        return "";
    bool scoped = strncmp(type, "mmdet.", 6) == 0 || strncmp(type, "mmcv.", 5) == 0 ||
                  strcmp(type, "mmrotate.RandomRotate") == 0;
    return scoped ? strchr(type, '.') + 1 : type;
}

bool cp_step_has_type(const cJSON *step, const char *type)
{
    return strcmp(cp_step_type(step), type) == 0;
}

bool cp_step_takes_view(const cJSON *step)
{
    return cp_step_has_type(step, "RandomFlip") ||
           (cp_step_has_type(step, "Resize") && !cJSON_IsTrue(cp_json_get(step, "override")));
}

static bool holds_text(const cJSON *step, const char *name, const char *text)
{
    const char *given = cJSON_GetStringValue(cp_json_get(step, name));
    return given && strcmp(given, text) == 0;
}

static double number_or(const cJSON *step, const char *name, double fallback)
{
    const cJSON *given = cp_json_get(step, name);
    return given ? given->valuedouble : fallback;
}

/* Takes `value`, which is NULL if it could not be made. */
static void put(cp_step_edit *edit, const char *name, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(edit->step, name);
    if (!cJSON_AddItemToObject(edit->step, name, value)) {
        cJSON_Delete(value);
        edit->out_of_memory = true;
    }
}

static void copy_as(cp_step_edit *edit, const char *name, const cJSON *value)
{
    if (value)
        put(edit, name, cJSON_Duplicate(value, true));
}

static void carry(cp_step_edit *edit, const char *old_name, const char *new_name)
{
    copy_as(edit, new_name, cp_json_get(edit->step, old_name));
}

static void retype(cp_step_edit *edit, const char *type)
{
    put(edit, "type", cJSON_CreateString(type));
}

/* ---- The rewrites ---- */

static const char *rewrite_load_image(cp_step_edit *edit)
{
    return holds_text(edit->step, "channel_order", "rgb")
               ? "channel_order must be bgr, as a pipeline's colours are; the loader's options order a "
                 "batch's"
               : NULL;
}

static const char *rewrite_load_annotations(cp_step_edit *edit)
{
    return cJSON_IsTrue(cp_json_get(edit->step, "denorm_bbox"))
               ? "denorm_bbox must be false, because COCO's boxes are in pixels"
               : NULL;
}

static cJSON *keep_ratio_of(const cJSON *resize)
{
    return cJSON_CreateBool(!cJSON_IsFalse(cp_json_get(resize, "keep_ratio")));
}

/* 2.x draws the long side and then the short one, in whichever order each size has them. */
static void put_long_side_first(cp_step_edit *edit, const cJSON *sizes)
{
    cJSON *ordered = cJSON_CreateArray();
    for (const cJSON *size = sizes->child; size; size = size->next) {
        const cJSON *first = size->child ? size->child : size, *second = size->child ? first->next : size;
        const int sides[] = {CP_MAX(first->valueint, second->valueint),
                             CP_MIN(first->valueint, second->valueint)};
        edit->out_of_memory |= !ordered || !cJSON_AddItemToArray(ordered, cJSON_CreateIntArray(sides, 2));
    }
    put(edit, "scale", ordered);
}

static const char *rewrite_resize(cp_step_edit *edit)
{
    const cJSON *sizes = cp_json_get(edit->step, "img_scale"),
                *ratios = cp_json_get(edit->step, "ratio_range");
    if (!sizes)
        return "it needs img_scale, unless it is among the transforms of a MultiScaleFlipAug that has one";
    bool listed = cJSON_IsArray(sizes->child);
    int count = listed ? cJSON_GetArraySize(sizes) : 1;
    if (ratios && count > 1)
        return "with ratio_range, img_scale is one size";
    if (ratios && ratios->child && ratios->child->valuedouble > ratios->child->next->valuedouble)
        return "put the smaller number of ratio_range first";

    if (count == 1) {
        copy_as(edit, "scale", listed ? sizes->child : sizes);
    } else if (holds_text(edit->step, "multiscale_mode", "value")) {
        retype(edit, "RandomChoiceResize");
        copy_as(edit, "scales", sizes);
    } else if (count == 2) {
        retype(edit, "RandomResize");
        put_long_side_first(edit, sizes);
    } else {
        return "a range has two sizes in img_scale; to choose among more, set multiscale_mode to value";
    }
    if (ratios)
        retype(edit, "RandomResize");
    put(edit, "keep_ratio", keep_ratio_of(edit->step));
    carry(edit, "bbox_clip_border", "clip_object_border");
    return NULL;
}

static const char *rewrite_flip(cp_step_edit *edit)
{
    const cJSON *chances = cp_json_get(edit->step, "flip_ratio");
    if (!chances)
        return "it needs flip_ratio, unless it is among the transforms of a MultiScaleFlipAug";
    int count = cJSON_GetArraySize(chances);
    if (count > 1 && count != cJSON_GetArraySize(cp_json_get(edit->step, "direction")))
        return "give one flip_ratio, or one for each direction";
    double total = 0;
    for (const cJSON *chance = chances->child; chance; chance = chance->next)
        total += chance->valuedouble;
    copy_as(edit, "prob", chances);
    return total > 1 + 1e-9 ? "the numbers of flip_ratio may add up to at most 1" : NULL;
}

/* The thresholds of Mosaic, MixUp and RandomAffine do nothing unless skip_filter is false. */
static const char *rewrite_filtering(cp_step_edit *edit)
{
    return cJSON_IsFalse(cp_json_get(edit->step, "skip_filter"))
               ? "skip_filter must be true; to drop small boxes, put FilterAnnotations after this step"
               : NULL;
}

static const char *rewrite_mixup(cp_step_edit *edit)
{
    /* 3.x takes it as the chance of no flip. */
    if (cp_json_get(edit->step, "flip_ratio"))
        put(edit, "flip_ratio", cJSON_CreateNumber(1 - number_or(edit->step, "flip_ratio", 0)));
    return rewrite_filtering(edit);
}

static const char *rewrite_rotate(cp_step_edit *edit)
{
    if (!cp_json_get(edit->step, "level"))
        return "it needs level";
    if (cp_json_get(edit->step, "center") || number_or(edit->step, "scale", 1) != 1)
        return "it turns about the middle and keeps the size, so remove center and scale; ShiftScaleRotate "
               "scales";
    put(edit, "prob", cJSON_CreateNumber(number_or(edit->step, "prob", 0.5)));
    /* 3.x takes it as the chance of a positive angle. */
    put(edit, "reversal_prob", cJSON_CreateNumber(1 - number_or(edit->step, "random_negative_prob", 0.5)));
    carry(edit, "max_rotate_angle", "max_mag");
    carry(edit, "img_fill_val", "img_border_value");
    return NULL;
}

static const char *rewrite_auto_augment(cp_step_edit *edit)
{
    const cJSON *policies = cp_json_get(edit->step, "policies");
    if (policies && !cJSON_GetArraySize(policies))
        return "give policies at least one list of transforms";
    retype(edit, "RandomChoice");
    put(edit, "transforms", policies ? cJSON_Duplicate(policies, true) : cp_auto_augment_policies());
    return NULL;
}

static const char *rewrite_rand_augment(cp_step_edit *edit)
{
    if (!cp_json_get(edit->step, "aug_space"))
        put(edit, "aug_space", cp_rand_augment_space());
    return NULL;
}

static const char *rewrite_packing(cp_step_edit *edit)
{
    retype(edit, "PackDetInputs");
    return NULL;
}

static bool moves_no_pixel(const cJSON *step)
{
    return cp_step_has_type(step, "Normalize") || cp_step_has_type(step, "LoadAnnotations");
}

/* Leaves an empty list, so that the steps after it keep their positions. Returns that list. */
static cJSON *blank_out(cp_step_edit *edit, cJSON *list, cJSON *step)
{
    cJSON *blank = cJSON_CreateArray();
    edit->out_of_memory |= !blank;
    return blank && cJSON_ReplaceItemViaPointer(list, step, blank) ? blank : step;
}

static void put_resize_cfg(cp_step_edit *edit, const cJSON *resize)
{
    cp_step_edit settings = {.step = cJSON_CreateObject()};
    retype(&settings, "Resize");
    put(&settings, "keep_ratio", keep_ratio_of(resize));
    copy_as(&settings, "interpolation", cp_json_get(resize, "interpolation"));
    put(edit, "resize_cfg", settings.step);
    edit->out_of_memory |= settings.out_of_memory;
}

/* 2.x only tells the Resize and RandomFlip among its transforms what to do. 3.x does it first, itself. */
static const char *rewrite_views(cp_step_edit *edit)
{
    if (!cp_json_get(edit->step, "img_scale") == !cp_json_get(edit->step, "scale_factor"))
        return "give it either img_scale or scale_factor";
    cJSON *list = cJSON_GetObjectItemCaseSensitive(edit->step, "transforms");
    if (!cJSON_IsArray(list))
        return "it needs a list of transforms";
    bool wants_flips = cJSON_IsTrue(cp_json_get(edit->step, "flip")), resizes = false, flips = false,
         moved = false;
    for (cJSON *step = list->child; step; step = step->next) {
        bool is_resize = cp_step_takes_view(step) && cp_step_has_type(step, "Resize");
        if (!cp_step_takes_view(step)) {
            moved |= !moves_no_pixel(step);
            continue;
        }
        if (moved && (is_resize || wants_flips))
            return "views are resized and flipped first, so put Resize and RandomFlip first among its "
                   "transforms";
        if (is_resize)
            put_resize_cfg(edit, step);
        resizes |= is_resize;
        flips |= !is_resize;
        step = blank_out(edit, list, step);
    }
    if (resizes)
        carry(edit, "img_scale", "scales");
    else
        cJSON_DeleteItemFromObjectCaseSensitive(edit->step, "scale_factor");
    put(edit, "allow_flip", cJSON_CreateBool(wants_flips && flips));
    return NULL;
}

/* ---- The differences ---- */

#define ARGS(...) ((const cp_arg[]){__VA_ARGS__, {0}})
#define NAMES CP_CHOICES
/* clang-format off */
#define FLAG(name) {name, .kind = CP_ARG_BOOL}
#define UNUSED(name) {name, .kind = CP_ARG_UNUSED}
/* clang-format on */
#define FILTER_ARGS FLAG("skip_filter"), UNUSED("min_bbox_size")
#define SHAPE_FILTER_ARGS FILTER_ARGS, UNUSED("min_area_ratio"), UNUSED("max_aspect_ratio")

static const cp_spelling spellings[] = {
    {"LoadImageFromFile",
     .old_args = ARGS({"channel_order", CP_ARG_CHOICE, .choices = CP_CHOICES("bgr", "rgb")}),
     .new_names = NAMES("backend_args", "imdecode_backend", "ignore_empty"), .rewrite = rewrite_load_image},
    {"LoadAnnotations", .old_args = ARGS(FLAG("denorm_bbox")),
     .new_names = NAMES("backend_args", "imdecode_backend", "box_type"), .rewrite = rewrite_load_annotations},
    {"Resize",
     .old_args = ARGS({"img_scale", CP_ARG_PAIRS, CP_PIXELS},
                      {"multiscale_mode", CP_ARG_CHOICE, .choices = CP_CHOICES("range", "value")},
                      {"ratio_range", CP_ARG_PAIR, .min = 0.001, .max = 1000}, FLAG("bbox_clip_border"),
                      FLAG("override")),
     .new_names = NAMES("scale", "scale_factor", "clip_object_border"), .rewrite = rewrite_resize},
    {"RandomFlip", .old_args = ARGS({"flip_ratio", CP_ARG_NUMBERS, .max = 1}),
     .new_names = NAMES("prob", "swap_seg_labels"), .rewrite = rewrite_flip},
    {"RandomCrop", .height_first = "crop_size"},
    {"Pad", .height_first = "size"},
    {"Mosaic", .old_args = ARGS(FILTER_ARGS), .height_first = "img_scale", .rewrite = rewrite_filtering},
    {"MixUp", .old_args = ARGS(SHAPE_FILTER_ARGS), .height_first = "img_scale", .rewrite = rewrite_mixup},
    {"RandomAffine", .old_args = ARGS(SHAPE_FILTER_ARGS), .height_first = "border",
     .rewrite = rewrite_filtering},
    {"Rotate",
     .old_args = ARGS(
         {"scale", CP_ARG_NUMBER, .max = 1e9}, UNUSED("center"), {"img_fill_val", CP_ARG_COLOR, .max = 255},
         {"max_rotate_angle", CP_ARG_NUMBER, .max = 180}, {"random_negative_prob", CP_ARG_NUMBER, .max = 1}),
     .new_names = NAMES("min_mag", "max_mag", "reversal_prob", "img_border_value", "mask_border_value",
                        "interpolation"),
     .rewrite = rewrite_rotate},
    {"Albu", .old_args = ARGS(FLAG("update_pad_shape"))},
    {"MultiScaleFlipAug", .old_args = ARGS({"img_scale", CP_ARG_PAIRS, CP_PIXELS}, FLAG("flip")),
     .new_names = NAMES("scales", "allow_flip", "resize_cfg", "flip_cfg"), .rewrite = rewrite_views},
    {"AutoAugment", .old_args = ARGS({"policies", .kind = CP_ARG_STEPS}), .new_names = NAMES("transforms"),
     .alias_of = "RandomChoice", .rewrite = rewrite_auto_augment},
    {"RandAugment", .alias_of = "RandAugment", .rewrite = rewrite_rand_augment},
    {"RandomCenterCropPad", .height_first = "crop_size"},
    {"DefaultFormatBundle", 2, ARGS(UNUSED("img_to_float"), UNUSED("pad_val")), .rewrite = rewrite_packing},
    {"ImageToTensor", 2, ARGS(UNUSED("keys")), .rewrite = rewrite_packing},
    {"Collect", 2, ARGS(UNUSED("keys"), UNUSED("meta_keys")), .rewrite = rewrite_packing},
    {"PackDetInputs", .only_in = 3},
    {"RandomResize", .only_in = 3},
    {"RandomChoiceResize", .only_in = 3},
    {"CachedMosaic", .only_in = 3},
    {"CachedMixUp", .only_in = 3},
    {"RandomChoice", .only_in = 3},
    {"RandomApply", .only_in = 3},
};

const cp_spelling *cp_spelling_of(const cJSON *step)
{
    for (size_t i = 0; i < CP_COUNT(spellings); i++)
        if (cp_step_has_type(step, spellings[i].type))
            return &spellings[i];
    return NULL;
}

const cJSON *cp_step_ambiguous_size(const cJSON *step)
{
    const cp_spelling *spelling = cp_spelling_of(step);
    if (!spelling || !spelling->height_first || holds_text(step, "crop_type", "absolute_range") ||
        holds_text(step, "crop_type", "relative_range"))
        return NULL;
    const cJSON *size = cp_json_get(step, spelling->height_first);
    bool is_pair = cJSON_IsArray(size) && cJSON_GetArraySize(size) == 2;
    return is_pair && size->child->valuedouble != size->child->next->valuedouble ? size : NULL;
}
