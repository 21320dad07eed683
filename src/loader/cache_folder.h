/* The folder of the disk cache, which threads, ranks and runs share: its entries' names, its size limit, and
 * the steps by which an entry appears. It never fails: where it cannot write, it stops writing, and says why.
 *
 *   DIR/cocoprep-cache/KEY.tiles     an entry, whose time of modification is that of its last use
 *   DIR/cocoprep-cache/KEY.partial   one that is being written, and is locked by its writer
 *   DIR/cocoprep-cache/usage         the bytes that those take; its lock guards every change of names
 */
#ifndef CP_LOADER_CACHE_FOLDER_H
#define CP_LOADER_CACHE_FOLDER_H

#include "base/files.h"

typedef struct cp_cache_folder cp_cache_folder;

/* Does not touch the disk yet. A `limit` of 0 is half of the room on that disk. NULL if memory runs out. */
cp_cache_folder *cp_cache_folder_create(const char *path, size_t limit);
void cp_cache_folder_free(cp_cache_folder *folder);

/* DIR, made absolute. */
const char *cp_cache_folder_path(const cp_cache_folder *folder);

/* Before any thread uses the folder: makes it, counts its entries and removes old ones. Only the first call
 * does anything. */
void cp_cache_folder_prepare(cp_cache_folder *folder);

/* Gives the warning, once, if writing has stopped or an entry did not fit. For one thread only. */
void cp_cache_folder_report(cp_cache_folder *folder, cp_warn_fn warn, void *user);

/* A descriptor of the entry, for reading, or -1. */
int cp_cache_folder_open_entry(cp_cache_folder *folder, uint64_t key, size_t bytes);

void cp_cache_folder_remove_entry(cp_cache_folder *folder, uint64_t key);

/* A descriptor of a partial file of this size, for writing and reading. It is -1 if there is no room, or if
 * another thread or process is writing that entry. */
int cp_cache_folder_claim(cp_cache_folder *folder, uint64_t key, size_t bytes);

/* Ends a claim: the file becomes the entry if it is `complete`, and is removed if not. Its descriptor stays
 * open. */
void cp_cache_folder_finish(cp_cache_folder *folder, uint64_t key, int descriptor, bool complete);

/* After a write has failed with this errno. */
void cp_cache_folder_stop_writing(cp_cache_folder *folder, int reason);

#endif
