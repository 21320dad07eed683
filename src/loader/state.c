/* Saving and restoring a loader's position. */
#include <inttypes.h>
#include <stdlib.h>

#include "loader/counts.h"
#include "loader/loader.h"

#define STATE_FORMAT "cocoprep-loader-state"
enum { STATE_VERSION = 1 };

typedef struct {
    char text[256];
} description;

#define ADD_SETTING(to, format, ...)                                                          \
    snprintf((to).text + strlen((to).text), sizeof(to).text - strlen((to).text), "%s" format, \
             *(to).text ? ", " : "", __VA_ARGS__)

static uint64_t hash_classes(const cp_dataset *dataset)
{
    uint64_t hash = CP_HASH_START;
    for (size_t label = 0; label < dataset->category_count; label++)
        hash = cp_hash_text(hash, cp_dataset_class_name(dataset, label));
    return hash;
}

/* The options besides the seed that decide which image a position holds. Empty for the defaults. */
static description describe_sampling(const cp_batch_format *format)
{
    const cp_loader_options *options = &format->options;
    const cp_dataset *dataset = format->sampler.dataset;
    int views = format->sampler.pipeline->views;
    description all = {""};
    if (dataset->classes_listed)
        ADD_SETTING(all, "%zu classes (%016" PRIx64 ")", dataset->category_count, hash_classes(dataset));
    if (options->filter_empty_gt)
        ADD_SETTING(all, "%s", "filter_empty_gt");
    if (options->min_size)
        ADD_SETTING(all, "min_size %d", options->min_size);
    if (options->oversample_thr > 0)
        ADD_SETTING(all, "oversample_thr %g", options->oversample_thr);
    if (options->repeat > 1)
        ADD_SETTING(all, "repeat %d", options->repeat);
    if (options->sample_by)
        ADD_SETTING(all, "sample_by %s", ((const char *const[]){CP_SAMPLE_BY_NAMES})[options->sample_by]);
    if (options->group_by_aspect_ratio)
        ADD_SETTING(all, "group_by_aspect_ratio at batch size %d", options->batch_size);
    if (views > 1)
        ADD_SETTING(all, "%d views", views);
    if (views > 1 || options->group_by_aspect_ratio)
        ADD_SETTING(all, "world size %d", options->world_size);
    return all;
}

/* Hashes the images' ids, not their paths, so that the files may move. It includes the sampling options, so
 * that an older library that lacks them refuses the state. */
static uint64_t hash_images(const cp_batch_format *format)
{
    uint64_t hash = CP_HASH_START;
    for (size_t i = 0; i < format->list.count; i++)
        hash = cp_hash_text(hash, cp_dataset_image_id(format->sampler.dataset, format->list.images[i]));
    description sampling = describe_sampling(format);
    return *sampling.text ? cp_hash_text(hash, sampling.text) : hash;
}

/* Cached, because a trainer asks for the state at every step. */
static uint64_t fingerprint(cp_loader *loader)
{
    if (!loader->fingerprint)
        loader->fingerprint = hash_images(&loader->format);
    return loader->fingerprint;
}

const char *cp_loader_state(cp_loader *loader)
{
    const cp_sampler *sampler = &loader->format.sampler;
    cp_buffer *text = &loader->state; /* its room was reserved at opening, so this cannot fail */
    cp_buffer_cut(text, 0);
    /* 64-bit numbers are quoted, since most JSON readers would round them. */
    cp_buffer_printf(text,
                     "{\"format\":\"" STATE_FORMAT "\",\"version\":%d,\"seed\":\"%" PRIu64
                     "\",\"epoch\":\"%" PRIu64 "\",\"position\":\"%" PRIu64 "\",\"fingerprint\":\"%" PRIu64
                     "\"",
                     STATE_VERSION, sampler->seed, loader->next_delivered.epoch,
                     loader->next_delivered.position, fingerprint(loader));
    cp_put_bool(text, "shuffle", sampler->shuffle);
    description sampling = describe_sampling(&loader->format);
    if (*sampling.text)
        cp_put_string(text, "sampling", sampling.text);
    cp_put_counts(text, "counts", &loader->counts);
    cp_put_close(text, '}');
    return text->data;
}

static bool read_quoted(const cJSON *state, const char *key, uint64_t *value)
{
    const char *text = cJSON_GetStringValue(cp_json_get(state, key));
    char *end;
    if (!text)
        return false;
    *value = strtoull(text, &end, 10);
    return end != text && !*end;
}

static cp_status require_same_sampling(const cp_batch_format *format, const char *saved, cp_error *error)
{
    description own = describe_sampling(format);
    if (strcmp(saved ? saved : "", own.text) == 0)
        return CP_OK;
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: the loader state was saved with other sampling (then: %s; now: %s); go back to that, "
                   "or start afresh",
                   format->sampler.dataset->path.text, saved ? saved : "the defaults",
                   *own.text ? own.text : "the defaults");
}

static cp_status restore(cp_loader *loader, const cJSON *state, cp_error *error)
{
    cp_sampler *sampler = &loader->format.sampler;
    const char *format = cJSON_GetStringValue(cp_json_get(state, "format"));
    double version = cJSON_GetNumberValue(cp_json_get(state, "version"));
    if (version > STATE_VERSION)
        return cp_fail(error, CP_ERROR_DATA,
                       "the loader state is of version %g, from a newer cocoprep; update the library",
                       version);
    cp_position at;
    uint64_t seed, saved_fingerprint;
    if (!format || strcmp(format, STATE_FORMAT) != 0 || version != STATE_VERSION ||
        !read_quoted(state, "seed", &seed) || !read_quoted(state, "epoch", &at.epoch) ||
        !read_quoted(state, "position", &at.position) ||
        !read_quoted(state, "fingerprint", &saved_fingerprint) || at.position > INT32_MAX)
        return cp_fail(error, CP_ERROR_DATA,
                       "the loader state is damaged; pass the text of cp_loader_state unchanged");
    CP_TRY(
        require_same_sampling(&loader->format, cJSON_GetStringValue(cp_json_get(state, "sampling")), error));
    if (saved_fingerprint != fingerprint(loader))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: its usable images are not those that the loader state was saved with; restore "
                       "them, or start afresh",
                       sampler->dataset->path.text);
    cp_loader_move_to(loader, at);
    sampler->seed = seed;
    sampler->shuffle = cJSON_IsTrue(cp_json_get(state, "shuffle"));
    loader->counts = cp_counts_from_tree(cp_json_get(state, "counts"));
    return CP_OK;
}

cp_status cp_loader_restore(cp_loader *loader, const char *state, cp_error *error)
{
    if (!loader || !state)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cp_loader_restore needs a loader and a state");
    cJSON *tree;
    CP_TRY(cp_json_tree_parse(state, strlen(state), "the loader state", &tree, error));
    cp_status status = restore(loader, tree, error);
    cJSON_Delete(tree);
    return status;
}
