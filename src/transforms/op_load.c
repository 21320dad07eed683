/* The loading and packing steps. The loader always does both, so these only carry settings. */
#include "transforms/op.h"

const cp_op cp_op_load_image = {
    .name = "LoadImageFromFile",
    .help = "Optional. Images are always loaded, upright and in 8-bit colour.",
    .args =
        (const cp_arg[]){
            {"color_type", CP_ARG_CHOICE, "\"color\"", .choices = CP_CHOICES("color"),
             .help = "grey images are repeated over three channels"},
            {"to_float32", .kind = CP_ARG_UNUSED},
            {"imdecode_backend", .kind = CP_ARG_UNUSED},
            {"ignore_empty", .kind = CP_ARG_UNUSED},
            {"backend_args", .kind = CP_ARG_UNUSED},
            {"file_client_args", .kind = CP_ARG_UNUSED},
            {0},
        },
};

enum { WITH_MASK, WITH_SEG };

static const char *prepare_annotations(cp_step *step, cp_pipeline *pipeline)
{
    pipeline->with_masks = cp_arg_int(step, WITH_MASK);
    return cp_arg_int(step, WITH_SEG) ? "semantic maps are not supported, so set with_seg to false" : NULL;
}

const cp_op cp_op_load_annotations = {
    .name = "LoadAnnotations",
    .help = "Optional; without it masks are loaded. Wherever it stands, labels follow every transform. RLE "
            "instances are kept whatever poly2mask says.",
    .args =
        (const cp_arg[]){
            [WITH_MASK] = {"with_mask", CP_ARG_BOOL, "false", .help = "false gives boxes alone"},
            [WITH_SEG] = {"with_seg", CP_ARG_BOOL, "false", .help = "must be false"},
            {"with_bbox", .kind = CP_ARG_UNUSED},
            {"with_label", .kind = CP_ARG_UNUSED},
            {"poly2mask", .kind = CP_ARG_UNUSED},
            {"box_type", .kind = CP_ARG_UNUSED},
            {"imdecode_backend", .kind = CP_ARG_UNUSED},
            {"backend_args", .kind = CP_ARG_UNUSED},
            {"file_client_args", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_annotations,
};

const cp_op cp_op_pack = {
    .name = "PackDetInputs",
    .help = "Optional. Samples are always packed into batches.",
    .args = (const cp_arg[]){{"meta_keys", .kind = CP_ARG_UNUSED}, {0}},
};
