/* scores[roi, k] = softmax over k of the mean of the stages' logits [RoIs, classes + 1]
 *
 * Those are searched as the one level of a dense head would be, and the best are decoded for NMS. */
#include "ops/losses/pixel_losses.cuh"
#include "ops/nms/candidates.cuh"
#include "ops/rois/roi_lists.cuh"

extern "C" {
#include "model/ops/roi_detect.h"
}

struct box_head {
    cd_roi_coder coder;
    cd_tensor list, deltas;
    cd_tensor logits[CD_MOST_STAGES];
    int stages;
};

static __device__ float8 mean_logits(const box_head &head, int roi, int block)
{
    float8 sum = {};
    for (int stage = 0; stage < head.stages; stage++) {
        float8 logits = load(head.logits[stage], roi * cd_blocks(head.logits[stage].channels) + block);
        FOR_LANES (lane)
            sum.at[lane] += logits.at[lane];
    }
    FOR_LANES (lane)
        sum.at[lane] /= (float)head.stages;
    return sum;
}

/* A thread takes a RoI. The rows past the list's end keep their zeros, which pass no threshold. */
static __global__ void score_rois(IN_PLACE box_head head, cd_tensor scores)
{
    FOR_EACH (roi, *cd_list_count(head.list)) {
        softmax all =
            softmax_of(scores.channels + 1, [&](int block) { return mean_logits(head, roi, block); });
        for (int block = 0; block < cd_blocks(scores.channels); block++) {
            float8 values = mean_logits(head, roi, block);
            FOR_LANES (lane)
                values.at[lane] = all.probability(values.at[lane]);
            store(scores, roi * cd_blocks(scores.channels) + block, values);
        }
    }
}

static __global__ void __launch_bounds__(THREADS)
    gather_detections(IN_PLACE candidate_search search, IN_PLACE box_head head)
{
    visit_best(search, [&](int item, float score) {
        cd_scored_box found = {};
        found.score = score;
        found.label = item % search.nms.classes;
        found.prior = item / search.nms.classes;
        float deltas[CD_MOST_DELTAS];
        int first = cd_first_delta_of_class(&head.coder, head.deltas, found.label);
        read_deltas(head.deltas, found.prior, first, cd_roi_delta_count(&head.coder), deltas);
        const cd_roi *roi = &cd_rois_of(head.list)[found.prior];
        if (!cd_decode_detection(&head.coder, roi, deltas, search.nms.options, &found))
            return;
        if (!head.coder.rotated) {
            add_candidate(search.nms.work, found, found.box);
            return;
        }
        float rotated[5], around[4];
        cd_rotated_box_of(&found, rotated);
        cp_enclosing_box(rotated, around);
        add_candidate(search.nms.work, found, around);
    });
}

static box_head box_head_of(const cd_call *call)
{
    box_head head = {};
    head.coder = *(const cd_roi_coder *)call->node->settings;
    head.list = call->in[CD_BOX_ROIS];
    head.deltas = call->in[CD_BOX_DELTAS];
    head.stages = call->node->input_count - CD_BOX_LOGITS;
    memcpy(head.logits, call->in + CD_BOX_LOGITS, head.stages * sizeof(cd_tensor));
    return head;
}

static void forward(cd_device *device, const cd_call *call)
{
    box_head head = box_head_of(call);
    cd_gpu_roi_detect_work work;
    cd_carve_gpu_roi_detect(&work, call, device->layout.scratch);
    candidate_search search = cd_cuda_search_of(&work.scores, 1, work.scores.channels, work.detect,
                                                &device->layout.step->detect_options);
    search.probabilities = true;
    search.nms.rotated = head.coder.rotated;

    cd_cuda_send_detect_options(device, call->detect_options);
    cd_cuda_zero(device, work.scores.data, cd_tensor_bytes(work.scores));
    LAUNCH_FOR_EACH(device, score_rois, head.list.height, head, work.scores);
    cd_cuda_search_candidates(device, search);
    LAUNCH(device, gather_detections, cd_cuda_search_grid(device, search), THREADS, search, head);
    cd_cuda_nms(device, search.nms, (cd_scored_box *)cd_list_items(call->out), cd_list_count(call->out));
}

const cd_kernel cd_cuda_roi_detect = {.operation = "roi_detect", .forward = forward};
