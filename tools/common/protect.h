#ifndef TOOLS_PROTECT_H
#define TOOLS_PROTECT_H

#include "coco/dataset.h"
#include "common/cli.h"

/* Fails if writing `output` would replace a file of the dataset, --config, or the list of classes. */
cp_status protect_inputs(const cli_call *call, const char *output, const cp_dataset *dataset,
                         cp_error *error);

#endif
