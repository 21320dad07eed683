#include "model/config/test_settings.h"

#include "model/config/section.h"

enum { SMALLEST_USUAL_TILE = 512 };

enum { SCORE, MASK, DETECTIONS, CANDIDATES, CROPS, CENTERS, TILE, OVERLAP, CAP_PIXELS };

const cp_arg cd_test_keys[] = {
    [SCORE] = {.name = "score_thr",
               CD_FRACTION,
               .help = "Detections with a lower score are dropped. The default is [the "
                       "model's](#defaults-of-each-family)."},
    [MASK] = {.name = "mask_thr_binary",
              .kind = CP_ARG_NUMBER,
              .min = 0.001,
              .max = 0.999,
              .help = "A mask has the pixels whose probability is above this. The default is 0.5."},
    [DETECTIONS] = {.name = "max_per_img",
                    CD_COUNT_UP_TO(1e6),
                    .help = "This is the cap on the detections of an image. The default is 1.25 times the "
                            "largest instance count, rounded up to a multiple of 100."},
    [CANDIDATES] = {.name = "nms_pre",
                    CD_COUNT_UP_TO(1e7),
                    .help = "Each level gives NMS at most this many candidates. The default is ten times the "
                            "cap, and at least 1,000."},
    [CROPS] = {.name = "crop_masks",
               .kind = CP_ARG_BOOL,
               .help = "Each mask is cut to its box and 2 pixels more. The default is true with the windowed "
                       "mask loss, and otherwise false."},
    [CENTERS] = {.name = "center_masks",
                 .kind = CP_ARG_BOOL,
                 .help = "This undoes the half pixel by which MMDetection's sampling of targets shifts every "
                         "mask up and left. The default is false."},
    [TILE] = {.name = "tile_size",
              .kind = CP_ARG_NUMBER,
              .max = CP_MAX_SIDE,
              .whole = true,
              .help = "Larger images are predicted in [tiles](trainer.md#tiles) of this side, unless it is "
                      "0. The default is twice the size of a training sample, from 512 to 1,344 pixels, or "
                      "that size itself if it is larger."},
    [OVERLAP] = {.name = "tile_overlap",
                 CD_COUNT_UP_TO(CP_MAX_SIDE),
                 .help = "Neighbouring tiles share this many pixels. The default is an eighth of a tile, and "
                         "at least 96."},
    [CAP_PIXELS] =
        {.name = "cap_pixels",
         CD_COUNT_UP_TO(1e10),
         .help = "The cap grows in proportion for images with more pixels than this. The default is the area "
                 "of the largest training image. If only `max_per_img` is given, each tile has that cap."},
    {.name = "min_bbox_size",
     .kind = CP_ARG_NUMBER,
     .max = 0,
     .help = "This key of MMDetection's is accepted if it is 0."},
    {.name = "nms",
     CD_ANY_VALUE,
     .help = "This section has a `type`, which is `nms` or the linear `soft_nms`, and an `iou_threshold`. "
             "The defaults are `nms` and [the model's threshold](#defaults-of-each-family)."},
    {0},
};

static cp_status read_nms(const cJSON *section, cd_test_settings *settings, cp_error *error)
{
    enum { TYPE, IOU };
    const cp_arg keys[] = {
        [TYPE] = {.name = "type", .kind = CP_ARG_CHOICE, .choices = CP_CHOICES("nms", "soft_nms")},
        [IOU] = {.name = "iou_threshold", CD_FRACTION},
        {0},
    };
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(section, "test.nms", keys, v, error));
    settings->suppression = (cd_suppression)cd_number_or(&v[TYPE], settings->suppression);
    settings->iou_threshold = cd_number_or(&v[IOU], settings->iou_threshold);
    return CP_OK;
}

static cp_status read_test(const cJSON *section, cd_test_settings *settings, cp_error *error)
{
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(section, "test", cd_test_keys, v, error));
    settings->score_threshold = cd_number_or(&v[SCORE], settings->score_threshold);
    settings->mask_threshold = cd_number_or(&v[MASK], settings->mask_threshold);
    settings->max_detections = (int)cd_number_or(&v[DETECTIONS], settings->max_detections);
    settings->candidates = (int)cd_number_or(&v[CANDIDATES], settings->candidates);
    settings->cap_pixels = cd_number_or(&v[CAP_PIXELS], v[DETECTIONS].count ? 0 : settings->cap_pixels);
    settings->crops_masks = cd_number_or(&v[CROPS], settings->crops_masks) > 0;
    settings->centers_masks = cd_number_or(&v[CENTERS], settings->centers_masks) > 0;
    if (v[TILE].count)
        settings->tile_size = v[TILE].numbers[0] > 0 ? (int)v[TILE].numbers[0] : -1;
    settings->tile_overlap = (int)cd_number_or(&v[OVERLAP], settings->tile_overlap);
    return read_nms(cp_json_get(section, "nms"), settings, error);
}

cp_status cd_test_settings_read(const cJSON *section, const char *name, cd_test_settings *settings,
                                cp_error *error)
{
    cp_status status = read_test(section, settings, error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s", name);
    return status;
}

void cd_put_test_settings(cp_buffer *out, const cd_test_settings *settings)
{
    cp_put_open(out, NULL, '{');
    cp_put_double(out, "score_thr", settings->score_threshold);
    cp_put_double(out, "mask_thr_binary", settings->mask_threshold);
    cp_put_int(out, "max_per_img", settings->max_detections);
    if (settings->candidates)
        cp_put_int(out, "nms_pre", settings->candidates);
    if (settings->cap_pixels > 0)
        cp_put_int(out, "cap_pixels", (int64_t)settings->cap_pixels);
    if (settings->crops_masks)
        cp_put_bool(out, "crop_masks", true);
    if (settings->centers_masks)
        cp_put_bool(out, "center_masks", true);
    if (settings->tile_size)
        cp_put_int(out, "tile_size", CP_MAX(settings->tile_size, 0));
    if (settings->tile_overlap)
        cp_put_int(out, "tile_overlap", settings->tile_overlap);
    cp_put_open(out, "nms", '{');
    cp_put_string(out, "type", settings->suppression == CD_SOFT_NMS ? "soft_nms" : "nms");
    cp_put_double(out, "iou_threshold", settings->iou_threshold);
    cp_put_close(out, '}');
    cp_put_close(out, '}');
}

int cd_detection_cap_for(size_t most_instances)
{
    size_t cap = cp_size_align(most_instances + most_instances / 4, 100);
    return (int)CP_CLAMP(cap, 100, 1000000);
}

int cd_tile_side_for_crops(int width, int height)
{
    return CP_MAX(2 * CP_MAX(width, height), SMALLEST_USUAL_TILE);
}
