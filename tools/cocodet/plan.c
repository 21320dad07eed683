#include "cocodet/shared.h"
#include "model/trainer.h"

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_train_options options = train_options_of(&shown);
    if (!options.model && !options.load_from)
        return cli_wrong_call(call, error, "missing --model NAME");
    cd_trainer *trainer;
    CP_TRY(cd_trainer_open(&options, &trainer, error));
    const cd_memory_plan *plan = cd_trainer_plan(trainer);
    put_plan(call, plan, true);
    /* The plan may be for another machine, so only stated budgets are held against it. */
    const char *remedy = "use a smaller --batch-size, crop or model";
    cp_status status = CP_OK;
    if (options.memory_budget)
        status = cd_check_fit(plan->planned_bytes, 0, options.memory_budget, remedy, error);
    if (status == CP_OK)
        status = cd_check_device_fit(&trainer->placement, plan->device_bytes, remedy, error);
    cd_trainer_close(trainer);
    return status;
}

const cli_command plan_command = {
    .name = "plan",
    .operands = "ANN",
    .summary = "Show the memory that training would take, part by part",
    .details = "It makes the same checks as train, and takes the same options. The device need not be there.",
    .example = "data/train.json --model rtmdet-ins-tiny --batch-size 8",
    .flags = {train_flags, device_flags, loader_flags, dataset_flags},
    .run = run,
};
