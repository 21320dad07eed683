#include "common/cli.h"

extern const cli_command check_command, stats_command, preview_command, dump_command, bench_command,
    build_command, merge_command, split_command, convert_command, synth_command, eval_command,
    transforms_command;

int main(int argc, char **argv)
{
    const cli_command *const commands[] = {&check_command,
                                           &stats_command,
                                           &preview_command,
                                           &build_command,
                                           &merge_command,
                                           &split_command,
                                           &convert_command,
                                           &synth_command,
                                           &dump_command,
                                           &bench_command,
                                           &eval_command,
                                           &transforms_command,
                                           NULL};
    return cli_main("cocoprep",
                    "Checks, converts and previews datasets, and builds memory-bounded training sets.",
                    commands, argc, argv);
}
