/* The outputs that have a file for each image. */
#ifndef CD_MODEL_OUTPUTS_FOLDERS_H
#define CD_MODEL_OUTPUTS_FOLDERS_H

#include "base/staging.h"
#include "model/outputs/dota_task1.h"
#include "model/outputs/image_result.h"
#include "model/predict/predictor.h"

enum { CD_FOLDER_KINDS = 6 };

typedef struct {
    const struct cd_folder_kind *kind;
    const char *path;
    cp_staging staging; /* of a dataset, which appears all at once */
    bool staged;
    const char **names; /* all that the dataset has in its folder, ended by NULL */
} cd_folder;

/* Start from zeros. */
typedef struct {
    const cd_predictor *predictor;
    cd_folder items[CD_FOLDER_KINDS];
    size_t count;
    bool *distinct_names;

    cd_task1_files task1;
    const cd_folder *task1_folder; /* NULL if there are none to write */
} cd_folders;

/* They hold every detection, and not only the objects. */
static inline bool cd_writes_task1(const cd_predict_options *options, const cd_predictor *predictor)
{
    return options->dota && cd_predicts_rotated(predictor);
}

/* What all that are asked for take for this image, besides CD_OBJECT_BYTES. */
size_t cd_folders_bytes(const cd_predict_options *options, const cp_image_info *info);

/* Checks every destination, and then makes the folders. Finish them whatever happens. */
cp_status cd_folders_open(cd_folders *folders, const cd_predict_options *options,
                          const cd_predictor *predictor, cp_error *error);
cp_status cd_folders_write(const cd_folders *folders, const cp_image *image, const cd_image_result *result,
                           cp_error *error);
cp_status cd_folders_add_detection(cd_folders *folders, const cp_image *image, const cd_detection *detection,
                                   cp_error *error);
cp_status cd_folders_finish(cd_folders *folders, cp_status status, cp_error *error);

#endif
