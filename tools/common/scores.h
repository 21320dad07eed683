#ifndef TOOLS_SCORES_H
#define TOOLS_SCORES_H

#include "coco/evaluate.h"
#include "common/cli.h"

/* Adds COCOeval's figures to the report, in both forms. */
void report_scores(cli_call *call, const double boxes[CP_FIGURES], const double masks[CP_FIGURES],
                   int max_detections);

#endif
