/* Curves from a run's logs and its evaluation, as SVG. */
#ifndef CD_MODEL_REPORT_CHART_H
#define CD_MODEL_REPORT_CHART_H

#include <stdio.h>

#include "coco/counting.h"

enum { CD_MOST_CURVES = 12 };

typedef struct {
    const char *name;
    const char *key; /* in each line: a number, or a list whose first number is taken */
} cd_curve;

typedef struct {
    const char *title, *log;
    const cd_curve *curves; /* ended by a NULL name; any past CD_MOST_CURVES are left out */
    double unit;            /* of the log's values and of the limit */
    int64_t steps;
    bool peaks;   /* a point shows the largest value of its lines, rather than their mean */
    double limit; /* a level to mark as planned; 0 for none */
} cd_chart;

/* A log that is not there has no points. */
void cd_write_chart(FILE *page, const cd_chart *chart);

/* The precision-recall curve, with the operating point marked. */
void cd_write_pr_chart(FILE *page, const cp_pr_curve *curve, const cp_counting *counting);

#endif
