#include "base/suggest.h"
#include "common/cli.h"
#include "transforms/args.h"

typedef enum { TEXT, MARKDOWN, JSON } style;

static void show_arg(cli_call *call, style form, const cp_arg *arg)
{
    cp_buffer takes = {0}, text = {0};
    cp_arg_describe(arg, &takes);
    const char *values = cp_buffer_string(&takes), *fallback = arg->fallback   ? arg->fallback
                                                               : arg->required ? "required"
                                                                               : "none";
    if (form == TEXT) {
        cp_buffer_printf(&text, "%s (%s; %s%s)", arg->help, values,
                         arg->required ? "" : "default: ", fallback);
        cli_print_wrapped(26, printf("    %s", arg->name), cp_buffer_string(&text));
    } else if (form == MARKDOWN) {
        printf("| `%s` | %s | %s | %s |\n", arg->name, values, fallback, arg->help);
    } else {
        cp_put_open(&call->json, arg->name, '{');
        cp_put_string(&call->json, "takes", values);
        cp_put_raw(&call->json, "default", arg->fallback ? arg->fallback : "null");
        cp_put_bool(&call->json, "required", arg->required);
        cp_put_string(&call->json, "help", arg->help ? arg->help : "accepted and ignored");
        cp_put_close(&call->json, '}');
    }
    cp_buffer_free(&takes);
    cp_buffer_free(&text);
}

static void show_op(cli_call *call, style form, const cp_op *op)
{
    if (form == TEXT) {
        printf("%s\n", op->name);
        cli_print_wrapped(2, 0, op->help);
        if (op->differences)
            cli_print_wrapped(2, 0, op->differences);
    } else if (form == MARKDOWN) {
        printf("### %s\n\n%s\n%s%s%s%s", op->name, op->help, op->differences ? "\n**Differences.** " : "",
               op->differences ? op->differences : "", op->differences ? "\n" : "",
               op->args->kind == CP_ARG_UNUSED
                   ? ""
                   : "\n| argument | takes | default | meaning |\n| --- | --- | --- | --- |\n");
    }
    cp_put_open(&call->json, op->name, '{');
    cp_put_string(&call->json, "help", op->help);
    cp_put_string(&call->json, "differences", op->differences ? op->differences : "");
    cp_put_open(&call->json, "arguments", '{');
    cp_buffer unused = {0};
    for (const cp_arg *arg = op->args; arg->name; arg++) {
        if (arg->kind == CP_ARG_UNUSED && form != JSON)
            cp_buffer_printf(&unused, form == TEXT ? "%s%s" : "%s`%s`",
                             unused.length ? ", " : "Accepted and ignored: ", arg->name);
        else
            show_arg(call, form, arg);
    }
    cp_buffer_text(&call->json, "}}");
    if (unused.length && form == TEXT)
        cli_print_wrapped(4, 0, unused.data);
    else if (unused.length)
        printf("\n%s.\n", unused.data);
    cli_print(call, "\n");
    cp_buffer_free(&unused);
}

static cp_status run(cli_call *call, cp_error *error)
{
    style form = cli_given(call, "--json") ? JSON : cli_given(call, "--markdown") ? MARKDOWN : TEXT;
    const char *wanted = call->operands[0];
    cp_suggestion suggestion = {.given = wanted};
    for (const cp_op *const *op = cp_ops; *op; op++) {
        if (wanted && strcmp(wanted, (*op)->name) != 0) {
            cp_suggest(&suggestion, (*op)->name);
            continue;
        }
        show_op(call, form, *op);
        if (wanted)
            return CP_OK;
    }
    if (!wanted)
        return CP_OK;
    if (!suggestion.plausible)
        return cli_wrong_call(
            call, error, "\"%s\" is not a supported transform; leave the name out to list them all", wanted);
    return cli_wrong_call(call, error, "unknown transform \"%s\"; did you mean \"%s\"?", wanted,
                          suggestion.nearest);
}

const cli_command transforms_command = {
    .name = "transforms",
    .operands = "[NAME]",
    .summary = "List the transforms and their arguments",
    .example = "LimitInstances",
    .flags = {(const cli_flag[]){
        {"--markdown", FLAG_SWITCH, .help = "Print Markdown tables, as the manual has them."}, {0}}},
    .run = run,
};
