/* Sums over pixels, for each channel, in one launch. A group is an image or a row of a filter, and has one or
 * more series of sums. A block takes one slice of a group's channels, and one part of its rows. The last
 * block of a slice to finish adds up the parts, in an order that does not depend on which block that is. */
#ifndef CD_CUDA_COLUMN_SUMS_CUH
#define CD_CUDA_COLUMN_SUMS_CUH

#include "block_order.cuh"

/* In vectors of 8 channels: 128 bytes in half precision, and few enough partial sums for one block. */
enum { WIDEST_SLICE = 8 };

struct column_sums {
    float *partial; /* [group, series, part, padded channel] */
    cd_gpu_counters *counters;
    int rows, blocks; /* of a group */
    int groups, slices, slice_width, parts;

    __host__ __device__ int tasks() const
    {
        return groups * slices * parts;
    }
};

inline column_sums plan_sums(const cd_device *device, int rows, int channels, int groups)
{
    column_sums plan = {};
    plan.partial = (float *)device->layout.scratch;
    plan.counters = device->layout.counters;
    plan.rows = rows;
    plan.blocks = cd_blocks(channels);
    plan.groups = groups;
    plan.slices = cp_divide_up(plan.blocks, WIDEST_SLICE);
    plan.slice_width = cp_divide_up(plan.blocks, plan.slices);
    int rows_at_once = THREADS / plan.slice_width;
    int most_parts = CP_MAX(CD_GPU_PARTS / (groups * plan.slices), 1);
    plan.parts = CP_CLAMP(rows / (4 * rows_at_once), 1, most_parts);
    return plan;
}

/* Over the whole batch. */
inline column_sums plan_sums(const cd_device *device, const cd_tensor &tensor)
{
    return plan_sums(device, rows_of(tensor), tensor.channels, 1);
}

/* A block's share. Its threads stand in `height` lines of `width`, and each keeps to one vector of a row. */
struct column_task {
    int group, part;
    int slice; /* numbered over all groups */
    int first_block, width, height;
    int line, block; /* the thread's; it has no rows if its line is not below the height */

    /* For work on single channels, which the first threads do. */
    __device__ bool has_channel() const
    {
        return (int)threadIdx.x < width * CD_BLOCK;
    }

    __device__ int channel() const
    {
        return first_block * CD_BLOCK + (int)threadIdx.x;
    }
};

static inline __device__ column_task task_of(const column_sums &plan, int number)
{
    column_task task;
    task.part = number % plan.parts;
    task.slice = number / plan.parts;
    task.group = task.slice / plan.slices;
    task.first_block = task.slice % plan.slices * plan.slice_width;
    task.width = min(plan.slice_width, plan.blocks - task.first_block);
    task.height = THREADS / task.width;
    task.line = (int)threadIdx.x / task.width;
    task.block = task.first_block + (int)threadIdx.x % task.width;
    return task;
}

#define FOR_ROWS(row, plan, task)                             \
    for (int row = (task).part * (task).height + (task).line; \
         (task).line < (task).height && row < (plan).rows; row += (plan).parts * (task).height)

/* Each thread that has a channel gets its sum over the block's lines. */
static inline __device__ float add_lines(const column_task &task, const float8 &sums)
{
    __shared__ float cells[THREADS][CD_BLOCK + 1];
    FOR_LANES (lane)
        cells[threadIdx.x][lane] = sums.at[lane];
    __syncthreads();
    float total = 0;
    for (int line = 0; task.has_channel() && line < task.height; line++)
        total += cells[line * task.width + threadIdx.x / CD_BLOCK][threadIdx.x % CD_BLOCK];
    __syncthreads();
    return total;
}

/* `partial` is one series of a group. */
static inline __device__ float add_parts(const column_sums &plan, const column_task &task,
                                         const float *partial)
{
    float8 sums = {};
    for (int part = task.line; task.line < task.height && part < plan.parts; part += task.height) {
        float8 values = load(partial, part * plan.blocks + task.block);
        FOR_LANES (lane)
            sums.at[lane] += values.at[lane];
    }
    return add_lines(task, sums);
}

/* `add(row, sums)` adds the thread's vector of a row to each series. `finish(channel, totals)` is called once
 * for each padded channel of a group, in the blocks where this returns true. */
template <int SERIES, typename Add, typename Finish>
static __device__ bool sum_columns(const column_sums &plan, const column_task &task, Add add, Finish finish)
{
    float8 sums[SERIES] = {};
    FOR_ROWS (row, plan, task)
        add(row, sums);
    float totals[SERIES];
#pragma unroll
    for (int series = 0; series < SERIES; series++)
        totals[series] = add_lines(task, sums[series]);

    if (plan.parts > 1) {
        int channels = plan.blocks * CD_BLOCK;
        int series_floats = plan.parts * channels;
        float *partial = plan.partial + task.group * SERIES * series_floats;
#pragma unroll
        for (int series = 0; series < SERIES; series++)
            if (task.has_channel())
                partial[series * series_floats + task.part * channels + task.channel()] = totals[series];
        if (!arrives_last(&plan.counters->arrivals[task.slice], plan.parts))
            return false;
#pragma unroll
        for (int series = 0; series < SERIES; series++)
            totals[series] = add_parts(plan, task, partial + series * series_floats);
    }
    if (task.has_channel())
        finish(task.channel(), totals);
    return true;
}

/* The grid for a kernel that calls sum_and_apply. */
inline int blocks_to_sum_and_apply(const column_sums &plan)
{
    return plan.parts == 1 ? plan.tasks() : 2 * plan.tasks();
}

/* `sum(task)` returns what sum_columns does, and `apply(task)` sees what that finished for its slice. A slice
 * of one part needs one block for both. Otherwise the first half of the blocks to start sum, and the rest
 * apply. */
template <typename Sum, typename Apply>
static __device__ void sum_and_apply(const column_sums &plan, Sum sum, Apply apply)
{
    bool alone = plan.parts == 1;
    int ticket = alone ? (int)blockIdx.x : take_ticket(&plan.counters->tickets);
    column_task task = task_of(plan, ticket % plan.tasks());
    if (ticket < plan.tasks()) {
        bool finished = sum(task);
        if (!alone) {
            if (finished)
                release(&plan.counters->semaphores[task.slice], plan.parts);
            return;
        }
        __syncthreads();
    } else {
        acquire(&plan.counters->semaphores[task.slice]);
    }
    apply(task);
}

#endif
