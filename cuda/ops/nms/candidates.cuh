/* The candidates for NMS: each level's best, by a radix selection over its scores [images, height, width,
 * priors, classes]. In the kernels, the grid's y is the level and its z is the image. */
#ifndef CD_CUDA_OPS_NMS_CANDIDATES_CUH
#define CD_CUDA_OPS_NMS_CANDIDATES_CUH

#include "grid_select.cuh"
#include "ops/nms/nms.cuh"

extern "C" {
#include "model/ops/gpu_detect.h"
#include "model/ops/loss_math.h"
}

struct candidate_search {
    cd_tensor scores[CD_MAX_LEVELS];
    int levels;
    bool probabilities; /* the scores are, rather than logits */
    cd_radix_pass *passes;
    size_t counting_bytes;
    nms_problem nms;
};

/* Item i is channel i % channels of the level's pixel i / channels. */
struct level_scores {
    typedef candidate_search problem;

    const candidate_search &search;
    const cd_tensor &scores;
    float least;

    __device__ level_scores(const candidate_search &of) : search(of), scores(of.scores[blockIdx.y])
    {
        float threshold = search.nms.options->score_threshold;
        least = search.probabilities ? threshold : logf(threshold / (1 - threshold));
    }

    __device__ int count() const
    {
        return scores.height * scores.width * scores.channels;
    }

    __device__ int wanted() const
    {
        return search.nms.options->candidates;
    }

    __device__ rank operator()(int i) const
    {
        float score = element(scores, row_at(scores, blockIdx.z, i / scores.channels), i % scores.channels);
        return score > least ? rank_of(-score, i) : NO_RANK;
    }
};

/* `options` is on the device. */
candidate_search cd_cuda_search_of(const cd_tensor *scores, int levels, int classes,
                                   const cd_gpu_detect_work &work, const cd_detect_options *options);

/* Makes the histograms, and empties NMS's pools. */
void cd_cuda_search_candidates(cd_device *device, const candidate_search &search);
dim3 cd_cuda_search_grid(const cd_device *device, const candidate_search &search);

/* After that, by all the threads of a kernel with that grid. Calls `visit(item, score)` for the best. */
template <typename Visit> static __device__ void visit_best(const candidate_search &search, Visit visit)
{
    visit_selected(level_scores(search), search.passes,
                   [&](rank ranked) { visit(ranked_index(ranked), -ranked_value(ranked)); });
}

/* ---- Detections from a dense head, for a batch of one ---- */

template <typename Decoder>
static __global__ void __launch_bounds__(THREADS)
    gather_candidates(IN_PLACE candidate_search search, IN_PLACE Decoder decoder)
{
    int classes = search.nms.classes;
    int first_prior = 0;
    for (unsigned finer = 0; finer < blockIdx.y; finer++)
        first_prior += rows_of(search.scores[finer]) * (search.scores[finer].channels / classes);
    visit_best(search, [&](int item, float logit) {
        cd_scored_box found = {};
        found.score = cd_sigmoid(logit);
        found.label = item % classes;
        found.prior = first_prior + item / classes;
        found.level = blockIdx.y;
        decoder.decode(found.prior, found.box);
        if (cd_clip_box(&found, search.nms.options))
            add_candidate(search.nms.work, found, found.box);
    });
}

/* The call's first inputs are its levels' scores. A cell has so many `priors`, which are numbered through the
 * levels. `decoder.decode(prior, box)` gives one's box. */
template <typename Decoder>
static void detect_in_levels(cd_device *device, const cd_call *call, int levels, int priors,
                             const Decoder &decoder)
{
    cd_gpu_detect_work work;
    cd_carve_gpu_detect_work(&work, call, levels, device->layout.scratch);
    candidate_search search = cd_cuda_search_of(call->in, levels, call->in[0].channels / priors, work,
                                                &device->layout.step->detect_options);
    cd_cuda_send_detect_options(device, call->detect_options);
    cd_cuda_search_candidates(device, search);
    LAUNCH(device, gather_candidates<Decoder>, cd_cuda_search_grid(device, search), THREADS, search, decoder);
    cd_cuda_nms(device, search.nms, (cd_scored_box *)cd_list_items(call->out), cd_list_count(call->out));
}

#endif
