#include "base/staging.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static cp_status protect_inputs(const cp_staging *staging, const char *target, cp_error *error)
{
    for (const char *const *input = staging->inputs; input && *input; input++)
        CP_TRY(cp_protect_input(target, *input, error));
    return staging->protect ? staging->protect(staging->protect_user, target, error) : CP_OK;
}

static cp_status check_replaceable(const cp_staging *staging, const char *name, cp_error *error)
{
    cp_path target = cp_path_join(staging->folder, name);
    if (!cp_path_exists(target.text))
        return CP_OK;
    CP_TRY(protect_inputs(staging, target.text, error));
    if (!staging->force)
        return cp_fail(error, CP_ERROR_IO, "%s exists; choose another folder, or add --force to replace it",
                       target.text);
    return CP_OK;
}

static void announce(const cp_progress *progress, const cp_staging *staging)
{
    if (progress && progress->staging)
        progress->staging(staging);
}

cp_status cp_staging_open(cp_staging *staging, cp_error *error)
{
    for (const char *const *name = staging->names; *name; name++)
        CP_TRY(check_replaceable(staging, *name, error));
    staging->work = cp_path_join(staging->folder, CP_STAGING_FOLDER);
    if (cp_path_exists(staging->work.text))
        CP_TRY(protect_inputs(staging, staging->work.text, error));
    staging->made_folder = !cp_path_exists(staging->folder);
    CP_TRY(cp_make_folders(staging->folder, error));
    CP_TRY(cp_lock_folder(staging->folder, &staging->lock, error));
    announce(staging->progress, staging);
    cp_status status = cp_remove_tree(staging->work.text, error);
    if (status == CP_OK)
        status = cp_make_folders(staging->work.text, error);
    return status == CP_OK ? CP_OK : cp_staging_finish(staging, status, error);
}

/* Links are not followed, since they lead out of the set. */
static cp_status sync_tree(const cp_staging *staging, const char *path, cp_error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return CP_OK;
    CP_TRY(cp_progress_poll(staging->progress, error));
    if (!cp_sync_path(path))
        return cp_fail_errno(error, path, "write it");
    if (!cp_is_folder(path))
        return CP_OK;
    DIR *listing = opendir(path);
    if (!listing)
        return cp_fail_errno(error, path, "list it");
    cp_status result = CP_OK;
    for (const struct dirent *entry; result == CP_OK && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = sync_tree(staging, cp_path_join(path, entry->d_name).text, error);
    closedir(listing);
    return result;
}

/* The old marker goes first and the new one comes last, so no moment shows a finished-looking mixture. The
 * folder is synced after each step, which keeps that order through a power cut. */
static cp_status publish(const cp_staging *staging, cp_error *error)
{
    size_t count = 0;
    while (staging->names[count])
        count++;
    for (size_t i = count; i-- > 0;)
        CP_TRY(cp_remove_tree(cp_path_join(staging->folder, staging->names[i]).text, error));
    for (size_t i = 0; i < count; i++) {
        cp_sync_path(staging->folder);
        cp_path target = cp_path_join(staging->folder, staging->names[i]);
        if (rename(cp_path_join(staging->work.text, staging->names[i]).text, target.text) != 0)
            return cp_fail_errno(error, target.text, "move it into place");
    }
    cp_sync_path(staging->folder);
    if (staging->made_folder)
        cp_sync_path(cp_path_join(staging->folder, "..").text);
    return CP_OK;
}

void cp_staging_discard(const cp_staging *staging)
{
    cp_remove_tree(staging->work.text, NULL);
    if (staging->made_folder)
        rmdir(staging->folder); /* fails if anything is published there */
}

cp_status cp_staging_finish(cp_staging *staging, cp_status status, cp_error *error)
{
    if (status == CP_OK)
        status = sync_tree(staging, staging->work.text, error);
    if (status == CP_OK) {
        announce(staging->progress, NULL);
        status = publish(staging, error);
    }
    cp_staging_discard(staging);
    announce(staging->progress, NULL);
    close(staging->lock);
    return status;
}
