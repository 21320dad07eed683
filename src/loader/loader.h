#ifndef CP_LOADER_LOADER_H
#define CP_LOADER_LOADER_H

#include "loader/batch.h"

typedef enum { CP_SLOT_FREE, CP_SLOT_PLANNING, CP_SLOT_RENDERING, CP_SLOT_READY, CP_SLOT_HELD } cp_slot_state;

typedef struct {
    cp_batch_buffer batch;
    cp_slot_state state;
    uint64_t sequence;     /* batches are delivered in this order */
    int started, finished; /* samples, in this stage */
    cp_error failure;
} cp_slot;

typedef struct {
    cp_loader *loader;
    cp_workbench bench;
    pthread_t thread;
} cp_worker;

typedef struct {
    bool warned : 1;
    bool failing : 1; /* it failed when it was last tried */
} cp_image_health;

struct cp_loader {
    cp_batch_format format;
    cp_memory_plan plan;
    cp_image_cache *cache;
    cp_cache_folder *cache_folder; /* NULL without a cache_dir; it outlasts a restart */
    cp_slot *slots;
    cp_worker *workers;

    /* The caller's thread alone uses these. */
    int running; /* threads */
    cp_position next_delivered;
    cp_counts counts;
    cp_image_health *health; /* for each image */
    size_t failing_count;
    cp_buffer state;
    uint64_t fingerprint; /* for the state; 0 until it is first needed */

    /* The lock guards the rest, and the slots' own fields. It is never held during a sample's work. */
    pthread_mutex_t lock;
    pthread_cond_t work_ready, batch_ready;
    cp_epoch_order order;
    cp_position next_started;
    uint64_t started_count, delivered_count;
    bool pausing, stopped;
};

/* Makes the loader as if it had just been opened with this batch size and cache limit (0 for no cache),
 * without going through the dataset's images again. No batch may be held. After a failure it can only be
 * closed. */
cp_status cp_loader_restart(cp_loader *loader, int batch_size, size_t cache_limit, cp_error *error);

/* Where the batch after the one at `start` begins. */
cp_position cp_loader_advance(const cp_loader *loader, cp_position start);

/* Discards what was prefetched, and makes `position` the start of the next batch. */
void cp_loader_move_to(cp_loader *loader, cp_position position);

/* Warns of the images that were replaced in a batch that is held. If most images are failing by now, that is
 * an error, and the loader goes back to before the batch. */
cp_status cp_loader_note_failures(cp_loader *loader, cp_batch_buffer *batch, cp_error *error);

cp_status cp_workers_start(cp_loader *loader, cp_error *error);

/* Returns once each thread has finished the sample that it is on. */
void cp_workers_join(cp_loader *loader);

#endif
