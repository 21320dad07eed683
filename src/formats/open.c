#include "formats/open.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/class_list.h"
#include "coco/dataset_draft.h"
#include "coco/dataset_pixels.h"
#include "coco/seg_maps.h"
#include "coco/slide_index.h"
#include "formats/source.h"

/* Before the annotation file, which may be slow to read. */
static cp_status read_request(cp_draft *draft, cp_error *error)
{
    const cp_dataset_request *request = draft->request;
    if (request->classes && request->class_file)
        return cp_fail(error, CP_ERROR_ARGUMENT, "set either classes or class_file");
    if (request->seg_classes < 0 || request->seg_classes > CP_SEG_IGNORED)
        return cp_fail(error, CP_ERROR_ARGUMENT, "seg_classes is %d, and must be from 1 to 255",
                       request->seg_classes);
    cp_reading reading = request->reading;
    draft->dataset->reading = reading;
    if (reading.bit_depth && (reading.bit_depth < 8 || reading.bit_depth > 16))
        return cp_fail(error, CP_ERROR_ARGUMENT, "bit_depth is %d, and must be from 8 to 16",
                       reading.bit_depth);
    CP_TRY(cp_dataset_choose_pixels(draft->dataset, &reading, error));
    if ((unsigned)reading.wrong_size > CP_WRONG_SIZE_KEEP)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "wrong_size must be one of CP_WRONG_SIZE_SKIP, _SCALE and _KEEP");
    if (request->seg_maps && !cp_is_folder(request->seg_maps))
        return cp_fail(error, CP_ERROR_IO, "%s: no such folder; name the one that holds the semantic maps",
                       request->seg_maps);
    if (request->seg_maps)
        draft->dataset->seg_maps = cp_draft_keep_text(draft, request->seg_maps);
    if (request->class_file)
        return cp_class_list_read(request->class_file, &draft->classes, error);
    return request->classes ? cp_class_list_copy(request->classes, &draft->classes, error) : CP_OK;
}

static bool has_usable_image(const cp_dataset *dataset)
{
    for (size_t i = 0; i < dataset->image_count; i++)
        if (dataset->images[i].usable)
            return true;
    return false;
}

static void cut_problems(cp_problems *problems, const cp_problems *earlier)
{
    problems->count = earlier->count;
    cp_buffer_cut(&problems->text, earlier->text.length);
}

/* Undoes cp_draft_find_images. `earlier` is a shallow copy from before it, and `records` a copy of its
 * images. */
static void forget_images(cp_dataset *dataset, const cp_dataset *earlier, const cp_image *records)
{
    memcpy(dataset->images, records, dataset->image_count * sizeof *records);
    cp_buffer_cut(&dataset->text, earlier->text.length);
    cut_problems(&dataset->problems, &earlier->problems);
    cut_problems(&dataset->notes, &earlier->notes);
    free(dataset->verified);
    dataset->verified = NULL;
}

/* A search that finds nothing leaves no problems behind if there is a fallback, and the file is not read
 * again. */
static cp_status find_images(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const cp_dataset_request *request = draft->request;
    if (!request->fallback_images || !dataset->image_count || dataset->is_imported)
        return cp_draft_find_images(draft, error);
    const cp_dataset earlier = *dataset;
    cp_image *records = cp_alloc(dataset->image_count, sizeof *records);
    if (!records)
        return cp_fail_memory(error, dataset->path.text);
    memcpy(records, dataset->images, dataset->image_count * sizeof *records);
    cp_status status = cp_draft_find_images(draft, error);
    if (status == CP_OK && !dataset->text.failed && !has_usable_image(dataset)) {
        cp_dataset_request second = *request;
        second.images = request->fallback_images;
        forget_images(dataset, &earlier, records);
        draft->request = &second;
        status = cp_draft_find_images(draft, error);
        draft->request = request;
    }
    free(records);
    return status;
}

static cp_status fill(cp_draft *draft, const char *path, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    dataset->path = cp_path_join("", path);
    cp_draft_keep_text(draft, ""); /* so that offset 0 is the empty string */
    CP_TRY(read_request(draft, error));
    CP_TRY(draft->request->in_memory ? cp_draft_take_memory(draft, error) : cp_read_source(draft, error));
    CP_TRY(cp_dataset_find_baked_pixels(dataset, &draft->request->reading, error));
    if (!dataset->text.failed)
        CP_TRY(find_images(draft, error));
    if (!dataset->text.failed)
        CP_TRY(cp_draft_link(draft, error));
    if (dataset->text.failed || dataset->other_members.failed || dataset->problems.text.failed ||
        dataset->notes.text.failed)
        return cp_fail_memory(error, path);
    CP_TRY(cp_index_slides(dataset, error));
    dataset->seg_classes = draft->request->seg_classes
                               ? draft->request->seg_classes
                               : (int)CP_MIN(dataset->category_count + 1, CP_SEG_IGNORED);
    return CP_OK;
}

cp_status cp_dataset_load(const char *path, const cp_dataset_request *request, cp_dataset **dataset,
                          cp_error *error)
{
    *dataset = NULL;
    cp_draft draft = {.dataset = cp_alloc(1, sizeof(cp_dataset)), .request = request};
    if (!draft.dataset)
        return cp_fail_memory(error, path);
    cp_status status = fill(&draft, path, error);
    cp_name_table_free(&draft.image_ids);
    cp_name_table_free(&draft.category_ids);
    cp_name_table_free(&draft.classes);
    if (status == CP_OK)
        *dataset = draft.dataset;
    else
        cp_dataset_close(draft.dataset);
    return status;
}

cp_status cp_dataset_require_images(const cp_dataset *dataset, cp_error *error)
{
    if (dataset->usable_count)
        return CP_OK;
    for (size_t i = 0; dataset->image_count && i < dataset->problems.count; i++)
        if (dataset->problems.items[i].kind <= CP_PROBLEM_WRONG_SIZE)
            return cp_fail(error, CP_ERROR_DATA, "none of the %zu images is usable; for one, %s",
                           dataset->image_count, cp_problem_message(&dataset->problems, i));
    if (dataset->is_imported && dataset->problems.count)
        return cp_fail(error, CP_ERROR_DATA, "no image has usable labels; for one, %s",
                       cp_problem_message(&dataset->problems, 0));
    return cp_fail(error, CP_ERROR_DATA, "%s: holds no images; name a dataset or a folder of images",
                   dataset->path.text);
}

cp_status cp_dataset_load_and_warn(const char *path, const cp_dataset_request *request, bool strict,
                                   cp_warn_fn warn, void *user, cp_dataset **dataset, cp_error *error)
{
    CP_TRY(cp_dataset_load(path, request, dataset, error));
    CP_TRY(cp_dataset_require_images(*dataset, error));
    cp_problems_warn(&(*dataset)->problems, warn, user);
    cp_problems_warn(&(*dataset)->notes, request->note, user);
    if (strict && (*dataset)->problems.count)
        return cp_fail(error, CP_ERROR_DATA, "%s: it has problems, and --strict is set", path);
    return CP_OK;
}

cp_status cp_dataset_load_with_truth(const char *path, const cp_dataset_request *request, bool strict,
                                     cp_warn_fn warn, void *user, cp_dataset **dataset, cp_truth *truth,
                                     cp_error *error)
{
    *dataset = NULL;
    cp_scan observer;
    CP_TRY(cp_truth_observe(path, request->reading.crowds_as_instances, truth, &observer, error));
    cp_dataset_request observed = *request;
    observed.observer = &observer;
    cp_status status = cp_dataset_load_and_warn(path, &observed, strict, warn, user, dataset, error);
    return cp_truth_finish(&observer, *dataset, status, error);
}

cp_status cp_dataset_open(const char *path, const cp_dataset_options *options, cp_dataset **dataset,
                          cp_error *error)
{
    if (!path || !dataset)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cp_dataset_open needs a path and a place for the dataset");
    *dataset = NULL;
    cp_dataset_options chosen;
    CP_TRY(cp_copy_options(&chosen, sizeof chosen, options, error));
    cp_dataset_request request = {.images = chosen.images,
                                  .threads = chosen.threads,
                                  .checking = CP_IMAGES_PROBED,
                                  .classes = chosen.classes,
                                  .class_file = chosen.class_file,
                                  .seg_maps = chosen.seg_maps,
                                  .seg_classes = chosen.seg_classes,
                                  .reading = CP_READING_OF(&chosen),
                                  .source = {.format = chosen.format, .split = chosen.split}};
    CP_TRY(cp_dataset_load(path, &request, dataset, error));
    cp_status status = cp_dataset_require_images(*dataset, error);
    if (status != CP_OK) {
        cp_dataset_close(*dataset);
        *dataset = NULL;
    }
    return status;
}
