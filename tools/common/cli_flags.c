/* Parsing a command line against a command's flags. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/suggest.h"
#include "common/cli.h"
#include "image/probe.h"

static const cli_flag common_flags[] = {
    {"--json", FLAG_SWITCH, .help = "Print the result as one JSON object."},
    {"--help", FLAG_SWITCH, .help = "Show this help."},
    {0},
};

static void add_flags(cli_call *call, const cli_flag *list)
{
    for (const cli_flag *flag = list; flag && flag->name && call->flag_count < CLI_MAX_FLAGS; flag++)
        call->flags[call->flag_count++] = flag;
}

void cli_list_flags(cli_call *call)
{
    add_flags(call, call->command->flags[0]);
    add_flags(call, common_flags); /* before the first heading of the help */
    for (size_t i = 1; i < CP_COUNT(call->command->flags); i++)
        add_flags(call, call->command->flags[i]);
}

static int find_flag(const cli_call *call, const char *name)
{
    for (int i = 0; i < call->flag_count; i++)
        if (strcmp(call->flags[i]->name, name) == 0)
            return i;
    return -1;
}

/* Each of these gives a negative number for text that it cannot read. */

static int choice_position(const char *choices, const char *text)
{
    for (int position = 0;; position++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && strncmp(choices, text, length) == 0)
            return position;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

static double parse_number(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    return end != text && !*end && isfinite(value) ? value : -1;
}

static double parse_bytes(const char *text)
{
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value = ldexp(value, 10 * (int)(unit - units + 1));
        end += 1 + (strcasecmp(end + 1, "i") == 0 || strcasecmp(end + 1, "iB") == 0);
    }
    return (!*end || strcasecmp(end, "B") == 0) && value >= 1 && value < 0x1p62 ? value : -1;
}

/* One number stands for both sides. */
static int parse_size(const char *text, int *width, int *height)
{
    char *end;
    long across = strtol(text, &end, 10),
         down = *end == 'x' || *end == 'X' ? strtol(end + 1, &end, 10) : across;
    if (*end || across < 1 || down < 1 || across > CP_MAX_SIDE || down > CP_MAX_SIDE)
        return -1;
    *width = (int)across;
    *height = (int)down;
    return 0;
}

static bool is_seed(const char *text)
{
    char *end;
    errno = 0;
    (void)strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

static cp_status check_value(const cli_flag *flag, const char *text, cp_error *error)
{
    double number = parse_number(text), max = flag->max > 0 ? flag->max : 1e9;
    char wanted[100] = "";
    if (flag->kind == FLAG_INT && strstr(flag->value, "|auto") && strcmp(text, "auto") == 0)
        return CP_OK;
    if (flag->kind == FLAG_TEXT && !*text)
        snprintf(wanted, sizeof wanted, "a %s", flag->value);
    if (flag->kind == FLAG_CHOICE && choice_position(flag->value, text) < 0)
        snprintf(wanted, sizeof wanted, "one of %s", flag->value);
    if ((flag->kind == FLAG_INT || flag->kind == FLAG_NUMBER) &&
        (number < flag->min || number > max || (flag->kind == FLAG_INT && number != floor(number))))
        snprintf(wanted, sizeof wanted, "a %snumber from %.10g to %.10g",
                 flag->kind == FLAG_INT ? "whole " : "", flag->min, max);
    if (flag->kind == FLAG_SEED && !is_seed(text))
        snprintf(wanted, sizeof wanted, "a whole number from 0 up");
    if (flag->kind == FLAG_BYTES && parse_bytes(text) < 0)
        snprintf(wanted, sizeof wanted, "a size such as 512M or 12G");
    if (flag->kind == FLAG_SIZE && parse_size(text, &(int){0}, &(int){0}) < 0)
        snprintf(wanted, sizeof wanted, "a width and height such as 640x480");
    return *wanted ? cp_fail(error, CP_ERROR_ARGUMENT, "%s takes %s, not '%s'", flag->name, wanted, text)
                   : CP_OK;
}

/* Moves `*at` past the value if that is the next word. */
static cp_status parse_flag(cli_call *call, int argc, char **argv, int *at, cp_error *error)
{
    const char *word = argv[*at], *equals = strchr(word, '=');
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    int index = find_flag(call, strcmp(name, "-o") == 0 ? "--output" : name);
    if (index < 0) {
        cp_suggestion suggestion = {.given = name};
        for (int i = 0; i < call->flag_count; i++)
            cp_suggest(&suggestion, call->flags[i]->name);
        if (!suggestion.plausible)
            return cp_fail(error, CP_ERROR_ARGUMENT, "unknown option %s", name);
        return cp_fail(error, CP_ERROR_ARGUMENT, "unknown option %s; did you mean %s?", name,
                       suggestion.nearest);
    }
    const cli_flag *flag = call->flags[index];
    if (flag->kind == FLAG_SWITCH) {
        call->given[index] = "";
        return equals ? cp_fail(error, CP_ERROR_ARGUMENT, "%s takes no value", name) : CP_OK;
    }
    if (!equals && (*at + 1 == argc || strncmp(argv[*at + 1], "--", 2) == 0))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s needs its %s", name, flag->value);
    call->given[index] = equals ? equals + 1 : argv[++*at];
    return check_value(flag, call->given[index], error);
}

cp_status cli_parse(cli_call *call, int argc, char **argv, cp_error *error)
{
    const char *wanted = call->command->operands;
    bool flags_ended = false;
    for (int at = 0, count = 0; at < argc; at++) {
        if (!flags_ended && strcmp(argv[at], "--") == 0) {
            flags_ended = true;
        } else if (!flags_ended && argv[at][0] == '-' && argv[at][1]) {
            CP_TRY(parse_flag(call, argc, argv, &at, error));
        } else if (*wanted) {
            call->operands[count++] = argv[at];
            wanted += strcspn(wanted, " ");
            wanted += *wanted == ' ';
        } else {
            return cp_fail(error, CP_ERROR_ARGUMENT, "'%s' is one argument too many", argv[at]);
        }
    }
    if (*wanted && *wanted != '[')
        return cp_fail(error, CP_ERROR_ARGUMENT, "missing %s", wanted);
    for (int i = 0; i < call->flag_count; i++)
        if (call->flags[i]->required && !call->given[i])
            return cp_fail(error, CP_ERROR_ARGUMENT, "missing %s %s", call->flags[i]->name,
                           call->flags[i]->value);
    return CP_OK;
}

bool cli_given(const cli_call *call, const char *name)
{
    int index = find_flag(call, name);
    return index >= 0 && call->given[index];
}

const char *cli_text(const cli_call *call, const char *name)
{
    int index = find_flag(call, name);
    return index < 0 ? NULL : call->given[index] ? call->given[index] : call->flags[index]->fallback;
}

double cli_number(const cli_call *call, const char *name)
{
    const char *text = cli_text(call, name);
    if (!text)
        return 0;
    const cli_flag *flag = call->flags[find_flag(call, name)];
    return flag->kind == FLAG_CHOICE  ? choice_position(flag->value, text)
           : flag->kind == FLAG_BYTES ? parse_bytes(text)
                                      : parse_number(text);
}

int cli_int(const cli_call *call, const char *name)
{
    return (int)cli_number(call, name);
}

size_t cli_bytes(const cli_call *call, const char *name)
{
    return (size_t)cli_number(call, name);
}

uint64_t cli_seed(const cli_call *call)
{
    const char *text = cli_text(call, "--seed");
    return text ? strtoull(text, NULL, 10) : 0;
}

void cli_size(const cli_call *call, const char *name, int *width, int *height)
{
    const char *text = cli_text(call, name);
    *width = *height = 0;
    if (text)
        parse_size(text, width, height);
}
