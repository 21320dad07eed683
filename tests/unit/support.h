/* What the unit tests share. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/files.h"
#include "base/random.h"

/* `call` passes &error, which this declares. */
#define assert_ok(call)                                   \
    do {                                                  \
        cp_error error;                                   \
        if ((call) != CP_OK)                              \
            stop_test(__FILE__, __LINE__, error.message); \
    } while (0)

#define assert_fails(call, expected_status, words)        \
    do {                                                  \
        cp_error error = {0};                             \
        assert_int_equal(call, expected_status);          \
        if (!strstr(error.message, words))                \
            stop_test(__FILE__, __LINE__, error.message); \
    } while (0)

_Noreturn void stop_test(const char *file, int line, const char *message);

void skip_unless(bool possible, const char *reason);

/* Within `share` of the largest magnitude. */
void assert_floats_near(const float *a, const float *b, size_t count, double share);

/* For OpenMP: several, but one under ThreadSanitizer, which cannot see its barriers. */
int test_threads(void);

/* Zeroed, and never NULL. */
void *must_alloc(size_t count, size_t item_size);

/* Calls to malloc and its kin, by any thread or library. They cannot be counted under a sanitizer. */
void skip_unless_allocations_are_counted(void);
size_t allocations_so_far(void);

/* A group's setup and teardown. The state is then the path of an empty folder. */
int make_folder(void **state);
int remove_folder(void **state);

cp_path write_text(const char *folder, const char *name, const char *text);

/* Returns the path of the set's train.json. */
cp_path make_synthetic(const char *folder, const char *name, int images, int instances, int width,
                       int height);

typedef struct {
    cp_dataset *dataset;
    cp_pipeline *pipeline;
    cp_loader *loader;
} rig;

/* `custom` may be NULL. */
rig open_rig(const char *path, const char *pipeline, cp_loader_options options, const cp_transform *custom);
void close_rig(rig *opened);

const cp_batch *next_batch(const rig *opened);

/* Of every byte of the next batch, which it releases. */
uint64_t hash_next_batch(const rig *opened);

#endif
