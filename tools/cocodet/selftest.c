#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cocodet.h"
#include "common/inputs.h"

/* Comparisons that are shown as one line. */
typedef struct {
    char name[128], precision[16]; /* empty before the first */
    double largest_share;          /* of a tolerance */
    bool failed;
} group;

typedef struct {
    cli_call *call;
    char device[24];
    char gpu_name[256]; /* empty for the CPU */
    int checks, failed;
    group current;
} tally;

static void print_group(cli_call *call, const group *shown)
{
    if (*shown->name)
        cli_print(call, "%-8s%-10s%-48s %.0f%% of the tolerance\n", shown->failed ? "FAILED" : "ok",
                  shown->precision, shown->name, 100 * shown->largest_share);
}

static void note_failure(cli_call *call, const cd_comparison *check)
{
    if (check->failure)
        cli_note(call, "%s in %s: %s", check->group, check->precision, check->failure);
    else
        cli_note(call, "%s in %s: %s: off by %.3g, where %.3g is allowed", check->group, check->precision,
                 check->name, check->deviation, check->tolerance);
}

static void add_check(tally *all, const cd_comparison *check)
{
    group *current = &all->current;
    if (strcmp(current->name, check->group) != 0 || strcmp(current->precision, check->precision) != 0) {
        print_group(all->call, current);
        *current = (group){0};
        snprintf(current->name, sizeof current->name, "%s", check->group);
        snprintf(current->precision, sizeof current->precision, "%s", check->precision);
    }
    all->checks++;
    if (check->deviation > 0)
        current->largest_share = fmax(current->largest_share, check->deviation / check->tolerance);
    if (check->passed)
        return;
    all->failed++;
    current->failed = true;
    note_failure(all->call, check);
}

static bool show(void *user, const cd_event *event)
{
    tally *all = user;
    if (event->kind == CD_EVENT_NOTE || event->kind == CD_EVENT_WARNING)
        cli_note(all->call, "%s", event->message);
    if (event->kind == CD_EVENT_DEVICE) {
        snprintf(all->device, sizeof all->device, "%s", event->device->device);
        snprintf(all->gpu_name, sizeof all->gpu_name, "%s", event->device->is_gpu ? event->device->name : "");
    }
    if (event->kind == CD_EVENT_COMPARISON)
        add_check(all, event->comparison);
    return true;
}

static cp_status run(cli_call *call, cp_error *error)
{
    tally all = {.call = call};
    cd_device_test_options options = {
        .struct_size = sizeof options,
        .device = cli_text(call, "--device"),
        .only = cli_text(call, "--only"),
        .on_event = show,
        .user = &all,
        .threads = cli_int(call, "--threads"),
        .quick = cli_given(call, "--quick"),
        .full_size = cli_given(call, "--full-size"),
        .no_graph = cli_given(call, "--no-graph"),
    };
    cp_status status = cd_test_device(&options, error);
    if (!all.checks) {
        call->wrong_call = *all.device != 0; /* the device is there, so --only matched nothing */
        return status;
    }
    print_group(call, &all.current);
    cp_put_string(&call->json, "device", all.device);
    cp_put_int(&call->json, "checks", all.checks);
    cp_put_int(&call->json, "failed", all.failed);
    if (status == CP_OK)
        cli_print(call, "all %d checks passed on %s%s%s\n", all.checks, all.device, *all.gpu_name ? ", " : "",
                  all.gpu_name);
    return status;
}

const cli_command selftest_command = {
    .name = "selftest",
    .operands = "",
    .summary = "Check a device against the CPU's plain kernels",
    .details = "It compares every operation, the losses, the optimiser, prediction and a few whole training "
               "steps, in each precision that the device has. It needs no data.",
    .example = "--device cuda:0",
    .flags = {(const cli_flag[]){
        {"--device", FLAG_TEXT, "DEVICE", "Check cpu or cuda:N. With auto, a GPU is taken if there is one.",
         .fallback = "auto"},
        {"--quick", FLAG_SWITCH,
         .help = "Compare whole training steps only in float32, and not layer by layer."},
        {"--full-size", FLAG_SWITCH,
         .help = "Also check convolutions at 640x640, and the layers of a RoI head."},
        {"--only", FLAG_TEXT, "GROUP", .help = "Run only the groups of checks whose names start with this."},
        {"--no-graph", FLAG_SWITCH, .help = "Take the steps without CUDA graphs."},
        THREADS_FLAG,
        {0}}},
    .run = run,
};
