/* Finds the run that --resume continues, and checks that it can go on as it began. */
#ifndef CD_MODEL_TRAIN_RESUME_H
#define CD_MODEL_TRAIN_RESUME_H

#include "model/train/first_weights.h"
#include "model/train/resume_file.h"

/* Start from zeros, and free it whatever happens. The rest stays zeros unless it is `found`. */
typedef struct {
    bool found;
    cp_path path;
    cd_run_state state;
    cd_resume_texts texts;
    cJSON *record_tree; /* NULL if the file is too old to have a record */
    cd_run_record record;
} cd_saved_run;

/* If the options ask to resume and there is a resume file, opens that as `start`, and fills in the options
 * that are left out. Those then point into `saved`. */
cp_status cd_find_saved_run(cd_saved_run *saved, cd_train_options *options, cd_start_file *start,
                            cd_events *events, cp_error *error);
void cd_saved_run_free(cd_saved_run *saved);

/* Gives the state to go on from with these ranks. A `batch_size` or `seed` that is not 0 must be the run's.
 */
cp_status cd_resume_state(const cd_saved_run *saved, int ranks, int batch_size, uint64_t seed,
                          cd_events *events, cd_run_state *state, cp_error *error);

#endif
