#include "base/staging.h"

#include <unistd.h>

static cp_status check_replaceable(const cp_staging *staging, const char *name, cp_error *error)
{
    cp_path target = cp_path_join(staging->folder, name);
    if (!cp_path_exists(target.text))
        return CP_OK;
    for (const char *const *input = staging->inputs; input && *input; input++)
        if (cp_path_within(*input, target.text))
            return cp_fail(error, CP_ERROR_IO, "%s would replace the input %s; choose another output folder",
                           target.text, *input);
    if (!staging->force)
        return cp_fail(error, CP_ERROR_IO, "%s exists; choose another folder, or add --force to replace it",
                       target.text);
    return CP_OK;
}

cp_status cp_staging_open(cp_staging *staging, cp_error *error)
{
    for (const char *const *name = staging->names; *name; name++)
        CP_TRY(check_replaceable(staging, *name, error));
    staging->made_folder = !cp_path_exists(staging->folder);
    CP_TRY(cp_make_folders(staging->folder, error));
    CP_TRY(cp_lock_folder(staging->folder, &staging->lock, error));
    staging->work = cp_path_join(staging->folder, ".cocoprep-partial");
    cp_status status = cp_remove_tree(staging->work.text, error);
    if (status == CP_OK)
        status = cp_make_folders(staging->work.text, error);
    return status == CP_OK ? CP_OK : cp_staging_finish(staging, status, error);
}

/* The old marker goes first and the new one comes last, so no moment shows a finished-looking mixture. */
static cp_status publish(const cp_staging *staging, cp_error *error)
{
    size_t count = 0;
    while (staging->names[count])
        count++;
    for (size_t i = count; i-- > 0;)
        CP_TRY(cp_remove_tree(cp_path_join(staging->folder, staging->names[i]).text, error));
    for (size_t i = 0; i < count; i++) {
        cp_path target = cp_path_join(staging->folder, staging->names[i]);
        if (rename(cp_path_join(staging->work.text, staging->names[i]).text, target.text) != 0)
            return cp_fail_errno(error, target.text, "move it into place");
    }
    return CP_OK;
}

cp_status cp_staging_finish(cp_staging *staging, cp_status status, cp_error *error)
{
    if (status == CP_OK)
        status = publish(staging, error);
    cp_remove_tree(staging->work.text, NULL);
    if (status != CP_OK && staging->made_folder)
        rmdir(staging->folder);
    close(staging->lock);
    return status;
}
