#include "model/train/checkpoints.h"

#include <inttypes.h>

#include "model/train/work_dir.h"

cp_status cd_save_sections(const cd_checkpoints *checkpoints, const char *name, int64_t step,
                           const cd_section *sections, size_t count, cp_buffer *header, cp_error *error)
{
    cp_status status = CP_OK;
    if (checkpoints->folder) {
        cp_path path = cp_path_join(checkpoints->folder, name);
        cd_metadata_write(checkpoints->metadata, header);
        cd_add_header_entry(header, "step", "%" PRId64, step);
        status = cd_checkpoint_write(path.text, checkpoints->engine, sections, count, header, step, error);
    }
    cp_buffer_free(header);
    return status;
}

cp_status cd_save_weights(const cd_checkpoints *checkpoints, const char *name, int64_t step, cp_error *error)
{
    cd_section weights = {.prefix = "", .floats = cd_engine_best_weights(checkpoints->engine)};
    cp_buffer header = {0};
    return cd_save_sections(checkpoints, name, step, &weights, 1, &header, error);
}

cp_status cd_save_numbered(const cd_checkpoints *checkpoints, int64_t step, int64_t epoch, cp_error *error)
{
    if (!checkpoints->folder || !checkpoints->kept)
        return CP_OK;
    char name[64];
    snprintf(name, sizeof name, "epoch-%06" PRId64 ".safetensors", epoch);
    CP_TRY(cd_save_weights(checkpoints, name, step, error));
    return cd_remove_all_but_last(checkpoints->folder, CD_NUMBERED_FILES, (size_t)checkpoints->kept, error);
}

size_t cd_checkpoints_bytes(const cd_checkpoints *checkpoints, const cd_schedule *schedule, bool saves_best)
{
    const cd_engine *engine = checkpoints->engine;
    size_t weights = cd_checkpoint_bytes(engine->capacity.graph);
    size_t resume_file = weights * (size_t)(2 + !engine->sgd + engine->ema);
    int64_t numbered = checkpoints->kept;
    if (schedule->minutes == 0)
        numbered = CP_MIN(numbered, (schedule->steps - 1) / schedule->milestone_steps);
    size_t copies = (size_t)numbered + (saves_best ? 2 : 1);
    /* A new resume file lies beside the old one until it is complete. */
    return cp_size_add(2 * resume_file, cp_size_mul(copies, weights));
}
