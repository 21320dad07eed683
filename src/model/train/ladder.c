#include "model/train/ladder.h"

/* `rung` has all but its name. */
static void add_rung(cd_ladder *ladder, cd_rung rung, int batch_size)
{
    static const char *const levels[] = {
        [CD_RECOMPUTE_NONE] = "keep activations",
        [CD_RECOMPUTE_SOME] = "recompute some",
        [CD_RECOMPUTE_ALL] = "recompute all",
    };
    char precision[16] = "";
    if (rung.precision != CD_FLOAT32)
        snprintf(precision, sizeof precision, ", %s", cd_precision_names[rung.precision]);
    char micro_batches[32] = "";
    if (rung.micro_batch < batch_size)
        snprintf(micro_batches, sizeof micro_batches, ", micro-batches of %d", rung.micro_batch);
    snprintf(rung.name, sizeof rung.name, "%s%s%s%s", levels[rung.recompute], precision, micro_batches,
             rung.on_cpu ? ", on the cpu" : "");
    ladder->rungs[ladder->count++] = rung;
}

/* `rung` has the precision and the device. */
static void add_levels(cd_ladder *ladder, cd_rung rung, int batch_size)
{
    rung.micro_batch = batch_size;
    for (rung.recompute = 0; rung.recompute < CD_RECOMPUTE_LEVELS; rung.recompute++)
        add_rung(ladder, rung, batch_size);
}

/* Halves the micro-batch of the last rung, down to one image. */
static void add_micro_batches(cd_ladder *ladder, int batch_size)
{
    cd_rung rung = ladder->rungs[ladder->count - 1];
    while (rung.micro_batch > 1) {
        rung.micro_batch = cp_divide_up(rung.micro_batch, 2);
        add_rung(ladder, rung, batch_size);
    }
}

void cd_list_rungs(cd_ladder *ladder, const cd_device_choice *device, int batch_size)
{
    bool on_gpu = device->gpu_index != CD_NONE;
    ladder->count = 0;
    add_levels(ladder, (cd_rung){.precision = device->precision}, batch_size);
    if (on_gpu && device->precision == CD_FLOAT32 && !device->request.precision)
        add_levels(ladder, (cd_rung){.precision = cd_half_precision(device)}, batch_size);
    add_micro_batches(ladder, batch_size);
    if (on_gpu && cd_is_automatic(&device->request)) {
        add_levels(ladder, (cd_rung){.precision = CD_FLOAT32, .on_cpu = true}, batch_size);
        add_micro_batches(ladder, batch_size);
    }
}

int cd_find_rung(const cd_ladder *ladder, const char *name)
{
    for (int number = 0; name && number < ladder->count; number++)
        if (strcmp(name, ladder->rungs[number].name) == 0)
            return number;
    return 0;
}
