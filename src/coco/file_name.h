/* The forms of a file name that survive what labelling tools and other computers do to it. */
#ifndef CP_COCO_FILE_NAME_H
#define CP_COCO_FILE_NAME_H

#include "base/files.h"

/* A file_name in UTF-8 and with forward slashes. */
cp_path cp_portable_name(const char *name);

/* Whether the name ends as that of an image does, in any format that we can name. */
bool cp_has_image_ending(const char *name);

/* Hashes of a path's last component. None heeds case, accents, spaces, URL escapes or the prefix that Label
 * Studio gives to an upload. */
typedef struct {
    uint64_t letters;      /* all else as it is */
    uint64_t stem, ending; /* without punctuation; `ending` is 0 if there is none */

    /* Those two without a tag that may or may not be part of the name: Roboflow's hash, or a prefix of digits
     * alone. */
    uint64_t untagged_stem, untagged_ending;

    uint64_t family; /* the letters and digits of the untagged stem, which related names share */
} cp_name_forms;

cp_name_forms cp_name_forms_of(const char *path);

#endif
