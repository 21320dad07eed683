#include "base/memory.h"
#include "cocodet/options.h"
#include "cocodet/profile.h"

static void put_self_check(cli_call *call, const cd_self_check *check)
{
    cp_put_open(&call->json, "self_check", '{');
    cp_put_string(&call->json, "outcome", check->outcome);
    cp_put_double(&call->json, "box_ap", check->box_ap);
    cp_put_double(&call->json, "implied_box_ap", check->implied_box_ap);
    cp_put_close(&call->json, '}');
}

static cp_status run(cli_call *call, cp_error *error)
{
    display shown = {.call = call};
    cd_train_options options = train_options_of(&shown);
    if (!options.annotations && !options.resume)
        return cli_wrong_call(call, error, "missing ANN");
    options.distributed = !cli_given(call, "--no-distributed");
    options.profile = cli_given(call, "--profile");
    cd_trainer *trainer;
    CP_TRY(cd_trainer_open(&options, &trainer, error));
    call->silent = cd_trainer_rank(trainer) != 0;
    bool refused = options.strict && call->warnings;
    cp_status status = refused ? CP_OK : cd_trainer_run(trainer, error);
    put_plan(call, cd_trainer_plan(trainer), false);
    cp_put_int(&call->json, "peak_device_bytes", (int64_t)cd_trainer_peak_device_bytes(trainer));
    if (refused) /* only the first rank has seen the warnings */
        cd_trainer_abort(trainer);
    else
        cd_trainer_close(trainer);
    cp_put_int(&call->json, "peak_rss_bytes", (int64_t)cp_peak_resident_bytes());
    if (shown.has_scores)
        report_scores(call, &shown.scores, shown.scores.has_several_classes);
    free_score_report(&shown.scores);
    if (shown.self_check.outcome)
        put_self_check(call, &shown.self_check);
    if (status == CP_OK && shown.step.step)
        cli_print(call, "wrote %s%s and %s\n", cp_path_join(options.work_dir, CD_LAST_FILE).text,
                  shown.has_scores ? ", " CD_BEST_FILE " beside it," : "",
                  cp_path_join(options.work_dir, CD_REPORT_FILE).text);
    return status;
}

const cli_command train_command = {
    .name = "train",
    .operands = "[ANN]",
    .summary = "Train a model",
    .details =
        "The work folder gets last.safetensors, log.jsonl, report.html, TensorBoard's events and, with "
        "--val, best.safetensors. "
        "Without a pipeline in --config, a recipe is chosen from the data and saved there as recipe.json. "
        "Ctrl-C saves and stops. Under mpirun or srun, the processes share each step.",
    .example = "data/train.json --val data/val.json --work-dir run",
    .flags = {(const cli_flag[]){
                  {"--work-dir", FLAG_TEXT, "DIR", "Write the weights, logs and report into this folder.",
                   .required = true},
                  {"--resume", FLAG_SWITCH,
                   .help = "Continue from the folder's last checkpoint, if it has one, with the data and "
                           "options saved there."},
                  {"--no-distributed", FLAG_SWITCH, .help = "Train alone, even under mpirun or srun."},
                  PROFILE_FLAG,
                  {0}},
              train_flags, device_flags, loader_flags, dataset_flags},
    .run = run,
};
