#ifndef TOOLS_SCORES_H
#define TOOLS_SCORES_H

#include "coco/evaluate.h"
#include "common/cli.h"

/* An evaluation in both of its forms, kept until a command ends. Start from zeros. */
typedef struct {
    cp_buffer summary; /* COCOeval's figures, and those of counting */
    cp_buffer classes; /* their table and their confusions */
    cp_buffer json;
    bool has_several_classes;
} score_report;

/* Replaces what the report holds. */
void format_scores(score_report *report, const double boxes[CP_FIGURES], const double masks[CP_FIGURES],
                   int max_detections, const cp_score_details *details);

/* Adds it to the call's output. */
void report_scores(cli_call *call, const score_report *report, bool prints_classes);
void free_score_report(score_report *report);

#endif
