#include "model/selftest/cases.h"

#include <string.h>

#include "model/graph/builder.h"
#include "model/ops/rois/rois.h"
#include "model/runtime/batch_fields.h"

static cd_value value_of(const cd_test_input *input)
{
    if (!input->rois)
        return cd_feature_map(input->channels, input->stride);
    cd_value list = cd_roi_list(input->rois);
    return input->side ? cd_roi_map(list, input->channels, input->side) : list;
}

static cd_phase phase_of(const cd_operation *operation, const cd_test_case *test_case)
{
    static const cd_phase phases[] = {[CD_LAYER] = CD_NETWORK,
                                      [CD_LOSS] = CD_TRAINING,
                                      [CD_SELECTION] = CD_TRAINING,
                                      [CD_DETECTION] = CD_DETECTING,
                                      [CD_MASK] = CD_MASKING};
    return operation->kind == CD_SELECTION && test_case->predicts ? CD_MASKING : phases[operation->kind];
}

cp_status cd_build_case(cd_graph *graph, const cd_operation *operation, const cd_test_case *test_case,
                        cp_error *error)
{
    *graph = CD_EMPTY_GRAPH;
    graph->batch_fields = CD_ALL_FIELDS;
    int inputs[CD_MAX_INPUTS];
    int count = 0;
    for (const cd_test_input *input = test_case->inputs;
         count < CD_MAX_INPUTS && (input->channels || input->rois); input++)
        inputs[count++] = cd_graph_add_value(graph, value_of(input));
    cd_builder builder = {
        .graph = graph, .phase = phase_of(operation, test_case), .frozen = test_case->frozen};
    cd_add_layer(&builder, &(cd_layer){.operation = operation,
                                       .settings = test_case->settings,
                                       .inputs = inputs,
                                       .input_count = count});
    return cd_graph_finish(graph, error);
}

cd_distribution cd_input_distribution(const cd_test_case *test_case, int input)
{
    const cd_test_input *given = &test_case->inputs[input];
    return (cd_distribution){.mean = given->mean, .spread = given->spread > 0 ? given->spread : 1};
}

cd_distribution cd_parameter_distribution(const cd_test_case *test_case, const cd_parameter *parameter)
{
    if (strcmp(parameter->name, "running_var") == 0)
        return (cd_distribution){.mean = 2, .spread = 0.2};
    if (strcmp(parameter->name, "running_mean") == 0)
        return (cd_distribution){.mean = test_case->inputs[0].mean - 1, .spread = 1};
    if (strcmp(parameter->name, "edge_weights") == 0)
        return (cd_distribution){.mean = 1, .spread = 0.3};
    return (cd_distribution){.spread = 0.5};
}

static void draw_box(cp_random *random, cd_shape shape, bool rotated, int number, float box[5])
{
    double size = exp2(cp_random_between(random, 1, 6.5));
    for (int axis = 0; axis < 2; axis++) {
        double limit = axis ? shape.height : shape.width;
        double center = cp_random_between(random, -0.1, 1.1) * limit;
        double side = number % 11 == 5 && axis ? 0 : size * cp_random_between(random, 0.6, 1.6);
        box[axis] = (float)(rotated ? center : center - side / 2);
        box[axis + 2] = (float)(rotated ? fmax(side, 0.01) : center + side / 2);
    }
    box[4] = rotated ? (float)cp_random_between(random, -CP_PI / 2, CP_PI / 2) : 0;
    if (!rotated && number % 2)
        cd_clip_to_image(box, shape.width, shape.height);
}

void cd_draw_test_rois(cd_tensor list, cd_shape shape, bool rotated, cp_random *random)
{
    int count = 0;
    for (int image = 0; image < shape.batch; image++) {
        int wanted = list.height / shape.batch * (image ? 1 : 2) / 2 - !image;
        for (int i = 0; i < wanted; i++) {
            cd_roi *roi = &cd_rois_of(list)[count++];
            *roi = (cd_roi){.image = image, .instance = CD_NONE, .label = count % CD_TEST_ROI_CLASSES};
            draw_box(random, shape, rotated, i, roi->box);
        }
    }
    *cd_list_count(list) = count;
}
