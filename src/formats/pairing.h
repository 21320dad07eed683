/* Finds the image of each label file by its name. */
#ifndef CP_FORMATS_PAIRING_H
#define CP_FORMATS_PAIRING_H

#include "formats/import.h"

typedef struct {
    const char *images;
    const char *labels; /* a folder, which need not exist, or one label file */
    bool (*is_label)(const char *path);

    /* Both are optional. */
    const char *const *suffixes; /* what a label file's stem may add to its image's; ended by NULL */
    const cp_name_table *stems;  /* take only the files with these */
} cp_pairing;

/* Adds the label files and the images to the import. */
cp_status cp_pair_files(cp_import *import, const cp_pairing *pairing, cp_error *error);

/* For a source with images/ and a folder of labels beside it, either of which may hold splits. */
cp_status cp_pair_folders(cp_import *import, const char *label_folder, cp_pairing pairing, cp_error *error);

/* For label files that lie anywhere in the source. */
cp_status cp_pair_loose_files(cp_import *import, cp_pairing pairing, cp_error *error);

/* Ignores case. */
bool cp_has_ending(const char *path, const char *ending);

/* Whether `matches` holds for the path of one of its first few files that start with `start` and that
 * `is_candidate` takes. `matches` may be NULL. */
bool cp_folder_has(cp_folder *folder, const char *start, bool (*is_candidate)(const char *path),
                   bool (*matches)(const char *path, bool *out_of_memory));

#endif
