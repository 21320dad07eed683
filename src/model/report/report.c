#include "model/report/report.h"

#include <stdlib.h>

#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "cocodet.h"
#include "image/encode.h"
#include "model/report/chart.h"

enum { SAMPLE_IMAGES = 4, JPEG_QUALITY = 95 };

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
    "1.5em}dt,figcaption{opacity:.75}dd{margin:0}\n"
    "section{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(var(--least),100%),1fr));gap:1em}"
    "\n"
    "figure{margin:0}img{width:49.5%}img+img{margin-left:1%}figcaption{font-size:.9em}\n"
    "span{display:inline-block;margin-right:.8em}i{display:inline-block;width:.7em;height:.7em;margin-right:."
    "35em}\n"
    "text{font-size:13px;fill:currentColor}polyline{fill:none;stroke-width:2;stroke-linejoin:round}\n"
    ".grid{stroke:#8884}.limit{stroke:#888;stroke-dasharray:5 4}\n"
    "</style>\n";

/* Escapes all that comes from outside: names of classes, files and folders. */
static void write_text(FILE *page, const char *text)
{
    cp_buffer utf8 = {0};
    cp_add_as_utf8(&utf8, text);
    for (const char *c = cp_buffer_string(&utf8); *c; c++)
        if (strchr("<>&\"'", *c))
            fprintf(page, "&#%d;", *c);
        else
            fputc((unsigned char)*c < ' ' ? ' ' : *c, page);
    cp_buffer_free(&utf8);
}

static void write_fact(FILE *page, const char *name, const char *text)
{
    fprintf(page, "<dt>%s</dt><dd>", name);
    write_text(page, text);
    fputs("</dd>\n", page);
}

static void write_classes(FILE *page, const cd_report *report)
{
    fputs("<dt>classes</dt><dd>", page);
    for (int i = 0; i < report->class_count; i++) {
        uint8_t rgb[3];
        cp_distinct_color((unsigned)i, rgb);
        fprintf(page, "<span><i style=\"background:#%02x%02x%02x\"></i>", rgb[0], rgb[1], rgb[2]);
        write_text(page, report->classes[i].name);
        fputs("</span> ", page);
    }
    fputs("</dd>\n", page);
}

static void write_summary(FILE *page, const cd_report *report)
{
    fputs("<title>", page);
    write_text(page, report->folder);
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
    const cd_curve host[] = {
        {.name = "in use", .key = "rss_bytes"}, {.name = "peak", .key = "peak_rss_bytes"}, {0}};
    const cd_curve device[] = {{.name = "in use", .key = "device_bytes"}, {0}};
    fputs("<section style=\"--least:340px\">\n", page);
    cd_curve losses[CD_MAX_LOSSES + 1] = {0};
    for (int i = 0; i < report->loss_count; i++)
        losses[i] = (cd_curve){.name = report->loss_names[i], .key = report->loss_names[i]};
    write_chart(page, report, "Loss", report->step_log, losses);
    if (report->val_annotations)
        write_chart(page, report, "AP", report->score_log, scores);
    write_memory_chart(page, report, "Memory, MiB", host, report->planned_bytes);
    if (report->device_bytes)
        write_memory_chart(page, report, "GPU memory, MiB", device, report->device_bytes);
    fputs("</section>\n", page);
}

static cp_status write_picture(FILE *page, const cp_picture *picture, const char *shows, cp_error *error)
{
    char *jpeg = NULL;
    size_t bytes = 0;
    FILE *memory = open_memstream(&jpeg, &bytes);
    bool encoded = memory && cp_encode_jpeg(memory, picture, JPEG_QUALITY);
    if (memory)
        encoded &= fclose(memory) == 0 && jpeg;
    if (encoded) {
        fprintf(page, "<img alt=\"%s\" src=\"data:image/jpeg;base64,", shows);
        cp_write_base64(page, (const unsigned char *)jpeg, bytes);
        fputs("\">", page);
    }
    free(jpeg);
    return encoded ? CP_OK : cp_fail_memory(error, "a picture");
}

/* An image that cannot be read gets the reason as its caption. */
static cp_status write_figure(FILE *page, const cd_report *report, const cp_image *image, cp_error *error)
{
    cd_sample_images *sample = report->sample_images;
    cp_error failure;
    fputs("<figure>", page);
    if (cd_sample_images_draw(sample, report->engine, image, &failure) == CP_OK) {
        CP_TRY(write_picture(page, &sample->labels, "labels", error));
        CP_TRY(write_picture(page, &sample->predictions, "predictions", error));
        fprintf(page, "<figcaption>%d labelled and %d predicted in a part of ", sample->labelled,
                sample->predicted);
        write_text(page, cp_dataset_text(sample->reader.dataset, image->name));
    } else {
        fputs("<figcaption>", page);
        write_text(page, failure.message);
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
            CD_SAMPLE_IMAGE_SCORE, report->val_annotations ? "validation" : "training");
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
    cp_status status = report->sample_images ? write_sample_images(output.file, report, error) : CP_OK;
    fputs("</body></html>\n", output.file);
    return cp_output_finish(&output, status, error);
}
