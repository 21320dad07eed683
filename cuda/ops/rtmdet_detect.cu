/* From the head to detections, and from each of those to the runs of its mask. */
#include "ops/rtmdet/head.cuh"

/* A block for each level. The pool's order is arbitrary, and nothing depends on it. */
static __global__ void __launch_bounds__(MOST_THREADS)
    gather_candidates(IN_PLACE cd_head head, cd_detect_options options, cd_scored_box *pool,
                      cd_gpu_results *results)
{
    const cd_tensor &scores = head.scores[blockIdx.x];
    int count = rows_of(scores) * scores.channels, first_prior = 0;
    for (unsigned level = 0; level < blockIdx.x; level++)
        first_prior += rows_of(head.scores[level]);
    float least = logf(options.score_threshold / (1 - options.score_threshold));
    auto rank_at = [&](int i) {
        float logit = element(scores, i / scores.channels, i % scores.channels);
        return logit > least ? rank_of(-logit, i) : NO_RANK;
    };
    rank limit = limit_of_lowest(count, options.candidates, rank_at);
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        rank ranked = rank_at(i);
        if (ranked > limit)
            continue;
        cd_scored_box found = {
            {}, cd_sigmoid(-ranked_value(ranked)), i % scores.channels, first_prior + i / scores.channels};
        decode_box(head, 0, cd_prior_at(&head, found.prior), found.box);
        if (cd_clip_box(&found, &options))
            pool[atomicAdd(&results->candidates, 1)] = found;
    }
}

/* One block, in which each thread keeps to its own candidates. A score of -1 marks those that are gone. */
static __global__ void __launch_bounds__(MOST_THREADS)
    suppress(cd_detect_options options, int classes, cd_gpu_detect_work work, cd_gpu_results *results)
{
    __shared__ cd_scored_box winner;
    int count = 0;
    for (; count < options.max_detections; count++) {
        rank own = NO_RANK;
        int best = 0;
        FOR_EACH (i, results->candidates) {
            cd_scored_box other = work.pool[i];
            if (other.score < 0)
                continue;
            work.pool[i].score = other.score =
                count == 0 || cd_survives(&other, &winner, &options) ? other.score : -1;
            rank ranked =
                other.score < 0 ? NO_RANK : rank_of(-other.score, other.prior * classes + other.label);
            best = ranked < own ? i : best;
            own = min(ranked, own);
        }
        rank lowest = block_lowest(own);
        if (lowest == NO_RANK)
            break;
        if (own == lowest) {
            work.found[count] = winner = work.pool[best];
            work.pool[best].score = -1;
        }
        __syncthreads();
    }
    if (threadIdx.x == 0)
        results->detections = count;
}

int cd_cuda_detect(cd_device *device, const cd_head *head, const cd_detect_options *options,
                   cd_scored_box *found)
{
    const cd_gpu_layout *layout = &device->layout;
    int *count = &device->host->results.detections;
    cd_cuda_enter(device);
    cd_cuda_zero(device, &layout->results->candidates, sizeof(int));
    LAUNCH(device, gather_candidates, CD_LEVELS, MOST_THREADS, *head, *options, layout->detect.pool,
           layout->results);
    LAUNCH(device, suppress, 1, MOST_THREADS, *options, head->scores[0].channels, layout->detect,
           layout->results);
    return cd_cuda_fetch(device, count, &layout->results->detections, sizeof *count) && *count &&
                   cd_cuda_fetch(device, found, layout->detect.found, *count * sizeof *found)
               ? *count
               : 0;
}

static __global__ void __launch_bounds__(THREADS)
    make_logits(IN_PLACE cd_head head, int number, cd_logit_grid grid, cp_rect cells)
{
    __shared__ float kernel[CD_KERNEL_FLOATS];
    cd_prior prior = cd_prior_at(&head, number);
    share_kernel(head, 0, prior, kernel);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int x = cells.x1 + i % (cells.x2 - cells.x1);
    int y = cells.y1 + i / (cells.x2 - cells.x1);
    int stride = cd_head_mask_stride(&head);
    mask_activations a;
    if (y < cells.y2)
        grid.logits[y * grid.width + x] = mask_logit(kernel, prior, x * stride, y * stride,
                                                     load(head.mask_features, y * grid.width + x), a);
}

static __global__ void find_spans(cd_logit_grid grid, cp_rect cells, float threshold)
{
    FOR_EACH (i, cells.x2 - cells.x1)
        cd_find_column_span(&grid, cells, cells.x1 + i, threshold);
}

/* One block lists the runs of some of the image's columns, in order. */
static __global__ void __launch_bounds__(MOST_THREADS)
    list_runs(cd_logit_grid grid, cd_mask_frame frame, int left, int columns, cd_run *runs, int *count)
{
    share own = share_of(columns);
    int listed = 0, total;
    for (int x = own.first; x < own.end; x++)
        listed += cd_column_runs(&grid, &frame, left + x, NULL);
    for (int x = own.first, at = block_offset(listed, &total); listed && x < own.end; x++)
        at += cd_column_runs(&grid, &frame, left + x, runs + at);
    if (threadIdx.x == 0)
        *count = total;
}

void cd_cuda_mask(cd_device *device, const cd_head *head, int prior, const cd_mask_frame *frame, cp_rle *rle)
{
    const cd_gpu_layout *layout = &device->layout;
    cd_host_side *host = device->host;
    cd_logit_grid grid = layout->detect.grid;
    grid.width = head->mask_features.width;
    grid.height = head->mask_features.height;
    cp_rect cells = cd_frame_cells(frame, &grid);
    if (cp_rect_empty(cells))
        return;
    cd_cuda_enter(device);
    LAUNCH(device, make_logits, cp_divide_up((int)cp_rect_area(cells), THREADS), THREADS, *head, prior, grid,
           cells);
    LAUNCH_FOR_EACH(device, find_spans, cp_rect_width(cells), grid, cells, frame->threshold);
    int at_once = CD_GPU_RUNS / cd_most_runs_in_column(grid.height), *count = &host->results.runs;
    for (int left = frame->within.x1; left < frame->within.x2; left += at_once) {
        cd_run *runs = layout->detect.runs;
        LAUNCH(device, list_runs, 1, MOST_THREADS, grid, *frame, left,
               CP_MIN(at_once, frame->within.x2 - left), runs, &layout->results->runs);
        /* Most masks have few runs, which come with their count in one wait. */
        if (CD_CUDA(device, cudaMemcpyAsync, host->runs, runs, CD_FIRST_RUNS * sizeof *runs,
                    cudaMemcpyDeviceToHost, device->stream) &&
            cd_cuda_fetch(device, count, &layout->results->runs, sizeof *count) &&
            (*count <= CD_FIRST_RUNS || cd_cuda_fetch(device, host->runs, runs, *count * sizeof *runs)))
            cd_add_runs(rle, frame, host->runs, *count);
    }
}
