/* A run as one HTML page, which needs no other file and runs no script. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "image/encode.h"
#include "model/report/chart.h"
#include "model/train/trainer.h"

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

/* For all that comes from outside: names of classes, files and folders. */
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

static void write_summary(FILE *page, const cd_trainer *trainer)
{
    const cd_run_state *state = &trainer->state;
    const cd_metadata *metadata = &trainer->metadata;
    fputs("<title>", page);
    write_text(page, trainer->options.work_dir);
    fprintf(page, "</title></head><body>\n<h1>%s, after %lld of %lld steps</h1>\n<dl>\n",
            metadata->model->name, (long long)state->step, (long long)state->steps);
    if (state->best_score >= 0)
        fprintf(page, "<dt>best AP</dt><dd>%.3f</dd>\n", state->best_score);
    write_fact(page, "training", trainer->options.annotations);
    write_fact(page, "validation",
               trainer->val_dataset ? trainer->options.val_annotations : "none; --val adds AP curves");
    write_fact(page, "config",
               trainer->options.config  ? trainer->options.config
               : trainer->recipe.length ? CD_RECIPE_FILE
                                        : "the default");
    fprintf(page,
            "<dt>batches</dt><dd>%lld images at up to %d&times;%d, on %s</dd>\n<dt>time</dt><dd>%.1f "
            "minutes</dd>\n<dt>classes</dt><dd>",
            (long long)state->batch_size * state->ranks, metadata->input_width, metadata->input_height,
            cd_describe_device(&trainer->choice).text, cd_seconds_spent(trainer) / 60);
    for (int i = 0; i < metadata->class_count; i++) {
        uint8_t rgb[3];
        cp_distinct_color((unsigned)i, rgb);
        fprintf(page, "<span><i style=\"background:#%02x%02x%02x\"></i>", rgb[0], rgb[1], rgb[2]);
        write_text(page, metadata->classes[i].name);
        fputs("</span> ", page);
    }
    fputs("</dd>\n</dl>\n", page);
}

static void write_charts(FILE *page, const cd_trainer *trainer)
{
    const char *folder = trainer->options.work_dir;
    cp_path losses = cp_path_join(folder, CD_STEP_LOG), scores = cp_path_join(folder, CD_SCORE_LOG),
            memory = cp_path_join(folder, CD_MEMORY_LOG);
    int64_t steps = CP_MAX(trainer->state.step, 1);
    const cd_memory_plan *plan = &trainer->plan;
    const double mib = CP_MIB;
    fputs("<section style=\"--least:340px\">\n", page);
    cd_write_chart(page,
                   &(cd_chart){"Loss",
                               losses.text,
                               {{"class", "loss_cls", 1}, {"box", "loss_bbox", 1}, {"mask", "loss_mask", 1}},
                               .steps = steps});
    if (trainer->val_dataset)
        cd_write_chart(
            page, &(cd_chart){"AP", scores.text, {{"mask", "segm", 1}, {"box", "bbox", 1}}, .steps = steps});
    cd_write_chart(page, &(cd_chart){"Memory, MiB",
                                     memory.text,
                                     {{"in use", "rss_bytes", mib}, {"peak", "peak_rss_bytes", mib}},
                                     steps,
                                     true,
                                     (double)plan->planned_bytes / mib});
    if (plan->device_bytes)
        cd_write_chart(page, &(cd_chart){"GPU memory, MiB",
                                         memory.text,
                                         {{"in use", "device_bytes", mib}},
                                         steps,
                                         true,
                                         (double)plan->device_bytes / mib});
    fputs("</section>\n", page);
}

static void write_base64(FILE *page, const unsigned char *bytes, size_t count)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < count; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < count ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            fputc(at + i <= count ? digits[group >> (18 - 6 * i) & 63] : '=', page);
    }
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
        write_base64(page, (const unsigned char *)jpeg, bytes);
        fputs("\">", page);
    }
    free(jpeg);
    return encoded ? CP_OK : cp_fail_memory(error, "a picture");
}

static cp_status write_sample_images(FILE *page, cd_trainer *trainer, cp_error *error)
{
    cd_sample_images *sample_images = &trainer->sample_images;
    const cp_dataset *dataset = sample_images->reader.dataset;
    fprintf(page,
            "<h2>Labels on the left, and on the right predictions from a score of %g, in %s "
            "images</h2>\n<section style=\"--least:480px\">\n",
            CD_SAMPLE_IMAGE_SCORE, trainer->val_dataset ? "validation" : "training");
    for (size_t i = 0, shown = 0; i < dataset->usable_count && shown < SAMPLE_IMAGES; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        if (!image->count || i < shown * dataset->usable_count / SAMPLE_IMAGES)
            continue;
        shown++;
        cp_error failure;
        fputs("<figure>", page);
        bool taken = cd_sample_images_draw(sample_images, &trainer->engine, image, &failure) == CP_OK;
        if (taken) {
            CP_TRY(write_picture(page, &sample_images->labels, "labels", error));
            CP_TRY(write_picture(page, &sample_images->predictions, "predictions", error));
        }
        fputs("<figcaption>", page);
        if (taken)
            fprintf(page, "%d labelled and %d predicted in a part of ", sample_images->labelled,
                    sample_images->predicted);
        write_text(page, taken ? cp_dataset_text(dataset, image->name) : failure.message);
        fputs("</figcaption></figure>\n", page);
    }
    fputs("</section>\n", page);
    return CP_OK;
}

static cp_status write_page(cd_trainer *trainer, cp_error *error)
{
    cp_output output;
    CP_TRY(cp_output_open(&output, cp_path_join(trainer->options.work_dir, CD_REPORT_FILE).text, error));
    fputs(page_start, output.file);
    write_summary(output.file, trainer);
    write_charts(output.file, trainer);
    cp_status status = write_sample_images(output.file, trainer, error);
    fputs("</body></html>\n", output.file);
    return cp_output_finish(&output, status, error);
}

cp_status cd_write_report(cd_trainer *trainer, cp_error *error)
{
    cp_error failure;
    if (!trainer->world.rank && write_page(trainer, &failure) != CP_OK)
        cd_warning(&trainer->events, "%s; the run goes on without its report", failure.message);
    return trainer->engine.backend->wait(trainer->engine.device, NULL, error);
}
