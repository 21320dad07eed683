#include "base/memory.h"
#include "cocodet/options.h"

static void put_rung(cli_call *call, const cd_rung_plan *rung)
{
    const char *mark = rung->fits ? "fits" : "";
    cli_print(call, "%-8s%-56s%s", rung->taken ? "taken" : mark, rung->name,
              cp_format_size(rung->planned_bytes).text);
    if (rung->device_bytes)
        cli_print(call, ", and %s on the GPU", cp_format_size(rung->device_bytes).text);
    cli_print(call, "\n");
    cp_put_open(&call->json, NULL, '{');
    cp_put_string(&call->json, "name", rung->name);
    cp_put_int(&call->json, "planned_bytes", (int64_t)rung->planned_bytes);
    cp_put_int(&call->json, "device_bytes", (int64_t)rung->device_bytes);
    cp_put_bool(&call->json, "fits", rung->fits);
    cp_put_close(&call->json, '}');
}

static cp_status put_ladder(cli_call *call, cd_trainer *trainer, cp_error *error)
{
    const cd_rung_table *table;
    CP_TRY(cd_trainer_rungs(trainer, &table, error));
    cli_print(call,
              "\nThe ways to train on batches of %d, fastest first. To recompute is gradient checkpointing, "
              "and\nmicro-batches are gradient accumulation.\n",
              table->batch_size);
    cp_put_open(&call->json, "rungs", '[');
    for (int i = 0; i < table->rung_count; i++)
        put_rung(call, table->rungs[i]);
    cp_put_close(&call->json, ']');
    cp_put_int(&call->json, "largest_batch", table->largest_batch);
    if (table->largest_batch)
        cli_print(call, "\nthe largest batch that fits without micro-batches is %d%s\n", table->largest_batch,
                  table->largest_is_epoch ? ", a whole epoch" : "");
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
        status = cd_trainer_check_fit(trainer, error);
    cd_trainer_close(trainer);
    return status;
}

const cli_command plan_command = {
    .name = "plan",
    .operands = "ANN",
    .summary = "Show the memory that training would take, and the ways to take less",
    .details = "It makes the same checks as train, and takes the same options. It can plan for a GPU that "
               "this machine lacks.",
    .example = "data/train.json --model tiny --batch-size 8",
    .flags = {NULL, train_flags, device_flags, loader_flags, dataset_flags},
    .run = run,
};
