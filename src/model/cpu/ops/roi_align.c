/* Forward, a thread takes a RoI. Backward, it takes a band of a level's rows, and adds up in float32 what
 * each RoI in turn spreads there. So no two threads write one pixel, and the order of the sums is fixed. */
#include "model/ops/roi_align.h"

#include "model/cpu/simd.h"

enum { BAND_ROWS = 8 };

static const cd_roi_align_settings *settings_of(const cd_call *call)
{
    return call->node->settings;
}

/* The number of the input that has the RoI's level. */
static int input_of(const cd_call *call, const cd_roi *roi)
{
    return 1 + cd_level_of_roi(settings_of(call), roi->box, call->node->input_count - 1);
}

static cd_roi_grid grid_on(const cd_call *call, const cd_roi *roi, int input)
{
    int stride = call->capacity->graph->values[call->node->inputs[input]].stride;
    return cd_grid_of_roi(settings_of(call), roi->box, stride);
}

typedef struct {
    cd_taps across, down;
} sample_taps;

static ALWAYS_INLINE sample_taps taps_of_sample(const cd_roi_grid *grid, cd_tensor map, const int bin[2],
                                                int number)
{
    float along = cd_sample_offset(grid, 0, bin[0], number % grid->samples[0]);
    float across = cd_sample_offset(grid, 1, bin[1], number / grid->samples[0]);
    return (sample_taps){.across = cd_taps_at(cd_grid_x(grid, along, across), map.width),
                         .down = cd_taps_at(cd_grid_y(grid, along, across), map.height)};
}

/* A thread's scratch: the channels of a bin and, in training, a band of the widest level. */
static size_t thread_floats(const cd_call *call)
{
    int widest = 0;
    for (int input = 1; call->training && input < call->node->input_count; input++)
        widest = CP_MAX(widest, call->in[input].width);
    return (size_t)(1 + BAND_ROWS * widest) * (size_t)vectors_for(call->out.channels) * CD_LANES;
}

static size_t scratch_bytes(const cd_call *call)
{
    return cp_size_mul((size_t)call->capacity->threads, thread_floats(call) * sizeof(float));
}

/* ---- Forward ---- */

static void gather_bin(const cd_roi_grid *grid, cd_tensor map, int image, const int bin[2], f32v *sums)
{
    ptrdiff_t step = pixel_step(map);
    memset(sums, 0, (size_t)vectors_for(map.channels) * sizeof *sums);
    for (int sample = 0; sample < grid->samples[0] * grid->samples[1]; sample++) {
        sample_taps taps = taps_of_sample(grid, map, bin, sample);
        const element *pixels[4];
        float weights[4];
        FOR_EACH (i, 4) {
            pixels[i] = pixel_at(map, pixel_number(map, image, taps.down.at[i / 2], taps.across.at[i % 2]));
            weights[i] = taps.down.weight[i / 2] * taps.across.weight[i % 2];
        }
        for (ptrdiff_t c = 0; c < step; c += CD_LANES) {
            f32v sum = sums[c / CD_LANES];
            FOR_EACH (i, 4)
                sum += weights[i] * load_elements(pixels[i] + c, step - c);
            sums[c / CD_LANES] = sum;
        }
    }
}

static void align_roi(const cd_call *call, int number, f32v *sums)
{
    const cd_roi *roi = &cd_rois_of(call->in[0])[number];
    int input = input_of(call, roi);
    cd_roi_grid grid = grid_on(call, roi, input);
    float share = 1 / (float)cd_samples_in_bin(&grid);
    ptrdiff_t step = pixel_step(call->out);
    for (int y = 0; y < call->out.height; y++) {
        for (int x = 0; x < call->out.width; x++) {
            gather_bin(&grid, call->in[input], roi->image, (int[]){x, y}, sums);
            element *out = pixel_at(call->out, pixel_number(call->out, number, y, x));
            for (ptrdiff_t c = 0; c < step; c += CD_LANES)
                store_elements(out + c, step - c, share * sums[c / CD_LANES]);
        }
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    int count = *cd_list_count(call->in[0]);
    size_t floats = thread_floats(call);
#pragma omp parallel for schedule(dynamic, 4) num_threads(device->threads)
    for (int number = 0; number < count; number++)
        align_roi(call, number, (f32v *)own_part(device->scratch, floats));
    cd_tensor spare = call->out;
    spare.batch -= count;
    memset(pixel_at(call->out, pixel_number(call->out, count, 0, 0)), 0, cd_tensor_bytes(spare));
}

/* ---- Backward ---- */

typedef struct {
    int input, image, top, bottom;
    int vectors; /* of a pixel */
    f32v *bin;   /* the gradient of each of its samples */
    f32v *sums;  /* [row, column, vectors] */
} band;

/* Whether a rectangle of so many bins, around that one or between those, may have a tap in the band. */
static bool reaches_band(const cd_roi_grid *grid, float x, float y, float bins, const band *b)
{
    float middle = cd_grid_y(grid, grid->start[0] + x * grid->bin[0], grid->start[1] + y * grid->bin[1]);
    float reach = bins * (fabsf(grid->bin[0] * grid->sine) + fabsf(grid->bin[1] * grid->cosine)) / 2 + 1.5F;
    return middle + reach >= (float)b->top && middle - reach <= (float)(b->bottom - 1);
}

static void spread_bin(const cd_roi_grid *grid, cd_tensor map, const int bin[2], const band *b)
{
    for (int sample = 0; sample < grid->samples[0] * grid->samples[1]; sample++) {
        sample_taps taps = taps_of_sample(grid, map, bin, sample);
        for (int i = 0; i < 4; i++) {
            int y = taps.down.at[i / 2];
            float weight = taps.down.weight[i / 2] * taps.across.weight[i % 2];
            if (y < b->top || y >= b->bottom || weight == 0)
                continue;
            f32v *sums = b->sums + ((ptrdiff_t)(y - b->top) * map.width + taps.across.at[i % 2]) * b->vectors;
            for (int v = 0; v < b->vectors; v++)
                sums[v] += weight * b->bin[v];
        }
    }
}

static void spread_roi(const cd_call *call, int number, const cd_roi_grid *grid, const band *b)
{
    cd_tensor out = call->out_gradient;
    ptrdiff_t step = pixel_step(out);
    float share = 1 / (float)cd_samples_in_bin(grid);
    for (int y = 0; y < out.height; y++) {
        for (int x = 0; x < out.width; x++) {
            if (!reaches_band(grid, (float)x + 0.5F, (float)y + 0.5F, 1, b))
                continue;
            const element *gradient = pixel_at(out, pixel_number(out, number, y, x));
            for (ptrdiff_t c = 0; c < step; c += CD_LANES)
                b->bin[c / CD_LANES] = share * load_elements(gradient + c, step - c);
            spread_bin(grid, call->in[b->input], (int[]){x, y}, b);
        }
    }
}

static void store_band(const cd_call *call, const band *b)
{
    cd_tensor map = call->in_gradient[b->input];
    bool adds = call->accumulated_inputs >> b->input & 1;
    ptrdiff_t step = pixel_step(map);
    element *to = pixel_at(map, pixel_number(map, b->image, b->top, 0));
    for (ptrdiff_t pixel = 0; pixel < (ptrdiff_t)(b->bottom - b->top) * map.width; pixel++, to += step) {
        for (ptrdiff_t c = 0; c < step; c += CD_LANES) {
            f32v sum = b->sums[pixel * b->vectors + c / CD_LANES];
            if (adds)
                sum += load_elements(to + c, step - c);
            store_elements(to + c, step - c, sum);
        }
    }
}

static void sum_band(const cd_call *call, const band *b)
{
    size_t pixels = (size_t)(b->bottom - b->top) * (size_t)call->in[b->input].width;
    memset(b->sums, 0, pixels * (size_t)b->vectors * sizeof(f32v));
    float side = (float)call->out.width;
    int end = cd_first_roi_of_image(call->in[0], b->image + 1);
    for (int number = cd_first_roi_of_image(call->in[0], b->image); number < end; number++) {
        const cd_roi *roi = &cd_rois_of(call->in[0])[number];
        if (input_of(call, roi) != b->input)
            continue;
        cd_roi_grid grid = grid_on(call, roi, b->input);
        if (reaches_band(&grid, side / 2, side / 2, side, b))
            spread_roi(call, number, &grid, b);
    }
    store_band(call, b);
}

static void backward(cd_device *device, const cd_call *call)
{
    size_t floats = thread_floats(call);
    for (int input = 1; input < call->node->input_count; input++) {
        cd_tensor map = call->in[input];
        int bands = cp_divide_up(map.height, BAND_ROWS);
#pragma omp parallel for schedule(dynamic) num_threads(device->threads)
        for (int task = 0; task < map.batch * bands; task++) {
            band b = {.input = input,
                      .image = task / bands,
                      .top = task % bands * BAND_ROWS,
                      .vectors = vectors_for(map.channels),
                      .bin = (f32v *)own_part(device->scratch, floats)};
            b.bottom = CP_MIN(b.top + BAND_ROWS, map.height);
            b.sums = b.bin + b.vectors;
            sum_band(call, &b);
        }
    }
}

const cd_kernel TWIN(cd_cpu_roi_align) = {.operation = "roi_align",
                                          .forward = forward,
                                          .backward = backward,
                                          .accumulates = true,
                                          .scratch_bytes = scratch_bytes};
