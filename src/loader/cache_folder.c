#include "loader/cache_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"

#define SUBFOLDER "cocoprep-cache"
#define ENTRY ".tiles"
#define PARTIAL ".partial"

/* O_NONBLOCK, so that a pipe under one of our names cannot make a thread wait. */
#define SAFELY (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

enum { KEY_DIGITS = 16, HOUR = 3600, WEEK = 7 * 24 * HOUR };

struct cp_cache_folder {
    cp_path path;
    size_t limit;
    int descriptor; /* of the subfolder, or -1 */
    bool prepared, reported;
    atomic_int stop_reason;      /* an errno, or 0 while it writes */
    atomic_size_t refused_bytes; /* of an entry that the limit had no room for, or SIZE_MAX */
};

typedef struct {
    char text[KEY_DIGITS + sizeof PARTIAL];
} file_name;

static file_name name_of(uint64_t key, const char *ending)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%s", key, ending);
    return name;
}

cp_cache_folder *cp_cache_folder_create(const char *path, size_t limit)
{
    cp_cache_folder *folder = cp_alloc(1, sizeof *folder);
    if (!folder)
        return NULL;
    cp_path here;
    folder->path = cp_path_join(getcwd(here.text, sizeof here.text) ? here.text : ".", path);
    folder->limit = limit;
    folder->descriptor = -1;
    folder->refused_bytes = SIZE_MAX;
    return folder;
}

void cp_cache_folder_free(cp_cache_folder *folder)
{
    if (folder && folder->descriptor >= 0)
        close(folder->descriptor);
    free(folder);
}

const char *cp_cache_folder_path(const cp_cache_folder *folder)
{
    return folder->path.text;
}

void cp_cache_folder_stop_writing(cp_cache_folder *folder, int reason)
{
    int none = 0;
    atomic_compare_exchange_strong(&folder->stop_reason, &none, reason);
}

void cp_cache_folder_report(cp_cache_folder *folder, cp_warn_fn warn, void *user)
{
    int reason = folder->stop_reason;
    if (folder->reported || (!reason && folder->refused_bytes == SIZE_MAX))
        return;
    folder->reported = true;
    if (!reason)
        cp_warn(warn, user,
                "%s: the cache has reached its limit of %s, so the other images are decoded each time; raise "
                "--cache-dir-limit, or delete " SUBFOLDER " there to start afresh",
                folder->path.text, cp_format_size(folder->limit).text);
    else
        cp_warn(warn, user,
                "%s: cannot write the cache: %s; images that it lacks are decoded each time, so give "
                "--cache-dir a folder that has room and can be written",
                folder->path.text, strerror(reason));
}

/* ---- The count of bytes, and its lock ---- */

typedef struct {
    int descriptor;
    uint64_t bytes;
} usage;

/* It gives up after two seconds, since the holder may have been suspended. */
static bool lock_usage(cp_cache_folder *folder, usage *held)
{
    enum { TRIES = 2000, PAUSE_MICROSECONDS = 1000 };
    *held = (usage){.descriptor = openat(folder->descriptor, "usage", O_RDWR | O_CREAT | SAFELY, 0666)};
    if (held->descriptor < 0) {
        cp_cache_folder_stop_writing(folder, errno);
        return false;
    }
    for (int try = 0; try < TRIES; try++) {
        if (flock(held->descriptor, LOCK_EX | LOCK_NB) == 0) {
            if (cp_read_bytes(held->descriptor, &held->bytes, sizeof held->bytes, 0) != sizeof held->bytes)
                held->bytes = 0;
            return true;
        }
        if (errno != EWOULDBLOCK) {
            cp_cache_folder_stop_writing(folder, errno);
            break;
        }
        usleep(PAUSE_MICROSECONDS);
    }
    close(held->descriptor);
    return false;
}

/* Closing alone would leave it locked, if the process has forked meanwhile. */
static void unlock_usage(cp_cache_folder *folder, const usage *held)
{
    if (pwrite(held->descriptor, &held->bytes, sizeof held->bytes, 0) < 0)
        cp_cache_folder_stop_writing(folder, errno);
    flock(held->descriptor, LOCK_UN);
    close(held->descriptor);
}

static bool stat_file(const cp_cache_folder *folder, const char *name, struct stat *status)
{
    return fstatat(folder->descriptor, name, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode);
}

static void remove_file(const cp_cache_folder *folder, const char *name, usage *held)
{
    struct stat status;
    if (stat_file(folder, name, &status) && unlinkat(folder->descriptor, name, 0) == 0)
        held->bytes -= CP_MIN(held->bytes, (uint64_t)status.st_size);
}

/* A writer that was killed has lost its lock. */
static void remove_if_abandoned(const cp_cache_folder *folder, const char *partial, usage *held)
{
    int descriptor = openat(folder->descriptor, partial, O_RDWR | SAFELY);
    if (descriptor < 0)
        return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        remove_file(folder, partial, held);
    close(descriptor);
}

/* ---- Counting and trimming ---- */

typedef struct {
    uint64_t key;
    time_t last_use;
} listed_entry;

typedef struct {
    listed_entry *items;
    size_t count, capacity;
} entry_list;

static bool has_form(const char *name, const char *ending)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && strcmp(name + KEY_DIGITS, ending) == 0;
}

static void count_file(const cp_cache_folder *folder, const char *name, usage *held, entry_list *entries)
{
    struct stat status;
    bool is_entry = has_form(name, ENTRY);
    if ((!is_entry && !has_form(name, PARTIAL)) || !stat_file(folder, name, &status))
        return;
    held->bytes += (uint64_t)status.st_size;
    if (!is_entry)
        remove_if_abandoned(folder, name, held);
    else if (CP_GROW(entries->items, entries->capacity, entries->count + 1))
        entries->items[entries->count++] =
            (listed_entry){.key = strtoull(name, NULL, 16), .last_use = status.st_mtime};
}

static int by_last_use(const void *a, const void *b)
{
    return CP_ORDER(((const listed_entry *)a)->last_use, ((const listed_entry *)b)->last_use);
}

/* Nothing is evicted during a run: every epoch visits every image, so it would only be made again. */
static void trim(const cp_cache_folder *folder, entry_list *entries, usage *held)
{
    bool nearly_full = held->bytes > folder->limit / 10 * 9;
    if (!nearly_full || !entries->count)
        return;
    qsort(entries->items, entries->count, sizeof *entries->items, by_last_use);
    time_t a_week_ago = time(NULL) - WEEK;
    for (const listed_entry *entry = entries->items; entry < entries->items + entries->count; entry++)
        if (held->bytes > folder->limit || entry->last_use < a_week_ago)
            remove_file(folder, name_of(entry->key, ENTRY).text, held);
}

void cp_cache_folder_prepare(cp_cache_folder *folder)
{
    if (folder->prepared)
        return;
    folder->prepared = true;
    cp_path subfolder = cp_path_join(folder->path.text, SUBFOLDER);
    if (cp_is_folder(subfolder.text) || cp_make_folders(subfolder.text, NULL) == CP_OK)
        folder->descriptor = open(subfolder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->descriptor < 0) {
        cp_cache_folder_stop_writing(folder, errno == EEXIST ? ENOTDIR : errno);
        return;
    }
    usage held;
    bool locked = lock_usage(folder, &held);
    DIR *listing = locked ? opendir(subfolder.text) : NULL;
    entry_list entries = {0};
    if (listing) {
        held.bytes = 0;
        for (const struct dirent *each; (each = readdir(listing));)
            count_file(folder, each->d_name, &held, &entries);
        closedir(listing);
    }
    if (!folder->limit)
        folder->limit = cp_size_add(cp_disk_free_bytes(subfolder.text), held.bytes) / 2;
    if (locked) {
        trim(folder, &entries, &held);
        unlock_usage(folder, &held);
    }
    free(entries.items);
    /* A folder that is read-only may hold every image, so only a claim that fails is worth a warning. */
    folder->stop_reason = 0;
}

/* ---- Entries ---- */

int cp_cache_folder_open_entry(cp_cache_folder *folder, uint64_t key, size_t bytes)
{
    if (folder->descriptor < 0)
        return -1;
    int descriptor = openat(folder->descriptor, name_of(key, ENTRY).text, O_RDONLY | SAFELY);
    if (descriptor < 0)
        return -1;
    struct stat status;
    if (fstat(descriptor, &status) != 0 || (size_t)status.st_size != bytes) {
        close(descriptor);
        return -1;
    }
    if (status.st_mtime < time(NULL) - HOUR)
        futimens(descriptor, NULL);
    return descriptor;
}

void cp_cache_folder_remove_entry(cp_cache_folder *folder, uint64_t key)
{
    usage held;
    if (!lock_usage(folder, &held))
        return;
    remove_file(folder, name_of(key, ENTRY).text, &held);
    unlock_usage(folder, &held);
}

static int create_partial(cp_cache_folder *folder, const char *name, size_t bytes, usage *held)
{
    if (cp_size_add(held->bytes, bytes) > folder->limit) {
        folder->refused_bytes = bytes;
        return -1;
    }
    int descriptor = openat(folder->descriptor, name, O_RDWR | O_CREAT | O_EXCL | SAFELY, 0666);
    if (descriptor < 0) {
        if (errno != EEXIST)
            cp_cache_folder_stop_writing(folder, errno);
        return -1;
    }
    /* It takes its full size at once, so that others count it. */
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 || ftruncate(descriptor, (off_t)bytes) != 0) {
        cp_cache_folder_stop_writing(folder, errno);
        unlinkat(folder->descriptor, name, 0);
        close(descriptor);
        return -1;
    }
    held->bytes += bytes;
    return descriptor;
}

int cp_cache_folder_claim(cp_cache_folder *folder, uint64_t key, size_t bytes)
{
    file_name entry = name_of(key, ENTRY), partial = name_of(key, PARTIAL);
    struct stat status;
    /* At the limit, a stale entry still makes room for its successor. */
    if (folder->stop_reason || (bytes >= folder->refused_bytes && !stat_file(folder, entry.text, &status)))
        return -1;
    usage held;
    if (!lock_usage(folder, &held))
        return -1;
    remove_file(folder, entry.text, &held);
    remove_if_abandoned(folder, partial.text, &held);
    int descriptor = -1;
    if (!stat_file(folder, partial.text, &status))
        descriptor = create_partial(folder, partial.text, bytes, &held);
    unlock_usage(folder, &held);
    return descriptor;
}

/* Nothing is synced: an entry that a crash leaves unfinished fails its checksums. */
void cp_cache_folder_finish(cp_cache_folder *folder, uint64_t key, int descriptor, bool complete)
{
    file_name entry = name_of(key, ENTRY), partial = name_of(key, PARTIAL);
    usage held;
    if (lock_usage(folder, &held)) {
        if (complete && renameat(folder->descriptor, partial.text, folder->descriptor, entry.text) != 0) {
            cp_cache_folder_stop_writing(folder, errno);
            complete = false;
        }
        if (!complete)
            remove_file(folder, partial.text, &held);
        unlock_usage(folder, &held);
    }
    flock(descriptor, LOCK_UN);
}
