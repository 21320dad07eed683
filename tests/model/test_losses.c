/* The assigner and the losses, on random outputs of the head and real batches. */
#include "../unit/support.h"

#include "base/axis_map.h"
#include "base/cpu.h"
#include "base/sort.h"
#include "cpu_twins.h"
#include "model/cpu/ops/rtmdet/assigner.h"
#include "model/cpu/ops/rtmdet/dynamic_mask.h"
#include "model/ops/operations.h"
#include "model/selftest/cases.h"

enum { CLASSES = 5, WIDTH = 160, HEIGHT = 128, PRIORS = 420 };

static const cd_shape shape = {2, HEIGHT, WIDTH};
static const int same_classes[CLASSES] = {0, 1, 2, 3, 4};

typedef struct {
    rig data;
    cd_graph graph;
    cd_capacity capacity;
    const cd_backend *backend;
    cd_assign_fn *assign;
    cd_device *device;
    cd_call call;
    cd_head head, gradients;
    cd_loss_options options;
    cp_carver memory;
} bench;

static const cd_test_case head_outputs = {
    .inputs = {CD_TEST_LEVELS(CLASSES, -1, 1.5F), CD_TEST_LEVELS(4, 1.5F, 0.8F), CD_TEST_MASK_OUTPUTS(8)}};

static void make_head(bench *b)
{
    cp_random random = {3};
    b->call = cd_shaped_call(&b->capacity, 0, shape, true);
    b->call.loss_options = &b->options;
    for (int t = 0; t < CD_HEAD_TENSORS; t++) {
        size_t count = cd_tensor_elements(b->call.in[t]);
        cd_distribution from = cd_input_distribution(&head_outputs, t);
        CP_CARVE(&b->memory, b->call.in_gradient[t].data, count);
        CP_CARVE(&b->memory, b->call.in[t].data, count);
        for (size_t i = 0; i < count; i++)
            b->call.in[t].data[i] = (float)(from.mean + from.spread * cp_random_normal(&random));
    }
    b->head = cd_head_of(b->call.in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    b->gradients = cd_head_of(b->call.in_gradient, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
}

static void set_up(bench *b, void **state, int instances, const char *pipeline, unsigned cpu)
{
    *b = (bench){.backend = cd_cpu_backend(cpu),
                 .assign = cd_assign_portable,
                 .options = {.class_of_label = same_classes, .top_k = 13},
                 .memory = {.base = must_alloc(8, CP_MIB)}};
#if CP_HAVE_AVX2
    if (cpu & CP_CPU_AVX2)
        b->assign = cpu & CP_CPU_AVX512 ? cd_assign_avx512 : cd_assign_avx2;
#endif
    cp_path path = make_synthetic(*state, "set", 2, instances, WIDTH - 10, HEIGHT - 20);
    b->data = open_rig(path.text, pipeline, (cp_loader_options){.mask_stride = 4}, NULL);
    assert_ok(cd_build_case(&b->graph, &cd_rtmdet_loss_op, &head_outputs, &error));
    b->capacity = (cd_capacity){.graph = &b->graph, .training = shape, .threads = test_threads()};
    size_t bytes = b->backend->workspace_bytes(b->backend, &b->capacity);
    void *block;
    assert_ok(b->backend->open(b->backend, &b->capacity, bytes, &b->device, &block, &error));
    b->device->batch = next_batch(&b->data);
    make_head(b);
}

static void tear_down(bench *b)
{
    b->backend->close(b->device);
    cd_graph_free(&b->graph);
    close_rig(&b->data);
    free(b->memory.base);
}

static cd_losses losses_of(bench *b)
{
    cd_losses losses;
    cd_find_kernel(b->backend->kernels, &cd_rtmdet_loss_op)->backward(b->device, &b->call);
    assert_ok(b->backend->wait(b->device, &losses, &error));
    return losses;
}

/* ---- The assigner, against its definition with the whole matrix of costs ---- */

static void assign_by_matrix(const bench *b, int image, int *owners)
{
    const cp_batch *batch = b->device->batch;
    int first = batch->offsets[image];
    int count = batch->offsets[image + 1] - first;
    int candidates[PRIORS];
    int claims[PRIORS] = {0};
    int total = 0;
    for (int p = 0; p < PRIORS; p++) {
        cd_prior prior = cd_prior_at(&b->head, p);
        bool inside = false;
        for (const float *box = batch->boxes + 4 * first; box < batch->boxes + 4 * (first + count); box += 4)
            inside |= prior.x > box[0] && prior.y > box[1] && prior.x < box[2] && prior.y < box[3];
        owners[p] = CD_NONE;
        if (inside)
            candidates[total++] = p;
    }
    float *costs = must_alloc((size_t)count * PRIORS, sizeof(float));
    for (int n = 0; n < count; n++) {
        cp_keyed ious[PRIORS], order[PRIORS];
        const float *center = batch->centers + 2 * (first + n);
        for (int c = 0; c < total; c++) {
            cd_prior prior = cd_prior_at(&b->head, candidates[c]);
            float box[4], unused;
            cd_decode_box(&b->head, image, prior, box);
            float iou = cd_iou(box, batch->boxes + 4 * (first + n));
            float cost = cd_center_cost(hypotf(prior.x - center[0] + 0.5F, prior.y - center[1] + 0.5F) /
                                        prior.stride) -
                         3 * logf(iou + 1e-7F);
            for (int k = 0; k < CLASSES; k++)
                cost += cd_focal_loss(*element_at(b->head.scores[prior.level], image, prior.pixel, k),
                                      k == batch->labels[first + n] ? iou : 0, &unused);
            ious[c] = (cp_keyed){-iou, (uint32_t)c};
            order[c] = (cp_keyed){cost, (uint32_t)c};
            costs[n * PRIORS + c] = cost;
        }
        cp_sort_keyed(ious, (size_t)total);
        cp_sort_keyed(order, (size_t)total);
        double sum = 0;
        for (int i = 0; i < CP_MIN(13, total); i++)
            sum -= ious[i].key;
        for (int i = 0; i < CP_MIN(CP_MAX((int)sum, 1), total); i++) {
            claims[order[i].index]++;
            owners[candidates[order[i].index]] = first + n;
        }
    }
    for (int c = 0; c < total; c++)
        for (int n = 0; n < count && claims[c] > 1; n++)
            if (costs[n * PRIORS + c] < costs[(owners[candidates[c]] - first) * PRIORS + c])
                owners[candidates[c]] = first + n;
    free(costs);
}

static void the_streaming_assigner_equals_the_matrix(void **state)
{
    /* The second makes boxes that hold no prior. */
    const char *pipelines[] = {"[]", "[{\"type\":\"Resize\",\"scale\":[45,33]}]"};
    const int crowds[] = {1, 12, 300};
    int positives = 0;
    for (int trial = 0; trial < 12; trial++) {
        bench b;
        set_up(&b, state, crowds[trial % 3], pipelines[trial / 3 % 2], trial < 6 ? cp_cpu_features() : 0);
        cd_assigner assigner;
        cd_carve_assigner(&assigner, &b.memory, PRIORS);
        for (int image = 0; image < shape.batch; image++) {
            cd_match matches[PRIORS];
            int owners[PRIORS];
            b.assign(b.device, &assigner, &b.head, image, &b.options, matches);
            assign_by_matrix(&b, image, owners);
            for (int p = 0; p < PRIORS; p++) {
                assert_int_equal(matches[p].instance, owners[p]);
                positives += owners[p] != CD_NONE;
            }
        }
        tear_down(&b);
    }
    assert_true(positives > 500);
}

/* ---- Gradients ---- */

static void class_and_box_gradients_match_finite_differences(void **state)
{
    (void)state;
    cp_random random = {1};
    for (int trial = 0; trial < 2000; trial++) {
        float logit = (float)cp_random_between(&random, -8, 8),
              target = trial % 2 ? (float)cp_random_unit(&random) : 0, gradient[4], unused[4];
        cd_focal_loss(logit, target, gradient);
        assert_float_equal(
            (cd_focal_loss(logit + 0.01F, target, unused) - cd_focal_loss(logit - 0.01F, target, unused)) /
                0.02F,
            gradient[0], 2e-3);

        float box[4], truth[4]; /* sides keep half a pixel from one another, where the loss has kinks */
        for (int side = 0; side < 4; side++) {
            box[side] = (float)cp_random_int(&random, 1, 20) + (side < 2 ? 0 : box[side - 2]);
            truth[side] = (float)cp_random_int(&random, 1, 20) + (side < 2 ? 0.5F : truth[side - 2]);
        }
        cd_giou_loss(box, truth, gradient);
        int side = trial % 4;
        box[side] += 0.02F;
        float above = cd_giou_loss(box, truth, unused);
        box[side] -= 0.04F;
        assert_float_equal((above - cd_giou_loss(box, truth, unused)) / 0.04F, gradient[side], 2e-4);
    }
}

/* Along a random direction, since one float's effect on the loss would drown in rounding. */
static void check_mask_gradients(void **state, cd_mask_loss kind)
{
    bench b;
    set_up(&b, state, 3, "[]", cp_cpu_features());
    b.options.mask_loss = kind;
    for (int t = 2 * CD_LEVELS; t < CD_HEAD_TENSORS; t += CD_LEVELS) {
        cd_tensor tensor = b.call.in[t];
        size_t count = cd_tensor_elements(tensor);
        float *direction = must_alloc(count, sizeof(float));
        const float *gradient = b.call.in_gradient[t].data, step = 1e-3F;
        cp_random random = {2};
        losses_of(&b);
        double expected = 0, ends[2];
        for (size_t i = 0; i < count; i++) {
            direction[i] = copysignf((float)cp_random_unit(&random), gradient[i]) * (i % 3 ? 1 : -0.3F);
            expected += (double)direction[i] * gradient[i];
        }
        for (int move = 0; move < 3; move++) {
            for (size_t i = 0; i < count; i++)
                tensor.data[i] += (move == 1 ? -2.0F : 1.0F) * step * direction[i];
            if (move < 2)
                ends[move] = losses_of(&b).values[CD_LOSS_MASK];
        }
        assert_true(expected > 0.01 && fabs((ends[0] - ends[1]) / (2 * step) - expected) < 5e-3 * expected);
        free(direction);
    }
    tear_down(&b);
}

static void mask_gradients_match_finite_differences(void **state)
{
    check_mask_gradients(state, CD_MASK_LOSS_WHOLE);
}

static void windowed_mask_gradients_match_finite_differences(void **state)
{
    check_mask_gradients(state, CD_MASK_LOSS_WINDOW);
}

static void simd_losses_match_the_portable_ones(void **state)
{
    skip_unless(cd_cpu_backend(cp_cpu_features()) != cd_cpu_backend(0), "no SIMD kernels for this processor");
    bench a, b;
    set_up(&a, state, 30, "[]", 0);
    set_up(&b, state, 30, "[]", cp_cpu_features());
    for (cd_mask_loss kind = CD_MASK_LOSS_WHOLE; kind <= CD_MASK_LOSS_WINDOW; kind++) {
        a.options.mask_loss = b.options.mask_loss = kind;
        assert_float_equal(losses_of(&a).values[CD_LOSS_MASK], losses_of(&b).values[CD_LOSS_MASK], 1e-6);
        for (int t = 0; t < CD_HEAD_TENSORS; t++) {
            cd_tensor gradient = a.call.in_gradient[t];
            assert_floats_near(gradient.data, b.call.in_gradient[t].data, cd_tensor_elements(gradient), 1e-4);
        }
    }
    tear_down(&a);
    tear_down(&b);
}

/* ---- The windowed loss, against its definition pixel by pixel ---- */

static double logit_at(const bench *b, int image, cd_prior prior, int x, int y)
{
    float kernel[CD_KERNEL_FLOATS];
    cd_gather_kernel(&b->head, image, prior, kernel);
    double in[CD_MASK_INPUTS] = {(prior.x - 8.0 * x) / (8 * prior.stride),
                                 (prior.y - 8.0 * y) / (8 * prior.stride)};
    for (int k = 0; k < CD_PROTOTYPES; k++)
        in[2 + k] = *element_at(b->head.mask_features, image, y * WIDTH / 8 + x, k);
    double first[CD_HIDDEN], logit = kernel[CD_BIAS_3];
    for (int o = 0; o < CD_HIDDEN; o++) {
        first[o] = kernel[CD_BIASES_1 + o];
        for (int i = 0; i < CD_MASK_INPUTS; i++)
            first[o] += kernel[CD_WEIGHTS_1 + o * CD_MASK_INPUTS + i] * in[i];
    }
    for (int o = 0; o < CD_HIDDEN; o++) {
        double second = kernel[CD_BIASES_2 + o];
        for (int i = 0; i < CD_HIDDEN; i++)
            second += kernel[CD_WEIGHTS_2 + o * CD_HIDDEN + i] * fmax(first[i], 0);
        logit += kernel[CD_WEIGHTS_3 + o] * fmax(second, 0);
    }
    return logit;
}

static bool is_target(const cp_batch *batch, int instance, int x, int y)
{
    const int32_t *rect = batch->mask_rects + 4 * instance;
    const uint8_t *bits = batch->masks + batch->mask_offsets[instance];
    x -= rect[0];
    y -= rect[1];
    return x >= 0 && y >= 0 && x < rect[2] && y < rect[3] &&
           bits[y * ((rect[2] + 7) / 8) + x / 8] >> x % 8 & 1;
}

static double dice_in_window(const bench *b, int image, cd_prior prior, int instance, cp_rect window)
{
    double overlap = 0, sizes = 2 * CD_DICE_EPSILON;
    for (int y = 0; y < HEIGHT / 4; y++) {
        for (int x = 0; x < WIDTH / 4; x++) {
            bool target = is_target(b->device->batch, instance, x, y);
            if (!cp_rect_contains(window, (cp_rect){x / 2, y / 2, x / 2 + 1, y / 2 + 1})) {
                assert_false(target);
                continue;
            }
            int beside = CP_CLAMP(x / 2 + (x % 2 ? 1 : -1), window.x1, window.x2 - 1);
            int below = CP_CLAMP(y / 2 + (y % 2 ? 1 : -1), window.y1, window.y2 - 1);
            double logit =
                (9 * logit_at(b, image, prior, x / 2, y / 2) + logit_at(b, image, prior, beside, below) +
                 3 * (logit_at(b, image, prior, beside, y / 2) + logit_at(b, image, prior, x / 2, below))) /
                16;
            double score = 1 / (1 + exp(-logit));
            overlap += target * score;
            sizes += score * score + target;
        }
    }
    return 1 - 2 * overlap / sizes;
}

static void the_windowed_loss_is_the_dice_loss_around_each_instance(void **state)
{
    bench b;
    set_up(&b, state, 6, "[]", cp_cpu_features());
    b.options.mask_loss = CD_MASK_LOSS_WINDOW;
    const cp_batch *batch = b.device->batch;
    cd_assigner assigner;
    cd_carve_assigner(&assigner, &b.memory, PRIORS);
    double sum = 0, cells = 0;
    int positives = 0;
    for (int image = 0; image < shape.batch; image++) {
        cd_match matches[PRIORS];
        b.assign(b.device, &assigner, &b.head, image, &b.options, matches);
        for (int p = 0; p < PRIORS; p++) {
            int instance = matches[p].instance;
            if (instance == CD_NONE)
                continue;
            cp_rect window = cd_mask_window(CD_MASK_LOSS_WINDOW, &b.head, batch, instance);
            const float *box = batch->boxes + 4 * instance;
            cp_rect margin =
                cp_box_cover((cp_box){box[0] / 8 - 2, box[1] / 8 - 2, box[2] / 8 + 2, box[3] / 8 + 2});
            assert_true(
                cp_rect_contains(window, cp_rect_intersect(margin, (cp_rect){0, 0, WIDTH / 8, HEIGHT / 8})));
            sum += dice_in_window(&b, image, cd_prior_at(&b.head, p), instance, window);
            cells += (double)cp_rect_area(window);
            positives++;
        }
    }
    assert_true(positives > 12 && cells < 0.5 * positives * HEIGHT * WIDTH / 64);
    assert_float_equal(losses_of(&b).values[CD_LOSS_MASK], (CD_MASK_LOSS_WEIGHT * sum / positives), 1e-5);
    tear_down(&b);
}

/* ---- What counts ---- */

static int priors_with_gradient(const bench *b, const cd_tensor levels[CD_LEVELS])
{
    int count = 0;
    for (int i = 0; i < shape.batch * PRIORS; i++) {
        cd_prior prior = cd_prior_at(&b->head, i % PRIORS);
        cd_tensor tensor = levels[prior.level];
        count += *element_at(tensor, i / PRIORS, prior.pixel, tensor.channels - 1) != 0;
    }
    return count;
}

#define LIMIT(fate) "[{\"type\":\"LimitInstances\",\"max_instances\":2,\"dropped\":\"" fate "\"}]"

static void ignored_regions_and_padding_get_no_class_loss(void **state)
{
    bench ignoring, background;
    set_up(&ignoring, state, 20, LIMIT("ignore"), cp_cpu_features());
    set_up(&background, state, 20, LIMIT("background"), cp_cpu_features());
    cd_losses with = losses_of(&ignoring), without = losses_of(&background);
    assert_true(with.values[CD_LOSS_CLS] < without.values[CD_LOSS_CLS] &&
                with.values[CD_LOSS_BBOX] == without.values[CD_LOSS_BBOX] &&
                with.values[CD_LOSS_MASK] == without.values[CD_LOSS_MASK]);
    int on_samples = shape.batch * (19 * 14 + 10 * 7 + 5 * 4); /* of 150x108 */
    assert_int_equal(priors_with_gradient(&background, background.gradients.scores), on_samples);
    assert_in_range(priors_with_gradient(&ignoring, ignoring.gradients.scores), on_samples / 3,
                    on_samples * 9 / 10);
    tear_down(&ignoring);
    tear_down(&background);
}

static void masks_count_unless_absent_or_capped(void **state)
{
    bench b;
    set_up(&b, state, 150, "[]", cp_cpu_features());
    cd_losses all = losses_of(&b);
    assert_int_equal(priors_with_gradient(&b, b.gradients.kernels), all.positives);
    assert_in_range(all.unmatched, 1, 150);
    b.options.max_masks = 7;
    assert_true(losses_of(&b).values[CD_LOSS_CLS] == all.values[CD_LOSS_CLS]);
    assert_int_equal(priors_with_gradient(&b, b.gradients.kernels), 7);
    tear_down(&b);

    set_up(&b, state, 20, "[{\"type\":\"LoadAnnotations\",\"with_mask\":false}]", cp_cpu_features());
    cd_losses boxes = losses_of(&b);
    assert_true(boxes.positives >= 40 && boxes.values[CD_LOSS_BBOX] > 0 && boxes.values[CD_LOSS_MASK] == 0);
    assert_int_equal(priors_with_gradient(&b, b.gradients.kernels), 0);
    tear_down(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_streaming_assigner_equals_the_matrix),
        cmocka_unit_test(class_and_box_gradients_match_finite_differences),
        cmocka_unit_test(mask_gradients_match_finite_differences),
        cmocka_unit_test(windowed_mask_gradients_match_finite_differences),
        cmocka_unit_test(the_windowed_loss_is_the_dice_loss_around_each_instance),
        cmocka_unit_test(simd_losses_match_the_portable_ones),
        cmocka_unit_test(ignored_regions_and_padding_get_no_class_loss),
        cmocka_unit_test(masks_count_unless_absent_or_capped),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
