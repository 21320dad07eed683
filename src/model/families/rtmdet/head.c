#include "model/families/rtmdet/head.h"

#include "model/ops/operations.h"
#include "model/parts/cspnext.h"

enum { TOWER = 2, MASK_CONVS = 4, FINE_CHANNELS = 32 };

static int mask_features(const cd_builder *b, const int levels[CD_LEVELS])
{
    int channels = cd_channels_of(b, levels[0]);
    int all[CD_LEVELS] = {levels[0]};
    for (int i = 1; i < CD_LEVELS; i++)
        all[i] = cd_upsample_bilinear(b, levels[i], levels[0]);
    int x = cd_concat(b, all, CD_LEVELS);
    x = cd_projection(b, cd_name_of("bbox_head.mask_head.fusion_conv"), x, channels, 0);
    for (int i = 0; i < MASK_CONVS; i++)
        x = cd_silu_conv(b, cd_name_of("bbox_head.mask_head.stacked_convs.%d", i), x, channels, 3, 1);
    return cd_projection(b, cd_name_of("bbox_head.mask_head.projection"), x, CD_PROTOTYPES, 0);
}

/* MMDetection has no such layers: its mask features, upsampled and sharpened by the backbone's finest map. */
static int fine_mask_features(const cd_builder *b, int features, int details)
{
    int x = cd_concat(b, (int[]){cd_upsample_bilinear(b, features, details), details}, 2);
    x = cd_silu_conv(b, cd_name_of(CD_FINE_HEAD_PATH "conv"), x, FINE_CHANNELS, 3, 1);
    return cd_projection(b, cd_name_of(CD_FINE_HEAD_PATH "projection"), x, CD_PROTOTYPES, 0);
}

static cd_name tower_path(const char *tower, int level, int i, const char *module)
{
    return cd_name_of("bbox_head.%s_convs.%d.%d.%s", tower, level, i, module);
}

/* In MMDetection the box tower is the class tower under a second name, so its norms run twice in a step. Its
 * filters serve all levels. */
static int shared_tower_layer(const cd_builder *b, int level, int i, int input, const int *filters)
{
    cd_conv_settings conv = cd_plain_conv(cd_channels_of(b, input), 3, 1);
    int x = cd_conv(b, tower_path("cls", level, i, "conv"), input, conv, filters);
    cd_alias_layer(b, x, tower_path("cls", level, i, "conv"));
    cd_alias_layer(b, x, tower_path("reg", level, i, "conv"));
    x = cd_batch_norm(b, tower_path("cls", level, i, "bn"), x, CD_NONE,
                      (cd_norm_settings){.activation = CD_SILU, .updates = 2});
    cd_alias_layer(b, x, tower_path("reg", level, i, "bn"));
    return x;
}

static int classifier(const cd_builder *b, int level, int input, int classes)
{
    cd_builder own = *b;
    own.role = CD_CLASSIFIER;
    int scores =
        cd_projection(&own, cd_name_of(CD_CLASSIFIER_PATH "%d", level), input, classes, CD_ONE_PERCENT_LOGIT);
    cd_add_level(b, scores, 1);
    return scores;
}

/* In strides, from a prior to each side of its first box. The losses weigh a positive by its box's IoU, so
 * an object that is far larger than any first box teaches almost nothing. The levels' sizes rise in equal
 * ratios. */
static float initial_distance(int level, int coarsest_size)
{
    double stock_size = 2 * (CD_FINEST_STRIDE << (CD_LEVELS - 1));
    return coarsest_size ? (float)pow(coarsest_size / stock_size, (double)level / (CD_LEVELS - 1)) : 1;
}

void cd_rtmdet_head(const cd_builder *b, const int levels[CD_LEVELS], const cd_model_options *options,
                    int details, int outputs[CD_HEAD_TENSORS])
{
    int *scores = outputs;
    int *boxes = scores + CD_LEVELS;
    int *kernels = boxes + CD_LEVELS;
    int *features = kernels + CD_LEVELS;
    int channels = cd_channels_of(b, levels[0]);
    *features = mask_features(b, levels);

    int filters[TOWER][CD_MAX_PARAMETERS];
    cd_conv_settings conv = cd_plain_conv(channels, 3, 1);
    for (int i = 0; i < TOWER; i++) {
        cd_layer layer = {.operation = &cd_conv_op,
                          .settings = &conv,
                          .path = tower_path("cls", 0, i, "conv"),
                          .inputs = levels,
                          .input_count = 1};
        cd_add_parameters(b, &layer, filters[i]);
    }
    for (int level = 0; level < CD_LEVELS; level++) {
        int x = levels[level];
        int k = levels[level];
        for (int i = 0; i < TOWER; i++) {
            x = shared_tower_layer(b, level, i, x, filters[i]);
            k = cd_silu_conv(b, cd_name_of("bbox_head.kernel_convs.%d.%d", level, i), k, channels, 3, 1);
        }
        scores[level] = classifier(b, level, x, options->classes);
        boxes[level] = cd_projection(b, cd_name_of("bbox_head.rtm_reg.%d", level), x, 4,
                                     initial_distance(level, options->initial_box_size));
        kernels[level] =
            cd_projection(b, cd_name_of("bbox_head.rtm_kernel.%d", level), k, CD_KERNEL_FLOATS, 0);
    }
    if (details != CD_NONE)
        *features = fine_mask_features(b, *features, details);
}
