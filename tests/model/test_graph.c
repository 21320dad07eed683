/* Shape inference, and what it and the back ends refuse. */
#include "model/families/families.h"
#include "toy.h"

static const cd_shape odd = {.batch = 1, .height = 75, .width = 130};

static cd_builder begin(cd_graph *graph, int channels)
{
    *graph = CD_EMPTY_GRAPH;
    cd_graph_add_value(graph, cd_feature_map(channels, 1));
    return (cd_builder){.graph = graph};
}

static void assert_sides(const cd_graph *graph, int value, int channels, int height, int width)
{
    cd_tensor tensor = cd_value_tensor(&(cd_capacity){.graph = graph}, value, odd);
    assert_int_equal(tensor.channels, channels);
    assert_int_equal(tensor.height, height);
    assert_int_equal(tensor.width, width);
}

/* PyTorch's sides are floor((side + 2 padding - kernel) / stride) + 1. */
static void a_resnet_stem_of_one_channel_has_pytorchs_shapes(void **state)
{
    (void)state;
    cd_graph graph;
    cd_builder b = begin(&graph, 1);
    b.frozen = true;
    int stem = cd_conv_module(&b, cd_name_of("stem"), 0, cd_plain_conv(64, 7, 2), CD_RELU);
    int pooled = cd_max_pool(&b, stem, 3, 2);
    b.frozen = false;
    int block = cd_conv(&b, cd_name_of("block"), pooled, cd_plain_conv(128, 3, 2), NULL);
    assert_ok(cd_graph_finish(&graph, &error));
    assert_sides(&graph, stem, 64, 38, 65);
    assert_sides(&graph, pooled, 64, 19, 33);
    assert_sides(&graph, block, 128, 10, 17);
    assert_false(((const cd_conv_settings *)graph.nodes[0].settings)->depthwise);
    assert_false(graph.values[pooled].needs_gradient);
    assert_true(graph.values[block].needs_gradient);
    assert_int_equal(cd_trained_floats(&graph), 128 * 64 * 3 * 3);
    cd_graph_free(&graph);
}

static void assert_refused(cd_graph *graph, const char *reason)
{
    assert_fails(cd_graph_finish(graph, &error), CP_ERROR_ARGUMENT, reason);
    cd_graph_free(graph);
}

static void impossible_layers_are_refused_by_name(void **state)
{
    (void)state;
    cd_name path = cd_name_of("neck.0");
    cd_graph graph;
    cd_builder b = begin(&graph, 8);
    int x = cd_conv(&b, path, 0, cd_plain_conv(8, 2, 1), NULL);
    cd_max_pool(&b, x, 3, 2); /* a builder goes on, and the first refusal stays */
    assert_refused(&graph, "layer \"neck.0\" (conv): its kernel must be odd");

    b = begin(&graph, 8);
    cd_conv(&b, path, 0, (cd_conv_settings){.channels = 16, .kernel = 3, .stride = 1, .depthwise = true},
            NULL);
    assert_refused(&graph, "cannot turn 8 channels into 16");

    b = begin(&graph, 12);
    cd_concat(&b, (int[]){0, 0}, 2);
    assert_refused(&graph, "12 channels");

    b = begin(&graph, 8);
    add_toy_layer(&b, &cd_add_op, (int[]){0, cd_max_pool(&b, 0, 3, 2)}, 2);
    assert_refused(&graph, "differ in shape");

    b = begin(&graph, 8);
    cd_upsample_nearest(&b, 0, cd_max_pool(&b, 0, 3, 2));
    assert_refused(&graph, "from stride 1 to stride 2");

    b = begin(&graph, 8);
    add_toy_layer(&b, &cd_relu_op, (int[]){0, 0}, 2);
    assert_refused(&graph, "not 2");

    b = begin(&graph, 8);
    cd_conv(&b, path, 0, cd_plain_conv(8, 1, 1), NULL);
    cd_conv(&b, path, 0, cd_plain_conv(8, 3, 1), (int[]){0});
    assert_refused(&graph, "shares has another shape");

    b = begin(&graph, 8);
    add_toy_layer(&b, &cd_rtmdet_detect_op, (int[]){0, 0, 0, 0, 0, 0}, 6);
    assert_refused(&graph, "at stride 8");
}

static void assert_not_planned(cd_graph *graph, const char *reason)
{
    assert_ok(cd_graph_finish(graph, &error));
    cd_engine engine = {.backend = cd_cpu_backend(0),
                        .capacity = {.graph = graph, .training = odd, .threads = 1}};
    assert_fails(cd_engine_plan(&engine, &error), CP_ERROR_ARGUMENT, reason);
    cd_engine_free(&engine);
    cd_graph_free(graph);
}

static void a_back_end_refuses_when_the_plan_is_made(void **state)
{
    (void)state;
    cd_graph graph;
    cd_builder b = begin(&graph, 8);
    cd_conv(&b, cd_name_of("x"), 0,
            (cd_conv_settings){.channels = 8, .kernel = 3, .stride = 2, .depthwise = true}, NULL);
    assert_not_planned(&graph, "the CPU cannot run this model's conv: a depthwise");

    b = begin(&graph, 8);
    b.phase = CD_TRAINING;
    add_toy_layer(&b, &toy_loss_op, (int[]){0}, 1);
    assert_not_planned(&graph, "toy_loss: it has no kernel");
}

static void a_norm_is_not_fused_past_a_relu(void **state)
{
    (void)state;
    for (int relu = 0; relu < 2; relu++) {
        cd_graph graph;
        cd_builder b = begin(&graph, 8);
        cd_conv_settings conv = {.channels = 8, .kernel = 1, .stride = 1, .relu = relu};
        cd_conv_module(&b, cd_name_of("x"), 0, conv, CD_SILU);
        assert_ok(cd_graph_finish(&graph, &error));
        cd_engine engine = {.backend = cd_cpu_backend(0),
                            .capacity = {.graph = &graph, .predicting = odd, .threads = 1}};
        assert_ok(cd_engine_plan(&engine, &error));
        assert_int_equal(engine.predicting.instructions[0].fused, !relu);
        cd_engine_free(&engine);
        cd_graph_free(&graph);
    }
}

static void every_model_builds_and_is_found_by_its_name(void **state)
{
    (void)state;
    for (const cd_family *const *family = cd_families; *family; family++) {
        for (const cd_model *model = (*family)->models; model->name; model++) {
            const cd_model *found;
            cd_graph graph;
            assert_ok(cd_find_model(model->name, &found, &error));
            assert_ptr_equal(found, model);
            assert_ok(cd_build_model(&graph, model, &(cd_model_options){.classes = 3}, &error));
            assert_true(graph.loss_count > 0 && graph.detections != CD_NONE);
            assert_true((*family)->has_proposals ? graph.most_proposals > 0 : graph.level_count > 0);
            cd_graph_free(&graph);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resnet_stem_of_one_channel_has_pytorchs_shapes),
        cmocka_unit_test(impossible_layers_are_refused_by_name),
        cmocka_unit_test(a_back_end_refuses_when_the_plan_is_made),
        cmocka_unit_test(a_norm_is_not_fused_past_a_relu),
        cmocka_unit_test(every_model_builds_and_is_found_by_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
