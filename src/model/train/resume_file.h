/* The format of the resume file. It holds all that a run needs, so no two files have to change together. */
#ifndef CD_MODEL_TRAIN_RESUME_FILE_H
#define CD_MODEL_TRAIN_RESUME_FILE_H

#include "model/train/checkpoints.h"
#include "model/train/run_record.h"
#include "model/train/run_state.h"

/* Its metadata besides the model's and the state. In an older file, any of these may be NULL. */
typedef struct {
    const char *rung, *loader_state, *recipe;
    const char *record;      /* as cd_put_run_record writes it */
    const char *config_hash; /* of the config in effect, in decimal */
} cd_resume_texts;

/* The texts last until the file is closed. */
cp_status cd_read_resume_file(const cp_safetensors *file, cd_run_state *state, cd_resume_texts *texts,
                              cp_error *error);

/* The weights, the optimiser's moments and the EMA. */
cp_status cd_read_resume_tensors(const cp_safetensors *file, const cd_engine *engine, cp_error *error);

typedef struct {
    const cd_run_state *state;
    const cd_run_record *record;
    const char *rung, *loader_state;
    const char *recipe; /* NULL for none */
} cd_resume_contents;

cp_status cd_save_resume_file(const cd_checkpoints *checkpoints, const cd_resume_contents *contents,
                              cp_error *error);

#endif
