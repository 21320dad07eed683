/* The files of a folder of images, whatever links it holds. */
#ifndef CP_COCO_FOLDER_H
#define CP_COCO_FOLDER_H

#include "base/files.h"

/* The same for every path that leads to one file or folder; empty if there is none. */
typedef struct {
    char text[40];
} cp_file_identity;

cp_file_identity cp_identify_file(const char *path);

/* Calls `visit` with the relative path of each file below `folder` that is not hidden, in sorted order. Links
 * are followed, but no folder is listed twice. `visit` returns false if memory runs out. */
cp_status cp_list_files(const char *folder, bool (*visit)(void *context, const char *relative), void *context,
                        cp_error *error);

#endif
