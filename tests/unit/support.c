#include "support.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/name_table.h"
#include "base/spool.h"
#include "offline/synth.h"

void stop_test(const char *file, int line, const char *message)
{
    fail_msg("%s:%d: %s", file, line, message);
    abort();
}

void skip_unless(bool possible, const char *reason)
{
    if (!possible) {
        print_message("%s\n", reason);
        skip();
    }
}

void assert_floats_near(const float *a, const float *b, size_t count, double share)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabsf(a[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(a[i] - b[i]) <= share * largest))
            fail_msg("at %zu, %g is not %g", i, a[i], b[i]);
}

int test_threads(void)
{
#ifdef __SANITIZE_THREAD__
    return 1;
#else
    return 3;
#endif
}

void *must_alloc(size_t count, size_t item_size)
{
    void *block = cp_alloc(count, item_size);
    if (!block)
        stop_test(__FILE__, __LINE__, "out of memory");
    return block;
}

static atomic_size_t allocations;

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
    !defined(__clang__)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

CP_API void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

CP_API void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

CP_API void *realloc(void *block, size_t size)
{
    allocations++;
    return __libc_realloc(block, size);
}

CP_API int posix_memalign(void **block, size_t alignment, size_t size)
{
    allocations++;
    return (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}
#endif

size_t allocations_so_far(void)
{
    return allocations;
}

void skip_unless_allocations_are_counted(void)
{
    skip_unless(allocations, "allocations are counted only with GCC and glibc, and without sanitizers");
}

int make_folder(void **state)
{
    cp_path path = cp_path_join(cp_temporary_folder(), "cocoprep-test-XXXXXX");
    *state = mkdtemp(path.text) ? strdup(path.text) : NULL;
    return *state ? 0 : -1;
}

int remove_folder(void **state)
{
    cp_status status = cp_remove_tree(*state, NULL);
    free(*state);
    return status == CP_OK ? 0 : -1;
}

cp_path write_text(const char *folder, const char *name, const char *text)
{
    cp_path path = cp_path_join(folder, name);
    assert_ok(cp_write_file(path.text, &(cp_buffer){.data = (char *)text, .length = strlen(text)}, &error));
    return path;
}

cp_path make_synthetic(const char *folder, const char *name, int images, int instances, int width, int height)
{
    cp_path set = cp_path_join(folder, name);
    cp_synth_options options = {set.text, true, images, 1, instances, width, height, .threads = 1};
    assert_ok(cp_synth(&options, &error));
    return cp_path_join(set.text, "train.json");
}

rig open_rig(const char *path, const char *pipeline, cp_loader_options options, const cp_transform *custom)
{
    rig opened;
    cp_pipeline_options extras = CP_PIPELINE_OPTIONS_INIT;
    extras.transforms = (const cp_transform *const[]){custom, NULL};
    options.struct_size = sizeof options;
    assert_ok(cp_dataset_open(path, NULL, &opened.dataset, &error));
    assert_ok(cp_pipeline_parse(pipeline, &extras, &opened.pipeline, &error));
    assert_ok(cp_loader_open(opened.dataset, opened.pipeline, &options, &opened.loader, &error));
    return opened;
}

void close_rig(rig *opened)
{
    cp_loader_close(opened->loader);
    cp_pipeline_free(opened->pipeline);
    cp_dataset_close(opened->dataset);
}

const cp_batch *next_batch(const rig *opened)
{
    const cp_batch *batch;
    assert_ok(cp_loader_next(opened->loader, &batch, &error));
    return batch;
}

uint64_t hash_next_batch(const rig *opened)
{
    const cp_batch *batch = next_batch(opened);
    size_t b = (size_t)batch->size, n = (size_t)batch->instance_count;
    size_t pixel_bytes = batch->pixel_type == CP_FLOAT32 ? 12 : 3;
    const struct {
        const void *bytes;
        size_t length;
    } parts[] = {
        {batch->images, b * (size_t)batch->height * (size_t)batch->width * pixel_bytes},
        {batch->ignore, b * (size_t)batch->mask_height * (size_t)batch->mask_width},
        {batch->masks, batch->mask_offsets[n]},
        {batch->sizes, 8 * b},
        {batch->to_source, 24 * b},
        {batch->image_index, 4 * b},
        {batch->offsets, 4 * b + 4},
        {batch->boxes, 16 * n},
        {batch->labels, 4 * n},
        {batch->annotation_index, 4 * n},
        {batch->has_mask, n},
        {batch->centers, 8 * n},
        {batch->areas, 4 * n},
        {batch->mask_rects, 16 * n},
        {batch->semantic, b * (size_t)batch->semantic_height * (size_t)batch->semantic_width},
        {batch->rotated_boxes, 20 * n},
        {batch->keypoints, 12 * n * (size_t)batch->keypoint_count},
    };
    uint64_t hash = CP_HASH_START + batch->epoch;
    for (size_t i = 0; i < CP_COUNT(parts); i++)
        for (size_t at = 0; parts[i].bytes && at < parts[i].length; at++)
            hash = (hash ^ ((const uint8_t *)parts[i].bytes)[at]) * 0x100000001b3U;
    cp_loader_release(opened->loader, batch);
    return hash;
}
