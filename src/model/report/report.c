#include "model/report/report.h"

#include "cocodet.h"
#include "model/report/chart.h"
#include "model/report/class_results.h"
#include "model/report/worst_images.h"

enum { SAMPLE_IMAGES = 4 };

static const char page_start[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<style>\n"
    ":root{color-scheme:light dark}\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:1200px;margin:2em auto;padding:0 "
    "1em;overflow-wrap:anywhere}\n"
    "h1{font-size:1.5em}h2{font-size:1.05em;margin:1.2em 0 .4em}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:.15em "
    "1.5em}dt{opacity:.75}dd{margin:0}\n"
    "section{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(var(--least),100%),1fr));gap:1em}"
    "\n"
    "figure{margin:0}figcaption{font-size:.9em}\n"
    "span{display:inline-block;margin-right:.8em}i{display:inline-block;width:.7em;height:.7em;margin-right:."
    "35em}\n"
    "text{font-size:13px;fill:currentColor}polyline{fill:none;stroke-width:2;stroke-linejoin:round}\n"
    ".grid{stroke:#8884}.limit{stroke:#888;stroke-dasharray:5 4}\n"
    ".picture{width:100%;max-height:90vh}.pair{display:grid;grid-template-columns:1fr 1fr;gap:6px}\n"
    ".picture rect,.key rect{fill:currentColor;fill-opacity:0;stroke:currentColor;"
    "vector-effect:non-scaling-stroke}\n"
    "rect.plain{stroke-opacity:.45}rect.false,rect.missed{stroke-width:2.5}rect.missed{stroke-dasharray:5 "
    "3}\n"
    ".picture text{font-size:1em;font-weight:600;fill:color-mix(in srgb,currentColor "
    "60%,#fff);stroke:#000;stroke-width:.22em;paint-order:stroke;"
    "stroke-linejoin:round}\n"
    ".key{width:18px;margin-right:.35em;vertical-align:-2px}.matrix text{font-size:11px}\n"
    ".rows{max-height:32em;overflow:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "td,th{padding:.1em .7em;text-align:right;white-space:nowrap}tr>:first-child{text-align:left}\n"
    "th{position:sticky;top:0;background:Canvas}tr:nth-child(even){background:#8882}\n"
    "</style>\n";

static void write_fact(FILE *page, const char *name, const char *text)
{
    fprintf(page, "<dt>%s</dt><dd>", name);
    cd_write_text(page, text);
    fputs("</dd>\n", page);
}

static void write_classes(FILE *page, const cd_report *report)
{
    fputs("<dt>classes</dt><dd>", page);
    for (int i = 0; i < report->metadata->class_count; i++)
        cd_write_class(page, i, report->metadata->classes[i].name, report->metadata->class_count > 1);
    fputs("</dd>\n", page);
}

static void write_summary(FILE *page, const cd_report *report)
{
    fputs("<title>", page);
    cd_write_text(page, report->folder);
    fprintf(page, "</title></head><body>\n<h1>%s, after %lld of %lld steps</h1>\n<dl>\n", report->model,
            (long long)report->step, (long long)report->steps);
    if (report->best_score >= 0)
        fprintf(page, "<dt>best AP</dt><dd>%.3f</dd>\n", report->best_score);
    write_fact(page, "training", report->annotations);
    write_fact(page, "validation",
               report->val_annotations ? report->val_annotations : "none; --val adds AP curves");
    write_fact(page, "config", report->config);
    fprintf(page, "<dt>batches</dt><dd>%lld images at up to %d&times;%d, on %s</dd>\n",
            (long long)report->images_per_step, report->largest_sample.width, report->largest_sample.height,
            report->device);
    fprintf(page, "<dt>time</dt><dd>%.1f minutes</dd>\n", report->seconds / 60);
    write_classes(page, report);
    fputs("</dl>\n", page);
}

static void write_chart(FILE *page, const cd_report *report, const char *title, const char *log,
                        const cd_curve *curves)
{
    cp_path path = cp_path_join(report->folder, log);
    cd_chart chart = {
        .title = title, .log = path.text, .curves = curves, .unit = 1, .steps = CP_MAX(report->step, 1)};
    cd_write_chart(page, &chart);
}

static void write_memory_chart(FILE *page, const cd_report *report, const char *title, const cd_curve *curves,
                               size_t planned_bytes)
{
    cp_path path = cp_path_join(report->folder, report->memory_log);
    cd_chart chart = {
        .title = title,
        .log = path.text,
        .curves = curves,
        .unit = CP_MIB,
        .steps = CP_MAX(report->step, 1),
        .peaks = true,
        .limit = (double)planned_bytes,
    };
    cd_write_chart(page, &chart);
}

static void write_charts(FILE *page, const cd_report *report)
{
    const cd_curve scores[] = {{.name = "mask", .key = "segm"}, {.name = "box", .key = "bbox"}, {0}};
    const cd_curve rotated[] = {{.name = "rotated", .key = "ap"},
                                {.name = "rotated AP50", .key = "ap50"},
                                {.name = "box", .key = "bbox"},
                                {0}};
    const cd_curve counting[] = {{.name = "precision", .key = "precision"},
                                 {.name = "recall", .key = "recall"},
                                 {.name = "count error", .key = "count_error"},
                                 {0}};
    const cd_curve host[] = {
        {.name = "in use", .key = "rss_bytes"}, {.name = "peak", .key = "peak_rss_bytes"}, {0}};
    const cd_curve device[] = {{.name = "in use", .key = "device_bytes"}, {0}};
    fputs("<section style=\"--least:420px\">\n", page);
    cd_curve losses[CD_MAX_LOSSES + 1] = {0};
    for (int i = 0; i < report->loss_count; i++)
        losses[i] = (cd_curve){.name = report->loss_names[i], .key = report->loss_names[i]};
    write_chart(page, report, "Loss", report->step_log, losses);
    if (report->val_annotations) {
        write_chart(page, report, "AP", report->score_log, report->rotated ? rotated : scores);
        write_chart(page, report, "Counting", report->score_log, counting);
    }
    write_memory_chart(page, report, "Memory, MiB", host, report->planned_bytes);
    if (report->device_bytes)
        write_memory_chart(page, report, "GPU memory, MiB", device, report->device_bytes);
    fputs("</section>\n", page);
}

static void write_counting(FILE *page, const cd_report *report)
{
    const cp_counting *counting = &report->evaluation->scores.details.counting;
    fprintf(page, "<div><h2>Objects after %lld steps, in %zu %s images</h2>\n<dl>\n",
            (long long)report->evaluated_step, report->evaluation->images,
            report->val_annotations ? "validation" : "training");
    if (counting->f1 > 0)
        fprintf(page, "<dt>operating threshold</dt><dd>%g</dd>\n", counting->threshold);
    else
        fputs("<dt>operating threshold</dt><dd>none, since no object is correct</dd>\n", page);
    if (counting->count_error >= 0)
        fprintf(page, "<dt>mean error in an image's count</dt><dd>%.1f%%</dd>\n",
                100 * counting->count_error);
    fprintf(page,
            "<dt>precision</dt><dd>%.3f</dd>\n<dt>recall</dt><dd>%.3f</dd>\n<dt>F1</dt><dd>%.3f</dd>\n"
            "<dt>panoptic quality</dt><dd>%.3f</dd>\n",
            counting->precision, counting->recall, counting->f1, counting->pq);
    fprintf(page,
            "<dt>TP / (TP + FP + FN) at IoU 0.5</dt><dd>%.3f</dd>\n<dt>the same over 0.5 to "
            "0.95</dt><dd>%.3f</dd>\n"
            "</dl></div>\n",
            counting->sa50, counting->msa);
}

static cp_status write_results(FILE *page, const cd_report *report, cp_error *error)
{
    const cp_scores *scores = &report->evaluation->scores;
    fputs("<section style=\"--least:420px\">\n", page);
    write_counting(page, report);
    cd_write_pr_chart(page, &scores->curve, &scores->details.counting);
    fputs("</section>\n", page);
    cd_write_class_table(page, &scores->details, report->metadata);
    cd_write_confusions(page, &scores->details);
    return cd_write_worst_images(page, report->evaluation, report->evaluated, report->metadata, error);
}

static cp_status write_pair(FILE *page, const cd_sample_images *sample, cp_error *error)
{
    cd_marked_picture marked = {
        .picture = &sample->labels,
        .size = {.width = sample->labels.width, .height = sample->labels.height},
        .shows = "labels",
        .marks = sample->marks,
        .count = sample->label_marks,
        .ems_across = 26,
        .by_class = sample->metadata->class_count > 1,
    };
    fputs("<div class=\"pair\">", page);
    CP_TRY(cd_write_marked_picture(page, &marked, error));
    marked.picture = &sample->predictions;
    marked.shows = "predictions";
    marked.marks = sample->marks + sample->label_marks;
    marked.count = sample->predicted;
    CP_TRY(cd_write_marked_picture(page, &marked, error));
    fputs("</div>", page);
    return CP_OK;
}

/* An image that cannot be read gets the reason as its caption. */
static cp_status write_figure(FILE *page, const cd_report *report, const cp_image *image, cp_error *error)
{
    cd_sample_images *sample = report->sample_images;
    cp_error failure;
    fputs("<figure>", page);
    if (cd_sample_images_draw(sample, report->engine, image, &failure) == CP_OK) {
        CP_TRY(write_pair(page, sample, error));
        fprintf(page, "<figcaption>%zu labelled and %zu predicted in a part of ", sample->labelled,
                sample->predicted);
        cd_write_text(page, cp_dataset_text(sample->reader.dataset, image->name));
        fputs("<br>", page);
        if (report->metadata->class_count > 1)
            cd_write_class_legend(page, sample->marks, sample->label_marks + sample->predicted);
    } else {
        fputs("<figcaption>", page);
        cd_write_text(page, failure.message);
    }
    fputs("</figcaption></figure>\n", page);
    return CP_OK;
}

/* The first labelled image from each quarter of the dataset. */
static cp_status write_sample_images(FILE *page, const cd_report *report, cp_error *error)
{
    const cp_dataset *dataset = report->sample_images->reader.dataset;
    fprintf(page,
            "<h2>Labels on the left, and on the right predictions from a score of %g, in %s "
            "images</h2>\n<section style=\"--least:480px\">\n",
            cd_operating_threshold(report->sample_images->metadata),
            report->val_annotations ? "validation" : "training");
    size_t shown = 0;
    for (size_t i = 0; i < dataset->usable_count && shown < SAMPLE_IMAGES; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        if (!image->count || i < shown * dataset->usable_count / SAMPLE_IMAGES)
            continue;
        CP_TRY(write_figure(page, report, image, error));
        shown++;
    }
    fputs("</section>\n", page);
    return CP_OK;
}

cp_status cd_write_report(const cd_report *report, cp_error *error)
{
    cp_path path = cp_path_join(report->folder, CD_REPORT_FILE);
    cp_output output;
    CP_TRY(cp_output_open(&output, path.text, error));
    fputs(page_start, output.file);
    write_summary(output.file, report);
    write_charts(output.file, report);
    cp_status status = report->evaluation ? write_results(output.file, report, error) : CP_OK;
    if (status == CP_OK && report->sample_images)
        status = write_sample_images(output.file, report, error);
    fputs("</body></html>\n", output.file);
    return cp_output_finish(&output, status, error);
}
