/* An engine's prediction: detections, and then their masks. */
#include "model/runtime/engine_pass.h"

static cd_pass predicting_pass(const cd_engine *engine)
{
    return (cd_pass){.engine = engine,
                     .program = &engine->predicting,
                     .shape = engine->detected_shape,
                     .weights = cd_engine_best_weights(engine)};
}

cp_status cd_engine_move_statistics(cd_engine *engine, const cp_batch *batch,
                                    const cd_normalization *normalization, cp_error *error)
{
    cd_pass p = predicting_pass(engine);
    p.batch_statistics = true;
    CP_TRY(cd_pass_run(&p, p.program->detecting, batch, normalization, error));
    return engine->backend->wait(engine->device, NULL, error);
}

static void read_bytes(const cd_engine *engine, void *host, const void *from, size_t bytes)
{
    if (bytes)
        engine->backend->read(engine->device, host, from, bytes / sizeof(float));
}

cp_status cd_engine_detect(cd_engine *engine, const cp_batch *batch, const cd_normalization *normalization,
                           const cd_detect_options *options, cd_scored_box *found, int *count,
                           cp_error *error)
{
    cd_pass p = predicting_pass(engine);
    p.detect_options = options;
    CP_TRY(cd_pass_run(&p, p.program->masking, batch, normalization, error));
    engine->detected_shape = p.shape;
    engine->has_masked = false;
    cd_tensor list = cd_pass_tensor(&p, engine->capacity.graph->detections);
    read_bytes(engine, count, cd_list_count(list), sizeof *count);
    *count = CP_CLAMP(*count, 0, options->max_detections); /* a failed device may have left anything */
    read_bytes(engine, found, cd_list_items(list), (size_t)*count * sizeof *found);
    return engine->backend->wait(engine->device, NULL, error);
}

cd_tensor cd_engine_last_input(const cd_engine *engine, int value)
{
    cd_pass p = predicting_pass(engine);
    return cd_pass_tensor(&p, value);
}

/* ---- Masks. A round is one call of the mask operation, and one wait for it. ---- */

enum {
    USUAL_RUNS = 256,      /* of a mask */
    MASKS_FOR_A_THREAD = 8 /* in a round on the CPU, so that the sink soon has its chance to stop the work */
};

typedef struct {
    cd_engine *engine;
    const cd_mask_request *requests;
    cd_mask_sink sink;
} masking;

/* One copy brings the places and as many runs as are usual. Only a longer list takes a second. */
static cd_tensor copy_mask_list(const cd_engine *engine, cd_tensor list, int masks)
{
    cd_tensor copy = {.data = engine->mask_list};
    int usual = CP_MIN(masks * USUAL_RUNS, CD_MOST_RUNS);
    cd_run *rest = cd_mask_runs(copy, masks) + usual;
    read_bytes(engine, copy.data, list.data, (size_t)((char *)rest - (char *)copy.data));
    int runs = *cd_list_count(copy);
    if (runs > usual && runs <= CD_MOST_RUNS)
        read_bytes(engine, rest, cd_mask_runs(list, masks) + usual, (size_t)(runs - usual) * sizeof *rest);
    return copy;
}

/* `list` is on the host, and lasts until the next round. */
static cp_status run_round(cd_engine *engine, const cd_mask_request *requests, int count, cd_tensor *list,
                           cp_error *error)
{
    cd_pass p = predicting_pass(engine);
    p.mask_requests = requests;
    p.mask_count = count;
    p.repeats = engine->has_masked;
    engine->has_masked = true;
    engine->backend->bind(engine->device, p.shape, false);
    cd_pass_execute(&p, p.program->masking, p.program->instruction_count);
    *list = cd_pass_tensor(&p, engine->capacity.graph->mask_runs);
    if (cd_on_gpu(engine))
        *list = copy_mask_list(engine, *list, count);
    return engine->backend->wait(engine->device, NULL, error);
}

static cp_status finish_mask(const masking *m, int number, cp_error *error)
{
    const cd_mask_frame *frame = &m->requests[number].frame;
    cp_rle_end(m->sink.rle, (int64_t)frame->width * frame->height);
    if (m->sink.rle->failed)
        return cp_fail_memory(error, "a mask");
    return m->sink.take(m->sink.context, number, m->sink.rle, error);
}

/* The list is that of the requests from `first` to before `end`. */
static cp_status deliver_round(const masking *m, cd_tensor list, int first, int end, cp_error *error)
{
    for (int number = first; number < end; number++) {
        cp_rle_begin(m->sink.rle);
        cd_add_mask(m->sink.rle, &m->requests[number].frame, list, number - first, end - first);
        CP_TRY(finish_mask(m, number, error));
    }
    return CP_OK;
}

/* For a mask that overflows the list by itself: strips with so few columns that their runs must fit. */
static cp_status decode_in_strips(const masking *m, int number, cp_error *error)
{
    cd_engine *engine = m->engine;
    int rows = cp_divide_up(engine->detected_shape.height, engine->capacity.graph->mask_stride);
    int columns = CD_MOST_RUNS / cd_most_runs_in_column(rows);
    cd_mask_request strip = m->requests[number];
    cp_rect within = strip.frame.within;
    cp_rle_begin(m->sink.rle);
    for (int left = within.x1; left < within.x2; left += columns) {
        strip.frame.within.x1 = left;
        strip.frame.within.x2 = CP_MIN(left + columns, within.x2);
        cd_tensor list;
        CP_TRY(run_round(engine, &strip, 1, &list, error));
        cd_add_mask(m->sink.rle, &strip.frame, list, 0, 1);
    }
    return finish_mask(m, number, error);
}

/* The round that overflowed has counted every mask's runs, so none of these rounds can. */
static cp_status decode_in_parts(const masking *m, cd_tensor list, int first, int end, cp_error *error)
{
    int runs[CD_MOST_MASKS];
    for (int number = first; number < end; number++)
        runs[number - first] = cd_mask_places(list)[number - first].count;
    for (int from = first, to = first; from < end; from = to) {
        for (int room = CD_MOST_RUNS; to < end && runs[to - first] <= room; to++)
            room -= runs[to - first];
        if (to > from) {
            CP_TRY(run_round(m->engine, m->requests + from, to - from, &list, error));
            CP_TRY(deliver_round(m, list, from, to, error));
        } else {
            CP_TRY(decode_in_strips(m, from, error));
            to++;
        }
    }
    return CP_OK;
}

static int masks_in_a_round(const cd_engine *engine)
{
    if (engine->capacity.graph->masks_at_once)
        return engine->capacity.graph->masks_at_once;
    return cd_on_gpu(engine) ? CD_MOST_MASKS
                             : CP_MIN(MASKS_FOR_A_THREAD * engine->capacity.threads, CD_MOST_MASKS);
}

cp_status cd_engine_masks(cd_engine *engine, const cd_mask_request *requests, int count, cd_mask_sink sink,
                          cp_error *error)
{
    const masking m = {.engine = engine, .requests = requests, .sink = sink};
    int at_once = masks_in_a_round(engine);
    for (int first = 0; first < count; first += at_once) {
        int end = CP_MIN(first + at_once, count);
        cd_tensor list;
        CP_TRY(run_round(engine, requests + first, end - first, &list, error));
        if (*cd_list_count(list) <= CD_MOST_RUNS)
            CP_TRY(deliver_round(&m, list, first, end, error));
        else
            CP_TRY(decode_in_parts(&m, list, first, end, error));
    }
    return CP_OK;
}
