/* The choice among a source's train, val and test splits. */
#ifndef CP_FORMATS_SPLITS_H
#define CP_FORMATS_SPLITS_H

#include "base/files.h"

typedef struct {
    const char *wanted; /* "train", "val" or "test" */
    bool found;         /* the source has splits */
    bool has_val;
} cp_splits;

/* What people call that split, in a list that ends with NULL. */
const char *const *cp_split_spellings(const char *split);

/* The path `folder`/SPLIT`ending`, in the first spelling that exists; otherwise empty. */
cp_path cp_find_split(const char *folder, const char *split, const char *ending);

/* If `folder` has a train split with this ending, gives the wanted one. Otherwise `path` is empty. */
cp_status cp_choose_split(cp_splits *splits, const char *folder, const char *ending, cp_path *path,
                          cp_error *error);

#endif
