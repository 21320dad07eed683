#include "model/report/chart.h"

#include <math.h>
#include <string.h>

#include "base/json_cursor.h"
#include "base/numbers.h"

enum { POINTS = 160, FEW_POINTS = 30 };
enum { WIDTH = 480, HEIGHT = 260, LEFT = 48, RIGHT = 456, TOP = 12, BOTTOM = 224 };

typedef struct {
    double step, value, lines;
} point;

static const char *const colors[CD_MOST_CURVES] = {"#2a78d6", "#e0702a", "#1f9e6e"};

/* Our logs are flat, and have no strings that could pass for a key. */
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

static void read_points(const cd_chart *chart, point points[CD_MOST_CURVES][POINTS])
{
    FILE *log = fopen(chart->log, "re");
    for (char line[2048]; log && fgets(line, sizeof line, log);) {
        double step = number_in(line, "step");
        for (int c = 0; chart->curves[c].name && step >= 1 && step <= (double)chart->steps; c++) {
            double value = number_in(line, chart->curves[c].key) / chart->curves[c].unit;
            if (!(value >= 0 && value < 1e15))
                continue;
            point *at = &points[c][(int)((step - 1) * POINTS / (double)chart->steps)];
            at->lines++;
            at->step += (step - at->step) / at->lines;
            at->value = chart->peaks ? fmax(at->value, value) : at->value + (value - at->value) / at->lines;
        }
    }
    if (log)
        fclose(log);
}

/* One, two or five times a power of ten, of which about five make the range. */
static double tick_for(double range)
{
    double power = pow(10, floor(log10(range / 5))), within = range / 5 / power;
    return power * (within <= 1 ? 1 : within <= 2 ? 2 : within <= 5 ? 5 : 10);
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

static void write_axes(FILE *page, const cd_chart *chart, double tick, double top)
{
    for (int i = 0; i * tick < top + tick / 2; i++) {
        long y = y_of(top, i * tick);
        fprintf(
            page,
            "<path class=\"grid\" d=\"M%d %ldH%d\"/><text x=\"%d\" y=\"%ld\" text-anchor=\"end\">%g</text>\n",
            LEFT, y, RIGHT, LEFT - 6, y + 4, i * tick);
    }
    int64_t apart = (int64_t)fmax(tick_for((double)chart->steps), 1);
    for (int64_t step = 0; step <= chart->steps; step += apart)
        fprintf(page, "<text x=\"%ld\" y=\"%d\" text-anchor=\"middle\">%lld</text>\n",
                x_of(chart, (double)step), BOTTOM + 16, (long long)step);
    fprintf(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">step</text>\n", (LEFT + RIGHT) / 2,
            HEIGHT - 4);
    if (chart->limit > 0)
        fprintf(page,
                "<path class=\"limit\" d=\"M%d %ldH%d\"/><text x=\"%d\" y=\"%ld\" "
                "text-anchor=\"end\">planned</text>\n",
                LEFT, y_of(top, chart->limit), RIGHT, RIGHT, y_of(top, chart->limit) - 4);
}

static void write_curve(FILE *page, const cd_chart *chart, const point *points, const char *color, double top)
{
    int count = 0;
    fprintf(page, "<polyline stroke=\"%s\" points=\"", color);
    for (const point *p = points; p<points + POINTS; count += p++->lines> 0)
        if (p->lines > 0)
            fprintf(page, "%ld,%ld ", x_of(chart, p->step), y_of(top, p->value));
    fputs("\"/>\n", page);
    for (const point *p = points; count <= FEW_POINTS && p < points + POINTS; p++)
        if (p->lines > 0)
            fprintf(page, "<circle cx=\"%ld\" cy=\"%ld\" r=\"3\" fill=\"%s\"/>\n", x_of(chart, p->step),
                    y_of(top, p->value), color);
}

void cd_write_chart(FILE *page, const cd_chart *chart)
{
    point points[CD_MOST_CURVES][POINTS] = {0};
    read_points(chart, points);
    double highest = fmax(1.05 * chart->limit, 0.01), last[CD_MOST_CURVES] = {-1, -1, -1};
    for (int c = 0; c < CD_MOST_CURVES; c++) {
        for (const point *p = points[c]; p < points[c] + POINTS; p++) {
            highest = fmax(highest, p->value);
            last[c] = p->lines > 0 ? p->value : last[c];
        }
    }
    double tick = tick_for(highest), top = tick * ceil(highest / tick);
    fprintf(page, "<figure><h2>%s</h2>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            chart->title, WIDTH, HEIGHT, chart->title);
    write_axes(page, chart, tick, top);
    for (int c = 0; c < CD_MOST_CURVES && chart->curves[c].name; c++)
        write_curve(page, chart, points[c], colors[c], top);
    fputs("</svg><figcaption>", page);
    for (int c = 0; c < CD_MOST_CURVES && chart->curves[c].name; c++)
        if (last[c] >= 0)
            fprintf(page, "<span><i style=\"background:%s\"></i>%s %.*f</span> ", colors[c],
                    chart->curves[c].name, last[c] < 10 ? 3 : 0, last[c]);
    fputs("</figcaption></figure>\n", page);
}
