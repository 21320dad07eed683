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
    {.flag = "--max-masks", .offset = FIELD(max_masks), .type = INTEGER, .role = FIXED},
    {.flag = "--no-shuffle", .offset = FIELD(no_shuffle), .type = SWITCH, .role = FIXED},
    {.flag = "--exact", .offset = FIELD(exact), .type = SWITCH, .role = FIXED},
    {.flag = "--filter-empty-gt", .offset = FIELD(filter_empty_gt), .type = SWITCH, .role = FIXED},
    {.flag = "--group-by-aspect-ratio",
     .offset = FIELD(group_by_aspect_ratio),
     .type = SWITCH,
     .role = FIXED},
    {.flag = "--min-size", .offset = FIELD(min_size), .type = INTEGER, .role = FIXED},
    {.flag = "--oversample-thr", .offset = FIELD(oversample_thr), .type = NUMBER, .role = FIXED},
    {.flag = "--sample-by", .offset = FIELD(sample_by), .type = INTEGER, .role = FIXED},
    {.flag = "--crowds-as-instances", .offset = FIELD(crowds_as_instances), .type = SWITCH, .role = FIXED},
    {.flag = "--bit-depth", .offset = FIELD(bit_depth), .type = BYTE, .role = FIXED},
    {.flag = "--wrong-size", .offset = FIELD(wrong_size), .type = INTEGER, .role = FIXED},
    {.flag = "--channels", .offset = FIELD(channels), .type = TEXT, .role = FIXED},
    {.flag = "--intensity", .offset = FIELD(intensity), .type = TEXT, .role = FIXED},
    {.flag = "ANN", .offset = FIELD(annotations), .type = PATH, .role = KEPT},
    {.flag = "--images", .offset = FIELD(images), .type = PATH, .role = KEPT},
    {.flag = "--format", .offset = FIELD(format), .type = TEXT, .role = KEPT},
    {.flag = "--split", .offset = FIELD(split), .type = TEXT, .role = KEPT},
    {.flag = "--val", .offset = FIELD(val_annotations), .type = PATH, .role = KEPT},
    {.flag = "--val-images", .offset = FIELD(val_images), .type = PATH, .role = KEPT},
    {.flag = "--threads", .offset = FIELD(threads), .type = INTEGER, .role = KEPT},
    {.flag = "--memory-budget", .offset = FIELD(memory_budget), .type = SIZE, .role = KEPT},
    {.flag = "--device-memory", .offset = FIELD(device_memory), .type = SIZE, .role = KEPT},
    {.flag = "--no-cache", .offset = FIELD(no_cache), .type = SWITCH, .role = KEPT},
    {.flag = "--cache-dir", .offset = FIELD(cache_dir), .type = PATH, .role = KEPT},
    {.flag = "--cache-dir-limit", .offset = FIELD(cache_dir_limit), .type = SIZE, .role = KEPT},
    {.flag = "--amp", .offset = FIELD(amp), .type = SWITCH, .role = KEPT},
    {.flag = "--precision", .offset = FIELD(precision), .type = TEXT, .role = KEPT},
    {.flag = "--nondeterministic", .offset = FIELD(nondeterministic), .type = SWITCH, .role = KEPT},
    {.flag = "--work-dir", .offset = FIELD(work_dir), .type = PATH, .role = NOT_SAVED},
    {.flag = "--resume", .offset = FIELD(resume), .type = SWITCH, .role = NOT_SAVED},
    {.flag = "--load-from", .offset = FIELD(load_from), .type = PATH, .role = NOT_SAVED},
    {.flag = "--pretrained", .offset = FIELD(pretrained), .type = SWITCH, .role = NOT_SAVED},
    {.flag = "--model", .offset = FIELD(model), .type = TEXT, .role = NOT_SAVED},
    {.flag = "--seed", .offset = FIELD(seed), .type = WIDE, .role = NOT_SAVED},
    {.flag = "--lr", .offset = FIELD(learning_rate), .type = NUMBER, .role = NOT_SAVED},
    {.flag = "--steps", .offset = FIELD(steps), .type = WIDE, .role = NOT_SAVED},
    {.flag = "--epochs", .offset = FIELD(epochs), .type = INTEGER, .role = NOT_SAVED},
    {.flag = "--minutes", .offset = FIELD(minutes), .type = NUMBER, .role = NOT_SAVED},
    {.flag = "--batch-size", .offset = FIELD(batch_size), .type = INTEGER, .role = NOT_SAVED},
    {.flag = "--batch-size auto", .offset = FIELD(largest_batch), .type = SWITCH, .role = NOT_SAVED},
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

static bool is_same(const cd_train_options *a, const cd_train_options *b, const option *o)
{
    if (!is_text(o))
        return number_of(a, o) == number_of(b, o);
    return is_given(a, o) && is_given(b, o) && strcmp(text_of(a, o), text_of(b, o)) == 0;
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
    char had[120];
    if (!is_given(saved, o))
        snprintf(had, sizeof had, "was started without %s", o->flag);
    else if (o->offset == FIELD(wrong_size) || o->offset == FIELD(sample_by))
        snprintf(had, sizeof had, "had another %s", o->flag);
    else if (is_text(o))
        snprintf(had, sizeof had, "had %s %.80s", o->flag, text_of(saved, o));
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
        else if (o->role == FIXED && !is_same(&given, &saved->options, o))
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

/* A run that had no validation may gain one, since no weights were chosen by it. */
cp_status cd_require_same_labels(const cd_run_record *own, const cd_run_record *saved, const char *path,
                                 cp_error *error)
{
    const char *changed = NULL;
    if (saved->options.val_annotations && !cd_same_labels(own->val_labels, saved->val_labels))
        changed = own->options.val_annotations;
    if (!cd_same_labels(own->labels, saved->labels))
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
    if (record->seg_maps)
        cp_put_string(out, "seg_maps", absolute(record->seg_maps).text);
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
                              .seg_maps = cJSON_GetStringValue(cp_json_get(tree, "seg_maps")),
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

/* It frees the text, and leaves the buffer ready for more. */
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
