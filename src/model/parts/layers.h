/* The layers that detectors are made of, under MMDetection's names for their parameters. Each takes values of
 * the graph, and returns the one that it makes. */
#ifndef CD_MODEL_PARTS_LAYERS_H
#define CD_MODEL_PARTS_LAYERS_H

#include <math.h>

#include "model/graph/builder.h"
#include "model/ops/batch_norm.h"
#include "model/ops/conv.h"

/* `shared` may be NULL. */
int cd_conv(const cd_builder *b, cd_name path, int input, cd_conv_settings settings, const int *shared);

/* False unless the graph has parameters of all those names already. */
bool cd_find_parameters(const cd_builder *b, const cd_name *names, int count, int *numbers);

/* A convolution with a bias, which shares its parameters with any other of the same path. */
int cd_shared_conv(const cd_builder *b, cd_name path, int input, cd_conv_settings settings);

/* `residual` may be CD_NONE. */
int cd_batch_norm(const cd_builder *b, cd_name path, int input, int residual, cd_norm_settings settings);

/* A convolution and a norm with fixed statistics, as one node. `residual` may be CD_NONE. */
int cd_conv_with_fixed_norm(const cd_builder *b, cd_name conv_path, cd_name norm_path, int input,
                            int residual, cd_conv_settings settings);

/* Sets the first value of one of the parameters of the layer that made `value`. */
void cd_start_parameter_at(const cd_builder *b, int value, int parameter, float start);

/* Gives the layer that made `value` a second path in checkpoints. */
void cd_alias_layer(const cd_builder *b, int value, cd_name path);

/* MMCV's ConvModule: "conv" without a bias, "bn" and an activation. */
int cd_conv_module(const cd_builder *b, cd_name path, int input, cd_conv_settings conv,
                   cd_activation activation);

/* A 1x1 convolution with nothing after it, whose biases start at `bias`. */
int cd_projection(const cd_builder *b, cd_name path, int input, int channels, float bias);

/* Adds an operation that has no parameters. */
int cd_add_operation(const cd_builder *b, const cd_operation *operation, const void *settings,
                     const int *inputs, int count);

int cd_add(const cd_builder *b, int first, int second);
int cd_concat(const cd_builder *b, const int *inputs, int count);
int cd_max_pool(const cd_builder *b, int input, int kernel, int stride);

/* To the size of the feature map `like`. */
int cd_upsample_nearest(const cd_builder *b, int input, int like);
int cd_upsample_bilinear(const cd_builder *b, int input, int like);

/* A classifier's biases start here, so that the many negatives do not swamp the first steps. */
#define CD_ONE_PERCENT_LOGIT (-logf(99))

/* Lists a level of the graph, whose classifier made `scores`. */
void cd_add_level(const cd_builder *b, int scores, int priors);

/* Adds a loss, a detection or a mask, and leaves the builder in its phase. */
void cd_add_in_phase(cd_builder *b, cd_phase phase, const cd_operation *operation, const void *settings,
                     const int *inputs, int count);

static inline int cd_channels_of(const cd_builder *b, int value)
{
    return cd_value_of(b, value).channels;
}

static inline cd_conv_settings cd_plain_conv(int channels, int kernel, int stride)
{
    return (cd_conv_settings){.channels = channels, .kernel = kernel, .stride = stride};
}

#endif
