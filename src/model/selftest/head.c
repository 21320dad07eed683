/* What follows the network, on random outputs: the assigner and the losses, and prediction. */
#include <stdlib.h>

#include "model/selftest/harness.h"

enum { CLASSES = 10, TENSORS = 3 * CD_LEVELS + 1, ROOM = 4 << 20 };

typedef struct {
    cd_pair tensors[TENSORS];
    cd_head on[CD_SIDES];
} head_pair;

static head_pair make_head(cd_harness *harness, cd_shape shape, bool filled)
{
    static const int channels[] = {CLASSES, 4, CD_KERNEL_FLOATS, CD_PROTOTYPES};
    static const double middles[] = {-1.5, 1.5, 0, 0}, spreads[] = {1.5, 0.8, 0.4, 1};
    head_pair head;
    for (int t = 0; t < TENSORS; t++) {
        int kind = t / CD_LEVELS, level = t % CD_LEVELS;
        int stride = t == TENSORS - 1 ? cd_mask_stride(&harness->graph) : CD_FINEST_STRIDE << level;
        head.tensors[t] = cd_pair_tensor(harness, (cd_value){channels[kind], stride}, shape);
        if (filled)
            cd_pair_fill(harness, head.tensors[t], middles[kind], spreads[kind]);
        for (int side = 0; side < CD_SIDES; side++) {
            cd_head *own = &head.on[side];
            cd_tensor *lists[] = {own->scores, own->boxes, own->kernels, &own->mask_features};
            lists[kind][level] = head.tensors[t].on[side];
        }
    }
    return head;
}

typedef struct {
    const char *name;
    cd_shape shape;
    int instances, top_k, max_masks;
    bool fine_masks;
    cd_mask_loss mask_loss;
} loss_case;

static void compare_losses(cd_harness *harness, const loss_case *c, const cp_batch *batch)
{
    static const char *const kinds[] = {"score gradients", "box gradients", "kernel gradients",
                                        "feature gradients"};
    static const int classes[CD_SYNTHETIC_LABELS] = {9, 0, 4};
    head_pair head = make_head(harness, c->shape, true), gradients = make_head(harness, c->shape, false);
    cd_pair image = cd_pair_tensor(harness, (cd_value){3, 1}, c->shape);
    cd_loss_options options = {classes, c->top_k, c->max_masks, .random = {7}, .mask_loss = c->mask_loss};
    for (int side = 0; side < CD_SIDES; side++) {
        const cd_engine *engine = &harness->engines[side];
        engine->backend->bind(engine->device, c->shape, true);
        engine->backend->load(engine->device, batch, &cd_synthetic_normalization, image.on[side]);
        engine->backend->losses(engine->device, &head.on[side], &gradients.on[side], &options);
    }
    cd_losses losses[CD_SIDES];
    if (!cd_harness_wait(harness, losses))
        return;
    cd_harness_compare(harness, "normalised image", image);
    cd_harness_compare_losses(harness, losses,
                              1e-4); /* in every precision, since both sides read the same numbers */
    cd_harness_report(harness, "unmatched", abs(losses[CD_TESTED].unmatched - losses[CD_REFERENCE].unmatched),
                      0);
    for (int t = 0; t < TENSORS; t++)
        cd_harness_compare(harness, kinds[t / CD_LEVELS], gradients.tensors[t]);
}

void cd_test_losses(const cd_selftest *test, cd_precision precision)
{
    static const loss_case cases[] = {
        {"losses", {3, 128, 160}, 30, .top_k = 13},
        {"losses of a crowd, with few masks",
         {2, 96, 96},
         CD_SYNTHETIC_INSTANCES,
         CD_MAX_TOP_K,
         .max_masks = 9},
        {"losses on whole tiles", {1, 224, 32}, 5, .top_k = 13},
        {"losses of no instances", {1, 32, 64}, 0, .top_k = 13},
        {"losses of fine masks", {2, 64, 96}, 6, 13, .fine_masks = true},
        {"windowed losses", {2, 128, 160}, 30, .top_k = 13, .mask_loss = CD_MASK_LOSS_WINDOW},
        {"windowed losses of fine masks",
         {1, 96, 128},
         8,
         13,
         .fine_masks = true,
         .mask_loss = CD_MASK_LOSS_WINDOW},
    };
    for (const loss_case *c = cases; c < cases + CP_COUNT(cases); c++) {
        cd_harness harness;
        cd_synthetic_batch batch = {0};
        if (!cd_harness_begin(&harness, test, c->name, precision))
            continue;
        harness.graph.fine_masks = c->fine_masks;
        if (cd_harness_open(&harness, cd_synthetic_capacity(c->shape, (cd_shape){0}), 2 * ROOM) &&
            cd_make_synthetic_batch(&harness, c->shape, c->instances, &batch))
            compare_losses(&harness, c, &batch.view);
        cd_harness_end(&harness);
        free(batch.block);
    }
}

/* ---- Prediction ---- */

enum { MOST_FOUND = 40 };

static double compare_found(cd_scored_box found[CD_SIDES][MOST_FOUND], const int counts[CD_SIDES])
{
    double worst = counts[CD_REFERENCE] && counts[CD_REFERENCE] == counts[CD_TESTED] ? 0 : INFINITY;
    for (int i = 0; worst < INFINITY && i < counts[CD_REFERENCE]; i++) {
        const cd_scored_box *a = &found[CD_REFERENCE][i], *b = &found[CD_TESTED][i];
        double gap = a->prior != b->prior || a->label != b->label ? INFINITY : fabsf(a->score - b->score);
        for (int side = 0; side < 4; side++)
            gap += fabsf(a->box[side] - b->box[side]);
        worst = gap <= worst ? worst : gap;
    }
    return worst;
}

/* Adds the pixels that only one has, and those of the first. */
static void compare_runs(const cp_rle rles[CD_SIDES], double *differing, double *area)
{
    size_t at[CD_SIDES] = {0};
    uint64_t ends[CD_SIDES] = {0}, done = 0;
    for (;;) {
        for (int side = 0; side < CD_SIDES; side++)
            while (ends[side] == done && at[side] < rles[side].count)
                ends[side] += rles[side].lengths[at[side]++];
        uint64_t next = CP_MIN(ends[0], ends[1]);
        if (next == done)
            return;
        *differing += at[0] % 2 != at[1] % 2 ? (double)(next - done) : 0;
        *area += at[0] % 2 ? 0 : (double)(next - done);
        done = next;
    }
}

/* The last image is so wide that a GPU hands over its runs in parts. */
static void compare_masks(cd_harness *harness, const head_pair *head, const cd_scored_box *found, int count)
{
    cp_rle rles[CD_SIDES] = {{0}};
    double differing = 0, area = 0;
    for (int i = 0; i < count; i++) {
        cp_map cells = {{i == count - 1 ? 500 : 11.3, -7.5}, {9.1, 3}};
        cd_mask_frame frame = {(int)(cells.x.scale * 19), 140,  cells,
                               cp_map_inverse(cells).x,   0.1F, .within = {9, 33, 120, 71}};
        if (i % 2 || i == count - 1)
            frame.within = (cp_rect){0, 0, frame.width, frame.height};
        for (int side = 0; side < CD_SIDES; side++) {
            const cd_engine *engine = &harness->engines[side];
            cp_rle_begin(&rles[side]);
            engine->backend->mask(engine->device, &head->on[side], found[i].prior, &frame, &rles[side]);
            cp_rle_end(&rles[side], (int64_t)frame.width * frame.height);
        }
        compare_runs(rles, &differing, &area);
    }
    if (cd_harness_wait(harness, NULL))
        cd_harness_report(harness, "mask pixels", rles[0].failed || rles[1].failed ? NAN : differing / area,
                          1e-4);
    free(rles[0].lengths);
    free(rles[1].lengths);
}

static void compare_prediction(cd_harness *harness, cd_shape shape)
{
    static const struct {
        const char *name;
        cd_detect_options options;
    } cases[] = {
        {"NMS", {0.05F, 0.1F, CD_NMS, 100, MOST_FOUND, 150, 100}},
        {"soft-NMS", {0.3F, 0.05F, CD_SOFT_NMS, 20, MOST_FOUND, 150, 100}},
        {"few candidates", {0.9F, 0.6F, CD_NMS, 100, MOST_FOUND, 150, 100}},
    };
    head_pair head = make_head(harness, shape, true);
    cd_scored_box found[CD_SIDES][MOST_FOUND];
    int counts[CD_SIDES];
    for (size_t i = 0; i < CP_COUNT(cases); i++) {
        for (int side = 0; side < CD_SIDES; side++)
            counts[side] = harness->engines[side].backend->detect(
                harness->engines[side].device, &head.on[side], &cases[i].options, found[side]);
        if (!cd_harness_wait(harness, NULL))
            return;
        cd_harness_report(harness, cases[i].name, compare_found(found, counts), 1e-4);
    }
    compare_masks(harness, &head, found[CD_REFERENCE], CP_MIN(counts[CD_REFERENCE], 8));
}

void cd_test_prediction(const cd_selftest *test, cd_precision precision)
{
    const cd_shape shape = {1, 128, 160};
    for (int fine = 0; fine < 2; fine++) {
        cd_harness harness;
        if (!cd_harness_begin(&harness, test, fine ? "prediction of fine masks" : "prediction", precision))
            continue;
        harness.graph.fine_masks = fine;
        if (cd_harness_open(&harness, cd_synthetic_capacity((cd_shape){0}, shape), ROOM))
            compare_prediction(&harness, shape);
        cd_harness_end(&harness);
    }
}
