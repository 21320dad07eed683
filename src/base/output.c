/* Writing files so that they appear whole, last through a power cut, and replace no input. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/numbers.h"

size_t cp_disk_free_bytes(const char *folder)
{
    cp_path existing = cp_path_join("", folder);
    while (!cp_is_folder(existing.text) && strcmp(existing.text, ".") != 0 && strcmp(existing.text, "/") != 0)
        existing = cp_path_folder(existing.text);
    struct statvfs disk;
    if (statvfs(existing.text, &disk) != 0 || !disk.f_blocks) /* some FUSE mounts report zeros */
        return SIZE_MAX;
    return cp_size_mul(disk.f_bavail, disk.f_frsize);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether the way to `path` leads through a folder, as written or by way of links. */
static bool passes_through(const char *path, const struct stat *folder, int *links_left)
{
    for (cp_path part = cp_path_join("", path);; part = cp_path_folder(part.text)) {
        struct stat status;
        bool exists = lstat(part.text, &status) == 0;
        if (exists && same_file(&status, folder))
            return true;
        cp_path target = {""};
        if (exists && S_ISLNK(status.st_mode) && --*links_left > 0 &&
            readlink(part.text, target.text, sizeof target.text - 1) > 0 &&
            passes_through(cp_path_join(cp_path_folder(part.text).text, target.text).text, folder,
                           links_left))
            return true;
        if (strcmp(part.text, ".") == 0 || strcmp(part.text, "/") == 0)
            return false;
    }
}

static bool would_replace(const char *output, const char *input)
{
    enum { MOST_LINKS = 40 }; /* Linux's own limit */
    struct stat old, kept;
    if (stat(output, &old) != 0 || stat(input, &kept) != 0)
        return false;
    if (S_ISDIR(old.st_mode))
        return cp_path_within(input, output) || passes_through(input, &old, &(int){MOST_LINKS});
    return S_ISREG(old.st_mode) && same_file(&old, &kept);
}

cp_status cp_protect_input(const char *output, const char *input, cp_error *error)
{
    if (output && input && would_replace(output, input))
        return cp_fail(error, CP_ERROR_IO, "%s would replace the input %s; choose another output", output,
                       input);
    return CP_OK;
}

/* A file system that cannot sync at all is no reason to lose the output. */
static bool sync_descriptor(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP;
}

bool cp_sync_path(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool synced = sync_descriptor(descriptor);
    close(descriptor);
    return synced;
}

cp_status cp_output_open(cp_output *output, const char *path, cp_error *error)
{
    *output = (cp_output){.path = cp_path_join("", path)};
    cp_path target;
    if (cp_is_file(path) && realpath(path, target.text)) { /* a link, such as /dev/stdout, must stay one */
        output->path = target;
        path = output->path.text;
    }
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode)) {
        char name[300];
        snprintf(name, sizeof name, ".%.220s.%ld.partial", cp_path_name(path), (long)getpid());
        output->partial = cp_path_join(cp_path_folder(path).text, name);
    }
    output->durable = !strstr(path, "/" CP_STAGING_FOLDER "/");
    output->file = fopen(output->partial.text[0] ? output->partial.text : path, "wbe");
    return output->file ? CP_OK : cp_fail_errno(error, path, "write it");
}

cp_status cp_output_finish(cp_output *output, cp_status status, cp_error *error)
{
    if (!output->file)
        return status;
    const char *path = output->path.text, *partial = output->partial.text;
    if (status == CP_OK && (fflush(output->file) != 0 || ferror(output->file) ||
                            (output->durable && *partial && !sync_descriptor(fileno(output->file)))))
        status = cp_fail_errno(error, path, "write it");
    if (fclose(output->file) != 0 && status == CP_OK)
        status = cp_fail_errno(error, path, "write it");
    output->file = NULL;
    if (*partial && status == CP_OK && rename(partial, path) != 0)
        status = cp_fail_errno(error, path, "write it");
    if (*partial && status != CP_OK)
        unlink(partial);
    else if (*partial && output->durable) /* the new name; the file is in place whether or not this works */
        cp_sync_path(cp_path_folder(path).text);
    return status;
}

cp_status cp_write_file(const char *path, const cp_buffer *content, cp_error *error)
{
    if (content->failed)
        return cp_fail_memory(error, path);
    cp_output output;
    CP_TRY(cp_output_open(&output, path, error));
    fwrite(cp_buffer_string(content), 1, content->length, output.file);
    return cp_output_finish(&output, CP_OK, error);
}

bool cp_copy_stream(FILE *from, FILE *to)
{
    char chunk[65536];
    for (size_t got; (got = fread(chunk, 1, sizeof chunk, from)) > 0;)
        fwrite(chunk, 1, got, to);
    return !ferror(from);
}

cp_status cp_copy_file(const char *from, const char *to, cp_error *error)
{
    FILE *input = fopen(from, "rbe");
    if (!input)
        return cp_fail_errno(error, from, "open it");
    cp_output output;
    cp_status status = cp_output_open(&output, to, error);
    if (status == CP_OK && !cp_copy_stream(input, output.file))
        status = cp_fail_errno(error, from, "read it");
    fclose(input);
    return cp_output_finish(&output, status, error);
}
