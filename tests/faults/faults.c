/* Brings about the fault that the variable FAULT names. The linker puts these functions in place of the C
 * library's, which works under the sanitizers too.
 *
 *   memory:N       allocation N fails
 *   kill:N         SIGKILL comes before file operation N
 *   disk:N         the disk is full from file operation N on
 *   delete:N:PATH  PATH is removed before file operation N
 *   list           prints "allocation N" and "operation N" for each that comes by a new chain of calls
 *   trace          prints "sync INODE" and "rename INODE" for each of those calls
 */
#include <cJSON.h>
#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/random.h"

static const char *fault = "", *doomed_path;
static long moment;
static atomic_long allocations, operations;

static bool fault_is(const char *kind)
{
    return strncmp(fault, kind, strlen(kind)) == 0;
}

static void list_if_new(const char *what, long number)
{
    enum { DEPTH = 8, SLOTS = 1 << 16 };
    static _Atomic uint64_t seen[SLOTS];
    void *callers[DEPTH];
    cp_random hash = {1};
    for (int i = backtrace(callers, DEPTH); i-- > 0;)
        hash = cp_random_fork(hash, (uintptr_t)callers[i]);
    if (atomic_exchange(&seen[hash.state % SLOTS], hash.state) != hash.state)
        dprintf(STDERR_FILENO, "%s %ld\n", what, number);
}

static bool allocation_fails(void)
{
    long number = ++allocations;
    if (fault_is("list"))
        list_if_new("allocation", number);
    if (!fault_is("memory") || number != moment)
        return false;
    errno = ENOMEM;
    return true;
}

/* Before each file operation. Returns whether the disk is full. */
static bool begin_operation(void)
{
    long number = ++operations;
    if (fault_is("list"))
        list_if_new("operation", number);
    if (fault_is("kill") && number == moment)
        raise(SIGKILL);
    if (fault_is("delete") && number == moment)
        cp_remove_tree(doomed_path, NULL);
    if (!fault_is("disk") || number < moment)
        return false;
    errno = ENOSPC;
    return true;
}

/* The stream goes on to /dev/full, so that stdio meets the error as it would on a real disk. */
static void begin_writing(FILE *file, bool has_bytes)
{
    int before = errno;
    if (fileno(file) > STDERR_FILENO && has_bytes && begin_operation()) {
        int full = open("/dev/full", O_WRONLY);
        if (full < 0 || dup2(full, fileno(file)) < 0)
            abort();
        close(full);
    }
    errno = before;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

WRAP(void *, malloc, (size_t size))
{
    return allocation_fails() ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, (size_t count, size_t size))
{
    return allocation_fails() ? NULL : __real_calloc(count, size);
}

WRAP(void *, realloc, (void *block, size_t size))
{
    return allocation_fails() ? NULL : __real_realloc(block, size);
}

WRAP(char *, strdup, (const char *text))
{
    return allocation_fails() ? NULL : __real_strdup(text);
}

WRAP(int, vasprintf, (char **text, const char *format, va_list arguments))
{
    return allocation_fails() ? -1 : __real_vasprintf(text, format, arguments);
}

WRAP(void *, mmap64, (void *at, size_t size, int access, int flags, int descriptor, off_t offset))
{
    return allocation_fails() ? MAP_FAILED : __real_mmap64(at, size, access, flags, descriptor, offset);
}

WRAP(int, glob64, (const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found))
{
    return allocation_fails() ? GLOB_NOSPACE : __real_glob64(pattern, flags, on_error, found);
}

typedef int (*entry_filter)(const struct dirent *);
typedef int (*entry_order)(const struct dirent **, const struct dirent **);

WRAP(int, scandir64, (const char *path, struct dirent ***entries, entry_filter filter, entry_order order))
{
    return allocation_fails() ? -1 : __real_scandir64(path, entries, filter, order);
}

WRAP(FILE *, fopen64, (const char *path, const char *mode))
{
    FILE *file = allocation_fails() ? NULL : __real_fopen64(path, mode);
    if (file)
        begin_writing(file, mode[0] != 'r');
    return file;
}

WRAP(size_t, fwrite, (const void *items, size_t size, size_t count, FILE *file))
{
    begin_writing(file, size && count);
    return __real_fwrite(items, size, count, file);
}

WRAP(int, fflush, (FILE * file))
{
    begin_writing(file, __fpending(file));
    return __real_fflush(file);
}

WRAP(int, fclose, (FILE * file))
{
    begin_writing(file, __fpending(file));
    return __real_fclose(file);
}

WRAP(int, fsync, (int descriptor))
{
    struct stat status;
    if (fault_is("trace") && fstat(descriptor, &status) == 0)
        dprintf(STDERR_FILENO, "sync %ju\n", (uintmax_t)status.st_ino);
    return begin_operation() ? -1 : __real_fsync(descriptor);
}

WRAP(int, mkdir, (const char *path, mode_t mode))
{
    return begin_operation() ? -1 : __real_mkdir(path, mode);
}

WRAP(int, rename, (const char *from, const char *to))
{
    struct stat status;
    if (fault_is("trace") && lstat(from, &status) == 0)
        dprintf(STDERR_FILENO, "rename %ju\n", (uintmax_t)status.st_ino);
    return begin_operation() ? -1 : __real_rename(from, to);
}

WRAP(int, remove, (const char *path))
{
    begin_operation();
    return __real_remove(path);
}

WRAP(int, unlink, (const char *path))
{
    begin_operation();
    return __real_unlink(path);
}

WRAP(int, truncate64, (const char *path, off_t length))
{
    begin_operation();
    return __real_truncate64(path, length);
}

__attribute__((constructor)) static void read_fault(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    const char *given = getenv("FAULT");
    fault = given ? given : "";
    char *rest = strchr(fault, ':');
    if (!rest)
        return;
    moment = strtol(rest + 1, &rest, 10);
    doomed_path = rest + (*rest == ':');
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
