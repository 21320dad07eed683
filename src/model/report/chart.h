/* Curves from a run's logs, as SVG. */
#ifndef CD_MODEL_REPORT_CHART_H
#define CD_MODEL_REPORT_CHART_H

#include <stdio.h>

#include "base/error.h"

enum { CD_MOST_CURVES = 3 };

typedef struct {
    const char *name; /* ended by NULL */
    const char *key;  /* a number of each line, or a list whose first it is */
    double unit;
} cd_curve;

typedef struct {
    const char *title, *log;
    cd_curve curves[CD_MOST_CURVES + 1];
    int64_t steps;
    bool peaks;   /* lines that share a point give their largest, rather than their mean */
    double limit; /* a level to mark as planned; 0 for none */
} cd_chart;

/* A log that is not there has no points. */
void cd_write_chart(FILE *page, const cd_chart *chart);

#endif
