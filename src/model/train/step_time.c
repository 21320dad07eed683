#include "model/train/step_time.h"

#include "model/ops/conv.h"
#include "model/ops/operations.h"

/* In 10^9 multiplications a second, over a whole step. Those of AVX2 and AVX-512 are fitted to steps on
 * Zen 5. The portable twin's and a GPU's are guesses at modest ones. */
enum { PORTABLE_CORE = 20, AVX2_CORE = 54, AVX512_CORE = 93, BFLOAT16_CORE = 112, GPU = 1000 };
#define LEAST_STEP_SECONDS 0.015
#define WINOGRAD_SHARE 0.38
#define MULTIPLICATIONS_FOR_AN_OUTPUT 90 /* as long as its norm, activation and trips to memory take */

static int speed_of(const cd_device_choice *device, int threads)
{
    if (device->gpu_index != CD_NONE)
        return GPU;
    unsigned features = cp_cpu_features();
    int core = features & CP_CPU_AVX2 ? AVX2_CORE : PORTABLE_CORE;
    if (features & CP_CPU_AVX512)
        core = device->precision == CD_FLOAT32 ? AVX512_CORE : BFLOAT16_CORE;
    return (int)(core * pow(threads, 0.85));
}

/* For a pixel of its output. The backward pass is two more products, unless the layer is frozen. */
static double multiplications_of(const cd_graph *graph, const cd_node *node)
{
    const cd_conv_settings *conv = node->settings;
    double filters = (double)graph->parameters[node->parameters[CD_CONV_WEIGHT]].count;
    bool is_winograd = conv->kernel == 3 && conv->stride == 1 && !conv->depthwise;
    double forward =
        filters * (is_winograd ? WINOGRAD_SHARE : 1) + MULTIPLICATIONS_FOR_AN_OUTPUT * conv->channels;
    return forward * (node->frozen ? 1 : 3);
}

cd_step_time cd_estimate_step_time(const cd_graph *graph, const cd_device_choice *device, int threads,
                                   const cd_ranks *world)
{
    double speed = -1e9 * cd_all_reduce_max(world, -speed_of(device, threads));
    cd_step_time time = {.least = LEAST_STEP_SECONDS};
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->operation != &cd_conv_op || !cd_node_runs(node, true))
            continue;
        const cd_value *out = &graph->values[node->output];
        double seconds = multiplications_of(graph, node) / speed;
        if (out->domain == CD_ROI_MAP)
            time.per_positive +=
                seconds * out->side * out->side * out->capacity_per_image / graph->most_positives;
        else
            time.per_pixel += seconds / (out->stride * out->stride);
    }
    return time;
}
