#include "model/outputs/outputs.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/folder.h"
#include "image/lettering.h"
#include "model/outputs/coco_results.h"
#include "model/outputs/destinations.h"
#include "model/outputs/measure.h"
#include "model/outputs/tables.h"

struct cd_outputs {
    cd_predict_options options;
    const cd_predictor *predictor;
    cd_results results;
    cp_output table, counts;
    int channels; /* of the table */
    cd_folders folders;

    cp_unit first_unit; /* of the table; empty before its first image */
    bool warned_of_units, warned_of_map;
};

static bool wants_objects(const cd_predict_options *options)
{
    return options->table || options->counts || options->labels || options->geojson || options->rois ||
           options->yolo || options->dota || options->draw;
}

static bool wants_calibration(const cd_predict_options *options)
{
    return options->table || options->labels || options->geojson;
}

/* The writers take turns, but the C library may keep what one has freed, so they are summed. */
size_t cd_outputs_bytes(const cd_predict_options *options, const cd_predictor *predictor)
{
    if (!wants_objects(options))
        return 0;
    const cp_dataset *dataset = predictor->dataset;
    size_t most = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image_info *info = &dataset->images[dataset->usable[i]].info;
        size_t bytes = cd_folders_bytes(options, info);
        if (wants_calibration(options))
            bytes = cp_size_add(bytes, info->heap_bytes);
        if (options->table)
            bytes = cp_size_add(bytes, cd_table_bytes(info, (size_t)predictor->most_detections));
        most = CP_MAX(most, bytes);
    }
    /* On a slide that is run much smaller, one object may be as wide as a tile of thousands of pixels. */
    enum { BYTES_FOR_A_COLUMN = 512 };
    size_t object = cp_size_add(CD_OBJECT_BYTES, cp_size_mul(predictor->widest_tile, BYTES_FOR_A_COLUMN));
    if (cd_writes_task1(options, predictor))
        most = cp_size_add(most, CD_TASK1_BYTES);
    return cp_size_add(most, cp_size_add(object, cd_inputs_bytes(dataset)));
}

/* ---- One image ---- */

static cp_calibration calibration_of(const cd_predict_options *options, const char *path,
                                     const cp_image_info *info)
{
    cp_calibration calibration =
        wants_calibration(options) ? cp_read_calibration(path, info) : CP_UNCALIBRATED;
    if (options->pixel_size > 0) {
        calibration.pixel_size[0] = options->pixel_size;
        calibration.pixel_size[1] = options->pixel_size;
        calibration.unit = (cp_unit){"given"};
    }
    return calibration;
}

static void report_unit(cd_outputs *outputs, const cd_image_result *result)
{
    cd_events *events = outputs->predictor->events;
    const cp_calibration *own = &result->calibration;
    if (!*outputs->first_unit.text) {
        outputs->first_unit = own->unit;
        if (strcmp(own->unit.text, CP_UNCALIBRATED.unit.text) != 0 && outputs->options.pixel_size == 0)
            cd_note(events,
                    "%s states pixels of %g x %g %s, so it is measured in %s; --pixel-size 1 gives pixels",
                    result->name, own->pixel_size[0], own->pixel_size[1], own->unit.text, own->unit.text);
    }
    if (!outputs->warned_of_units && strcmp(own->unit.text, outputs->first_unit.text) != 0) {
        outputs->warned_of_units = true;
        cd_warning(events,
                   "%s is measured in %s, and the first image in %s; heed the table's `unit` column, or "
                   "give --pixel-size",
                   result->name, own->unit.text, outputs->first_unit.text);
    }
}

static void report_unnamed_map(cd_outputs *outputs, const cd_image_result *result)
{
    const cp_georeference *georeference = &result->calibration.georeference;
    if (!georeference->stated || georeference->epsg || outputs->warned_of_map)
        return;
    outputs->warned_of_map = true;
    cd_warning(
        outputs->predictor->events,
        "%s: its map has no EPSG code, so its outputs name none; in the GIS, give them the image's CRS",
        result->name);
}

static cp_status write_detection(void *context, const cp_image *image, const cd_detection *detection,
                                 const cp_rle *mask, cp_error *error)
{
    (void)mask;
    cd_outputs *outputs = context;
    return cd_folders_add_detection(&outputs->folders, image, detection, error);
}

static cp_status write_objects(void *context, const cp_image *image, const cp_object_set *objects,
                               cp_error *error)
{
    cd_outputs *outputs = context;
    const cd_predictor *predictor = outputs->predictor;
    const cd_predict_options *options = &outputs->options;
    const char *path = cp_dataset_text(predictor->dataset, image->path);
    const cd_image_result result = {
        .name = cp_dataset_text(predictor->dataset, image->name),
        .path = path,
        .info = &image->info,
        .objects = objects,
        .classes = predictor->metadata->classes,
        .class_count = predictor->metadata->class_count,
        .calibration = calibration_of(options, path, &image->info),
    };
    if (options->counts)
        CP_TRY(cd_add_count_rows(&outputs->counts, &result, error));
    if (options->table) {
        report_unit(outputs, &result);
        CP_TRY(cd_add_table_rows(&outputs->table, outputs->channels, &result, error));
    }
    if (options->geojson || options->labels)
        report_unnamed_map(outputs, &result);
    return cd_folders_write(&outputs->folders, image, &result, error);
}

/* ---- The run ---- */

static int most_channels(const cp_dataset *dataset)
{
    int most = 0;
    for (size_t i = 0; i < dataset->usable_count; i++)
        most = CP_MAX(most, cd_intensity_channels(&dataset->images[dataset->usable[i]].info));
    return most;
}

static cp_status check_apart(const cp_output *first, const cp_output *second, cp_error *error)
{
    if (*first->partial.text &&
        strcmp(cp_identify_file(first->partial.text).text, cp_identify_file(second->partial.text).text) == 0)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s is named for two outputs; give each its own file",
                       second->path.text);
    return CP_OK;
}

static cp_status open_files(cd_outputs *outputs, cd_writer *detections, cp_error *error)
{
    const cd_predict_options *options = &outputs->options;
    if (options->output)
        CP_TRY(cd_results_open(&outputs->results, outputs->predictor, options->output, detections, error));
    if (options->table) {
        CP_TRY(cp_output_open(&outputs->table, options->table, error));
        outputs->channels = most_channels(outputs->predictor->dataset);
        cd_begin_table(&outputs->table, outputs->channels, cd_predicts_rotated(outputs->predictor));
    }
    if (options->counts) {
        CP_TRY(cp_output_open(&outputs->counts, options->counts, error));
        cd_begin_counts(&outputs->counts);
    }
    CP_TRY(check_apart(&outputs->table, &outputs->counts, error));
    CP_TRY(check_apart(&outputs->results.output, &outputs->table, error));
    return check_apart(&outputs->results.output, &outputs->counts, error);
}

cp_status cd_outputs_open(const cd_predict_options *options, const cd_predictor *predictor,
                          cd_outputs **outputs, cd_writer writers[2], cp_error *error)
{
    cd_outputs *opened = cp_alloc(1, sizeof *opened);
    *outputs = opened;
    if (!opened)
        return cp_fail_memory(error, "the outputs");
    opened->options = *options;
    opened->predictor = predictor;
    if (!(options->pixel_size >= 0) || isinf(options->pixel_size))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "pixel_size must be a positive number, or 0 for the image's own");
    CP_TRY(cd_check_output_files(options, predictor->dataset, error));
    CP_TRY(cd_folders_open(&opened->folders, options, predictor, error)); /* the files may lie in these */
    CP_TRY(open_files(opened, &writers[0], error));
    if (wants_objects(options))
        writers[1] = (cd_writer){.detection = write_detection, .objects = write_objects, .context = opened};
    if (options->draw && !cp_has_lettering())
        cd_warning(
            predictor->events,
            "this build lacks stb, so pictures have no names or legend; run `make deps`, and build again");
    return CP_OK;
}

cp_status cd_outputs_finish(cd_outputs *outputs, cp_status status, cp_error *error)
{
    if (!outputs)
        return status;
    status = cd_results_finish(&outputs->results, status, error);
    status = cp_output_finish(&outputs->table, status, error);
    status = cp_output_finish(&outputs->counts, status, error);
    status = cd_folders_finish(&outputs->folders, status, error);
    free(outputs);
    return status;
}
