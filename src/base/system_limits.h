/* What Linux lets this process use: the machine's memory, the limits of its cgroups, and its ulimits.
 * `root` goes before /proc and /sys. It is "" except in tests. */
#ifndef CP_BASE_SYSTEM_LIMITS_H
#define CP_BASE_SYSTEM_LIMITS_H

#include <stddef.h>

/* The bytes that the process could still take. */
size_t cp_system_free_bytes(const char *root);

/* The tightest CPU quota of its cgroups, in cores and rounded up; 0 if there is none. */
int cp_system_cpu_quota(const char *root);

/* The number after `key` at the start of a line, times `unit`; SIZE_MAX if there is none. */
size_t cp_read_figure(const char *path, const char *key, size_t unit);

#endif
