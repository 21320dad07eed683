/* What --profile shows. */
#ifndef TOOLS_COCODET_PROFILE_H
#define TOOLS_COCODET_PROFILE_H

#include "cocodet.h"
#include "common/cli.h"

#define PROFILE_FLAG                                                                                    \
    {                                                                                                   \
        "--profile", FLAG_SWITCH, .help = "Show the time of each operation, and of the slowest layers." \
    }

/* Adds the tables to the command's text, and "training_profile" or "prediction_profile" to its JSON. */
void put_profile(cli_call *call, const cd_profile *profile);

#endif
