#include "cocodet/shared.h"
#include "model/train/trainer.h"

static cp_status put_ladder(cli_call *call, const cd_trainer *trainer, cp_error *error)
{
    const cd_ladder *ladder = &trainer->ladder;
    cd_need needs[CD_MOST_RUNGS];
    int batch;
    for (int i = 0; i < ladder->count; i++)
        CP_TRY(cd_weigh_rung(trainer, i, &needs[i], error));
    CP_TRY(cd_largest_batch(trainer, &batch, error));
    cli_print(call, "\nfor batches of %d, fastest first:\n", trainer->largest.batch);
    cp_put_open(&call->json, "rungs", '[');
    for (int i = 0; i < ladder->count; i++) {
        cli_print(call, "%-8s%-56s%s\n",
                  !needs[i].fits       ? ""
                  : i == ladder->taken ? "taken"
                                       : "fits",
                  ladder->rungs[i].name, cd_describe_memory(needs[i].host_bytes, needs[i].device_bytes).text);
        cp_put_open(&call->json, NULL, '{');
        cp_put_string(&call->json, "name", ladder->rungs[i].name);
        cp_put_int(&call->json, "planned_bytes", (int64_t)needs[i].host_bytes);
        cp_put_int(&call->json, "device_bytes", (int64_t)needs[i].device_bytes);
        cp_put_bool(&call->json, "fits", needs[i].fits);
        cp_put_close(&call->json, '}');
    }
    cp_put_close(&call->json, ']');
    cp_put_int(&call->json, "largest_batch", batch);
    if (batch)
        cli_print(call, "\nthe largest batch that fits without micro-batches is %d%s\n", batch,
                  (size_t)batch == cd_epoch_share(trainer) ? ", a whole epoch" : "");
    return CP_OK;
}

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_train_options options = train_options_of(&shown);
    cd_trainer *trainer;
    CP_TRY(cd_trainer_open(&options, &trainer, error));
    put_plan(call, cd_trainer_plan(trainer), true);
    cp_status status = put_ladder(call, trainer, error);
    /* The plan may be for another machine, so only stated budgets are held against it. */
    if (status == CP_OK && (options.memory_budget || options.device_memory))
        status = cd_require_fit(trainer, error);
    cd_trainer_close(trainer);
    return status;
}

const cli_command plan_command = {
    .name = "plan",
    .operands = "ANN",
    .summary = "Show the memory that training would take, part by part and rung by rung",
    .details = "It makes the same checks as train, and takes the same options. The device need not be there.",
    .example = "data/train.json --model rtmdet-ins-tiny --batch-size 8",
    .flags = {train_flags, device_flags, loader_flags, dataset_flags},
    .run = run,
};
