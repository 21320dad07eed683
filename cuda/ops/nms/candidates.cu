#include "ops/nms/candidates.cuh"

candidate_search cd_cuda_search_of(const cd_tensor *scores, int levels, int classes,
                                   const cd_gpu_detect_work &work, const cd_detect_options *options)
{
    candidate_search search = {};
    memcpy(search.scores, scores, levels * sizeof *scores);
    search.levels = levels;
    search.passes = work.passes;
    search.counting_bytes = work.counting_bytes;
    search.nms.work = work.nms;
    search.nms.options = options;
    search.nms.classes = classes;
    return search;
}

dim3 cd_cuda_search_grid(const cd_device *device, const candidate_search &search)
{
    size_t finest = cd_tensor_pixels(search.scores[0]) * search.scores[0].channels;
    return dim3(blocks_to_select(device, finest), search.levels, search.nms.work.images);
}

void cd_cuda_search_candidates(cd_device *device, const candidate_search &search)
{
    cd_cuda_zero(device, search.passes, search.counting_bytes);
    select_in_grid<level_scores>(device, cd_cuda_search_grid(device, search), search, search.passes);
}
