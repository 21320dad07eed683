#include "model/outputs/tables.h"

#include <stdlib.h>

#include "base/json_write.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/outputs/measure.h"

/* Quotes follow RFC 4180, and also cover the separators of other locales. A spreadsheet takes some first
 * characters as the start of a formula, even in quotes, so those get an apostrophe before them. */
static void put_text(cp_buffer *row, const char *text)
{
    cp_buffer utf8 = {0};
    cp_add_as_utf8(&utf8, text);
    text = cp_buffer_string(&utf8);
    char first = text[strspn(text, " ")];
    const char *quote = strpbrk(text, "\",;\t\r\n") ? "\"" : "";
    cp_buffer_text(row, quote);
    if (first && strchr("=+-@\t\r\n", first))
        cp_buffer_text(row, "'");
    for (const char *c = text; *c; c++) {
        if (*c == '"')
            cp_buffer_text(row, "\"");
        cp_buffer_add(row, c, 1);
    }
    cp_buffer_text(row, quote);
    row->failed |= utf8.failed;
    cp_buffer_free(&utf8);
}

/* Writes a comma and the number. The cell stays empty if that is not finite. */
static void put_number(cp_buffer *row, double value)
{
    cp_buffer_text(row, ",");
    if (isfinite(value))
        cp_put_double(row, NULL, value);
}

/* ---- Objects ---- */

void cd_begin_table(const cp_output *table, int channels, bool rotated)
{
    fputs("file_name,object,class,score", table->file);
    for (size_t i = 0; i < cd_shape_column_count(rotated); i++)
        fprintf(table->file, ",%s", cd_shape_columns[i]);
    for (int c = 0; c < channels; c++)
        fprintf(table->file, ",%s", cd_intensity_column(c, channels).text);
    fputs(",unit\n", table->file);
}

typedef struct {
    const cd_image_result *result;
    const double *means;
    size_t channels, columns; /* of the image, and of the table */
} table_rows;

static cp_status put_row(const void *context, size_t index, cd_object_scratch *scratch, cp_error *error)
{
    const table_rows *rows = context;
    const cd_image_result *result = rows->result;
    const cp_found_object *object = &result->objects->items[index];
    double shape[CD_SHAPE_COLUMNS];
    CP_TRY(cd_measure_shape(result->objects, index, result->calibration.pixel_size, shape, error));
    cp_buffer *row = &scratch->text;
    put_text(row, result->name);
    cp_buffer_printf(row, ",%zu,", index + 1);
    put_text(row, result->classes[object->label].name);
    cp_buffer_text(row, ",");
    cp_put_float(row, NULL, (float)object->score);
    for (size_t i = 0; i < cd_shape_column_count(object->rotated); i++)
        put_number(row, shape[i]);
    for (size_t c = 0; c < rows->columns; c++)
        put_number(row, c < rows->channels ? rows->means[index * rows->channels + c] : NAN);
    cp_buffer_text(row, ",");
    put_text(row, result->calibration.unit.text);
    cp_buffer_text(row, "\n");
    return CP_OK;
}

size_t cd_table_bytes(const cp_image_info *info, size_t objects)
{
    size_t means = cp_size_mul(objects, (size_t)cd_intensity_channels(info) * sizeof(double));
    return cp_size_add(means, cd_mean_intensities_bytes(info, objects));
}

cp_status cd_add_table_rows(const cp_output *table, int channels, const cd_image_result *result,
                            cp_error *error)
{
    table_rows rows = {.result = result,
                       .channels = (size_t)cd_intensity_channels(result->info),
                       .columns = (size_t)channels};
    double *means = cp_alloc(result->objects->count, rows.channels * sizeof *means);
    if (!means)
        return cp_fail_memory(error, table->path.text);
    rows.means = means;
    cp_status status = cd_mean_intensities(result->objects, result->path, result->info, means, error);
    if (status == CP_OK)
        status = cd_stream_objects(result->objects, put_row, &rows, table, error);
    free(means);
    return status;
}

/* ---- Counts ---- */

void cd_begin_counts(const cp_output *counts)
{
    fputs("file_name,class,count\n", counts->file);
}

cp_status cd_add_count_rows(const cp_output *counts, const cd_image_result *result, cp_error *error)
{
    size_t *of_class = cd_count_classes(result);
    cp_status status = of_class ? CP_OK : cp_fail_memory(error, counts->path.text);
    cp_buffer row = {0};
    for (int label = 0; label < result->class_count && status == CP_OK; label++) {
        put_text(&row, result->name);
        cp_buffer_text(&row, ",");
        put_text(&row, result->classes[label].name);
        cp_buffer_printf(&row, ",%zu\n", of_class[label]);
        status = cd_flush_text(&row, counts, error);
    }
    cp_buffer_free(&row);
    free(of_class);
    return status;
}
