#include "coco/writer.h"
#include "common/inputs.h"
#include "offline/survey.h"

static void put_spread(cli_call *call, const char *key, cp_spread spread)
{
    const char *names[] = {"min", "p10", "median", "p90", "max", "mean"};
    double values[] = {spread.min, spread.p10, spread.median, spread.p90, spread.max, spread.mean};
    cp_put_open(&call->json, key, '{');
    for (size_t i = 0; i < CP_COUNT(names); i++)
        cp_put_fixed(&call->json, names[i], values[i]);
    cp_put_close(&call->json, '}');
}

static void report_spread(cli_call *call, const char *key, const char *title, cp_spread spread)
{
    cli_print(call, "%-22s%8.0f%8.0f%8.0f%8.0f%8.0f%8.0f\n", title, spread.min, spread.p10, spread.median,
              spread.p90, spread.max, spread.mean);
    put_spread(call, key, spread);
}

/* 1, 2, 5, 10, 20, ... */
static size_t next_round_number(size_t number)
{
    size_t lead = number;
    while (lead >= 10)
        lead /= 10;
    return lead == 2 ? number / 2 * 5 : number * 2;
}

static void report_histogram(cli_call *call, const cp_survey *survey, size_t images)
{
    enum { BINS = 12, BAR = 50 };
    size_t width = 1, least = (size_t)survey->instances.min, most = (size_t)survey->instances.max,
           counts[BINS] = {0}, tallest = 1;
    while (most / width - least / width >= BINS)
        width = next_round_number(width);
    for (size_t i = 0; i < images; i++) {
        size_t count = ++counts[(size_t)survey->per_image[i] / width - least / width];
        tallest = CP_MAX(tallest, count);
    }
    cli_print(call, "\n      instances  images\n");
    cp_put_open(&call->json, "histogram", '[');
    for (size_t from = least / width * width, bin = 0; from <= most; from += width, bin++) {
        cli_print(call, "%7zu - %-5zu %7zu  %.*s\n", from, from + width - 1, counts[bin],
                  (int)((counts[bin] * BAR + tallest - 1) / tallest),
                  "##################################################");
        cp_buffer_printf(&call->json, "%s{\"from\":%zu,\"to\":%zu,\"images\":%zu}", bin ? "," : "", from,
                         from + width - 1, counts[bin]);
    }
    cp_put_close(&call->json, ']');
}

static void report_limit(cli_call *call, const cp_dataset *dataset, const cp_survey *survey, size_t limit)
{
    size_t images = 0, dropped = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        size_t count = (size_t)survey->per_image[i];
        images += count > limit;
        dropped += count > limit ? count - limit : 0;
    }
    cli_print(call, "%7zu %13zu %12zu (%.1f%%)\n", limit, images, dropped,
              100.0 * (double)dropped / (double)CP_MAX(dataset->instance_count, 1));
    cp_put_open(&call->json, NULL, '{');
    cp_buffer_printf(&call->json, "\"max_instances\":%zu,\"images_over\":%zu,\"dropped\":%zu}", limit, images,
                     dropped);
}

static void report_limits(cli_call *call, const cp_dataset *dataset, const cp_survey *survey)
{
    cli_print(call, "\n  limit   images over      instances it would drop (`cocoprep build` drops none)\n");
    cp_put_open(&call->json, "limits", '[');
    if (cli_given(call, "--max-instances")) {
        report_limit(call, dataset, survey, (size_t)cli_int(call, "--max-instances"));
    } else {
        for (size_t limit = 10; limit == 10 || (double)limit < survey->instances.max;
             limit = next_round_number(limit))
            report_limit(call, dataset, survey, limit);
    }
    cp_put_close(&call->json, ']');
}

static void report_classes(cli_call *call, const cp_dataset *dataset, const cp_survey *survey)
{
    cli_print(call, "\n  label      id  instances  size: 10%%  median     90%%  class\n");
    cp_put_open(&call->json, "classes", '[');
    for (size_t label = 0; label < dataset->category_count; label++) {
        const cp_category *category = &dataset->categories[label];
        cp_spread sizes = survey->class_sizes[label];
        char line[240];
        snprintf(line, sizeof line, "%7zu %7s %10zu %10.0f %7.0f %7.0f  %s", label,
                 cp_dataset_class_id(dataset, label), survey->per_class[label], sizes.p10, sizes.median,
                 sizes.p90, cp_dataset_class_name(dataset, label));
        cp_make_printable(line);
        cli_print(call, "%s\n", line);
        cp_put_open(&call->json, NULL, '{');
        cp_put_id(&call->json, "id", dataset, category->id, category->id_quoted);
        cp_put_string(&call->json, "name", cp_dataset_class_name(dataset, label));
        cp_put_int(&call->json, "instances", (int64_t)survey->per_class[label]);
        put_spread(call, "object_size", sizes);
        cp_put_close(&call->json, '}');
    }
    cp_put_close(&call->json, ']');
}

static cp_status report(cli_call *call, const cp_dataset *dataset, cp_error *error)
{
    cp_survey s;
    cp_status status = cp_survey_take(dataset, &s, error);
    if (status == CP_OK) {
        cli_print(call,
                  "%zu images, %zu instances (%zu polygons, %zu RLE, %zu box only), %zu crowd regions\n",
                  dataset->usable_count, dataset->instance_count, s.polygons, s.rles, s.box_only,
                  dataset->crowd_count);
        cli_print(call, "boxes: %zu small (under 32x32), %zu medium, %zu large (96x96 and over)\n", s.small,
                  s.medium, s.large);
        cp_buffer_printf(
            &call->json,
            "\"images\":%zu,\"instances\":%zu,\"crowd\":%zu,\"polygons\":%zu,\"rle\":%zu,\"box_only\":%zu",
            dataset->usable_count, dataset->instance_count, dataset->crowd_count, s.polygons, s.rles,
            s.box_only);
        cp_buffer_printf(&call->json, ",\"small\":%zu,\"medium\":%zu,\"large\":%zu", s.small, s.medium,
                         s.large);
        cli_print(call, "\n%30s%8s%8s%8s%8s%8s\n", "min", "10%", "median", "90%", "max", "mean");
        report_spread(call, "instances_per_image", "instances per image", s.instances);
        report_spread(call, "object_size", "object size, pixels", s.object_sizes);
        report_spread(call, "image_width", "image width", s.widths);
        report_spread(call, "image_height", "image height", s.heights);
        report_histogram(call, &s, dataset->usable_count);
        report_limits(call, dataset, &s);
        report_classes(call, dataset, &s);
    }
    cp_survey_free(&s);
    return status;
}

static cp_status run(cli_call *call, cp_error *error)
{
    return with_dataset(call, report, error);
}

const cli_command stats_command = {
    .name = "stats",
    .operands = "ANN",
    .summary = "Show instances per image, sizes, classes, and what a limit would drop",
    .example = "data/train.json --max-instances 100",
    .flags =
        {(const cli_flag[]){
             {"--max-instances", FLAG_INT, "N",
              "Show what a limit of N instances an image would drop. By default several limits are shown.",
              .min = 1},
             NO_IMAGES_FLAG,
             {0}},
         dataset_flags},
    .run = run,
};
