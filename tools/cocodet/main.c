#include "cocodet/options.h"

extern const cli_command plan_command, train_command, predict_command, eval_command, devices_command,
    selftest_command;

int main(int argc, char **argv)
{
    write_model_help();
    const cli_command *const commands[] = {&plan_command, &train_command,   &predict_command,
                                           &eval_command, &devices_command, &selftest_command,
                                           NULL};
    return cli_main("cocodet", "Trains and runs detectors in memory that does not grow with the instances.",
                    commands, argc, argv);
}
