#include <stdio.h>

#include "common/cli.h"

enum { LINE_WIDTH = 100, HELP_COLUMN = 30 };

void cli_print_wrapped(int indent, int column, const char *text)
{
    if (column >= indent && column) {
        putchar('\n');
        column = 0;
    }
    column += printf("%*s", indent - column, "");
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static int print_flag(const cli_flag *flag, bool both_names)
{
    bool is_output = strcmp(flag->name, "--output") == 0;
    return printf("%s%s%s",
                  !is_output   ? flag->name
                  : both_names ? "-o, --output"
                               : "-o",
                  flag->value ? " " : "", flag->value ? flag->value : "");
}

void cli_print_help(const cli_call *call)
{
    const cli_command *command = call->command;
    printf("Usage: %s %s %s", call->program, command->name, command->operands);
    for (int i = 0; i < call->flag_count; i++) {
        if (call->flags[i]->required) {
            putchar(' ');
            print_flag(call->flags[i], false);
        }
    }
    printf(" [options]\n\n");
    char text[1024];
    snprintf(text, sizeof text, "%s. %s", command->summary, command->details ? command->details : "");
    cli_print_wrapped(0, 0, text);
    if (strstr(command->operands, "ANN"))
        printf("\nANN is a dataset: a COCO file, a data.yaml, or a folder of images with their labels.\n");
    printf("\nOptions:\n");
    for (int i = 0; i < call->flag_count; i++) {
        const cli_flag *flag = call->flags[i];
        if (flag->heading)
            printf("\n%s:\n", flag->heading);
        int column = printf("  ");
        column += print_flag(flag, true);
        if (flag->fallback)
            snprintf(text, sizeof text, "%s The default is %s.", flag->help, flag->fallback);
        cli_print_wrapped(HELP_COLUMN, column, flag->fallback ? text : flag->help);
    }
    printf("\nExample:\n  %s %s %s\n", call->program, command->name, command->example);
}
