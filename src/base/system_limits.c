#include "base/system_limits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "base/numbers.h"

size_t cp_read_figure(const char *path, const char *key, size_t unit)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return SIZE_MAX;
    size_t figure = SIZE_MAX, key_length = strlen(key);
    char line[256];
    while (figure == SIZE_MAX && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, key_length) != 0)
            continue;
        char *end;
        unsigned long long value = strtoull(line + key_length, &end, 10);
        if (end != line + key_length)
            figure = cp_size_mul((size_t)CP_MIN(value, SIZE_MAX), unit);
    }
    fclose(file);
    return figure;
}

static cp_path below(const char *root, const char *absolute)
{
    cp_path path;
    snprintf(path.text, sizeof path.text, "%s%s", root, absolute);
    return path;
}

static size_t figure_in(const char *folder, const char *name, const char *key)
{
    return cp_read_figure(cp_path_join(folder, name).text, key, 1);
}

static size_t what_is_left(size_t limit, size_t used)
{
    if (limit == SIZE_MAX || used == SIZE_MAX)
        return limit;
    return limit > used ? limit - used : 0;
}

/* ---- Finding the cgroups; see cgroups(7) ---- */

typedef struct {
    const char *controller;               /* of version 1; NULL for version 2 */
    const char *usual_mount;              /* read too, since a sandbox may not list its mounts */
    size_t (*limit_of)(const char *path); /* SIZE_MAX for none */
} hierarchy;

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    return false;
}

/* Each line is ID:CONTROLLERS:PATH, and version 2 names no controllers. */
static cp_path own_group(const char *root, const hierarchy *kind)
{
    cp_path group = {"/"}, line;
    FILE *file = fopen(below(root, "/proc/self/cgroup").text, "re");
    if (!file)
        return group;
    while (fgets(line.text, sizeof line.text, file)) {
        char *rest = line.text;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (path && (kind->controller ? list_has(controllers, kind->controller) : !*controllers))
            group = cp_path_join("", path);
    }
    fclose(file);
    return group;
}

/* Of a group and its ancestors. `group` is relative to the mount. */
static size_t tightest_in_mount(const char *mount, const char *group, const hierarchy *kind)
{
    size_t tightest = kind->limit_of(mount);
    cp_path part = cp_path_join("", group + (*group == '/'));
    for (; *part.text && *part.text != '/' && strcmp(part.text, ".") != 0; part = cp_path_folder(part.text)) {
        size_t limit = kind->limit_of(cp_path_join(mount, part.text).text);
        tightest = CP_MIN(tightest, limit);
    }
    return tightest;
}

/* A line of mountinfo is "ID PARENT DEVICE TOP MOUNT OPTIONS... - TYPE SOURCE CONTROLLERS". TOP is the group
 * that lies at MOUNT, which in a container is seldom the root. */
static size_t tightest_in_line(const char *root, const char *line, const char *group, const hierarchy *kind)
{
    char top[1024], mount[1024], type[16], controllers[256];
    const char *dash = strstr(line, " - ");
    if (!dash || sscanf(line, "%*s %*s %*s %1023s %1023s", top, mount) != 2 ||
        sscanf(dash, " - %15s %*s %255s", type, controllers) != 2)
        return SIZE_MAX;
    if (strcmp(type, kind->controller ? "cgroup" : "cgroup2") != 0 ||
        (kind->controller && !list_has(controllers, kind->controller)))
        return SIZE_MAX;
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, length) != 0 || (group[length] && group[length] != '/'))
        return SIZE_MAX;
    return tightest_in_mount(below(root, mount).text, group + length, kind);
}

static size_t tightest_limit(const char *root, const hierarchy *kind)
{
    cp_path group = own_group(root, kind), line;
    size_t tightest = tightest_in_mount(below(root, kind->usual_mount).text, group.text, kind);
    FILE *mounts = fopen(below(root, "/proc/self/mountinfo").text, "re");
    if (!mounts)
        return tightest;
    while (fgets(line.text, sizeof line.text, mounts)) {
        size_t limit = tightest_in_line(root, line.text, group.text, kind);
        tightest = CP_MIN(tightest, limit);
    }
    fclose(mounts);
    return tightest;
}

/* ---- Memory ---- */

/* Cached files do not count as used, because the kernel gives them back. It cannot do that with shared
 * memory, which holds /dev/shm. */
static size_t group_room(const char *group, size_t limit, const char *private_key, const char *shared_key)
{
    if (limit == SIZE_MAX)
        return limit;
    size_t used = figure_in(group, "memory.stat", private_key);
    size_t shared = figure_in(group, "memory.stat", shared_key);
    return what_is_left(limit, shared == SIZE_MAX ? used : cp_size_add(used, shared));
}

/* The second limit takes in ancestors that a container cannot see. */
static size_t room_v1(const char *group)
{
    size_t own = figure_in(group, "memory.limit_in_bytes", "");
    size_t inherited = figure_in(group, "memory.stat", "hierarchical_memory_limit ");
    return group_room(group, CP_MIN(own, inherited), "total_rss ", "total_shmem ");
}

/* Past memory.high a process is not killed, but it is throttled nearly to a halt. */
static size_t room_v2(const char *group)
{
    size_t max = figure_in(group, "memory.max", ""), high = figure_in(group, "memory.high", "");
    return group_room(group, CP_MIN(max, high), "anon ", "shmem ");
}

static size_t ulimit_room(const char *root, int resource, const char *used_key)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= SIZE_MAX)
        return SIZE_MAX;
    size_t used = cp_read_figure(below(root, "/proc/self/status").text, used_key, CP_KIB);
    return what_is_left((size_t)limit.rlim_cur, used);
}

size_t cp_system_free_bytes(const char *root)
{
    size_t least = cp_read_figure(below(root, "/proc/meminfo").text, "MemAvailable:", CP_KIB);
    if (least == SIZE_MAX)
        least = cp_size_mul((size_t)sysconf(_SC_PHYS_PAGES) / 2, (size_t)sysconf(_SC_PAGESIZE));
    const size_t rooms[] = {
        tightest_limit(root, &(hierarchy){"memory", "/sys/fs/cgroup/memory", room_v1}),
        tightest_limit(root, &(hierarchy){NULL, "/sys/fs/cgroup", room_v2}),
        ulimit_room(root, RLIMIT_AS, "VmSize:"),
        ulimit_room(root, RLIMIT_DATA, "VmData:"),
    };
    for (size_t i = 0; i < CP_COUNT(rooms); i++)
        least = CP_MIN(least, rooms[i]);
    return least;
}

/* ---- Cores ---- */

static size_t cores_of(size_t quota, size_t period)
{
    if (!quota || !period || quota == SIZE_MAX || period == SIZE_MAX)
        return SIZE_MAX;
    return (quota - 1) / period + 1;
}

/* No quota is written as -1, which reads as SIZE_MAX. */
static size_t cores_v1(const char *group)
{
    return cores_of(figure_in(group, "cpu.cfs_quota_us", ""), figure_in(group, "cpu.cfs_period_us", ""));
}

/* The file holds "QUOTA PERIOD" or "max PERIOD". */
static size_t cores_v2(const char *group)
{
    FILE *file = fopen(cp_path_join(group, "cpu.max").text, "re");
    if (!file)
        return SIZE_MAX;
    char line[64], *rest;
    size_t cores = SIZE_MAX;
    if (fgets(line, sizeof line, file)) {
        size_t quota = strtoul(line, &rest, 10);
        cores = cores_of(quota, strtoul(rest, NULL, 10));
    }
    fclose(file);
    return cores;
}

int cp_system_cpu_quota(const char *root)
{
    size_t v1 = tightest_limit(root, &(hierarchy){"cpu", "/sys/fs/cgroup/cpu", cores_v1});
    size_t v2 = tightest_limit(root, &(hierarchy){NULL, "/sys/fs/cgroup", cores_v2});
    size_t cores = CP_MIN(v1, v2);
    return cores > INT_MAX ? 0 : (int)cores;
}
