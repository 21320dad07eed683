#include "transforms/unknown.h"

#include <string.h>

#include "transforms/op.h"

/* Transforms of MMDetection and Albumentations that we lack, under the one of ours that is most like them. */
static const struct {
    const char *ours;
    const char *const *theirs;
} substitutes[] = {
    {"YOLOXHSVRandomAug", CP_CHOICES("HueSaturationValue", "RGBShift", "Color", "ColorTransform")},
    {"PhotoMetricDistortion", CP_CHOICES("ColorJitter", "ChannelShuffle")},
    {"RandomBrightnessContrast",
     CP_CHOICES("CLAHE", "RandomGamma", "RandomBrightness", "RandomContrast", "RandomToneCurve", "Equalize",
                "AutoContrast", "Brightness", "Contrast")},
    {"GaussianBlur", CP_CHOICES("Blur", "MotionBlur", "AdvancedBlur", "Defocus")},
    {"Cutout", CP_CHOICES("CoarseDropout", "GridDropout")},
    {"CutOut", CP_CHOICES("RandomErasing")},
    {"RandomCrop", CP_CHOICES("MinIoURandomCrop", "RandomCenterCropPad", "CenterCrop", "RandomSizedCrop",
                              "RandomResizedCrop", "RandomSizedBBoxSafeCrop", "BBoxSafeRandomCrop")},
    {"Resize", CP_CHOICES("FixScaleResize", "FixShapeResize", "ResizeShortestEdge", "LongestMaxSize",
                          "SmallestMaxSize")},
    {"RandomResize", CP_CHOICES("RandomScale", "Expand")},
    {"RandomAffine", CP_CHOICES("Affine", "Perspective", "ShearX", "ShearY")},
    {"ShiftScaleRotate", CP_CHOICES("RandomShift", "TranslateX", "TranslateY", "SafeRotate")},
    {"RandomRotate90", CP_CHOICES("Transpose", "D4")},
    {"Pad", CP_CHOICES("PadIfNeeded")},
};

static const char *substitute_for(const char *type)
{
    for (size_t i = 0; i < CP_COUNT(substitutes); i++)
        for (const char *const *name = substitutes[i].theirs; *name; name++)
            if (strcmp(*name, type) == 0)
                return substitutes[i].ours;
    return NULL;
}

cp_status cp_refuse_transform(const cp_suggestion *suggestion, cp_error *error)
{
    const char *substitute = substitute_for(suggestion->given);
    if (substitute)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "this transform is not supported; remove it, or use %s, the nearest in effect",
                       substitute);
    if (suggestion->plausible)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "unknown transform; did you mean \"%s\"? `cocoprep transforms` lists them all",
                       suggestion->nearest);
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "unknown transform, or one that is not supported; remove it, or use one that `cocoprep "
                   "transforms` lists");
}
