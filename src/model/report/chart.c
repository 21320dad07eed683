#include "model/report/chart.h"

#include <math.h>
#include <string.h>

#include "base/json_cursor.h"

enum { POINTS = 160, FEW_POINTS = 30 };
enum { WIDTH = 480, HEIGHT = 260, LEFT = 48, RIGHT = 456, TOP = 12, BOTTOM = 224 };

/* The lines of a log are gathered into POINTS equal spans of steps. */
typedef struct {
    double step, value;
    int lines;
} point;

typedef struct {
    point points[POINTS];
    int count; /* of those that have any lines */
} series;

static const char *const colors[CD_MOST_CURVES] = {"#2a78d6", "#e0702a", "#1f9e6e", "#c43d8a",
                                                   "#8a5cd6", "#b8960c", "#17a5b8", "#d63a3a",
                                                   "#7a8a1f", "#8a5a3c", "#6a7a94", "#e07ab0"};

/* The first of that key. JSON escapes the quotes of a name, so none can pass for a key. */
static double number_in(const char *line, const char *key)
{
    char quoted[32];
    snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *at = strstr(line, quoted);
    if (!at)
        return NAN;
    at += strlen(quoted);
    cp_json json = {.at = at + (*at == '[')};
    return cp_json_at_number(&json) ? cp_json_number(&json) : NAN;
}

static int count_curves(const cd_chart *chart)
{
    int count = 0;
    while (count < CD_MOST_CURVES && chart->curves[count].name)
        count++;
    return count;
}

static void add_value(const cd_chart *chart, series *curve, double step, double value)
{
    point *at = &curve->points[(int)((step - 1) * POINTS / (double)chart->steps)];
    if (!at->lines)
        curve->count++;
    at->lines++;
    at->step += (step - at->step) / at->lines;
    at->value = chart->peaks ? fmax(at->value, value) : at->value + (value - at->value) / at->lines;
}

/* Returns whether a validation had fewer images than a later one. */
static bool read_log(const cd_chart *chart, series *curves, int count)
{
    FILE *log = fopen(chart->log, "re");
    if (!log)
        return false;
    double fewest_images = INFINITY;
    bool some_partial = false;
    char line[2048]; /* of a longer one, the later parts have no step and are passed over */
    while (fgets(line, sizeof line, log)) {
        double step = number_in(line, "step");
        if (!(step >= 1 && step <= (double)chart->steps))
            continue;
        double images = number_in(line, "images");
        some_partial |= images > fewest_images;
        fewest_images = fmin(fewest_images, images);
        for (int c = 0; c < count; c++) {
            double value = number_in(line, chart->curves[c].key) / chart->unit;
            if (value >= 0 && value < 1e15)
                add_value(chart, &curves[c], step, value);
        }
    }
    fclose(log);
    return some_partial;
}

/* The step between ticks: 1, 2 or 5 times a power of ten, of which about five cover the range. */
static double tick_for(double range)
{
    double power = pow(10, floor(log10(range / 5)));
    double within = range / 5 / power;
    if (within <= 1)
        return power;
    if (within <= 2)
        return 2 * power;
    return within <= 5 ? 5 * power : 10 * power;
}

/* Coordinates are whole numbers, which no locale changes. */
static long x_of(const cd_chart *chart, double step)
{
    return lround(LEFT + (RIGHT - LEFT) * step / (double)chart->steps);
}

static long y_of(double top, double value)
{
    return lround(BOTTOM - (BOTTOM - TOP) * value / top);
}

static void begin_chart(FILE *page, const char *title)
{
    fprintf(page, "<figure><h2>%s</h2>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", title,
            WIDTH, HEIGHT, title);
}

static void write_x_title(FILE *page, const char *title)
{
    fprintf(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", (LEFT + RIGHT) / 2,
            HEIGHT - 4, title);
}

static void write_y_axis(FILE *page, double tick, double top)
{
    for (int i = 0; i * tick < top + tick / 2; i++) {
        long y = y_of(top, i * tick);
        fprintf(
            page,
            "<path class=\"grid\" d=\"M%d %ldH%d\"/><text x=\"%d\" y=\"%ld\" text-anchor=\"end\">%g</text>\n",
            LEFT, y, RIGHT, LEFT - 6, y + 4, i * tick);
    }
}

static void write_axes(FILE *page, const cd_chart *chart, double tick, double top)
{
    write_y_axis(page, tick, top);
    int64_t apart = (int64_t)fmax(tick_for((double)chart->steps), 1);
    for (int64_t step = 0; step <= chart->steps; step += apart)
        fprintf(page, "<text x=\"%ld\" y=\"%d\" text-anchor=\"middle\">%lld</text>\n",
                x_of(chart, (double)step), BOTTOM + 16, (long long)step);
    write_x_title(page, "step");
    if (chart->limit > 0) {
        long y = y_of(top, chart->limit / chart->unit);
        fprintf(page,
                "<path class=\"limit\" d=\"M%d %ldH%d\"/><text x=\"%d\" y=\"%ld\" "
                "text-anchor=\"end\">planned</text>\n",
                LEFT, y, RIGHT, RIGHT, y - 4);
    }
}

static void write_curve(FILE *page, const cd_chart *chart, const series *curve, const char *color, double top)
{
    const point *end = curve->points + POINTS;
    fprintf(page, "<polyline stroke=\"%s\" points=\"", color);
    for (const point *p = curve->points; p < end; p++)
        if (p->lines)
            fprintf(page, "%ld,%ld ", x_of(chart, p->step), y_of(top, p->value));
    fputs("\"/>\n", page);
    if (curve->count > FEW_POINTS)
        return;
    for (const point *p = curve->points; p < end; p++)
        if (p->lines)
            fprintf(page, "<circle cx=\"%ld\" cy=\"%ld\" r=\"3\" fill=\"%s\"/>\n", x_of(chart, p->step),
                    y_of(top, p->value), color);
}

/* Names the curve with its last value. A curve without points is left out. */
static void write_legend(FILE *page, const char *name, const series *curve, const char *color)
{
    int last = POINTS - 1;
    while (last >= 0 && !curve->points[last].lines)
        last--;
    if (last < 0)
        return;
    double value = curve->points[last].value;
    fprintf(page, "<span><i style=\"background:%s\"></i>%s %.*f</span> ", color, name, value < 10 ? 3 : 0,
            value);
}

void cd_write_chart(FILE *page, const cd_chart *chart)
{
    series curves[CD_MOST_CURVES] = {0};
    int count = count_curves(chart);
    bool some_partial = read_log(chart, curves, count);
    double highest = fmax(1.05 * chart->limit / chart->unit, 0.01);
    for (int c = 0; c < count; c++)
        for (int i = 0; i < POINTS; i++)
            highest = fmax(highest, curves[c].points[i].value);
    double tick = tick_for(highest);
    double top = tick * ceil(highest / tick);
    begin_chart(page, chart->title);
    write_axes(page, chart, tick, top);
    for (int c = 0; c < count; c++)
        write_curve(page, chart, &curves[c], colors[c], top);
    fputs("</svg><figcaption>", page);
    for (int c = 0; c < count; c++)
        write_legend(page, chart->curves[c].name, &curves[c], colors[c]);
    if (some_partial)
        fputs("<br>To save time, earlier points are of only some of the images.", page);
    fputs("</figcaption></figure>\n", page);
}

static long x_of_recall(double recall)
{
    return lround(LEFT + (RIGHT - LEFT) * recall);
}

void cd_write_pr_chart(FILE *page, const cp_pr_curve *curve, const cp_counting *counting)
{
    begin_chart(page, "Precision against recall, at IoU 0.5");
    write_y_axis(page, 0.2, 1);
    for (int fifth = 0; fifth <= 5; fifth++)
        fprintf(page, "<text x=\"%ld\" y=\"%d\" text-anchor=\"middle\">%g</text>\n", x_of_recall(fifth / 5.0),
                BOTTOM + 16, fifth / 5.0);
    write_x_title(page, "recall");
    fprintf(page, "<polyline stroke=\"%s\" points=\"", colors[0]);
    size_t found = 0;
    for (int i = CP_CURVE_STEPS; i >= 0; i--) {
        cp_tally tally = curve->points[i];
        if (tally.found > found)
            fprintf(page, "%ld,%ld ", x_of_recall(cp_recall(tally)), y_of(1, cp_precision(tally)));
        found = tally.found;
    }
    fputs("\"/>\n", page);
    if (counting->f1 == 0) { /* then the weights get no threshold */
        fputs("</svg></figure>\n", page);
        return;
    }
    fprintf(page,
            "<circle cx=\"%ld\" cy=\"%ld\" r=\"5\" fill=\"%s\"/></svg><figcaption><span><i "
            "style=\"background:%s\"></i>the operating threshold, %g</span></figcaption></figure>\n",
            x_of_recall(counting->recall), y_of(1, counting->precision), colors[1], colors[1],
            counting->threshold);
}
