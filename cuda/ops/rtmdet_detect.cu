/* Each level's best candidates go into one pool, a list in the node's own memory, and NMS takes the winners
 * from that. */
#include "ops/rtmdet/head.cuh"

/* A block for each level. The pool's order is arbitrary, and nothing depends on it. */
static __global__ void __launch_bounds__(MOST_THREADS)
    gather_candidates(IN_PLACE cd_head head, const cd_detect_options *options, cd_tensor pool)
{
    const cd_tensor &scores = head.scores[blockIdx.x];
    int count = rows_of(scores) * scores.channels;
    int first_prior = 0;
    for (unsigned level = 0; level < blockIdx.x; level++)
        first_prior += head.level_priors[level];
    float least = logf(options->score_threshold / (1 - options->score_threshold));
    auto rank_at = [&](int i) {
        float logit = element(scores, i / scores.channels, i % scores.channels);
        return logit > least ? rank_of(-logit, i) : NO_RANK;
    };
    rank limit = limit_of_lowest(count, options->candidates, rank_at);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        rank ranked = rank_at(i);
        if (ranked > limit)
            continue;
        cd_scored_box found = {};
        found.score = cd_sigmoid(-ranked_value(ranked));
        found.label = i % scores.channels;
        found.prior = first_prior + i / scores.channels;
        found.level = blockIdx.x;
        decode_box(head, 0, cd_prior_at(&head, found.prior), found.box);
        if (cd_clip_box(&found, options))
            ((cd_scored_box *)cd_list_items(pool))[atomicAdd(cd_list_count(pool), 1)] = found;
    }
}

/* One block, in which each thread keeps to its own candidates. A score of -1 marks those that are gone. */
static __global__ void __launch_bounds__(MOST_THREADS)
    suppress(const cd_detect_options *options, int classes, cd_tensor pool, cd_tensor winners)
{
    __shared__ cd_scored_box winner;
    cd_scored_box *candidates = (cd_scored_box *)cd_list_items(pool);
    int candidate_count = *cd_list_count(pool);
    int count = 0;
    for (; count < options->max_detections; count++) {
        rank own = NO_RANK;
        int best = 0;
        FOR_EACH (i, candidate_count) {
            cd_scored_box other = candidates[i];
            if (other.score < 0)
                continue;
            bool survives = count == 0 || cd_survives(&other, &winner, options);
            candidates[i].score = survives ? other.score : -1;
            rank ranked = survives ? rank_of(-other.score, other.prior * classes + other.label) : NO_RANK;
            if (ranked < own) {
                own = ranked;
                best = i;
            }
        }
        rank lowest = block_lowest(own);
        if (lowest == NO_RANK)
            break;
        if (own == lowest) {
            winner = candidates[best];
            ((cd_scored_box *)cd_list_items(winners))[count] = winner;
            candidates[best].score = -1;
        }
        __syncthreads();
    }
    if (threadIdx.x == 0)
        *cd_list_count(winners) = count;
}

static void forward(cd_device *device, const cd_call *call)
{
    const cd_detect_options *options = &device->layout.step->detect_options;
    cd_head head = cd_head_of(call->in, CD_BOX_OUTPUTS);
    cd_tensor pool = call->out;
    pool.data = (float *)device->own[call->node_number];
    cd_cuda_send_detect_options(device, call->detect_options);
    cd_cuda_zero(device, cd_list_count(pool), sizeof(int));
    LAUNCH(device, gather_candidates, CD_LEVELS, MOST_THREADS, head, options, pool);
    LAUNCH(device, suppress, 1, MOST_THREADS, options, head.scores[0].channels, pool, call->out);
}

const cd_kernel cd_cuda_rtmdet_detect = {.operation = "rtmdet_detect", .forward = forward};
