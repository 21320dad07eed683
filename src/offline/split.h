#ifndef CP_OFFLINE_SPLIT_H
#define CP_OFFLINE_SPLIT_H

#include "offline/split_sources.h"

typedef struct {
    const char *folder;
    bool force;
    double val_share; /* of the source images */
    uint64_t seed;
    const cp_progress *progress; /* may be NULL */
} cp_split_options;

typedef struct {
    size_t sources, images, annotations;
    size_t *instances; /* of each label */
} cp_split_part;

typedef struct {
    cp_split_part parts[2]; /* train, then val */
    cp_sources sources;
} cp_split_report;

/* Writes train.json and val.json, keeping the tiles and copies of a photo together, and links `images` to the
 * dataset's folder if that is known. Free the report whether or not it succeeds. */
cp_status cp_split(const cp_dataset *dataset, const cp_split_options *options, cp_split_report *report,
                   cp_error *error);
void cp_split_report_free(cp_split_report *report);

#endif
