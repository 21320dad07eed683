#include "model/train/label_hash.h"

#include <string.h>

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
    size_t count;
    while ((count = fread(chunk, 1, sizeof chunk, file)) > 0)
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
    bool has_one_file = !dataset->is_imported && cp_is_file(dataset->path.text);
    return has_one_file ? hash_file(dataset->path.text, &hash->file, error) : CP_OK;
}

bool cd_same_labels(cd_label_hash a, cd_label_hash b)
{
    return a.file == b.file || a.content == b.content;
}
