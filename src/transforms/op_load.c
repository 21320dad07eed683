/* The loading and packing steps. The loader always does both, so these only carry settings. */
#include "transforms/op.h"

const cp_op cp_op_load_image = {
    .name = "LoadImageFromFile",
    .help = "This step is optional. Images are always loaded, upright and in 8-bit colour.",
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
    pipeline->with_semantic = cp_arg_int(step, WITH_SEG);
    return NULL;
}

const cp_op cp_op_load_annotations = {
    .name = "LoadAnnotations",
    .help = "This step is optional; without it, masks are loaded. Labels follow every transform, wherever it "
            "stands. RLE masks are kept whatever poly2mask says.",
    .args =
        (const cp_arg[]){
            [WITH_MASK] = {"with_mask", CP_ARG_BOOL, "false", .help = "false gives boxes alone"},
            [WITH_SEG] = {"with_seg", CP_ARG_BOOL, "false", .help = "also give semantic maps"},
            {"with_bbox", .kind = CP_ARG_UNUSED},
            {"with_label", .kind = CP_ARG_UNUSED},
            {"with_keypoints", .kind = CP_ARG_UNUSED},
            {"poly2mask", .kind = CP_ARG_UNUSED},
            {"box_type", .kind = CP_ARG_UNUSED},
            {"imdecode_backend", .kind = CP_ARG_UNUSED},
            {"backend_args", .kind = CP_ARG_UNUSED},
            {"file_client_args", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_annotations,
};

static const char *prepare_rescale(cp_step *step, cp_pipeline *pipeline)
{
    pipeline->semantic_scale *= cp_arg_number(step, 0);
    return step->optional ? "it must run for every sample, so take it out of the choice" : NULL;
}

const cp_op cp_op_seg_rescale = {
    .name = "SegRescale",
    .help = "Resizes the semantic map by nearest neighbour.",
    .differences = "It applies to the finished sample, wherever it stands.",
    .args =
        (const cp_arg[]){
            {"scale_factor", CP_ARG_NUMBER, "1", .min = 0.001, .max = 1, .help = "factor for both sides"},
            {"backend", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_rescale,
};

const cp_op cp_op_pack = {
    .name = "PackDetInputs",
    .help = "This step is optional. Samples are always packed into batches.",
    .args = (const cp_arg[]){{"meta_keys", .kind = CP_ARG_UNUSED}, {0}},
};
