/* Writes a run's weights into its folder. */
#ifndef CD_MODEL_TRAIN_CHECKPOINTS_H
#define CD_MODEL_TRAIN_CHECKPOINTS_H

#include "model/train/schedule.h"
#include "model/weights/checkpoint.h"
#include "model/weights/metadata.h"

typedef struct {
    const char *folder; /* NULL on a rank that writes nothing */
    const cd_engine *engine;
    const cd_metadata *metadata;
    int kept; /* of the numbered checkpoints */
} cd_checkpoints;

/* Adds the model's metadata and the step to `header`, and frees it. */
cp_status cd_save_sections(const cd_checkpoints *checkpoints, const char *name, int64_t step,
                           const cd_section *sections, size_t count, cp_buffer *header, cp_error *error);

/* The weights that prediction uses: the EMA, if there is one. */
cp_status cd_save_weights(const cd_checkpoints *checkpoints, const char *name, int64_t step, cp_error *error);

/* The same as epoch-N.safetensors, and removes the oldest of those. */
cp_status cd_save_numbered(const cd_checkpoints *checkpoints, int64_t step, int64_t epoch, cp_error *error);

/* The most that they take of the disk at any time, with the resume file. */
size_t cd_checkpoints_bytes(const cd_checkpoints *checkpoints, const cd_schedule *schedule, bool saves_best);

#endif
