/* Each level's best logits [images, height, width, shapes] are decoded, and go through NMS with their level
 * for a class. The winners are then decoded again, since NMS has only the upright boxes around rotated ones.
 * In the kernels, the grid's z is the image. */
#include "ops/nms/candidates.cuh"
#include "ops/rois/roi_lists.cuh"

extern "C" {
#include "model/ops/proposals.h"
}

struct proposal_decoder {
    cd_rpn_coder coder;
    cd_pyramid pyramid;
    cd_tensor deltas[CD_MAX_LEVELS];
    const cp_batch *batch;

    /* False if the box has no area. */
    __device__ bool decode(int anchor, float box[5]) const
    {
        cd_cell cell = cd_cell_at(&pyramid, anchor / coder.anchors.shapes);
        int shape = anchor % coder.anchors.shapes;
        int count = cd_rpn_delta_count(&coder);
        float anchor_box[4], own[CD_MOST_DELTAS];
        cd_anchor_box(coder.anchors.sides[shape], cell.stride, cell.x, cell.y, anchor_box);
        const cd_tensor &level = deltas[cell.level];
        read_deltas(level, row_at(level, blockIdx.z, cell.pixel), count * shape, count, own);
        const int32_t *size = batch->sizes + 2 * blockIdx.z;
        return cd_decode_from_anchor(&coder, anchor_box, own, size[1], size[0], box);
    }
};

/* The search and NMS read their options from memory. */
static __global__ void store_options(cd_detect_options options, cd_detect_options *to)
{
    *to = options;
}

static __global__ void __launch_bounds__(THREADS)
    gather_proposals(IN_PLACE candidate_search search, IN_PLACE proposal_decoder decoder)
{
    int first_anchor = decoder.pyramid.first_cells[blockIdx.y] * decoder.coder.anchors.shapes;
    visit_best(search, [&](int item, float logit) {
        cd_scored_box found = {};
        found.score = logit;
        found.label = blockIdx.y;
        found.prior = first_anchor + item;
        float box[5];
        if (!decoder.decode(found.prior, box))
            return;
        if (decoder.coder.rotated)
            cp_enclosing_box(box, found.box);
        else
            memcpy(found.box, box, sizeof found.box);
        add_candidate(search.nms.work, found, found.box);
    });
}

static __global__ void __launch_bounds__(THREADS)
    list_proposals(IN_PLACE proposal_decoder decoder, cd_gpu_proposals_work work, cd_tensor list)
{
    const cd_scored_box *winners = work.winners + blockIdx.z * work.options->max_detections;
    cd_roi *rois = join_images(list, work.counts);
    FOR_EACH (i, work.counts[blockIdx.z]) {
        cd_roi roi = {};
        roi.image = blockIdx.z;
        roi.instance = CD_NONE;
        decoder.decode(winners[i].prior, roi.box);
        rois[i] = roi;
    }
}

static proposal_decoder decoder_of(const cd_device *device, const cd_call *call, const cd_rpn_coder &coder)
{
    int levels = cd_rpn_levels(call);
    proposal_decoder decoder = {};
    decoder.coder = coder;
    decoder.pyramid = cd_pyramid_of(call, levels);
    memcpy(decoder.deltas, call->in + levels, levels * sizeof(cd_tensor));
    decoder.batch = &device->layout.step->batch;
    return decoder;
}

static void forward(cd_device *device, const cd_call *call)
{
    const cd_proposals_settings &settings = *(const cd_proposals_settings *)call->node->settings;
    int levels = cd_rpn_levels(call);
    cd_gpu_proposals_work work;
    cd_carve_gpu_proposals(&work, call, device->layout.scratch);
    cd_detect_options options = {};
    options.iou_threshold = settings.iou_threshold;
    options.candidates = settings.candidates;
    options.max_detections = settings.most;
    proposal_decoder decoder = decoder_of(device, call, settings.coder);
    candidate_search search = cd_cuda_search_of(call->in, levels, levels, work.detect, work.options);
    dim3 by_winner(blocks_for(device, settings.most), 1, call->in[0].batch);

    LAUNCH(device, store_options, 1, 1, options, work.options);
    cd_cuda_search_candidates(device, search);
    LAUNCH(device, gather_proposals, cd_cuda_search_grid(device, search), THREADS, search, decoder);
    cd_cuda_nms(device, search.nms, work.winners, work.counts);
    LAUNCH(device, list_proposals, by_winner, THREADS, decoder, work, call->out);
}

const cd_kernel cd_cuda_proposals = {.operation = "proposals", .forward = forward};
