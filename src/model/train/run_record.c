#include "model/train/run_record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/json_write.h"

enum { RECORD_VERSION = 1 };

/* ---- The options ---- */

typedef enum { TEXT, PATH, SWITCH, BYTE, INTEGER, SIZE, WIDE, NUMBER } option_type;

typedef enum {
    FIXED,    /* it decides the result, so a resumed run must keep it */
    KEPT,     /* it says where or how to work, so a resumed run keeps it unless another is given */
    NOT_SAVED /* the run's state has its outcome; only ranks compare it */
} option_role;

typedef struct {
    const char *flag;
    size_t offset;
    option_type type;
    option_role role;
} option;

#define FIELD(name) offsetof(cd_train_options, name)

static const option all_options[] = {
    {"--max-masks", FIELD(max_masks), INTEGER, FIXED},
    {"--no-shuffle", FIELD(no_shuffle), SWITCH, FIXED},
    {"--exact", FIELD(exact), SWITCH, FIXED},
    {"--filter-empty-gt", FIELD(filter_empty_gt), SWITCH, FIXED},
    {"--group-by-aspect-ratio", FIELD(group_by_aspect_ratio), SWITCH, FIXED},
    {"--min-size", FIELD(min_size), INTEGER, FIXED},
    {"--oversample-thr", FIELD(oversample_thr), NUMBER, FIXED},
    {"--crowds-as-instances", FIELD(crowds_as_instances), SWITCH, FIXED},
    {"--bit-depth", FIELD(bit_depth), BYTE, FIXED},
    {"--wrong-size", FIELD(wrong_size), INTEGER, FIXED},
    {"ANN", FIELD(annotations), PATH, KEPT},
    {"--images", FIELD(images), PATH, KEPT},
    {"--val", FIELD(val_annotations), PATH, KEPT},
    {"--val-images", FIELD(val_images), PATH, KEPT},
    {"--threads", FIELD(threads), INTEGER, KEPT},
    {"--memory-budget", FIELD(memory_budget), SIZE, KEPT},
    {"--device-memory", FIELD(device_memory), SIZE, KEPT},
    {"--no-cache", FIELD(no_cache), SWITCH, KEPT},
    {"--amp", FIELD(amp), SWITCH, KEPT},
    {"--precision", FIELD(precision), TEXT, KEPT},
    {"--work-dir", FIELD(work_dir), PATH, NOT_SAVED},
    {"--resume", FIELD(resume), SWITCH, NOT_SAVED},
    {"--load-from", FIELD(load_from), PATH, NOT_SAVED},
    {"--model", FIELD(model), TEXT, NOT_SAVED},
    {"--seed", FIELD(seed), WIDE, NOT_SAVED},
    {"--lr", FIELD(learning_rate), NUMBER, NOT_SAVED},
    {"--steps", FIELD(steps), WIDE, NOT_SAVED},
    {"--epochs", FIELD(epochs), INTEGER, NOT_SAVED},
    {"--minutes", FIELD(minutes), NUMBER, NOT_SAVED},
    {"--batch-size", FIELD(batch_size), INTEGER, NOT_SAVED},
    {"--batch-size auto", FIELD(largest_batch), SWITCH, NOT_SAVED},
};

#define FOR_OPTIONS(o) for (const option *(o) = all_options; (o) < all_options + CP_COUNT(all_options); (o)++)

static bool is_text(const option *o)
{
    return o->type == TEXT || o->type == PATH;
}

static const char *text_of(const cd_train_options *options, const option *o)
{
    return *(const char *const *)((const char *)options + o->offset);
}

/* WIDE fields are never saved, so it does not matter that a double rounds them. */
static double number_of(const cd_train_options *options, const option *o)
{
    const void *field = (const char *)options + o->offset;
    switch (o->type) {
    case SWITCH:
        return *(const bool *)field;
    case BYTE:
        return *(const uint8_t *)field;
    case INTEGER:
        return *(const int *)field;
    case SIZE:
        return (double)*(const size_t *)field;
    case WIDE:
        return (double)*(const uint64_t *)field;
    default:
        return *(const double *)field;
    }
}

static void set_text(cd_train_options *options, const option *o, const char *text)
{
    *(const char **)((char *)options + o->offset) = text;
}

static void set_number(cd_train_options *options, const option *o, double value)
{
    void *field = (char *)options + o->offset;
    if (o->type == SWITCH)
        *(bool *)field = value != 0;
    else if (o->type == BYTE)
        *(uint8_t *)field = (uint8_t)CP_CLAMP(value, 0, UINT8_MAX);
    else if (o->type == INTEGER)
        *(int *)field = (int)CP_CLAMP(value, -1, INT32_MAX);
    else if (o->type == SIZE)
        *(size_t *)field = (size_t)CP_CLAMP(value, 0, (double)(SIZE_MAX / 2));
    else
        *(double *)field = value;
}

static bool is_given(const cd_train_options *options, const option *o)
{
    return is_text(o) ? text_of(options, o) != NULL : number_of(options, o) != 0;
}

static cp_path absolute(const char *path)
{
    cp_path here;
    return cp_path_join(getcwd(here.text, sizeof here.text) ? here.text : ".", path);
}

static void put_option(cp_buffer *out, const cd_train_options *options, const option *o)
{
    if (!is_given(options, o))
        return;
    if (o->type == PATH)
        cp_put_string(out, o->flag, absolute(text_of(options, o)).text);
    else if (o->type == TEXT)
        cp_put_string(out, o->flag, text_of(options, o));
    else
        cp_put_double(out, o->flag, number_of(options, o));
}

static cp_status refuse_option(const option *o, const cd_train_options *saved, const char *path,
                               cp_error *error)
{
    char had[80];
    if (!is_given(saved, o))
        snprintf(had, sizeof had, "was started without %s", o->flag);
    else if (o->offset == FIELD(wrong_size))
        snprintf(had, sizeof had, "had another %s", o->flag);
    else
        snprintf(had, sizeof had, "had %s %g", o->flag, fmax(number_of(saved, o), 0));
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "%s: the run %s; leave that out to go on as before, or start anew with --load-from", path,
                   had);
}

cp_status cd_inherit_options(cd_train_options *options, const cd_run_record *saved, const char *path,
                             cp_error *error)
{
    const cd_train_options given = *options;
    FOR_OPTIONS (o) {
        if (o->role == NOT_SAVED)
            continue;
        if (!is_given(&given, o) && is_text(o))
            set_text(options, o, text_of(&saved->options, o));
        else if (!is_given(&given, o))
            set_number(options, o, number_of(&saved->options, o));
        else if (o->role == FIXED && number_of(&given, o) != number_of(&saved->options, o))
            return refuse_option(o, &saved->options, path, error);
    }
    if (given.amp)
        options->precision = given.precision;
    /* Data that has moved finds its images in the usual places. */
    if (!given.images && options->images && !cp_path_exists(options->images))
        options->images = NULL;
    if (!given.val_images && options->val_images && !cp_path_exists(options->val_images))
        options->val_images = NULL;
    if (!given.val_annotations && options->val_annotations && !cp_path_exists(options->val_annotations))
        return cp_fail(error, CP_ERROR_IO,
                       "%s: the run validates on %s, which is not there; name its new place with --val", path,
                       options->val_annotations);
    return CP_OK;
}

/* ---- The labels ---- */

/* FNV-1a, over eight bytes at a time for speed, with a shift to carry their high bits down. */
static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, CP_MIN(sizeof word, count - at));
        hash = (hash ^ word) * 0x100000001b3U;
        hash ^= hash >> 32;
    }
    return hash;
}

static cp_status hash_file(const char *path, uint64_t *hash, cp_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return cp_fail_errno(error, path, "read it");
    char chunk[16384];
    *hash = CP_HASH_START;
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file)) > 0;)
        *hash = hash_bytes(*hash, chunk, count);
    cp_status status = ferror(file) ? cp_fail_errno(error, path, "read it") : CP_OK;
    fclose(file);
    return status;
}

static uint64_t hash_annotation(uint64_t hash, const cp_dataset *dataset, const cp_annotation *annotation)
{
    cp_shape shape = cp_annotation_shape(dataset, annotation);
    hash = cp_hash_text(hash, cp_dataset_class_name(dataset, annotation->label));
    hash = cp_hash_text(hash, annotation->crowd ? "crowd" : "instance");
    hash = hash_bytes(hash, annotation->box, sizeof annotation->box);
    return shape.kind == CP_SHAPE_NONE ? hash : hash_bytes(hash, shape.code, cp_shape_bytes(shape));
}

cp_status cd_hash_labels(const cp_dataset *dataset, cd_label_hash *hash, cp_error *error)
{
    hash->content = CP_HASH_START;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        hash->content = cp_hash_text(hash->content, cp_path_name(cp_dataset_text(dataset, image->name)));
        for (uint32_t k = 0; k < image->count; k++)
            hash->content = hash_annotation(hash->content, dataset, cp_image_annotation(dataset, image, k));
    }
    hash->file = hash->content;
    return cp_is_file(dataset->path.text) ? hash_file(dataset->path.text, &hash->file, error) : CP_OK;
}

static bool same_labels(cd_label_hash a, cd_label_hash b)
{
    return a.file == b.file || a.content == b.content;
}

/* A run that had no validation may gain one, since no weights were chosen by it. */
cp_status cd_require_same_labels(const cd_run_record *own, const cd_run_record *saved, const char *path,
                                 cp_error *error)
{
    const char *changed = NULL;
    if (saved->options.val_annotations && !same_labels(own->val_labels, saved->val_labels))
        changed = own->options.val_annotations;
    if (!same_labels(own->labels, saved->labels))
        changed = own->options.annotations;
    if (!changed)
        return CP_OK;
    return cp_fail(
        error, CP_ERROR_DATA,
        "%s: its labels are not those that %s was saved with; restore them, or start anew on these "
        "with --load-from",
        changed, path);
}

/* ---- The record as JSON ---- */

/* In quotes, since JSON's numbers would round them. */
static void put_hash(cp_buffer *out, const char *key, cd_label_hash hash)
{
    char text[40];
    snprintf(text, sizeof text, "%016" PRIx64 " %016" PRIx64, hash.file, hash.content);
    cp_put_string(out, key, text);
}

static cd_label_hash read_hash(const cJSON *tree, const char *key)
{
    cd_label_hash hash = {0};
    char *text = cJSON_GetStringValue(cp_json_get(tree, key));
    if (text) {
        hash.file = strtoull(text, &text, 16);
        hash.content = strtoull(text, NULL, 16);
    }
    return hash;
}

static void put_subtree(cp_buffer *out, const char *key, const cJSON *tree)
{
    if (!tree)
        return;
    cp_buffer text = {0};
    cp_put_tree(&text, tree);
    cp_put_raw(out, key, cp_buffer_string(&text));
    out->failed |= text.failed;
    cp_buffer_free(&text);
}

void cd_put_run_record(cp_buffer *out, const cd_run_record *record)
{
    cp_put_open(out, NULL, '{');
    cp_put_int(out, "version", RECORD_VERSION);
    cp_put_open(out, "options", '{');
    FOR_OPTIONS (o) {
        if (o->role != NOT_SAVED)
            put_option(out, &record->options, o);
    }
    cp_put_close(out, '}');
    put_subtree(out, "config", record->config);
    put_subtree(out, "classes", record->classes);
    put_hash(out, "labels", record->labels);
    put_hash(out, "val_labels", record->val_labels);
    cp_put_close(out, '}');
}

cp_status cd_read_run_record(const cJSON *tree, const char *path, cd_run_record *record, cp_error *error)
{
    double version = cJSON_GetNumberValue(cp_json_get(tree, "version"));
    if (version > RECORD_VERSION)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: its run is of version %g, from a newer cocodet; update to go on", path, version);
    *record = (cd_run_record){.config = cp_json_get(tree, "config"),
                              .classes = cp_json_get(tree, "classes"),
                              .labels = read_hash(tree, "labels"),
                              .val_labels = read_hash(tree, "val_labels")};
    FOR_OPTIONS (o) {
        const cJSON *value = cp_json_get(cp_json_get(tree, "options"), o->flag);
        if (is_text(o))
            set_text(&record->options, o, cJSON_GetStringValue(value));
        else if (o->role != NOT_SAVED && cJSON_IsNumber(value))
            set_number(&record->options, o, value->valuedouble);
    }
    if (version != RECORD_VERSION || !record->options.annotations)
        return cp_fail(error, CP_ERROR_DATA, "%s: its metadata is damaged; start anew with --load-from",
                       path);
    return CP_OK;
}

/* ---- Ranks ---- */

static cp_status require_same(const cd_ranks *world, const char *what, uint64_t own, cp_error *error)
{
    uint64_t first = own;
    world->mpi->broadcast(0, &first, sizeof first);
    int differing = cd_all_reduce_max(world, own != first ? world->rank : 0);
    if (!differing)
        return CP_OK;
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "ranks 0 and %d differ in %s, so they cannot share one run; give all the same options, or "
                   "add --no-distributed for a separate run in each process",
                   differing, what);
}

/* It empties the buffer. */
static cp_status require_same_text(const cd_ranks *world, const char *what, cp_buffer *text, cp_error *error)
{
    bool failed = text->failed;
    uint64_t hash = cp_hash_text(CP_HASH_START, cp_buffer_string(text));
    cp_buffer_free(text);
    return failed ? cp_fail_memory(error, "the options") : require_same(world, what, hash, error);
}

/* Each machine may keep the data in a place of its own, so that is compared by content. */
cp_status cd_require_one_run(const cd_run_record *own, const cd_ranks *world, cp_error *error)
{
    if (!world->mpi)
        return CP_OK;
    cp_buffer text = {0};
    FOR_OPTIONS (o) {
        if (o->role == KEPT)
            continue;
        if (o->type == WIDE)
            cp_buffer_printf(&text, "%" PRIu64, *(const uint64_t *)((const char *)&own->options + o->offset));
        else
            put_option(&text, &own->options, o);
        CP_TRY(require_same_text(world, o->flag, &text, error));
    }
    put_subtree(&text, NULL, own->config);
    CP_TRY(require_same_text(world, "--config", &text, error));
    put_subtree(&text, NULL, own->classes);
    CP_TRY(require_same_text(world, "--classes", &text, error));
    CP_TRY(require_same(world, "their labels", own->labels.content, error));
    return require_same(world, "--val", own->val_labels.content, error);
}
