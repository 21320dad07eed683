#include "model/selftest/selftest.h"
#include "model/runtime/threads.h"

#include "common/inputs.h"

typedef struct {
    cli_call *call;
    int checks, failed;
    cd_check group; /* the one being gathered, with the largest share of a tolerance as its deviation */
} tally;

static void end_group(tally *t)
{
    if (t->group.group)
        cli_print(t->call, "%-8s%-10s%-36s%.0f%% of the tolerance\n", t->group.failure ? "FAILED" : "ok",
                  cd_precision_names[t->group.precision], t->group.group, 100 * t->group.deviation);
}

static void report(void *user, const cd_check *check)
{
    tally *t = user;
    if (t->group.group != check->group || t->group.precision != check->precision) {
        end_group(t);
        t->group = (cd_check){check->group, .precision = check->precision};
    }
    t->checks++;
    if (check->deviation > 0)
        t->group.deviation = CP_MAX(t->group.deviation, check->deviation / check->tolerance);
    if (cd_check_passed(check))
        return;
    t->failed++;
    t->group.failure = check->name;
    if (check->failure)
        cli_note(t->call, "%s in %s: %s", check->group, cd_precision_names[check->precision], check->failure);
    else
        cli_note(t->call, "%s in %s: %s: off by %.3g, where %.3g is allowed", check->group,
                 cd_precision_names[check->precision], check->name, check->deviation, check->tolerance);
}

static bool show_note(void *call, const cd_event *event)
{
    cli_note(call, "%s", event->message);
    return true;
}

static cp_status run(cli_call *call, cp_error *error)
{
    cd_events events;
    cd_device_choice choice;
    cd_events_init(&events, show_note, call);
    CP_TRY(cd_choose_device(
        &(cd_device_request){cli_text(call, "--device"), .no_graph = cli_given(call, "--no-graph")}, &events,
        &choice, error));
    tally t = {.call = call};
    cd_selftest_run(&(cd_selftest){&choice, cd_thread_count(cli_int(call, "--threads"), &CD_ALONE),
                                   cli_given(call, "--quick"), cli_text(call, "--only"), report, &t});
    end_group(&t);
    if (!t.checks)
        return cli_wrong_call(call, error, "no group's name starts with '%s'", cli_text(call, "--only"));
    cp_put_string(&call->json, "device", choice.name);
    cp_put_int(&call->json, "checks", t.checks);
    cp_put_int(&call->json, "failed", t.failed);
    if (t.failed)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%d of %d checks failed on %s; do not train there, and report this output with that of "
            "`cocodet devices`",
            t.failed, t.checks, choice.name);
    cli_print(call, "all %d checks passed on %s%s%s\n", t.checks, choice.name, *choice.gpu.name ? ", " : "",
              choice.gpu.name);
    return CP_OK;
}

const cli_command selftest_command = {
    .name = "selftest",
    .operands = "",
    .summary = "Check a device against the CPU's plain kernels",
    .details =
        "It compares every operation, the losses, the optimiser, prediction and a few whole steps, in each "
        "precision that the device has. It needs no data.",
    .example = "--device cuda:0",
    .flags = {(const cli_flag[]){
        {"--device", FLAG_TEXT, "DEVICE", "auto, cpu or cuda:N", .fallback = "auto"},
        {"--quick", FLAG_SWITCH, .help = "take whole steps in float32 alone"},
        {"--only", FLAG_TEXT, "GROUP", .help = "run the groups whose names start so"},
        {"--no-graph", FLAG_SWITCH, .help = "take the steps without CUDA graphs"},
        {"--threads", FLAG_INT, "N", "for the CPU's side (default: all cores)", .min = 1,
         .max = CP_MAX_THREADS},
        {0}}},
    .run = run,
};
