/* For the tests against PyTorch and ONNX Runtime: prints each layer's test cases, with their settings,
 * operands and outputs, one JSON object to a line. */
#include "layer_trial.h"

/* In PyTorch's order. */
static void print_map(cd_tensor map)
{
    int pixels = map.height * map.width;
    printf("{\"shape\":[%d,%d,%d,%d],\"values\":[", map.batch, map.channels, map.height, map.width);
    for (int i = 0; i < map.batch * map.channels * pixels; i++)
        printf("%s%.9g", i ? "," : "",
               *element_at(map, i / pixels / map.channels, i % pixels, i / pixels % map.channels));
    printf("]}");
}

/* A row for each: its image, its class, and its box. */
static void print_rois(cd_tensor list)
{
    printf("{\"shape\":[%d,7],\"values\":[", *cd_list_count(list));
    for (int i = 0; i < *cd_list_count(list); i++) {
        const cd_roi *roi = &cd_rois_of(list)[i];
        printf("%s%d,%d", i ? "," : "", roi->image, roi->label);
        for (int side = 0; side < 5; side++)
            printf(",%.9g", roi->box[side]);
    }
    printf("]}");
}

static void print_parameter(const cd_parameter *parameter, const float *values)
{
    printf(",\"%s\":{\"shape\":[", parameter->name);
    for (int i = 0; i < parameter->rank; i++)
        printf("%s%d", i ? "," : "", parameter->shape[i]);
    printf("],\"values\":[");
    for (size_t i = 0; i < parameter->count; i++)
        printf("%s%.9g", i ? "," : "", values[i]);
    printf("]}");
}

static void print_node(const cd_operation *operation, const cd_test_case *test_case)
{
    cp_buffer settings = {0};
    if (operation->put_settings)
        operation->put_settings(&settings, test_case->settings);
    printf("\"node\":{\"operation\":\"%s\",\"settings\":{%s},\"input_stride\":%d,\"batch_statistics\":%s}",
           operation->name, cp_buffer_string(&settings), test_case->inputs[0].stride,
           test_case->predicts || test_case->frozen ? "false" : "true");
    cp_buffer_free(&settings);
}

static void print_case(const cd_operation *operation, const cd_test_case *test_case)
{
    layer_trial t;
    open_trial(&t, operation, test_case, 0);
    printf("{\"name\":\"%s\",", test_case->name);
    print_node(operation, test_case);
    printf(",\"inputs\":[");
    for (int i = 0; i < t.call.node->input_count; i++) {
        printf("%s", i ? "," : "");
        (t.graph.values[i].domain == CD_LIST ? print_rois : print_map)(t.call.in[i]);
    }
    printf("]");
    for (int i = 0; i < t.call.node->parameter_count; i++)
        print_parameter(&t.graph.parameters[t.call.node->parameters[i]], t.call.parameters[i]);
    run_trial(&t, false);
    printf(",\"output\":");
    print_map(t.call.out);
    printf("}\n");
    close_trial(&t);
}

int main(void)
{
    for (const cd_operation *const *operation = cd_operations; *operation; operation++)
        for (const cd_test_case *test_case = (*operation)->cases; test_case->name; test_case++)
            if ((*operation)->kind == CD_LAYER)
                print_case(*operation, test_case);
    return 0;
}
