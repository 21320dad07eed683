/* A warp takes an instance, and its threads share the anchors near it. An anchor keeps its highest claim by
 * atomicMax, so the result does not depend on the order of threads. In both kernels, the grid's y is the
 * image. */
#include "ops/anchors/max_iou.cuh"
#include "reduce.cuh"

/* Anchors tie when their IoUs are equal, so each product must round as it does on the CPU. */
#include "without_fma.cuh"

/* Calls `visit(iou, claim)` for the anchors that overlap the box with an IoU of at least `least`. */
template <typename Visit>
static __device__ void visit_anchors(const anchor_assignment &a, const float box[4], float least, Visit visit)
{
    for (int level = 0; level < a.pyramid.levels; level++) {
        int stride = a.pyramid.strides[level];
        for (int shape = 0; shape < a.anchors.shapes; shape++) {
            cp_rect near = cd_cells_near(box, a.anchors.sides[shape], stride, least,
                                         usable_cells(a, blockIdx.y, level, shape));
            int width = max(near.x2 - near.x1, 0);
            int height = max(near.y2 - near.y1, 0);
            for (int i = threadIdx.x % WARP; i < width * height; i += WARP) {
                int column = near.x1 + i % width;
                int row = near.y1 + i / width;
                float iou = cd_anchor_iou(box, a.anchors.sides[shape], stride, column, row);
                if (iou >= least && iou > 0)
                    visit(iou,
                          claims_at(a, blockIdx.y, level, row * a.pyramid.widths[level] + column) + shape);
            }
        }
    }
}

static __device__ float best_central_iou(const anchor_assignment &a, const float box[4])
{
    float best = 0;
    for (int i = threadIdx.x % WARP; i < a.pyramid.levels * a.anchors.shapes; i += WARP) {
        int level = i / a.anchors.shapes;
        int shape = i % a.anchors.shapes;
        cp_rect usable = usable_cells(a, blockIdx.y, level, shape);
        best = fmaxf(best, cd_central_iou(box, a.anchors.sides[shape], a.pyramid.strides[level], usable));
    }
    return warp_highest(best);
}

static __global__ void __launch_bounds__(THREADS) claim_anchors(IN_PLACE anchor_assignment a)
{
    int first = a.batch->offsets[blockIdx.y];
    FOR_EACH_BY_WARP (number, a.batch->offsets[blockIdx.y + 1] - first) {
        int instance = first + number;
        float box[4];
        cd_box_for_anchors(a.batch, instance, a.rotated, box);
        float least = fminf(best_central_iou(a, box), a.settings.negative_iou);
        float best = 0;
        visit_anchors(a, box, least, [&](float iou, cd_claim *claim) {
            best = fmaxf(best, iou);
            atomicMax(claim, cd_claim_by_iou(iou, instance));
        });
        best = warp_highest(best);
        if (a.settings.matches_low_quality && best >= a.settings.least_iou)
            visit_anchors(a, box, best,
                          [&](float, cd_claim *claim) { atomicMax(claim, cd_low_quality_claim(instance)); });
    }
}

static __global__ void count_positives(IN_PLACE anchor_assignment a)
{
    const cd_claim *claims = claims_at(a, blockIdx.y, 0, 0);
    FOR_EACH (anchor, cd_pyramid_cells(&a.pyramid) * a.anchors.shapes) {
        int instance = cd_instance_of_claim(claims[anchor], &a.settings);
        if (instance < 0)
            continue;
        atomicAdd(&a.work.positives[blockIdx.y], 1);
        if (atomicMax(&a.work.is_matched[instance], 1) == 0)
            atomicAdd(a.work.matched, 1);
    }
}

void cd_cuda_assign_anchors(cd_device *device, const anchor_assignment &a)
{
    size_t anchors = (size_t)cd_pyramid_cells(&a.pyramid) * a.anchors.shapes;
    size_t mean_instances = device->capacity.instances / a.images;
    cd_cuda_zero(device, a.work.claims, a.work.bytes);
    LAUNCH(device, claim_anchors, dim3(blocks_for(device, mean_instances * WARP), a.images), THREADS, a);
    LAUNCH(device, count_positives, dim3(blocks_for(device, anchors / a.images), a.images), THREADS, a);
}
