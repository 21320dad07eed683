#include "base/memory.h"
#include "cocodet/options.h"

enum { MOST_SHOWN_CLASSES = 20 };

typedef struct {
    display shown;
    cp_buffer summary; /* printed once the files are in place */
} prediction;

static void add_class_line(cp_buffer *summary, size_t count, const char *name)
{
    char line[120];
    snprintf(line, sizeof line, "%8zu %s", count, name);
    cp_make_printable(line);
    cp_buffer_printf(summary, "%s\n", line);
}

static void add_classes(prediction *p, const cd_totals *totals)
{
    cli_call *call = p->shown.call;
    size_t found = 0;
    cp_put_open(&call->json, "classes", '[');
    for (size_t i = 0; i < totals->class_count; i++) {
        cp_put_open(&call->json, NULL, '{');
        cp_put_string(&call->json, "name", totals->class_names[i]);
        cp_put_int(&call->json, "count", (int64_t)totals->objects[i]);
        cp_put_close(&call->json, '}');
        if (totals->class_count > 1 && totals->objects[i] && ++found <= MOST_SHOWN_CLASSES)
            add_class_line(&p->summary, totals->objects[i], totals->class_names[i]);
    }
    cp_put_close(&call->json, ']');
    if (found > MOST_SHOWN_CLASSES)
        cp_buffer_printf(&p->summary, "         and %zu more classes, which --counts lists\n",
                         found - MOST_SHOWN_CLASSES);
}

static void add_totals(prediction *p, const cd_totals *totals)
{
    cp_buffer *json = &p->shown.call->json;
    size_t objects = 0;
    for (size_t i = 0; i < totals->class_count; i++)
        objects += totals->objects[i];
    cp_buffer_printf(&p->summary, "%zu object%s in %zu image%s, at a score of %.3g or more\n", objects,
                     objects == 1 ? "" : "s", totals->images, totals->images == 1 ? "" : "s",
                     totals->threshold);
    cp_put_int(json, "images", (int64_t)totals->images);
    cp_put_int(json, "objects", (int64_t)objects);
    cp_put_double(json, "threshold", totals->threshold);
    cp_put_int(json, "capped_images", (int64_t)totals->capped_images);
    add_classes(p, totals);
}

static bool on_event(void *user, const cd_event *event)
{
    prediction *p = user;
    if (event->kind == CD_EVENT_TOTALS)
        add_totals(p, event->totals);
    return show_event(&p->shown, event);
}

static void print_outputs(cli_call *call, const cd_predict_options *options, size_t detections)
{
    const char *const paths[] = {options->counts, options->table, options->labels, options->geojson,
                                 options->rois,   options->yolo,  options->dota,   options->draw};
    size_t written = 0;
    for (size_t i = 0; i < CP_COUNT(paths); i++)
        if (paths[i])
            cli_print(call, "%s%s", written++ ? ", " : "wrote ", paths[i]);
    if (written)
        cli_print(call, "\n");
    if (options->output)
        cli_print(call, "wrote %s, whose %zu detections include the low scores that AP needs\n",
                  options->output, detections);
    else if (!written)
        cli_note(call, "no file was written; --counts, --table, --labels and --draw give more");
}

static cp_status run(cli_call *call, cp_error *error)
{
    prediction p = {.shown = {.call = call}};
    cd_predict_options options = predict_options_of(&p.shown);
    options.on_event = on_event;
    options.user = &p;
    options.table = cli_text(call, "--table");
    options.counts = cli_text(call, "--counts");
    options.labels = cli_text(call, "--labels");
    options.geojson = cli_text(call, "--geojson");
    options.rois = cli_text(call, "--rois");
    options.yolo = cli_text(call, "--yolo");
    options.dota = cli_text(call, "--dota");
    options.pixel_size = cli_number(call, "--pixel-size");
    cp_status status = cd_predict(&options, error);
    if (status == CP_OK) {
        cli_print(call, "%s", cp_buffer_string(&p.summary));
        print_outputs(call, &options, p.shown.detections);
        cp_put_int(&call->json, "detections", (int64_t)p.shown.detections);
        cp_put_int(&call->json, "peak_rss_bytes", (int64_t)cp_peak_resident_bytes());
    }
    cp_buffer_free(&p.summary);
    return status;
}

static const cli_flag output_flags[] = {
    {"--output", FLAG_TEXT, "FILE",
     .help = "Write COCO results as JSON. They include the low scores that AP needs."},
    {"--counts", FLAG_TEXT, "FILE", .help = "Write a CSV of the number of objects in each image, by class."},
    {"--table", FLAG_TEXT, "FILE", .help = "Write a CSV with a row of measurements for each object."},
    {"--labels", FLAG_TEXT, "DIR",
     .help = "Write label images, whose values are the table's object numbers."},
    {"--geojson", FLAG_TEXT, "DIR", .help = "Write outlines for QuPath or a GIS."},
    {"--rois", FLAG_TEXT, "DIR", .help = "Write outlines for ImageJ's ROI Manager."},
    {"--yolo", FLAG_TEXT, "DIR", .help = "Write a YOLO dataset, to correct and train on."},
    {"--dota", FLAG_TEXT, "DIR", .help = "Write a DOTA dataset, with Task 1 files if the boxes are rotated."},
    {"--pixel-size", FLAG_NUMBER, "SIZE",
     "Measure with pixels of this size, in any unit. The default is what a TIFF states, or else 1.",
     .min = 1e-30, .max = 1e30},
    {0},
};

const cli_command predict_command = {
    .name = "predict",
    .operands = "WEIGHTS INPUT",
    .summary = "Find objects, and write counts, measurements, label images, outlines or pictures",
    .details = "INPUT is an image, a folder of images or a dataset. Every output but -o holds only the "
               "detections that reach the score threshold stored in the weights, without their duplicates.",
    .example = "run/best.safetensors photos --counts counts.csv --table objects.csv --draw pictures",
    .flags = {output_flags, predict_flags, device_flags, dataset_flags},
    .run = run,
};
