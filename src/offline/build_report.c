#include "offline/build_report.h"

#include <string.h>

#include "base/files.h"
#include "base/numbers.h"

void cp_add_build_report(cp_build_report *total, const cp_build_report *more)
{
    total->images += more->images;
    total->copied_images += more->copied_images;
    total->skipped_images += more->skipped_images;
    total->instances += more->instances;
    total->whole_instances += more->whole_instances;
    total->annotations += more->annotations;
    total->most_annotations = CP_MAX(total->most_annotations, more->most_annotations);
    total->source_pixels += more->source_pixels;
    total->pixels += more->pixels;
    total->uncovered_pixels += more->uncovered_pixels;
    cp_counts_add(&total->baked, &more->baked);
}

/* Searches the list's text, which is all that a shard keeps. An id cannot match, since its quotes would be
 * escaped. */
size_t cp_count_omitted(const cp_build_report *report)
{
    size_t count = 0;
    for (size_t at = 0; at < report->unfit.length; at++) {
        const char *found = memmem(report->unfit.data + at, report->unfit.length - at, "\"pieces\":0}", 11);
        if (!found)
            break;
        at = (size_t)(found - report->unfit.data);
        count++;
    }
    return count;
}

static void put_totals(cp_buffer *out, const cp_build_report *report)
{
    cp_put_int(out, "source_images", (int64_t)report->source_images);
    cp_put_int(out, "skipped_images", (int64_t)report->skipped_images);
    cp_put_int(out, "images", (int64_t)report->images);
    cp_put_int(out, "copied_images", (int64_t)report->copied_images);
    cp_put_int(out, "instances", (int64_t)report->instances);
    cp_put_int(out, "whole_instances", (int64_t)report->whole_instances);
    cp_put_int(out, "omitted_instances", (int64_t)cp_count_omitted(report));
    cp_put_int(out, "annotations", (int64_t)report->annotations);
    cp_put_int(out, "most_annotations", (int64_t)report->most_annotations);
    cp_put_int(out, "source_pixels", report->source_pixels);
    cp_put_int(out, "pixels", report->pixels);
    cp_put_int(out, "uncovered_pixels", report->uncovered_pixels);
    if (report->baked.samples)
        cp_put_counts(out, "counts", &report->baked);
}

void cp_put_build_report(cp_buffer *out, const cp_build_report *report)
{
    put_totals(out, report);
    cp_put_open(out, "unfit", '[');
    cp_buffer_text(out, cp_buffer_string(&report->unfit));
    cp_put_close(out, ']');
}

cp_status cp_write_build_report(const char *folder, const cp_build_report *report, cp_error *error)
{
    cp_output output;
    CP_TRY(cp_output_open(&output, cp_path_join(folder, "report.json").text, error));
    cp_buffer totals = {0};
    put_totals(&totals, report);
    fprintf(output.file, "{%s,\"unfit\":[", cp_buffer_string(&totals));
    fwrite(cp_buffer_string(&report->unfit), 1, report->unfit.length, output.file);
    fputs("]}\n", output.file);
    cp_status status = totals.failed ? cp_fail_memory(error, "the report") : CP_OK;
    cp_buffer_free(&totals);
    return cp_output_finish(&output, status, error);
}

static int64_t count_in(const cJSON *tree, const char *key)
{
    double count = cJSON_GetNumberValue(cp_json_get(tree, key));
    return count > 0 && count < 0x1p53 ? (int64_t)count : 0;
}

cp_build_report cp_build_report_from_tree(const cJSON *tree)
{
    return (cp_build_report){.source_images = (size_t)count_in(tree, "source_images"),
                             .skipped_images = (size_t)count_in(tree, "skipped_images"),
                             .images = (size_t)count_in(tree, "images"),
                             .copied_images = (size_t)count_in(tree, "copied_images"),
                             .instances = (size_t)count_in(tree, "instances"),
                             .whole_instances = (size_t)count_in(tree, "whole_instances"),
                             .annotations = (size_t)count_in(tree, "annotations"),
                             .most_annotations = (size_t)count_in(tree, "most_annotations"),
                             .source_pixels = count_in(tree, "source_pixels"),
                             .pixels = count_in(tree, "pixels"),
                             .uncovered_pixels = count_in(tree, "uncovered_pixels"),
                             .baked = cp_counts_from_tree(cp_json_get(tree, "counts"))};
}
