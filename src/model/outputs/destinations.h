/* The checks that keep a prediction from writing over its inputs, or over a person's labels. */
#ifndef CD_MODEL_OUTPUTS_DESTINATIONS_H
#define CD_MODEL_OUTPUTS_DESTINATIONS_H

#include "coco/dataset.h"
#include "cocodet.h"

/* Fails if `output`, which may be NULL, is the weights, the config or a file of the dataset. */
cp_status cd_protect_inputs(const char *output, const cd_predict_options *options, const cp_dataset *dataset,
                            cp_error *error);

/* The results, the table and the counts: their endings fit their content, and they replace no input. */
cp_status cd_check_output_files(const cd_predict_options *options, const cp_dataset *dataset,
                                cp_error *error);

/* A folder that is to get images must hold neither the dataset's images nor any dataset's labels. */
cp_status cd_check_image_folder(const char *folder, const cp_dataset *dataset, cp_error *error);

/* Fails if the file exists, and lacks CD_SIGNATURE. */
cp_status cd_check_own_file(const char *path, cp_error *error);

/* The files that a prediction reads, by their identities. Start from zeros, and free it when done. */
cp_status cd_list_inputs(const cd_predict_options *options, const cp_dataset *dataset, cp_name_table *inputs,
                         cp_error *error);
size_t cd_inputs_bytes(const cp_dataset *dataset);
cp_status cd_check_not_input(const char *path, const cp_name_table *inputs, cp_error *error);

#endif
