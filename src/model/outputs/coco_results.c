#include "model/outputs/coco_results.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/writer.h"

static cp_status write_result(void *context, const cp_image *image, const cd_detection *detection,
                              const cp_rle *mask, cp_error *error)
{
    cd_results *results = context;
    const cp_dataset *dataset = results->predictor->dataset;
    cp_buffer *out = &results->text;
    cp_buffer_cut(out, 0);
    cp_put_id(out, "image_id", dataset, image->id, image->id_quoted);
    if (dataset->is_folder || dataset->is_imported) /* their ids are only places in a list of files */
        cp_put_string(out, "file_name", cp_dataset_text(dataset, image->name));
    const cd_metadata *metadata = results->predictor->metadata;
    int label = results->predictor->label_of_class[detection->label];
    if (label != CD_NONE)
        cp_put_id(out, "category_id", dataset, dataset->categories[label].id,
                  dataset->categories[label].id_quoted);
    else if (results->spare_ids[detection->label])
        cp_put_int(out, "category_id", results->spare_ids[detection->label]);
    else
        cp_put_raw(out, "category_id", metadata->classes[detection->label].id);
    if (label == CD_NONE && metadata->named)
        cp_put_string(out, "category_name", detection->class_name);
    cp_put_float(out, "score", detection->score);
    cp_put_box(out, "bbox",
               (cp_box){detection->box[0], detection->box[1], detection->box[2], detection->box[3]});
    if (detection->rbox) {
        cp_put_open(out, "rbox", '[');
        for (int i = 0; i < 5; i++)
            cp_put_float(out, NULL, detection->rbox[i]);
        cp_put_close(out, ']');
    }
    if (mask)
        cp_put_rle(out, mask, detection->width, detection->height);
    fprintf(results->output.file, "%s\n{%s}", results->count++ ? "," : "", cp_buffer_string(out));
    return out->failed ? cp_fail_memory(error, results->output.path.text) : CP_OK;
}

/* `id` is JSON, so it may have quotes. */
static bool has_category(const cp_dataset *dataset, const char *id)
{
    size_t quotes = *id == '"', length = strlen(id) - 2 * quotes;
    for (size_t label = 0; label < dataset->category_count; label++) {
        const char *own = cp_dataset_class_id(dataset, label);
        if (strlen(own) == length && strncmp(own, id + quotes, length) == 0)
            return true;
    }
    return false;
}

static int64_t higher_id(int64_t highest, const char *id)
{
    long long number = strtoll(id + (*id == '"'), NULL, 10);
    return number > highest && number < INT64_MAX / 2 ? number : highest;
}

/* A class that the input lacks keeps the id of its training, unless that is another class's in the input. */
static void give_spare_ids(cd_results *results)
{
    const cd_predictor *predictor = results->predictor;
    const cp_dataset *dataset = predictor->dataset;
    const cd_metadata *metadata = predictor->metadata;
    int64_t highest = 0;
    for (size_t label = 0; label < dataset->category_count; label++)
        highest = higher_id(highest, cp_dataset_class_id(dataset, label));
    for (int i = 0; i < metadata->class_count; i++)
        highest = higher_id(highest, metadata->classes[i].id);
    int first = CD_NONE;
    int moved = 0;
    for (int i = 0; metadata->named && i < metadata->class_count; i++) {
        if (predictor->label_of_class[i] != CD_NONE || !has_category(dataset, metadata->classes[i].id))
            continue;
        results->spare_ids[i] = ++highest;
        if (!moved)
            first = i;
        moved++;
    }
    if (moved)
        cd_warning(
            predictor->events,
            "%s: it lacks %d of the model's classes, whose ids are others' there, so their results get "
            "new ids: \"%s\" is %lld, and so on upwards; add them to its categories to choose their ids",
            dataset->path.text, moved, metadata->classes[first].name, (long long)results->spare_ids[first]);
}

cp_status cd_results_open(cd_results *results, const cd_predictor *predictor, const char *path,
                          cd_writer *writer, cp_error *error)
{
    results->predictor = predictor;
    *writer = (cd_writer){.detection = write_result, .context = results};
    results->spare_ids = cp_alloc((size_t)predictor->metadata->class_count, sizeof *results->spare_ids);
    if (!results->spare_ids)
        return cp_fail_memory(error, "the classes");
    give_spare_ids(results);
    CP_TRY(cp_output_open(&results->output, path, error));
    fputc('[', results->output.file);
    return CP_OK;
}

cp_status cd_results_finish(cd_results *results, cp_status status, cp_error *error)
{
    if (results->output.file)
        fputs("]\n", results->output.file);
    cp_buffer_free(&results->text);
    free(results->spare_ids);
    return cp_output_finish(&results->output, status, error);
}
