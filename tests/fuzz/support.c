#include "support.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void report_broken(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

const char *file_holding(const uint8_t *data, size_t size)
{
    static int descriptor;
    static char path[32];
    if (!*path) {
        descriptor = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    REQUIRE(pwrite(descriptor, data, size, 0) == (ssize_t)size && ftruncate(descriptor, (off_t)size) == 0);
    return path;
}

void check_message(const char *message)
{
    REQUIRE(*message);
    for (const unsigned char *c = (const unsigned char *)message; *c; c++)
        REQUIRE(*c >= ' ' && *c != 0x7f);
}

bool succeeded(cp_status status, const cp_error *error)
{
    if (status != CP_OK) {
        REQUIRE(error->status == status);
        check_message(error->message);
    }
    return status == CP_OK;
}
