/* The second stage: finding each image's file, and checking it against its record. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/dataset_draft.h"
#include "image/decoder.h"

/* Empty if there is no such file. */
static cp_path find_file(const char *folder, const char *name)
{
    cp_path path = cp_path_join(folder, name);
    if (cp_is_file(path.text))
        return path;
    for (char *c = path.text; (c = strchr(c, '\\'));)
        *c = '/';
    return cp_is_file(path.text) ? path : (cp_path){""};
}

/* Of the usual places beside the annotation file, the one that holds most of a sample of its images. */
static cp_path guess_folder(const cp_dataset *dataset)
{
    enum { SAMPLE = 16 };
    cp_path beside = cp_path_folder(dataset->path.text), stem = cp_path_stem(dataset->path.text);
    const char *underscore = strrchr(stem.text, '_'), *split = underscore ? underscore + 1 : stem.text;
    /* Pairs of a folder and a subfolder: instances_train2017.json goes with ../train2017. */
    const char *places[][2] = {{"images", ""},     {"", ""},          {"", split},          {"images", split},
                               {"..", split},      {"../images", ""}, {"../images", split}, {"data", ""},
                               {"JPEGImages", ""}, {"..", ""}};
    cp_path best = cp_path_join(beside.text, "images");
    if (!cp_is_folder(best.text))
        best = beside;
    size_t most = 0, step = dataset->image_count / SAMPLE + 1;
    for (size_t p = 0; p < CP_COUNT(places); p++) {
        cp_path folder = cp_path_join(cp_path_join(beside.text, places[p][0]).text, places[p][1]);
        size_t found = 0;
        for (size_t i = 0; i < dataset->image_count; i += step)
            found += find_file(folder.text, cp_dataset_text(dataset, dataset->images[i].name)).text[0] != 0;
        if (found > most) {
            most = found;
            best = folder;
        }
    }
    return best;
}

/* The files of the image folder by their names alone, for records whose own path leads nowhere. */
typedef struct {
    cp_name_table names, paths;
    uint32_t *path_of_name; /* CP_NO_NAME where several files have the name */
    size_t capacity;
    bool listed;
} file_index;

static bool index_file(void *context, const char *relative)
{
    file_index *index = context;
    size_t known = index->names.count;
    uint32_t name = cp_name_add(&index->names, cp_path_name(relative)),
             path = cp_name_add(&index->paths, relative);
    if (name == CP_NO_NAME || path == CP_NO_NAME ||
        !CP_GROW(index->path_of_name, index->capacity, (size_t)name + 1))
        return false;
    index->path_of_name[name] = name == known ? path : CP_NO_NAME;
    return true;
}

static const char *last_component(const char *name)
{
    const char *backslash = strrchr(name, '\\');
    return cp_path_name(backslash ? backslash + 1 : name);
}

/* Moves the image to the one file of its name, unless another record also ends in that name. */
static cp_status relocate(cp_draft *draft, cp_image *image, file_index *index, bool name_shared,
                          cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *folder = dataset->image_folder.text;
    if (!index->listed && cp_is_folder(folder))
        CP_TRY(cp_walk_files(folder, index_file, index, error));
    index->listed = true;
    const char *name = cp_dataset_text(dataset, image->name), *id = cp_dataset_text(dataset, image->id);
    uint32_t match =
        name_shared || !index->path_of_name ? CP_NO_NAME : cp_name_find(&index->names, last_component(name));
    if (match == CP_NO_NAME || index->path_of_name[match] == CP_NO_NAME) {
        image->usable = false;
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MISSING_IMAGE,
                         "image %s: %s is not found, so it is skipped with its annotations", id,
                         cp_path_join(folder, name).text);
        return CP_OK;
    }
    cp_path path = cp_path_join(folder, cp_name_text(&index->paths, index->path_of_name[match]));
    CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MOVED_IMAGE, "image %s: %s is not found, so %s is used", id, name,
                     path.text);
    image->path = cp_draft_keep_text(draft, path.text);
    return CP_OK;
}

static cp_status relocate_lost(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    file_index index = {0};
    cp_name_table endings = {0};
    bool *shared = cp_alloc(dataset->image_count, sizeof *shared);
    cp_status status = shared ? CP_OK : cp_fail_memory(error, "image names");
    for (size_t i = 0; i < dataset->image_count && status == CP_OK; i++) {
        size_t known = endings.count;
        uint32_t ending =
            cp_name_add(&endings, last_component(cp_dataset_text(dataset, dataset->images[i].name)));
        if (ending == CP_NO_NAME)
            status = cp_fail_memory(error, "image names");
        else
            shared[ending] = ending < known;
    }
    for (size_t i = 0; i < dataset->image_count && status == CP_OK; i++) {
        cp_image *image = &dataset->images[i];
        uint32_t ending = cp_name_find(&endings, last_component(cp_dataset_text(dataset, image->name)));
        if (image->usable && !image->path)
            status = relocate(draft, image, &index, shared[ending], error);
    }
    free(shared);
    free(index.path_of_name);
    cp_name_table_free(&endings);
    cp_name_table_free(&index.names);
    cp_name_table_free(&index.paths);
    return status;
}

static cp_status locate(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *given = draft->request->images;
    if (given && !cp_is_folder(given))
        return cp_fail(error, CP_ERROR_IO,
                       "%s: no such folder; --images names the folder that holds the images", given);
    if (!dataset->is_folder)
        dataset->image_folder = given ? cp_path_join("", given) : guess_folder(dataset);
    bool any_lost = false;
    for (cp_image *image = dataset->images; image < dataset->images + dataset->image_count; image++) {
        cp_path path = find_file(dataset->image_folder.text, cp_dataset_text(dataset, image->name));
        if (path.text[0])
            image->path = cp_draft_keep_text(draft, path.text);
        any_lost |= !path.text[0];
    }
    return any_lost ? relocate_lost(draft, error) : CP_OK;
}

typedef struct {
    char *message; /* NULL if all is well */
    cp_problem_kind kind;
} finding;

typedef struct {
    const cp_draft *draft;
    finding *findings;
} inspection;

static cp_status compare_sizes(const char *path, cp_image_info stated, cp_image_info *info, cp_error *error)
{
    if (!stated.width || !stated.height || (stated.width == info->width && stated.height == info->height))
        return CP_OK;
    if (cp_image_is_turned(info) && stated.width == info->height && stated.height == info->width) {
        cp_image_forget_orientation(info); /* it was labelled in a tool that ignores EXIF */
        return CP_OK;
    }
    return cp_fail(error, CP_ERROR_DATA, "%s is %dx%d, not the stated %dx%d", path, info->width, info->height,
                   stated.width, stated.height);
}

static cp_status decode_whole(const char *path, const cp_image_info *info, cp_error *error)
{
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(info));
    if (!decoder)
        return cp_fail_memory(error, path);
    cp_status status =
        cp_decode(decoder, &(cp_decode_request){.path = path, .info = info, .reduction = 1}, NULL, error);
    cp_decoder_free(decoder);
    return status;
}

static cp_status inspect(void *context, size_t index, int thread, cp_error *error)
{
    (void)thread;
    const inspection *work = context;
    const cp_dataset *dataset = work->draft->dataset;
    cp_image *image = &dataset->images[index];
    if (!image->usable)
        return CP_OK;
    const char *path = cp_dataset_text(dataset, image->path);
    finding *found = &work->findings[index];
    cp_image_info stated = image->info;
    cp_status status = cp_image_probe(path, &image->info, error);
    found->kind = CP_PROBLEM_BAD_IMAGE;
    if (status == CP_OK && (status = compare_sizes(path, stated, &image->info, error)) != CP_OK)
        found->kind = CP_PROBLEM_WRONG_SIZE;
    if (status == CP_OK && work->draft->request->checking == CP_IMAGES_DECODED)
        status = decode_whole(path, &image->info, error);
    if (status == CP_OK || status == CP_ERROR_MEMORY)
        return status;
    found->message = strdup(error->message);
    return found->message ? CP_OK : cp_fail_memory(error, path);
}

cp_status cp_draft_find_images(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const cp_dataset_request *request = draft->request;
    if (!dataset->image_count || (request->checking == CP_IMAGES_UNSEEN && !dataset->is_folder))
        return CP_OK;
    CP_TRY(locate(draft, error));
    inspection work = {draft, cp_alloc(dataset->image_count, sizeof(finding))};
    if (!work.findings)
        return cp_fail_memory(error, "checking images");
    cp_tasks tasks = {
        inspect,          &work, dataset->image_count, cp_thread_count(request->threads), request->progress,
        "checking images"};
    cp_status status = cp_tasks_run(&tasks, error);
    for (size_t i = 0; i < dataset->image_count; i++) {
        if (!work.findings[i].message)
            continue;
        dataset->images[i].usable = false;
        CP_DRAFT_PROBLEM(draft, work.findings[i].kind, "image %s is skipped with its annotations: %s",
                         cp_dataset_text(dataset, dataset->images[i].id), work.findings[i].message);
        free(work.findings[i].message);
    }
    free(work.findings);
    return status;
}
