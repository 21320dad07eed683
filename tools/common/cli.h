/* What the command-line tools share: flags declared in tables, help, messages and exit statuses. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include "base/json_write.h"
#include "base/threads.h"

typedef enum {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_CHOICE, /* one of the words in `value`, which '|' separates */
    FLAG_INT,    /* or "auto", if `value` ends with "|auto"; ask for its text first */
    FLAG_NUMBER,
    FLAG_SEED,
    FLAG_BYTES, /* 512M */
    FLAG_SIZE,  /* 640x480 */
} cli_flag_kind;

typedef struct {
    const char *name; /* "--output"; that one is also -o */
    cli_flag_kind kind;
    const char *value; /* its name in the help */
    const char *help;  /* whole sentences */
    const char *fallback;
    double min, max;
    bool required;
    const char *heading; /* in the help, over this flag and those after it */
} cli_flag;

typedef struct cli_call cli_call;

typedef struct {
    const char *name;
    const char *operands; /* "ANN RESULTS"; those in [brackets] are optional */
    const char *summary, *details, *example;
    const cli_flag *flags[5]; /* lists, each ended by a NULL name; the first is the command's own, or NULL */
    cp_status (*run)(cli_call *call, cp_error *error);

    /* It has nothing to save, so the process ends if it has not stopped a second after a signal. Its outputs,
     * if any, must be staged with the call's `progress`. */
    bool stops_promptly;
} cli_command;

enum { CLI_MAX_FLAGS = 64 };

struct cli_call {
    const char *program;
    const cli_command *command;
    const char *operands[2];
    const cli_flag *flags[CLI_MAX_FLAGS];
    const char *given[CLI_MAX_FLAGS];
    int flag_count;

    cp_buffer json; /* a command adds its members here, and its text with cli_print; one of them is shown */
    size_t warnings;
    bool wrong_call;
    bool silent; /* another process writes the JSON */
    cp_progress progress;
    double last_progress;
    bool progress_shown;
};

/* Parses, runs and reports. Returns the exit status. */
int cli_main(const char *program, const char *summary, const cli_command *const *commands, int argc,
             char **argv);

/* A flag's value, its fallback, or else zero or NULL; so also for a flag that the command does not have. */
bool cli_given(const cli_call *call, const char *name);
const char *cli_text(const cli_call *call, const char *name);
int cli_int(const cli_call *call, const char *name); /* also a choice's position */
double cli_number(const cli_call *call, const char *name);
uint64_t cli_seed(const cli_call *call);
size_t cli_bytes(const cli_call *call, const char *name);
void cli_size(const cli_call *call, const char *name, int *width, int *height);

/* Between cli.c, cli_flags.c and cli_help.c. */
cp_status cli_parse(cli_call *call, int argc, char **argv, cp_error *error);
void cli_list_flags(cli_call *call);
void cli_print_help(const cli_call *call);
void cli_print_wrapped(int indent, int column, const char *text);

/* For flags that are each right, but wrong together. */
#define cli_wrong_call(call, error, ...) \
    ((call)->wrong_call = true, cp_fail(error, CP_ERROR_ARGUMENT, __VA_ARGS__))

/* To standard output, unless --json is given. */
void cli_print(cli_call *call, const char *format, ...) CP_PRINTF(2);

/* To standard error. The first is a cp_warn_fn. */
void cli_warn(void *call, const char *message);
void cli_note(cli_call *call, const char *format, ...) CP_PRINTF(2);

/* One line that is redrawn in place, on a terminal only. */
void cli_status_line(cli_call *call, const char *text);

/* Whether SIGINT, SIGTERM or SIGHUP has come. A second SIGINT or SIGTERM ends the process at once. */
bool cli_interrupted(void);

#endif
