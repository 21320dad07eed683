#include "common/cli.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/cpu.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "common/deadline.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_WRONG_CALL = 2 };

static atomic_int caught_signal;

static void on_signal(int number)
{
    caught_signal = number;
}

bool cli_interrupted(void)
{
    return caught_signal != 0;
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* A closing terminal and its shell each send a SIGHUP, so a second one must not end the process. */
    struct sigaction hangup;
    action.sa_flags = SA_RESTART;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup ignores it */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* so that a file-size limit is a write error, like a full disk */
    signal(SIGPIPE, SIG_IGN); /* the work goes on when its reader, such as `head`, has gone */
}

/* Otherwise the next file to be opened would take a closed one's number, and our messages with it. */
static void open_standard_descriptors(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", O_RDWR); /* takes the lowest free number */
}

/* glibc reserves 64 MiB of addresses for each thread's heap, which `ulimit -v` counts and no plan does. */
static void share_one_heap_under_ulimit(void)
{
#ifdef __GLIBC__
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
#endif
}

/* Text that a closed pipe or terminal refused was not wanted, unlike text that a full disk refused. */
static bool output_was_lost(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return false;
    struct pollfd output = {.fd = STDOUT_FILENO};
    bool reader_left = poll(&output, 1, 0) == 1 && output.revents & (POLLERR | POLLHUP);
    return !reader_left;
}

static void clear_status_line(cli_call *call)
{
    if (call->progress_shown)
        fputs("\r\033[K", stderr);
    call->progress_shown = false;
}

void cli_status_line(cli_call *call, const char *text)
{
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, text);
    call->progress_shown = true;
}

static bool show_progress(void *user, const char *what, size_t done, size_t total)
{
    enum { BAR = 30 };
    cli_call *call = user;
    double now = cp_seconds();
    if (done >= total) {
        clear_status_line(call);
    } else if (now - call->last_progress > 0.2) { /* so quick work shows none */
        call->last_progress = now;
        int filled = (int)(BAR * done / total);
        char text[100];
        snprintf(text, sizeof text, "%s [%.*s%*s] %3d%%", what, filled, "##############################",
                 BAR - filled, "", (int)(100 * done / total));
        cli_status_line(call, text);
    }
    return !cli_interrupted();
}

void cli_print(cli_call *call, const char *format, ...)
{
    if (cli_given(call, "--json"))
        return;
    clear_status_line(call);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

void cli_note(cli_call *call, const char *format, ...)
{
    clear_status_line(call);
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

void cli_warn(void *call, const char *message)
{
    ((cli_call *)call)->warnings++;
    cli_note(call, "warning: %s", message);
}

static void print_overview(FILE *to, const char *program, const char *summary,
                           const cli_command *const *commands)
{
    fprintf(to, "%s\n\nUsage: %s COMMAND [options]\n\nCommands:\n", summary, program);
    for (; *commands; commands++)
        fprintf(to, "  %-12s%s\n", (*commands)->name, (*commands)->summary);
    fprintf(to, "\n`%s COMMAND --help` gives its options and an example.\n", program);
}

static bool has_word(int argc, char **argv, const char *word)
{
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], word) == 0)
            return true;
    return false;
}

/* On the deadline's thread, while the command's own is still at work. */
static void exit_interrupted(void *context)
{
    const cli_call *call = context;
    const char *erase_line = isatty(STDERR_FILENO) ? "\r\033[K" : "";
    dprintf(STDERR_FILENO, "%s%s: error: interrupted\n", erase_line, call->program);
    if (cli_given(call, "--json"))
        dprintf(STDOUT_FILENO, "{\"error\":\"interrupted\"}\n");
    _exit(128 + caught_signal);
}

static cp_status run_command(cli_call *call, cp_error *error)
{
    catch_signals();
    if (!call->command->stops_promptly)
        return call->command->run(call, error);
    call->progress.staging = deadline_note_staging;
    deadline_start(cli_interrupted, exit_interrupted, call);
    cp_status status = call->command->run(call, error);
    deadline_cancel();
    return status;
}

static cp_status run(cli_call *call, const cli_command *const *commands, int argc, char **argv,
                     cp_error *error)
{
    cp_suggestion suggestion = {.given = argv[0]};
    for (; *commands && strcmp((*commands)->name, argv[0]) != 0; commands++)
        cp_suggest(&suggestion, (*commands)->name);
    call->command = *commands;
    if (!call->command && !suggestion.plausible)
        return cli_wrong_call(call, error, "unknown command '%s'", argv[0]);
    if (!call->command)
        return cli_wrong_call(call, error, "unknown command '%s'; did you mean '%s'?", argv[0],
                              suggestion.nearest);
    cli_list_flags(call);
    if (has_word(argc, argv, "--help") || has_word(argc, argv, "-h")) {
        cli_print_help(call);
        cp_buffer_cut(&call->json, 0);
        return CP_OK;
    }
    call->wrong_call = cli_parse(call, argc - 1, argv + 1, error) != CP_OK;
    if (call->wrong_call)
        return CP_ERROR_ARGUMENT;
    CP_TRY(run_command(call, error));
    if (call->warnings && cli_given(call, "--strict"))
        return cp_fail(error, CP_ERROR_DATA, "there are warnings, and --strict is set");
    return call->json.failed ? cp_fail_memory(error, "the report") : CP_OK;
}

int cli_main(const char *program, const char *summary, const cli_command *const *commands, int argc,
             char **argv)
{
    open_standard_descriptors();
    share_one_heap_under_ulimit();
    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        printf("%s %s\n", program, cp_version());
        return EXIT_DONE;
    }
    if (argc < 2 || has_word(1, argv + 1, "--help") || has_word(1, argv + 1, "-h") ||
        has_word(1, argv + 1, "help")) {
        print_overview(argc < 2 ? stderr : stdout, program, summary, commands);
        return argc < 2 ? EXIT_WRONG_CALL : EXIT_DONE;
    }
    cli_call call = {.program = program,
                     .progress = {.report = show_progress, .user = &call, .stopped = cli_interrupted},
                     .last_progress = cp_seconds()};
    cp_put_open(&call.json, NULL, '{');
    cp_error error = {0};
    cp_status status = run(&call, commands, argc - 1, argv + 1, &error);
    clear_status_line(&call);
    if (status != CP_OK) {
        cli_note(&call, "%s: error: %s", program, error.message);
        cp_put_string(&call.json, "error", error.message);
    }
    if (call.wrong_call)
        cli_note(&call, "See `%s%s%s --help`.", program, call.command ? " " : "",
                 call.command ? call.command->name : "");
    if (has_word(argc, argv, "--json") && (call.json.length || call.json.failed) && !call.silent)
        printf("%s}\n", call.json.failed ? "{\"error\":\"out of memory\"" : call.json.data);
    cp_buffer_free(&call.json);
    if (output_was_lost()) {
        cli_note(&call, "%s: error: cannot write to standard output", program);
        return EXIT_FAILED;
    }
    if (status == CP_STOPPED && caught_signal)
        return 128 + caught_signal;
    return status == CP_OK ? EXIT_DONE : call.wrong_call ? EXIT_WRONG_CALL : EXIT_FAILED;
}
