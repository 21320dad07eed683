/* Saving and restoring a loader's position. */
#include <inttypes.h>
#include <stdlib.h>

#include "loader/counts.h"
#include "loader/loader.h"

#define STATE_FORMAT "cocoprep-loader-state"
enum { STATE_VERSION = 1 };

/* Of the images' ids in order, so that the files may move. */
static uint64_t fingerprint(const cp_dataset *dataset)
{
    uint64_t hash = CP_HASH_START;
    for (size_t i = 0; i < dataset->usable_count; i++)
        hash = cp_hash_text(hash, cp_dataset_image_id(dataset, dataset->usable[i]));
    return hash;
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
                     loader->next_delivered.position, fingerprint(sampler->dataset));
    cp_put_bool(text, "shuffle", sampler->shuffle);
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
    if (saved_fingerprint != fingerprint(sampler->dataset))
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
