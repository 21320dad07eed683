/* Properties of the programs of random graphs. */
#include <math.h>

#include "toy.h"

enum { GRAPHS = 40, BATCH = 2, HEIGHT = 32, WIDTH = 96, GRANULE = 256 };

/* ---- Random graphs ---- */

typedef struct {
    cd_builder builder;
    cp_random random;
    bool smooth; /* no operation has a kink, so finite differences hold */
} generator;

/* Mostly a recent one, so that graphs are deep, and never the image. */
static int any_value(generator *g)
{
    int last = (int)g->builder.graph->value_count - 1;
    int first = cp_random_unit(&g->random) < 0.7 ? CP_MAX(last - 2, 1) : 1;
    return cp_random_int(&g->random, first, last);
}

/* Another value of its stride, and of its channels if asked; it may be the value itself. */
static int value_like(generator *g, int value, bool same_channels)
{
    const cd_graph *graph = g->builder.graph;
    for (int tries = 0; tries < 8; tries++) {
        int other = cp_random_int(&g->random, 1, (int)graph->value_count - 1);
        cd_value a = graph->values[value];
        cd_value b = graph->values[other];
        if (same_channels ? cd_same_shape(a, b) : a.stride == b.stride)
            return other;
    }
    return value;
}

static void add_random_norm(generator *g, cd_name path, int x)
{
    cd_activation activations[] = {CD_NO_ACTIVATION, CD_SILU, g->smooth ? CD_SILU : CD_RELU};
    cd_norm_settings norm = {.activation = activations[cp_random_int(&g->random, 0, 2)], .updates = 1};
    norm.residual_first = cp_random_int(&g->random, 0, 1);
    int residual = cp_random_int(&g->random, 0, 2) ? value_like(g, x, true) : CD_NONE;
    cd_batch_norm(&g->builder, path, x, residual, norm);
}

static void add_random_layer(generator *g)
{
    enum { CONV, NORM = 3, ADD = 5, CONCAT = 7, UPSAMPLE, ATTENTION, RELU, MAX_POOL };
    cd_builder *b = &g->builder;
    cd_name path = cd_name_of("layer%zu", b->graph->node_count);
    int x = any_value(g);
    int stride = cd_value_of(b, x).stride < 64 ? cp_random_int(&g->random, 1, 2) : 1;
    int kind = cp_random_int(&g->random, CONV, g->smooth ? UPSAMPLE : MAX_POOL);
    b->frozen = cp_random_unit(&g->random) < 0.2;
    if (kind < NORM) {
        int channels = 8 * cp_random_int(&g->random, 1, 2);
        cd_conv(b, path, x, cd_plain_conv(channels, kind == CONV ? 1 : 3, stride), NULL);
    } else if (kind < ADD) {
        add_random_norm(g, path, x);
    } else if (kind < CONCAT) {
        add_toy_layer(b, &cd_add_op, (int[]){x, value_like(g, x, true)}, 2);
    } else if (kind == CONCAT) {
        cd_concat(b, (int[]){x, value_like(g, x, false)}, 2);
    } else if (kind == UPSAMPLE) {
        (stride == 1 ? cd_upsample_nearest : cd_upsample_bilinear)(b, x, 1);
    } else if (kind == MAX_POOL) {
        cd_max_pool(b, x, 3, stride);
    } else {
        add_toy_layer(b, kind == RELU ? &cd_relu_op : &cd_channel_attention_op, &x, 1);
    }
}

/* Some of its values lead to no loss, and some to several. */
static cd_graph random_graph(int seed)
{
    cd_graph graph = CD_EMPTY_GRAPH;
    generator g = {.builder = {.graph = &graph}, .random = {(uint64_t)seed}, .smooth = seed % 2};
    int image = cd_graph_add_value(&graph, cd_feature_map(3, 1));
    g.builder.frozen = seed % 3 == 0;
    cd_conv(&g.builder, cd_name_of("stem"), image, cd_plain_conv(8, 3, 2), NULL);
    for (int layers = cp_random_int(&g.random, 5, 40); layers > 0; layers--)
        add_random_layer(&g);
    g.builder.frozen = false;
    int last = cd_projection(&g.builder, cd_name_of("last"), (int)graph.value_count - 1, 8, 0);
    g.builder.phase = CD_TRAINING;
    add_toy_layer(&g.builder, &toy_loss_op, &last, 1);
    for (int i = 0; i < 3; i++)
        add_toy_layer(&g.builder, &toy_loss_op, (int[]){any_value(&g)}, 1);
    assert_ok(cd_graph_finish(&graph, &error));
    return graph;
}

static cd_engine plan_for(const cd_graph *graph, cd_recompute recompute)
{
    cd_shape shape = {.batch = BATCH, .height = HEIGHT, .width = WIDTH};
    cd_engine engine = {
        .backend = cpu_backend_with(&toy_loss_kernel),
        .capacity = {.graph = graph, .training = shape, .predicting = shape, .threads = test_threads()},
        .recompute = recompute};
    assert_ok(cd_engine_plan(&engine, &error));
    return engine;
}

/* ---- Live tensors never overlap. This follows the instructions, and trusts no lifetime. ---- */

typedef struct {
    const cd_program *program;
    int *owners; /* of each granule of the arena: the buffer that was last written there */
} shadow;

static void write_buffer(const shadow *s, int number)
{
    if (number == CD_NONE)
        return;
    const cd_buffer *buffer = &s->program->buffers[number];
    assert_true(buffer->offset % GRANULE == 0 && buffer->offset + buffer->bytes <= s->program->arena_bytes);
    for (size_t at = buffer->offset; at < buffer->offset + buffer->bytes; at += GRANULE)
        s->owners[at / GRANULE] = number;
}

static void assert_intact(const shadow *s, int number)
{
    if (number == CD_NONE)
        return;
    const cd_buffer *buffer = &s->program->buffers[number];
    for (size_t at = buffer->offset; at < buffer->offset + buffer->bytes; at += GRANULE)
        assert_int_equal(s->owners[at / GRANULE], number);
}

static void assert_reads_intact(const shadow *s, const cd_instruction *instruction)
{
    for (int i = 0; i < CD_MAX_INPUTS; i++)
        assert_intact(s, instruction->in[i]);
    assert_intact(s, instruction->out_gradient);
    if (instruction->action != CD_DO_FORWARD)
        assert_intact(s, instruction->saved);
}

static void follow(const cd_program *program)
{
    shadow s = {.program = program, .owners = must_alloc(program->arena_bytes / GRANULE, sizeof(int))};
    memset(s.owners, 0xff, program->arena_bytes / GRANULE * sizeof(int));
    write_buffer(&s, 0);
    for (size_t at = 0; at < program->instruction_count; at++) {
        const cd_instruction *instruction = &program->instructions[at];
        assert_reads_intact(&s, instruction);
        write_buffer(&s, instruction->out);
        write_buffer(&s, instruction->saved);
        for (int i = 0; i < CD_MAX_INPUTS; i++)
            write_buffer(&s, instruction->in_gradient[i]);
        assert_reads_intact(&s, instruction);
        assert_intact(&s, instruction->out);
        for (int i = 0; i < CD_MAX_INPUTS; i++)
            assert_intact(&s, instruction->in_gradient[i]);
    }
    free(s.owners);
}

static void live_tensors_never_overlap(void **state)
{
    (void)state;
    size_t arenas[CD_RECOMPUTE_LEVELS] = {0};
    for (int seed = 0; seed < 5 * GRAPHS; seed++) {
        cd_graph graph = random_graph(seed);
        for (cd_recompute level = 0; level < CD_RECOMPUTE_LEVELS; level++) {
            cd_engine engine = plan_for(&graph, level);
            follow(&engine.training);
            follow(&engine.predicting);
            arenas[level] += engine.training.arena_bytes;
            cd_engine_free(&engine);
        }
        cd_graph_free(&graph);
    }
    assert_true(arenas[CD_RECOMPUTE_SOME] != arenas[CD_RECOMPUTE_NONE]);
    assert_true(arenas[CD_RECOMPUTE_ALL] != arenas[CD_RECOMPUTE_SOME]);
}

/* ---- Gradients ---- */

static cd_engine open_for(const cd_graph *graph, cd_recompute recompute)
{
    cd_engine engine = plan_for(graph, recompute);
    assert_ok(cd_engine_open(&engine, &error));
    draw_weights(&engine);
    return engine;
}

/* `update` may be NULL. */
static double take_step(cd_engine *engine, const cd_update *update)
{
    static uint8_t pixels[BATCH * 3 * HEIGHT * WIDTH];
    static const int32_t sizes[] = {HEIGHT, WIDTH, HEIGHT, WIDTH};
    cp_random random = {5};
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)cp_random_bits(&random);
    cp_batch batch = {.size = BATCH, .height = HEIGHT, .width = WIDTH, .images = pixels, .sizes = sizes};
    cd_normalization normalization = {.mean = {100, 100, 100}, .std = {60, 60, 60}};
    cd_losses losses;
    memset(engine->arena, 0xff, engine->arena_bytes); /* so that reading what was never written gives NaN */
    assert_ok(cd_engine_start_step(engine, &batch, &normalization, &(cd_loss_options){0}, update, &error));
    assert_ok(engine->backend->wait(engine->device, &losses, &error));
    return cd_total_loss(&losses);
}

static double squared_gradient(const cd_engine *engine)
{
    double sum = 0;
    for (size_t i = 0; i < cd_trained_floats(engine->capacity.graph); i++)
        sum += (double)engine->weights.gradients[i] * engine->weights.gradients[i];
    return sum;
}

static void recomputing_gives_the_same_bits(void **state)
{
    (void)state;
    for (int seed = 0; seed < GRAPHS; seed++) {
        cd_graph graph = random_graph(seed);
        cd_engine kept = open_for(&graph, CD_RECOMPUTE_NONE);
        double loss = take_step(&kept, NULL);
        assert_true(isfinite(squared_gradient(&kept)) && squared_gradient(&kept) > 0);
        for (cd_recompute level = CD_RECOMPUTE_SOME; level < CD_RECOMPUTE_LEVELS; level++) {
            cd_engine engine = open_for(&graph, level);
            assert_true(take_step(&engine, NULL) == loss);
            assert_memory_equal(engine.weights.gradients, kept.weights.gradients,
                                cd_trained_floats(&graph) * sizeof(float));
            assert_memory_equal(engine.weights.weights, kept.weights.weights,
                                cd_weight_floats(&graph) * sizeof(float));
            cd_engine_free(&engine);
        }
        cd_engine_free(&kept);
        cd_graph_free(&graph);
    }
}

static double loss_after_moving(cd_engine *engine, const float *direction, double step)
{
    draw_weights(engine);
    for (size_t i = 0; i < cd_trained_floats(engine->capacity.graph); i++)
        engine->weights.weights[i] += (float)(step * direction[i]);
    return take_step(engine, NULL);
}

/* Along the gradient itself, where the slope is its length. */
static void gradients_match_finite_differences(void **state)
{
    (void)state;
    const double distance = 1e-3;
    for (int seed = 1; seed < GRAPHS; seed += 2) {
        cd_graph graph = random_graph(seed);
        cd_engine engine = open_for(&graph, CD_RECOMPUTE_ALL);
        take_step(&engine, NULL);
        double length = sqrt(squared_gradient(&engine));
        float *gradient = must_alloc(cd_trained_floats(&graph), sizeof(float));
        memcpy(gradient, engine.weights.gradients, cd_trained_floats(&graph) * sizeof(float));
        double above = loss_after_moving(&engine, gradient, distance / length);
        double below = loss_after_moving(&engine, gradient, -distance / length);
        assert_float_equal((float)((above - below) / (2 * distance) / length), 1, 5e-3);
        free(gradient);
        cd_engine_free(&engine);
        cd_graph_free(&graph);
    }
}

static void frozen_parameters_stay_as_they_are(void **state)
{
    (void)state;
    size_t all_frozen = 0;
    for (int seed = 0; seed < GRAPHS; seed += 3) {
        cd_graph graph = random_graph(seed);
        cd_engine before = open_for(&graph, CD_RECOMPUTE_NONE);
        cd_engine after = open_for(&graph, CD_RECOMPUTE_NONE);
        take_step(&after, &(cd_update){.sgd = true, .rate = 0.1F, .decay = 0.1F, .step = 1});
        size_t first = graph.group_ends[CD_STATISTIC];
        size_t frozen = cd_weight_floats(&graph) - first;
        assert_memory_not_equal(before.weights.weights, after.weights.weights,
                                cd_trained_floats(&graph) * sizeof(float));
        assert_memory_equal(before.weights.weights + first, after.weights.weights + first,
                            frozen * sizeof(float));
        all_frozen += frozen;
        cd_engine_free(&before);
        cd_engine_free(&after);
        cd_graph_free(&graph);
    }
    assert_true(all_frozen > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_tensors_never_overlap),
        cmocka_unit_test(recomputing_gives_the_same_bits),
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(frozen_parameters_stay_as_they_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
