#include "base/memory.h"
#include "loader/loader.h"
#include "model/runtime/host_memory.h"
#include "model/train/trainer.h"

/* ---- The rungs ---- */

static void add_rung(cd_trainer *trainer, cd_rung rung)
{
    static const char *const levels[] = {"keep activations", "recompute some", "recompute all"};
    char micro[32] = "";
    if (rung.micro_batch < trainer->largest.batch)
        snprintf(micro, sizeof micro, ", micro-batches of %d", rung.micro_batch);
    bool half = rung.precision != CD_FLOAT32;
    snprintf(rung.name, sizeof rung.name, "%s%s%s%s%s", levels[rung.recompute], half ? ", " : "",
             half ? cd_precision_names[rung.precision] : "", micro, rung.on_cpu ? ", on the cpu" : "");
    trainer->ladder.rungs[trainer->ladder.count++] = rung;
}

static void add_levels(cd_trainer *trainer, cd_precision precision, bool on_cpu)
{
    for (cd_recompute level = 0; level < CD_RECOMPUTE_LEVELS; level++)
        add_rung(trainer, (cd_rung){level, precision, trainer->largest.batch, .on_cpu = on_cpu});
}

static void add_micro_batches(cd_trainer *trainer, cd_precision precision, bool on_cpu)
{
    for (int images = trainer->largest.batch; images > 1;) {
        images = cp_divide_up(images, 2);
        add_rung(trainer, (cd_rung){CD_RECOMPUTE_ALL, precision, images, .on_cpu = on_cpu});
    }
}

void cd_list_rungs(cd_trainer *trainer)
{
    const cd_device_choice *chosen = &trainer->first_choice;
    cd_precision precision = chosen->precision;
    trainer->ladder.count = 0;
    add_levels(trainer, precision, false);
    if (chosen->gpu_index != CD_NONE && precision == CD_FLOAT32 && !chosen->request.precision)
        add_levels(trainer, precision = cd_half_precision(chosen), false);
    add_micro_batches(trainer, precision, false);
    if (chosen->gpu_index != CD_NONE && cd_is_automatic(&chosen->request)) {
        add_levels(trainer, CD_FLOAT32, true);
        add_micro_batches(trainer, CD_FLOAT32, true);
    }
}

/* ---- What each needs ---- */

static cd_device_choice device_choice_of(const cd_trainer *trainer, const cd_rung *rung)
{
    cd_device_choice choice =
        rung->on_cpu ? cd_on_the_cpu(&trainer->first_choice.request) : trainer->first_choice;
    choice.precision = rung->precision;
    return choice;
}

/* That holds a tile of validation, of the self-check and of the report. */
static cd_shape predicting_shape(const cd_trainer *trainer)
{
    const cd_shape shapes[] = {trainer->validator.shape, trainer->sample.shape, trainer->sample_images.shape};
    cd_shape largest = {.batch = 1};
    for (size_t i = 0; i < CP_COUNT(shapes); i++) {
        largest.height = CP_MAX(largest.height, shapes[i].height);
        largest.width = CP_MAX(largest.width, shapes[i].width);
    }
    return largest;
}

static cp_status plan_engine(const cd_trainer *trainer, const cd_rung *rung, int batch, cd_engine *engine,
                             cp_error *error)
{
    int candidates = CP_MAX(trainer->validator.test.candidates, trainer->sample.test.candidates);
    *engine = (cd_engine){.capacity = {.graph = &trainer->graph,
                                       .training = trainer->largest,
                                       .predicting = predicting_shape(trainer),
                                       .threads = trainer->options.threads,
                                       .candidates = CP_MAX(candidates, CD_SAMPLE_IMAGE_CANDIDATES),
                                       .world = &trainer->world,
                                       .labels = cp_dataset_class_count(trainer->dataset)},
                          .ema = trainer->config.ema,
                          .recompute = rung->recompute};
    cd_capacity *capacity = &engine->capacity;
    capacity->training.batch = rung->micro_batch;
    for (int stage = 0; stage < CD_STAGES && trainer->loaders[stage]; stage++) {
        const cp_worst_case *worst = &trainer->loaders[stage]->format.worst;
        capacity->instances = CP_MAX(capacity->instances, cp_size_mul(worst->instances, (size_t)batch));
        capacity->mask_bytes = CP_MAX(capacity->mask_bytes, cp_size_mul(worst->packed_bytes, (size_t)batch));
    }
    cd_device_choice choice = device_choice_of(trainer, rung);
    cd_set_engine_device(&choice, engine);
    return cd_engine_plan(engine, error);
}

/* The first stage's cache is freed before the second's fills. */
static size_t cache_bytes(const cd_trainer *trainer)
{
    size_t largest = 0;
    for (int stage = 0; stage < CD_STAGES && trainer->loaders[stage]; stage++)
        largest = CP_MAX(largest, cp_loader_plan(trainer->loaders[stage])->cache_bytes);
    return largest;
}

/* At another batch size than their own, the loaders' buffers are scaled, with room for rounding. */
static cd_memory_plan add_up(const cd_trainer *trainer, const cd_engine *engine, int batch)
{
    cd_memory_plan plan = {.process_bytes = trainer->plan.process_bytes,
                           .loader_bytes = trainer->validator.bytes + trainer->sample_images.bytes +
                                           trainer->sample.bytes + trainer->calibration.bytes,
                           .weight_bytes = engine->weight_bytes,
                           .optimizer_bytes = engine->optimizer_bytes,
                           .activation_bytes = engine->arena_bytes,
                           .workspace_bytes = engine->workspace_bytes,
                           .runtime_bytes = engine->runtime_bytes,
                           .device_bytes = cd_engine_device_bytes(engine),
                           .device_runtime_bytes = cd_engine_device_allowance(engine)};
    for (int stage = 0; stage < CD_STAGES && trainer->loaders[stage]; stage++) {
        const cp_memory_plan *loader = cp_loader_plan(trainer->loaders[stage]);
        size_t of_image = loader->batch_bytes / (size_t)trainer->largest.batch + 64 * CP_KIB;
        plan.loader_bytes +=
            loader->worker_bytes +
            (batch == trainer->largest.batch ? loader->batch_bytes : cp_size_mul(of_image, (size_t)batch));
    }
    plan.loader_bytes += cache_bytes(trainer);
    plan.validation_bytes = trainer->val_dataset ? cd_scoring_bytes(&trainer->validator, &trainer->truth) : 0;
    plan.planned_bytes = cp_size_add(cd_engine_host_bytes(engine),
                                     plan.process_bytes + plan.loader_bytes + plan.validation_bytes);
    return plan;
}

static cp_status weigh(const cd_trainer *trainer, const cd_rung *rung, int batch, cd_need *need,
                       cp_error *error)
{
    cd_engine engine;
    cp_status status = plan_engine(trainer, rung, batch, &engine, error);
    if (status == CP_OK) {
        cd_memory_plan plan = add_up(trainer, &engine, batch);
        /* The cache takes only the room that is left, so it never decides what fits. */
        bool fits_host = plan.planned_bytes - cache_bytes(trainer) <= trainer->host_room;
        bool fits_device = plan.device_bytes <= cd_device_room(&trainer->first_choice);
        *need = (cd_need){plan.planned_bytes, plan.device_bytes, fits_host && fits_device};
    }
    cd_engine_free(&engine);
    return status;
}

cp_status cd_weigh_rung(const cd_trainer *trainer, int number, cd_need *need, cp_error *error)
{
    return weigh(trainer, &trainer->ladder.rungs[number], trainer->largest.batch, need, error);
}

cp_status cd_largest_batch(const cd_trainer *trainer, int *batch, cp_error *error)
{
    int64_t pixels = (int64_t)trainer->largest.height * trainer->largest.width;
    int fitting = 0, most = (int)CP_MIN((int64_t)cd_epoch_share(trainer), INT32_MAX / pixels);
    cd_rung rung = trainer->ladder.rungs[CD_RECOMPUTE_ALL];
    while (fitting < most) {
        cd_need need;
        rung.micro_batch = most - (most - fitting) / 2;
        CP_TRY(weigh(trainer, &rung, rung.micro_batch, &need, error));
        if (need.fits)
            fitting = rung.micro_batch;
        else
            most = rung.micro_batch - 1;
    }
    *batch = fitting;
    return CP_OK;
}

/* ---- The choice ---- */

void cd_add_up_plan(cd_trainer *trainer)
{
    trainer->plan = add_up(trainer, &trainer->engine, trainer->largest.batch);
    trainer->plan.device = trainer->choice.name;
    trainer->plan.precision = cd_precision_names[trainer->choice.precision];
    trainer->plan.rung = cd_taken_rung(trainer)->name;
}

static cp_status take_rung(cd_trainer *trainer, int number, cp_error *error)
{
    trainer->ladder.taken = number;
    trainer->choice = device_choice_of(trainer, cd_taken_rung(trainer));
    cd_engine_free(&trainer->engine);
    CP_TRY(plan_engine(trainer, cd_taken_rung(trainer), trainer->largest.batch, &trainer->engine, error));
    cd_add_up_plan(trainer);
    return CP_OK;
}

/* The first from `*number` on that fits every rank, or else the count. */
static cp_status find_fitting(const cd_trainer *trainer, int *number, cp_error *error)
{
    for (; *number < trainer->ladder.count; ++*number) {
        cd_need need;
        CP_TRY(cd_weigh_rung(trainer, *number, &need, error));
        if (!cd_all_reduce_max(&trainer->world, !need.fits))
            break;
    }
    return CP_OK;
}

/* 0 if there is none. */
static int saved_rung(const cd_trainer *trainer)
{
    const char *name = trainer->resuming ? cp_safetensors_metadata(&trainer->start, "rung") : NULL;
    for (int number = 0; name && number < trainer->ladder.count; number++)
        if (strcmp(name, trainer->ladder.rungs[number].name) == 0)
            return number;
    return 0;
}

static void announce(cd_trainer *trainer, const char *reason)
{
    const cd_rung *rung = cd_taken_rung(trainer);
    cd_note(&trainer->events, "%s: %s", reason, rung->name);
    if (rung->precision != trainer->first_choice.precision && !rung->on_cpu)
        cd_warning(&trainer->events,
                   "%s rounds the feature maps, so the numbers change a little; --precision "
                   "float32 forbids that",
                   cd_precision_names[rung->precision]);
    if (rung->micro_batch < trainer->largest.batch)
        cd_warning(
            &trainer->events,
            "batch norm and the losses are normalised over %d of a batch's %d images at a time, so the "
            "numbers change; more memory or a smaller crop avoids that",
            rung->micro_batch, trainer->largest.batch);
    if (rung->on_cpu)
        cd_warning(&trainer->events,
                   "%s has too little memory, and the cpu is much slower; --device %s would "
                   "refuse instead",
                   trainer->first_choice.name, trainer->first_choice.name);
}

/* A budget is taken at its word, although it may be more than the job is allowed. */
static void warn_of_excessive_budget(cd_trainer *trainer)
{
    size_t free_bytes = cd_host_room(0, trainer->world.local_size);
    if (trainer->options.memory_budget && trainer->fits && trainer->plan.planned_bytes > free_bytes)
        cd_warning(&trainer->events,
                   "the plan needs %s, which is within the budget, but only %s is free, so the run may be "
                   "killed; lower --memory-budget or leave it out",
                   cp_format_size(trainer->plan.planned_bytes).text, cp_format_size(free_bytes).text);
}

cp_status cd_choose_rung(cd_trainer *trainer, cp_error *error)
{
    int saved = saved_rung(trainer), number = saved;
    CP_TRY(find_fitting(trainer, &number, error));
    if (number != saved && saved) {
        number = 0;
        CP_TRY(find_fitting(trainer, &number, error));
    }
    trainer->fits = number < trainer->ladder.count;
    CP_TRY(take_rung(trainer, trainer->fits ? number : 0, error));
    if (trainer->ladder.taken)
        announce(trainer, number == saved ? "as when the run was saved" : "to fit the memory");
    warn_of_excessive_budget(trainer);
    return CP_OK;
}

cp_status cd_require_fit(const cd_trainer *trainer, cp_error *error)
{
    if (trainer->fits)
        return CP_OK;
    const char *remedy =
        "that is the least of any rung, so use a smaller crop or model; `cocodet plan` shows the parts";
    cd_need least = {SIZE_MAX, SIZE_MAX, false}, need;
    const cd_rung *last = &trainer->ladder.rungs[trainer->ladder.count - 1];
    for (int number = 0; number < trainer->ladder.count; number++) {
        if (trainer->ladder.rungs[number].on_cpu != last->on_cpu)
            continue;
        CP_TRY(cd_weigh_rung(trainer, number, &need, error));
        least = (cd_need){CP_MIN(least.host_bytes, need.host_bytes),
                          CP_MIN(least.device_bytes, need.device_bytes), false};
    }
    CP_TRY(cd_check_device_fit(&trainer->first_choice, least.device_bytes, remedy, error));
    CP_TRY(cd_check_fit(least.host_bytes, trainer->host_room, trainer->options.memory_budget != 0, remedy,
                        error));
    return cp_fail(error, CP_ERROR_MEMORY,
                   "no rung fits the memory of every rank; use a smaller crop or model");
}

cp_status cd_open_engine(cd_trainer *trainer, cp_error *error)
{
    for (;;) {
        cp_status status = cd_engine_open(&trainer->engine, error);
        if (status != CP_OK && status != CP_ERROR_MEMORY)
            return status;
        if (!cd_all_reduce_max(&trainer->world, status != CP_OK))
            return CP_OK;
        int number = trainer->ladder.taken + 1;
        CP_TRY(find_fitting(trainer, &number, error));
        if (number == trainer->ladder.count)
            return status != CP_OK ? status
                                   : cp_fail(error, CP_ERROR_MEMORY, "another rank is out of memory");
        CP_TRY(take_rung(trainer, number, error));
        announce(trainer, "the memory could not be had after all");
    }
}
