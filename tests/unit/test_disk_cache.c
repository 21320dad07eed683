/* The disk cache never changes a batch, whatever is done to its files. */
#include "support.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { IMAGES = 6, BATCHES = 9, MOST_ENTRIES = 3 * IMAGES, DAY = 24 * 3600 };

/* Reductions, rows in both orders, and windows that are read at once. */
#define VARIED                                                                      \
    "[{\"type\":\"RandomResize\",\"scale\":[300,200],\"ratio_range\":[0.2,1.5]},"   \
    "{\"type\":\"RandomCrop\",\"crop_size\":[90,70],\"allow_negative_crop\":true}," \
    "{\"type\":\"RandomFlip\",\"prob\":0.5,\"direction\":\"vertical\"},"            \
    "{\"type\":\"RandomApply\",\"prob\":0.3,\"transforms\":[{\"type\":\"RandomAffine\"}]}]"
#define WHOLE "[]"

typedef struct {
    cp_path set, folder;
    const char *pipeline;
    uint64_t expected;
    int warnings;
    char warning[1024];
} fixture;

static void note_warning(void *user, const char *message)
{
    fixture *f = user;
    f->warnings++;
    snprintf(f->warning, sizeof f->warning, "%s", message);
}

static uint64_t hash_batches(const rig *opened)
{
    uint64_t hash = 0;
    for (int i = 0; i < BATCHES; i++)
        hash = hash * 31 + hash_next_batch(opened);
    return hash;
}

static uint64_t hash_run(const fixture *f, cp_loader_options options)
{
    rig opened = open_rig(f->set.text, f->pipeline, options, NULL);
    uint64_t hash = hash_batches(&opened);
    close_rig(&opened);
    return hash;
}

static fixture set_up(void **state, const char *name, const char *pipeline)
{
    fixture f = {.set = make_synthetic(*state, name, IMAGES, 5, 300, 200), .pipeline = pipeline};
    f.folder = cp_path_join(cp_path_folder(f.set.text).text, "cache");
    f.expected = hash_run(&f, (cp_loader_options){.no_cache = true});
    return f;
}

static cp_loader_options options_of(fixture *f)
{
    return (cp_loader_options){
        .threads = 3, .no_cache = true, .cache_dir = f->folder.text, .warn = note_warning, .warn_user = f};
}

static void assert_same_batches(fixture *f, size_t limit)
{
    cp_loader_options options = options_of(f);
    options.cache_dir_limit = limit;
    assert_int_equal(hash_run(f, options), f->expected);
}

typedef struct {
    size_t count, bytes;
    cp_path paths[MOST_ENTRIES];
    struct stat files[MOST_ENTRIES];
} listing;

static listing list(const fixture *f, const char *pattern)
{
    listing found = {0};
    glob_t names = {0};
    glob(cp_path_join(cp_path_join(f->folder.text, "cocoprep-cache").text, pattern).text, 0, NULL, &names);
    assert_true(names.gl_pathc <= MOST_ENTRIES);
    for (; found.count < names.gl_pathc; found.count++) {
        found.paths[found.count] = cp_path_join("", names.gl_pathv[found.count]);
        assert_int_equal(stat(names.gl_pathv[found.count], &found.files[found.count]), 0);
        found.bytes += (size_t)found.files[found.count].st_size;
    }
    globfree(&names);
    return found;
}

static void set_age(const char *path, time_t seconds)
{
    struct timespec then = {.tv_sec = time(NULL) - seconds};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static void flip_bit(const char *path, off_t offset)
{
    int file = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    assert_int_equal(pread(file, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

static void loaders_share_the_folder_and_later_runs_write_nothing(void **state)
{
    fixture f = set_up(state, "shared", VARIED);
    rig both[2];
    for (int i = 0; i < 2; i++) {
        cp_loader_options options = options_of(&f);
        options.no_cache = i;
        both[i] = open_rig(f.set.text, VARIED, options, NULL);
        cp_loader_wait(both[i].loader, 0);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(hash_batches(&both[i]), f.expected);
        close_rig(&both[i]);
    }
    listing before = list(&f, "*.tiles");
    assert_true(before.count > IMAGES);
    for (size_t i = 0; i < before.count; i++)
        set_age(before.paths[i].text, 600);
    assert_same_batches(&f, 0);
    for (size_t i = 0; i < before.count; i++) {
        struct stat now;
        assert_int_equal(stat(before.paths[i].text, &now), 0);
        assert_true(now.st_mtime < time(NULL) - 500);
    }
    assert_int_equal(list(&f, "*.partial").count, 0);
    assert_int_equal(f.warnings, 0);
}

static void spoilt_entries_are_made_again(void **state)
{
    fixture f = set_up(state, "spoilt", WHOLE);
    assert_same_batches(&f, 0);
    listing entries = list(&f, "*.tiles");
    assert_int_equal(entries.count, IMAGES);
    cp_buffer good[IMAGES] = {0};
    for (int i = 0; i < IMAGES; i++)
        assert_ok(cp_read_file(entries.paths[i].text, CP_MIB, &good[i], &error));
    off_t size = entries.files[0].st_size;
    assert_int_equal(truncate(entries.paths[0].text, size - 1), 0);
    assert_int_equal(truncate(entries.paths[1].text, 0), 0);
    flip_bit(entries.paths[2].text, 8);        /* the version */
    flip_bit(entries.paths[3].text, 300);      /* the first tile */
    flip_bit(entries.paths[4].text, size / 2); /* one that is found part-way through a sample */
    assert_ok(cp_copy_file(entries.paths[3].text, entries.paths[5].text, &error));
    for (int run = 0; run < 2; run++) /* the sample that finds a damaged tile only removes its entry */
        assert_same_batches(&f, 0);
    for (int i = 0; i < IMAGES; i++) {
        cp_buffer now = {0};
        assert_ok(cp_read_file(entries.paths[i].text, CP_MIB, &now, &error));
        assert_int_equal(now.length, good[i].length);
        assert_memory_equal(now.data, good[i].data, now.length);
        cp_buffer_free(&now);
        cp_buffer_free(&good[i]);
    }
    assert_int_equal(f.warnings, 0);
}

static void the_limit_holds_with_one_warning(void **state)
{
    fixture f = set_up(state, "limit", WHOLE);
    assert_same_batches(&f, 0);
    size_t each = list(&f, "*.tiles").bytes / IMAGES;
    assert_same_batches(&f, 4 * each + 1);
    assert_int_equal(list(&f, "*.tiles").count, 4);
    assert_int_equal(f.warnings, 1);
    assert_non_null(strstr(f.warning, "raise --cache-dir-limit"));
    assert_ok(cp_remove_tree(f.folder.text, &error));
    assert_same_batches(&f, 3 * each - 1);
    assert_int_equal(list(&f, "*.tiles").count, 2);
    assert_int_equal(f.warnings, 2);
}

static void only_our_own_disused_files_are_removed(void **state)
{
    fixture f = set_up(state, "others", WHOLE);
    cp_path inner = cp_path_join(f.folder.text, "cocoprep-cache");
    assert_ok(cp_make_folders(inner.text, &error));
    cp_path kept[] = {write_text(f.folder.text, "0123456789abcdef.tiles", "outside"),
                      write_text(inner.text, "notes.tiles", "not a key"),
                      write_text(inner.text, "0123456789abcdef.tiles.txt", "not our ending"),
                      write_text(inner.text, "000000000000000a.partial", "")};
    cp_path removed[] = {write_text(inner.text, "000000000000000b.partial", "abandoned"),
                         write_text(inner.text, "000000000000000c.tiles", "disused")};
    cp_path recent = write_text(inner.text, "000000000000000d.tiles", "a");
    for (size_t i = 0; i < CP_COUNT(kept); i++)
        set_age(kept[i].text, (time_t)30 * DAY);
    set_age(removed[1].text, (time_t)8 * DAY);
    set_age(recent.text, (time_t)6 * DAY);
    int writer = open(kept[3].text, O_RDWR | O_CLOEXEC);
    assert_int_equal(flock(writer, LOCK_EX), 0);
    assert_same_batches(&f, strlen("disused") + strlen("a")); /* full, but not over its limit */
    close(writer);
    for (size_t i = 0; i < CP_COUNT(kept); i++)
        assert_true(cp_path_exists(kept[i].text));
    for (size_t i = 0; i < CP_COUNT(removed); i++)
        assert_false(cp_path_exists(removed[i].text));
    assert_true(cp_path_exists(recent.text));
}

static void a_folder_that_cannot_be_made_gives_one_warning(void **state)
{
    fixture f = set_up(state, "blocked", VARIED);
    f.folder = cp_path_join(f.set.text, "below-a-file");
    assert_same_batches(&f, 0);
    assert_int_equal(f.warnings, 1);
    assert_non_null(strstr(f.warning, "below-a-file: cannot write the cache: Not a directory"));
}

static void writing_and_reading_allocate_nothing(void **state)
{
    skip_unless_allocations_are_counted();
    fixture f = set_up(state, "allocations", VARIED);
    rig opened = open_rig(f.set.text, VARIED, options_of(&f), NULL);
    hash_next_batch(&opened);
    size_t warm = allocations_so_far();
    for (int i = 0; i < 3; i++)
        hash_batches(&opened);
    size_t later = allocations_so_far();
    close_rig(&opened);
    assert_int_equal(later, warm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loaders_share_the_folder_and_later_runs_write_nothing),
        cmocka_unit_test(spoilt_entries_are_made_again),
        cmocka_unit_test(the_limit_holds_with_one_warning),
        cmocka_unit_test(only_our_own_disused_files_are_removed),
        cmocka_unit_test(a_folder_that_cannot_be_made_gives_one_warning),
        cmocka_unit_test(writing_and_reading_allocate_nothing),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
