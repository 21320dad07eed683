/* Tells whether two datasets have the same labels. */
#ifndef CD_MODEL_TRAIN_LABEL_HASH_H
#define CD_MODEL_TRAIN_LABEL_HASH_H

#include "coco/dataset.h"

/* The file's hash stays the same if cocoprep comes to read it differently, and the content's hash if the file
 * is saved again. Both are 0 for no dataset. */
typedef struct {
    uint64_t file, content;
} cd_label_hash;

cp_status cd_hash_labels(const cp_dataset *dataset, cd_label_hash *hash, cp_error *error);

/* Whether either hash is the same. */
bool cd_same_labels(cd_label_hash a, cd_label_hash b);

#endif
