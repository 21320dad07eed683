/* NMS on a grid, against its definition. */
#include "../unit/support.h"

#include "model/cpu/nms.h"

enum { MOST = 400 };

static int suppress_plainly(cd_scored_box *pool, int left, const cd_detect_options *options,
                            cd_scored_box *found)
{
    int count = 0;
    for (; left && count < options->max_detections; count++) {
        int best = 0, kept = 0;
        for (int i = 1; i < left; i++)
            best = pool[i].score > pool[best].score ? i : best;
        found[count] = pool[best];
        for (int i = 0; i < left; i++) {
            cd_scored_box other = pool[i];
            if (i != best && cd_survives(&other, &found[count], options))
                pool[kept++] = other;
        }
        left = kept;
    }
    return count;
}

/* Boxes of very different sizes and shapes, many of them near an earlier one, with tied scores. */
static int draw_candidates(cp_random *random, const cd_detect_options *options, cd_scored_box *pool)
{
    int count = 0;
    for (int wanted = cp_random_int(random, 0, MOST); wanted > 0; wanted--) {
        cd_scored_box *next = &pool[count];
        *next = (cd_scored_box){.score = (float)cp_random_int(random, 1, 30) / 30,
                                .label = cp_random_int(random, 0, 1),
                                .prior = count};
        const cd_scored_box *near = count && wanted % 3 ? &pool[cp_random_int(random, 0, count - 1)] : NULL;
        for (int axis = 0; axis < 2; axis++) {
            double center = cp_random_unit(random) * (axis ? options->height : options->width);
            double side = exp2(cp_random_between(random, 1, 8));
            if (near) {
                side = (near->box[axis + 2] - near->box[axis]) * cp_random_between(random, 0.6, 1.7);
                center =
                    (near->box[axis + 2] + near->box[axis] + side * cp_random_between(random, -0.5, 0.5)) / 2;
            }
            next->box[axis] = (float)(center - side / 2);
            next->box[axis + 2] = (float)(center + side / 2);
        }
        count += cd_clip_box(next, options);
    }
    return count;
}

static void the_grid_gives_the_winners_of_the_definition(void **state)
{
    (void)state;
    const float thresholds[] = {0, 0.1F, 0.3F, 0.6F, 1};
    cp_carver memory = {.base = must_alloc(1, CP_MIB)};
    cd_nms_work work;
    cd_carve_nms(&work, &memory, MOST);
    cp_random random = {5};
    int suppressed = 0;
    for (int trial = 0; trial < 200; trial++) {
        cd_detect_options options = {.iou_threshold = thresholds[trial % 5],
                                     .suppression = trial % 2 ? CD_SOFT_NMS : CD_NMS,
                                     .max_detections = trial % 7 ? MOST : 20,
                                     .width = cp_random_int(&random, 8, 2000),
                                     .height = cp_random_int(&random, 8, 2000)};
        cd_scored_box pool[MOST], copy[MOST], ours[MOST], expected[MOST];
        int count = draw_candidates(&random, &options, pool);
        memcpy(copy, pool, (size_t)count * sizeof *pool);
        int winners = suppress_plainly(copy, count, &options, expected);
        assert_int_equal(cd_nms(&work, pool, count, &options, ours), winners);
        for (int i = 0; i < winners; i++)
            assert_true(ours[i].prior == expected[i].prior && ours[i].score == expected[i].score);
        suppressed += trial % 7 ? count - winners : 0;
    }
    assert_true(suppressed > 2000);
    free(memory.base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_grid_gives_the_winners_of_the_definition)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
