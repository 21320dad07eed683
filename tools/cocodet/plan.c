#include "cocodet/shared.h"
#include "model/events.h"

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_train_options options = train_options_of(&shown);
    if (!options.model && !options.load_from)
        return cli_wrong_call(call, error, "missing --model NAME");
    cd_trainer *trainer;
    CP_TRY(cd_trainer_open(&options, &trainer, error));
    cd_memory_plan plan = *cd_trainer_plan(trainer);
    cd_trainer_close(trainer);
    put_plan(call, &plan, true);
    /* The plan may be for another machine, so only a stated budget is held against it. */
    return options.memory_budget ? cd_check_fit(plan.planned_bytes, 0, options.memory_budget,
                                                "use a smaller --batch-size, crop or model", error)
                                 : CP_OK;
}

const cli_command plan_command = {
    .name = "plan",
    .operands = "ANN",
    .summary = "Show the memory that training would take, part by part",
    .details = "It makes the same checks as train, and takes the same options.",
    .example = "data/train.json --model rtmdet-ins-tiny --batch-size 8",
    .flags = {train_flags, loader_flags, dataset_flags},
    .run = run,
};
