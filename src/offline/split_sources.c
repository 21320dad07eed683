#include "offline/split_sources.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fold.h"
#include "base/memory.h"
#include "base/sort.h"

/* Disjoint sets of the usable images. Images that give the same key are joined. */
typedef struct {
    const cp_dataset *dataset;
    uint32_t *parent; /* a set's root is its first image */
    size_t count;
    cp_name_table keys;
    uint32_t *first_with_key;
    bool failed;
} image_sets;

static uint32_t root_of(const image_sets *sets, uint32_t image)
{
    while (sets->parent[image] != image) {
        sets->parent[image] = sets->parent[sets->parent[image]]; /* path halving */
        image = sets->parent[image];
    }
    return image;
}

static void join(image_sets *sets, uint32_t a, uint32_t b)
{
    a = root_of(sets, a);
    b = root_of(sets, b);
    sets->count -= a != b;
    sets->parent[CP_MAX(a, b)] = CP_MIN(a, b);
}

/* `first_with_key` has room for one key an image, so each pass must free `keys` when it ends. */
static void join_by_key(image_sets *sets, uint32_t image, const char *key)
{
    size_t known = sets->keys.count;
    uint32_t number = cp_name_add(&sets->keys, key);
    if (number == CP_NO_NAME)
        sets->failed = true;
    else if (number == known)
        sets->first_with_key[number] = image;
    else
        join(sets, image, sets->first_with_key[number]);
}

static const cp_image *image_at(const image_sets *sets, uint32_t image)
{
    return &sets->dataset->images[sets->dataset->usable[image]];
}

static void join_tiles(image_sets *sets)
{
    for (uint32_t i = 0; i < sets->dataset->usable_count; i++)
        join_by_key(sets, i, cp_dataset_text(sets->dataset, image_at(sets, i)->source_id));
    cp_name_table_free(&sets->keys);
}

static cp_path file_name_at(const image_sets *sets, uint32_t image)
{
    return cp_portable_name(cp_dataset_text(sets->dataset, image_at(sets, image)->name));
}

static void join_equal_names(image_sets *sets)
{
    for (uint32_t i = 0; i < sets->dataset->usable_count; i++) {
        cp_path name = file_name_at(sets, i);
        if (*name.text)
            join_by_key(sets, i, name.text + (strncmp(name.text, "./", 2) == 0 ? 2 : 0));
    }
    cp_name_table_free(&sets->keys);
}

/* ---- Augmented copies ---- */

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define SEPARATORS "_-. "

static bool opens_with_one_of(const char *text, const char *const *words)
{
    size_t letters = strspn(text, LETTERS);
    for (; *words; words++)
        if (letters == strlen(*words) && strncmp(text, *words, letters) == 0)
            return true;
    return false;
}

/* These words may also say what a photo shows, as in black_rot_12. */
static bool opens_with_common_word(const char *text)
{
    static const char *const words[] = {"rot", "mirror", "blur", "blurred", "copy", NULL};
    return opens_with_one_of(text, words);
}

/* The length of a word for an augmentation with the numbers after it, as in aug-3 or rot90; otherwise 0. */
static size_t augmentation_length(const char *text)
{
    static const char *const words[] = {
        "aug",   "augment", "augmented", "augmentation", "flip",    "flipped",  "hflip",
        "vflip", "fliplr",  "flipud",    "rotate",       "rotated", "mirrored", NULL};
    if (!opens_with_one_of(text, words) && !opens_with_common_word(text))
        return 0;
    size_t letters = strspn(text, LETTERS);
    return letters + strspn(text + letters, "-()" DIGITS);
}

static bool is_only_augmentations(const char *text)
{
    for (size_t length; (length = augmentation_length(text));)
        text += length;
    return !*text;
}

/* Cuts NAME-aug-3 or NAME-flip-rot90 to NAME. A common word counts only after a number, or after the whole
 * stem of another image. */
static bool cut_augmentations(char *stem, const cp_name_table *stems)
{
    for (char *gap = stem; (gap = strchr(gap, '-')); gap += strspn(gap, "-")) {
        const char *word = gap + strspn(gap, "-");
        if (gap == stem || !*word || !is_only_augmentations(word))
            continue;
        *gap = 0;
        if (!opens_with_common_word(word) || strchr(DIGITS, gap[-1]) ||
            cp_name_find(stems, stem) != CP_NO_NAME)
            return true;
        *gap = '-';
    }
    return false;
}

/* Roboflow turns NAME.png into NAME_png.rf.HASH.jpg, and that into NAME_png-rf-HASH_jpg.rf.HASH.jpg. */
static bool cut_roboflow_hash(char *stem)
{
    char *tag = strstr(stem, ".rf.");
    if (!tag)
        return false;
    *tag = 0;
    for (char *gap = stem; (gap = strchr(gap, '_')); gap++) {
        char ending[8] = ".";
        size_t length = strcspn(gap + 1, SEPARATORS);
        const char *after = gap + 1 + length;
        memcpy(ending + 1, gap + 1, CP_MIN(length, sizeof ending - 2));
        if (cp_has_image_ending(ending) && (!*after || *after == '_' || strncmp(after, "-rf-", 4) == 0)) {
            *gap = 0;
            break;
        }
    }
    return true;
}

/* Augmentor turns NAME.png into FOLDER_original_NAME.png_UUID.png. */
static bool cut_augmentor_id(char *stem)
{
    enum { UUID_LENGTH = 36 };
    char *original = strstr(stem, "_original_"), *id = strrchr(stem, '_');
    if (!original || strlen(id + 1) != UUID_LENGTH || strspn(id + 1, DIGITS "abcdef-") != UUID_LENGTH)
        return false;
    *id = 0;
    cp_path name = cp_path_stem(CP_MIN(original + strlen("_original_"), id));
    memcpy(stem, name.text, strlen(name.text) + 1);
    return true;
}

/* aug-NAME, or aug-3-NAME. */
static bool cut_leading_mark(char *stem)
{
    size_t letters = strncmp(stem, "augmented", 9) == 0 ? 9 : strncmp(stem, "aug", 3) == 0 ? 3 : 0;
    const char *rest = stem + letters + strspn(stem + letters, DIGITS);
    if (!letters || *rest != '-' || !rest[1])
        return false;
    size_t number = strspn(++rest, DIGITS);
    if (number && rest[number] == '-')
        rest += number + 1;
    memmove(stem, rest, strlen(rest) + 1);
    return true;
}

/* The image's stem without a tool's hash, and with "-" for each separator, since Roboflow changes those too.
 * Returns whether it had such a hash. */
static bool plain_stem(const image_sets *sets, uint32_t image, cp_path *stem)
{
    *stem = cp_path_stem(file_name_at(sets, image).text);
    cp_fold_text(stem->text);
    bool had_hash = cut_roboflow_hash(stem->text);
    had_hash |= cut_augmentor_id(stem->text);
    for (char *c = stem->text; (c = strpbrk(c, SEPARATORS)); c++)
        *c = '-';
    return had_hash;
}

/* The stem of the photo that the image was made from. Returns whether its name marks it as a copy. */
static bool original_stem(const image_sets *sets, uint32_t image, const cp_name_table *stems, cp_path *stem)
{
    bool is_copy = plain_stem(sets, image, stem);
    is_copy |= cut_augmentations(stem->text, stems);
    is_copy |= cut_leading_mark(stem->text);
    return is_copy && *stem->text;
}

/* Plain names join only the copies that are named after them, since day1/001.png is not day2/001.png. */
static void join_augmented_copies(image_sets *sets)
{
    size_t count = sets->dataset->usable_count;
    cp_name_table stems = {0};
    cp_path stem;
    for (uint32_t i = 0; i < count; i++) {
        plain_stem(sets, i, &stem);
        sets->failed |= cp_name_add(&stems, stem.text) == CP_NO_NAME;
    }
    for (uint32_t i = 0; i < count; i++)
        if (original_stem(sets, i, &stems, &stem))
            join_by_key(sets, i, stem.text);
    for (uint32_t i = 0; i < count && sets->keys.count; i++)
        if (!original_stem(sets, i, &stems, &stem) && cp_name_find(&sets->keys, stem.text) != CP_NO_NAME)
            join_by_key(sets, i, stem.text);
    cp_name_table_free(&stems);
    cp_name_table_free(&sets->keys);
}

/* ---- Equal files ---- */

/* FNV-1a over 64-bit words, with a shift that carries their high bits down. */
static uint64_t hash_words(uint64_t hash, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        hash = (hash ^ words[i]) * 0x100000001b3U;
        hash ^= hash >> 32;
    }
    return hash;
}

static cp_status hash_file(const char *path, uint64_t *hash, cp_error *error)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cp_fail_errno(error, path, "open it");
    uint64_t words[8192] = {0};
    ssize_t got;
    for (*hash = CP_HASH_START; (got = cp_read_bytes(descriptor, words, sizeof words, -1)) > 0;)
        *hash = hash_words(*hash, words, ((size_t)got + sizeof *words - 1) / sizeof *words);
    cp_status status = got < 0 ? cp_fail_errno(error, path, "read it") : CP_OK;
    close(descriptor);
    return status;
}

/* Blank tiles are equal whatever photo they come from. */
static bool is_compared(const cp_image *image)
{
    return image->path && (image->count || image->source_id == image->id);
}

/* Reads only the files that share their size with another. The hashes of the rest stay 0. */
static cp_status hash_files(const image_sets *sets, const cp_keyed *by_size, uint64_t *hashes,
                            const cp_progress *progress, cp_error *error)
{
    size_t count = sets->dataset->usable_count;
    for (size_t i = 0; i < count; i++) {
        double size = by_size[i].key;
        bool shared = (i && by_size[i - 1].key == size) || (i + 1 < count && by_size[i + 1].key == size);
        if (size > 0 && shared)
            CP_TRY(hash_file(cp_dataset_text(sets->dataset, image_at(sets, by_size[i].index)->path),
                             &hashes[i], error));
        CP_TRY(cp_progress_report(progress, "comparing images", i + 1, count, error));
    }
    return CP_OK;
}

static void join_by_hash(image_sets *sets, const cp_keyed *by_size, const uint64_t *hashes, bool *all_equal)
{
    size_t count = sets->dataset->usable_count;
    *all_equal = count > 1 && hashes[0];
    for (size_t i = 1; i < count; i++)
        *all_equal &= hashes[i] == hashes[0];
    for (size_t i = 0; i < count && !*all_equal; i++) {
        char key[48];
        snprintf(key, sizeof key, "%.0f %llx", by_size[i].key, (unsigned long long)hashes[i]);
        if (hashes[i])
            join_by_key(sets, by_size[i].index, key);
    }
    cp_name_table_free(&sets->keys);
}

static cp_status join_equal_files(image_sets *sets, const cp_progress *progress, bool *all_equal,
                                  cp_error *error)
{
    size_t count = sets->dataset->usable_count;
    cp_keyed *by_size = cp_alloc(count, sizeof *by_size);
    uint64_t *hashes = cp_alloc(count, sizeof *hashes);
    cp_status status = by_size && hashes ? CP_OK : cp_fail_memory(error, "the list of images");
    for (uint32_t i = 0; i < count && status == CP_OK; i++) {
        const cp_image *image = image_at(sets, i);
        struct stat file;
        bool found = is_compared(image) && stat(cp_dataset_text(sets->dataset, image->path), &file) == 0;
        by_size[i] = (cp_keyed){.key = found ? (double)file.st_size : 0, .index = i};
    }
    if (status == CP_OK) {
        cp_sort_keyed(by_size, count);
        status = hash_files(sets, by_size, hashes, progress, error);
    }
    if (status == CP_OK)
        join_by_hash(sets, by_size, hashes, all_equal);
    free(by_size);
    free(hashes);
    return status;
}

static cp_status join_all(image_sets *sets, const cp_progress *progress, cp_sources *sources, cp_error *error)
{
    for (uint32_t i = 0; i < sets->count; i++)
        sets->parent[i] = i;
    join_tiles(sets);
    size_t listed = sets->count;
    join_equal_names(sets);
    join_augmented_copies(sets);
    bool all_equal = false;
    CP_TRY(join_equal_files(sets, progress, &all_equal, error));
    *sources = (cp_sources){.count = sets->count, .copies = listed - sets->count, .all_equal = all_equal};
    return sets->failed ? cp_fail_memory(error, "the list of images") : CP_OK;
}

cp_status cp_find_sources(const cp_dataset *dataset, const cp_progress *progress, uint32_t *source_of,
                          cp_sources *sources, cp_error *error)
{
    size_t count = dataset->usable_count;
    image_sets sets = {.dataset = dataset,
                       .parent = cp_alloc(count, sizeof(uint32_t)),
                       .count = count,
                       .first_with_key = cp_alloc(count, sizeof(uint32_t))};
    cp_status status = sets.parent && sets.first_with_key ? join_all(&sets, progress, sources, error)
                                                          : cp_fail_memory(error, "the list of images");
    for (uint32_t i = 0, next = 0; status == CP_OK && i < count; i++) {
        uint32_t root = root_of(&sets, i);
        source_of[i] = root == i ? next++ : source_of[root];
    }
    free(sets.parent);
    free(sets.first_with_key);
    return status;
}
