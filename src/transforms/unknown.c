#include "transforms/unknown.h"

#include <string.h>

#include "transforms/op.h"

/* Transforms of MMDetection and Albumentations that we lack, under the one of ours that is most like them. */
static const struct {
    const char *ours;
    const char *const *theirs;
} substitutes[] = {
    {"Color", CP_CHOICES("ColorTransform")},
    {"RandomBrightnessContrast", CP_CHOICES("RandomBrightness", "RandomContrast")},
    {"RandomGamma", CP_CHOICES("RandomToneCurve")},
    {"GaussianBlur", CP_CHOICES("AdvancedBlur", "Defocus")},
    {"GaussNoise", CP_CHOICES("ISONoise", "MultiplicativeNoise")},
    {"CoarseDropout", CP_CHOICES("GridDropout")},
    {"RandomCrop", CP_CHOICES("CenterCrop", "BBoxSafeRandomCrop")},
    {"RandomResizedCrop", CP_CHOICES("RandomSizedCrop", "RandomSizedBBoxSafeCrop")},
    {"Resize", CP_CHOICES("ResizeShortestEdge", "LongestMaxSize", "SmallestMaxSize")},
    {"RandomResize", CP_CHOICES("RandomScale")},
    {"Affine", CP_CHOICES("SafeRotate", "Shear", "Translate")},
    {"GridDistortion", CP_CHOICES("OpticalDistortion", "PiecewiseAffine")},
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
