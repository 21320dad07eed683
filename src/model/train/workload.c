#include "model/train/workload.h"

cd_device_choice cd_device_of_rung(const cd_workload *workload, const cd_rung *rung)
{
    cd_device_choice device = rung->on_cpu ? cd_on_the_cpu(&workload->device.request) : workload->device;
    device.precision = rung->precision;
    return device;
}

static cp_status plan_engine(const cd_workload *workload, const cd_rung *rung, cd_engine *engine,
                             cp_error *error)
{
    size_t batch_size = (size_t)workload->training.batch;
    cd_capacity capacity = {
        .graph = workload->graph,
        .training = workload->training,
        .predicting = workload->predicting,
        .threads = workload->threads,
        .candidates = workload->candidates,
        .world = workload->world,
        .labels = workload->labels,
        .instances = cp_size_mul(workload->instances, batch_size),
        .mask_bytes = cp_size_mul(workload->mask_bytes, batch_size),
    };
    capacity.training.batch = rung->micro_batch;
    *engine = (cd_engine){
        .capacity = capacity, .ema = workload->ema, .sgd = workload->sgd, .recompute = rung->recompute};
    cd_device_choice device = cd_device_of_rung(workload, rung);
    cd_set_engine_device(&device, engine);
    return cd_engine_plan(engine, error);
}

cp_status cd_plan_rung(const cd_workload *workload, const cd_rung *rung, cd_engine *engine,
                       cd_memory_plan *plan, cp_error *error)
{
    CP_TRY(plan_engine(workload, rung, engine, error));
    size_t loader_bytes =
        workload->predictor_bytes + workload->worker_bytes + workload->batch_bytes + workload->cache_bytes;
    size_t besides_engine = workload->process_bytes + loader_bytes + workload->validation_bytes;
    *plan = (cd_memory_plan){
        .planned_bytes = cp_size_add(cd_engine_host_bytes(engine), besides_engine),
        .process_bytes = workload->process_bytes,
        .loader_bytes = loader_bytes,
        .weight_bytes = engine->weight_bytes,
        .optimizer_bytes = engine->optimizer_bytes,
        .activation_bytes = engine->arena_bytes,
        .workspace_bytes = engine->workspace_bytes,
        .validation_bytes = workload->validation_bytes,
        .runtime_bytes = engine->runtime_bytes,
        .device_bytes = cd_engine_device_bytes(engine),
        .device_runtime_bytes = cd_engine_device_allowance(engine),
    };
    return CP_OK;
}

cp_status cd_measure_rung(const cd_workload *workload, const cd_rung *rung, cd_need *need, cp_error *error)
{
    cd_engine engine;
    cd_memory_plan plan;
    cp_status status = cd_plan_rung(workload, rung, &engine, &plan, error);
    cd_engine_free(&engine);
    CP_TRY(status);
    bool fits_host = plan.planned_bytes - workload->cache_bytes <= workload->host_room;
    bool fits_device = plan.device_bytes <= cd_device_room(&workload->device);
    *need = (cd_need){.host_bytes = plan.planned_bytes,
                      .device_bytes = plan.device_bytes,
                      .fits = fits_host && fits_device};
    return CP_OK;
}

static cp_status measure_batch(const cd_workload *workload, int batch_size, cd_need *need, cp_error *error)
{
    cd_workload resized = *workload;
    if (batch_size != workload->training.batch) {
        resized.training.batch = batch_size;
        resized.batch_bytes = cp_size_mul(workload->image_bytes, (size_t)batch_size);
    }
    cd_rung rung = {
        .recompute = CD_RECOMPUTE_ALL, .precision = workload->device.precision, .micro_batch = batch_size};
    return cd_measure_rung(&resized, &rung, need, error);
}

cp_status cd_largest_batch(const cd_workload *workload, int *batch_size, cp_error *error)
{
    int64_t pixels = (int64_t)workload->training.height * workload->training.width;
    int fitting = 0;
    int most = (int)CP_MIN((int64_t)workload->epoch_samples, INT32_MAX / pixels);
    while (fitting < most) {
        int middle = most - (most - fitting) / 2;
        cd_need need;
        CP_TRY(measure_batch(workload, middle, &need, error));
        if (need.fits)
            fitting = middle;
        else
            most = middle - 1;
    }
    *batch_size = fitting;
    return CP_OK;
}
